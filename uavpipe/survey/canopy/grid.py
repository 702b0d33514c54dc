"""Rasters in the flight's frame that take memory only where they have values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats
from uavpipe.survey.work import Arrays

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]
Cells = NDArray[np.int64]
Bounds = tuple[float, float, float, float]  # west, south, east, north in metres

CELLS_M = (0.1, 0.15, 0.2, 0.3, 0.5, 1.0)
TILE_CELLS = 32  # the unit of storage
BLOCK_CELLS = 256  # the unit of work
MARGIN_CELLS = 128  # seen around a block, so that what lies across its border is seen whole


def cell_for(detail_m: float) -> float:
    """The finest cell that is no smaller than a detail."""
    return next((cell_m for cell_m in CELLS_M if cell_m >= detail_m), CELLS_M[-1])


@dataclass(frozen=True, eq=False)
class Sheet:
    """A rectangle of cells. Cell (i, j) begins i cells east and j cells north of the frame's origin."""

    corner_ij: Cells
    bands: Plane  # bands by rows by columns; rows run northwards, and NaN is unknown

    def bounds(self, cell_m: float) -> Bounds:
        west, south, east, north = np.append(self.corner_ij, self.corner_ij + self.bands.shape[:0:-1]) * cell_m
        return west, south, east, north

    def block(self, corner_ij: Cells) -> Sheet:
        """A copy of the block that begins at that cell, which lies inside this sheet."""
        i, j = corner_ij - self.corner_ij
        return Sheet(corner_ij, self.bands[:, j : j + BLOCK_CELLS, i : i + BLOCK_CELLS].copy())

    def tiled(self) -> Arrays:
        """The `tiles_ij` and `tiles` of a `Grid`: those that have values. The sheet is of whole tiles."""
        bands, rows, columns = self.bands.shape
        shape = bands, rows // TILE_CELLS, TILE_CELLS, columns // TILE_CELLS, TILE_CELLS
        cut = self.bands.reshape(shape).transpose(3, 1, 0, 2, 4)
        used = np.isfinite(cut).any(axis=(2, 3, 4))
        return {"tiles_ij": np.argwhere(used) + self.corner_ij // TILE_CELLS, "tiles": cut[used]}


@dataclass(frozen=True, eq=False)
class Grid:
    """Bands of square cells, kept as tiles."""

    cell_m: float
    tiles_ij: Cells  # K by 2, in tiles from the origin
    tiles: Plane  # K by bands by TILE_CELLS by TILE_CELLS

    @classmethod
    def of(cls, cell_m: float, bands: int, sheets: Iterable[Sheet]) -> Grid:
        """From sheets of whole tiles that do not overlap."""
        return cls.joined(cell_m, bands, (sheet.tiled() for sheet in sheets))

    @classmethod
    def joined(cls, cell_m: float, bands: int, parts: Iterable[Arrays]) -> Grid:
        """From the same sheets, `tiled`."""
        places, tiles = [np.empty((0, 2), np.int64)], [np.empty((0, bands, TILE_CELLS, TILE_CELLS), np.float32)]
        for part in parts:
            places.append(part["tiles_ij"])
            tiles.append(part["tiles"])
        return cls(cell_m, np.concatenate(places), np.concatenate(tiles))

    def at(self, band: int, points_xy: Floats) -> Floats:
        """The values at N by 2 points."""
        first_ij, numbers = self._index
        # An axis at a time, and with one index, since every step of every ray is looked up.
        axes_m = np.asarray(points_xy, np.float64).reshape(-1, 2).T
        i, j = (np.floor(axes_m[axis] / self.cell_m) - first_ij[axis] * TILE_CELLS for axis in (0, 1))
        values, (columns, rows) = np.full(len(i), np.nan), numbers.shape
        inside = np.flatnonzero((i >= 0) & (j >= 0) & (i < columns * TILE_CELLS) & (j < rows * TILE_CELLS))
        i, j = i[inside].astype(np.int64), j[inside].astype(np.int64)
        tile_i, tile_j = i // TILE_CELLS, j // TILE_CELLS
        number = numbers.take(tile_i * rows + tile_j).astype(np.int64)
        row = (number * self.tiles.shape[1] + band - tile_j) * TILE_CELLS + j
        values[inside] = np.where(number < 0, np.nan, self.tiles.take((row - tile_i) * TILE_CELLS + i))
        return values

    def within(self, bounds: Bounds) -> Grid:
        """The tiles that touch the bounds."""
        low, high = np.floor(np.reshape(bounds, (2, 2)) / self.cell_m / TILE_CELLS)
        numbers = self._numbers(low, high + 1)
        return Grid(self.cell_m, self.tiles_ij[numbers], self.tiles[numbers])

    def widened(self) -> Grid:
        """With empty tiles beside its own."""
        beside = (self.tiles_ij[:, None] + np.mgrid[-1:2, -1:2].reshape(2, -1).T).reshape(-1, 2)
        tiles_ij, numbers = np.unique(beside, axis=0, return_inverse=True)
        tiles = np.full((len(tiles_ij), *self.tiles.shape[1:]), np.nan, np.float32)
        tiles[numbers[4::9]] = self.tiles
        return Grid(self.cell_m, tiles_ij, tiles)

    def blocks(self) -> Cells:
        """N by 2: the first cells of blocks that together hold every tile."""
        first_ij = self._index[0] * TILE_CELLS
        blocks = np.unique((self.tiles_ij * TILE_CELLS - first_ij) // BLOCK_CELLS, axis=0)
        return np.asarray(blocks * BLOCK_CELLS + first_ij)

    def around(self, block_ij: Cells) -> Sheet:
        """One of `blocks` with its margin, less the part of the margin that has no tiles."""
        low, high = (block_ij - MARGIN_CELLS) // TILE_CELLS, (block_ij + BLOCK_CELLS + MARGIN_CELLS) // TILE_CELLS
        numbers = self._numbers(low, high)
        corners = self.tiles_ij[numbers] * TILE_CELLS
        corner_ij = np.minimum(corners.min(axis=0), block_ij)
        columns, rows = np.maximum(corners.max(axis=0) + TILE_CELLS, block_ij + TILE_CELLS) - corner_ij
        bands = np.full((self.tiles.shape[1], rows, columns), np.nan, np.float32)
        for (i, j), number in zip(corners - corner_ij, numbers, strict=True):
            bands[:, j : j + TILE_CELLS, i : i + TILE_CELLS] = self.tiles[number]
        return Sheet(corner_ij, bands)

    def _numbers(self, low_ij: NDArray[np.number], high_ij: NDArray[np.number]) -> Cells:
        first_ij, numbers = self._index
        (west, south), (east, north) = np.clip([low_ij - first_ij, high_ij - first_ij], 0, numbers.shape).astype(int)
        part = numbers[west:east, south:north]
        return np.asarray(part[part >= 0], np.int64)

    @cached_property
    def _index(self) -> tuple[Cells, NDArray[np.int32]]:
        """The south-western tile, and from there, by column and row, each tile's number or -1."""
        if not len(self.tiles_ij):
            return np.zeros(2, np.int64), np.empty((0, 0), np.int32)
        first_ij = self.tiles_ij.min(axis=0)
        numbers = np.full(np.ptp(self.tiles_ij, axis=0) + 1, -1, np.int32)
        numbers[tuple((self.tiles_ij - first_ij).T)] = np.arange(len(self.tiles_ij))
        return first_ij, numbers

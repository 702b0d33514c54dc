"""Cubes in which pairs of photos found something, and the lowest and highest of them that can be believed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from uavpipe.flight.camera import Floats
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Mask, Plane, Sheet
from uavpipe.survey.work import Arrays

VERSION = 1  # part of the cache key: raise it when `flattened` would give other heights
REACH_CELLS = 6  # how far the voxels around a block bear on it
# Support is the votes in the 27 voxels around one. A surface that one pair saw whole gives 9 to 18.
MIN_SUPPORT = 4.0
# Shares of the best support nearby: a mismatch is one pair's alone, and what is real is seen by most pairs that see the
# place. The share of the column's best is small, because the ground under a crown's rim is matched more often than it.
MIN_LOW_SHARE, MIN_HIGH_SHARE, MIN_NEARBY_SHARE = 0.2, 0.04, 0.2
COLOUR_DEPTH_M = 0.8
NEARBY_CELLS = 2  # the side of the cubes, three by three by three of which are nearby


@dataclass(frozen=True, eq=False)
class Voxels:
    """Parallel arrays, sorted by place. A voxel is one cell wide and one high."""

    ijk: NDArray[np.int32]  # N by 3
    votes: Plane  # up to one from each pair that has a point in it
    sure: Plane  # the share of those points that were sure matches
    rise: Plane  # the points' mean height above its floor, in cells
    leafiness: Plane

    @classmethod
    def of(cls, points_cells: Floats, votes: Floats, sure: Mask, leafiness: Plane) -> Voxels:
        """From one pair's N by 3 points. A voxel has the mean of its points' votes."""
        ijk = np.floor(points_cells).astype(np.int32)
        rise = (points_cells[:, 2] - ijk[:, 2]).astype(np.float32)
        voxels = cls.joined([cls(ijk, votes.astype(np.float32), sure.astype(np.float32), rise, leafiness)])
        points = np.unique(_codes(ijk)[0], return_counts=True)[1]
        return replace(voxels, votes=np.asarray(voxels.votes / points, np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Voxels]) -> Voxels:
        """Of one or more parts, with the votes for each voxel added up."""
        ijk, votes, *qualities = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls))
        _, first, voxel = np.unique(_codes(ijk)[0], return_index=True, return_inverse=True)
        total = np.bincount(voxel, votes)
        means = (np.bincount(voxel, votes * values) / total for values in qualities)
        return cls(ijk[first], total.astype(np.float32), *(mean.astype(np.float32) for mean in means))

    @property
    def arrays(self) -> Arrays:
        return dict(vars(self))

    def __getitem__(self, kept: Mask) -> Voxels:
        return Voxels(**{name: values[kept] for name, values in self.arrays.items()})

    def near(self, block_ij: Cells) -> Voxels:
        """Those that bear on a block."""
        ij = self.ijk[:, :2] - block_ij
        return self[np.asarray(((ij >= -REACH_CELLS) & (ij < BLOCK_CELLS + REACH_CELLS)).all(axis=1))]

    def flattened(self, block_ij: Cells, cell_m: float) -> Sheet:
        """The block's lowest heights, highest heights and leafiness at the top, from the voxels `near` it."""
        side = BLOCK_CELLS + 2 * REACH_CELLS
        i, j = (self.ijk[:, :2] - block_ij + REACH_CELLS).T
        cell = j * side + i
        heights_m = (self.ijk[:, 2] + self.rise) * cell_m
        bands = np.full((3, side * side), np.nan, np.float32)

        # One false low point would pull the ground down around it, so only sure ones count.
        firm = self._believed(self.votes * self.sure, cell, MIN_LOW_SHARE)
        cells, first, column = np.unique(cell[firm], return_index=True, return_inverse=True)
        # The lowest voxel is the underside of the scatter about a surface, whose middle takes in the next two.
        weights = self.votes[firm] * (self.ijk[firm, 2] <= self.ijk[firm[first], 2][column] + 2)
        bands[0, cells] = np.bincount(column, weights * heights_m[firm]) / np.bincount(column, weights)

        downwards = self._believed(self.votes, cell, MIN_HIGH_SHARE)[::-1]
        cells, first, column = np.unique(cell[downwards], return_index=True, return_inverse=True)
        highest = downwards[first]
        # The highest voxel alone may have the colour of the sky or soil behind it.
        weights = self.votes[downwards] * (heights_m[downwards] > heights_m[highest][column] - COLOUR_DEPTH_M)
        leafiness = np.bincount(column, weights * self.leafiness[downwards]) / np.bincount(column, weights)
        bands[1:, cells] = heights_m[highest], leafiness
        return Sheet(block_ij - REACH_CELLS, bands.reshape(3, side, side)).block(block_ij)

    def _believed(self, votes: Plane, cell: Cells, min_share: float) -> Cells:
        """The numbers of the voxels that have enough support."""
        codes, columns = _codes(self.ijk)
        running = np.append(0, np.cumsum(votes, dtype=np.float64))
        support = np.zeros(len(codes))
        for step in columns:
            support += running[np.searchsorted(codes, codes + step + 2)]
            support -= running[np.searchsorted(codes, codes + step - 1)]
        best = np.zeros((BLOCK_CELLS + 2 * REACH_CELLS,) * 2)
        np.maximum.at(best.ravel(), cell, support)
        needed = np.maximum(MIN_SUPPORT, min_share * ndimage.maximum_filter(best, 3).ravel()[cell])
        kept = np.flatnonzero((support >= needed) & (votes > 0))
        return kept[support[kept] >= MIN_NEARBY_SHARE * _best_nearby(self.ijk[kept], support[kept])]


def canopy_heights(block: tuple[Voxels, Cells, float]) -> Arrays:
    """`Voxels.flattened`, as tiles."""
    return Voxels.flattened(*block).tiled()


def _best_nearby(ijk: NDArray[np.int32], support: Floats) -> Floats:
    codes, columns = _codes(ijk // NEARBY_CELLS)
    cubes, cube = np.unique(codes, return_inverse=True)
    own = np.zeros(len(cubes))
    np.maximum.at(own, cube, support)
    best = own
    for step in (column + up for column in columns for up in (-1, 0, 1)):
        other = np.searchsorted(cubes, cubes + step) % max(len(cubes), 1)
        best = np.maximum(best, own[other] * (cubes[other] == cubes + step))
    return best[cube]


def _codes(ijk: NDArray[np.int32]) -> tuple[Cells, list[int]]:
    """Numbers that sort as the places do, and what leads to each of the nine columns around. A step up adds one."""
    if not len(ijk):
        return np.empty(0, np.int64), []
    i, j, k = (axis.astype(np.int64) - axis.min() for axis in ijk.T)
    north = int(k.max()) + 3
    east = north * (int(j.max()) + 3)
    return i * east + j * north + k, [across * east + along * north for across in (-1, 0, 1) for along in (-1, 0, 1)]

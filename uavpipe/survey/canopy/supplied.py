"""Surfaces from a supplied raster, alone or laid on what a bundle's photos show."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import geopandas as gpd
import numpy as np
import scipy  # its slower parts load when they are first used
import shapely

from uavpipe.flight.camera import Floats
from uavpipe.survey.canopy.blocks import in_batches
from uavpipe.survey.canopy.grid import BLOCK_CELLS, TILE_CELLS, Cells, Grid, Sheet, cell_for
from uavpipe.survey.canopy.ground import STANDING_M, surfaces_over
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.canopy.planes import depth_inside, filled
from uavpipe.survey.canopy.surface import BANDS, GROUND, TOP, Surface
from uavpipe.survey.canopy.trees import find_trees
from uavpipe.survey.frame import Frame
from uavpipe.survey.work import Work

BORDER_M = 12.0  # read around an area, for the shift and for the crowns that cross its edge
MAX_SHIFT_M = 6.0  # the photos' GPS and the raster's may each be 3 m off
SEARCH_STEP_CELLS = 4
MAX_TURN = 0.06  # in radians and in scale: what GPS noise leaves in a small bundle
PROBES = 6000
MIN_COMMON_SHARE = 0.5  # of the most probes that the raster covers at any shift
SHIFT_COST = 0.01  # correlation for each metre: among trees that are all alike, the nearest fit wins
MIN_CORRELATION = 0.5
MIN_STANDING_SHARE = 0.005  # with less canopy than this, the photos give nothing to fit by


@dataclass(frozen=True)
class _Move:
    """From a bundle's places to the raster's, as complex numbers."""

    centre: complex = 0j
    shift: complex = 0j
    turn: complex = 1 + 0j  # rotation and scale

    def __call__(self, points_xy: Floats) -> Floats:
        moved = (points_xy @ np.array([1, 1j]) - self.centre) * self.turn + self.centre + self.shift
        return np.column_stack([moved.real, moved.imag])


def trees_in(heights: Heights, frame: Frame, area: shapely.Geometry, work: Work) -> gpd.GeoDataFrame:
    """As `find_trees`, for the crowns that touch an area of the frame, where the raster puts them."""
    return trees_on(surface_in(heights, frame, area, work), area, work)


def surface_in(heights: Heights, frame: Frame, area: shapely.Geometry, work: Work, least_m: float = 0.0) -> Surface:
    """The raster in and around an area, in cells no finer than `least_m`."""
    return Surface(_read(heights, frame, area, cell_for(max(heights.pixel_m / 2, least_m)), work).grid, supplied=True)


def trees_on(surface: Surface, area: shapely.Geometry, work: Work) -> gpd.GeoDataFrame:
    (trees,) = find_trees([surface], work)
    return trees[trees.intersects(area)].reset_index(drop=True)


def with_supplied(surface: Surface, heights: Heights, frame: Frame, work: Work) -> Surface:
    """The raster's canopy on the surface's ground, which settles datum and tilt. Unchanged if the two do not agree."""
    supplied = _read(heights, frame, surface.seen, surface.cell_m, work)
    move = _fit(surface, supplied)
    if move is None:
        return surface
    grid = surface.grid.widened()

    def task(block_ij: Cells) -> tuple[Sheet, Cells, Surface, _Move]:
        sheet = grid.around(block_ij)
        west, south, east, north = sheet.bounds(grid.cell_m)
        corners = move(np.array(list(product((west, east), (south, north)))))
        return sheet, block_ij, supplied.within((*corners.min(axis=0), *corners.max(axis=0))), move

    sheets = in_batches("Fitting the supplied heights", _laid, map(task, grid.blocks()), work)
    return Surface(Grid.of(grid.cell_m, len(BANDS), sheets), supplied=True)


def _read(heights: Heights, frame: Frame, area: shapely.Geometry, cell_m: float, work: Work) -> Surface:
    wanted = area.buffer(BORDER_M).intersection(heights.outline(frame))
    blocks = np.empty((0, 2), np.int64)
    if not wanted.is_empty:
        block_m = BLOCK_CELLS * cell_m
        west, south, east, north = np.floor_divide(wanted.bounds, block_m).astype(int)
        blocks = np.mgrid[west : east + 1, south : north + 1].reshape(2, -1).T
        shapely.prepare(wanted)
        blocks = blocks[shapely.intersects(wanted, shapely.box(*blocks.T * block_m, *(blocks.T + 1) * block_m))]
    tasks = ((heights, frame, block_ij, cell_m) for block_ij in blocks * BLOCK_CELLS)
    grid = Grid.of(cell_m, len(BANDS), in_batches("Reading the supplied heights", _read_block, tasks, work))
    return Surface(grid) if heights.above_ground else surfaces_over([grid], work)[0]


def _read_block(heights: Heights, frame: Frame, block_ij: Cells, cell_m: float) -> Sheet:
    top_m = heights.block_m(frame, block_ij, cell_m)
    low_m = top_m * 0 if heights.above_ground else top_m
    return Sheet(block_ij, np.stack([low_m, np.maximum(top_m, low_m), np.full_like(top_m, np.nan)]))


def _fit(surface: Surface, supplied: Surface) -> _Move | None:
    """The move under which the two canopies agree best; None if they never do."""
    if not len(surface.grid.tiles) or not len(supplied.grid.tiles):
        return None
    points_xy = _probes(surface)
    own_m = surface.top_m(points_xy) - surface.ground_m(points_xy)
    standing_xy = points_xy[own_m > STANDING_M]
    if len(standing_xy) <= MIN_STANDING_SHARE * len(own_m):
        return _Move()

    def agreement(move: _Move) -> tuple[float, int]:
        """The correlation, and the number of probes that it rests on."""
        moved_xy = move(points_xy)
        theirs_m = supplied.top_m(moved_xy) - supplied.ground_m(moved_xy)
        common = np.isfinite(theirs_m)
        if (
            not common.any()
            or theirs_m[common].max() < STANDING_M
            or not np.ptp(theirs_m[common]) * np.ptp(own_m[common])
        ):
            return 0.0, int(common.sum())
        return float(np.corrcoef(own_m[common], theirs_m[common])[0, 1]), int(common.sum())

    steps = np.arange(-MAX_SHIFT_M, MAX_SHIFT_M + 1e-6, SEARCH_STEP_CELLS * surface.cell_m)
    shifts = (steps[:, None] + 1j * steps).ravel()
    scores, counts = np.array([agreement(_Move(shift=shift)) for shift in shifts]).T
    best = shifts[np.argmax(scores * (counts >= MIN_COMMON_SHARE * counts.max()) - SHIFT_COST * np.abs(shifts))]
    centre, reach_m = complex(*standing_xy.mean(axis=0)), np.hypot(*standing_xy.std(axis=0)) + surface.cell_m

    def refined(change_m: Floats) -> _Move:
        turn = complex(*np.clip(change_m[2:] / reach_m, -MAX_TURN, MAX_TURN))
        return _Move(centre, best + complex(*change_m[:2]), 1 + turn)

    change_m = np.zeros(4)
    for cells in (2, 1, 0.5):  # the score moves in steps, on which one search stalls
        simplex = change_m + np.vstack([np.zeros(4), np.eye(4)]) * cells * surface.cell_m
        options = {"initial_simplex": simplex, "xatol": 0.01}
        change_m = scipy.optimize.minimize(
            lambda c: -agreement(refined(c))[0], change_m, method="Nelder-Mead", options=options
        ).x
    return refined(change_m) if agreement(refined(change_m))[0] >= MIN_CORRELATION else None


def _probes(surface: Surface) -> Floats:
    """N by 2 places, spread evenly over where heights are known."""
    random, tiles_ij = np.random.default_rng(0), surface.grid.tiles_ij
    points_xy = (random.choice(tiles_ij, PROBES) + random.random((PROBES, 2))) * TILE_CELLS * surface.cell_m
    return np.asarray(points_xy[np.isfinite(surface.top_m(points_xy))])


def _laid(sheet: Sheet, block_ij: Cells, supplied: Surface, move: _Move) -> Sheet:
    """The raster also completes, for up to a tile, the crowns that the photos cut off."""
    shape = sheet.bands.shape[1:]
    points_xy = move((np.indices(shape)[::-1].reshape(2, -1).T + sheet.corner_ij + 0.5) * supplied.cell_m)
    ground_m, top_m = (supplied.grid.at(band, points_xy).reshape(shape).astype(np.float32) for band in (GROUND, TOP))
    bands, datum_m = sheet.bands.copy(), sheet.bands[GROUND] - ground_m
    if np.isfinite(datum_m).any():
        taken = np.isfinite(top_m) & (depth_inside(np.isnan(bands[GROUND])) < TILE_CELLS)
        bands[[GROUND, TOP]] = np.where(taken, np.stack([ground_m, top_m]) + filled(datum_m), bands[[GROUND, TOP]])
    return Sheet(sheet.corner_ij, bands).block(block_ij)

"""An orthomosaic's crowns: from heights where there are any, and else from the picture.

Both are found in blocks that are fixed on the ground, each seen with a margin, so no window size bears on them.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Floats
from uavpipe.flight.orthomosaic.image import Corners, Orthomosaic
from uavpipe.flight.orthomosaic.windows import read_rgba, squared_rgb
from uavpipe.flight.pixels import Pixels
from uavpipe.survey.canopy.blocks import without_fail
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.canopy.supplied import surface_in, trees_on
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.crowns import Geometries, centres, is_no_tuft, radii, without_overlaps
from uavpipe.survey.foliage import OUTLINE_POINTS, crown_outlines, foliage_mask
from uavpipe.survey.looks import ACTIVITY, WIDEST_CROWN_M
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.orthomosaic.overview import LEAF_M, Overview, grid_over, leaf_step
from uavpipe.survey.work import Arrays, Key, Work, digest

VERSION = 1  # part of the cache key: raise it when outlines would change
BLOCK_PX = 1280  # of the picture that crowns are looked for in
MARGIN_M = 1.5 * WIDEST_CROWN_M  # round a block, so that a crown whose middle is in it is seen whole
COARSEST_M, MOST_ENLARGED = 0.05, 4.0  # in coarser pixels a small tree is too few cells, so they are enlarged
MAX_HEIGHT_CELLS = 25_000_000  # the client holds them, at 12 bytes each
PROBES_ACROSS = 100
WITHOUT_HEIGHTS = 0.01  # of the picture: if more of it has no heights, crowns are looked for in it too
ROUND, APART_M = 0.88, 0.3  # radius over enclosing radius, where a square has 0.8; and the gap to the next patch


@dataclass(frozen=True, eq=False)
class Crowns:
    """In the mosaic's frame. None overlaps another."""

    outlines: Geometries
    heights_m: Floats  # NaN for one from the picture
    surface: Surface | None


@dataclass(frozen=True, eq=False)
class _Block:
    mosaic: Orthomosaic
    corners: Corners  # with the margin
    fruit: Boxes  # in the file's pixels
    image_rgba: Pixels | None  # from the overview, if that is fine enough
    detail: float  # as `foliage_mask` takes it


def find_mosaic_crowns(overview: Overview, ground: Ground, heights: Heights | None, fruit: Boxes, work: Work) -> Crowns:
    """Those from heights also stand in the mosaic's gaps. Heights without any, such as bare terrain, are not used."""
    outlines, heights_m, surface = np.empty(0, object), np.empty(0), None
    if heights:
        least_m = math.sqrt(ground.outline.intersection(heights.outline(ground.frame)).area / MAX_HEIGHT_CELLS)
        surface = surface_in(heights, ground.frame, ground.outline, work, least_m)
        trees = trees_on(surface, ground.outline, work)
        outlines, heights_m = trees.geometry.to_numpy(), trees.height_m.to_numpy()
        if trees.empty:
            surface = None
        elif np.isnan(surface.top_m(_probes_m(overview, ground))).mean() <= WITHOUT_HEIGHTS:
            return Crowns(outlines, heights_m, surface)
    seen = _in_picture(overview, ground, fruit, _detail(overview.mosaic.pixel_m), work)
    if not len(seen) and not len(outlines):  # stitching or enlarging may have smoothed the leaves away
        seen = _round_and_apart(_in_picture(overview, ground, fruit, 0.0, work))
    if surface:
        seen = seen[np.isnan(surface.top_m(centres(seen)))]
    every = without_overlaps(np.concatenate([outlines, seen]))  # the first come through as they are
    return Crowns(every, np.pad(heights_m, (0, len(every) - len(outlines)), constant_values=np.nan), surface)


def foliage_share(overview: Overview, corners: Corners) -> float:
    """Of a window of the file, roughly."""
    mosaic, image_rgba = overview.mosaic, overview.image_rgba[overview.cells(corners)]
    cell_m = mosaic.pixel_m * overview.step
    return float(
        foliage_mask(squared_rgb(mosaic, image_rgba), Boxes.of(), WIDEST_CROWN_M / cell_m, _detail(cell_m)).mean()
    )


def _probes_m(overview: Overview, ground: Ground) -> Floats:
    """At least one place that the picture shows, and up to a few thousand."""
    cells = np.flatnonzero(overview.shown)
    rows, columns = np.unravel_index(cells[:: max(len(cells) // PROBES_ACROSS**2, 1)], overview.shown.shape)
    return ground.to_metres((np.column_stack([columns, rows]) + 0.5) * overview.step)


def _looked_at_m(mosaic: Orthomosaic) -> float:
    """The size of the pixels that crowns are looked for in."""
    return max(LEAF_M, min(mosaic.pixel_m, COARSEST_M), mosaic.pixel_m / MOST_ENLARGED)


def _detail(pixel_m: float) -> float:
    """The mean of N by N leaves varies one Nth as much. Boughs keep their shade, so the contrast falls more slowly."""
    return math.sqrt(min(LEAF_M / pixel_m, 1.0))


def _round_and_apart(patches: Geometries) -> Geometries:
    """Those of the green patches that cannot be pieces of a lawn."""
    own, _ = shapely.STRtree(patches).query(patches, "dwithin", APART_M)
    is_round = radii(patches) >= ROUND * shapely.minimum_bounding_radius(patches)
    return np.asarray(patches[is_round & (np.bincount(own, minlength=len(patches)) == 1)])


def _in_picture(overview: Overview, ground: Ground, fruit: Boxes, detail: float, work: Work) -> Geometries:
    mosaic, step, fruit_xy = overview.mosaic, leaf_step(overview.mosaic), fruit.centre_xy
    width, height, margin_x, margin_y = (
        math.ceil(length_m / side_m / step) * step
        for length_m in (BLOCK_PX * _looked_at_m(mosaic), MARGIN_M)
        for side_m in mosaic.sides_m
    )
    cores = [core for core in grid_over(mosaic, width, height) if overview.shown[overview.cells(core)].any()]

    def block(number: int) -> _Block:
        around = np.add(cores[number], (-margin_x, -margin_y, margin_x, margin_y))
        x1, y1, x2, y2 = corners = tuple(around.clip(0, (mosaic.width, mosaic.height) * 2).tolist())
        own = fruit[np.flatnonzero(((fruit_xy >= (x1, y1)) & (fruit_xy < (x2, y2))).all(axis=1))]
        image_rgba = overview.image_rgba[overview.cells(corners)] if overview.step == step else None
        return _Block(mosaic, corners, own, image_rgba, detail)

    key = mosaic.key
    keys: list[Key] = [(VERSION, key, detail, b.corners, digest(b.fruit.xyxy)) for b in map(block, range(len(cores)))]
    rings = [np.empty((0, OUTLINE_POINTS, 2))]
    for core, result in zip(
        cores, without_fail(ACTIVITY, work.cached(ACTIVITY, _mosaic_crowns, keys, block)), strict=True
    ):
        middles_xy = result["pixels_xy"].mean(axis=1)
        # A little beyond the block, as its neighbour may put the same middle on this side. One of the two is dropped.
        reach_xy = np.array([margin_x, margin_y]) / 16
        rings.append(
            result["pixels_xy"][((middles_xy >= core[:2] - reach_xy) & (middles_xy < core[2:] + reach_xy)).all(axis=1)]
        )
    outlines = ground.laid(shapely.polygons(np.concatenate(rings)))
    outlines = outlines[np.argsort(-shapely.area(outlines), kind="stable")]
    outlines = outlines[shapely.area(outlines) > 0]
    return without_overlaps(outlines[is_no_tuft(radii(outlines))])


def _mosaic_crowns(block: _Block) -> Arrays:
    """`pixels_xy`, N by OUTLINE_POINTS by 2: every crown of the block and its margin, in the file's pixels."""
    mosaic, step, pixel_m = block.mosaic, leaf_step(block.mosaic), _looked_at_m(block.mosaic)
    image_rgba = read_rgba(mosaic, block.corners, step) if block.image_rgba is None else block.image_rgba
    image_rgb = squared_rgb(mosaic, np.ascontiguousarray(image_rgba), mosaic.pixel_m * step / pixel_m)
    scale_xy = np.divide(image_rgb.shape[1::-1], image_rgba.shape[1::-1]) / step
    fruit = block.fruit.shifted(-block.corners[0], -block.corners[1]).scaled(*scale_xy)
    mask = foliage_mask(image_rgb, fruit, WIDEST_CROWN_M / pixel_m, block.detail)
    mask &= cv2.resize(image_rgba[..., 3], mask.shape[::-1], interpolation=cv2.INTER_AREA) > 127
    outlines = crown_outlines(image_rgb, mask, WIDEST_CROWN_M / pixel_m, closed_cut=-1.0)
    rings_xy = np.reshape([outline.pixels_xy for outline in outlines], (-1, OUTLINE_POINTS, 2))
    return {"pixels_xy": rings_xy / scale_xy + block.corners[:2]}

"""From an orthomosaic to its boxes.

The tiles are fixed on the mosaic, and each is searched by itself, as a photo is. A window is only a group of tiles that
are read together, so its size cannot change a box.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector, largest_px_of
from uavpipe.detect.photos import Unfiled, detect_at
from uavpipe.detect.seams import EDGE_PX, merge_tiles, overlap_for
from uavpipe.detect.tiles import MAX_SIDE_PX, STEP_PX, plan_tiles
from uavpipe.flight.orthomosaic.image import Corners, Orthomosaic
from uavpipe.flight.orthomosaic.windows import read_rgba, squared_rgb
from uavpipe.settings.design import Nms

Tiles = NDArray[np.int64]  # N by 4 corners, in the file's pixels

PHOTO_PX = 4096  # a mosaic no wider is one tile, and so gives the boxes that it would as a photo. No tile is wider


def mosaic_tiles(mosaic: Orthomosaic, scale: float, model_fruit_px: float) -> Tiles:
    """Row by row. At that scale, each is one tile of the network's."""
    if max(mosaic.width, mosaic.height) <= PHOTO_PX:
        return np.array([[0, 0, mosaic.width, mosaic.height]], np.int64)
    scales = np.multiply(mosaic.squaring, scale)
    overlap_px = math.ceil(overlap_for(largest_px_of(model_fruit_px)) / scales.min())
    # Only fruit of over 700 px needs more than PHOTO_PX, for a tile to be twice its overlap.
    sides = np.maximum(np.minimum(MAX_SIDE_PX / scales, PHOTO_PX), 2 * overlap_px) // STEP_PX * STEP_PX
    return plan_tiles(mosaic.width, mosaic.height, overlap_px, int(sides[0]), int(sides[1]))


def group_tiles(mosaic: Orthomosaic, tiles: Tiles, window_px: int) -> list[NDArray[np.intp]]:
    """The rows of `tiles` in each window: as many as fit a square of that side, and at least one."""
    (_, columns), (_, rows) = (np.unique(tiles[:, axis], return_inverse=True) for axis in (0, 1))
    across, down = np.maximum(window_px // (tiles[0, 2:] - tiles[0, :2]), 1)
    if mosaic.is_striped:  # a strip is decoded whole for any pixel of it
        across, down = across * down, 1
    windows = rows // down * len(tiles) + columns // across
    order = np.argsort(windows, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(windows[order])) + 1)


def window_of(tiles: Tiles) -> Corners:
    x1, y1, x2, y2 = np.append(tiles[:, :2].min(axis=0), tiles[:, 2:].max(axis=0)).tolist()
    return x1, y1, x2, y2


def detect_tiles(mosaic: Orthomosaic, tiles: Tiles, detector: Detector, scale: float, skip_bare: bool) -> list[Boxes]:
    """The boxes of one window's tiles, each in its own pixels, down to the lowest score."""
    window = window_of(tiles)
    window_rgba, found = read_rgba(mosaic, window), []
    for x1, y1, x2, y2 in (tiles - window[:2] * 2).tolist():
        if (tile_rgba := window_rgba[y1:y2, x1:x2])[..., 3].any():
            tile = Unfiled(x2 - x1, y2 - y1, partial(squared_rgb, mosaic, tile_rgba))
            found.append(detect_at(tile, detector, scale, skip_bare))
        else:
            found.append(Boxes.of())
    return found


def merge_mosaic(mosaic: Orthomosaic, found: Sequence[Boxes], tiles: Tiles, scale: float, nms: Nms) -> Boxes:
    """One box for each fruit, in the file's pixels."""
    edge_px = EDGE_PX / (scale * min(mosaic.squaring))
    return merge_tiles(found, tiles, mosaic.width, mosaic.height, nms, edge_px)

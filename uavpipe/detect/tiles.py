"""Cutting a picture into few, large, equal tiles."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from sahi.slicing import get_slice_bboxes

Bitmap = Any  # H by W by 3 RGB bytes: an array, or a tensor on a card

STEP_PX = 32  # the network's coarsest stride, which a tile's sides must be multiples of
MAX_SIDE_PX = 1568  # larger tiles waste less in overlaps, but each thread would need more memory
PADDING = 114  # the grey that ultralytics pads with in training


def plan_tiles(
    width: int, height: int, overlap_px: int, max_side_px: int = MAX_SIDE_PX, max_height_px: int | None = None
) -> NDArray[np.int64]:
    """N by 4 corners of the fewest, then smallest, equal tiles that cover the picture with at least that overlap."""
    tile_width = _side(width, overlap_px, max_side_px)
    tile_height = _side(height, overlap_px, max_height_px or max_side_px)
    # SAHI takes the overlap as a share and rounds it down.
    corners = get_slice_bboxes(
        image_height=height,
        image_width=width,
        slice_height=tile_height,
        slice_width=tile_width,
        overlap_height_ratio=(overlap_px + 0.5) / tile_height if tile_height < height else 0,
        overlap_width_ratio=(overlap_px + 0.5) / tile_width if tile_width < width else 0,
    )
    return np.array(corners, np.int64)


def cut_tile(image_rgb: Bitmap, corners: NDArray[np.int64]) -> Bitmap:
    """A view, on whatever device holds the picture."""
    left, top, right, bottom = corners.tolist()
    return image_rgb[top:bottom, left:right]


def pad_tile(tile_rgb: NDArray[np.uint8], step_px: int = STEP_PX) -> NDArray[np.uint8]:
    """A copy, padded at the right and bottom to a multiple of the step."""
    extra_y, extra_x = (-side % step_px for side in tile_rgb.shape[:2])
    return np.asarray(cv2.copyMakeBorder(tile_rgb, 0, extra_y, 0, extra_x, cv2.BORDER_CONSTANT, value=[PADDING] * 3))


def _side(length: int, overlap_px: int, max_side_px: int) -> int:
    count = max(1, math.ceil((length - overlap_px) / (max_side_px - overlap_px)))
    return math.ceil((length + (count - 1) * overlap_px) / count / STEP_PX) * STEP_PX

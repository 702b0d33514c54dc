"""Cutting a picture into few, large, equal tiles."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from sahi.slicing import get_slice_bboxes

STEP_PX = 32  # the network's coarsest stride, which a tile's sides must be multiples of
MAX_SIDE_PX = 1088  # larger tiles waste less in overlaps, but fall out of the processor's cache
PADDING_GREY = (114, 114, 114)  # what ultralytics pads with in training


def plan_tiles(width: int, height: int, overlap_px: int, max_side_px: int = MAX_SIDE_PX) -> NDArray[np.int64]:
    """N by 4 corners of the fewest, then smallest, equal tiles that cover the picture with at least that overlap."""
    tile_width, tile_height = (_side(length, overlap_px, max_side_px) for length in (width, height))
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


def cut_tile(image_rgb: NDArray[np.uint8], corners: NDArray[np.int64], step_px: int = STEP_PX) -> NDArray[np.uint8]:
    """A copy of one tile, padded at the right and bottom to a multiple of the step."""
    left, top, right, bottom = corners.tolist()
    extra_y, extra_x = (top - bottom) % step_px, (left - right) % step_px
    tile = image_rgb[top:bottom, left:right]
    return np.asarray(cv2.copyMakeBorder(tile, 0, extra_y, 0, extra_x, cv2.BORDER_CONSTANT, value=PADDING_GREY))


def _side(length: int, overlap_px: int, max_side_px: int) -> int:
    count = max(1, math.ceil((length - overlap_px) / (max_side_px - overlap_px)))
    return math.ceil((length + (count - 1) * overlap_px) / count / STEP_PX) * STEP_PX

"""Leaving soil and sky out of a picture's tiles.

Foliage of any colour has shadows between its leaves, and so contrast at the size of a fruit. A place is bare if it has
next to none, or if it has the colour of lit soil and less contrast than leaves do. Weeds and shade are searched.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.tiles import plan_tiles

# In these steps of log brightness, a leaf stands out from its shadow as much in shade as in sun.
LOG_STEPS = np.round(64 * np.log1p(np.arange(256) / 12)).astype(np.uint8)
# Contrast is averaged over a patch of foliage, and over one fruit. Each window has its side, in a picture whose
# fruit is 6 px, and the mean above which soil is searched.
PATCH, SPOT = (17, 30), (5, 60)
NOT_SOIL = 0.3  # the share of those limits for any other colour
SOIL_HSV = (4, 20, 70), (24, 190, 205)  # orange-red to yellow, in OpenCV's units; brighter may be sun flare
CELL_PX = 4  # of the small picture, each judged as one
CLEAR_CONTRAST = 70  # of the boldest hundredth of a clear photo; in a hazy or dim one, the limits shrink with it
MARGIN_PX = 64  # searched round each such place
LEAST_SAVING = 0.1  # of the pixels
STRIP_PX = 608  # the height of tiles that can follow a crown's outline
WIDTH_STEP_PX = 192  # a runtime prepares each new shape, so there are few


class Bare:
    """The bare places of a picture of that width and height, judged from a copy at a quarter of the size."""

    def __init__(self, small_rgb: NDArray[np.uint8], width: int, height: int) -> None:
        self.size, self.busy = (width, height), _busy(small_rgb)
        self.shrink = np.divide(self.busy.shape[::-1], self.size)

    def tiles_without(self, tiles: NDArray[np.int64], overlap_px: int) -> NDArray[np.int64] | None:
        """Other tiles, perhaps none at all, that cover what is not bare. None if they would save little."""
        plans = (tiles, plan_tiles(*self.size, overlap_px, max_height_px=STRIP_PX))
        trimmed = (np.array([part for tile in plan for part in self._trim(tile)], np.int64) for plan in plans)
        best = min((np.unique(plan.reshape(-1, 4), axis=0) for plan in trimmed), key=_area)
        return best if _area(best) <= (1 - LEAST_SAVING) * _area(tiles) else None

    def holds(self, boxes: Boxes) -> bool:
        """Whether any lies well inside a bare place. Fruit on a crown's rim does not."""
        x, y = (boxes.centre_xy * self.shrink).astype(int).clip(0, np.subtract(self.busy.shape[::-1], 1)).T
        return not cv2.dilate(self.busy.view(np.uint8), np.ones((5, 5), np.uint8))[y, x].all()

    def _trim(self, tile: NDArray[np.int64]) -> list[list[int]]:
        """The tile without the bare columns at its ends, or nothing if all are bare."""
        left, top, right, bottom = tile.tolist()
        around = (tile + MARGIN_PX * np.array([-1, -1, 1, 1])).clip(0)
        x0, y0, x1, y1 = (around * np.tile(self.shrink, 2)).round().astype(int)
        columns = (x0 + np.flatnonzero(self.busy[y0:y1, x0:x1].any(axis=0))) / self.shrink[0]
        if not len(columns):
            return []
        start, end = max(left, int(columns[0]) - MARGIN_PX), min(right, int(columns[-1]) + MARGIN_PX)
        span = min(right - left, max(1, -((start - end) // WIDTH_STEP_PX)) * WIDTH_STEP_PX)
        start = min(start, right - span)
        return [[start, top, start + span, bottom]]


def _area(tiles: NDArray[np.int64]) -> int:
    return int((tiles[:, 2:] - tiles[:, :2]).prod(axis=1).sum())


def _busy(small_rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
    steps = cv2.morphologyEx(cv2.LUT(small_rgb, LOG_STEPS), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    red, green, blue = cv2.split(steps)
    contrast = cv2.max(cv2.max(red, green), blue)
    patches, spots, colours = (
        cv2.blur(picture, (side, side))[::CELL_PX, ::CELL_PX]
        for picture, (side, _) in ((contrast, PATCH), (contrast, SPOT), (small_rgb, PATCH))
    )
    soil = cv2.inRange(cv2.cvtColor(colours, cv2.COLOR_RGB2HSV), *SOIL_HSV)
    share = np.where(soil, 1, NOT_SOIL) * min(1, np.percentile(spots, 99) / CLEAR_CONTRAST)
    return np.asarray((patches > share * PATCH[1]) | (spots > share * SPOT[1]))

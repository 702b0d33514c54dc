"""The first pass over an orthomosaic: a small copy of it, the ground that it shows, and its damaged blocks."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import Affine, features

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.orthomosaic.image import Block, Corners, Orthomosaic
from uavpipe.flight.orthomosaic.windows import find_damage, read_rgba
from uavpipe.flight.pixels import Pixels
from uavpipe.survey.work import Arrays, Work

VERSION = 1  # part of the cache key: raise it when the copy would change
ACTIVITY = "Reading the mosaic"
LEAF_M = 0.025  # pixels of this size still show the light and shade of leaves, by which crowns are found
MAX_PIXELS, MAX_SIDE_PX = 16_000_000, 20_000
LEAST_GAP_CELLS = 24  # a smaller gap is a glint or a shadow that happens to have the value of nodata


@dataclass(frozen=True, eq=False)
class Overview:
    mosaic: Orthomosaic  # with its damage
    step: int  # the file's pixels along a side of each cell
    image_rgba: Pixels

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """The cells that have a picture."""
        shown = self.image_rgba[..., 3] > 127
        if not self.mosaic.marks_gaps:
            shown &= ~_blank_border(self.image_rgba)
        if shown.size > LEAST_GAP_CELLS and not shown.all():
            return np.asarray(features.sieve(shown.view(np.uint8), LEAST_GAP_CELLS) > 0)
        return shown

    @cached_property
    def shown_px(self) -> shapely.Geometry:
        """Their outline, in the file's pixels."""
        shapes = features.shapes(self.shown.view(np.uint8), self.shown, transform=Affine.scale(self.step))
        whole = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes]).simplify(self.step)
        whole = shapely.make_valid(whole, method="structure", keep_collapsed=False)
        return whole.intersection(shapely.box(0, 0, self.mosaic.width, self.mosaic.height))

    def cells(self, corners: Corners) -> tuple[slice, slice]:
        """The rows and columns that hold a window of the file."""
        x1, y1, x2, y2 = corners
        return slice(y1 // self.step, -(-y2 // self.step)), slice(x1 // self.step, -(-x2 // self.step))


def leaf_step(mosaic: Orthomosaic) -> int:
    return max(int(LEAF_M / max(mosaic.sides_m)), 1)


def grid_over(mosaic: Orthomosaic, width: int, height: int) -> list[Corners]:
    """Windows that cover it without overlap, row by row."""
    return [
        (x, y, min(x + width, mosaic.width), min(y + height, mosaic.height))
        for y in range(0, mosaic.height, height)
        for x in range(0, mosaic.width, width)
    ]


def look_over(mosaic: Orthomosaic, window_px: int, work: Work) -> Overview:
    """Raises InputError if it has no picture anywhere."""
    width, height = mosaic.width, mosaic.height
    least = max(math.sqrt(width * height / MAX_PIXELS), max(width, height) / MAX_SIDE_PX)
    step = max(leaf_step(mosaic), math.ceil(least))
    # A strip is decoded whole for any pixel of it.
    sides = (width, window_px**2 // width) if mosaic.is_striped else (window_px, window_px)
    windows = grid_over(mosaic, *(max(-(-side // step), 1) * step for side in sides))
    overview = Overview(mosaic, step, np.zeros((-(-height // step), -(-width // step), 4), np.uint8))
    if failed := _fill(overview, windows, work):
        # Damage is not kept in the cache: a share that dropped out for a moment looks just the same.
        damaged: set[Block] = set()
        for corners, blocks in zip(failed, work.map(ACTIVITY, _damage, [(mosaic, c) for c in failed]), strict=True):
            damaged.update(mosaic.blocks_in(corners) if isinstance(blocks, PhotoError) else blocks)
        overview = replace(overview, mosaic=replace(mosaic, damaged=frozenset(damaged)))
        if _fill(overview, failed, work):
            raise InputError(f"{mosaic.path}: it reads differently each time; check the disk, or copy it to this one")
    if not overview.shown.any():
        cause = "it is damaged throughout; copy it again" if failed else "it has no picture, only gaps; export it again"
        raise InputError(f"{mosaic.path}: {cause}")
    return overview


def _fill(overview: Overview, windows: list[Corners], work: Work) -> list[Corners]:
    """Returns the windows that could not be read."""
    mosaic, step, failed = overview.mosaic, overview.step, []
    keys = [(VERSION, key, corners, step) for key in [mosaic.key] for corners in windows]
    results = work.cached(ACTIVITY, _overview, keys, lambda number: (mosaic, windows[number], step))
    for corners, result in zip(windows, results, strict=True):
        if isinstance(result, PhotoError):
            failed.append(corners)
        else:
            overview.image_rgba[overview.cells(corners)] = result["rgba"]
    return failed


def _overview(item: tuple[Orthomosaic, Corners, int]) -> Arrays:
    return {"rgba": read_rgba(*item, checking=True)}


def _damage(item: tuple[Orthomosaic, Corners]) -> list[Block]:
    return find_damage(*item)


def _blank_border(image_rgba: Pixels) -> NDArray[np.bool_]:
    """Pure black or white that reaches the edge: how many programs fill the corners, without saying so."""
    black = cv2.inRange(image_rgba, (0, 0, 0, 0), (0, 0, 0, 255))
    white = cv2.inRange(image_rgba, (255,) * 4, (255,) * 4)
    framed = np.pad(np.maximum(black, white), 1, constant_values=255)
    cv2.floodFill(framed, None, (0, 0), (1,))
    return np.asarray(framed[1:-1, 1:-1] == 1)

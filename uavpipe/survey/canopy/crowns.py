"""Crowns in one sheet of heights."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from uavpipe.survey.canopy.blocks import Block
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Mask, Plane, Sheet
from uavpipe.survey.canopy.ground import STANDING_M
from uavpipe.survey.canopy.planes import blurred, depth_inside, disc
from uavpipe.survey.canopy.splitting import split
from uavpipe.survey.work import Arrays

VERSION = 1  # part of the cache key: raise it when the crowns would change
MIN_HEIGHT_M = 0.7  # a young tree of 1 m is measured a little low
MIN_RADIUS_M = 0.2  # narrower things are posts, wires and the edges of banks
MIN_RADIUS_SHARE = 0.1  # of its height: a narrower thing is a stray bough or a mismatch
MIN_CUT_RADIUS_M = 0.4  # at the survey's edge, a smaller thing may be the start of a bank
MIN_RIM_SHARE = 0.2  # of a tree's height: what is lower beside it is undergrowth
BANK_M = 0.3  # a crown stands clear of the highest ground within this distance, and weeds on a riser do not
LEAFY, NOT_LEAFY = 0.65, 0.3  # between these, or without colour, the shape decides
FLAT_SHARE = 0.015  # of its radius: how far a roof departs from the mean around it. A smooth dome departs by 0.06
MAX_FLAT_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Crown:
    outline: shapely.Polygon
    height_m: float
    summit_ij: Cells


def canopy_crowns(block: Block) -> Arrays:
    """Those whose summit lies in the block: `heights_m`, and the outlines' `corners_m` with each one's `crown`."""
    sheet, block_ij, cell_m = block
    own = [crown for crown in find_crowns(sheet, cell_m) if not ((crown.summit_ij - block_ij) // BLOCK_CELLS).any()]
    corners_m, crown = shapely.get_coordinates(np.array([crown.outline for crown in own], object), return_index=True)
    return {"heights_m": np.array([crown.height_m for crown in own], float), "corners_m": corners_m, "crown": crown}


def find_crowns(sheet: Sheet, cell_m: float) -> list[Crown]:
    """In a sheet of a `Surface`'s bands."""
    ground_m, top_m, leafiness = sheet.bands
    bank_m = cv2.dilate(np.nan_to_num(ground_m, nan=-np.inf), disc(round(BANK_M / cell_m)))
    clear_m = np.nan_to_num(top_m - bank_m)
    kernel = disc(max(round(MIN_RADIUS_M / cell_m), 1))
    canopy = cv2.morphologyEx((clear_m > STANDING_M).astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0
    if not canopy.any():
        return []
    labels, summits = split(canopy, top_m, ground_m, cell_m)
    at_edge = ~ndimage.binary_erosion(np.isfinite(top_m), disc(2))
    crowns = []
    for number, window in enumerate(ndimage.find_objects(labels), 1):
        if window is None:
            continue
        piece = labels[window] == number
        tall_m = _height_m(top_m[window][piece], ground_m[window][piece])
        piece &= clear_m[window] > MIN_RIM_SHARE * tall_m
        least_m = max(MIN_RADIUS_SHARE * tall_m, MIN_CUT_RADIUS_M * at_edge[window][piece].any())
        if (
            piece.sum() < max(kernel.sum(), np.pi * (least_m / cell_m) ** 2)
            or clear_m[window][piece].max() < MIN_HEIGHT_M
        ):
            continue
        if _is_foliage(piece, top_m[window], leafiness[window], cell_m) and (ring := _outline(piece)) is not None:
            ring_m = (ring + sheet.corner_ij + (window[1].start, window[0].start)) * cell_m
            outline = shapely.Polygon(ring_m).simplify(cell_m / 10)
            crowns.append(Crown(outline, tall_m, summits[number, ::-1] + sheet.corner_ij))
    return crowns


def _height_m(top_m: Plane, ground_m: Plane) -> float:
    return float(np.percentile(top_m, 98) - np.median(ground_m))


def _is_foliage(piece: Mask, top_m: Plane, leafiness: Plane, cell_m: float) -> bool:
    colours = leafiness[piece & np.isfinite(leafiness)]
    score = colours.mean() if len(colours) else 0.5
    if not NOT_LEAFY < score < LEAFY:
        return bool(score >= LEAFY)
    depth = depth_inside(np.pad(piece, 1))[1:-1, 1:-1]
    radius = float(depth.max())
    above_m = np.where(piece, top_m - top_m[piece].max(), np.float32(np.nan))
    departure_m = np.abs(above_m - blurred(above_m, max(radius / 4, 1)))[depth > radius / 3]
    return bool(np.mean(departure_m < FLAT_SHARE * radius * cell_m) < MAX_FLAT_SHARE)


def _outline(piece: Mask) -> NDArray[np.float64] | None:
    """N by 2 columns and rows of a smooth ring around the piece's largest part; None if it is only a sliver."""
    sigma = max(np.sqrt(piece.sum() / np.pi) / 8, 1)
    pad = int(3 * sigma) + 2
    smooth = blurred(np.pad(ndimage.binary_fill_holes(piece), pad).astype(np.float32), sigma)
    rings = [ring for ring in find_contours(smooth, 0.45) if len(ring) > 8]  # under a half, to keep the outer shoots
    return max(rings, key=len)[:, ::-1] - pad + 0.5 if rings else None

"""The ground under the lowest heights that were measured, and the canopy over it."""

import cv2
import numpy as np
from scipy import ndimage

from uavpipe.survey.canopy.grid import Mask, Plane
from uavpipe.survey.canopy.planes import blurred, closed, disc, filled, median

# Discs of growing radius are pushed up against the heights from below. They fit into slopes and under the edge of a
# terrace, but not into a crown. What one reaches and the next misses by more than a bump and a grade allow stands on
# the ground.
DISC_CELLS = 5
DISC_SCALES = (1, 2, 4, 8, 16)
BUMP_M, GRADE = 0.15, 0.15
MIN_DISC_SHARE = 0.2  # of a disc that must be known, or it would fit into any crown at the survey's edge
TREND_CELLS = 32  # the distance over which the ground's slope is taken
STANDING_M = 0.4  # what is lower is weeds, clods and noise
GAP_CELLS = 12  # the radius of the widest opening in the heights that is bridged, unless they enclose it
PIT_CELLS = 2  # the radius of the widest hole through a crown that is filled


def ground_and_top(low_m: Plane, high_m: Plane, cell_m: float) -> tuple[Plane, Plane]:
    """From the lowest and highest heights measured in each cell, of which some must be known. Gaps are filled."""
    datum_m = np.nanmedian(low_m)  # float32 sums of altitudes would lose centimetres
    ground_m = _ground(median(low_m - datum_m, 3), cell_m)
    top_m = _top(high_m - datum_m, ground_m)
    return np.where(np.isnan(top_m), top_m, ground_m + datum_m), top_m + datum_m


def _ground(low_m: Plane, cell_m: float) -> Plane:
    bare = np.isfinite(low_m) & ~_standing(low_m, cell_m)
    ground_m = _through(low_m, bare)
    # The discs cut a little off ridges and banks.
    bare |= np.abs(low_m - ground_m) < BUMP_M / 2
    return _through(low_m, bare)


def _standing(low_m: Plane, cell_m: float) -> Mask:
    standing = np.zeros(low_m.shape, bool)
    reached_m = low_m
    for scale in DISC_SCALES:
        opened_m = np.fmin(_opened(low_m, scale), reached_m)
        standing |= reached_m - opened_m > BUMP_M + GRADE * scale * DISC_CELLS * cell_m
        reached_m = opened_m
    return standing


def _opened(low_m: Plane, scale: int) -> Plane:
    """How high a level disc reaches in each cell; NaN where none can be placed."""
    rows, columns = low_m.shape
    shape = (rows // scale, scale, columns // scale, scale)
    lowest = np.pad(
        np.nan_to_num(low_m, nan=np.inf).reshape(shape).min(axis=(1, 3)), DISC_CELLS, constant_values=np.inf
    )
    known = np.pad(np.isfinite(low_m).reshape(shape).mean(axis=(1, 3), dtype=np.float32), DISC_CELLS)
    kernel = disc(DISC_CELLS)
    share = cv2.filter2D(known, -1, kernel / kernel.sum(), borderType=cv2.BORDER_CONSTANT)
    resting = np.where(share >= MIN_DISC_SHARE, cv2.erode(lowest, kernel), -np.inf)
    # One cell wider, since a coarse cell across a riser has the height of its foot.
    reached = cv2.dilate(resting, disc(DISC_CELLS + (scale > 1)))[DISC_CELLS:-DISC_CELLS, DISC_CELLS:-DISC_CELLS]
    return np.where(np.isfinite(reached), reached, np.float32(np.nan)).repeat(scale, axis=0).repeat(scale, axis=1)


def _through(low_m: Plane, bare: Mask) -> Plane:
    """A surface through the bare cells that keeps their slope across the gaps."""
    heights_m = np.where(bare, low_m, np.float32(np.nan))
    trend_m = _trend(heights_m)
    return np.asarray(trend_m + blurred(filled(heights_m - trend_m), 1))


def _trend(heights_m: Plane) -> Plane:
    """At each place, the plane that best fits the known cells around it."""
    step = TREND_CELLS // 4
    known = np.isfinite(heights_m)
    y, x = np.indices(heights_m.shape) / step
    terms = np.stack([known, x * known, y * known, np.nan_to_num(heights_m)])
    blocks = terms.reshape(4, len(known) // step, step, -1, step).sum(axis=(2, 4))
    means = blocks / np.maximum(blocks[0], 1)
    moments = blocks[:3, None] * means[None]
    # A little of the whole sheet's plane carries the trend across wide gaps.
    moments = ndimage.gaussian_filter(moments, 4, mode="constant", axes=(2, 3)) + 1e-4 * moments.mean(
        (2, 3), keepdims=True
    )
    moments = moments.transpose(2, 3, 0, 1)
    level = np.diag([0, 0.05, 0.05]) * moments[..., :1, :1]  # cells in one line leave the slope across it free
    planes = np.linalg.solve(moments[..., :3] + level, moments[..., 3:])[..., 0]
    height, east, north = cv2.resize(planes, heights_m.shape[::-1]).transpose(2, 0, 1)
    return np.asarray(height + east * x + north * y, np.float32)


def _top(high_m: Plane, ground_m: Plane) -> Plane:
    known = np.isfinite(high_m)
    seen = ndimage.binary_fill_holes(closed(known, GAP_CELLS))
    high_m = median(high_m, 3)
    standing = high_m - ground_m > STANDING_M
    top_m = np.fmax(high_m, ground_m)
    if standing.any():
        likely = filled(np.where(known, standing, np.nan).astype(np.float32)) > 0.5
        crowns_m = filled(np.where(standing, high_m, np.float32(np.nan)))
        top_m = np.where(closed(likely, PIT_CELLS), np.maximum(crowns_m, ground_m), top_m)
    return np.where(seen, top_m, np.float32(np.nan))

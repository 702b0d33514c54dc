"""Semi-global matching of two grey pictures whose rows correspond. Pixels outside the photos are 0."""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.pixels import Pixels
from uavpipe.survey.canopy.grid import Mask, Plane

# Soil matches at full size. Leaves sway and hide each other, so a real crown often matches only by its lit and shaded
# boughs, in smaller pictures.
REDUCTIONS = (2, 4)
BLOCK_PX = 5
# Islands of even disparity: the smallest are mismatches, and large ones are right.
SPECKLE_PX, SURE_PX, ROUGH_PX = 30, 600, 60
CHECK_PX = 5  # the window in which a match is checked by correlation
MIN_CORRELATION = 0.55
NOISE_LEVEL = 1.5  # of 255: sky and burnt-out paint vary by less, and so fail the check


class Grade(IntEnum):
    NONE = 0
    DOUBTFUL = 1  # a spray of leaves, or a mismatch
    ROUGH = 2  # found in a smaller picture
    SURE = 3


def disparities(left: Pixels, right: Pixels, most_px: int) -> tuple[Plane, NDArray[np.uint8]]:
    """How far left each pixel of the first picture lies in the second, and the `Grade` of that match.

    The pictures' sides and `most_px` are multiples of 16. Nothing is matched in the first `most_px` columns.
    """
    disparity = _matched(left, right, most_px)
    grade = np.where(_in_islands(disparity, SURE_PX, 1), Grade.SURE, disparity > 0).astype(np.uint8)
    for reduction in REDUCTIONS:
        coarse = _matched(_reduced(left, reduction), _reduced(right, reduction), most_px // reduction)
        coarse = (coarse * _in_islands(coarse, ROUGH_PX, 2)).repeat(reduction, 0).repeat(reduction, 1) * reduction
        # A coarse match spills over a crown's edge, so it is not taken beside a sure one.
        free = cv2.dilate(grade, np.ones((2 * reduction + 1,) * 2, np.uint8)) < Grade.SURE
        taken = (coarse > 0) & free & (grade < Grade.ROUGH)
        disparity = np.where(taken & (np.abs(disparity - coarse) > reduction), coarse, disparity)
        grade[taken] = Grade.ROUGH
    return disparity, grade


def _reduced(picture: Pixels, reduction: int) -> Pixels:
    size = (picture.shape[1] // reduction, picture.shape[0] // reduction)
    inside = cv2.erode(picture, np.ones((reduction, reduction), np.uint8), anchor=(0, 0))[::reduction, ::reduction] > 0
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA) * inside, np.uint8)


def _matched(left: Pixels, right: Pixels, most_px: int) -> Plane:
    """0 where there is no match."""
    spare = -most_px % 16
    matcher = cv2.StereoSGBM.create(
        numDisparities=most_px + spare,
        blockSize=BLOCK_PX,
        P1=12 * BLOCK_PX**2,
        P2=80 * BLOCK_PX**2,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=2,
        speckleWindowSize=SPECKLE_PX,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    sixteenths = matcher.compute(*(np.pad(picture, ((0, 0), (spare, 0))) for picture in (left, right)))
    disparity = np.asarray(np.maximum(sixteenths[:, spare:], 0) / 16, np.float32)
    return np.asarray(disparity * _alike(left, right, disparity), np.float32)


def _in_islands(disparity: Plane, least_px: int, step_px: int) -> Mask:
    return np.asarray(cv2.filterSpeckles((disparity * 16).astype(np.int16), 0, least_px, 16 * step_px)[0] > 0)


def _alike(left: Pixels, right: Pixels, disparity: Plane) -> Mask:
    """Where the two pictures look alike once laid on each other. The matcher also fills sky and hidden ground."""
    row, column = np.indices(left.shape).astype(np.float32)
    laid = cv2.remap(right, column - disparity, np.asarray(row), cv2.INTER_LINEAR)
    window = (CHECK_PX, CHECK_PX)
    inside = cv2.erode(np.minimum(left, laid), np.ones((CHECK_PX, 2 * CHECK_PX + 1), np.uint8)) > 0
    # Only what changes along a row counts: a horizon or a wire that runs along the rows fits at any disparity.
    a, b = (
        plane - cv2.blur(plane, (2 * CHECK_PX - 1, 1)) for plane in (left.astype(np.float32), laid.astype(np.float32))
    )
    spread_a, spread_b, shared = (cv2.blur(product, window) for product in (a * a, b * b, a * b))
    correlation = shared / np.sqrt((spread_a + NOISE_LEVEL**2) * (spread_b + NOISE_LEVEL**2))
    return np.asarray(inside & (correlation > MIN_CORRELATION))

"""The one pass over the pixels: SIFT features of a small picture, and which of them look alike."""

import cmath
import math
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.pixels import read_rgb
from uavpipe.survey.work import Arrays

# The picture's long side, and the features kept. One is placed to a fifth of a pixel, and a camera rests on hundreds.
USUAL = 640, 2000
THOROUGH = 880, 5400  # of foliage seen from directions 30 degrees apart, one feature in a hundred matches
WINDOW_PX = 41  # over which contrast is levelled
NOISE_GREYS = 3.0  # less contrast than this, as in the sky, is not raised to the level of the rest
LEVEL_GREYS = 40.0  # the contrast after levelling: three times this fits a byte
MID_GREY = 128
SKY_BLUE = 130  # at least; and no less blue than green, give or take NOISE_GREYS
SKY_PX = 9  # smaller gaps between leaves are part of the foliage
MIN_CONTRAST = 0.05  # SIFT's threshold. Weaker features would be oriented at some cost, and then lose their place
DISTINCT = 0.65  # a match this much nearer than the next best needs no support
MIN_SUPPORT = 3
NEAR, SAME_SPOT = 0.085, 0.004  # in long sides of the picture
MAX_WARP = 0.45  # of the way between two matches: what perspective may add to a turn and a zoom
ROWS_AT_ONCE = 256  # their products stay in the processor's cache
UNIT = 512  # the length of a stored descriptor


def pose_features(photo: tuple[Path, int, int, bool, bool]) -> Arrays:
    """From a path, a size, whether to be thorough and whether sky may be in view: the features' arrays.

    `places` are x + iy in long sides of the picture, and `arrows` sizes and orientations, also as complex numbers.
    A spot with two orientations has two `descriptors`, and one number in `spots`.
    """
    path, width, height, thorough, skyward = photo
    picture_px, count = THOROUGH if thorough else USUAL
    image_rgb = read_rgb(path, min(picture_px / max(width, height), 1.0))
    grey = _levelled(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY))
    if skyward:
        grey[_sky(image_rgb)] = MID_GREY
    finder = cv2.SIFT.create(count, contrastThreshold=MIN_CONTRAST, enable_precise_upscale=True)
    points, found = finder.detectAndCompute(grey, None)
    found_xy = np.array([point.pt for point in points]).reshape(-1, 2) + 0.5
    histograms = np.asarray(found if points else np.empty((0, 128)))
    roots = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))
    return {
        "places": (found_xy * (width, height) / grey.shape[::-1] / max(width, height) @ (1, 1j)).astype(np.complex64),
        "arrows": np.array([cmath.rect(point.size, math.radians(point.angle)) for point in points], np.complex64),
        "descriptors": np.minimum(roots * UNIT + 0.5, 255).astype(np.uint8),
        "spots": np.unique(found_xy, axis=0, return_inverse=True)[1].astype(np.uint16),
    }


def alike(first: Arrays, second: Arrays) -> NDArray[np.intp]:
    """N by 2 rows of features that show the same spot; the most distinct first, each spot once."""
    if min(len(first["spots"]), len(second["spots"])) < 2:
        return np.empty((0, 2), np.intp)
    nearest, ratio = _nearest(first["descriptors"], second["descriptors"])
    order = np.argsort(ratio, kind="stable")
    matches = np.column_stack([order, nearest[order]])
    for side, features in enumerate((first, second)):
        matches = matches[np.sort(np.unique(features["spots"][matches[:, side]], return_index=True)[1])]
    return matches[(_support(first, second, matches) >= MIN_SUPPORT) | (ratio[matches[:, 0]] < DISTINCT)]


def _nearest(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each of the first descriptors' nearest among the second, and its distance over that of the next nearest."""
    # Whole numbers this small multiply and add exactly in float32, so the result does not depend on the BLAS.
    a, b = first.astype(np.float32), second.astype(np.float32)
    a, b = np.column_stack([a, np.ones_like(a[:, 0])]), np.column_stack([b, -(b * b).sum(axis=1) / 2])
    nearest, nearness = [], []
    for start in range(0, len(a), ROWS_AT_ONCE):
        products = a[start : start + ROWS_AT_ONCE] @ b.T
        at = np.arange(len(products)), products.argmax(axis=1)
        best, products[at] = products[at], -np.inf
        nearest.append(at[1])
        nearness.append(np.stack([best, products.max(axis=1)]))
    half_squares = (a * a).sum(axis=1) / 2 - np.hstack(nearness)
    return np.concatenate(nearest), np.sqrt(half_squares[0] / half_squares[1])


def _support(first: Arrays, second: Arrays, matches: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each match, its neighbours that lie where its own turn and zoom say they should.

    One leaf looks like the next, so a true match is seldom distinct; but a false one has no such neighbours.
    """
    a, b = first["places"][matches[:, 0]], second["places"][matches[:, 1]]
    changes = second["arrows"][matches[:, 1]] / first["arrows"][matches[:, 0]]
    near = KDTree(np.column_stack([a.real, a.imag, b.real, b.imag])).query_pairs(NEAR, output_type="ndarray")
    across_a, across_b = np.diff(a[near]), np.diff(b[near])
    expected = across_a * changes[near]
    agree = (np.abs(across_b - expected) < MAX_WARP * np.abs(expected)).all(axis=1)
    return np.bincount(near[agree & (np.abs(across_a[:, 0]) > SAME_SPOT)].ravel(), minlength=len(matches))


def _sky(image_rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Clouds match better than anything, but they drift, and say nothing of where the camera is."""
    sky = (image_rgb[..., 2] > SKY_BLUE) & (image_rgb[..., 2] + NOISE_GREYS >= image_rgb[..., 1])
    return np.asarray(cv2.erode(sky.astype(np.uint8), np.ones((SKY_PX, SKY_PX), np.uint8)) > 0)


def _levelled(grey: NDArray[np.generic]) -> NDArray[np.uint8]:
    """The same contrast everywhere. Otherwise leaves, which sway, would take every place from the soil."""
    window = WINDOW_PX, WINDOW_PX
    picture = grey.astype(np.float32)
    detail = picture - cv2.blur(picture, window)
    contrast = np.sqrt(cv2.blur(detail * detail, window) + NOISE_GREYS**2)
    return np.asarray(np.clip(MID_GREY + LEVEL_GREYS * detail / contrast, 0, 255), np.uint8)

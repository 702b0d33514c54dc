"""The one pass over the pixels: SIFT features of a small picture, and which of them look alike."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.pixels import read_rgb
from uavpipe.survey.work import Arrays

PICTURE_PX = 640  # the long side. A feature is placed to a fifth of a pixel, and a camera rests on hundreds
FEATURES = 2000
WINDOW_PX = 41  # over which contrast is levelled
NOISE_GREYS = 3.0  # less contrast than this, as in the sky, is not raised to the level of the rest
LEVEL_GREYS = 40.0  # the contrast after levelling: three times this fits a byte
MIN_CONTRAST = 0.06  # SIFT's threshold. Weaker features would be oriented at some cost, and then lose their place
RATIO_TEST = 0.85
UNIT = 512  # the length of a stored descriptor


def pose_features(photo: tuple[Path, int, int]) -> Arrays:
    """From a path, width and height: `pixels_xy` in the full-size photo, `descriptors`, and `spots`.

    SIFT describes a spot twice when it has two orientations; `spots` gives both one number.
    """
    path, width, height = photo
    image_rgb = read_rgb(path, min(PICTURE_PX / max(width, height), 1.0))
    grey = _levelled(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY))
    finder = cv2.SIFT.create(FEATURES, contrastThreshold=MIN_CONTRAST, enable_precise_upscale=True)
    points, found = finder.detectAndCompute(grey, None)
    found_xy = np.array([point.pt for point in points]).reshape(-1, 2) + 0.5
    histograms = np.asarray(found if points else np.empty((0, 128)))
    roots = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))
    return {
        "pixels_xy": (found_xy * (width, height) / grey.shape[::-1]).astype(np.float32),
        "descriptors": np.minimum(roots * UNIT + 0.5, 255).astype(np.uint8),
        "spots": np.unique(found_xy, axis=0, return_inverse=True)[1].astype(np.uint16),
    }


def alike(first: Arrays, second: Arrays) -> NDArray[np.intp]:
    """N by 2 rows of features that are much nearer to each other than to the rest; the best first, each spot once."""
    if min(len(first["spots"]), len(second["spots"])) < 2:
        return np.empty((0, 2), np.intp)
    # Whole numbers this small multiply and add exactly in float32, so the result does not depend on the BLAS.
    a, b = (features["descriptors"].astype(np.float32) for features in (first, second))
    nearness = a @ b.T
    nearness -= (b * b).sum(axis=1) / 2
    rows, nearest = np.arange(len(a)), nearness.argmax(axis=1)
    half_squares = (a * a).sum(axis=1) / 2
    best = half_squares - nearness[rows, nearest]
    nearness[rows, nearest] = -np.inf
    ratio2 = (best + 1) / (half_squares - nearness.max(axis=1) + 1)
    order = np.argsort(ratio2, kind="stable")[: np.sum(ratio2 < RATIO_TEST**2)]
    matches = np.column_stack([order, nearest[order]])
    for side, features in enumerate((first, second)):
        matches = matches[np.sort(np.unique(features["spots"][matches[:, side]], return_index=True)[1])]
    return matches


def _levelled(grey: NDArray[np.generic]) -> NDArray[np.uint8]:
    """The same contrast everywhere. Otherwise leaves, which sway, would take every place from the soil."""
    window = WINDOW_PX, WINDOW_PX
    picture = grey.astype(np.float32)
    detail = picture - cv2.blur(picture, window)
    contrast = np.sqrt(cv2.blur(detail * detail, window) + NOISE_GREYS**2)
    return np.asarray(np.clip(128 + LEVEL_GREYS * detail / contrast, 0, 255), np.uint8)

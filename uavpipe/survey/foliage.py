"""Crowns in one reduced picture: which pixels are foliage, and where one crown ends and the next begins."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.morphology import local_maxima, reconstruction, remove_small_holes
from skimage.segmentation import watershed

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Floats

Mask = NDArray[np.bool_]
Plane = NDArray[np.float32]
Labels = NDArray[np.int32]

CELL_PX = 3  # outlines are traced on cells of this size, which is nine times cheaper
DARK_LEVEL = 12.0  # of 255: added before ratios are taken, so that noise in black shade is not texture or colour
MIN_GREENNESS = 0.07  # (2G - R - B) / (R + G + B): soil and paving are near 0, grey-green leaves near 0.15
# Local contrast in log brightness. Crowns hold lit leaves beside deep shade and reach 0.15 to 0.3; lawn and low weeds
# have little depth and stay under 0.1. Each picture's own threshold is kept between these.
ROUGHNESS_RANGE = (0.08, 0.125)
FRUIT_CLUSTER = (5, 10.0)  # so many fruit within so many diameters mark a crown; stray false boxes do not
MIN_RADIUS_CELLS = 3  # narrower things are kerbs, edges of shadows and tufts
MAX_NECK = 0.8  # two lobes are two crowns if the neck between them is narrower than this share of the lesser lobe
MIN_LIMB = 0.6  # of a crown's width: narrower parts are not the crown
CLOSED_CUT = 0.2  # share of its outline by which closed canopy runs off the picture
OUTLINE_POINTS = 48


@dataclass(frozen=True, eq=False)
class Outline:
    """One crown's silhouette in one photo."""

    pixels_xy: Floats  # OUTLINE_POINTS by 2, evenly spaced
    on_edge: Mask  # for each point, whether the photo's edge cut the crown there


def foliage_mask(image_rgb: NDArray[np.uint8], fruit: Boxes, widest_px: float, detail: float = 1.0) -> Mask:
    """The cells that are both green and rough, or among fruit. Sizes are in this picture's pixels.

    `detail` is the share of the leaves' contrast that is left, where each pixel is the mean of several.
    """
    image = image_rgb.astype(np.float32)
    brightness = np.log(image.mean(axis=2) + DARK_LEVEL)
    roughness = _blur(_cells(np.abs(_blur(brightness, 0.7) - _blur(brightness, 6))), 2.5)
    # A smooth patch among rough ones is a large leaf.
    roughness = np.maximum(roughness, _blur(roughness, 6))
    red, green, blue = _blur(_cells(image), 1).transpose(2, 0, 1)
    is_green = 2 * green - red - blue > MIN_GREENNESS * (red + green + blue + 3 * DARK_LEVEL)
    # Rounded, since the rounding noise of a blank picture is too narrow for a histogram.
    threshold = np.clip(threshold_otsu(roughness.round(4)), *np.multiply(ROUGHNESS_RANGE, detail))
    mask = (is_green & (roughness >= threshold)) | _among_fruit(fruit, roughness.shape)
    gap_cells = int(min(mask.size / 100, (widest_px / CELL_PX / 4) ** 2))  # in a crown, not between trees
    mask = remove_small_holes(_blur(mask.astype(np.float32), 1.5) > 0.5, max_size=gap_cells)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * MIN_RADIUS_CELLS + 1,) * 2)
    return np.asarray(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, disc) > 0)


def crown_outlines(
    image_rgb: NDArray[np.uint8], mask: Mask, widest_px: float, closed_cut: float = CLOSED_CUT
) -> list[Outline]:
    """Cut the foliage at its necks. Closed canopy beyond the radius `widest_px` is cut along its shade instead.

    Canopy is closed if over `closed_cut` of its outline is on the picture's edge.
    """
    pieces = _split_at_necks(mask)
    cell_xy = np.array(image_rgb.shape[1::-1]) / mask.shape[::-1]
    widest = widest_px / CELL_PX
    brightness = _cells(image_rgb.mean(axis=2, dtype=np.float32))
    outlines = []
    for piece, window in _each(pieces):
        corner_xy = np.array([window[1].start, window[0].start])
        parts = [(_rounded(piece), corner_xy)]
        if piece.sum() > np.pi * widest**2 and _trace(piece, corner_xy, mask, cell_xy).on_edge.mean() > closed_cut:
            crowns = _split_by_shade(piece, brightness[window], widest)
            parts = [(part, corner_xy + np.array([x.start, y.start])) for part, (y, x) in _each(crowns)] or parts
        outlines += [_trace(*part, mask, cell_xy) for part in parts if part[0].sum() >= np.pi * MIN_RADIUS_CELLS**2]
    return outlines


def _each(labels: Labels) -> list[tuple[Mask, tuple[slice, slice]]]:
    """Every piece, cut to its window."""
    return [
        (labels[window] == number, window) for number, window in enumerate(ndimage.find_objects(labels), 1) if window
    ]


def _blur(plane: NDArray[np.floating], sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


def _cells(plane: Plane) -> Plane:
    size = (max(plane.shape[1] // CELL_PX, 1), max(plane.shape[0] // CELL_PX, 1))
    return np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), np.float32)


def _among_fruit(fruit: Boxes, shape: tuple[int, ...]) -> Mask:
    """The cells enclosed by clustered fruit: a crown, even if its leaves are red, smooth or fallen."""
    fewest, diameters = FRUIT_CLUSTER
    if len(fruit) < fewest:
        return np.zeros(shape, bool)
    reach = diameters * float(np.median(fruit.size_px)) / CELL_PX
    x, y = fruit.centre_xy.T / CELL_PX
    counts = np.histogram2d(y, x, shape, ((0, shape[0]), (0, shape[1])))[0]
    side = 2 * round(reach) + 1
    clustered = (counts > 0) & (ndimage.uniform_filter(counts, side, mode="constant") * side**2 > fewest - 0.5)
    if not clustered.any():
        return np.zeros(shape, bool)
    # A closing, by distances so that its cost does not depend on the reach; padded, as the edge encloses nothing.
    pad = min(int(reach) + 1, max(shape))
    near = _depth_inside(~np.pad(clustered, pad)) <= reach
    return np.asarray(_depth_inside(near) > 0.9 * reach)[pad:-pad, pad:-pad]


def _depth_inside(mask: Mask) -> Plane:
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)


def _split_at_necks(mask: Mask) -> Labels:
    if not mask.any():
        return np.zeros(mask.shape, np.int32)
    depth = np.log1p(_depth_inside(np.pad(mask, 1)))
    tops = label(local_maxima(reconstruction(depth + np.log(MAX_NECK), depth)))[1:-1, 1:-1]
    return np.asarray(watershed(-depth[1:-1, 1:-1], tops, mask=mask), np.int32)


def _rounded(piece: Mask) -> Mask:
    """Without its narrow limbs, which are weeds beside the crown or the edge of the next tree."""
    depth = _depth_inside(np.pad(piece, 1))[1:-1, 1:-1]
    reach = MIN_LIMB * depth.max()
    return np.asarray(piece & (_depth_inside(depth <= reach) <= 1.1 * reach + 1))


def _split_by_shade(canopy: Mask, brightness: Plane, widest: float) -> Labels:
    """Crown tops are lit, and the gaps between crowns are dark."""
    light = _blur(brightness * canopy, widest / 4)
    tops = np.zeros(canopy.shape, np.int32)
    peaks = peak_local_max(light * canopy, max(round(widest * 0.7), 1), exclude_border=False)
    tops[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return np.asarray(watershed(-light, tops, mask=canopy), np.int32)


def _trace(piece: Mask, corner_xy: NDArray[np.intp], whole: Mask, cell_xy: Floats) -> Outline:
    contours, _ = cv2.findContours(piece.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    ring = max(contours, key=len)[:, 0] + corner_xy
    points = ring[np.arange(OUTLINE_POINTS) * len(ring) // OUTLINE_POINTS]
    on_edge = ((points == 0) | (points == np.array(whole.shape[::-1]) - 1)).any(axis=1)
    return Outline((points + 0.5) * cell_xy, on_edge)

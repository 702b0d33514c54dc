"""Filters for rasters with gaps, which are NaN."""

import cv2
import numpy as np
from scipy import ndimage

from uavpipe.survey.canopy.grid import Mask, Plane


def disc(radius_cells: int) -> np.typing.NDArray[np.uint8]:
    y, x = np.ogrid[-radius_cells : radius_cells + 1, -radius_cells : radius_cells + 1]
    return np.asarray(x * x + y * y <= radius_cells * (radius_cells + 1), np.uint8)


def depth_inside(mask: Mask) -> Plane:
    """Cells to the nearest one outside the mask."""
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)


def closed(mask: Mask, radius_cells: float) -> Mask:
    """With the gaps filled that a disc of that radius cannot enter."""
    pad = int(radius_cells) + 2
    near = depth_inside(~np.pad(mask, pad)) <= radius_cells
    return np.asarray(mask | (depth_inside(near) > radius_cells)[pad:-pad, pad:-pad])


def blurred(plane: Plane, sigma_cells: float) -> Plane:
    """The mean of the known cells around each; NaN where there is none."""
    known = np.isfinite(plane)
    total, weight = (
        cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma_cells)
        for values in (np.where(known, plane, 0), known)
    )
    return np.asarray(total / np.where(weight > 0, weight, np.nan), np.float32)


def median(plane: Plane, side_cells: int) -> Plane:
    """Over 3 or 5 cells each way, for the known cells; there must be some."""
    gaps = np.isnan(plane)
    nearest = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
    return np.where(gaps, plane, cv2.medianBlur(plane[tuple(nearest)], side_cells))


def filled(plane: Plane) -> Plane:
    """Each gap takes the mean of the known cells around it, from as far as it needs; there must be some."""
    known = np.isfinite(plane)
    return np.where(known, plane, _spread(np.where(known, plane, np.float32(0)), known.astype(np.float32)))


def _spread(total: Plane, weight: Plane) -> Plane:
    if max(total.shape) <= 2:
        return np.full_like(total, total.sum() / weight.sum())
    coarse = _spread(*(np.asarray(cv2.pyrDown(plane), np.float32) for plane in (total, weight)))
    trust = np.minimum(4 * weight, 1)
    wider = cv2.pyrUp(coarse, dstsize=total.shape[::-1])
    return np.asarray(trust * total / np.maximum(weight, 1e-20) + (1 - trust) * wider, np.float32)

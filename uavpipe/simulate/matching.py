"""Pairing found points with true ones."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from skimage.transform import SimilarityTransform

from uavpipe.flight.camera import Floats

MIN_FITTED = 12  # with fewer points, a fit of seven parameters would make matches of its own
VOTERS = 200
VOTE_CELL_M, VOTE_REACH_M = 0.025, 0.8  # the middles of a crown's found and true fruit differ by less than its radius
FIT_WITHIN_M = (0.08, 0.06, 0.05, 0.04, 0.04, 0.03, 0.03)  # narrowing, so that ghosts stop pulling


def pair(found_m: Floats, true_m: Floats, within_m: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of each in as many one-to-one pairs as lie within the distance, and of those the closest."""
    apart_m = cdist(found_m, true_m)
    found, true = linear_sum_assignment(np.where(apart_m <= within_m, apart_m, within_m * (1 + len(true_m))))
    close = apart_m[found, true] <= within_m
    return found[close], true[close]


def laid_on(found_m: Floats, true_m: Floats) -> Floats:
    """One tree's found fruit, shifted, and turned and scaled a little, to fit its true fruit. Both are N by 3."""
    if min(len(found_m), len(true_m)) < MIN_FITTED:
        return found_m
    found_m = found_m + np.median(true_m, axis=0) - np.median(found_m, axis=0)
    shifts_m = (true_m - found_m[:: len(found_m) // VOTERS + 1, None]).reshape(-1, 3)
    edges_m = np.arange(-VOTE_REACH_M, VOTE_REACH_M, VOTE_CELL_M)
    votes = uniform_filter(np.histogramdd(shifts_m, [edges_m] * 3)[0], 3)
    found_m = found_m + edges_m[list(np.unravel_index(votes.argmax(), votes.shape))] + VOTE_CELL_M / 2
    truth = KDTree(true_m)
    for within_m in FIT_WITHIN_M:
        apart_m, nearest = truth.query(found_m)
        close = apart_m < within_m
        if close.sum() >= MIN_FITTED and (
            fit := SimilarityTransform.from_estimate(found_m[close], true_m[nearest[close]])
        ):
            found_m = fit(found_m)
    return found_m

"""Which photos are held firmly enough against each other to be one bundle.

A chain of weak links fits every match and can still bend, so that its two ends put one fruit in two places.
"""

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.adjustment import likely_errors
from uavpipe.survey.poses.links import Links
from uavpipe.survey.poses.model import Model
from uavpipe.survey.poses.priors import Ints, Mask, groups
from uavpipe.survey.poses.tracks import Tracks

MAX_DOUBT = 0.0015  # in long sides: how far two photos' rays to one point may be expected to miss each other
DRAWS = 24
POINTS_A_PHOTO = 24
MIN_SHARED = 3  # of those points, for another photo to overlap it
MAX_RANGE_RATIO = 2.0  # a photo that has a point much farther away shows it only as background


def firm_links(model: Model, links: Links, tracks: Tracks, sigma: float) -> Mask:
    """The links inside groups in which any two overlapping photos agree. The cost is that of all pairs of a patch."""
    loose = _doubts(model, tracks, likely_errors(model, tracks, sigma, DRAWS)) > MAX_DOUBT
    group = np.arange(len(model.priors))
    for first, second in links.photos[np.argsort(-links.sizes, kind="stable")]:
        ours, theirs = group == group[first], group == group[second]
        if group[first] != group[second] and not loose[np.ix_(ours, theirs)].any():
            group[theirs] = group[first]
    return np.asarray(group[links.photos[:, 0]] == group[links.photos[:, 1]])


def _doubts(model: Model, tracks: Tracks, errors: Floats) -> Floats:
    """N by N: the standard deviation of the miss between two photos' rays; 0 if they do not overlap."""
    count = len(model.priors)
    focal = model.priors.focal_px / model.priors.long_px
    half_views = (
        np.array([(lens.width, lens.height) for lens in model.priors.lenses]) / model.priors.focal_px[:, None] / 2
    )
    doubts = np.zeros((count, count))
    for rows in groups(tracks.photo):
        own, points_m = tracks.photo[rows[0]], model.points_m[tracks.point[rows[:: len(rows) // POINTS_A_PHOTO + 1]]]
        offsets_m = points_m - model.positions_m[:, None]  # N by P by 3
        local_m, ranges_m = offsets_m @ model.rotations, np.linalg.norm(offsets_m, axis=2)
        shown = (np.abs(local_m[..., :2]) < local_m[..., 2:] * half_views[:, None]).all(axis=2)
        shown &= np.abs(np.log(ranges_m / ranges_m[own])) < np.log(MAX_RANGE_RATIO)
        other, point = np.nonzero(shown & (shown.sum(axis=1, keepdims=True) >= MIN_SHARED))
        across = np.cross(offsets_m[own, point], offsets_m[other, point])
        across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-12
        own_m, other_m = (
            _drift_m(errors, photo, offsets_m[photo, point], across) for photo in (0 * other + own, other)
        )
        squares = np.mean((own_m - other_m) ** 2, axis=0) * (focal[own] / ranges_m[own, point]) ** 2
        doubts[own] = np.sqrt(np.bincount(other, squares, count) / np.maximum(np.bincount(other, minlength=count), 1))
    return np.asarray(np.maximum(doubts, doubts.T))


def _drift_m(errors: Floats, photo: Ints, offsets_m: Floats, across: Floats) -> Floats:
    """For each draw, how far the ends of rays move along `across`."""
    return np.asarray(np.einsum("dni,ni->dn", errors[:, photo], np.hstack([np.cross(offsets_m, across), across])))

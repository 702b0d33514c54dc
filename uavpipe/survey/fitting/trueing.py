"""The heading and the scale of a roughly placed video, from the pattern of the tree map.

Which tree is which is left to `on_map`: rows repeat, so many shifts share one heading and one scale.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp

from uavpipe.flight.camera import Floats
from uavpipe.survey.fitting.shift import REACH_M
from uavpipe.survey.fitting.verdict import SURE_ODDS
from uavpipe.survey.poses.siting import TAILS, Siting

LEAST_CROWNS = 3  # any two fit any two trees
MOST_CROWNS, MOST_TREES = 40, 40  # spread along the track; and tried for each of the crowns at its ends
ENDS = 2  # crowns at each end, since one may be cut short or not on the map
MISS_M = 0.3  # standard deviation of a crown about its tree, along each axis
STRAY = 0.02  # the likelihood of a crown on no tree, against one squarely on a tree
# An error of heading or scale that moves the ends of a track by more could give a tree its neighbour's id.
ASKEW_M = 1.0


def trued(siting: Siting, crowns_m: Floats, trees_m: Floats) -> Siting | None:
    """What to do next to a video that lies by `siting`, from N by 2 middles. None unless it is beyond doubt."""
    if len(crowns_m) < LEAST_CROWNS or len(trees_m) < LEAST_CROWNS:
        return None
    middle = (crowns_m @ (1, 1j)).mean()
    crowns, trees, index = crowns_m @ (1, 1j) - middle, trees_m @ (1, 1j) - middle, KDTree(trees_m - crowns_m.mean(0))
    crowns = crowns[np.argsort((crowns * crowns[np.abs(crowns).argmax()].conj()).real)]
    crowns = crowns[np.linspace(0, len(crowns) - 1, min(len(crowns), MOST_CROWNS)).astype(int)]
    factors, shifts = _candidates(crowns, trees, index)

    def nearest() -> tuple[Floats, Floats]:
        places = factors[:, None] * crowns + shifts[:, None]
        apart_m, rows = index.query(np.stack([places.real, places.imag], axis=2))
        return np.exp(-((apart_m / MISS_M) ** 2) / 2), trees[rows]

    for _ in range(2):
        fits, targets = nearest()
        weights = fits / (fits + STRAY) + 1e-9
        weights /= weights.sum(axis=1, keepdims=True)
        ours, theirs = crowns - (weights @ crowns)[:, None], (weights * targets).sum(axis=1)
        factors = (weights * targets * ours.conj()).sum(axis=1) / (weights * np.abs(ours) ** 2).sum(axis=1)
        shifts = theirs - factors * (weights @ crowns)
    misses = (
        np.log(np.abs(factors) + 1e-9) / siting.scale_error,
        np.angle(factors) / siting.turn_error_rad,
        np.abs(shifts) / max(siting.place_error_m, REACH_M / 2),
    )
    doubts = sum((TAILS + 1) / 2 * np.log1p(miss**2 / TAILS) + (miss / 3) ** 2 for miss in misses)
    scores = np.log(nearest()[0] + STRAY).sum(axis=1) - doubts
    best, reach_m = scores.argmax(), np.abs(crowns).max()
    rivals = scores[np.abs(factors - factors[best]) * reach_m > ASKEW_M]
    # A way with only two crowns on trees is always there, though it may not be among those tried.
    by_chance = (len(crowns) - 2) * np.log(STRAY)
    if scores[best] - logsumexp(np.append(rivals, by_chance)) < np.log(SURE_ODDS) / 2:
        return None
    error = MISS_M / float(np.linalg.norm(crowns))
    step = replace(siting, factor=complex(factors[best]), shift_m=complex(middle - factors[best] * middle))
    return replace(step, scale_error=min(error, siting.scale_error), turn_error_rad=error, swing_m=0.0)


def _candidates(crowns: Floats, trees: Floats, index: KDTree) -> tuple[Floats, Floats]:
    """The complex factors and shifts that put two crowns from the ends on two trees near them."""
    ends = np.unique(np.append(crowns[:ENDS], crowns[-ENDS:]))
    near = index.query(np.column_stack([ends.real, ends.imag]), range(1, min(MOST_TREES, len(trees)) + 1))[1]
    factors, shifts = [], []
    for a, b in combinations(range(len(ends)), 2):
        first, second = (rows.ravel() for rows in np.meshgrid(near[a], near[b]))
        first, second = trees[first[first != second]], trees[second[first != second]]
        factors.append((second - first) / (ends[b] - ends[a]))
        shifts.append(first - factors[-1] * ends[a])
    return np.concatenate(factors), np.concatenate(shifts)

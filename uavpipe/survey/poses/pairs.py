"""Which photos to compare: each with the next ones, and then with a few that look at the same place."""

import numpy as np
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.priors import Ints, Mask, Priors

NEXT = (1, 2)  # how many photos ahead the first partners are
MIN_STEP = 0.02  # in ranges: a shorter step does not measure the range
RANGE_WINDOW = 4  # photos on each side whose steps give a photo's range, since GPS error swamps any one of them
CANDIDATES = 32  # looked up around each target
# Where partners are sought, as right + i ahead in footprints. The last four are for photos without attitude, which
# may face each other from afar.
TARGETS = np.array([0, 0.35, -0.35, 0.35j, -0.35j, 0.7, -0.7, 0.7j, -0.7j])
AIMED_TARGETS = 5
MAX_APART = 1.0  # footprints between the centres of two photos that may overlap
MAX_ZOOM = 3.0  # between the pixel sizes of two photos whose features may match
SAME_WAY = np.cos(np.radians(40.0))  # between viewing directions
SWING_RAD = np.radians(5.0)
CIRCLING_PARTNERS = 5
DOWNWARD = -0.5  # the upward part of a viewing direction below which two photos that face each other share ground
FACING_PARTNERS = 2  # these share few features, so several are tried


def next_pairs(priors: Priors) -> Ints:
    """N by 2 rows of photos taken one soon after the other."""
    rows = np.arange(len(priors))
    return _distinct(np.concatenate([np.column_stack([rows[:-ahead], rows[ahead:]]) for ahead in NEXT]))


def circling(priors: Priors) -> Mask:
    """The photos that each look another way than the last, as when a tree is circled by hand."""
    forward = priors.rotation[:, :, 2]
    swings = np.linalg.norm(np.diff(forward, axis=0), axis=1) > SWING_RAD
    # The end of a pass is one swing, or two if a photo is taken on the way round.
    return np.asarray(np.convolve(np.append(swings, False), np.ones(6))[2:-3] >= 3)


def measured_ranges_m(priors: Priors, photos: Ints, steps: Floats) -> Floats:
    """Each photo's range from the `Links.photos` and `.step` near it in the flight, or the prior where there are none.

    Height above take-off is not range: the ground may slope, and the camera may look sideways.
    """
    first, second = photos.T
    lengths = np.linalg.norm(steps, axis=1)
    usable = priors.comparable(first, second) & (lengths > MIN_STEP) & (priors.battery[first] == priors.battery[second])
    baselines_m = np.linalg.norm(priors.position_m[second] - priors.position_m[first], axis=1)
    order = np.flatnonzero(usable)[np.argsort(first[usable], kind="stable")]
    ranges_m, firsts = priors.range_m.copy(), first[order]
    for row in range(len(priors)):
        near = order[slice(*np.searchsorted(firsts, [row - RANGE_WINDOW, row + RANGE_WINDOW]))]
        near = near[priors.battery[first[near]] == priors.battery[row]]
        if baselines_m[near].any():
            ranges_m[row] = np.median((baselines_m[near] / lengths[near])[baselines_m[near] > 0])
    return ranges_m


def subjects_xy(priors: Priors) -> Floats:
    """Where each photo looks. Heights are left out, since they jump between batteries."""
    return np.asarray(priors.position_m[:, :2] + priors.rotation[:, :2, 2] * priors.range_m[:, None])


def nearby_pairs(priors: Priors) -> Ints:
    """N by 2 rows, a few for each photo, that tie passes and batteries together. None is among `next_pairs`."""
    centres_xy, forward = subjects_xy(priors), priors.rotation[:, :, 2]
    widths_m = priors.range_m * priors.long_px / priors.focal_px
    right = priors.rotation[:, :2, 0] @ (1, 1j)
    targets = (centres_xy @ (1, 1j))[:, None] + (widths_m * right)[:, None] * TARGETS
    targets_xy = np.stack([targets.real, targets.imag], axis=2)
    tree, count = KDTree(centres_xy), min(CANDIDATES, len(priors))
    round_tree = circling(priors)
    pairs: list[tuple[int, int]] = []
    for row in range(len(priors)):
        own_xy = targets_xy[row, : AIMED_TARGETS if priors.aimed[row] else None]
        near = tree.query(own_xy, range(1, count + 1))[1]  # a row for each target, the nearest first
        apart_m = np.linalg.norm(centres_xy[near] - centres_xy[row], axis=2)
        possible = (apart_m < MAX_APART * (widths_m[near] + widths_m[row]) / 2) & (near != row)
        possible &= np.abs(np.log(widths_m[near] / widths_m[row])) < np.log(MAX_ZOOM)
        same_way = forward[near] @ forward[row] > SAME_WAY
        if round_tree[row]:  # all look at one place, and those that look the same way match best
            around = np.unique(near[possible & same_way])
            pairs += [(row, other) for other in around[np.argsort(-forward[around] @ forward[row])][:CIRCLING_PARTNERS]]
        else:
            for around, wanted in zip(near, possible & same_way, strict=True):
                pairs += [(row, other) for other in around[wanted][:1]]
        facing = near[0][(possible & ~same_way)[0] & (np.maximum(forward[near[0], 2], forward[row, 2]) < DOWNWARD)]
        pairs += [(row, other) for other in facing[:FACING_PARTNERS]]
        # Another battery's GPS is off by metres, so its photos are tried even where this battery's lie nearer.
        strangers = near[0][possible[0] & (priors.battery[near[0]] != priors.battery[row])]
        pairs += [(row, other) for other in strangers[:1]]
    found = _distinct(np.array(pairs, np.intp).reshape(-1, 2))
    return np.asarray(found[found[:, 1] - found[:, 0] > max(NEXT)])


def _distinct(pairs: Ints) -> Ints:
    return np.unique(np.sort(pairs, axis=1), axis=0)

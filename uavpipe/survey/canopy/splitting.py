"""Where one crown ends and the next begins."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_maxima
from skimage.segmentation import watershed

from uavpipe.survey.canopy.grid import Cells, Mask, Plane
from uavpipe.survey.canopy.planes import blurred, depth_inside

Labels = NDArray[np.int32]

SMOOTHING_M = 0.2  # evens out single shoots
RIM_M = 1.0  # within about this distance of the canopy's edge, its outline counts towards the relief as height does
# Two summits are two trees if the relief dips between them, by a share of the lesser one's height or by a depth that
# is enough for any. They also are if they lie farther apart than a multiple of the canopy's half width between them: a
# crown is round, and a row is not.
MIN_DIP_SHARE, SURE_DIP_M = 0.16, 0.8
MIN_STRETCH = 1.7
MIN_GIRTH_SHARE = 0.5  # of the greater one's half width: a narrower lobe with no dip is a limb
MIN_SPACING_SHARE = 0.35  # of the greater one's height: nearer summits are always one tree
MAX_SPAN_SHARE, MAX_SPAN_M = 1.5, 7.0  # farther ones never are, so that closed canopy falls into pieces
ROUND = 1.45  # a crown's area over that of the largest circle in it; two crowns together have 1.7 or more
WAIST_SHARE = 0.67  # of the greater one's half width: a narrower place is a waist


@dataclass(frozen=True)
class _Pass:
    """The highest point of the border between two labels."""

    first: int
    second: int
    relief_m: float
    girth_m: float


def split(canopy: Mask, top_m: Plane, ground_m: Plane, cell_m: float) -> tuple[Labels, Cells]:
    """Each crown's cells, and by label the row and column of its summit."""
    sigma = max(SMOOTHING_M / cell_m, 1)
    smooth_m = blurred(np.where(canopy, top_m, np.nan), sigma)
    girth_m = blurred(depth_inside(canopy), sigma) * cell_m
    relief_m = np.where(canopy, smooth_m + RIM_M * np.tanh(girth_m / RIM_M), np.nanmin(ground_m) - 1)
    peaks = label(local_maxima(relief_m) & canopy)
    labels = watershed(-relief_m, peaks, mask=canopy)
    summits = np.zeros((peaks.max() + 1, 2), np.int64)
    summits[peaks[peaks > 0]] = np.argwhere(peaks)
    peak_m, tall_m, wide_m = (plane[tuple(summits.T)] for plane in (relief_m, smooth_m - ground_m, girth_m))

    def one_tree(lesser: int, greater: int, between: _Pass, round_together: bool) -> bool:
        apart_m = np.hypot(*(summits[lesser] - summits[greater])) * cell_m
        dips = peak_m[lesser] - between.relief_m > min(MIN_DIP_SHARE * tall_m[lesser], SURE_DIP_M)
        stretches = apart_m > MIN_STRETCH * between.girth_m and wide_m[lesser] > MIN_GIRTH_SHARE * wide_m[greater]
        two = (dips or stretches) and not (round_together and between.girth_m > WAIST_SHARE * wide_m[greater])
        return bool(apart_m < min((MIN_SPACING_SHARE if two else MAX_SPAN_SHARE) * tall_m[greater], MAX_SPAN_M))

    # Once the crowns are assembled, two that make one round crown with no waist are the halves of a cleft one.
    for assembled in (False, True):
        owners, windows = np.arange(len(summits), dtype=np.int32), ndimage.find_objects(labels)
        for between in _passes(labels, relief_m, girth_m):
            sides = (_root(owners, between.first), _root(owners, between.second))
            lesser, greater = sorted(sides, key=lambda side: peak_m[side])
            if one_tree(lesser, greater, between, assembled and _round_together(labels, windows, between)):
                owners[lesser] = greater
        labels = np.array([_root(owners, number) for number in range(len(owners))], np.int32)[labels]
    return labels, summits


def _root(owners: Labels, number: int) -> int:
    while owners[number] != number:
        number = int(owners[number])
    return number


def _round_together(labels: Labels, windows: list[tuple[slice, slice]], between: _Pass) -> bool:
    sides = zip(windows[between.first - 1], windows[between.second - 1], strict=True)
    part = labels[tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in sides)]
    both = (part == between.first) | (part == between.second)
    return bool(both.sum() < ROUND * np.pi * depth_inside(np.pad(both, 1)).max() ** 2)


def _passes(labels: Labels, relief_m: Plane, girth_m: Plane) -> list[_Pass]:
    """One for each two labels that touch; the highest first."""
    found = []
    for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        border = (labels[here] != labels[there]) & (labels[here] > 0) & (labels[there] > 0)
        sides = np.sort([labels[here][border], labels[there][border]], axis=0)
        lower_m = np.minimum(relief_m[here], relief_m[there])
        found.append(np.column_stack([*sides, lower_m[border], girth_m[here][border]]))
    passes = np.concatenate(found)
    passes = passes[np.argsort(-passes[:, 2], kind="stable")]
    highest = np.sort(np.unique(passes[:, :2], axis=0, return_index=True)[1])
    return [_Pass(int(first), int(second), *measures) for first, second, *measures in passes[highest].tolist()]

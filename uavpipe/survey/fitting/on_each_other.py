"""Laying groups on the crowns of earlier ones, where there is no tree map to go by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.fitting.evidence import BATTERIES_M, Prior
from uavpipe.survey.fitting.known import Known
from uavpipe.survey.fitting.matching import Matching
from uavpipe.survey.fitting.shift import REACH_M, Fit, Indices
from uavpipe.survey.fitting.verdict import choose, expected, shares_error
from uavpipe.survey.group import Group

FULLER = 1.3  # a crown with this many times the area of an earlier outline shows that the earlier group saw only a part
AROUND_M = 3 * REACH_M  # what earlier groups saw farther from a group plays no part in laying it, and may be vast


@dataclass(frozen=True, eq=False)
class Stand:
    """One group in its place, and the trees that it was the first to find."""

    fit: Fit
    seen: shapely.Geometry
    crowns: Geometries
    sizes_m: Floats  # N by 2: radius and height


def lay_on_each_other(groups: Sequence[Group], fixed: Mapping[int, Fit]) -> list[Stand]:
    """A stand for each group. Those in `fixed` have their places already, and keep all their crowns.

    The likeliest laying is taken even if there is doubt, as no grower's id hangs on it.
    """
    stands = {number: _stand(groups[number], fit, slice(None)) for number, fit in fixed.items()}
    hulls = shapely.STRtree([group.hull for group in groups])
    for number, group in enumerate(groups):
        if number not in stands:
            near = [n for n in sorted(hulls.query(group.hull, "dwithin", 2 * REACH_M).tolist()) if n in stands]
            prior = expected(group, [(groups[n], stands[n].fit) for n in near])
            if not any(shares_error(group, groups[n]) for n in near):
                # Even for RTK: the others are off, but they were there first.
                rounding_m = max(groups[n].rounding_m for n in [number, *near])
                prior = Prior(spread_m=BATTERIES_M + rounding_m)
            stands[number] = _join(group, [stands[n] for n in near], prior)
    return [stands[number] for number in range(len(groups))]


def _stand(group: Group, fit: Fit, own: Indices | slice) -> Stand:
    seen = shapely.make_valid(fit.moved(np.array([group.seen]))[0])
    shapely.prepare(seen)
    return Stand(fit, seen, fit.moved(group.crowns[own]), group.sizes_m[own].copy())


def _join(group: Group, earlier: list[Stand], prior: Prior) -> Stand:
    """Also improves the earlier stands with what this group saw better."""
    crowns = np.concatenate([np.empty(0, object), *(stand.crowns for stand in earlier)])
    rows = np.unique(shapely.STRtree(crowns).query(group.extent, "dwithin", REACH_M)[1])
    if not len(rows) or not len(group.crowns):
        return _stand(group, Fit(prior.centre_m), slice(None))
    around = group.hull.buffer(AROUND_M + np.hypot(*prior.centre_m)).envelope
    known = Known(crowns[rows], shapely.union_all([stand.seen.intersection(around) for stand in earlier]))
    matching = Matching(group, known, prior.centre_m)
    layings = matching.layings([prior.centre_m] if prior.spread_m < BATTERIES_M else [])
    sizes_m = np.vstack([stand.sizes_m for stand in earlier])[rows]
    fit = matching.fit(choose(layings, prior, matching.likeness(layings, sizes_m))[0])
    trees, moved = matching.trees_of(fit), fit.moved(group.crowns)
    starts = np.cumsum([0, *(len(stand.crowns) for stand in earlier)])
    owners = np.searchsorted(starts, rows, side="right") - 1
    for crown in np.flatnonzero(trees >= 0):
        owner = owners[trees[crown]]
        stand, row = earlier[owner], rows[trees[crown]] - starts[owner]
        if np.isnan(stand.sizes_m[row, 1]):
            stand.sizes_m[row, 1] = group.heights_m[crown]
        was_cut = not stand.seen.contains_properly(stand.crowns[row])
        if was_cut and moved[crown].area > FULLER * stand.crowns[row].area:
            stand.crowns[row], stand.sizes_m[row, 0] = moved[crown], group.radii_m[crown]
    return _stand(group, fit, np.flatnonzero(trees < 0))

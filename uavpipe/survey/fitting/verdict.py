"""Choosing among layings, or declining to."""

from collections.abc import Sequence

import numpy as np
import shapely

from uavpipe.flight.camera import Floats
from uavpipe.survey.fitting import evidence
from uavpipe.survey.fitting.evidence import DRIFTLESS_M, SURVEYED_M, Prior
from uavpipe.survey.fitting.known import Laying
from uavpipe.survey.fitting.shift import DRIFT_M2_PER_M, Fit
from uavpipe.survey.group import Group

SURE_ODDS = 200.0  # of the best laying against all that give other ids
SURVEY_DRIFT_M2_PER_M = 0.0005  # variance that a map's own error gains with distance


def choose(layings: Sequence[Laying], prior: Prior, likeness: Floats) -> tuple[Laying, bool]:
    """The likeliest of at least one laying, and whether it is beyond reasonable doubt."""
    scores = likeness + [way.evidence + prior.log_density(way.shifts_m.mean(axis=0), way.blur_m) for way in layings]
    best = layings[int(scores.argmax())]
    rivals = scores[[not best.agrees_with(way) for way in layings]]
    return best, bool(scores.max() - np.logaddexp.reduce(rivals) >= np.log(SURE_ODDS))


def shares_error(group: Group, other: Group) -> bool:
    return group.rtk == other.rtk and (group.rtk or (group.battery is not None and group.battery == other.battery))


def expected(group: Group, placed: Sequence[tuple[Group, Fit]], *, is_rough: bool = False) -> Prior:
    """The shift of the nearest placed group that has the same error, if any; else what the receiver promises.

    RTK promises nothing on a rough map: whatever scattered its points may have moved them all.
    """
    kin = [(other, fit) for other, fit in placed if shares_error(group, other)]
    if not kin:
        plain = Prior(spread_m=float(np.hypot(evidence.PLAIN_M, group.rounding_m / np.sqrt(2))))
        return Prior(spread_m=SURVEYED_M) if group.rtk and not is_rough else plain
    apart_m = shapely.distance(group.hull, [other.hull for other, _ in kin])
    other, fit = kin[int(apart_m.argmin())]
    there_m = shapely.get_coordinates(shapely.shortest_line(other.hull, group.hull.centroid))[:1]
    flown_m = float(np.linalg.norm(there_m - shapely.get_coordinates(group.hull.centroid)))
    start_m, drift = (SURVEYED_M, SURVEY_DRIFT_M2_PER_M) if group.rtk else (DRIFTLESS_M, DRIFT_M2_PER_M)
    return Prior(fit.shift_m(there_m)[0], min(float(np.sqrt(start_m**2 + drift * flown_m)), evidence.PLAIN_M))

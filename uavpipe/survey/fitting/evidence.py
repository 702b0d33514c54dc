"""How much each kind of evidence speaks for one way of laying crowns on trees, as a log likelihood.

None of it may assume that the map is good. A map can be a perfect grid that ignores how the trees were planted, or be
noisier than the planting is irregular; one laying then fits closer than the next by luck alone.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import betaln

from uavpipe.flight.camera import Floats

PLAIN_M = 2.0  # standard deviation, along each axis, of plain GPS against a map that has errors of its own
BATTERIES_M = 1.5  # the same between two batteries
SURVEYED_M = 0.2  # the same for RTK against a surveyed map
DRIFTLESS_M = 0.35  # the same between two groups of one battery, side by side
BROKEN = 0.01  # chance that a tighter expectation is wrong, and only the plain one holds
FLAWLESS = 0.7  # chance that a map lacks none of a flight's trees; also that none of its trees is gone or overlooked
FLAW_SHAPE = (1.0, 4.0)  # otherwise the share of such trees has this beta distribution
MAP_ENDS_EARLY = 0.015  # chance that the planting goes on past the edge of the map, and past that of the photos
WHOLE_ODDS, LEFT_OUT = 3000.0, 0.01  # people fly the plot that they mapped: odds for that, and their fall for each tree
CORRELATIONS = (0.0, 0.5, 0.7, 0.85, 0.95)  # equally likely between the sizes found and a map's, which may be made up
TREND_TREES = 12  # with this many, a trend across the plot is taken out of sizes, as every laying would share it
SIZE_ERROR, SIZE_ERROR_PER_M = 0.05, 0.4  # between two radii of one crown, as a share; more the less sure its centre
BOTCHED = 0.15  # share of the crowns that one of two groups saw only in part, or joined to a neighbour
PLANTING_M = 0.2  # how far trees stand from their places in a regular planting, along each axis


@dataclass(frozen=True, eq=False)
class Prior:
    """What the shift is expected to be, before the crowns are looked at."""

    centre_m: Floats = field(default_factory=lambda: np.zeros(2))
    spread_m: float = PLAIN_M
    broken: float = BROKEN

    def log_density(self, shifts_m: Floats, blur_m: float = 0.0) -> Floats:
        """For shifts along the last axis, each known to within `blur_m`."""

        def normal(steps_m: Floats, spread_m: float) -> Floats:
            variance = spread_m**2 + blur_m**2
            return np.asarray(-(steps_m**2).sum(axis=-1) / (2 * variance) - np.log(variance))

        tight = normal(shifts_m - self.centre_m, self.spread_m)
        if not self.broken:
            return tight
        return np.asarray(np.logaddexp(tight, np.log(self.broken) + normal(shifts_m, PLAIN_M)))


def flaws(count: float, among: float) -> float:
    """That these `count` trees, and no others, are on one side and not on the other."""
    some = np.log(1 - FLAWLESS) + betaln(count + FLAW_SHAPE[0], among - count + FLAW_SHAPE[1]) - betaln(*FLAW_SHAPE)
    return float(some if count else np.logaddexp(some, np.log(FLAWLESS)))


def unmapped(count: float, beyond: float, among: float) -> float:
    """That the map lacks `count` crowns, of which `beyond` lie past its edge. Those may all have one cause."""
    return float(np.logaddexp(flaws(count, among), np.log(MAP_ENDS_EARLY) + flaws(count - beyond, among - beyond)))


def wholeness(left_out: float) -> float:
    """That the flight leaves out this many of the mapped trees around it."""
    return float(np.log1p(WHOLE_ODDS * LEFT_OUT**left_out))


def closer(near_m: Floats, far_m: Floats, noise_m: float) -> float:
    """That crowns lie `near_m` from their trees in one laying and `far_m` in another: a paired t test, or 0.

    A plain likelihood would take the luck of a noisy map for evidence. This asks that the gain be consistent.
    """
    both = np.isfinite(near_m + far_m)
    gains = np.log((far_m[both] ** 2 + 2 * noise_m**2) / (near_m[both] ** 2 + 2 * noise_m**2))
    if len(gains) < 3 or gains.sum() <= 0:
        return 0.0
    # Fitting the shifts takes up one crown, and gains that are all equal do not make a tiny one certain.
    return float((len(gains) - 2) / 2 * np.log1p(gains.mean() ** 2 / (gains.var() + 0.05)))


def coincide(steps_m: Floats, error_m: float) -> float:
    """That pairs of found crowns, N by 2 apart, are the same trees and not others of the same planting."""
    fitted = 1 - 1 / max(len(steps_m), 1)
    return fitted * _one_and_the_same(steps_m, np.sqrt(2) * error_m, np.sqrt(2) * PLANTING_M)


def same_size(radii_m: Floats, known_m: Floats, error_m: float, variety: float) -> float:
    """The same for their radii, given the standard deviation of the log radius from tree to tree."""
    error = SIZE_ERROR + SIZE_ERROR_PER_M * error_m
    return _one_and_the_same(np.log(radii_m / known_m)[:, None], error, np.sqrt(2) * variety)


def _one_and_the_same(differences: Floats, error: float, variety: float) -> float:
    """Measurements of one tree differ by `error`, and those of two trees by `variety` as well."""
    same, other = error**2, error**2 + variety**2
    each = (np.log(other / same) - differences**2 * (1 / same - 1 / other)).sum(axis=1) / 2
    return float(np.logaddexp(np.log(1 - BOTCHED) + each, np.log(BOTCHED)).sum())


def alike(found: Floats, known: Floats, places_m: Floats) -> float | None:
    """That pairs of sizes belong to the same trees: Jeffreys' Bayes factor for the correlation of their ranks.

    None if too few are known, or all are equal.
    """
    both = np.isfinite(found + known)
    count = int(both.sum())
    if count < 3:
        return None
    sizes = np.column_stack([found[both], known[both]])
    if np.ptp(np.log(sizes), axis=0).min() < 0.02:
        return None
    ranks = pd.DataFrame(sizes).rank().to_numpy()
    trend = np.column_stack([np.ones(count), places_m[both]])[:, : 3 if count >= TREND_TREES else 1]
    first, second = (ranks - trend @ np.linalg.lstsq(trend, ranks)[0]).T
    r = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9)
    rho, free = np.array(CORRELATIONS), count - trend.shape[1]
    return mean_of(free / 2 * np.log1p(-(rho**2)) - (free - 0.5) * np.log1p(-rho * r))


def mean_of(evidence: Floats) -> float:
    """Of findings that may be one and the same, such as width and height: the log of their mean likelihood."""
    return float(np.logaddexp.reduce(evidence) - np.log(len(evidence))) if len(evidence) else 0.0

"""How likely a track is to be a fruit, against its boxes being unrelated. The flight's own tracks set the terms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import betaln, gammaln

from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.tracks import Tracks
from uavpipe.flight.camera import Floats

TAILS = 6.0  # Student's degrees of freedom: a gust or a half-hidden fruit now and then gives a large error
GATE = 4.0  # in deviations: a box that is farther off, in place or size, is another fruit's
# Before any track is known. Lengths are in fruit diameters, and sizes are logarithms.
FIRST_MISS, FIRST_SIZE_ERROR, FIRST_SPREAD, FIRST_DENSITY, FIRST_STRAY = 0.25, 0.15, 0.4, 0.002, 0.5
LEAST_MISS, LEAST_SIZE_ERROR, LEAST_SPREAD, LEAST_STRAY = 0.04, 0.04, 0.1, 0.02  # even labels are no better
MOST_MISS = 0.45  # with more, any rays meet, and tracks of chance would widen it further
WIDE = 0.9  # the quantile of the misses that sets the tolerance: by the median, fruit on swaying tips would be lost
FEW = 10  # tracks, below which they teach nothing
# The share of the photos that frame a fruit in which it is found, as a beta distribution: most are often hidden.
FOUND_SHARE = (0.9, 1.6)
CLUSTER = 8  # known fruit around a point that tell how densely fruit hangs there
SCORE_BINS = 8
SELDOM_SEEN = 0.15  # share of the fruit
DEPTH_SHARES = np.array([0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 0.995])  # edges of its histogram
ANY_DEPTH = 0.05  # the least weight of a depth in the canopy, whose surface is here and there wrong
# A gap in the leaves is open over about this angle. So a fruit seen twice is this much likelier to be seen from one
# side than photos picked at random would be, and this much less likely from far apart.
GAP_RAD, ONE_SIDE, FAR_APART = np.radians(25.0), 2.0, 0.3


@dataclass(frozen=True, eq=False)
class Odds:
    miss_m: float  # deviation of a good box's ray from its fruit, on each axis
    size_error: float  # deviation of the logarithm of a box's size
    log_diameter: float  # of the usual fruit, in metres
    spread: float  # deviation of that logarithm between fruit
    stray: Floats  # for each ray, the log density of boxes that no track explains: a steradian, size and score
    known: KDTree | None = None  # sure fruit
    unexplained: float = 1.0  # share of the boxes
    depths_m: Floats | None = None  # how far behind the canopy's surface it is seen, at DEPTH_SHARES

    @classmethod
    def guessed(cls, rays: Rays) -> Odds:
        ranges_m = np.where(np.isnan(rays.entry_m), np.sqrt(rays.near_m * rays.far_m), rays.entry_m)
        diameter_m = float(np.median(ranges_m * rays.size_rad))
        stray = np.log(FIRST_STRAY) + _log_box_density(rays)
        return cls(FIRST_MISS * diameter_m, FIRST_SIZE_ERROR, np.log(diameter_m), FIRST_SPREAD, stray)

    def with_errors_of(self, tracks: Tracks) -> Odds:
        """Tolerances from the residuals of sure tracks."""
        if len(tracks) < FEW:
            return self
        views = tracks.views[tracks.track]
        misses_m = tracks.errors_m / tracks.looseness
        errors = (tracks.log_sizes - tracks.log_diameters[tracks.track]) * np.sqrt(views / (views - 1))
        miss_m = np.quantile(misses_m, WIDE) / np.sqrt(-2 * np.log(1 - WIDE))
        usual = float(np.median(tracks.log_diameters))
        return replace(
            self,
            miss_m=float(np.clip(miss_m, LEAST_MISS * np.exp(usual), MOST_MISS * np.exp(usual))),
            size_error=max(_deviation(errors / tracks.looseness), LEAST_SIZE_ERROR),
            log_diameter=usual,
            spread=max(_deviation(tracks.log_diameters - usual), LEAST_SPREAD),
        )

    def with_fruit_of(self, tracks: Tracks, own: NDArray[np.bool_]) -> Odds:
        """Also where fruit hangs, and what the boxes left over are like. `own` rays had every chance of a match."""
        if len(tracks) < FEW:
            return self
        rays = tracks.rays
        left = own.copy()
        left[tracks.ray] = False
        share = max(left.sum() / max(own.sum(), 1), LEAST_STRAY)
        bins = np.searchsorted(np.quantile(rays.score, np.linspace(0, 1, SCORE_BINS + 1)[1:-1] ** 2), rays.score)
        # The tracks in doubt have few views, and such fruit is often half hidden and scores low.
        seldom = tracks.ray[tracks.views[tracks.track] <= np.quantile(tracks.views, SELDOM_SEEN)]
        of_left, of_fruit = (np.bincount(bins[rows], minlength=SCORE_BINS) for rows in (left, seldom))
        of_all = (of_left + of_fruit + 1) / (of_left + of_fruit + 1).sum()
        ratios = (of_left + FEW * of_all) / (left.sum() + FEW) / ((of_fruit + FEW * of_all) / (len(seldom) + FEW))
        stray = np.log(share * ratios[bins]) + _log_box_density(rays)
        depths_m = _depths_m(tracks)[np.isfinite(_depths_m(tracks))]
        edges_m = np.quantile(depths_m, DEPTH_SHARES) if len(depths_m) > FEW * len(DEPTH_SHARES) else None
        known = KDTree(tracks.points_m)
        return replace(self.with_errors_of(tracks), stray=stray, known=known, unexplained=share, depths_m=edges_m)

    def of_sightings(self, ray: Rows, ranges_m: Floats, misses_m: Floats, errors: Floats, loose: Floats) -> Floats:
        """The log odds that each ray is of a fruit that it misses by so much, in metres and in log size."""
        miss_m = self.miss_m * loose
        place = -np.log(2 * np.pi * miss_m**2) - (TAILS / 2 + 1) * np.log1p((misses_m / miss_m) ** 2 / TAILS)
        return np.asarray(
            place + _log_student(errors, self.size_error * loose) + 2 * np.log(ranges_m) - self.stray[ray]
        )

    def of_tracks(self, tracks: Tracks, framed: Rows) -> Floats:
        """Log odds. `framed` is the number of photos that have each track's point in the picture."""
        errors = tracks.log_sizes - tracks.log_diameters[tracks.track]
        misses_m = np.linalg.norm(tracks.misses_m, axis=1)
        sightings = tracks.sum(self.of_sightings(tracks.ray, tracks.ranges_m, misses_m, errors, tracks.looseness))
        views, (found, hidden) = tracks.views, FOUND_SHARE
        pattern = betaln(views + found, np.maximum(framed - views, 0) + hidden) - betaln(found, hidden)
        # The room in place and in size within which the fruit would explain its boxes as well.
        volume = 1.5 * np.log(2 * np.pi * self.miss_m**2) - np.linalg.slogdet(tracks.firmness)[1] / 2
        size = _log_student(tracks.log_diameters - self.log_diameter, self.spread)
        size += np.log(2 * np.pi * self.size_error**2 / views) / 2
        pattern += np.log(FAR_APART + (ONE_SIDE - FAR_APART) * np.exp(-tracks.fan_rad / GAP_RAD))
        place = self._log_fruit_density(tracks.points_m) + self._log_depth_weight(tracks)
        return np.asarray(sightings + pattern + volume + size + place)

    def _log_depth_weight(self, tracks: Tracks) -> Floats:
        """0 where the middle half of the fruit hangs; less in front of the canopy, and too deep in it to be seen."""
        if self.depths_m is None:
            return np.zeros(len(tracks))
        density = np.diff(DEPTH_SHARES) / np.diff(self.depths_m).clip(1e-6)
        middles_m = (self.depths_m[1:] + self.depths_m[:-1]) / 2
        weights = np.interp(_depths_m(tracks), middles_m, density / np.median(density[3:-3]), left=0, right=0)
        return np.asarray(np.log(np.nan_to_num(weights, nan=1).clip(ANY_DEPTH, 1)))

    def _log_fruit_density(self, points_m: Floats) -> Floats:
        """While many boxes are unexplained, fruit may also hang where none is known yet."""
        diameter_m = np.exp(self.log_diameter)
        density = np.full(len(points_m), self.unexplained**2 * FIRST_DENSITY / diameter_m**3)
        if self.known is not None:
            density += CLUSTER / (
                4 / 3 * np.pi * self.known.query(points_m, k=[CLUSTER])[0][:, 0].clip(diameter_m) ** 3
            )
        return np.asarray(np.log(density))


def _depths_m(tracks: Tracks) -> Floats:
    return tracks.sum(tracks.ranges_m - tracks.rays.entry_m[tracks.ray]) / tracks.views


def _log_box_density(rays: Rays) -> Floats:
    """Of all boxes, a steradian and a unit of log size, at each ray."""
    log_sizes, counts = np.log(rays.size_rad), np.bincount(rays.photo).clip(1)
    errors = log_sizes - (np.bincount(rays.photo, log_sizes) / counts)[rays.photo]
    return np.asarray(np.log(rays.crowding) + _log_student(errors, max(_deviation(errors), LEAST_SPREAD)))


def _log_student(values: Floats, scale: Floats | float) -> Floats:
    peak = gammaln((TAILS + 1) / 2) - gammaln(TAILS / 2) - np.log(TAILS * np.pi) / 2
    return np.asarray(peak - np.log(scale) - (TAILS + 1) / 2 * np.log1p((values / scale) ** 2 / TAILS))


def _deviation(errors: Floats) -> float:
    """The standard deviation about 0, whatever the outliers."""
    return float(1.4826 * np.median(np.abs(errors)))

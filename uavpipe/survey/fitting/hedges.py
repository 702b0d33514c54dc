"""The ways in which foliage could lie on mapped hedges.

The crowns found in a hedge are arbitrary pieces, so only the ground that they cover is used. That fixes the shift
across the rows. Along them it is fixed by bends and by ends, and otherwise left as GPS has it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its slower parts load when they are first used
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.fitting import evidence
from uavpipe.survey.fitting.known import Known, Laying
from uavpipe.survey.fitting.shift import REACH_M, Fit, Indices, outwards, patches
from uavpipe.survey.group import Group

SAMPLES_PER_M2, MAX_SAMPLES, PATCH_SAMPLES = 8.0, 40_000, 600  # of the foliage
# As shares of a row's width: how much is pared from either side to leave its middle, how far from the middle foliage
# is still the row's, and the step of a search.
PARED, ASIDE, STEP = 0.4, 0.5, 0.08
MIDDLE_STEP_M = 0.2
BENT = 0.06  # share of the rows' directions that lies across the main one, from which a bend fixes the shift along it
BETTER = 0.85  # of another laying's misses: uneven foliage alone changes them by less
END_M = 5.0  # a hedge's end is looked for this far from the map's
BARE_M = 1.0  # ground without foliage that shows a gap; half as much shows an end
UNIT_M = 5.0  # this much hedge is as much evidence as a tree


@dataclass(frozen=True, eq=False)
class Rows:
    """The middles of the hedges, from the outlines of their lengths."""

    width_m: float
    middles: KDTree
    hedges: Indices  # of each point of `middles`
    ends_m: Floats  # N by 2
    outward: Floats  # N by 2: the direction in which each end points

    @classmethod
    def of(cls, lengths: Known, hedges: Indices) -> "Rows":
        widths_m, middles_m, ends = [], [], [np.empty((0, 4))]
        for hedge in (numbers := np.unique(hedges[hedges >= 0])):
            own = np.flatnonzero(hedges == hedge)
            # Lengths that were published and read again meet only to within rounding.
            strip = shapely.union_all(shapely.buffer(lengths.shapes[own], 0.01, join_style="mitre"))
            half_m = strip.length / 4
            widths_m.append(half_m - np.sqrt(max(half_m**2 - strip.area, 0)))  # of a rectangle as large and as long
            middle = strip.buffer(-PARED * widths_m[-1]).union(strip.point_on_surface())
            middles_m.append(shapely.get_coordinates(middle.segmentize(MIDDLE_STEP_M)))
            ends += [_end(lengths, *pair) for pair in (own[:2], own[:-3:-1]) if len(pair) == 2]
        ends_m, outward = np.hsplit(np.vstack(ends), 2)
        labels = np.repeat(numbers, [len(points_m) for points_m in middles_m])
        return cls(float(np.median(widths_m)), KDTree(np.vstack(middles_m)), labels, ends_m, outward)


def _end(lengths: Known, last: int, before: int) -> Floats:
    centre_m = lengths.centres_m[last]
    outward = centre_m - lengths.centres_m[before]
    outward /= max(np.hypot(*outward), 1e-9)
    reach_m = ((shapely.get_coordinates(lengths.shapes[last]) - centre_m) @ outward).max()
    return np.append(centre_m + reach_m * outward, outward)


@dataclass(frozen=True, eq=False)
class HedgeMatching:
    """A group with at least one crown, and the lengths of hedge around it. Its layings are of samples of foliage."""

    group: Group
    known: Known
    around_m: Floats  # the shift about which to search
    hedges: Indices  # a number for the hedge of each known shape; -1 for a tree

    @property
    def noise_m(self) -> float:
        return self.group.error_m

    @property
    def raggedness_m(self) -> float:
        return 0.0

    def layings(self, also_m: Sequence[Floats] = ()) -> list[Laying]:
        """One for each row on which a row of foliage could lie. The group is also tried at each of `also_m`."""
        across = self._directions(self._root, self.around_m)[0]
        steps_m, costs = self._scan(self._root, self.around_m, across, REACH_M)
        starts_m = self.around_m + np.outer(steps_m[scipy.signal.argrelmin(costs, order=3)], across)
        shifts_m = [self._follow(start_m) for start_m in starts_m]
        followed = [self._laid(each_m + self._to_ends_m(each_m)) for each_m in shifts_m]
        # A closed canopy lies equally well anywhere, and then stays where it is.
        fixed = [self._laid(np.tile(shift_m, (len(self._foliage_m), 1))) for shift_m in also_m]
        return followed + [way for way in fixed if not any(self._betters(other, way) for other in followed)]

    def fit(self, laying: Laying) -> Fit:
        return Fit.through(self._foliage_m, laying.shifts_m, np.ones(len(self._foliage_m)), MAX_SAMPLES)

    def trees_of(self, fit: Fit) -> Indices:
        """No piece of foliage is one length of a hedge."""
        return np.full(len(self.group.crowns), -1)

    def likeness(self, layings: Sequence[Laying], sizes_m: Floats) -> Floats:
        return np.zeros(len(layings))

    def puts(self, laying: Laying, place_m: Floats, shape: int) -> bool:
        """Whether a laying puts a place on the hedge of a known shape."""
        shift_m = laying.shifts_m[self._foliage.query(place_m)[1]]
        return bool(self._rows.hedges[self._rows.middles.query(place_m + shift_m)[1]] == self.hedges[shape])

    @cached_property
    def _rows(self) -> Rows:
        return Rows.of(self.known, self.hedges)

    @cached_property
    def _foliage_m(self) -> Floats:
        """Points spread over the crowns by a sequence that, unlike a grid, lines up with no row."""
        crowns, points_m = self.group.crowns, [self.group.centres_m]
        density = min(SAMPLES_PER_M2, MAX_SAMPLES / shapely.area(crowns).sum())
        for crown, (low_m, high_m) in zip(crowns, shapely.bounds(crowns).reshape(-1, 2, 2), strict=True):
            shares = np.outer(np.arange(1, density * np.prod(high_m - low_m)), (0.7548776662, 0.5698402910)) % 1
            spread_m = low_m + shares * (high_m - low_m)
            points_m.append(spread_m[shapely.contains_xy(crown, *spread_m.T)])
        return np.vstack(points_m)

    @cached_property
    def _foliage(self) -> KDTree:
        return KDTree(self._foliage_m)

    @cached_property
    def _patches(self) -> list[Indices]:
        return patches(self._foliage_m, MAX_SAMPLES)

    @cached_property
    def _root(self) -> int:
        near = self._rows.middles.query(self._foliage_m + self.around_m)[0] < REACH_M
        return int(np.argmax([near[patch].sum() for patch in self._patches]))

    def _some_m(self, patch: int) -> Floats:
        rows = np.sort(self._patches[patch])
        return np.asarray(self._foliage_m[rows[:: 1 + len(rows) // PATCH_SAMPLES]])

    def _directions(self, patch: int, shift_m: Floats) -> list[Floats]:
        """Across the rows of a patch and, if they bend, along them too."""
        middles = self._rows.middles
        near_m = middles.data[middles.query(self._some_m(patch)[::4] + shift_m)[1]]
        around_m = middles.data[middles.query(near_m, k=min(middles.n, 24))[1].reshape(len(near_m), -1)]
        around_m -= around_m.mean(axis=1, keepdims=True)
        along = np.linalg.eigh(around_m.transpose(0, 2, 1) @ around_m)[1][:, :, 1]
        shares, axes = np.linalg.eigh(along.T @ along / len(along))
        return list(axes.T) if shares[0] > BENT else [axes[:, 0]]

    def _scan(self, patch: int, shift_m: Floats, direction: Floats, reach_m: float) -> tuple[Floats, Floats]:
        """Steps along a direction, and how far the patch's foliage is from the middles of rows after each."""
        step_m = STEP * self._rows.width_m
        steps_m = step_m * np.arange(-round(reach_m / step_m), round(reach_m / step_m) + 1, dtype=np.float64)
        return steps_m, self._misses(self._some_m(patch) + shift_m + steps_m[:, None, None] * direction)

    def _improve(self, patch: int, shift_m: Floats, reaches_m: Sequence[float]) -> Floats:
        for direction, reach_m in zip(self._directions(patch, shift_m), reaches_m, strict=False):
            steps_m, costs = self._scan(patch, shift_m, direction, reach_m)
            shift_m = shift_m + direction * steps_m[np.lexsort((np.abs(steps_m), costs))[0]]
        return shift_m

    def _follow(self, start_m: Floats) -> Floats:
        """A shift for each sample, carried from patch to patch."""
        little_m = self._rows.width_m / 4
        start_m = self._improve(self._root, start_m, (little_m, REACH_M / 2))
        by_patch = {self._root: self._improve(self._root, start_m, (little_m, little_m))}
        middles_m = np.array([self._foliage_m[patch].mean(axis=0) for patch in self._patches])
        for patch, before, _ in outwards(middles_m, self._root):
            by_patch[patch] = self._improve(patch, by_patch[before], (little_m, little_m))
        shifts_m = np.empty(self._foliage_m.shape)
        for patch, shift_m in by_patch.items():
            shifts_m[self._patches[patch]] = shift_m
        return shifts_m

    def _to_ends_m(self, shifts_m: Floats) -> Floats:
        """The further step that brings the ends of the foliage to those of the rows, where both are in sight."""
        rows, places, steps_m = self._rows, KDTree(self._foliage_m + shifts_m), []
        for end_m, outward, near in zip(
            rows.ends_m, rows.outward, places.query_ball_point(rows.ends_m, END_M + BARE_M), strict=True
        ):
            along_m, aside_m = np.array([outward, (outward[1], -outward[0])]) @ (places.data[near] - end_m).T
            past_m = along_m[np.abs(aside_m) < ASIDE * rows.width_m].max(initial=-np.inf)
            if abs(past_m) < END_M:
                bare_m = end_m + (past_m + BARE_M / 2) * outward - shifts_m[near[0]]
                steps_m += [-past_m * outward] if shapely.contains_xy(self.group.seen, *bare_m) else []
        if not steps_m:
            return np.zeros(2)
        # A hedge overhangs both ends of its line, which the mean evens out. One that has died back is left out.
        apart_m = np.linalg.norm(steps_m - np.median(steps_m, axis=0), axis=1)
        step_m = np.array(steps_m)[apart_m <= max(apart_m.min(), 2 * BARE_M)].mean(axis=0)
        return np.asarray(step_m * (not self.group.rtk or np.hypot(*step_m) > 1.5 * BARE_M))

    def _misses(self, places_m: Floats) -> Floats:
        """The mean squared distance of foliage from the middles of rows, for each N by 2 of places."""
        aside_m = ASIDE * self._rows.width_m
        apart_m = self._rows.middles.query(places_m, distance_upper_bound=aside_m)[0]
        return np.asarray((np.minimum(apart_m, aside_m) ** 2).mean(axis=-1))

    def _betters(self, first: Laying, second: Laying) -> bool:
        """Whether the first has the foliage on the same rows, and clearly more in their middles."""
        misses = self._misses(self._foliage_m + np.stack([first.shifts_m, second.shifts_m]))
        return first.agrees_with(second) and bool(misses[0] < BETTER * misses[1])

    def _laid(self, shifts_m: Floats) -> Laying:
        rows, places_m = self._rows, self._foliage_m + shifts_m
        apart_m, nearest = rows.middles.query(places_m)
        hedges = np.where(apart_m < ASIDE * rows.width_m, rows.hedges[nearest], -1)
        back_m = rows.middles.data - shifts_m[self._nearest_sample]
        is_seen = shapely.contains_xy(self.group.seen, *back_m.T)
        is_bare = self._foliage.query(back_m[is_seen])[0] > max(BARE_M, ASIDE * rows.width_m)
        units = max(is_seen.sum() * MIDDLE_STEP_M / 2 / UNIT_M, 1.0)
        missing = np.floor(units * is_bare.sum() / max(len(is_bare), 1))
        beyond = (hedges < 0) & self._on_rim & ~shapely.contains_xy(self._mapped, *places_m.T)
        extra, outside = np.floor(units * np.array([np.mean(hedges < 0), np.mean(beyond)]))
        shares = np.bincount(hedges[hedges >= 0], minlength=self.hedges.max() + 1)[np.unique(rows.hedges)]
        left_out = int((shares <= 0.1 * shares.max()).sum())
        total = evidence.flaws(missing, units) + evidence.unmapped(extra, outside, units) + evidence.wholeness(left_out)
        return Laying(shifts_m, hedges, total, blur_m=STEP * rows.width_m)

    @cached_property
    def _nearest_sample(self) -> Indices:
        return np.asarray(self._foliage.query(self._rows.middles.data)[1])

    @cached_property
    def _mapped(self) -> shapely.Geometry:
        return shapely.GeometryCollection(list(self.known.shapes)).convex_hull

    @cached_property
    def _on_rim(self) -> NDArray[np.bool_]:
        """The samples next to which there could be another row, out of sight."""
        return ~np.asarray(shapely.contains_xy(self.group.seen.buffer(-1.5 * self._rows.width_m), *self._foliage_m.T))

"""The shift that puts a group of photos in its place, and how it may drift over a long flight."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries

Indices = NDArray[np.intp]

REACH_M = 8.0  # the longest shift tried: plain GPS is 1 to 3 m off, and so is a map from a phone or a satellite picture
DRIFT_M2_PER_M = 0.005  # variance that plain GPS gains along a flight: 0.7 m over 100 m
PATCH_M, PATCH_POINTS = 30.0, 100  # a patch is small enough for one shift, and for matching all with all
RIGID_M = 50.0  # a flight no longer than this is moved as one piece
SMOOTH_M = 60.0  # a patch has a say up to this far away; the kernel's standard deviation is a third of it


@dataclass(frozen=True, eq=False)
class Fit:
    """How to move one group's cameras, crowns and fruit."""

    offset_m: Floats = field(default_factory=lambda: np.zeros(2))  # the mean (east, north) to add
    ambiguous: bool = False  # the group could lie on the tree map in more than one way, and was not laid on it
    photo: str | None = None  # if so, a photo whose middle tree the user could name
    knots: Floats = field(default_factory=lambda: np.empty((0, 5)))  # east, north, weight, and drift from the mean

    @classmethod
    def through(cls, places_m: Floats, steps_m: Floats, weights: Floats, most: int = PATCH_POINTS) -> Fit:
        """The smooth shift that moves each of N by 2 places by about its step. N is at least 1."""
        offset_m = np.average(steps_m, axis=0, weights=weights)
        if np.hypot(*np.ptp(places_m, axis=0)) <= RIGID_M:
            return cls(offset_m)
        knots = [
            [*np.average(places_m[p], 0, weights[p]), weights[p].sum(), *np.average(steps_m[p], 0, weights[p])]
            for p in patches(places_m, most)
        ]
        return cls(offset_m, knots=np.array(knots) - (0, 0, 0, *offset_m))

    def shift_m(self, places_m: Floats) -> Floats:
        """N by 2 places in the group's coordinates to the N by 2 steps to add to them."""
        places_m = np.reshape(places_m, (-1, 2))
        drifts_m, total = np.zeros(places_m.shape), np.full(len(places_m), 0.1)  # far from all knots, the mean holds
        if len(self.knots) and len(places_m):
            index, knots_m = KDTree(places_m), self.knots[:, :2]
            outside_m = np.maximum(index.mins - knots_m, knots_m - index.maxes).max(axis=1)
            for knot in self.knots[outside_m <= SMOOTH_M]:
                near = np.array(index.query_ball_point(knot[:2], SMOOTH_M), int)
                weights = knot[2] * (1 - ((places_m[near] - knot[:2]) ** 2).sum(axis=1) / SMOOTH_M**2) ** 3
                drifts_m[near] += np.outer(weights, knot[3:])
                total[near] += weights
        return np.asarray(self.offset_m + drifts_m / total[:, None])

    def moved(self, shapes: Geometries) -> Geometries:
        return np.asarray(shapely.transform(shapes, lambda places_m: places_m + self.shift_m(places_m)))


def patches(places_m: Floats, most: int = PATCH_POINTS) -> list[Indices]:
    """Halve N by 2 places until each part is a patch of at most `most`. N is at least 1."""
    done, parts = [], [np.arange(len(places_m))]
    while parts:
        part = parts.pop()
        spans_m = np.ptp(places_m[part], axis=0)
        if spans_m.max() <= PATCH_M and len(part) <= most:
            done.append(part)
        else:
            parts += np.array_split(part[np.argsort(places_m[part, spans_m.argmax()], kind="stable")], 2)
    return done


def outwards(middles_m: Floats, first: int) -> list[tuple[int, int, float]]:
    """Every patch but the first, by distance from it: each with the nearest before it, and the metres to that."""
    order = np.argsort(np.linalg.norm(middles_m - middles_m[first], axis=1), kind="stable")
    steps = []
    for rank, patch in enumerate(order[1:].tolist(), 1):
        apart_m = np.linalg.norm(middles_m[order[:rank]] - middles_m[patch], axis=1)
        steps.append((patch, int(order[apart_m.argmin()]), float(apart_m.min())))
    return steps

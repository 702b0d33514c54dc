"""Tracklets joined into fruit: one that begins where an earlier one hangs in space is that fruit again.

Lengths are in fruit diameters, and odds and costs are natural logs.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.count.tracking.linking import squared, surprise
from uavpipe.count.tracking.moments import find_moments
from uavpipe.count.tracking.scene import WINDOW, Scene
from uavpipe.count.tracking.sightings import Ints, Sightings, typical_length
from uavpipe.count.tracking.view import View
from uavpipe.flight.camera import Floats

# A tracklet is tried at these ages, in moments, and joined at these odds. Early joins steady the camera for the rest.
TRIALS = {2: 2.0, 6: 1.0, 14: 0.0}
CANDIDATES = 12  # the nearest in the picture
SWAY = 0.15  # how far a fruit's middle seems to move when other leaves cover it
DRIFT, MOST_DRIFT = 0.03, 0.5  # how far the scene slips for each moment that a fruit is unseen, and at most
SIZE_SPREAD = 0.3  # of the log of its diameter
NEW_DENSITY = 0.0015  # fruit not yet seen, in a cubic diameter
# Coming back into the frame from a new side, a fruit is easily taken for its neighbour. The cost is in full for boxes
# this ragged (see Scene.misfit), a view turned this far, and tracklets so long that each could be a fruit by itself.
RETURN_COST, RAGGED, NEW_SIDE_DEG = 10.0, 0.2, 8.0
HIDDEN_ODDS = 2.0  # for ragged boxes: where the camera has kept looking, few fruit are still new
CELL = 60.0  # of the grid that files fruit long unseen: more than the error in a new fruit's range
LEAST_FILED = 3  # boxes; false ones would otherwise pile up in front of a camera that hovers


def join(sightings: Sightings, tracklets: Ints, view: View) -> Ints:
    """For each tracklet, the first tracklet of its fruit. A fruit has at most one box in a frame."""
    joiner = _Joiner(sightings.frame, tracklets, view)
    for moment in find_moments(sightings, tracklets, view):
        joiner.scene.add(moment)
        joiner.file_moment()
        joiner.try_joining(TRIALS)
    joiner.try_joining(dict.fromkeys(reversed(range(max(TRIALS))), min(TRIALS.values())))
    return joiner.scene.fruit_of


class _Joiner:
    def __init__(self, frame: Ints, tracklets: Ints, view: View) -> None:
        self.boxes = np.bincount(tracklets)
        self.scene, self.view, self.typical = Scene(len(self.boxes)), view, typical_length(self.boxes)
        self.frames = np.split(frame[np.lexsort((frame, tracklets))], self.boxes.cumsum()[:-1])
        self.members: dict[int, list[int]] = {}
        self.first, self.last, self.now = np.full(len(self.boxes), -1), np.zeros(len(self.boxes), np.int64), -1
        self.cameras = np.zeros((len(np.unique(frame)), 4, 3))  # axes and centre, at each moment
        self.cells: dict[tuple[int, ...], set[int]] = defaultdict(set)

    def file_moment(self) -> None:
        scene, self.now = self.scene, self.now + 1
        tracklet, window = scene.moments[-1].tracklet, slice(self.now + 1 - len(scene.moments), self.now + 1)
        self.first[tracklet[self.first[tracklet] < 0]] = self.now
        self.last[scene.fruit_of[tracklet]] = self.now
        self.cameras[window, :3], self.cameras[window, 3] = scene.axes, scene.centre
        oldest = scene.fruit_of[scene.moments[0].tracklet]
        leaving = oldest[(self.last[oldest] == self.now + 1 - WINDOW) & (self.boxes[oldest] >= LEAST_FILED)]
        for fruit, cell in zip(leaving.tolist(), self._cells(leaving), strict=True):
            self.cells[cell].add(fruit)

    def try_joining(self, trials: dict[int, float]) -> None:
        scene = self.scene
        for age, least_odds in trials.items():
            if age >= len(scene.moments):
                continue
            older, younger = self._pairs(age)
            odds, place = self._weigh(older, younger, self.now - age)
            odds -= self._return_cost(older, younger, place, self.now - age)
            for pair in np.argsort(-odds)[: (odds > least_odds).sum()]:
                old, new = int(older[pair]), int(younger[pair])
                if scene.fruit_of[old] == old and scene.fruit_of[new] == new and not self._meet(old, new):
                    self._merge(old, new, place[pair])

    def _cells(self, fruit: Ints) -> list[tuple[int, ...]]:
        return list(map(tuple, (self.scene.place[fruit] // CELL).astype(int).tolist()))

    def _pairs(self, age: int) -> tuple[Ints, Ints]:
        """Older fruit, and the fruit of this age that began near them in the picture."""
        scene, born = self.scene, self.now - age
        young = scene.moments[-1 - age].tracklet
        young = young[(self.first[young] == born) & (scene.fruit_of[young] == young)]
        if not len(young):
            return young, young
        around = {near for cell in set(self._cells(young)) for near in product(*((i - 1, i, i + 1) for i in cell))}
        filed = np.array([fruit for cell in around for fruit in self.cells.get(cell, ())], np.int64)
        others = np.unique(scene.fruit_of[np.concatenate([filed, *(moment.tracklet for moment in scene.moments)])])
        others = others[self.first[others] <= born]
        xy = scene.project(scene.place[others], scene.axes[-1 - age], scene.centre[-1 - age])
        nearest = min(CANDIDATES, len(others))
        older = others[KDTree(xy).query(xy[np.searchsorted(others, young)], nearest)[1].ravel()]
        younger = young.repeat(nearest)
        return older[older < younger], younger[older < younger]

    def _weigh(self, older: Ints, younger: Ints, born: int) -> tuple[Floats, Floats]:
        """The odds that each pair is one fruit, and where that would hang."""
        scene = self.scene
        slack = SWAY**2 + (DRIFT * (born - self.last[older])).clip(0, MOST_DRIFT) ** 2
        old = np.linalg.inv(scene.information[older]) + slack[:, None, None] * np.eye(3)
        both = old + np.linalg.inv(scene.information[younger])
        off, weight = scene.place[younger] - scene.place[older], np.linalg.inv(both)
        place = scene.place[older] + np.matvec(old @ weight, off)
        old_diameter, new_diameter = (
            scene.diameter[fruit]
            * np.linalg.norm(place - scene.seen_from[fruit], axis=1)
            / np.linalg.norm(scene.place[fruit] - scene.seen_from[fruit], axis=1)
            for fruit in (older, younger)
        )
        cost = surprise(squared(off, weight), 3, freedom=6) + np.linalg.slogdet(2 * np.pi * both)[1] / 2
        cost += surprise((np.log(new_diameter / old_diameter) / SIZE_SPREAD) ** 2, 1)
        return -cost - np.log(NEW_DENSITY), place

    def _return_cost(self, older: Ints, younger: Ints, place: Floats, born: int) -> Floats:
        """Against each pair if the older left the frame in between, and for it if not."""
        between = self.cameras[np.linspace(np.minimum(self.last[older], born), born, 9).astype(int)]
        xy = self.scene.project(place, between[..., :3, :], between[..., 3, :])
        left: NDArray[np.bool_] = self.view.excludes(xy).any(axis=0)
        gone, back = place - between[0, :, 3], place - between[-1, :, 3]
        turn_deg = np.degrees(np.arctan2(np.linalg.norm(np.cross(gone, back), axis=1), np.vecdot(gone, back)))
        whole = np.minimum(self.boxes[older], self.boxes[younger]) / self.typical
        share = (turn_deg / NEW_SIDE_DEG).clip(0, 1) * whole.clip(0, 1)
        return min(self.scene.misfit / RAGGED, 1) * np.where(left, RETURN_COST * share, -HIDDEN_ODDS)

    def _meet(self, old: int, new: int) -> bool:
        """Whether both have a box in one frame."""
        few, many = sorted((self.frames[old], self.frames[new]), key=len)
        return bool((many.take(np.searchsorted(many, few), mode="clip") == few).any())

    def _merge(self, old: int, new: int, place: Floats) -> None:
        members = self.members.pop(new, [new])
        self.members.setdefault(old, [old]).extend(members)
        self.scene.join(old, members, place)
        # No tracklet from before the window is tried again, so those frames need not be kept.
        frames = np.union1d(self.frames[old], self.frames[new])
        self.frames[old] = frames[frames >= self.scene.moments[0].first_frame]
        self.boxes[old] += self.boxes[new]
        self.last[old] = max(self.last[old], self.last[new])

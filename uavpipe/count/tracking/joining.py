"""Tracklets joined into fruit: one that begins where an earlier one hangs in space is that fruit again.

Each tracklet is tried while it is young, and the fruit that this leaves are tried again once all has been seen.
Lengths are in fruit diameters, and odds and costs are natural logs.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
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
SURE_RETURNS = 2  # a place that holds a fruit each time the camera has come back to it holds the same one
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
    return joiner.join_in_hindsight()


class _Joiner:
    def __init__(self, frame: Ints, tracklets: Ints, view: View) -> None:
        self.boxes = np.bincount(tracklets)
        self.scene, self.view, self.typical = Scene(len(self.boxes)), view, typical_length(self.boxes)
        self.frame, self.tracklets, self.frames = frame, tracklets, _frames_of(frame, tracklets)
        self.members: dict[int, list[int]] = {}
        self.first, self.last, self.now = np.full(len(self.boxes), -1), np.zeros(len(self.boxes), np.int64), -1
        self.ended = self.last.copy()  # of each tracklet, as `last` is of each fruit
        self.ragged: list[float] = []  # from 0 to 1, at each moment
        self.cameras = np.zeros((len(np.unique(frame)), 4, 3))  # axes and centre, at each moment
        self.cells: dict[tuple[int, ...], set[int]] = defaultdict(set)

    def file_moment(self) -> None:
        scene, self.now = self.scene, self.now + 1
        tracklet, window = scene.moments[-1].tracklet, slice(self.now + 1 - len(scene.moments), self.now + 1)
        self.first[tracklet[self.first[tracklet] < 0]] = self.now
        self.ended[tracklet] = self.last[scene.fruit_of[tracklet]] = self.now
        self.ragged.append(min(scene.misfit / RAGGED, 1))
        self.cameras[window, :3], self.cameras[window, 3] = scene.axes, scene.centre
        oldest = scene.fruit_of[scene.moments[0].tracklet]
        self._file(oldest[(self.last[oldest] == self.now + 1 - WINDOW) & (self.boxes[oldest] >= LEAST_FILED)])

    def try_joining(self, trials: dict[int, float]) -> None:
        scene = self.scene
        for age, least_odds in trials.items():
            if age >= len(scene.moments):
                continue
            older, younger = self._pairs(age)
            odds, place = self._weigh(older, younger, self.now - age - self.last[older])
            odds -= self._return_cost(older, younger, place, self.now - age)
            for pair in np.argsort(-odds)[: (odds > least_odds).sum()]:
                old, new = int(older[pair]), int(younger[pair])
                unjoined = scene.fruit_of[old] == old and scene.fruit_of[new] == new
                if unjoined and not _meet(self.frames[old], self.frames[new]):
                    self._merge(old, new, place[pair])

    def join_in_hindsight(self) -> Ints:
        """`fruit_of`, once each fruit has met earlier and later ones alike, with their places as last known."""
        fruit_of, ragged = self.scene.fruit_of, float(np.median(self.ragged))
        older, younger = self._all_pairs()
        odds, place = self._weigh(older, younger, self.first[younger] - self.last[older])
        # The briefer a track, the likelier that it is a glimpse of another fruit, unless the film's end cut it short.
        briefer = np.where(self.boxes[older] < self.boxes[younger], older, younger)
        brevity = typical_length(self.boxes[np.unique(fruit_of)]) / self.boxes[briefer]
        odds += ragged * np.log(brevity.clip(1)) * (self.last[briefer] < self.now)
        likely = np.argsort(-odds)[: (odds > 0).sum()]
        pairs = np.column_stack([older, younger])[likely]
        left = self._left(place[likely], self.last[pairs[:, 0]], self.first[pairs[:, 1]])
        sure = self._unite(fruit_of, pairs[~left])
        bold = self._unite(sure, pairs[left])
        return np.where(self._returns(bold)[bold] >= SURE_RETURNS, bold, sure)

    def _file(self, fruit: Ints) -> None:
        for one, cell in zip(fruit.tolist(), self._cells(fruit), strict=True):
            self.cells[cell].add(one)

    def _cells(self, fruit: Ints) -> list[tuple[int, ...]]:
        return list(map(tuple, (self.scene.place[fruit] // CELL).astype(int).tolist()))

    def _pairs(self, age: int) -> tuple[Ints, Ints]:
        """Older fruit, and the fruit of this age that began near them in the picture."""
        scene, born = self.scene, self.now - age
        young = scene.moments[-1 - age].tracklet
        young = young[(self.first[young] == born) & (scene.fruit_of[young] == young)]
        if not len(young):
            return young, young
        recent = (moment.tracklet for moment in scene.moments)
        others = np.unique(scene.fruit_of[np.concatenate([self._filed_around(young), *recent])])
        older, younger = self._nearest(others[self.first[others] <= born], young, born)
        return older[older < younger], younger[older < younger]

    def _all_pairs(self) -> tuple[Ints, Ints]:
        """Older and younger fruit, either of which began near the other in the picture."""
        fruit = np.unique(self.scene.fruit_of)
        fruit, pairs = fruit[self.boxes[fruit] >= LEAST_FILED], [np.empty((2, 0), np.int64)]
        self.cells.clear()
        self._file(fruit)
        for born, start, count in zip(
            *np.unique(self.first[fruit], return_index=True, return_counts=True), strict=True
        ):
            young = fruit[start : start + count]
            pairs.append(np.sort(self._nearest(np.sort(self._filed_around(young)), young, born), axis=0))
        older, younger = np.unique(np.hstack(pairs), axis=1)
        return older[older < younger], younger[older < younger]

    def _filed_around(self, fruit: Ints) -> Ints:
        around = {near for cell in set(self._cells(fruit)) for near in product(*((i - 1, i, i + 1) for i in cell))}
        return np.array([filed for cell in around for filed in self.cells.get(cell, ())], np.int64)

    def _nearest(self, others: Ints, young: Ints, moment: int) -> tuple[Ints, Ints]:
        """Pairs of the sorted `others` with the `young` among them, by where they are in that moment's picture."""
        xy = self.scene.project(self.scene.place[others], self.cameras[moment, :3], self.cameras[moment, 3])
        nearest = min(CANDIDATES, len(others))
        return others[KDTree(xy).query(xy[np.searchsorted(others, young)], nearest)[1].ravel()], young.repeat(nearest)

    def _weigh(self, older: Ints, younger: Ints, unseen: Ints) -> tuple[Floats, Floats]:
        """The odds that each pair, `unseen` moments apart, is one fruit, and where that would hang."""
        scene = self.scene
        slack = SWAY**2 + (DRIFT * unseen).clip(0, MOST_DRIFT) ** 2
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
        left = self._left(place, self.last[older], born)
        gone, back = place - self.cameras[np.minimum(self.last[older], born), 3], place - self.cameras[born, 3]
        turn_deg = np.degrees(np.arctan2(np.linalg.norm(np.cross(gone, back), axis=1), np.vecdot(gone, back)))
        whole = np.minimum(self.boxes[older], self.boxes[younger]) / self.typical
        share = (turn_deg / NEW_SIDE_DEG).clip(0, 1) * whole.clip(0, 1)
        return self.ragged[-1] * np.where(left, RETURN_COST * share, -HIDDEN_ODDS)

    def _left(self, place: Floats, gone: Ints, back: Ints | int) -> NDArray[np.bool_]:
        """Whether each place was beyond the frame between two moments."""
        between = self.cameras[np.linspace(np.minimum(gone, back), back, 9).astype(int)]
        xy = self.scene.project(place, between[..., :3, :], between[..., 3, :])
        return np.asarray(self.view.excludes(xy).any(axis=0))

    def _returns(self, fruit_of: Ints) -> Ints:
        """How often each fruit has come back into the frame."""
        order = np.argsort(fruit_of, kind="stable")
        same = np.diff(fruit_of[order]) == 0
        gone, back = order[:-1][same], order[1:][same]
        left = self._left(self.scene.place[self.scene.fruit_of[back]], self.ended[gone], self.first[back])
        return np.bincount(fruit_of[back[left]], minlength=len(fruit_of))

    def _unite(self, fruit_of: Ints, pairs: Ints) -> Ints:
        """`fruit_of` after joining each of N by 2 pairs in turn, but for those that would then share a frame."""
        frames, united = _frames_of(self.frame, fruit_of[self.tracklets]), DisjointSet(fruit_of.tolist())
        for pair in fruit_of[pairs].tolist():
            own, theirs = (frames[united[fruit]] for fruit in pair)
            if not _meet(own, theirs):
                united.merge(*pair)
                frames[united[pair[0]]] = np.union1d(own, theirs)
        _, first, group = np.unique(
            [united[fruit] for fruit in fruit_of.tolist()], return_index=True, return_inverse=True
        )
        return first[group]

    def _merge(self, old: int, new: int, place: Floats) -> None:
        members = self.members.pop(new, [new])
        self.members.setdefault(old, [old]).extend(members)
        self.scene.join(old, members, place)
        # No tracklet from before the window is tried again, so those frames need not be kept.
        frames = np.union1d(self.frames[old], self.frames[new])
        self.frames[old] = frames[frames >= self.scene.moments[0].first_frame]
        self.boxes[old] += self.boxes[new]
        self.last[old] = max(self.last[old], self.last[new])


def _frames_of(frame: Ints, track: Ints) -> list[Ints]:
    """The sorted frames of each track, given the frame and the track of each box."""
    return np.split(frame[np.lexsort((frame, track))], np.bincount(track).cumsum()[:-1])


def _meet(own: Ints, theirs: Ints) -> bool:
    """Whether two tracks, by their sorted frames, both have a box in one."""
    few, many = sorted((own, theirs), key=len)
    return bool((many.take(np.searchsorted(many, few), mode="clip") == few).any())

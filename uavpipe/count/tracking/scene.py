"""The camera's path and each fruit's place in space, by bundle adjustment over the last few moments.

The unit of length is a fruit's diameter: the size of a box gives a rough range, so a camera that stands still or only
turns needs no case of its own. Moments that leave the window stay on as a Gaussian prior on each of their fruit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from uavpipe.count.tracking.moments import Moment
from uavpipe.count.tracking.sightings import Ints
from uavpipe.flight.camera import Floats

WINDOW = 20  # moments: about the time that a fruit takes to cross the frame
ROUNDS = 2  # for each new moment, so that each is adjusted 40 times
DIAMETER_SPREAD = 0.35  # of its log: fruit differ, and leaves hide parts of them
SWERVE, TURN = 0.02, 0.05  # radians a moment: the usual change in the camera's motion, and the usual turn
OUTLIER = 4.0  # the squared misfit that halves a mark's weight
PRIOR_KEPT = 0.97  # at each moment: the middle of a box wanders as the view changes, so old marks fade
ZOOM_SPREAD = 0.15  # of its log: how far one round may change the focal length while little is known of it
ZOOMS = (0.35, 8.0)  # from an action camera to a drone's longest lens


@dataclass(frozen=True, eq=False)
class _Marks:
    """The window's moments, end to end."""

    camera: Ints
    fruit: Ints  # each once
    own: Ints  # rows of `fruit`
    xy: Floats
    error_xy: Floats
    size: Floats

    def total(self, values: Floats) -> Floats:
        """Summed for each fruit."""
        sums = csr_array((np.ones(len(values)), (self.own, np.arange(len(values))))) @ values.reshape(len(values), -1)
        return np.asarray(sums).reshape(-1, *values.shape[1:])


class Scene:
    """Arrays of fruit have a row for each tracklet. A fruit takes the row of its first."""

    def __init__(self, tracklets: int) -> None:
        self.moments: list[Moment] = []
        self.axes, self.centre = np.empty((0, 3, 3)), np.empty((0, 3))  # of the camera at each; axes as columns
        self.zoom, self._zoom_information = 1.0, ZOOM_SPREAD**-2  # the focal length, over the one assumed
        self.misfit = 0.0  # the median squared misfit of a mark, in its own standard deviations
        self.fruit_of, self.placed = np.arange(tracklets), 0
        self.place, self.seen_from = np.zeros((tracklets, 3)), np.zeros((tracklets, 3))
        self.diameter = np.ones(tracklets)
        self.information = np.zeros((tracklets, 3, 3))  # the inverse covariance of `place`
        self._prior, self._prior_pull = np.zeros((tracklets, 3, 3)), np.zeros((tracklets, 3))

    def add(self, moment: Moment) -> None:
        """Tracklets must be numbered in the order of first sight."""
        if len(self.moments) == WINDOW:
            self._retire()
        old = moment.tracklet < self.placed
        axes, centre = self._guess_camera(moment)
        rays = np.column_stack([moment.xy, np.full(len(old), self.zoom)])
        if old.any():
            seen = (self.place[self.fruit_of[moment.tracklet[old]]] - centre) @ axes
            centre = centre + axes @ np.median(seen - rays[old] * seen[:, 2:] / self.zoom, axis=0)
        self.place[moment.tracklet[~old]] = centre + (rays / moment.size[:, None])[~old] @ axes.T
        self.placed += int((~old).sum())
        self.moments.append(moment)
        self.axes, self.centre = np.concatenate([self.axes, [axes]]), np.concatenate([self.centre, [centre]])
        marks = self._marks()
        for _ in range(ROUNDS):
            self._adjust(marks)

    def join(self, older: int, younger: list[int], place: Floats) -> None:
        """Makes the tracklets of a younger fruit, with its first in front, part of an older."""
        self.place[older], self.fruit_of[younger] = place, older
        for sums in (self.information, self._prior, self._prior_pull):
            sums[older] += sums[younger[0]]

    def project(self, place: Floats, axes: Floats, centre: Floats) -> Floats:
        """What lies behind the camera comes out far beyond the frame."""
        seen = np.vecmat(place - centre, axes)
        return np.asarray(self.zoom * seen[..., :2] / seen[..., 2:].clip(1e-3))

    def _guess_camera(self, moment: Moment) -> tuple[Floats, Floats]:
        if len(self.moments) < 2:
            return np.eye(3), np.zeros(3)
        before, last = (earlier.time for earlier in self.moments[-2:])
        onward = min((moment.time - last) / (last - before), 3)
        return self.axes[-1], self.centre[-1] + onward * (self.centre[-1] - self.centre[-2])

    def _marks(self) -> _Marks:
        camera = np.arange(len(self.moments)).repeat([len(moment.size) for moment in self.moments])
        tracklet, xy, error_xy, size = (
            np.concatenate([getattr(moment, name) for moment in self.moments])
            for name in ("tracklet", "xy", "error_xy", "size")
        )
        fruit, own = np.unique(self.fruit_of[tracklet], return_inverse=True)
        return _Marks(camera, fruit, own, xy, error_xy, size)

    def _linearise(self, marks: _Marks) -> tuple[Floats, Floats, Floats]:
        """Of each mark: its weighted misfit in x, y and range; the slopes of that, 3 by 10; and its depth.

        The slopes are by the fruit's place, the camera's turn, the camera's place and the log of the zoom.
        """
        axes, arm = self.axes[marks.camera], self.place[marks.fruit][marks.own] - self.centre[marks.camera]
        seen = np.vecmat(arm, axes)
        depth = np.maximum(seen[:, 2], 0.2 * self.zoom / marks.size)
        xy = (self.zoom * seen[:, :2] / depth[:, None]).clip(-2, 2)
        off = np.column_stack([marks.xy - xy, -np.log(marks.size * depth / self.zoom)])
        unfit = ((off[:, :2] / marks.error_xy) ** 2).sum(axis=1, keepdims=True)
        self.misfit = float(np.median(unfit))
        # A fruit's size errs alike in all its marks, which therefore share one vote on its range.
        range_error = DIAMETER_SPREAD * np.sqrt(np.bincount(marks.own)[marks.own])
        error = np.column_stack([marks.error_xy * np.sqrt(1 + unfit / OUTLIER), range_error])
        by_place = axes.mT / depth[:, None, None]
        by_place[:, :2] = self.zoom * by_place[:, :2] - xy[:, :, None] * by_place[:, 2:]
        by_zoom = np.column_stack([xy, -np.ones(len(xy))])
        slopes = np.dstack([by_place, np.cross(by_place, arm[:, None]), -by_place, by_zoom])
        return off / error, slopes / error[:, :, None], depth

    def _adjust(self, marks: _Marks) -> None:
        """One Gauss-Newton step, with the fruit eliminated (the Schur complement)."""
        off, slopes, depth = self._linearise(marks)
        fruit, cameras, products = marks.fruit, len(self.moments), slopes[:, :, :3].mT @ slopes
        totals = marks.total(products)
        self.information[fruit] = self._prior[fruit] + totals[:, :, :3]
        root = np.linalg.inv(np.linalg.cholesky(self.information[fruit]))
        pull = self._prior_pull[fruit] - np.matvec(self._prior[fruit], self.place[fruit])
        pull = np.matvec(root, pull + marks.total(np.vecmat(off, slopes[:, :, :3]))).ravel()
        by_camera = np.zeros((len(fruit), 3, cameras, 6))
        np.add.at(by_camera.swapaxes(1, 2), (marks.own, marks.camera), products[:, :, 3:9])
        coupling = (root @ np.dstack([by_camera.reshape(len(fruit), 3, -1), totals[:, :, 9]])).reshape(len(pull), -1)

        normal, push = self._smoothness(float(np.median(depth)))
        # Boxes that no still scene fits would drag the focal length anywhere, so they leave it at the usual one.
        usual = 10 + self.misfit * len(off)
        normal, push = block_diag(normal, self._zoom_information + usual), np.append(push, -usual * np.log(self.zoom))
        ends = np.searchsorted(marks.camera, np.arange(cameras + 1))
        for camera in range(cameras):
            rows, block = slice(*ends[camera : camera + 2]), [*range(6 * camera, 6 * camera + 6), -1]
            slope = slopes[rows, :, 3:].reshape(-1, 7)
            normal[np.ix_(block, block)] += slope.T @ slope
            push[block] += off[rows].ravel() @ slope
        covariance = np.linalg.inv(normal - coupling.T @ coupling)
        change = covariance @ (push - pull @ coupling)
        step = np.vecmat((pull - coupling @ change).reshape(-1, 3), root)

        sums = marks.total(np.column_stack([np.ones(len(off)), depth, depth * marks.size, self.centre[marks.camera]]))
        means = sums[:, 1:] / sums[:, :1]
        self.diameter[fruit], self.seen_from[fruit] = means[:, 1] / self.zoom, means[:, 2:]
        self.place[fruit] += step / np.maximum(1, np.linalg.norm(step, axis=1) / (means[:, 0] / 2))[:, None]
        turn, move = np.hsplit(change[:-1].reshape(-1, 6), 2)
        self.axes, self.centre = Rotation.from_rotvec(turn).as_matrix() @ self.axes, self.centre + move
        self.zoom = float(np.clip(self.zoom * np.exp(change[-1].clip(-1, 1)), *ZOOMS))
        self._zoom_information += max(1 / covariance[-1, -1] - usual - self._zoom_information, 0) / (WINDOW * ROUNDS)

    def _smoothness(self, depth: float) -> tuple[Floats, Floats]:
        """The normal equations of a camera that seldom swerves or turns. They carry it where few fruit show."""
        turns = Rotation.from_matrix(self.axes[1:] @ self.axes[:-1].mT).as_rotvec()
        path = np.hstack([np.vstack([np.zeros(3), turns.cumsum(axis=0)]), self.centre])
        spans, moves = np.diff([moment.time for moment in self.moments]), np.diff(np.eye(len(path)), axis=0)
        swerves = np.diff(moves / spans[:, None], axis=0) * np.minimum(spans[1:], spans[:-1])[:, None]
        units = np.repeat([1, depth], 3) ** -2.0
        normal = np.kron(swerves.T @ swerves, np.diag(units) / SWERVE**2)
        normal += np.kron(moves.T @ moves, np.diag(units * np.repeat([TURN**-2, 1], 3)))
        # Nothing else says where the whole scene is, so its first camera is held. The others are only damped.
        hold = np.tile(units, len(path)) * np.where(np.arange(path.size) < 6, 1e8, 25)
        return normal + np.diag(hold), -normal @ path.ravel()

    def _retire(self) -> None:
        marks = self._marks()
        off, slopes, _ = (part[marks.camera == 0] for part in self._linearise(marks))
        fruit, slope = marks.fruit[marks.own[marks.camera == 0]], slopes[:, :, :3]
        self._prior[fruit] *= PRIOR_KEPT
        self._prior_pull[fruit] *= PRIOR_KEPT
        np.add.at(self._prior, fruit, slope.mT @ slope)
        np.add.at(self._prior_pull, fruit, np.vecmat(off + np.matvec(slope, self.place[fruit]), slope))
        self.moments, self.axes, self.centre = self.moments[1:], self.axes[1:], self.centre[1:]

"""Solve a photo's pose from the fruit in it. Leaves look different from every side; a pattern of fruit does not."""

from dataclasses import astuple, dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.stereo.rays import Rows, sides_rad
from uavpipe.count.stereo.tracks import best_of_each
from uavpipe.flight.camera import Attitude, Camera, Floats
from uavpipe.survey.work import Arrays

VERSION = 1  # part of the cache key: raise it when a pose would change
MAX_BOXES, MAX_FRUIT = 150, 2000  # the best and the nearest: they bound the work
# Votes for the camera's place agree within this share of the range across the view, given a degree of gimbal error,
# and within three times that along it, given the error of a box's size.
VOTE_SHARE, DEPTH_SLACK = 0.04, 3.0
TRIALS = 12  # clusters of votes
SIZE_RATIO = 1.3  # between a box and its fruit
MISS_DIAMETERS, MISSES = 0.25, 3.0  # a ray fits within the larger: in its fruit's diameters, or in usual misses
LEAST_FITS, LEAD = 15, 2.0  # boxes that must fit, and how many times more than at any other pose; chance gives 5 to 8
MAX_TURN_DEG = 10.0  # from the tags


@dataclass(frozen=True, eq=False)
class Sought:
    """A photo at its rough pose, and N sure fruit that it may show."""

    camera: Camera
    boxes: Boxes
    reach_m: float  # how far off the position may be
    points_m: Floats  # N by 3
    diameters_m: Floats
    miss_m: float  # the usual distance of a ray from its fruit


def fruit_pose(sought: Sought) -> Arrays:
    """`resect`, as the camera's `position_m` and `angles_deg`, and its fruit's `ties_m`; or no arrays."""
    if (found := resect(sought)) is None:
        return {}
    camera, ties_m = found
    return {"position_m": camera.position_m, "angles_deg": np.array(astuple(camera.attitude)), "ties_m": ties_m}


def resect(sought: Sought) -> tuple[Camera, Floats] | None:
    """The camera and the fruit that it shows, or None if no one pose stands out."""
    camera, boxes = sought.camera, sought.boxes[np.argsort(-sought.boxes.score, kind="stable")[:MAX_BOXES]]
    if min(len(boxes), len(sought.points_m)) < LEAST_FITS:
        return None
    # All in the rough camera's own frame.
    rays, sizes_rad = camera.lens.pixel_to_ray(boxes.centre_xy), sides_rad([camera], [boxes]).max(axis=1)
    points_m = (sought.points_m - camera.position_m) @ camera.attitude.camera_to_world
    range_m = float(np.median(sought.diameters_m) / np.median(sizes_rad))
    near = np.argsort(np.linalg.norm(points_m - (0, 0, range_m), axis=1), kind="stable")[:MAX_FRUIT]
    pattern = _Pattern(rays, sizes_rad, points_m[near], sought.diameters_m[near], sought.miss_m)
    poses = [pose for pairs in pattern.clusters(range_m, sought.reach_m) if (pose := pattern.fitted(pairs, range_m))]
    if not poses:
        return None
    best = max(poses, key=lambda pose: len(pose.fruit))
    rivals = [len(pose.fruit) for pose in poses if np.isin(pose.fruit, best.fruit).mean() < 0.5]
    if len(best.fruit) < max(LEAST_FITS, LEAD * max(rivals, default=0)):
        return None
    to_world = camera.attitude.camera_to_world @ best.turn.T
    solved = Camera(camera.lens, camera.position_m - to_world @ best.shift_m, Attitude.from_matrix(to_world))
    return solved, sought.points_m[near[best.fruit]]


@dataclass(frozen=True, eq=False)
class _Pose:
    """From the rough camera's frame to the true one's."""

    turn: Floats
    shift_m: Floats
    fruit: Rows  # that boxes fit


@dataclass(frozen=True, eq=False)
class _Pattern:
    rays: Floats
    sizes_rad: Floats
    points_m: Floats
    diameters_m: Floats
    miss_m: float

    def clusters(self, range_m: float, reach_m: float) -> list[Rows]:
        """Each box, were it of each fruit, puts the camera somewhere. Gives 2 by K boxes and fruit that agree."""
        votes_m = self.points_m - self.rays[:, None] * (self.diameters_m / self.sizes_rad[:, None])[..., None]
        pairs = np.array(np.nonzero(np.linalg.norm(votes_m, axis=2) < reach_m))
        cells = votes_m[*pairs] / (VOTE_SHARE * range_m * np.array([1, 1, DEPTH_SLACK]))
        # Four staggered grids, so that some cell holds most of any cluster.
        peaks = []
        for offset in ((0, 0, 0), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)):
            corners = np.floor(cells + offset)
            _, first, counts = np.unique(corners @ (2.0**32, 2.0**16, 1), return_index=True, return_counts=True)
            peaks += [
                (-counts[n], *(corners[first[n]] + 0.5 - offset)) for n in np.argsort(-counts, kind="stable")[:TRIALS]
            ]
        return [pairs[:, (np.abs(cells - peak[1:]) < 0.8).all(axis=1)] for peak in sorted(peaks)[:TRIALS]]

    def fitted(self, pairs: Rows, range_m: float) -> _Pose | None:
        """The pose that most of some pairs agree on, improved by all the boxes that then fit."""
        (box, fruit), flat, lens = pairs, self.rays[:, :2] / self.rays[:, 2:], np.eye(3)
        within_m = np.maximum(MISS_DIAMETERS * self.diameters_m, MISSES * self.miss_m)
        if len(box) < LEAST_FITS / 2:
            return None
        tolerance = float(np.median(within_m)) / range_m
        found, turn, shift_m, _ = cv2.solvePnPRansac(
            self.points_m[fruit], flat[box], lens, None, None, None, False, 400, tolerance, flags=cv2.SOLVEPNP_AP3P
        )
        for slack in (2.0, 1.5, 1.0, 1.0):
            if not (found and np.degrees(np.linalg.norm(turn)) < MAX_TURN_DEG):
                return None
            seen_m = self.points_m @ cv2.Rodrigues(turn)[0].T + shift_m.ravel()
            ranges_m = np.linalg.norm(seen_m, axis=1)
            apart, box = KDTree(self.rays).query(seen_m / ranges_m[:, None])
            fits = apart * ranges_m < slack * within_m
            fits &= np.abs(np.log(self.sizes_rad[box] * ranges_m / self.diameters_m)) < np.log(SIZE_RATIO)
            fruit = np.flatnonzero(fits)[best_of_each(box[fits], -apart[fits])]
            if len(fruit) < 4:
                return None
            turn, shift_m = cv2.solvePnPRefineLM(
                self.points_m[fruit], flat[box[fruit]], lens, np.zeros(4), turn, shift_m
            )
        return _Pose(np.asarray(cv2.Rodrigues(turn)[0], np.float64), np.asarray(shift_m, np.float64).ravel(), fruit)

"""What two photos say of each other: the spots that both show, and how the camera turned and moved between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.features import alike
from uavpipe.survey.poses.priors import Ints, Mask, Priors
from uavpipe.survey.work import Arrays

MIN_MATCHES = 14  # five fit any two cameras, and chance adds a few
MAX_MATCHES = 400
TOLERANCE = 0.0035  # of the long side: room for wind, and for a lens known only from its tags
TRIALS = 200  # of RANSAC: enough where half of the matches are right
FLAT_SHARE = 0.7  # if one plane holds this share of the matches, a second pair of cameras may fit them as well
MAX_TILT_MISS_RAD = np.radians(15.0)  # between the turn that the pixels show and the gimbal's


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of photos, and their matches. Photos are rows of some `Priors`."""

    photos: Ints  # L by 2
    turn: Floats  # L by 3 by 3, from the second camera's frame to the first's
    step: Floats  # L by 3 from the first camera to the second, in the first's frame and in ranges to its subject
    link: Ints  # for each of M matches
    spots: NDArray[np.uint16]  # M by 2: numbers that mean the same in all of a photo's links
    pixels_xy: NDArray[np.float32]  # M by 2 by 2

    def __len__(self) -> int:
        return len(self.photos)

    @classmethod
    def joined(cls, parts: Sequence[Links]) -> Links:
        starts = np.cumsum([0, *map(len, parts)])
        shifted = [NO_LINKS, *(replace(part, link=part.link + n) for part, n in zip(parts, starts, strict=False))]
        return cls(*(np.concatenate([getattr(part, field.name) for part in shifted]) for field in fields(cls)))

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.link, minlength=len(self))

    def where(self, wanted: Mask) -> Links:
        kept = self.with_matches(wanted[self.link])
        link = (np.cumsum(wanted) - 1)[kept.link]
        return replace(kept, photos=self.photos[wanted], turn=self.turn[wanted], step=self.step[wanted], link=link)

    def with_matches(self, wanted: Mask) -> Links:
        return replace(self, link=self.link[wanted], spots=self.spots[wanted], pixels_xy=self.pixels_xy[wanted])


NO_LINKS = Links(
    np.empty((0, 2), np.intp),
    np.empty((0, 3, 3)),
    np.empty((0, 3)),
    np.empty(0, np.intp),
    np.empty((0, 2), np.uint16),
    np.empty((0, 2, 2), np.float32),
)


def pose_links(task: tuple[Priors, Sequence[Arrays], Ints]) -> Arrays:
    """From photos, their features and N by 2 rows to compare: the `Links` found, between the photos' flight numbers."""
    priors, features, pairs = task
    found = [_link(priors.take(pair), features[pair[0]], features[pair[1]]) for pair in pairs]
    return vars(Links.joined(found))


def _link(pair: Priors, first: Arrays, second: Arrays) -> Links:
    rows = alike(first, second)[:MAX_MATCHES]
    if len(rows) < MIN_MATCHES:
        return NO_LINKS
    pixels = np.column_stack([first["places"][rows[:, 0]], second["places"][rows[:, 1]]]) * pair.long_px
    pixels_xy = np.stack([pixels.real, pixels.imag], axis=2).astype(np.float32)
    spots = np.column_stack([first["spots"][rows[:, 0]], second["spots"][rows[:, 1]]])
    return link_matches(pair, spots, pixels_xy)


def link_matches(pair: Priors, spots: NDArray[np.uint16], pixels_xy: NDArray[np.float32]) -> Links:
    """The one link that a pair's matches support, or none."""
    a, b = (lens.pixel_to_ray(pixels_xy[:, side]) for side, lens in enumerate(pair.lenses))
    tolerance_rad = TOLERANCE * float(np.max(pair.long_px / pair.focal_px))
    from uavpipe.survey.colmap_library import pycolmap

    options = pycolmap.RANSACOptions(
        max_error=tolerance_rad, confidence=0.99, min_num_trials=20, max_num_trials=TRIALS, random_seed=0
    )
    pinhole = pycolmap.Camera(model="SIMPLE_PINHOLE", width=1, height=1, params=[1.0, 0.0, 0.0])
    found = pycolmap.estimate_relative_pose(pinhole, _flat(b), pinhole, _flat(a), options)
    if found is None or found["num_inliers"] < MIN_MATCHES:
        return NO_LINKS
    fits = np.asarray(found["inlier_mask"], bool)
    a, b = a[fits], b[fits]
    turn = _turn(pair, a, b, found["cam2_from_cam1"].rotation.matrix(), tolerance_rad)
    if _tilt_miss_rad(pair, turn) > MAX_TILT_MISS_RAD:
        return NO_LINKS
    step = step_between(a, b @ turn.T)
    return Links(pair.number[None], turn[None], step[None], np.zeros(len(a), np.intp), spots[fits], pixels_xy[fits])


def best_rotation(targets: Floats, sources: Floats) -> Floats:
    """The rotation that takes N by 3 sources nearest to their targets. Lengths act as weights."""
    left, _, right = np.linalg.svd(targets.T @ sources)
    return np.asarray(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)


def step_between(a: Floats, b: Floats) -> Floats:
    """From two cameras' rays to the same points, in one frame: the way between the cameras, in ranges of the first."""
    normals = np.cross(a, b)
    direction = np.linalg.eigh(normals.T @ normals)[1][:, 0]
    # By the sine rule, this is the baseline over the range; the sign says which way along `direction` it lies.
    across = np.cross(direction, b)
    return np.asarray(direction * np.median((normals * across).sum(axis=1) / ((across**2).sum(axis=1) + 1e-12)))


def _turn(pair: Priors, a: Floats, b: Floats, essential_turn: Floats, tolerance_rad: float) -> Floats:
    """The essential matrix does not settle the turn of a camera that hovers, or of one that sees only flat ground."""
    on_the_spot = best_rotation(a, b)
    if np.median(np.linalg.norm(a - b @ on_the_spot.T, axis=1)) < tolerance_rad / 4:
        return on_the_spot
    plane, on_plane = cv2.findHomography(_flat(b), _flat(a), cv2.RANSAC, tolerance_rad, maxIters=30)
    if plane is None or on_plane.mean() < FLAT_SHARE:
        return essential_turn
    _, turns, _, normals = cv2.decomposeHomographyMat(plane, np.eye(3))
    in_front = [
        (turn, normal) for turn, normal in zip(turns, normals, strict=True) if np.mean(b @ normal > 0) > FLAT_SHARE
    ]
    if pair.aimed.all() or not in_front:
        turn = min(
            [essential_turn, *(turn for turn, _ in in_front)],
            key=lambda turn: _tilt_miss_rad(pair, np.asarray(turn, float)),
        )
    else:  # cameras of one flight mostly lean alike towards the ground
        turn, _ = min(in_front, key=lambda found: float(np.linalg.norm(found[0] @ found[1] - found[1])))
    return np.asarray(turn, float)


def _tilt_miss_rad(pair: Priors, turn: Floats) -> float:
    """How far apart the turn leaves the two gimbals' verticals; 0 if they are not known."""
    up_first, up_second = pair.rotation[:, 2]
    return float(np.linalg.norm(up_first - turn @ up_second)) if pair.aimed.all() else 0.0


def _flat(rays: Floats) -> Floats:
    return np.asarray(rays[:, :2] / rays[:, 2:])

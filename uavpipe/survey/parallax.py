"""What two overlapping photos say about each other: how far away things are, and whether a yaw tag is reversed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats, Lens
from uavpipe.survey.frame import Shot

FEATURES = 1000  # on foliage, and as many off it
RATIO_TEST = 0.8
EPIPOLAR_TOLERANCE = 0.005  # of the picture's long side: room for wind and a lens known only from its tags
MIN_MATCHES = 15  # five fit any pair of cameras
MAX_MATCHES = 60  # on foliage, and off it: ample for a median, and small enough to keep for every photo
# Plain GPS wanders by 0.1 to 0.3 m from one photo to the next, and RTK by 0.02 m: baselines must be several times that.
GOOD_BASELINE_M = {False: 1.5, True: 0.4}  # by whether the photos are RTK
MAX_MISS = 0.35  # of the baseline: rays of one point pass this close when the tags are some degrees off
MIN_PARALLAX_RAD = 0.05  # a gimbal's tilt is good to about 0.01 rad
MIN_AGREEMENT = 0.7  # share of the matches that must meet in front of both cameras
NADIR_PITCH_DEG = -80.0  # reversed yaw tags occur on photos that look straight down


@dataclass(frozen=True, eq=False)
class Features:
    pixels_xy: Floats  # in the full-size photo
    descriptors: NDArray[np.uint8]
    on_foliage: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Tie:
    """Points that two shots share, measured with the yaws that explain them."""

    names: tuple[str, str]
    turned: tuple[bool, bool]  # whether each shot's yaw had to be reversed
    weight: float  # the baseline, in good baselines: under 1, GPS error alone might reverse the direction of travel
    offsets_m: tuple[Floats, Floats]  # N by 3 from each camera to the points, in the world frame
    on_foliage: NDArray[np.bool_]


def find_features(image_rgb: NDArray[np.uint8], foliage: NDArray[np.bool_], width: int, height: int) -> Features:
    """Features of a reduced picture of a `width` by `height` photo. `foliage` is a mask of it at any size."""
    grey = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY)
    leaves = cv2.resize(foliage * np.uint8(255), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    finder = cv2.ORB.create(FEATURES, nlevels=4, edgeThreshold=16, fastThreshold=8)
    # Leaves and ground are searched apart, or the stronger corners of one would take all the places.
    points, descriptors = finder.compute(grey, [*finder.detect(grey, leaves), *finder.detect(grey, 255 - leaves)])
    found_xy = np.array([point.pt for point in points]).reshape(-1, 2) + 0.5
    column, row = found_xy.astype(int).T
    table = np.asarray(descriptors if points else np.empty((0, 32)), np.uint8)
    return Features(found_xy * (width, height) / grey.shape[::-1], table, leaves[row, column] > 0)


def baseline(first: Shot, second: Shot) -> Floats:
    """From one camera to the other, in metres."""
    return np.append((second.camera.position_m - first.camera.position_m)[:2], first.rise_to(second))


def stride(shots: Sequence[Shot]) -> int:
    """How many photos apart partners are. Chosen pair by pair, it would favour steps that GPS error lengthened."""
    steps_m = [float(np.linalg.norm(baseline(*pair))) for pair in pairwise(shots)]
    wanted_m = GOOD_BASELINE_M[all(shot.photo.rtk for shot in shots)]
    return int(np.ceil(wanted_m / max(float(np.median(steps_m or [wanted_m])), 0.01)))


def far_enough_apart(first: Shot, second: Shot) -> bool:
    """False for photos from one spot."""
    return _weight(first, second) >= 0.5


def _weight(first: Shot, second: Shot) -> float:
    return float(np.linalg.norm(baseline(first, second))) / GOOD_BASELINE_M[first.photo.rtk and second.photo.rtk]


def tie(first: Shot, second: Shot, features: tuple[Features, Features]) -> Tie | None:
    """None if the photos share too little, or if no yaws make their rays meet."""
    rows_a, rows_b = _match(*features, (first.camera.lens, second.camera.lens))
    if len(rows_a) < MIN_MATCHES:
        return None
    step_m = baseline(first, second)
    options = [[False, True] if s.camera.attitude.pitch_deg <= NADIR_PITCH_DEG else [False] for s in (first, second)]
    for turn_a, turn_b in product(*options):
        rays_a = (first.turned() if turn_a else first).camera.pixel_to_ray(features[0].pixels_xy[rows_a])
        rays_b = (second.turned() if turn_b else second).camera.pixel_to_ray(features[1].pixels_xy[rows_b])
        to_a, to_b, meet = _intersect(rays_a, rays_b, step_m)
        if meet.mean() >= MIN_AGREEMENT:
            names, offsets_m = (first.photo.name, second.photo.name), (to_a[meet], to_b[meet])
            on_foliage = (features[0].on_foliage[rows_a] & features[1].on_foliage[rows_b])[meet]
            return Tie(names, (turn_a, turn_b), _weight(first, second), offsets_m, on_foliage)
    return None


def reversed_yaws(ties: Sequence[Tie]) -> set[str]:
    """The photos whose pixels, by the weight of their ties, face away from their yaw tags."""
    votes: dict[str, float] = {}
    for pair in ties:
        for name, turned in zip(pair.names, pair.turned, strict=True):
            votes[name] = votes.get(name, 0.0) + (pair.weight if turned else -pair.weight)
    return {name for name, vote in votes.items() if vote >= 1}


def _match(first: Features, second: Features, lenses: tuple[Lens, Lens]) -> NDArray[np.intp]:
    """2 by N rows of the features that look alike and fit one pair of cameras."""
    none = np.empty((2, 0), np.intp)
    if min(len(first.pixels_xy), len(second.pixels_xy)) < MIN_MATCHES:
        return none
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first.descriptors, second.descriptors, k=2)
    rows = np.array([(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < RATIO_TEST * b.distance], np.intp)
    rows = rows[np.unique(rows.reshape(-1, 2)[:, 1], return_index=True)[1]]  # each feature once
    if len(rows) < MIN_MATCHES:
        return none
    a, b = lenses[0].pixel_to_ray(first.pixels_xy[rows[:, 0]]), lenses[1].pixel_to_ray(second.pixels_xy[rows[:, 1]])
    tolerance = EPIPOLAR_TOLERANCE * max(lenses[0].width, lenses[0].height) / lenses[0].focal_px
    # Not the fundamental matrix, which flat ground leaves undetermined: it would then reject the crowns.
    try:
        flat_a, flat_b = a[:, :2] / a[:, 2:], b[:, :2] / b[:, 2:]
        _, fits = cv2.findEssentialMat(flat_a, flat_b, np.eye(3), cv2.RANSAC, 0.99, tolerance, 200)
    except cv2.error:  # its five-point solver raises on some degenerate samples
        return none
    if fits is None:
        return none
    rows = rows[fits.ravel() > 0]
    kinds = [rows[first.on_foliage[rows[:, 0]] == leaves] for leaves in (True, False)]
    return np.vstack([kind[:: len(kind) // MAX_MATCHES + 1] for kind in kinds]).T


def _intersect(rays_a: Floats, rays_b: Floats, step_m: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Each ray's closest approach to its partner, and whether the two meet there."""
    cosine = (rays_a * rays_b).sum(axis=1)
    sine2 = np.maximum(1 - cosine**2, 1e-12)
    along_a, along_b = rays_a @ step_m, rays_b @ step_m
    range_a, range_b = (along_a - cosine * along_b) / sine2, (cosine * along_a - along_b) / sine2
    to_a, to_b = rays_a * range_a[:, None], rays_b * range_b[:, None]
    close = np.linalg.norm(to_a - to_b - step_m, axis=1) < MAX_MISS * np.linalg.norm(step_m)
    return to_a, to_b, close & (range_a > 0) & (range_b > 0) & (sine2 > MIN_PARALLAX_RAD**2)

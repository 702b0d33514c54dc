"""Boxes as rays: where each points, how large it looks, and how far along it the fruit may be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera, Floats
from uavpipe.survey.canopy.surface import Surface

Rows = NDArray[np.intp]

OBLONG_MISS = 1.5  # a box half as wide as it is long is 1 + 1.5 / 2 times as far from its fruit's middle
NEIGHBOURS = 8  # boxes around a box that tell how crowded the picture is there, and how near the canopy
# In the photo's own ranges: rays are followed from the first to the second, in steps of 2%.
STEPS = np.geomspace(0.25, 3.0, 126)
NEAR_SHARE = 0.8  # of the range at which the rays around enter the canopy: shoots stand out of it
FAR_SHARE = 2.0  # of the same: fruit shows through gaps from the far side of a crown
BACKGROUND_RANGES = 5.0  # the farthest that a small box is looked for
BELOW_GROUND = 1.08  # of the range to the ground, which is not known exactly


@dataclass(frozen=True, eq=False)
class Rays:
    """N boxes of some photos, in the order of the photos."""

    cameras: Sequence[Camera]
    photo: Rows  # index into `cameras`
    direction: Floats  # N by 3, unit
    size_rad: Floats  # of the longer side: a half-hidden fruit still shows its diameter there
    looseness: Floats  # its error in place and size, against that of a good box
    score: Floats
    crowding: Floats  # boxes a steradian around it
    entry_m: Floats  # the range at which it meets the canopy or the ground; NaN if it meets neither
    near_m: Floats
    far_m: Floats

    def __len__(self) -> int:
        return len(self.photo)

    def __getitem__(self, rows: Rows) -> Rays:
        """`rows` are ascending. The cameras that have none of them are left out."""
        columns = {field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]}
        photos, columns["photo"] = np.unique(columns["photo"], return_inverse=True)
        return replace(self, cameras=[self.cameras[photo] for photo in photos], **columns)

    @cached_property
    def positions_m(self) -> Floats:
        """P by 3, of the cameras."""
        return np.array([camera.position_m for camera in self.cameras]).reshape(-1, 3)

    def at(self, ranges_m: Floats, rows: Rows | slice = slice(None)) -> Floats:
        """The point at a range along each ray, or along each of `rows`."""
        return np.asarray(self.positions_m[self.photo[rows]] + self.direction[rows] * ranges_m[:, None])

    def by_photo(self, rows: Rows) -> list[Rows]:
        """Ascending `rows`, split into a part for each camera."""
        return np.split(rows, np.searchsorted(self.photo[rows], np.arange(1, len(self.cameras))))


def cast_rays(cameras: Sequence[Camera], boxes: Sequence[Boxes], ranges_m: Floats, surface: Surface) -> Rays:
    """A ray for every box of at least one photo. `ranges_m` is each photo's usual distance from what it shows."""
    short_rad, size_rad = np.sort(sides_rad(cameras, boxes)).T
    photo = np.repeat(np.arange(len(cameras)), [len(fruit) for fruit in boxes])
    # Filled in place, since there may be millions.
    direction, places, start = np.empty((len(photo), 3)), np.empty((5, len(photo))), 0
    for camera, fruit, range_m in zip(cameras, boxes, ranges_m, strict=True):
        rows = slice(start, start := start + len(fruit))
        direction[rows] = camera.pixel_to_ray(fruit.centre_xy)
        places[:, rows] = _place(camera, direction[rows], range_m, surface)
    crowding, entry_m, near_m, far_m, ground_m = places
    # A small box may be of a tree behind the one that its ray meets first.
    by_size_m = np.median(np.fmin(entry_m, far_m) * size_rad) / size_rad
    far_m[:] = np.maximum(far_m, np.minimum(FAR_SHARE * by_size_m, BACKGROUND_RANGES * ranges_m[photo]))
    far_m[:] = np.fmin(far_m, BELOW_GROUND * ground_m)
    return Rays(
        cameras,
        photo,
        direction,
        size_rad,
        1 + OBLONG_MISS * (1 - short_rad / size_rad),
        np.concatenate([fruit.score for fruit in boxes]).astype(np.float64),
        crowding,
        entry_m,
        near_m,
        far_m,
    )


def sides_rad(cameras: Sequence[Camera], boxes: Sequence[Boxes]) -> Floats:
    """N by 2: the angle across a ball that each side of its box implies.

    Towards the edge of a wide picture a ball is drawn out, by up to a third. Some detectors' boxes follow that and
    some stay square, so the flight's own boxes say how much to undo.
    """
    middles, sides = [], []
    for camera, fruit in zip(cameras, boxes, strict=True):
        corners = camera.lens.pixel_to_ray(fruit.xyxy[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 2))
        flat = (corners[:, :2] / corners[:, 2:]).reshape(-1, 4, 2)
        middles.append(flat.mean(axis=1))
        sides.append(np.column_stack([flat[:, :, 0] @ (-1, 1, -1, 1), flat[:, :, 1] @ (-1, -1, 1, 1)]) / 2)
    middle, side = np.vstack(middles), np.abs(np.vstack(sides)).clip(1e-9)
    drawn_out = np.log1p(middle**2) / 2
    expected, found = drawn_out @ (1, -1), np.log(side) @ (1, -1)
    expected -= expected.sum() / max(len(expected), 1)
    followed = np.clip(expected @ found / max(expected @ expected, 1e-9), 0, 1)
    return np.asarray(side * np.exp(-followed * drawn_out) / np.sqrt(1 + (middle**2).sum(axis=1, keepdims=True)))


def _place(camera: Camera, directions: Floats, range_m: float, surface: Surface) -> Floats:
    """5 by N for one photo: crowding, and the ranges of entry, near, far and the ground."""
    count = len(directions)
    if not count:
        return np.empty((5, 0))
    steps_m = range_m * STEPS
    along = (camera.position_m + directions[:, None] * steps_m[:, None]).reshape(-1, 3)

    def first_below(heights_m: Floats) -> Floats:
        below = (along[:, 2] < heights_m).reshape(count, -1)
        return np.where(below.any(axis=1), steps_m[below.argmax(axis=1)], np.nan)

    entry_m, ground_m = first_below(surface.top_m(along[:, :2])), first_below(surface.ground_m(along[:, :2]))
    apart, around = KDTree(directions).query(directions, k=range(1, min(NEIGHBOURS + 1, count) + 1))
    lens = camera.lens
    evenly = count * lens.focal_px**2 / (lens.width * lens.height)
    crowding = NEIGHBOURS / (np.pi * apart[:, -1].clip(1e-3) ** 2) if count > NEIGHBOURS else np.full(count, evenly)
    guess_m = np.nan_to_num(entry_m, nan=range_m)
    far_m = FAR_SHARE * np.maximum(guess_m, np.median(guess_m[around], axis=1))
    return np.array([crowding, entry_m, NEAR_SHARE * guess_m[around].min(axis=1), far_m, ground_m])

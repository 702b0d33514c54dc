"""The one pass over the pixels: each photo is decoded small, for its crowns and its ties to the next photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.errors import PhotoError
from uavpipe.flight.pixels import read_rgb
from uavpipe.survey.foliage import Mask, Outline, crown_outlines, foliage_mask
from uavpipe.survey.frame import Shot
from uavpipe.survey.parallax import Features, Tie, far_enough_apart, find_features, stride, tie
from uavpipe.survey.work import Arrays, Key, Work, camera_key, digest

VERSION = 1  # part of the cache key: raise it when outlines or ties would change
ACTIVITY = "Outlining crowns"
PICTURE_PX = 640  # the long side at which a photo that shows fruit still shows leaves
HIGH_PICTURE_PX = 1280  # for a photo too high to show fruit, whose crowns are small
PHOTOS_A_TASK = 12  # a task also decodes the photo after its last, so longer ones waste less
LOOK_AHEAD = 4  # photos searched for a partner that is far enough away
# Foliage of a greater radius, running off the picture, is closed canopy and not one crown.
WIDEST_CROWN_M = 5.0
WIDEST_CROWN_FRUIT = 100.0  # the same in fruit diameters, where the photo has fruit to measure by


@dataclass(frozen=True, eq=False)
class Looks:
    """What the pixels show, by photo name."""

    outlines: dict[str, list[Outline]] = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # with the reason

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        """From the result of `arrays`."""
        looks = cls({name: [] for name in arrays["photos"].tolist()})
        for name, *outline in zip(arrays["outlined"].tolist(), arrays["pixels_xy"], arrays["on_edge"], strict=True):
            looks.outlines[name].append(Outline(*outline))
        for number, (a, b) in enumerate(arrays["names"].tolist()):
            rows, (turn_a, turn_b) = arrays["tie"] == number, arrays["turned"][number].tolist()
            offsets_m, weight = (arrays["first_m"][rows], arrays["second_m"][rows]), float(arrays["weight"][number])
            looks.ties.append(Tie((a, b), (turn_a, turn_b), weight, offsets_m, arrays["on_foliage"][rows]))
        return looks

    def arrays(self) -> Arrays:
        """All but `unreadable`."""
        outlines = [outline for own in self.outlines.values() for outline in own]
        return {
            "photos": np.array(list(self.outlines), str),
            "outlined": np.array([name for name, own in self.outlines.items() for _ in own], str),
            "pixels_xy": np.array([outline.pixels_xy for outline in outlines]),
            "on_edge": np.array([outline.on_edge for outline in outlines]),
            "names": np.array([pair.names for pair in self.ties], str),
            "turned": np.array([pair.turned for pair in self.ties]),
            "weight": np.array([pair.weight for pair in self.ties]),
            "tie": np.array([number for number, pair in enumerate(self.ties) for _ in pair.on_foliage]),
            "first_m": np.vstack([np.empty((0, 3)), *(pair.offsets_m[0] for pair in self.ties)]),
            "second_m": np.vstack([np.empty((0, 3)), *(pair.offsets_m[1] for pair in self.ties)]),
            "on_foliage": np.concatenate([np.empty(0, bool), *(pair.on_foliage for pair in self.ties)]),
        }


@dataclass(frozen=True, eq=False)
class _Run:
    """Consecutive shots: the first PHOTOS_A_TASK are the task's own, and the rest are only partners."""

    shots: Sequence[Shot]
    boxes: dict[str, Boxes]
    fatal: dict[str, str] = field(default_factory=dict)  # photos that must not be opened, with the reason

    @classmethod
    def of(cls, shots: Sequence[Shot], boxes: Mapping[str, Boxes]) -> Self:
        return cls(shots, {s.photo.name: boxes[s.photo.name] for s in shots if s.photo.name in boxes})

    @property
    def key(self) -> Key:
        photos = [(s.photo.name, s.photo.digest, s.photo.height_m, s.photo.altitude_m, s.photo.rtk) for s in self.shots]
        boxes = [(name, digest(fruit.xyxy)) for name, fruit in self.boxes.items()]
        return VERSION, photos, [camera_key(shot.camera) for shot in self.shots], boxes


def look_at(shots: Sequence[Shot], boxes: Mapping[str, Boxes], work: Work) -> Looks:
    """`shots` are in the order flown."""
    stretches = [shots[start : start + PHOTOS_A_TASK + LOOK_AHEAD] for start in range(0, len(shots), PHOTOS_A_TASK)]
    runs = [_Run.of(stretch, boxes) for stretch in stretches]
    looks = Looks()
    results = work.cached(ACTIVITY, _crown_outlines, [run.key for run in runs], runs.__getitem__)
    for run, outcome in zip(runs, results, strict=True):
        part = _salvage(run, work) if isinstance(outcome, PhotoError) else Looks.of(outcome)
        looks.outlines.update(part.outlines)
        looks.ties.extend(part.ties)
        looks.unreadable.update(part.unreadable)
    return looks


def _salvage(run: _Run, work: Work) -> Looks:
    """Find the photos that cannot be read, or kill their worker, by opening each alone, and do without them."""
    names = [shot.photo.name for shot in run.shots]
    alone = work.map(ACTIVITY, _look_along, [_Run.of([shot], run.boxes) for shot in run.shots])
    fatal = {name: str(part) for name, part in zip(names, alone, strict=True) if isinstance(part, PhotoError)}
    (part,) = work.map(ACTIVITY, _look_along, [replace(run, fatal=fatal)])
    return Looks(unreadable=dict.fromkeys(names[:PHOTOS_A_TASK], str(part))) if isinstance(part, PhotoError) else part


def _crown_outlines(run: _Run) -> Arrays:
    return _look_along(run).arrays()


def _look_along(run: _Run) -> Looks:
    looks = Looks(unreadable=dict(run.fatal))

    @cache
    def opened(shot: Shot) -> tuple[NDArray[np.uint8], Mask, Features] | None:
        photo, fruit = shot.photo, run.boxes.get(shot.photo.name)
        if photo.name in run.fatal:
            return None
        long_px = HIGH_PICTURE_PX if fruit is None else PICTURE_PX
        image_rgb = read_rgb(photo.path, min(long_px / max(photo.width, photo.height), 1.0))
        scale = image_rgb.shape[1] / photo.width
        mask = foliage_mask(image_rgb, (fruit or Boxes.of()).scaled(scale, scale), _widest_px(shot, fruit) * scale)
        return image_rgb, mask, find_features(image_rgb, mask, photo.width, photo.height)

    apart = min(stride(run.shots), LOOK_AHEAD)
    for index, shot in enumerate(run.shots[:PHOTOS_A_TASK]):
        if (own := opened(shot)) is None:
            continue
        image_rgb, mask, features = own
        scale_xy = np.array(image_rgb.shape[1::-1]) / (shot.photo.width, shot.photo.height)
        outlines = crown_outlines(image_rgb, mask, _widest_px(shot, run.boxes.get(shot.photo.name)) * scale_xy[0])
        looks.outlines[shot.photo.name] = [replace(o, pixels_xy=o.pixels_xy / scale_xy) for o in outlines]
        later = run.shots[index + apart : index + 1 + LOOK_AHEAD]
        partner = next((other for other in later if far_enough_apart(shot, other)), None)
        if partner and (other := opened(partner)) and (pair := tie(shot, partner, (features, other[2]))):
            looks.ties.append(pair)
    return looks


def _widest_px(shot: Shot, fruit: Boxes | None) -> float:
    if fruit is None and (shot.photo.height_m or 0) > WIDEST_CROWN_M:
        return shot.camera.lens.focal_px * WIDEST_CROWN_M / (shot.photo.height_m or 1)
    return WIDEST_CROWN_FRUIT * float(np.median(fruit.size_px)) if fruit else np.inf

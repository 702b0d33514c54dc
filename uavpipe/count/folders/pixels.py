"""The passes over the pixels of close-ups, as cached tasks: each photo's subject, and the turns between photos."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.count.folders.subject import Subject, find_subject
from uavpipe.errors import PhotoError
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import read_rgb
from uavpipe.survey.foliage import foliage_mask
from uavpipe.survey.frame import Placement
from uavpipe.survey.looks import PICTURE_PX
from uavpipe.survey.poses.features import pose_features
from uavpipe.survey.poses.links import NO_LINKS, Links, pose_links
from uavpipe.survey.poses.priors import lens_of, read_priors
from uavpipe.survey.poses.stages import FEATURES_VERSION, LINKS_VERSION, NO_FEATURES
from uavpipe.survey.work import Arrays, Key, Task, Work, cached_together, digest

VERSION, TURNS_VERSION = 4, 1  # parts of the cache keys: raise one when a subject, or the turns, would change
ALL_PAIRS = 8  # photos, up to which each is compared with every other. More are a lap, whose neighbours overlap
AHEAD = 2  # photos of a lap that each is compared with


def find_subjects(
    photos: Sequence[Photo], boxes: Mapping[str, Boxes], work: Work
) -> tuple[dict[str, Subject], dict[str, str]]:
    """By photo name: its subject, or else why it could not be decoded."""
    items = [(photo, boxes.get(photo.name, Boxes.of())) for photo in photos]
    keys: list[Key] = [(VERSION, photo.digest, astuple(lens_of(photo)), digest(own.xyxy)) for photo, own in items]
    results = work.cached("Finding each photo's tree", _close_up_subject, keys, items.__getitem__)
    subjects, unreadable = {}, {}
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, PhotoError):
            unreadable[photo.name] = str(result)
        else:
            values: list[Any] = [result[field.name][()] for field in fields(Subject)]
            subjects[photo.name] = Subject(*values)
    return subjects, unreadable


def _close_up_subject(item: tuple[Photo, Boxes]) -> Arrays:
    photo, boxes = item
    image_rgb = read_rgb(photo.path, min(PICTURE_PX / max(photo.width, photo.height), 1.0))
    subject = find_subject(foliage_mask(image_rgb, Boxes.of(), np.inf), boxes, lens_of(photo))
    return {name: np.asarray(value) for name, value in vars(subject).items()}


def find_turns(folders: Sequence[Sequence[Photo]], work: Work) -> list[Links]:
    """For each folder, the pairs of its photos whose leaves match. None are sought where the gimbal tells the turns."""
    wanted = [own if len(own) > 1 and not all(photo.attitude for photo in own) else [] for own in folders]
    features = cached_together(work, "Finding features", pose_features, [_feature_tasks(own) for own in wanted])

    def item(number: int) -> tuple[Sequence[Photo], list[Arrays]]:
        return wanted[number], [NO_FEATURES if isinstance(each, PhotoError) else each for each in features[number]]

    def key(number: int) -> Key:
        """A photo that failed this time may not the next, so it counts as another."""
        found = zip(_feature_tasks(wanted[number]), features[number], strict=True)
        return TURNS_VERSION, LINKS_VERSION, [None if isinstance(each, PhotoError) else own for (own, _), each in found]

    tasks: list[list[Task[tuple[Sequence[Photo], list[Arrays]]]]] = [
        [(key(number), partial(item, number))] if own else [] for number, own in enumerate(wanted)
    ]
    results = cached_together(work, "Comparing each tree's photos", _close_up_turns, tasks)
    return [Links(**own[0]) if len(own) and isinstance(own[0], dict) else NO_LINKS for own in results]


def _feature_tasks(photos: Sequence[Photo]) -> list[Task[tuple[Path, int, int, bool, bool]]]:
    """Keyed as in pose solving, which may want the same."""
    way = len(photos) > ALL_PAIRS, True

    def item(photo: Photo) -> tuple[Path, int, int, bool, bool]:
        return photo.path, photo.width, photo.height, *way

    return [((FEATURES_VERSION, photo.digest, *way), partial(item, photo)) for photo in photos]


def _close_up_turns(item: tuple[Sequence[Photo], list[Arrays]]) -> Arrays:
    photos, features = item
    names, count = [photo.name for photo in photos], len(photos)
    nowhere = Placement(None, dict.fromkeys(names, np.zeros(3)), [], {}, dict.fromkeys(names, 0))
    pairs = [
        (a, b) for a, b in combinations(range(count), 2) if count <= ALL_PAIRS or min(b - a, count - b + a) <= AHEAD
    ]
    return pose_links((read_priors(photos, nowhere, {}), features, np.array(pairs)))

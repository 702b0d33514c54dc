"""Finding the boxes of keyframes among those that another tool gave for every frame of a video."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.mot import read_mot
from uavpipe.count.tracking.sightings import Sightings
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight, VideoFile
from uavpipe.flight.photo import Photo

NUMBERED = re.compile(r"(.+)_(\d{1,9})\.txt")  # as ultralytics names a frame's file
MOST_OUTSIDE = 0.1  # of the boxes: a tracker carries a few past the edge


def stems_of(video: VideoFile, flight: Flight) -> list[str]:
    """What a video's files may be called, in small letters: with its folders, or without where that tells it."""
    paths = [PurePosixPath(other.name.casefold()).with_suffix("") for other in flight.videos]
    own = PurePosixPath(video.name.casefold()).with_suffix("")
    uses = Counter([*map(str, paths), *(path.name for path in paths if path.name != str(path))])
    return [stem for stem in (str(own), own.name) if uses[stem] == 1]


def frame_files(files: Mapping[str, Path], flight: Flight) -> dict[str, Path | None]:
    """By keyframe, for the videos that have numbered YOLO files. ultralytics writes none for a frame with no boxes.

    `files` go by their paths in small letters.
    """
    by_stem: dict[str, dict[int, Path]] = defaultdict(dict)
    for name, path in files.items():
        if found := NUMBERED.fullmatch(name):
            by_stem[found[1]][int(found[2])] = path
    paths: dict[str, Path | None] = {}
    for video in flight.videos:
        if own := next((by_stem[stem] for stem in stems_of(video, flight) if stem in by_stem), None):
            from_one = {number + (0 in own): path for number, path in own.items()}
            _check_frames(next(iter(own.values())).parent, from_one, video.name, video.frames)
            paths |= {photo.name: from_one.get(number) for number, photo in _keyframes(flight, [video]).items()}
    return paths


def mot_files(path: Path, files: Mapping[str, Path], flight: Flight) -> dict[Path, list[VideoFile]]:
    """The videos that each file of MOT text is of: one recording, or in a folder, the video of that name."""
    if path.is_dir():
        named = [(video, f"{stem}.txt") for video in flight.videos for stem in stems_of(video, flight)]
        return {files[name]: [video] for video, name in named if name in files}
    if len({video.recording for video in flight.videos}) > 1:
        raise InputError(
            f"{path}: MOT text is of one video, and the flight has several; give --detections a folder with one file "
            "for each, named after it"
        )
    return {path: flight.videos}


def mot_boxes(
    files: Mapping[Path, list[VideoFile]], flight: Flight
) -> tuple[dict[str, Boxes], tuple[str, ...], list[str]]:
    """The boxes of each keyframe, the names of their classes, and notes."""
    texts = {path: read_mot(path) for path in files}
    first_class = min(text.first_class for text in texts.values())
    boxes, most = {}, 0
    for path, text in texts.items():
        videos, keyframes, every = files[path], _keyframes(flight, files[path]), text.from_one()
        rows = dict(every.by_frame())
        _check_frames(path, rows, videos[0].name, sum(video.frames for video in videos))
        classes = every.boxes.class_id + (text.first_class - first_class)
        most = max(most, int(classes.max(initial=0)))
        renumbered = Boxes.of(every.boxes.xyxy, every.boxes.score, classes)
        for photo in list(keyframes.values())[:1]:
            _check_size(path, every, photo)
        for number, photo in keyframes.items():
            boxes[photo.name] = renumbered[rows.get(number, slice(0))].clipped(photo.width, photo.height)
    names = tuple(f"class_{first_class + index}" for index in range(most + 1)) if most else ("fruit",)
    return boxes, names, [note for text in texts.values() for note in text.notes]


def _keyframes(flight: Flight, videos: list[VideoFile]) -> dict[int, Photo]:
    """By their numbers, which run through the videos."""
    before = {video.name: video.frames_before - videos[0].frames_before for video in videos}
    return {before[p.filmed.video] + p.filmed.number: p for p in flight.photos if p.filmed and p.filmed.video in before}


def _check_frames(source: Path, numbers: Collection[int], video: str, frames: int) -> None:
    """A frame without boxes is taken to show no fruit, which would be wrong of one that was never searched."""
    if (last := max(numbers, default=0)) > frames:
        raise InputError(
            f"{source}: it has boxes in frame {last:,}, and {video} has {frames:,}; give this video's boxes"
        )
    if len(numbers) > 2 and (step := np.median(np.diff(sorted(numbers)))) >= 2:
        raise InputError(
            f"{source}: only one frame in {step:.0f} of {video} has boxes; search them all, as any may be a keyframe"
        )


def _check_size(path: Path, sightings: Sightings, photo: Photo) -> None:
    if (sightings.boxes.centre_xy > (photo.width, photo.height)).any(axis=1).sum() > MOST_OUTSIDE * len(sightings):
        raise InputError(
            f"{path}: many boxes lie outside the frames of {photo.width}x{photo.height}; give them in pixels of the "
            "upright video"
        )

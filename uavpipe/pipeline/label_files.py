"""Folders of YOLO text that mirror a flight's own folders."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight, VideoFile
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.labels import read_class_names, read_labels
from uavpipe.pipeline.detection import Detections
from uavpipe.pipeline.frame_boxes import frame_files, mot_boxes, mot_files

CLASSES_FILE = "classes.txt"  # one name a line, as labelling tools write it
SAME_BOX_IOU = 0.85  # two fruit that overlap so much could not both be seen


def stems(photos: Sequence[Photo]) -> dict[str, str]:
    """Each photo's name without its suffix, or with it where a.jpg and a.tif would otherwise share a file."""
    short = {photo.name: str(PurePosixPath(photo.name).with_suffix("")) for photo in photos}
    uses = Counter(stem.casefold() for stem in [*short.values(), Path(CLASSES_FILE).stem])
    return {name: stem if uses[stem.casefold()] == 1 else name for name, stem in short.items()}


def import_detections(folder: Path, flight: Flight, score: float | None) -> Detections:
    """Boxes from files in place of the detector's. A photo without a sound file is skipped, not counted as empty."""
    if flight.videos and folder.is_file():
        return _from_mot(mot_files(folder, {}, flight), flight, score)
    if not folder.is_dir():
        or_mot = ", or a file of MOT text" if flight.videos else ""
        raise InputError(f"{folder}: no such folder; give --detections a folder of YOLO text files{or_mot}")
    beside = folder / CLASSES_FILE
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    exact = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.[tT][xX][tT]"))}
    folded = {name.casefold(): path for name, path in exact.items()}
    if texts := mot_files(folder, folded, flight):
        return _from_mot(texts, flight, score)
    by_photo, by_frame = stems(flight.photos), frame_files(folded, flight)
    # Upper folders may be left out, where the rest tells the photo, even from those that cannot be read.
    every = {*by_photo.values(), *(str(PurePosixPath(photo.name).with_suffix("")) for photo in flight.skipped)}
    uses = Counter(tail.casefold() for stem in every for tail in _tails(stem))
    found = Detections((), score or 0.0)
    for photo in flight.photos:
        stem = by_photo[photo.name]
        shorter = [pair for pair in zip(_tails(stem), _tails(photo.name), strict=True) if uses[pair[0].casefold()] == 1]
        names = [stem, photo.name, *(name for pair in shorter for name in pair)]
        paths = (exact.get(f"{name}.txt") or folded.get(f"{name}.txt".casefold()) for name in names)
        try:
            if path := next(filter(None, paths), by_frame.get(photo.name)):
                found.boxes[photo.name] = _one_a_fruit(read_labels(path, photo.width, photo.height))
            elif photo.name in by_frame:
                found.boxes[photo.name] = Boxes.of()
            else:
                raise InputError(f"{folder / stem}.txt is missing; add it, empty if the photo shows no fruit")
        except InputError as error:
            found.skipped.append(Skipped(photo.name, str(error)))
        except OSError as error:
            found.skipped.append(Skipped(photo.name, f"{error.filename}: {error.strerror}; make it a readable file"))
    if not found.boxes:
        raise InputError(f"no photo has usable detections: {found.skipped[0].reason}")
    highest = max(int(boxes.class_id.max(initial=0)) for boxes in found.boxes.values())
    found.classes = _class_names(folded.get(CLASSES_FILE, beside if beside.is_file() else None), highest + 1)
    return found


def _from_mot(files: dict[Path, list[VideoFile]], flight: Flight, score: float | None) -> Detections:
    boxes, classes, notes = mot_boxes(files, flight)
    reason = "--detections has no MOT text for its video; add a file named after the video"
    skipped = [Skipped(photo.name, reason) for photo in flight.photos if photo.name not in boxes]
    return Detections(classes, score or 0.0, {name: _one_a_fruit(own) for name, own in boxes.items()}, skipped, notes)


def _one_a_fruit(boxes: Boxes) -> Boxes:
    """Detectors that suppress class by class can give one fruit a box of each. The best is kept."""
    own, other, iou = boxes.overlaps(boxes)
    rank = np.argsort(np.argsort(-boxes.score, kind="stable"))
    beaten = (iou >= SAME_BOX_IOU) & (rank[other] < rank[own]) & (boxes.class_id[other] != boxes.class_id[own])
    return boxes[np.setdiff1d(np.arange(len(boxes)), own[beaten])]


def _tails(name: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _class_names(path: Path | None, count: int) -> tuple[str, ...]:
    if path is None:
        return ("fruit",) if count == 1 else tuple(f"class_{index}" for index in range(count))
    names = read_class_names(path)
    if len(names) < count or len(set(names)) < len(names):
        raise InputError(f"{path}: the boxes use {count} classes; give each a name of its own, one a line")
    return names

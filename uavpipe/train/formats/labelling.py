"""From a photo's sheet, of any format, to its labels."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.folder import read_photo
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.labels import check_crowding, read_uncut_labels
from uavpipe.train.examples import Example
from uavpipe.train.findings import Finding, Findings
from uavpipe.train.formats.framing import upright_boxes
from uavpipe.train.formats.sheets import Sheet

ROUNDING_PX = 1.0  # a box that is no further over the edge is cut without a word
DROPPED = -1


def read_examples(
    paths: Iterable[Path], sheets: Mapping[Path, Sheet], class_id: Callable[[str], int], findings: Findings
) -> tuple[list[Example], list[Skipped]]:
    """A photo without a sheet shows no fruit. `class_id` numbers a class, or gives DROPPED."""
    examples, skipped = [], []
    for path in paths:
        try:
            photo = read_photo(path, str(path))
            labels = _labels(sheets[path], photo, class_id, findings) if path in sheets else Boxes.of()
        except PhotoError as error:
            skipped.append(Skipped(str(path), str(error)))
            continue
        findings.add(Finding.NO_FILE, photo.name, path not in sheets)
        examples.append(Example(photo, labels))
    return examples, skipped


def _labels(sheet: Sheet, photo: Photo, class_id: Callable[[str], int], findings: Findings) -> Boxes:
    if sheet.format == "yolo":
        boxes = read_uncut_labels(sheet.source, photo.width, photo.height, outlines=True)
        names = sheet.declared or [f"class_{index}" for index in range(boxes.class_id.max(initial=0) + 1)]
        if (highest := boxes.class_id.max(initial=0)) >= len(names):
            raise InputError(
                f"{sheet.source}: class {highest} is not among the {len(names)} `names`, which count from 0; "
                "add it or mend the file"
            )
        findings.add(Finding.MODEL_LABELLED, photo.name, (boxes.score < 1).sum())
    else:
        (boxes, finding), names = upright_boxes(sheet, photo), sheet.names
        check_crowding(sheet.source, boxes)
        findings.add(finding, photo.name)
    ids = np.array([class_id(names[index]) for index in boxes.class_id], np.int32)
    wanted = Boxes.of(boxes.xyxy, 1, ids)[ids != DROPPED]
    labels = wanted.clipped(photo.width, photo.height)
    inside = wanted.xyxy.clip(0, (photo.width, photo.height) * 2)
    cut = (np.abs(inside - wanted.xyxy).max(axis=1) > ROUNDING_PX) & (inside[:, 2:] > inside[:, :2]).all(axis=1)
    for finding, count in (
        (Finding.CLIPPED, cut.sum()),
        (Finding.NO_AREA, len(wanted) - len(labels)),
        (Finding.OTHER_CLASS, len(boxes) - len(wanted)),
        (Finding.NOT_A_BOX, sheet.passed_over),
        (Finding.MODEL_LABELLED, sheet.model_labelled),
    ):
        findings.add(finding, photo.name, count)
    return labels

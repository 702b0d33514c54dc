"""MOT text: one `frame,id,left,top,width,height[,score[,class,...]]` line a box, in pixels."""

import csv
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings
from uavpipe.errors import InputError
from uavpipe.labels import MAX_CLASSES, MAX_SHARE
from uavpipe.storage import replacing
from uavpipe.survey.table import NO_VALUE, column_key
from uavpipe.wording import counted

MAX_FILE_MB = 256  # five million boxes
MAX_FRAME = 10_000_000  # four days at 30 frames a second
MAX_PX = 100_000
MAX_LINE = 100_000  # characters that are looked at; the csv module refuses longer cells
MAX_BOXES_A_FRAME = 5_000  # the published trackers compare every pair

LAYOUT = "frame,id,left,top,width,height"
FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS, WORLD_Y, WORLD_Z = range(COLUMNS := 10)
ABSENT = -1.0
# What headers call the columns, as `column_key` spells it. After the box, `x` and `y` are a place in the world.
HEADINGS = (
    "frame(id|no|num|number|idx|index)?",
    "(track|object|target)?id",
    "(bb|bbox)?(left|x|x1|xmin)",
    "(bb|bbox)?(top|y|y1|ymin)",
    "(bb|bbox)?(w|width)",
    "(bb|bbox)?(h|height)",
    "conf|confidence|score",
    "(class|cls|category)(id)?",
)
OTHER_BOXES = re.compile("(bb|bbox)?(x2|xmax|right|cx|xc|xcent(er|re)|cent(er|re)x)")  # by corners, or by the centre


@dataclass(frozen=True)
class MotText:
    """Boxes in the file's order, with its own frame numbers. `class_id` counts from 0, and a missing score is 1."""

    sightings: Sightings
    ids: Ints  # UNCOUNTED where the file has none
    lines: Ints  # where each box stands, for messages
    first_class: int  # the file's number for class 0
    notes: list[str]

    def classes(self) -> tuple[str, ...]:
        """Names for `class_id`, which the file does not hold."""
        count = int(self.sightings.boxes.class_id.max(initial=0)) + 1
        return ("fruit",) if count == 1 else tuple(f"class {self.first_class + index}" for index in range(count))

    def from_one(self) -> Sightings:
        """With the video's frame numbers. A file with a frame 0 counts from there."""
        return Sightings(self.sightings.frame + int(0 in self.sightings.frame), self.sightings.boxes)


def write_mot(path: Path, sightings: Sightings, ids: Ints | None = None, first_class: int = 1) -> None:
    """Ten columns, by frame and id. The eighth is the class, as in a gt.txt. Without `ids`, each is -1."""
    ids, boxes = np.full(len(sightings), UNCOUNTED) if ids is None else ids, sightings.boxes
    class_numbers, order = boxes.class_id + first_class, np.lexsort((ids, sightings.frame))
    table = np.c_[sightings.frame, ids, boxes.xyxy[:, :2], boxes.extent_xy, boxes.score, class_numbers][order]
    with replacing(path) as draft, draft.open("wb") as file:
        np.savetxt(file, table, fmt="%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,%d,-1,-1")


def read_mot(path: Path) -> MotText:
    """Detections, tracks or a gt.txt, less the boxes that have no area, are repeated, or are marked to be ignored."""
    try:
        if path.stat().st_size > MAX_FILE_MB * 2**20:
            raise InputError(f"{path}: larger than {MAX_FILE_MB} MB; cut the video and its boxes into parts")
        with path.open(encoding="utf-8-sig") as file:
            values = array("d", (value for row in _rows(path, file) for value in row))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); give a file of MOT text") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; give a file of MOT text, saved as UTF-8") from None
    table = np.array(values).reshape(-1, COLUMNS + 1)
    _check(path, table)
    table, notes = _usable(path, table)
    scores = np.where(table[:, SCORE] == ABSENT, 1, table[:, SCORE])
    if ((scores < 0) | (scores > 1)).any():
        notes.append(f"The scores in {path} do not run from 0 to 1, so they were not used.")
    if not scores.any() or ((scores < 0) | (scores > 1)).any():
        scores[:] = 1
    classes = _classes(table)
    first_class = int(classes.min()) if len(np.unique(classes)) == 1 else int(classes.min(initial=1))
    corners = table[:, [LEFT, TOP]]
    boxes = Boxes.of(np.hstack([corners, corners + table[:, [WIDTH, HEIGHT]]]), scores, classes - first_class)
    frame, ids, lines = table[:, [FRAME, ID, -1]].T.clip(UNCOUNTED, 2**53).astype(np.int64)
    return MotText(Sightings(frame, boxes), ids, lines, first_class, notes)


def _rows(path: Path, lines: Iterable[str]) -> Iterator[list[float]]:
    """Ten values and the line's number for each box. Titles and a header may stand above the first."""
    order: list[int | None] | None = None  # of the columns, if a header gives it
    title, header, started = 0, None, False
    for number, line in enumerate(lines, 1):
        if not any(cells := _cells(line)) or cells == header:
            continue
        values = [_number(cell) for cell in cells]
        is_text = sum(map(_is_given, values)) < 4
        if is_text and not started and (named := _order(f"{path}, line {number}", cells)):
            order, header = named, cells
        elif cells[0].startswith("#"):
            continue
        elif is_text and not started and not _is_given(values[0]):
            title = title or number
        else:
            started = True
            yield [*_row(f"{path}, line {number}", line, values, order), number]
    if title and not (started or header):
        raise InputError(f"{path}, line {title}: not MOT text; write `{LAYOUT}` as numbers, one box a line")


def _cells(line: str) -> list[str]:
    """Beside any other separator, a comma is a decimal mark."""
    line = unicodedata.normalize("NFKC", line).strip(" \r\n\ufeff")
    for mark in ";|\t":
        if line.count(mark) >= HEIGHT - 1:
            return [cell.strip(' "').replace(",", ".") for cell in line.split(mark)]
    words = line.split()
    if len(words) >= HEIGHT and not any(word.startswith(",") or word.endswith(",") for word in words):
        return [word.strip('"').replace(",", ".") for word in words]
    return [cell.strip() for cell in next(csv.reader([line[:MAX_LINE]], skipinitialspace=True))]


def _number(cell: str) -> float | None:
    """NaN for a cell with no value, and None for text."""
    try:
        return None if math.isinf(value := float(cell.replace("\N{MINUS SIGN}", "-"))) else value
    except ValueError:
        return math.nan if cell.lower() in NO_VALUE else None


def _is_given(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _order(place: str, cells: list[str]) -> list[int | None] | None:
    """Where a header has each of HEADINGS, or None if it does not name the frame and the box."""
    keys = [column_key(cell) for cell in cells]
    order = [next((at for at, key in enumerate(keys) if re.fullmatch(heading, key)), None) for heading in HEADINGS]
    if None not in (order[FRAME], *order[LEFT:SCORE]):
        return order
    if len(keys) >= HEIGHT and any(map(OTHER_BOXES.fullmatch, keys)):
        raise InputError(f"{place}: these boxes are given by their corners or centres; write `{LAYOUT}`")
    return None


def _row(place: str, line: str, values: list[float | None], order: list[int | None] | None) -> list[float]:
    if order:
        values = [math.nan if at is None or at >= len(values) else values[at] for at in order]
    elif len(values) < SCORE or any(map(_is_given, values[COLUMNS:])):
        raise InputError(f"{place}: {counted(len(values), 'value')}; write `{LAYOUT}`, and at most four more")
    if not all(map(_is_given, [values[FRAME], *values[LEFT:SCORE]])) or None in values[SCORE:CLASS]:
        raise InputError(f"{place}: {line.strip()!r:.80} lacks a number; write `{LAYOUT}`, each like 1234.5")
    given = [ABSENT if value is None or math.isnan(value) else value for value in values]
    return [*given, *[ABSENT] * COLUMNS][:COLUMNS]


def _check(path: Path, table: NDArray[np.float64]) -> None:
    frame, sides = table[:, FRAME], table[:, [WIDTH, HEIGHT]]
    _, rows, boxes_a_frame = np.unique(frame, return_inverse=True, return_counts=True)
    faults = {
        f"the frame is not a whole number from 0 to {MAX_FRAME:,}; number the frames from 1": (
            (frame % 1 != 0) | (frame < 0) | (frame > MAX_FRAME)
        ),
        f"the box's size is negative; write `{LAYOUT}`": (sides < 0).any(axis=1),
        f"the box lies beyond {MAX_PX:,} px; give it in pixels": (np.abs(table[:, LEFT:SCORE]) > MAX_PX).any(axis=1),
        f"the boxes' sizes look like shares of the picture, or like scores; write `{LAYOUT}` in pixels": (
            sides.all(axis=1) & (sides.max(axis=0, initial=0) <= MAX_SHARE).any()
        ),
        f"the boxes seem to be given by two corners; write `{LAYOUT}`": np.full(len(table), _are_corners(table)),
        f"its frame has over {MAX_BOXES_A_FRAME:,} boxes; leave out those with low scores": (
            boxes_a_frame[rows] > MAX_BOXES_A_FRAME
        ),
    }
    for fault, at_fault in faults.items():
        if at_fault.any():
            raise InputError(f"{path}, line {table[at_fault.argmax(), -1]:.0f}: {fault}")


def _are_corners(table: NDArray[np.float64]) -> bool:
    """Whether the fifth and sixth columns always lie beyond the third and fourth, and move with them."""
    table = table.clip(-MAX_PX, MAX_PX)  # or squares might overflow
    corners, beyond = table[:, [LEFT, TOP]], table[:, [WIDTH, HEIGHT]] - table[:, [LEFT, TOP]]
    return len(table) > 2 and bool((beyond > 0).all() and beyond.std(axis=0).sum() < corners.std(axis=0).sum() / 2)


def _usable(path: Path, table: NDArray[np.float64]) -> tuple[NDArray[np.float64], list[str]]:
    flags = set(np.unique(table[:, SCORE])) == {0, 1}  # in a gt.txt, this column says whether a box is to be used
    ignored = flags & (table[:, SCORE] == 0)
    firsts = np.unique(np.column_stack([table[:, [FRAME, LEFT, TOP, WIDTH, HEIGHT]], ignored]), True, axis=0)[1]
    reasons = {
        "with no area": table[:, [WIDTH, HEIGHT]].min(axis=1) < 0.01,  # as written, they would have none
        "marked with a 0 in the seventh column": ignored,
        "repeating an earlier box": ~np.isin(np.arange(len(table)), firsts),
    }
    notes = [
        f"Left out {counted(int(out.sum()), 'line')} of {path} {why}." for why, out in reasons.items() if out.any()
    ]
    return table[~np.any(list(reasons.values()), axis=0)], notes


def _classes(table: NDArray[np.float64]) -> Ints:
    """The eighth column, unless it is empty, or with the next two is a place in the world."""
    numbers = table[:, CLASS]
    whole = (numbers % 1 == 0) & (numbers >= 0) & (numbers < MAX_CLASSES)
    is_class = whole.all() and (table[:, WORLD_Z] == ABSENT).all()
    return numbers.astype(np.int64) if is_class else np.ones(len(table), np.int64)

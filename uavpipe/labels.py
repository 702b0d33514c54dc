"""YOLO text: one `class x y w h [score]` line a box, as shares of the upright picture's size."""

import math
from pathlib import Path

import numpy as np
import shapely

from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.storage import replacing

MAX_FILE_MB = 32
MAX_BOXES = 200_000  # a photo; a whole tree in flower has a few thousand
MAX_TOUCHING = 10_000_000  # pairs, each of which is compared; 2,000 fruit with 30 raw boxes each have half as many
MAX_CLASSES = 1000
# A box may hang over the edge of the picture, but a value this far out was not divided by the picture's size.
MAX_SHARE = 1.5


def read_labels(path: Path, width: int, height: int) -> Boxes:
    """Boxes in pixels, cut to the picture. Boxes with no area are dropped, and a missing score is 1."""
    return read_uncut_labels(path, width, height).clipped(width, height)


def read_uncut_labels(path: Path, width: int, height: int, *, outlines: bool = False) -> Boxes:
    """One box in pixels for each line, even if it has no area or lies outside the picture.

    With `outlines`, a line may also be `class x1 y1 x2 y2 x3 y3 ...`, as for segments and turned boxes.
    """
    lines = _lines(path)
    check_box_count(path, sum(1 for line in lines if line.strip()))
    rows = [_parse(line, f"{path}, line {number}", outlines) for number, line in enumerate(lines, 1) if line.strip()]
    table = np.array(rows).reshape(-1, 6)
    centre, half = table[:, 1:3], table[:, 3:5] / 2
    xyxy = np.hstack([centre - half, centre + half]) * (width, height, width, height)
    check_crowding(path, boxes := Boxes.of(xyxy, table[:, 5], table[:, 0]))
    return boxes


def check_box_count(path: Path, boxes: int) -> None:
    if boxes > MAX_BOXES:
        raise InputError(f"{path}: over the limit of {MAX_BOXES:,} boxes a photo; leave out those with low scores")


def check_crowding(path: Path, boxes: Boxes) -> None:
    """Pairs are counted a few boxes at a time, since all at once they might fill the memory."""
    if len(boxes) ** 2 <= MAX_TOUCHING:
        return
    shapes = shapely.box(*boxes.xyxy.T)
    tree, pairs = shapely.STRtree(shapes), 0
    for some in np.array_split(shapes, len(boxes) ** 2 // MAX_TOUCHING + 1):
        if (pairs := pairs + tree.query(some).shape[1]) > MAX_TOUCHING:
            raise InputError(f"{path}: over the limit of {MAX_TOUCHING:,} pairs of boxes that touch; keep one a fruit")


def read_class_names(path: Path) -> tuple[str, ...]:
    """One a line, as in classes.txt."""
    return tuple(line.strip() for line in _lines(path) if line.strip())


def write_labels(path: Path, boxes: Boxes, width: int, height: int, *, scores: bool = True) -> None:
    shares = np.hstack([boxes.centre_xy, boxes.extent_xy]) / (width, height, width, height)
    table = np.column_stack([boxes.class_id, shares, boxes.score])
    columns = ["%d", "%.6f", "%.6f", "%.6f", "%.6f", "%.4f"][: 5 + scores]
    with replacing(path) as draft:
        np.savetxt(draft, table[:, : len(columns)], fmt=columns)


def _lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(f"{path}: larger than {MAX_FILE_MB} MB; check that it holds the boxes of one photo")
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _parse(line: str, place: str, outlines: bool) -> list[float]:
    try:
        values = [float(word) for word in line.split()]
    except ValueError:
        values = []
    if outlines and len(values) >= 7 and len(values) % 2 and all(map(math.isfinite, values)):
        (left, right), (top, bottom) = ((min(axis), max(axis)) for axis in (values[1::2], values[2::2]))
        values = [values[0], (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    if len(values) not in (5, 6) or not all(map(math.isfinite, values)):
        raise InputError(f"{place}: not `class x y w h [score]`; write five or six numbers with spaces between")
    class_id, x, y, w, h, score = [*values, 1.0][:6]
    if not (class_id.is_integer() and 0 <= class_id < MAX_CLASSES):
        raise InputError(f"{place}: class {class_id:g} is not valid; number the classes from 0 to {MAX_CLASSES - 1}")
    if max(abs(x), abs(y), w, h) > MAX_SHARE:
        raise InputError(f"{place}: the values look like pixels; divide them by the photo's width and height")
    if min(w, h) < 0:
        raise InputError(f"{place}: the box has a negative size; give its centre, width and height")
    if not 0 <= score <= 1:
        raise InputError(f"{place}: score {score:g} is out of range; give it from 0 to 1, or leave it out")
    return [class_id, x, y, w, h, score]

"""A model in one of ultralytics' formats, and the card that stands in for the one that it lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uavpipe.detect.tiles import MAX_SIDE_PX, STEP_PX
from uavpipe.errors import InputError
from uavpipe.weights import Card, Model

SUFFIXES = (".pt", ".onnx", ".xml")
USUAL_SCORE = 0.25  # ultralytics' own threshold
SMALLEST_WINDOW_PX = 64
LEAST_FREE_WINDOW_PX = 320  # where the file leaves the choice; smaller ones would be mostly overlap
READ_PX = (8.0, 1 / 20, 1 / 8)  # the least fruit size to read at, then the usual and the most as shares of a window
COCO_FRUIT = ("apple", "orange")
MANY_CLASSES = 20  # with so many, and `person` among them, a model was not made for an orchard
LEFT_OUT = -1


@dataclass(frozen=True)
class Layout:
    """How to feed a network and read its output."""

    window: tuple[int, int]  # the width and height of the largest picture that it is given
    fixed: bool  # whether it takes no other size
    step_px: int  # which sides are a multiple of
    batch: int
    task: str | None  # None for the original yolov5
    suppressed: bool  # whether it gives only its best boxes, one for each object
    class_ids: tuple[int, ...]  # the card's class for each of its own, or LEFT_OUT


@dataclass(frozen=True)
class YoloModel(Model):
    layout: Layout
    exported: bool  # by uavpipe, so that the card is its own
    sized: bool  # whether the card's fruit size is more than a guess

    @property
    def key(self) -> str:
        return repr((self.digest, self.layout, self.card.model_dump_json()))

    @property
    def runs_in_torch(self) -> bool:
        return self.path.suffix.lower() == ".pt"


def window_for(shape: Sequence[int | None], trained_px: int | None, path: Path) -> tuple[int, int]:
    """The size that a network was trained at, if it has one, since attention over a larger picture is another thing."""
    free = min(max(trained_px or MAX_SIDE_PX, LEAST_FREE_WINDOW_PX), MAX_SIDE_PX) // STEP_PX * STEP_PX
    width, height = shape[3] or free, shape[2] or free
    if min(width, height) < SMALLEST_WINDOW_PX:
        raise InputError(f"{path}: it takes only {width} by {height} px; export it again with imgsz=640")
    return width, height


def read_px_within(window: tuple[int, int], fruit_px: float | None = None) -> float:
    """That fruit size or else the usual one, but small enough for windows to overlap by a whole fruit."""
    least, usual, most = READ_PX
    return max(least, min(fruit_px or usual * min(window), most * min(window), 128))


def stand_in_card(classes: tuple[str, ...], window: tuple[int, int]) -> Card:
    return Card(
        architecture="ultralytics",
        classes=classes,
        fruit_px=read_px_within(window),
        score=USUAL_SCORE,
        trained_on="photos that its file does not describe",
    )


def choose_classes(names: Sequence[str], wanted: Sequence[str], path: Path) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The names of the classes to count, and `Layout.class_ids`. Names that differ only in letter case are one."""
    keys = [name.casefold() for name in names]
    listed = ", ".join(names[:MANY_CLASSES]) + (", ..." if len(names) > MANY_CLASSES else "")
    if unknown := [name for name in wanted if name.casefold() not in keys]:
        raise InputError(f"--only-classes: {path} has no class {unknown[0]!r}; use its names: {listed}")
    if not wanted and len(names) >= MANY_CLASSES and "person" in keys:
        wanted = [name for name in COCO_FRUIT if name in keys]
        if not wanted:
            raise InputError(f"{path}: it finds everyday things ({listed}); name those to count with --only-classes")
    chosen = {name.casefold() for name in wanted or names}
    counted = {key: number for number, key in enumerate(key for key in dict.fromkeys(keys) if key in chosen)}
    return tuple(names[keys.index(key)] for key in counted), tuple(counted.get(key, LEFT_OUT) for key in keys)

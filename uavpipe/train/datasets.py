"""Labelled photos, as an ultralytics DATA.yaml names them. Its files are only ever read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uavpipe.errors import InputError
from uavpipe.flight.folder import find_photos
from uavpipe.labels import MAX_CLASSES
from uavpipe.settings.config import read_yaml
from uavpipe.train.examples import Example, Split
from uavpipe.train.findings import Findings
from uavpipe.train.formats.labelling import read_examples
from uavpipe.train.formats.matching import folded
from uavpipe.train.formats.nearby import sheets_near
from uavpipe.train.formats.sheets import Sheet
from uavpipe.train.splitting import separate

__all__ = ["SPLITS", "Dataset", "Example", "Split", "class_names", "read_dataset", "read_keys", "separate"]

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Dataset:
    path: Path
    classes: tuple[str, ...]
    sources: dict[str, list[Path]]  # for each split that is given: folders, or text files that list photos

    def paths(self, split: str) -> list[Path]:
        if split not in self.sources:
            raise InputError(f"{self.path}: it has no `{split}`; add that key, with the folder of its photos")
        return [path for source in self.sources[split] for path in _photo_paths(source)]

    def read(self, split: str, only: Sequence[Path] | None = None, *, fruitless: bool = False) -> Split:
        """All of a split's photos, or `only` some. Unless it may be `fruitless`, one of them must have a box."""
        paths, findings = self.paths(split) if only is None else only, Findings()
        sheets = self.sheets(paths)
        examples, skipped = read_examples(paths, sheets, self.class_id, findings)
        if fruitless and examples and not (sheets or only):  # a misnamed folder of labels would pass for no fruit
            raise InputError(
                f"{self.path}: no photo of `{split}` has a label file; for images/a.jpg, put YOLO text in "
                "labels/a.txt. If they show no fruit, give one of them an empty file"
            )
        if not (fruitless or any(len(example.labels) for example in examples)):
            cause = f" that can be used ({skipped[0].name}: {skipped[0].reason})" if skipped else ""
            raise InputError(
                f"{self.path}: no photo of `{split}` has a box{cause}; for images/a.jpg, put YOLO text in "
                "labels/a.txt, or let `uavpipe dataset FOLDER --out DIR` find the labels and lay them out"
            )
        return Split(examples, skipped, [f"In `{split}`, {note}" for note in findings.notes])

    def sheets(self, paths: Sequence[Path]) -> dict[Path, Sheet]:
        """The labels of those photos that have any, as they were written."""
        return sheets_near(paths, (path for split in self.sources for path in self.paths(split)), self.classes)

    def class_id(self, name: str) -> int:
        for names, wanted in ((self.classes, name), (tuple(map(folded, self.classes)), folded(name))):
            if wanted in names:
                return names.index(wanted)
        raise InputError(
            f"{self.path}: the labels have a class {name!r} that is not among its `names`; add it, or choose and "
            "rename classes with `uavpipe dataset FOLDER --classes`"
        )


def read_dataset(path: Path) -> Dataset:
    if path.is_dir() or path.suffix.lower() in (".zip", ".xml"):
        raise InputError(f"{path}: not a DATA.yaml; `uavpipe dataset {path} --out DIR` makes one from labelled photos")
    content = read_keys(path)
    content.setdefault("val", content.get("validation") or content.get("valid"))
    root = path.parent / Path(str(content.get("path") or "")).expanduser()
    sources = {}
    for split in SPLITS:
        if named := content.get(split):
            sources[split] = [
                _locate(root, str(name), path) for name in (named if isinstance(named, list) else [named])
            ]
    return Dataset(path, class_names(content, path), sources)


def read_keys(path: Path) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in read_yaml(path).items()}


def class_names(content: dict[str, Any], path: Path) -> tuple[str, ...]:
    if content.get("kpt_shape"):  # whose lines would pass for outlines
        raise InputError(f"{path}: its labels are keypoints; export them as boxes, or as COCO")
    names, count = content.get("names"), content.get("nc")
    if names is None and isinstance(count, int) and count <= MAX_CLASSES:
        names = [f"class_{index}" for index in range(count)]
    if isinstance(names, dict):
        by_text = {str(key): name for key, name in names.items()}
        names = [by_text.get(str(index)) for index in range(len(names))]
    if not (names and isinstance(names, list) and all(isinstance(name, str | int) for name in names)):
        raise InputError(f"{path}: `names` must list the classes from 0 up, as in `names: [fruit]`")
    if len(set(map(str, names))) < len(names):
        raise InputError(f"{path}: two classes in `names` are the same; give each its own name")
    return tuple(map(str, names))


def _locate(root: Path, name: str, path: Path) -> Path:
    # Roboflow writes ../train/images for a folder that lies beside the YAML file, and ultralytics accepts that.
    for candidate in (root / name, root / name.removeprefix("../")):
        if candidate.exists():
            return candidate
    raise InputError(f"{path}: {root / name} does not exist; give it in full, or from the YAML file's folder")


def _photo_paths(source: Path) -> list[Path]:
    if source.suffix.lower() != ".txt":
        return find_photos(source)
    lines = source.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [_listed(source.parent, line.strip()) for line in lines if line.strip()]


def _listed(folder: Path, name: str) -> Path:
    """CVAT starts each line with a data/ that its export does not have."""
    return folder / (name if (folder / "data").exists() else name.removeprefix("data/"))

"""`uavpipe dataset`."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from uavpipe.detect.models import open_model
from uavpipe.detect.yolo.model import YoloModel
from uavpipe.errors import InputError
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.outcome import Outcome
from uavpipe.publish.record import RECORD
from uavpipe.publish.tables import write_csv
from uavpipe.settings import settle
from uavpipe.settings.dataset import DatasetSettings
from uavpipe.settings.training import FEW_SHOT_PHOTOS
from uavpipe.storage import DRAFTS, LOCK, claiming, drafting
from uavpipe.storage.swap import READY, swap_in
from uavpipe.train.curating.collection import collect
from uavpipe.train.curating.copies import DATA, write_copies, write_sliced
from uavpipe.train.curating.dividing import UnsplittableError, divide
from uavpipe.train.curating.handing_over import CVAT_ZIP, INTERFACE, TASKS, write_crops
from uavpipe.train.curating.picking import reasons
from uavpipe.train.curating.report import Contents, describe
from uavpipe.train.curating.sources import Source, find_source
from uavpipe.train.findings import Findings
from uavpipe.wording import counted

FORMAT_NAMES = {
    "yolo": "YOLO", "voc": "Pascal VOC", "coco": "COCO", "labelme": "LabelMe", "cvat": "CVAT",
    "label-studio": "Label Studio",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Curated(Outcome):
    data: Path | None = None  # the DATA.yaml that was written
    classes: tuple[str, ...]
    contents: Contents | None = None  # of labelled photos
    crops: list[Path] = field(default_factory=list)  # picked from a flight, best first


def make_dataset(source: str | Path, *, config: str | Path | None = None, **options: Any) -> Curated:
    """Check, split and copy labelled photos, or pick crops to label from a flight. Options are DatasetSettings'."""
    settings, path, findings = settle(DatasetSettings, config, options), Path(source), Findings()
    if settings.out:
        _require_new(settings.out)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()

        def shown(text: str) -> str:
            """A ZIP file's members are named as if it were a folder, and not by where they were unpacked."""
            return text.replace(str(scratch / path.name), str(path))

        try:
            found = find_source(path, settings, scratch, findings)
            if settings.crops or not found.sheets:
                return _from_flight(path, found, settings)
            return _from_labels(path, found, settings, findings, shown)
        except InputError as error:
            raise InputError(shown(str(error))) from None


def _from_labels(
    path: Path, source: Source, settings: DatasetSettings, findings: Findings, shown: Callable[[str], str]
) -> Curated:
    model, out = open_model(settings), settings.out
    if isinstance(model, YoloModel) and not model.sized:
        raise InputError(
            f"{model.source}: its file does not say what size of fruit it reads, which is all that labelled photos "
            "need of a model; give --model-fruit-px, or leave out --model"
        )
    fruit_px = model.card.fruit_px
    collection = collect(path, source, settings, findings)
    try:
        parts, notes = divide(collection, settings)
    except UnsplittableError as error:
        if out:
            raise InputError(f"{path}: {error}") from None
        parts, notes = None, [f"It cannot be split yet: {error}."]
    contents = describe(collection, parts, fruit_px)
    notes = [*notes, *contents.notes, *collection.notes, *map(shown, findings.notes)]
    if out and parts is not None:
        with _writing(out, path, settings, {"contents": asdict(contents), "notes": notes}) as folder:
            photos = write_copies(collection, parts, folder)
            table = pd.DataFrame(findings.rows, columns=["file", "finding", "count"])
            write_csv(folder / "photos.csv", photos.assign(photo=photos["photo"].map(shown)))
            write_csv(folder / "findings.csv", table.assign(file=table["file"].map(shown)))
            if settings.slice:
                write_sliced(collection, parts, folder / "tiles", fruit_px)
    examples, places = collection.examples, collection.places
    cut = f", from {counted(whole, 'whole photo')}" if (whole := len(set(places.photo))) < len(examples) else ""
    tiles = f"Tiles for other trainers are in {out / 'tiles'}. " if out and settings.slice else ""
    few = " --few-shot" * (len(examples) <= FEW_SHOT_PHOTOS)
    step = f"train {{}}{few} --out DIR" if "train" in contents.photos else "evaluate {}"
    return Curated(
        headline=(
            f"{counted(sum(len(example.labels) for example in examples), 'label')} "
            f"({', '.join(FORMAT_NAMES[name] for name in collection.formats)}) in {counted(len(examples), 'photo')}"
            f"{cut} of {counted(len(set(places.group)), 'place')}.\n{contents}"
        ),
        skipped=[Skipped(shown(photo.name), photo.reason) for photo in collection.skipped],
        notes=notes,
        files=f"{tiles}Next: uavpipe {step.format(out / DATA)}" if out else "Nothing was written; give --out.",
        data=out / DATA if out else None,
        classes=collection.classes,
        contents=contents,
    )


def _from_flight(path: Path, source: Source, settings: DatasetSettings) -> Curated:
    from uavpipe.pipeline.crops import pick_crops  # here, as checking labels needs no cluster

    if not (out := settings.out):
        cause = "" if source.sheets else "no labels were found; "
        raise InputError(f"{path}: {cause}to pick crops worth labelling from its photos, give --out")
    if (path / TASKS).exists() and (path / CVAT_ZIP).exists():
        raise InputError(
            f"{path}: these crops are only model-labelled; give the corrected export, with --photos {path}"
        )
    model = open_model(settings)
    record: dict[str, Any] = {"labels": "model-labelled", "model": model.source, "sha256": model.digest}
    with _writing(out, path, settings, record) as folder:
        crops, skipped, notes = pick_crops(path, set(source.sheets), model, settings, out)
        write_crops(crops, model.card.classes, Path(model.source).name, folder)
    photos = counted(len({crop.photo.name for crop in crops}), "photo")
    return Curated(
        headline=(
            f"{'' if source.sheets else 'No labels were found. '}Picked {counted(len(crops), 'crop')} to label, from "
            f"{photos}: {reasons(crops)}.\nThey hold {sum(len(crop.boxes) for crop in crops):,} model-labelled boxes: "
            "delete the false ones, and add every fruit that was missed."
        ),
        skipped=skipped,
        notes=notes,
        files=(
            f"In {out}: import {CVAT_ZIP} into CVAT as COCO 1.0, or {TASKS} into Label Studio with the interface "
            f"{INTERFACE}.\nThen: uavpipe dataset EXPORT --photos {out / 'images'} --out DIR"
        ),
        classes=model.card.classes,
        crops=[out / "images" / crop.name for crop in crops],
    )


def _require_new(out: Path) -> None:
    """A data set may have been corrected since it was written, so none is ever replaced."""
    if (out / READY).exists():
        with claiming(out):
            raise InputError(f"--out {out}: a killed command's data set was whole, and is now in place there; use it")
    spare = (LOCK, DRAFTS, "cache", ".DS_Store")
    if out.is_dir() and not all(entry.name.startswith(spare) for entry in out.iterdir()):
        raise InputError(f"--out {out}: that folder is not empty, and nothing is overwritten; choose a new one")


@contextmanager
def _writing(out: Path, source: Path, settings: DatasetSettings, record: dict[str, Any]) -> Iterator[Path]:
    """Yields a folder whose files move into `out` together. Its run.json keeps the copies out of any flight above."""
    with claiming(out), drafting(out) as folder:
        _require_new(out)
        yield folder
        head = {"command": "dataset", "version": version("uavpipe"), "source": str(source.resolve())}
        content = head | {"settings": settings.model_dump(mode="json")} | record
        (folder / RECORD).write_text(json.dumps(content, indent=2))
        swap_in(folder, {}, (), last=DATA if (folder / DATA).exists() else RECORD)

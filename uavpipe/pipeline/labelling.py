"""`uavpipe detect`: the detection stage alone."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uavpipe.boxes import Boxes
from uavpipe.detect.pictures import write_picture
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight
from uavpipe.flight.photo import Photo
from uavpipe.labels import write_labels
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import Detections, DetectionStage
from uavpipe.pipeline.intake import take_in
from uavpipe.pipeline.label_files import CLASSES_FILE, stems
from uavpipe.pipeline.outcome import Outcome, counted
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.trust import describe_model
from uavpipe.publish.result import read_record, write_record
from uavpipe.publish.tables import write_csv
from uavpipe.settings import DetectSettings, settle
from uavpipe.storage import claiming, drafting, set_aside
from uavpipe.weights import find_model

OUTPUTS = ("labels", "pictures", "counts.csv")


@dataclass(frozen=True, kw_only=True)
class Labelled(Outcome):
    boxes: dict[str, Boxes]  # by photo
    counts: pd.DataFrame  # as in counts.csv


def detect_photos(photos: str | Path, *, config: str | Path | None = None, **options: Any) -> Labelled:
    """Write the boxes and the count of each photo. Options are those of DetectSettings."""
    settings, folder = settle(DetectSettings, config, options), Path(photos)
    out, model = settings.out, find_model(settings.model)
    record = Record("detect", folder, settings, model)
    with record.timing("reading"):
        flight, notes = take_in(folder, out)
    with claiming(out), drafting(out) as drafts:
        written = read_record(out).get("outputs", {})
        for name in OUTPUTS:
            if os.path.lexists(out / name) and name not in written:
                raise InputError(f"{out / name}: exists, and `uavpipe detect` did not write it; choose another --out")
        with Cluster(settings) as cluster, record.timing("detecting"):
            found = DetectionStage(model, settings, cluster, Cache(out / "cache")).run(flight.photos)
            fruit, names, counts = found.fruit, stems(flight.photos), _counts(flight, found)
            searched = [photo for photo in flight.photos if photo.name in fruit]
            write_csv(drafts / "counts.csv", counts)
            for photo in searched:
                write_labels(drafts / f"labels/{names[photo.name]}.txt", fruit[photo.name], photo.width, photo.height)
            if searched and found.classes != ("fruit",):
                (drafts / "labels" / CLASSES_FILE).write_text("\n".join(found.classes) + "\n", encoding="utf-8")
            if settings.pictures:
                pictures = drafts.absolute() / "pictures"
                errors = cluster.map(_draw, [(pictures / f"{names[p.name]}.jpg", p, fruit[p.name]) for p in searched])
                notes += [f"No picture of {p.name}: {why}." for p, why in zip(searched, errors, strict=True) if why]
        notes += [*found.notes, describe_model(model)]
        outputs = {name: [_fingerprint(drafts / name)] for name in OUTPUTS if (drafts / name).exists()}
        # Recorded first: wherever the move is cut short, the next run knows both the old files and the new as its own.
        either = {name: written.get(name, []) + outputs.get(name, []) for name in written | outputs}
        notes += write_record(out, record.closed(flight, found, notes) | {"outputs": either})
        notes += _install(drafts, out, written)
        notes += write_record(out, record.closed(flight, found, notes) | {"outputs": outputs})
    total = f"{sum(map(len, fruit.values())):,} fruit found in {counted(len(searched), 'photo')}."
    return Labelled(
        headline=total if searched else "No fruit counted.",
        skipped=flight.skipped + found.skipped,
        notes=notes,
        files=f"In {out}: {', '.join(outputs)}.",
        boxes=fruit,
        counts=counts,
    )


def _counts(flight: Flight, found: Detections) -> pd.DataFrame:
    """A row for each photo. One that was not searched has a reason and no count."""
    rows: dict[str, dict[str, Any]] = {
        photo.name: {"status": "ok", "reason": "taken from too high to show fruit"} for photo in flight.photos
    }
    rows |= {photo.name: {"status": "skipped", "reason": photo.reason} for photo in flight.skipped + found.skipped}
    per_class = [f"count_{name}" for name in found.classes]
    for name, boxes in found.fruit.items():
        rows[name] = {"status": "ok", "count": len(boxes)}
        rows[name] |= {column: int((boxes.class_id == index).sum()) for index, column in enumerate(per_class)}
    table = [{"photo": name} | row for name, row in sorted(rows.items())]
    return pd.DataFrame(table, columns=["photo", "count", *per_class, "status", "reason"]).convert_dtypes()


def _draw(job: tuple[Path, Photo, Boxes]) -> None:
    write_picture(*job)


def _install(drafts: Path, out: Path, written: dict[str, list[str]]) -> list[str]:
    """Replace the last run's outputs whole, so that none goes stale, but keep any that the user has since edited."""
    notes = []
    for name in OUTPUTS:
        path = out / name
        if path.exists() and _fingerprint(path) not in written.get(name, []):
            notes.append(f"{path} was edited, so it is kept as {set_aside(path).name}.")
        elif path.exists():
            path.rename(drafts / f"old-{name}")
        if (drafts / name).exists():
            (drafts / name).rename(path)
    return notes


def _fingerprint(path: Path) -> str:
    """Of a file, or of every file in a folder."""
    digest = hashlib.sha256()
    for file in sorted(file for file in [path, *path.rglob("*")] if file.is_file()):
        digest.update(bytes(file.relative_to(path)) + file.read_bytes())
    return digest.hexdigest()

"""The files of `uavpipe detect`, which replace an earlier run's but never a user's own."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight
from uavpipe.labels import write_labels
from uavpipe.pipeline.detection import Detections
from uavpipe.pipeline.label_files import CLASSES_FILE, stems
from uavpipe.publish.record import read_record
from uavpipe.publish.result import write_record
from uavpipe.publish.tables import write_csv
from uavpipe.storage import set_aside

OUTPUTS = ("labels", "pictures", "counts.csv")


class LabelFolder:
    """Files are written into `drafts`, and then moved into `out`. Raises InputError if a user's own are in the way."""

    def __init__(self, out: Path, drafts: Path) -> None:
        self.out, self.drafts = out, drafts
        self._written: dict[str, list[str]] = read_record(out).get("outputs", {})
        for name in OUTPUTS:
            if os.path.lexists(out / name) and name not in self._written:
                raise InputError(f"{out / name}: exists, and `uavpipe detect` did not write it; choose another --out")

    def draft(self, flight: Flight, found: Detections) -> pd.DataFrame:
        """Write the labels and the table of counts, which is returned."""
        fruit, names, counts = found.fruit, stems(flight.photos), _counts(flight, found)
        write_csv(self.drafts / "counts.csv", counts)
        for photo in (photo for photo in flight.photos if photo.name in fruit):
            write_labels(self.drafts / f"labels/{names[photo.name]}.txt", fruit[photo.name], photo.width, photo.height)
        if fruit and found.classes != ("fruit",):
            (self.drafts / "labels" / CLASSES_FILE).write_text("\n".join(found.classes) + "\n", encoding="utf-8")
        return counts

    def install(self, record: Callable[[], dict[str, Any]], notes: list[str]) -> list[str]:
        """Move the drafts in, adding to `notes`, and return their names. `record` gives run.json as it then stands."""
        out, drafts, written = self.out, self.drafts, self._written
        outputs = {name: [_fingerprint(drafts / name)] for name in OUTPUTS if (drafts / name).exists()}
        # Recorded first: wherever the move is cut short, the next run knows both the old files and the new as its own.
        either = {name: written.get(name, []) + outputs.get(name, []) for name in written | outputs}
        notes += write_record(out, record() | {"outputs": either})
        notes += _install(drafts, out, written)
        notes += write_record(out, record() | {"outputs": outputs})
        return list(outputs)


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

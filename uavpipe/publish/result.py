"""The result folder: its files change together or not at all, and a user's own work in it is never lost."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.publish.geopackage import update_geopackage, write_geopackage
from uavpipe.publish.record import GEOPACKAGE, LEDGER, RECORD, read_record
from uavpipe.publish.schema import FORMAT_VERSION
from uavpipe.publish.tables import tree_table, write_csv
from uavpipe.storage import claiming, drafting
from uavpipe.storage.swap import ANY, READY, fingerprint, is_untouched, swap_in

TREES_CSV = "trees.csv"

_WRITER = "uavpipe"
_OWN_NAME = re.compile(r"\w[\w.-]*\.\w+")  # a file in the folder itself


@dataclass(frozen=True)
class Published:
    """Where the files are, and one line for each file of the user's that had to take another name."""

    geopackage: Path
    trees_csv: Path
    record: Path
    notes: tuple[str, ...]


def result_folder(path: Path) -> Path:
    """A result is named by its folder, or by the GeoPackage in it. One that a kill left half moved in is completed."""
    folder = path.parent if path.name.lower() == GEOPACKAGE else path
    if (folder / READY).exists():
        with claiming(folder):
            pass
    if not (folder / GEOPACKAGE).is_file():
        raise InputError(
            f"{path}: not a result folder, with its {GEOPACKAGE}; give the folder that `uavpipe run` wrote"
        )
    return folder


def write_result(
    out: Path,
    layers: Layers,
    record: dict[str, Any],
    *,
    add_files: Callable[[Path], object] = lambda drafts: None,
    keep: Collection[str] = (),
    source: Path | None = None,
) -> Published:
    """Write `yield.gpkg`, `trees.csv`, `run.json`, and what `add_files` puts into the folder that it is given.

    Other files of an earlier result would contradict these, and go, but for those named in `keep`. After a failure,
    `out` is as it was. `source` is a GeoPackage that already holds these fruit, photos and detections.
    """

    def add_all(drafts: Path) -> None:
        if source:
            update_geopackage(source, drafts / GEOPACKAGE, layers)
        else:
            write_geopackage(drafts / GEOPACKAGE, layers)
        write_csv(drafts / TREES_CSV, tree_table(layers.trees))
        add_files(drafts)

    return Published(out / GEOPACKAGE, out / TREES_CSV, out / RECORD, write_files(out, record, add_all, keep))


def write_files(
    out: Path, record: dict[str, Any], add_files: Callable[[Path], object], keep: Collection[str] = ()
) -> tuple[str, ...]:
    """Write `run.json` and the files of `add_files` as `write_result` does, and return notes as in `Published`."""
    with _drafting(out) as drafts:
        add_files(drafts)
        # The ledger is read before it is written anew, so it has no edits to lose, and is never outdated.
        written = {path.name: fingerprint(path) for path in sorted(drafts.iterdir()) if path.name != LEDGER}
        earlier = (known := _known_fingerprints(out)) or {}
        kept = {name: earlier[name] for name in keep if name in earlier}
        _draft_record(drafts, record, kept | written)
        return _swap_in(drafts, known, sorted(earlier.keys() - written.keys() - kept.keys()))


def is_edited(out: Path, name: str) -> bool:
    """Whether a file of that name is in the folder, and is not as uavpipe wrote it."""
    return not is_untouched(out / name, _known_fingerprints(out) or {})


def write_record(out: Path, record: dict[str, Any]) -> tuple[str, ...]:
    """Write `run.json` alone into `out`, and return notes as in `Published`."""
    with _drafting(out) as drafts:
        _draft_record(drafts, record, (known := _known_fingerprints(out)) or {})
        return _swap_in(drafts, known)


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    try:
        with drafting(out) as drafts:
            yield drafts
    except OSError as error:
        raise InputError(
            f"{out}: the result cannot be written ({error.strerror or error}), and nothing there has changed; "
            "free some space or choose another --out, and run again"
        ) from error


def _draft_record(drafts: Path, record: dict[str, Any], fingerprints: dict[str, str]) -> None:
    stamped = record | {"written_by": _WRITER, "format_version": FORMAT_VERSION, "fingerprints": fingerprints}
    text = json.dumps(stamped, indent=2, ensure_ascii=False) + "\n"
    (drafts / RECORD).write_text(text, encoding="utf-8", errors="backslashreplace")


def _known_fingerprints(out: Path) -> dict[str, str] | None:
    """Return the fingerprints in the folder's `run.json`, or None if uavpipe has written none there."""
    record = read_record(out)
    with suppress(ValueError, KeyError, TypeError):
        if record["written_by"] == _WRITER:
            return {name: hashed for name, hashed in dict(record["fingerprints"]).items() if _OWN_NAME.fullmatch(name)}
    return None


def _swap_in(drafts: Path, earlier: dict[str, str] | None, outdated: Collection[str] = ()) -> tuple[str, ...]:
    ours = {LEDGER: ANY} | ({} if earlier is None else earlier | {RECORD: ANY})
    return swap_in(drafts, ours, outdated, last=RECORD)

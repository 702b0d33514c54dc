"""Replacing several files of a folder together, without losing a user's own work in them.

The new files are drafted in a folder, which one rename marks as ready. Before that rename the old files count. After
it the new ones do, and whoever next claims the folder finishes what a kill has cut short. All old files leave before
the first new one comes.
"""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.storage.files import free_name, sync

DRAFTS, READY = ".uavpipe-drafts-", ".uavpipe-ready"
ANY = "any"  # for a fingerprint: that file is replaced whatever it holds

_PLAN, _SPENT = ".plan", ".spent"  # inside the ready folder
# Saved edits may live only in these files beside a database. Beside another database, they would corrupt it.
_JOURNALS = ("-wal", "-journal")
# A GIS keeps a raster's statistics and overviews in the last two, and would show a new raster by the old ones.
_SIDECARS = (*_JOURNALS, "-shm", ".aux.xml", ".ovr")
# SQLite's header holds counters that move when QGIS only opens the file.
_SQLITE_HEADER_BYTES = 100


def swap_in(drafts: Path, ours: Mapping[str, str], outdated: Collection[str], last: str) -> tuple[str, ...]:
    """Move the files of `drafts` into its parent, and the `outdated` ones out. After an error, nothing has changed.

    An old file is deleted only if `ours` has its fingerprint. Any other is kept under a new name, and there is a note
    on it. The file named `last` comes last, and is at no time missing.
    """
    out, ready = drafts.parent, drafts.parent / READY
    finish_swap(out)
    names = [*sorted(path.name for path in drafts.iterdir() if path.name != last), last]
    kept_as = {name: free_name(out / name, "kept", _SIDECARS).name for name in (*names, *outdated)}
    (drafts / _PLAN).write_text(json.dumps([names, list(outdated), ours, kept_as]))
    (drafts / _SPENT).mkdir()
    for path in (*drafts.iterdir(), drafts):
        sync(path)
    try:
        drafts.rename(ready)
        sync(out)
        return finish_swap(out)
    except KeyboardInterrupt:
        finish_swap(out)
        raise
    except (OSError, InputError):
        if ready.exists() and not any((ready / _SPENT).iterdir()):  # every move was undone
            _discard(ready)
        raise


def finish_swap(out: Path) -> tuple[str, ...]:
    """Make the moves that are still to be made, if any. Old files are judged now: they may have been edited since."""
    ready = out / READY
    if not ready.exists():
        return ()
    try:
        names, outdated, ours, kept_as = json.loads((ready / _PLAN).read_bytes())
        if any(Path(name).name != name for name in (*names, *outdated, *kept_as.values())):
            raise ValueError("not a file of this folder")
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        raise InputError(f"{ready}: damaged, so its files cannot be put in place; delete it, and run again") from None
    coming = [name for name in names if (ready / name).exists()]
    moves, notes = [], []
    for name in (*coming, *outdated) if coming else ():
        path = out / name
        if not is_untouched(path, ours):
            pairs = _moves(path, out / kept_as[name])
            if any(os.path.lexists(new) for _, new in pairs):
                pairs = _moves(path, free_name(path, "kept", _SIDECARS))
            notes.append(f"{pairs[0][0]} was edited, or not written by uavpipe: it is kept as {pairs[0][1].name}")
            moves += pairs
        elif name != names[-1]:
            moves += _moves(path, ready / _SPENT / name)
    rename_all(moves + [(ready / name, out / name) for name in coming], out)
    sync(out)
    with suppress(OSError):  # The new result is in place, whatever becomes of the old one.
        _discard(ready)
    return tuple(notes)


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(_SQLITE_HEADER_BYTES if path.suffix == ".gpkg" else 0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_untouched(path: Path, ours: Mapping[str, str]) -> bool:
    """Say whether nothing of the user's is in the file, or in its journals. `ours` has fingerprints by name."""
    journals = [Path(f"{path}{ending}") for ending in _JOURNALS]
    if any(journal.exists() and journal.stat().st_size for journal in journals):
        return False
    if not os.path.lexists(path):
        return True
    if path.name not in ours or not path.is_file():
        return False
    try:
        return ours[path.name] == ANY or ours[path.name] == fingerprint(path)
    except PermissionError:  # Locked by another program, or another user's.
        return False


def rename_all(moves: Sequence[tuple[Path, Path]], out: Path) -> None:
    """Make every move, or if one fails undo those made."""
    for number, (old, new) in enumerate(moves):
        try:
            old.replace(new)
        except OSError as error:
            for source, target in reversed(moves[:number]):
                target.replace(source)
            if not isinstance(error, PermissionError) and error.errno != errno.EBUSY:
                raise
            raise InputError(
                f"{out / old.name}: cannot be replaced, as it is open in another program or is protected; "
                "close it in QGIS or Excel and run again (nothing has changed)"
            ) from error


def _moves(old: Path, new: Path) -> list[tuple[Path, Path]]:
    """Of a file and its sidecars, as far as they exist."""
    return [(Path(f"{old}{end}"), Path(f"{new}{end}")) for end in ("", *_SIDECARS) if os.path.lexists(f"{old}{end}")]


def _discard(ready: Path) -> None:
    """Renamed first, so that a half-deleted folder is never taken for a ready one."""
    shutil.rmtree(ready.rename(ready.with_name(f"{DRAFTS}{uuid.uuid4().hex[:12]}")), ignore_errors=True)

"""Whether a result is a flight's own. Each card is named DCIM, and last week's result must not be written over."""

import hashlib
import itertools
import os
import sqlite3
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath

import xxhash

from uavpipe.errors import PhotoError
from uavpipe.flight.files import VIDEO_SUFFIXES
from uavpipe.pipeline.batch.contents import Contents
from uavpipe.publish.index import query
from uavpipe.publish.record import read_record
from uavpipe.storage import claiming


def is_anothers(out: Path, contents: Contents) -> bool:
    """Whether the result there shares no picture with this flight: none of the same name, in any folder, and bytes."""
    if not (known := _pictures_of(out)):
        return False
    unread = compared = False
    for path in (contents.root / file.name for file in contents.pictures):
        if digests := known.get(path.name):
            try:
                if _digest(path).startswith(tuple(digests)):
                    return False
                compared = True
            except (OSError, PhotoError):
                unread = True
    return compared or not unread


def set_result_aside(out: Path) -> Path:
    """Raises InputError or OSError if it is in use."""
    names = (out.with_name(f"{out.name}.earlier-{number}") for number in itertools.count(1))
    with claiming(out):  # no command is writing there. Windows renames no folder with a held lock
        pass
    return out.rename(next(name for name in names if not os.path.lexists(name)))


def _pictures_of(out: Path) -> dict[str, list[str]]:
    """Digests, or their first digits, by the name of the file. Release 0.3 kept only that of the first photo."""
    record, pairs = read_record(out), []
    with suppress(KeyError, TypeError):
        pairs += [(each["name"], each["digest"]) for each in record.get("videos") or [record["first_photo"]]]
    with suppress(sqlite3.Error):
        pairs += query(out, "SELECT photo, digest FROM photos WHERE digest IS NOT NULL")
    known = defaultdict(list)
    for name, digest in pairs:
        known[PurePosixPath(str(name)).name].append(str(digest))
    return known


def _digest(path: Path) -> str:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        from uavpipe.flight.video.reading import open_video  # slow to load

        return open_video(path).digest
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()

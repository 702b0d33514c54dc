"""A flight's files at one moment, by their names, sizes and times: whether it has changed, or is being copied."""

import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uavpipe.errors import InputError
from uavpipe.flight.files import (
    MARK_SUFFIXES,
    PHOTO_SUFFIXES,
    RAW_SUFFIXES,
    RESULT_MARKER,
    SUBTITLE_SUFFIXES,
    SYSTEM_FOLDERS,
    VIDEO_SUFFIXES,
)

MOST_FILES = 1_000_000  # twenty hectares of census, with raw twins and labels, have a third of it
PICTURE_SUFFIXES = PHOTO_SUFFIXES | RAW_SUFFIXES | VIDEO_SUFFIXES
READ_SUFFIXES = PICTURE_SUFFIXES | MARK_SUFFIXES | SUBTITLE_SUFFIXES | {".tfw"}
# Of rsync (.NAME.JPG.Ab12Cd), browsers, WinSCP, rclone, Syncthing, Resilio and Baidu Netdisk.
_TEMPORARY = re.compile(
    r"\.(?!_).+\.\w+\.[a-z0-9]{6}|.+\.(part|partial|filepart|crdownload|opdownload|download|downloading|tmp|!sync)",
    re.IGNORECASE,
)
_BROWSING = {"thumbs.db", "desktop.ini"}  # written by looking at a folder
# Windows gives a copy its full size first. Cameras pad a file with zeros too, but with less than this.
_PADDING_BYTES = 128 * 1024
_COMPRESSED_SUFFIXES = (PHOTO_SUFFIXES | VIDEO_SUFFIXES) - {".tif", ".tiff"}


class Stamp(NamedTuple):
    name: str  # below the folder that was listed
    size: int
    modified_ns: int  # a copy often keeps the original's
    touched_ns: int  # which no copy keeps: the last change of any kind, or on Windows the creation

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()  # noqa: PTH122 - a Path for each file is slow


@dataclass(frozen=True)
class Contents:
    root: Path
    files: list[Stamp]
    temporary: list[Stamp]
    touched_s: float  # the last change of a file, or of the names in a folder

    @property
    def pictures(self) -> list[Stamp]:
        return [file for file in self.files if file.suffix in PICTURE_SUFFIXES]

    @property
    def read(self) -> list[Stamp]:
        """Those that a run reads without being told to."""
        return [file for file in self.files if file.suffix in READ_SUFFIXES]

    def unfinished(self, stalled_s: float) -> str | None:
        """The name of a file that is half copied, and was written within that time."""
        since_ns = time.time_ns() - stalled_s * 1e9
        hollow = (file for file in self.files if file.touched_ns > since_ns and _is_hollow(self.root / file.name, file))
        return next((file.name for file in self.temporary if file.touched_ns > since_ns), None) or next(
            (file.name for file in hollow), None
        )


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def read_contents(path: Path) -> Contents:
    """All below a folder; or a file and those named after it, such as its subtitles or a Shapefile's parts."""
    files, temporary, touched_ns = [], [], 0
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir() raises where permission is lacking
    for number, (name, status) in enumerate(_below(path) if is_folder else _beside(path)):
        if number > MOST_FILES:
            raise InputError(
                f"{path}: it holds more than {MOST_FILES:,} files; check that this is the folder you meant"
            )
        last = name.rpartition("/")[2]
        stamp = Stamp(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stat.S_ISREG(status.st_mode):
            if _TEMPORARY.fullmatch(last):
                temporary.append(stamp)
            elif last.startswith((".", "~$")) or last.lower() in _BROWSING or last.endswith(("-wal", "-shm")):
                continue
            else:
                files.append(stamp)
        touched_ns = max(touched_ns, status.st_ctime_ns, status.st_mtime_ns)
    return Contents(path if is_folder else path.parent, sorted(files), sorted(temporary), touched_ns / 1e9)


def _below(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """The folders that `list_folder` enters, and all their files, hidden ones too."""
    seen, folders = set(root.resolve().parents), [(root, "")]
    while folders:
        folder, prefix = folders.pop()
        if (place := folder.resolve()) in seen or (prefix and os.path.lexists(folder / RESULT_MARKER)):
            continue
        seen.add(place)
        for name, status in _statuses(folder, [os.curdir, *_names(folder)]):
            if name == os.curdir or not stat.S_ISDIR(status.st_mode):
                yield prefix + name, status
            elif not name.startswith(".") and name.lower() not in SYSTEM_FOLDERS:
                folders.append((folder / name, f"{prefix}{name}/"))


def _beside(path: Path) -> Iterator[tuple[str, os.stat_result]]:
    stem = f"{path.stem.lower()}."
    names = [name for name in _names(path.parent) if name.lower().lstrip(".").startswith(stem) or name == path.name]
    others = [name for name in names if name != path.name and Path(name).suffix.lower() in PICTURE_SUFFIXES]
    found = _statuses(path.parent, sorted({*names} - {*others}))
    return ((name, status) for name, status in found if not stat.S_ISDIR(status.st_mode))


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:  # a run says why
        return []


def _statuses(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        with suppress(OSError):  # renamed since it was listed
            yield name, os.stat(f"{folder}{os.sep}{name}")  # noqa: PTH116


def _is_hollow(path: Path, file: Stamp) -> bool:
    if file.suffix not in PICTURE_SUFFIXES or not file.size:
        return False
    try:
        with path.open("rb") as stream:
            # A TIFF may end in black.
            for count in (8, _PADDING_BYTES if file.suffix in _COMPRESSED_SUFFIXES else 0):
                stream.seek(file.size - (count := min(count, file.size // 4)))
                if not count or any(stream.read(count)):
                    return False
    except OSError as error:
        return isinstance(error, PermissionError) and os.name == "nt"  # where a copy keeps others out of the file
    return True

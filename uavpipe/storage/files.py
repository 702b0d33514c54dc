"""Single files, written whole or not at all."""

import errno
import hashlib
import itertools
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CHECKSUM_BYTES = 32
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARTS = f".{'[0-9a-f]' * 12}.part*"  # matches the drafts of `replacing`


@contextmanager
def replacing(path: Path, *, synced: bool = True) -> Iterator[Path]:
    """Yield a new path beside `path`, with the same suffix, that takes its place only if the block succeeds.

    Unless `synced`, a power cut may leave `path` empty or damaged.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.part{path.suffix}")
    try:
        yield draft
        if synced:
            sync(draft)
        draft.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:  # a failed write does not say which disk is full
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk. A share may report being full only now."""
    if not path.is_dir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some shares cannot sync a folder
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_checked(path: Path, data: bytes, stamp: bytes = b"") -> None:
    """The file ends in the SHA-256 of `stamp` and the rest, which also gives away what a power cut has spoilt."""
    with replacing(path, synced=False) as draft:
        draft.write_bytes(data + _checksum(data, stamp))


def read_checked(path: Path, stamp: bytes = b"") -> bytes | None:
    """What `write_checked` was given, or None if the file is missing, damaged, or was given another stamp."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[:-CHECKSUM_BYTES]
    return data if _checksum(data, stamp) == stored[-CHECKSUM_BYTES:] else None


def _checksum(data: bytes, stamp: bytes) -> bytes:
    checksum = hashlib.sha256(stamp)
    checksum.update(data)
    return checksum.digest()


def free_name(path: Path, label: str, sidecars: Sequence[str] = ()) -> Path:
    """The first `name.label-N.suffix` that is not taken, either as it is or with one of the sidecars' endings."""
    names = (path.with_name(f"{path.stem}.{label}-{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not any(os.path.lexists(f"{name}{end}") for end in ("", *sidecars)))


def set_aside(path: Path) -> Path:
    """Rename a file that would be overwritten to the first free `name.earlier-N.suffix`, and return that path."""
    return path.rename(free_name(path, "earlier"))

"""Writing files so that a failure never leaves half of one."""

import hashlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from uavpipe.errors import InputError

LOCK = ".uavpipe.lock"
DRAFTS = ".uavpipe-drafts-"
CHECKSUM_BYTES = 32


@contextmanager
def claiming(out: Path) -> Iterator[None]:
    """Make a command's output folder, and keep other commands out of it. A bad folder fails here, before the work."""
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(out / LOCK, timeout=0))
            with drafting(out):  # an earlier lock file opens even in a read-only folder
                pass
        except Timeout:
            raise InputError(f"{out}: another uavpipe is writing there; wait for it, or choose another --out") from None
        except OSError as error:
            raise InputError(f"{out}: cannot be written ({error.strerror}); choose another folder with --out") from None
        for abandoned in out.glob(f"{DRAFTS}*"):  # by a command that was killed
            shutil.rmtree(abandoned, ignore_errors=True)
        yield


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yield a temporary folder inside `out`, from which a rename cannot cross disks."""
    # Not tempfile's: on Windows its files would stay readable by their owner only.
    drafts = out / f"{DRAFTS}{uuid.uuid4().hex[:12]}"
    try:
        drafts.mkdir(parents=True)
        yield drafts
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new path beside `path`, with the same suffix, that takes its place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.part{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_checked(path: Path, data: bytes) -> None:
    """The file ends in the SHA-256 of the rest."""
    with replacing(path) as draft:
        draft.write_bytes(data + hashlib.sha256(data).digest())


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` was given, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[:-CHECKSUM_BYTES]
    return data if hashlib.sha256(data).digest() == stored[-CHECKSUM_BYTES:] else None


def cache_folder() -> Path:
    return user_cache_path("uavpipe")


@contextmanager
def model_cache() -> Iterator[Path]:
    """Yield the user's cache folder. Failing to write there is explained."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise InputError(
            f"{folder}: the model cannot be kept there ({error.strerror}); "
            "make that folder writable, or name another in XDG_CACHE_HOME"
        ) from None


def free_name(path: Path, label: str, sidecars: Sequence[str] = ()) -> Path:
    """The first `name.label-N.suffix` that is not taken, either as it is or with one of the sidecars' endings."""
    names = (path.with_name(f"{path.stem}.{label}-{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not any(os.path.lexists(f"{name}{end}") for end in ("", *sidecars)))


def set_aside(path: Path) -> Path:
    """Rename a file that would be overwritten to the first free `name.earlier-N.suffix`, and return that path."""
    return path.rename(free_name(path, "earlier"))

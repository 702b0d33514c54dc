"""The folders that commands write into, cleared of what a killed command left there."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from uavpipe.errors import InputError
from uavpipe.storage.files import PARTS
from uavpipe.storage.swap import DRAFTS, finish_swap

__all__ = ["DRAFTS", "LOCK", "cache_folder", "claiming", "drafting", "model_cache"]

LOCK = ".uavpipe.lock"
ABANDONED_S = 600  # where no lock says that a draft's writer is gone: far longer than any model takes to write


@contextmanager
def claiming(out: Path) -> Iterator[None]:
    """Make a command's output folder, and keep other commands out of it. A bad folder fails here, before the work.

    If the last command there was killed, its result is put in place if that was complete, and its drafts go.
    """
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(out / LOCK, timeout=0))
            finish_swap(out)
            for abandoned in out.glob(f"{DRAFTS}*"):  # first, as they may be what fills the disk
                shutil.rmtree(abandoned, ignore_errors=True)
            for part in [*out.glob(PARTS), *(out / "cache").rglob(PARTS)]:
                part.unlink(missing_ok=True)
            with drafting(out):  # an earlier lock file opens even in a read-only folder
                pass
        except Timeout:
            raise InputError(f"{out}: another uavpipe is writing there; wait for it, or choose another --out") from None
        except OSError as error:
            raise InputError(f"{out}: cannot be written ({error.strerror}); choose another folder with --out") from None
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


def cache_folder() -> Path:
    return user_cache_path("uavpipe")


@contextmanager
def model_cache() -> Iterator[Path]:
    """Yield the user's cache folder. Failing to write there is explained."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for part in folder.rglob(PARTS):
            with suppress(OSError):  # its writer, or another sweeper, was first
                if time.time() - part.stat().st_mtime > ABANDONED_S:
                    part.unlink()
        yield folder
    except OSError as error:
        raise InputError(
            f"{folder}: the model cannot be kept there ({error.strerror}); "
            "make that folder writable, or name another in XDG_CACHE_HOME"
        ) from None

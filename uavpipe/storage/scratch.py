"""One temporary folder for all that a command, its libraries and its workers put aside."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "uavpipe-command-"


@contextmanager
def own_scratch() -> Iterator[None]:
    """Make a new folder the temporary one of this process and its children. Those of killed commands are deleted."""
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is reported by what needs the room
            root = Path(tempfile.gettempdir())
            for abandoned in root.glob(f"{PREFIX}*.lock"):
                with suppress(OSError), _held(abandoned):  # unless it is in use, or another user's
                    pass
            folder = stack.enter_context(_held(root / f"{PREFIX}{uuid.uuid4().hex[:8]}.lock"))
            folder.mkdir(mode=0o700)
            os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        yield


@contextmanager
def _held(lock: Path) -> Iterator[Path]:
    """Yield the lock's folder, and delete both afterwards."""
    with FileLock(lock, timeout=0, mode=0o600, thread_local=False):
        try:
            yield lock.with_suffix("")
        finally:
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()

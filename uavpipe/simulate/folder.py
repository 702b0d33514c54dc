"""The folder that rendered data goes into."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uavpipe.errors import InputError


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a folder whose contents move into `out` if the block succeeds. `out` must be absent or empty."""
    draft = out.absolute() / "uavpipe-unfinished"  # in plain sight, in case the process is killed
    if out.exists() and (not out.is_dir() or {entry.name for entry in out.iterdir()} - {draft.name}):
        raise InputError(f"{out}: already holds data, which rendering would mix with its own; name a new folder")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}); name another folder") from None
    try:
        yield draft
        for entry in list(draft.iterdir()):
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(draft)

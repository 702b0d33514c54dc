"""Results of a stage for each photo, kept as plain arrays."""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uavpipe.installation import releases
from uavpipe.storage import read_checked, write_checked
from uavpipe.survey.work import Arrays, Key


@dataclass(frozen=True)
class Cache:
    """A key holds all that an entry depends on: the stage's version, its settings and the digests of its inputs.

    An entry is stamped with its key and with the releases that made it. One with another stamp counts as missing.
    """

    folder: Path

    def has(self, stage: str, key: Key) -> bool:
        return read_checked(*self._entry(stage, key)) is not None

    def get(self, stage: str, key: Key) -> Arrays | None:
        """None if the entry is missing, damaged or stale."""
        if (packed := read_checked(*self._entry(stage, key))) is None:
            return None
        with np.load(io.BytesIO(packed), allow_pickle=False) as entry:
            return dict(entry)

    def put(self, stage: str, key: Key, arrays: Arrays) -> None:
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        path, stamp = self._entry(stage, key)
        write_checked(path, packed.getvalue(), stamp)  # a zip's checksums do not cover its list of arrays

    def _entry(self, stage: str, key: Key) -> tuple[Path, bytes]:
        """Its path and its stamp. The path leaves out the releases, so that a stale entry is overwritten."""
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
        return self.folder / stage / f"{name}.npz", f"{stage} {name} {releases()}".encode()

"""Results of a stage for each photo, kept as plain arrays."""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uavpipe.storage import read_checked, write_checked
from uavpipe.survey.work import Arrays, Key


@dataclass(frozen=True)
class Cache:
    """A key holds all that an entry depends on: the stage's version, its settings and the digests of its inputs."""

    folder: Path

    def has(self, stage: str, key: Key) -> bool:
        return read_checked(self._path(stage, key)) is not None

    def get(self, stage: str, key: Key) -> Arrays | None:
        """None if the entry is missing or damaged."""
        if (packed := read_checked(self._path(stage, key))) is None:
            return None
        with np.load(io.BytesIO(packed), allow_pickle=False) as entry:
            return dict(entry)

    def put(self, stage: str, key: Key, arrays: Arrays) -> None:
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        write_checked(self._path(stage, key), packed.getvalue())  # a zip's checksums do not cover its list of arrays

    def _path(self, stage: str, key: Key) -> Path:
        return self.folder / stage / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.npz"

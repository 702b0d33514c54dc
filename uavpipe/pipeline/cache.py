"""Results of a stage for each photo, kept as plain arrays."""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uavpipe.storage import replacing
from uavpipe.survey.work import Arrays, Key

# An entry ends in the SHA-256 of the rest: a zip's own checksums do not cover its list of arrays.
CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Cache:
    """A key holds all that an entry depends on: the stage's version, its settings and the digests of its inputs."""

    folder: Path

    def has(self, stage: str, key: Key) -> bool:
        return self._packed(stage, key) is not None

    def get(self, stage: str, key: Key) -> Arrays | None:
        """None if the entry is missing or damaged."""
        if (packed := self._packed(stage, key)) is None:
            return None
        with np.load(io.BytesIO(packed), allow_pickle=False) as entry:
            return dict(entry)

    def put(self, stage: str, key: Key, arrays: Arrays) -> None:
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        with replacing(self._path(stage, key)) as draft:
            draft.write_bytes(packed.getvalue() + hashlib.sha256(packed.getvalue()).digest())

    def _packed(self, stage: str, key: Key) -> bytes | None:
        try:
            data = self._path(stage, key).read_bytes()
        except OSError:
            return None
        packed, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
        return packed if hashlib.sha256(packed).digest() == checksum else None

    def _path(self, stage: str, key: Key) -> Path:
        return self.folder / stage / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.npz"

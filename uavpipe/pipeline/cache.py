"""Results of a stage for each photo, kept as plain arrays."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from uavpipe.storage import replacing

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Cache:
    """A key holds all that an entry depends on: the stage's version, its settings and the digests of its inputs."""

    folder: Path

    def get(self, stage: str, key: tuple[object, ...]) -> Arrays | None:
        """None if the entry is missing or damaged."""
        try:
            with self._path(stage, key).open("rb") as stream, np.load(stream, allow_pickle=False) as entry:
                return dict(entry)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None

    def put(self, stage: str, key: tuple[object, ...], arrays: Arrays) -> None:
        with replacing(self._path(stage, key)) as draft:
            np.savez(draft, allow_pickle=False, **arrays)

    def _path(self, stage: str, key: tuple[object, ...]) -> Path:
        return self.folder / stage / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.npz"

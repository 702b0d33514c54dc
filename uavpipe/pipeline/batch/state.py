"""What a batch remembers of each flight. It only saves work: without it, a flight is counted again from its cache."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict

from uavpipe.errors import InputError
from uavpipe.pipeline.batch.contents import digest
from uavpipe.storage import replacing

STATES = ".uavpipe-batch"
FORMAT_VERSION = 1


class State(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    name: str  # of the result folder
    source: str
    status: Literal["done", "failed", "waiting", "empty"] = "waiting"
    reason: str = ""
    signature: str = ""  # of the flight when it was last tried, as in `Order`
    exact: str = ""
    tries_left: int = 0  # after a crash, which may not happen again
    begun: bool = False  # and not ended well, so that others go first
    skipped: int = 0  # photos

    def but(self, **changes: Any) -> "State":
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Store:
    """A file for each flight, which only the holder of that flight's lock writes."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out / STATES

    def all(self) -> dict[str, State]:
        states = filter(None, map(self._read, sorted(self.folder.glob("[!.]*.json"))))
        return {state.name: state for state in states}

    def get(self, name: str) -> State | None:
        return self._read(self._path(name, "json"))

    def put(self, state: State) -> None:
        with replacing(self._path(state.name, "json")) as draft:
            draft.write_text(json.dumps(state.model_dump(), indent=1) + "\n", encoding="ascii")

    def marker(self, name: str) -> Path:
        """It is there while the flight is counted, or if the batch was killed then. Even a full disk lets it go."""
        return self._path(name, "counting")

    @contextmanager
    def taking(self, name: str) -> Iterator[bool]:
        """Whether the flight was free. The system itself releases the lock of a process that dies."""
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self._path(name, "lock"), timeout=0))
                free = True
            except Timeout:
                free = False
            yield free

    def _path(self, name: str, ending: str) -> Path:
        return self.folder / f"{digest(name.casefold())}.{ending}"

    def _read(self, path: Path) -> State | None:
        try:
            stored = dict(json.loads(path.read_bytes()))
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: written by a newer uavpipe; upgrade, or choose another --out")
            state = State.model_validate(stored)
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            return None
        return state if path == self._path(state.name, "json") and Path(state.name).name == state.name else None

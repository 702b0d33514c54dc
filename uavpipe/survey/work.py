"""How a stage hands its tasks to workers, without knowing what runs them or where results are kept."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from uavpipe.errors import PhotoError
from uavpipe.flight.camera import Camera

Arrays = dict[str, NDArray[Any]]
Key = tuple[object, ...]  # fit for JSON
Item = TypeVar("Item")
Result = TypeVar("Result")
Task = tuple[Key, Callable[[], Item]]  # as for `Work.cached`


class Work(Protocol):
    """Functions and items must be picklable. A task that raises PhotoError, or kills its worker, has one as its result.

    Results come in the order of the items. `activity` is shown beside the progress bar.
    """

    def map(
        self, activity: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Sequence[Result | PhotoError]: ...

    def cached(
        self, activity: str, function: Callable[[Item], Arrays], keys: Sequence[Key], item: Callable[[int], Item]
    ) -> Sequence[Arrays | PhotoError]:
        """Like `map`, for results that are kept between runs and may not all fit in memory.

        A key holds all that its result depends on, the function's version included. `item(n)` is called only if
        `keys[n]` has no result yet, just before its task is sent. A result is read from disk each time it is asked for.
        """


class InProcess:
    """Does the work in the caller's own thread, and keeps nothing."""

    def map(
        self, activity: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Sequence[Result | PhotoError]:
        return [_attempt(function, item) for item in items]

    def cached(
        self, activity: str, function: Callable[[Item], Arrays], keys: Sequence[Key], item: Callable[[int], Item]
    ) -> Sequence[Arrays | PhotoError]:
        return [_attempt(function, item(number)) for number in range(len(keys))]


@dataclass(frozen=True)
class Lazy(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    length: int
    make: Callable[[int], Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.make(range(self.length)[index])


def cached_together(
    work: Work, activity: str, function: Callable[[Item], Arrays], groups: Sequence[Sequence[Task[Item]]]
) -> list[Sequence[Arrays | PhotoError]]:
    """`Work.cached` for each group. All are sent at once, so that many small groups keep the workers busy."""
    tasks = [task for group in groups for task in group]
    results = work.cached(activity, function, [key for key, _ in tasks], lambda number: tasks[number][1]())

    def part(start: int, stop: int) -> Lazy:
        return Lazy(stop - start, lambda number: results[start + number])

    return [part(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0))]


def digest(*arrays: NDArray[Any]) -> str:
    """Stands for arrays of numbers in a key."""
    state = xxhash.xxh3_128(repr([(array.dtype.str, array.shape) for array in arrays]).encode())
    for array in arrays:
        state.update(np.ascontiguousarray(array).tobytes())
    return state.hexdigest()


def camera_key(camera: Camera) -> Key:
    return astuple(camera.lens), camera.position_m.tolist(), astuple(camera.attitude)


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | PhotoError:
    try:
        return function(item)
    except PhotoError as error:
        return error

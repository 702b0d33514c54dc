"""How a stage hands its tasks to workers, without knowing what runs them or where results are kept."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from uavpipe.errors import PhotoError

Arrays = dict[str, NDArray[Any]]
Key = tuple[object, ...]  # fit for JSON
Item = TypeVar("Item")
Result = TypeVar("Result")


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


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | PhotoError:
    try:
        return function(item)
    except PhotoError as error:
        return error

"""A stage's tasks on the cluster or on threads, with a progress bar and the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from dask.system import cpu_count

from uavpipe.errors import CrashError, PhotoError
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import Detecting, dispatch
from uavpipe.pipeline.progress import progress_bar
from uavpipe.survey.work import Arrays, InProcess, Item, Key, Lazy, Result

MAX_THREADS = 8  # each may hold a decoded photo


class _KeptWork(ABC):
    """See `uavpipe.survey.work.Work`. Cache entries go into a folder named after the function."""

    cache: Cache

    def map(
        self, activity: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Sequence[Result | PhotoError]:
        results = dict(self._each(activity, function, items))
        return [results[index] for index in range(len(items))]

    def cached(
        self, activity: str, function: Callable[..., Arrays], keys: Sequence[Key], item: Callable[[int], Any]
    ) -> Sequence[Arrays | PhotoError]:
        stage = getattr(function, "func", function).__name__.lstrip("_")  # `func` of a partial
        failed: dict[int, PhotoError] = {}

        def compute(numbers: list[int]) -> None:
            for index, result in self._each(activity, function, Lazy(len(numbers), lambda n: item(numbers[n]))):
                if isinstance(result, PhotoError):
                    failed[numbers[index]] = result
                else:
                    self.cache.put(stage, keys[numbers[index]], result)

        def read(number: int) -> Arrays | PhotoError:
            while (result := failed.get(number, self.cache.get(stage, keys[number]))) is None:
                compute([number])  # it was deleted during the run
            return result

        compute([number for number, key in enumerate(keys) if not self.cache.has(stage, key)])
        return Lazy(len(keys), read)

    @abstractmethod
    def _each(self, activity: str, function: Callable[..., Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Each item's number and result, in any order."""


@dataclass(frozen=True)
class ClusterWork(_KeptWork):
    """With `detecting`, items are photos, and functions also get a detector."""

    cluster: Cluster
    cache: Cache
    detecting: Detecting | None = None
    crashed: set[str] = field(default_factory=set)  # the activities in which a task kept ending its worker

    def _each(self, activity: str, function: Callable[..., Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        with progress_bar(activity, len(items), self.detecting.unit if self.detecting else "tasks") as advance:
            for finished in dispatch(self.cluster, function, items, self.detecting):
                if isinstance(finished[1], CrashError):
                    self.crashed.add(activity)
                yield finished
                advance(", ".join(sorted(self.detecting.devices)) if self.detecting else "")


@dataclass(frozen=True)
class ThreadWork(_KeptWork):
    """On threads of this process: for tasks that release the GIL, and take less time than a cluster does to start.

    A crash here ends the command, so it is only for photos that a worker has decoded unharmed.
    """

    cache: Cache
    threads: int | None = None  # by default, one for each core

    def _each(self, activity: str, function: Callable[..., Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        def attempt(number: int) -> tuple[int, Any]:
            return number, InProcess().map(activity, function, [items[number]])[0]

        pool = ThreadPoolExecutor(min(self.threads or cpu_count(), MAX_THREADS))
        try:
            with progress_bar(activity, len(items)) as advance:
                for finished in pool.map(attempt, range(len(items))):
                    yield finished
                    advance("")
        finally:
            pool.shutdown(cancel_futures=True)

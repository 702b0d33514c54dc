"""A stage's tasks on the cluster, with a progress bar and the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from uavpipe.errors import PhotoError
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.progress import progress_bar
from uavpipe.survey.work import Arrays, Item, Key, Result


@dataclass(frozen=True)
class ClusterWork:
    """See `uavpipe.survey.work.Work`. Cache entries go into a folder named after the function."""

    cluster: Cluster
    cache: Cache

    def map(
        self, activity: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Sequence[Result | PhotoError]:
        results: dict[int, Result | PhotoError] = {}
        with progress_bar(activity, len(items), "tasks") as advance:
            for index, result in self.cluster.each(function, items):
                results[index] = result
                advance("")
        return [results[index] for index in range(len(items))]

    def cached(
        self, activity: str, function: Callable[[Item], Arrays], keys: Sequence[Key], item: Callable[[int], Item]
    ) -> Sequence[Arrays | PhotoError]:
        stage = function.__name__.lstrip("_")
        failed: dict[int, PhotoError] = {}

        def compute(numbers: list[int]) -> None:
            with progress_bar(activity, len(numbers), "tasks") as advance:
                for index, result in self.cluster.each(function, _Lazy(len(numbers), lambda n: item(numbers[n]))):
                    if isinstance(result, PhotoError):
                        failed[numbers[index]] = result
                    else:
                        self.cache.put(stage, keys[numbers[index]], result)
                    advance("")

        def read(number: int) -> Arrays | PhotoError:
            while (result := failed.get(number, self.cache.get(stage, keys[number]))) is None:
                compute([number])  # it was deleted during the run
            return result

        compute([number for number, key in enumerate(keys) if self.cache.get(stage, key) is None])
        return _Lazy(len(keys), read)


@dataclass(frozen=True)
class _Lazy(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    length: int
    make: Callable[[int], Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.make(range(self.length)[index])

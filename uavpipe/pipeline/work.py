"""A stage's tasks on the cluster, with a progress bar and the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from uavpipe.errors import PhotoError
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import Detecting, dispatch
from uavpipe.pipeline.progress import progress_bar
from uavpipe.survey.work import Arrays, Item, Key, Lazy, Result


@dataclass(frozen=True)
class ClusterWork:
    """See `uavpipe.survey.work.Work`. Cache entries go into a folder named after the function.

    With `detecting`, items are photos, and functions also get a detector.
    """

    cluster: Cluster
    cache: Cache
    detecting: Detecting | None = None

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

    def _each(self, activity: str, function: Callable[..., Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        with progress_bar(activity, len(items), "photos" if self.detecting else "tasks") as advance:
            for finished in dispatch(self.cluster, function, items, self.detecting):
                yield finished
                advance(", ".join(sorted(self.detecting.devices)) if self.detecting else "")

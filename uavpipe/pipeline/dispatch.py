"""Handing items to workers, and gathering their results whatever becomes of the workers.

Each task goes to one named worker. So it reaches only a worker that has been checked and is of the right kind, and an
item that crashes workers costs two of them, where Dask's own retries would pass it round four.
"""

import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
from distributed import KilledWorker
from distributed.client import ClosedClientError

from uavpipe.errors import ClusterError, CrashError, InputError, PhotoError
from uavpipe.pipeline.cluster import ROLL_CALL_S, Cluster
from uavpipe.pipeline.roster import Member, Roster
from uavpipe.pipeline.stalls import Patience
from uavpipe.pipeline.worker import Done, work_through
from uavpipe.weights import Model

TASK_S = 0.5  # a task costs Dask about 6 ms, so quick items go several to a task, up to this long
MOST_ITEMS = 64  # to a task, so that few are held in memory or lost in a crash
TASKS_A_THREAD = 2  # one running and one waiting, so that no thread waits for the client
CRASHED = "it stopped its worker twice, through a fault in the file or lack of memory; check it, or use fewer --workers"


@dataclass
class Detecting:
    """The model that tasks need, and what they report of its use."""

    model: Model
    unit: str = "photos"  # what the items are, for the progress bar
    devices: set[str] = field(default_factory=set)
    network_s: float = 0.0
    work_s: float = 0.0  # the whole of the tasks, without loading the model


def dispatch(
    cluster: Cluster,
    function: Callable[..., Any],
    items: Sequence[Any],
    detecting: Detecting | None = None,
    *,
    training: bool = False,
) -> Iterator[tuple[int, Any]]:
    """Each item's index and result, as they finish. A PhotoError is a result; any other error is raised.

    With `detecting`, the function also gets the worker's detector. An item is not asked for until it is sent.
    With `training`, a worker takes one item at a time, and the function gets its `device` and `threads` as keywords.
    """
    new_round = partial(_Round, cluster, function, items, detecting, training, Patience())
    first = new_round()
    yield from first.run(range(len(items)))
    # A crash takes down everything on that worker. Run alone, only the item at fault crashes again.
    for index in sorted(first.lost):
        again = new_round()
        yield from again.run([index])
        if again.lost:
            yield index, CrashError(CRASHED)


def items_a_task(waiting: int, threads: int, item_s: float | None) -> int:
    """One until their pace is known, and fewer towards the end, so that all threads finish together."""
    if item_s is None:
        return 1
    return max(1, min(int(TASK_S / max(item_s, 1e-6)), MOST_ITEMS, waiting // (TASKS_A_THREAD * threads)))


class _Task(NamedTuple):
    member: Member
    indices: list[int]
    executor: Executor  # its own
    sent_s: float


class _Round:
    """One try at each of some items."""

    def __init__(
        self,
        cluster: Cluster,
        function: Callable[..., Any],
        items: Sequence[Any],
        detecting: Detecting | None,
        training: bool,
        patience: Patience,
    ) -> None:
        self._training, self._patience = training, patience
        self.lost: list[int] = []  # with their worker
        self._cluster, self._function, self._items, self._detecting = cluster, function, items, detecting
        self._model = detecting.model if detecting else None
        self._waiting = deque[int]()
        self._running: dict[Future[Done], _Task] = {}
        self._finished, self._seconds = 0, 0.0

    def run(self, indices: Iterable[int]) -> Iterator[tuple[int, Any]]:
        self._waiting.extend(indices)
        results: list[tuple[int, Any]] = []
        while self._waiting or self._running:
            self._cluster.start(self._model)
            if not self._running:
                self._cluster.wait_for_workers(self._model, self._training)
            (self._send_one_each if self._training else self._send)(self._cluster.roster())
            yield from results  # only now, so that the workers are busy while the caller stores them
            since = time.monotonic()
            ended = wait(self._running, ROLL_CALL_S, FIRST_COMPLETED).done
            self._patience.tick(time.monotonic() - since)
            results = [result for future in ended for result in self._receive(future)]
            self._end_the_hung()
            self._give_up_on_the_gone()
        yield from results

    def _send(self, roster: Roster) -> None:
        members = roster.fit_for(self._model)
        threads = sum(member.threads for member in members)
        tasks = Counter(task.member.address for task in self._running.values())
        while members and self._waiting:
            member = min(members, key=lambda member: tasks[member.address] / member.threads)
            # The last items wait here for whichever worker is free first.
            depth = TASKS_A_THREAD if len(members) == 1 or len(self._waiting) > threads else 1
            if tasks[member.address] >= depth * member.threads:
                return
            item_s = self._seconds / self._finished if self._finished else None
            indices = [self._waiting.popleft() for _ in range(items_a_task(len(self._waiting), threads, item_s))]
            self._submit(roster, member, indices, self._function)
            tasks[member.address] += 1

    def _send_one_each(self, roster: Roster) -> None:
        busy = {task.member.address for task in self._running.values()}
        for member in roster.detecting():
            if self._waiting and member.address not in busy:
                function = partial(self._function, device=member.device, threads=member.threads)
                self._submit(roster, member, [self._waiting.popleft()], function)

    def _submit(self, roster: Roster, member: Member, indices: list[int], function: Callable[..., Any]) -> None:
        executor = roster.client.get_executor(workers=[member.address], pure=False)
        task = _Task(member, indices, executor, self._patience.now_s)
        needs = (task.member.loading, []) if self._model else (None, self._cluster.shared)
        call = cloudpickle.dumps(_Call((function, [self._items[index] for index in task.indices], *needs)))
        try:
            self._running[task.executor.submit(pickle.loads, call)] = task
        except ClosedClientError:
            raise self._cluster.lost() from None

    def _receive(self, future: Future[Done]) -> Iterable[tuple[int, Any]]:
        member, indices, _, sent_s = self._running.pop(future)
        if future.cancelled():
            raise self._cluster.lost()
        try:
            done = future.result()
        except KilledWorker:
            self.lost += indices
            self._cluster.roster(fresh=True)  # or its next task might go to the same dead address
            return []
        except MemoryError:  # alone, an item may find room
            self.lost += indices
            return []
        self._patience.finished(sent_s)
        for path in done.unseen:
            if os.access(path, os.R_OK):  # so the fault is not the file's
                raise ClusterError(
                    f"{path}: worker {member.address} on {member.host} cannot see it; "
                    "mount it there under the same path, readable by that worker"
                )
        for result in done.results:
            if isinstance(result, InputError) and not isinstance(result, PhotoError):
                raise result
        self._finished, self._seconds = self._finished + len(indices), self._seconds + done.seconds
        if self._detecting:
            self._detecting.devices.add(done.device)
            self._detecting.network_s += done.network_s
            self._detecting.work_s += done.seconds
        return zip(indices, done.results, strict=True)

    def _end_the_hung(self) -> None:
        """A thread cannot be stopped, so its worker is ended. From there on it is as after a crash."""
        hung = {task.member.address for task in self._running.values() if self._patience.is_overdue(task.sent_s)}
        if hung and not self._training:  # a training takes as long as it is told to
            with suppress(OSError):
                self._cluster.roster().client.run(os._exit, 1, workers=sorted(hung), on_error="ignore")
            self._cluster.roster(fresh=True)

    def _give_up_on_the_gone(self) -> None:
        """A scheduler would hold their tasks for ever, in case they came back."""
        present = {member.address for member in self._cluster.roster().members}
        for future, task in list(self._running.items()):
            if task.member.address not in present and not future.done():
                task.executor.shutdown(wait=False)
                self.lost += self._running.pop(future).indices


@dataclass(frozen=True)
class _Call:
    """Unpickling this does the work. To Dask it is plain bytes, which the scheduler needs no uavpipe to pass on."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Callable[..., Done], tuple[Any, ...]]:
        return work_through, self.arguments

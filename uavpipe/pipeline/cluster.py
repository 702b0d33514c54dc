"""The Dask workers: a local cluster that starts when first needed, or someone else's."""

import itertools
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.machinery import ModuleSpec
from typing import Any, Self, TypeVar

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, Nanny, Scheduler, SpecCluster, as_completed
from distributed.comm.addressing import get_address_host_port

from uavpipe.detect.devices import choose_cards
from uavpipe.errors import InputError, PhotoError
from uavpipe.settings import DetectorSettings

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_WORKER_THREADS = 4  # they share one copy of the model; more would queue on Python's lock
GPU_WORKER_THREADS = 12  # at most; they decode photos while one of them uses the card
TASKS_A_THREAD = 3  # submitted ahead: enough to keep threads busy, few enough that any flight fits in memory
CONNECT_S, WORKERS_S = 15, 600  # a batch system can take minutes to start the first worker
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # `each` does the retrying, one photo at a time
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
}
# The features of a few dozen close-ups, sent to be matched, pass the 10 MB at which Dask would warn the user.
LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1GB"}
# Ctrl-C reaches every process of the terminal. The parent stops the workers, so they need not each print a traceback.
IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
CRASHED = "it stopped its worker twice, through a fault in the file or lack of memory; check it, or use fewer --workers"

# A local cluster takes every core, and changes settings of the whole process while it lasts. So threads take turns.
_local_turn = threading.RLock()


class Cluster:
    """Use it in a `with` block. A run that finds everything in the cache starts no process."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self._cards = [] if settings.scheduler else choose_cards(settings.device)
        self._stack = ExitStack()
        if address := settings.scheduler:
            try:
                get_address_host_port(address)  # a Client given a malformed address hangs when Python exits
            except ValueError:
                raise InputError(f"--scheduler {address}: not an address; give one like tcp://HOST:8786") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def device(self) -> str:
        """What to tell the workers. A local one sees only its own card; remote ones each settle `auto` themselves."""
        return self._settings.device if self._settings.scheduler else "cuda" if self._cards else "cpu"

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result | PhotoError]]:
        """Each item's index and result, as they finish. A PhotoError is a result; any other error is raised."""
        if not items:
            return
        ahead = TASKS_A_THREAD * max(1, sum(self._client.nthreads().values()))
        suspects = []
        for index, result in self._stream(function, enumerate(items), ahead):
            if isinstance(result, KilledWorker):
                suspects.append((index, items[index]))
            else:
                yield index, result
        # A crash takes down everything on that worker. Run alone, only the item at fault crashes again.
        for index, result in self._stream(function, iter(suspects), 1):
            yield index, PhotoError(CRASHED) if isinstance(result, KilledWorker) else result

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | PhotoError]:
        """The results of `each`, in the order of the items."""
        results = dict(self.each(function, list(items)))
        return [results[index] for index in range(len(results))]

    def _stream(
        self, function: Callable[[Item], Result], numbered: Iterator[tuple[int, Item]], ahead: int
    ) -> Iterator[tuple[int, Any]]:
        running = as_completed(loop=self._client.loop)
        indices = {}

        def submit(count: int) -> None:
            for index, item in itertools.islice(numbered, count):
                future = self._client.submit(_attempt, function, _Sealed(item), pure=False)
                indices[future.key] = index
                running.add(future)

        submit(ahead)
        for future in running:
            try:
                result = future.result()
            except KilledWorker as crash:
                result = crash
            if isinstance(result, InputError) and not isinstance(result, PhotoError):
                raise result
            submit(1)
            yield indices.pop(future.key), result

    @cached_property
    def _client(self) -> Client:
        address = self._settings.scheduler
        client: Client
        if not address:
            self._stack.enter_context(_local_turn)
            with _stops_deferred():
                client = self._stack.enter_context(Client(self._start_local(), set_as_default=False))
            return client
        self._stack.enter_context(dask.config.set(LARGE_TASKS))
        try:
            client = self._stack.enter_context(Client(address, timeout=CONNECT_S, set_as_default=False))
        except (OSError, ValueError, TypeError):
            raise InputError(f"--scheduler {address}: no Dask scheduler answers there; check the address") from None
        try:
            client.wait_for_workers(1, timeout=WORKERS_S)
        except TimeoutError:
            raise InputError(f"--scheduler {address}: no worker joined in {WORKERS_S} s; run `dask worker`") from None
        return client

    def _start_local(self) -> SpecCluster:
        self._stack.enter_context(dask.config.set(LOCAL_CONFIG | LARGE_TASKS))
        # Dask sets OMP_NUM_THREADS and the like here for its workers to inherit, and leaves them set.
        self._stack.callback(_restore_environment, dict(os.environ))
        # A spawned process first runs its parent's main script again, unless that is marked as a package's __main__.
        # Without this, a user's script would have to guard its call of uavpipe.run.
        main = sys.modules["__main__"]
        self._stack.callback(setattr, main, "__spec__", getattr(main, "__spec__", None))
        main.__spec__ = ModuleSpec("__main__", None)
        quiet = logging.CRITICAL  # what matters comes back as a result or an error
        logger = logging.getLogger("distributed")  # silence_logs does not reach the handlers of a user's script
        self._stack.callback(logger.setLevel, logger.level)
        logger.setLevel(quiet)
        shared = LOOPBACK | {"silence_logs": quiet, "preload": [IGNORE_CTRL_C]}
        workers = {
            f"worker-{number}": {"cls": Nanny, "options": shared | options}
            for number, options in enumerate(plan_workers(self._cards, self._settings.workers, CPU_COUNT))
        }
        scheduler = {"cls": Scheduler, "options": LOOPBACK | {"port": 0}}
        local: SpecCluster = self._stack.enter_context(SpecCluster(workers, scheduler, silence_logs=quiet))
        return local


def plan_workers(cards: list[str], count: int | None, cores: int) -> list[dict[str, Any]]:
    """Options for each local worker: one a card, or else enough to use the cores once over."""
    count = count or len(cards) or math.ceil(cores / CPU_WORKER_THREADS)
    shares = [max(1, cores // count + (number < cores % count)) for number in range(count)]
    return [
        {
            "nthreads": min(share, GPU_WORKER_THREADS) if cards else share,
            "env": {"CUDA_VISIBLE_DEVICES": cards[number % len(cards)] if cards else "-1"},
            "memory_limit": 0,  # workers hold no results, so Dask has nothing to spill and could only stall them
        }
        for number, share in enumerate(shares)
    ]


@contextmanager
def _stops_deferred() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect when the block ends: Dask cannot close a cluster that is half started."""
    received = []
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # None stands for the handler of a program that embeds Python, which could not be put back.
    handlers = {stop: handler for stop in stops if (handler := signal.getsignal(stop)) is not None}
    for stop in handlers:
        signal.signal(stop, lambda number, _: received.append(number))
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if received:
            signal.raise_signal(received[0])


def _restore_environment(before: dict[str, str]) -> None:
    for name in (*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"):
        os.environ.pop(name, None)
        if name in before:
            os.environ[name] = before[name]


class _Sealed:
    """Dask searches and rebuilds the tuples, lists and dataclasses among a task's arguments. This it leaves alone."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _attempt(function: Callable[[Any], Result], sealed: _Sealed) -> Result | InputError:
    """Errors for the user come back as results, since a worker logs a traceback for whatever is raised."""
    try:
        return function(sealed.item)
    except InputError as error:
        return error

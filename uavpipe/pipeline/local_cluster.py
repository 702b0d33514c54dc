"""A cluster on this machine, for the length of one command."""

import logging
import math
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Nanny, Scheduler, SpecCluster, Status
from distributed.gc import disable_gc_diagnosis

from uavpipe.detect.devices import COUNTED_CARDS
from uavpipe.errors import WorkerError
from uavpipe.pipeline import spawned

CPU_WORKER_THREADS = 4  # they share one copy of the model; more would queue on Python's lock
GPU_WORKER_THREADS = 12  # at most; they decode photos while one of them uses the card
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
START_TRIES = 3
QUIET = logging.CRITICAL  # what matters comes back as a result or an error
CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # `dispatch` does the retrying, one photo at a time
    "distributed.deploy.lost-worker-timeout": "1h",  # on a busy machine, a restart takes more than Dask's 15 s
    # Dask would set these in this process too, and among them is one that makes malloc map each picture afresh.
    "distributed.nanny.pre-spawn-environ": {},
    # Upkeep that wakes up many times a second, for dashboards and for data that these workers never hold.
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # What the user has set for a cluster of several machines. Workers would call that address; a preload may be a URL.
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.preload": [],
    "distributed.nanny.preload": [],
    "distributed.client.preload": [],
}
PLAIN = {"distributed.comm.require-encryption": False, "distributed.comm.default-scheme": "tcp"}
# A worker may be stopped while a process of its own prepares the model.
PRELOAD = """
def dask_teardown(worker):
    import psutil
    for child in psutil.Process().children(recursive=True):
        child.kill()
"""

# A local cluster takes every core, and changes settings of the whole process while it lasts. So threads take turns.
_turn = threading.RLock()


class _Nanny(Nanny):
    """Dask's own restarts a worker that dies, unless it dies during its first start."""

    async def instantiate(self) -> Status:
        for _ in range(START_TRIES):
            status = await super().instantiate()
            if status == Status.running or self.status not in (Status.init, Status.starting):
                return status
        raise OSError(f"one died {START_TRIES} times over")


@contextmanager
def process_prepared() -> Iterator[None]:
    """The changes to this process that a local cluster needs while it lasts."""
    with _turn, dask.config.set(CONFIG if _has_keys() else CONFIG | PLAIN), ExitStack() as undo:
        undo.callback(_put_back, "PYTHONHASHSEED", os.environ.get("PYTHONHASHSEED"))  # Dask leaves it set
        # A spawned process first runs the module that its parent's main script is said to be. Were that the user's
        # script, it would have to guard its call of uavpipe.run.
        main = sys.modules["__main__"]
        undo.callback(setattr, main, "__spec__", getattr(main, "__spec__", None))
        main.__spec__ = spawned.__spec__
        yield


def _has_keys() -> bool:
    """Whether Dask has TLS keys for a whole cluster. One who uses another's cluster often has only a client's."""
    names = ("ca-file", "scheduler.cert", "worker.cert", "client.cert")
    return all(dask.config.get(f"distributed.comm.tls.{name}") for name in names)


def start_workers(plan: list[dict[str, Any]]) -> SpecCluster:
    shared = LOOPBACK | {"silence_logs": QUIET, "preload": [PRELOAD]}
    workers = {f"worker-{number}": {"cls": _Nanny, "options": shared | options} for number, options in enumerate(plan)}
    _hush_new_processes()
    try:
        cluster = SpecCluster(workers, {"cls": Scheduler, "options": LOOPBACK | {"port": 0}}, silence_logs=QUIET)
    except (RuntimeError, OSError) as error:  # it has closed what did start
        raise WorkerError(
            f"the workers cannot start ({error.__cause__ or error}); check the free memory, and the free space in "
            f"{tempfile.gettempdir()}"
        ) from error
    disable_gc_diagnosis()  # Python ignores a Ctrl-C that arrives inside the scheduler's hook on garbage collection
    return cluster


def _hush_new_processes() -> None:
    """Processes that this thread starts, or its own threads do, are to print nothing when the command is stopped."""
    if sys.platform == "win32":
        return
    sys.warnoptions.append("ignore:resource_tracker")  # on the semaphores that it frees for a killed process
    try:
        resource_tracker.ensure_running()
    finally:
        sys.warnoptions.pop()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # until `spawned` runs, and ignores it


def plan_workers(cards: list[str], count: int | None, cores: int, geometry: bool = False) -> list[dict[str, Any]]:
    """Options for each worker: one a card, or else enough to use the cores once over.

    Geometry comes after detection, so beside the cards' workers it gets its own, with all the cores again.
    """
    number = count or len(cards) or math.ceil(cores / CPU_WORKER_THREADS)
    shares = [max(1, cores // number + (index < cores % number)) for index in range(number)]
    plan = [
        {
            "nthreads": min(share, GPU_WORKER_THREADS) if cards else share,
            "env": {
                "CUDA_VISIBLE_DEVICES": cards[index % len(cards)] if cards else "-1",
                COUNTED_CARDS: "1" if cards else "0",
            },
            "memory_limit": 0,  # workers hold no results, so Dask has nothing to spill and could only stall them
        }
        for index, share in enumerate(shares)
    ]
    if cards and geometry and not count and cores > CPU_WORKER_THREADS * len(cards):
        return plan + plan_workers([], None, cores)
    return plan


def _put_back(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value

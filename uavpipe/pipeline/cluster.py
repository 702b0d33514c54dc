"""The Dask workers, local or someone else's: reaching them, and keeping track of them as they come and go."""

import logging
import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import dask
from dask.system import cpu_count
from distributed import Client, Security
from distributed.comm.addressing import get_address_host_port

from uavpipe.detect.devices import choose_cards
from uavpipe.errors import ClusterError, InputError
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.local_cluster import QUIET, plan_workers, process_prepared, start_workers
from uavpipe.pipeline.roster import Roster
from uavpipe.settings import DetectorSettings
from uavpipe.weights import Model

CONNECT_S = 15
WORKERS_S = 600  # a batch system can take minutes to start the first worker
CARDS_S = 60  # for a worker with a card to follow those without
ROLL_CALL_S = 0.5
# The features of a few dozen close-ups, sent to be matched, pass the 10 MB at which Dask would warn the user.
LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1GB"}


class Cluster:
    """Use it in a `with` block. It starts when first needed, so work that is all in the cache starts no process.

    A thread of its own starts it, calls the roll and closes it. Ctrl-C never reaches that thread, which matters since
    Dask cannot close a cluster that is half started. `geometry` says that there will be other work than detection.
    """

    def __init__(self, settings: DetectorSettings, *, geometry: bool = False) -> None:
        self.shared: list[Path] = []  # besides the photos, what tasks other than detection must see
        self._settings, self._geometry = settings, geometry
        self._stack = ExitStack()
        self._started = False
        self._kept = threading.Lock()  # held by that thread: Ctrl-C can come before there is a thread to join
        self._news = threading.Condition()  # guards what follows
        self._model: Model | None = None
        self._roster: Roster | None = None
        self._failure: Exception | None = None
        self._asked = self._answered = 0  # roll calls wanted at once, and made
        self._closing = False
        if address := settings.scheduler:
            _check_address(address)
        elif settings.device != "auto":
            choose_cards(settings.device)  # a missing card is refused before any work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.dismiss()
            with self._kept:
                pass

    def dismiss(self) -> None:
        """Have the cluster close while the caller goes on. It takes no more work."""
        with self._news:
            self._closing = True
            self._news.notify_all()

    def start(self, model: Model | None = None) -> None:
        """Have the workers start, and load a model, while the caller goes on."""
        with self._news:
            if model and model != self._model:
                self._model, self._asked = model, self._asked + 1
                self._news.notify_all()
        if not self._started:
            self._started = True
            if not self._settings.scheduler:
                self._stack.enter_context(process_prepared())
            self._stack.enter_context(dask.config.set(LARGE_TASKS))
            # silence_logs does not reach the handlers of a user's script, and the client has a level of its own.
            for logger in map(logging.getLogger, ("distributed", "distributed.client")):
                self._stack.callback(logger.setLevel, logger.level)
                logger.setLevel(QUIET)
            threading.Thread(target=self._keep, name="uavpipe-cluster", daemon=True).start()

    def start_ahead(self, flight: Path, cache: Cache, model: Model | None) -> None:
        """Start local workers at once if there is sure to be work for them: they take as long as reading a flight."""
        if not self._settings.scheduler and os.path.lexists(flight) and not os.path.lexists(cache.folder):
            self.start(model)

    def roster(self, *, fresh: bool = False) -> Roster:
        """The workers at the last roll call, or at a new one. Raises whatever has gone wrong with the cluster."""
        self.start()
        with self._news:
            if fresh:
                self._asked += 1
                self._news.notify_all()
            self._news.wait_for(lambda: self._failure or (self._roster and self._answered == self._asked))
            if self._failure:
                raise self._failure
            assert self._roster
            return self._roster

    def wait_for_workers(self, model: Model | None, training: bool = False) -> None:
        """Until one is fit to detect with the model, or without a model, to train or to do geometry."""
        since = time.monotonic()
        while not (roster := self.roster()).fit_for(model) or (training and not roster.detecting()):
            waited_s = time.monotonic() - since
            if roster.members and not roster.detecting() and waited_s > CARDS_S:
                raise ClusterError(
                    f"--device {self._settings.device}: no worker has such a card; start one that does, check its "
                    "driver and that its torch is a CUDA build, or use --device auto"
                )
            if waited_s > WORKERS_S:
                raise ClusterError(f"{self._name}: no worker joined in {WORKERS_S} s; run `dask worker`")
            with self._news:
                self._news.wait(ROLL_CALL_S)

    def lost(self) -> ClusterError:
        return ClusterError(f"{self._name}: the scheduler has gone; run again, and the work done so far is kept")

    @property
    def failure(self) -> Exception | None:
        """What has ended the cluster, if anything has."""
        return self._failure

    @property
    def _name(self) -> str:
        return f"--scheduler {self._settings.scheduler}" if self._settings.scheduler else "the local cluster"

    def _keep(self) -> None:
        with self._kept, ExitStack() as opened:
            if self._closing:
                return
            try:
                self._call_the_roll(self._connect(opened) if self._settings.scheduler else self._launch(opened))
            except Exception as error:
                with self._news:
                    self._failure = error
                    self._news.notify_all()
                    self._news.wait_for(lambda: self._closing)

    def _connect(self, opened: ExitStack) -> Roster:
        try:
            client = opened.enter_context(Client(self._settings.scheduler, timeout=CONNECT_S, set_as_default=False))
        except (OSError, ValueError, TypeError):
            key = ", and that the TLS key is its own" * str(self._settings.scheduler).startswith("tls://")
            raise InputError(f"{self._name}: no Dask scheduler answers there; check the address{key}") from None
        return Roster(client, self._settings.device, foreign=True)

    def _launch(self, opened: ExitStack) -> Roster:
        cards = choose_cards(self._settings.device)
        plan = plan_workers(cards, self._settings.workers, cpu_count(), self._geometry)
        local = opened.enter_context(start_workers(plan))
        client = opened.enter_context(Client(local, set_as_default=False, direct_to_workers=True))
        return Roster(client, "cuda" if cards else "cpu")  # each worker sees only its own card

    def _call_the_roll(self, roster: Roster) -> None:
        while not self._closing:
            with self._news:
                asked, model = self._asked, self._model
            try:
                roster = roster.renewed(model)
            except OSError as error:
                raise error if error.filename else self.lost() from None
            with self._news:
                self._roster, self._answered = roster, asked
                self._news.notify_all()
                self._news.wait_for(lambda: self._closing or self._asked > self._answered, ROLL_CALL_S)


def _check_address(address: str) -> None:
    """A Client that fails on one of these hangs when Python exits."""
    try:
        get_address_host_port(address)
    except ValueError:
        raise InputError(f"--scheduler {address}: not an address; give one like tcp://HOST:8786") from None
    try:
        given = Security().get_connection_args("client")
    except OSError as error:
        raise InputError(f"--scheduler {address}: Dask's TLS key cannot be read ({error}); check that file") from None
    if address.startswith("tls://") and not given["ssl_context"]:
        raise InputError(f"--scheduler {address}: Dask has no TLS key; run under workflows/with-tls.sh KEY")
    if address.startswith("tcp://") and given["require_encryption"]:
        raise InputError(f"--scheduler {address}: Dask is set to require TLS; give the address as tls://HOST:8786")

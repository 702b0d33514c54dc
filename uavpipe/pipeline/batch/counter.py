"""Having flights counted by another process, so that one that crashes it, or fills the memory, costs only itself."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import IO, Literal, Self

import psutil
from pydantic import BaseModel

from uavpipe.errors import InputError, WorkerError
from uavpipe.pipeline.batch.log import Log
from uavpipe.settings import RunSettings
from uavpipe.settings.batch import BatchSettings

COMMAND = (sys.executable, "-P", "-m", "uavpipe.pipeline.batch.counting")
STOP_S = 3.5  # to tidy up, of the five within which Ctrl-C has stopped everything
START_S = 600.0

# The first two are the flight's. Bad input would fail again, and a crash may not.
Fault = Literal["input", "crash", "disk", "cluster", "machine"]


class Answer(BaseModel):
    fault: Fault | None = None
    text: str = ""  # the headline, or the reason
    notes: list[str] = []
    skipped: int = 0
    unused: str = ""  # why it was counted without its harvest table


class Counter:
    """Use it in a `with` block. The process starts when first needed, and again after it has died."""

    def __init__(self, settings: BatchSettings, log: Log) -> None:
        self._settings, self._log = settings, log
        self._process: subprocess.Popen[bytes] | None = None
        self._answers = SimpleQueue[bytes]()
        self._readers: list[threading.Thread] = []
        self._idle = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Raises InputError if the batch's own settings are at fault, or WorkerError if the install is."""
        if self._process and self._process.poll() is None:
            return
        self.stop()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
        # On a terminal it draws its progress bars. Elsewhere all that it prints becomes lines of the log.
        shown = sys.stderr and sys.stderr.isatty() and self._log.form == "plain"
        if not shown:
            environment = {name: value for name, value in environment.items() if name != "FORCE_COLOR"}
        if self._settings.scheduler:
            import dask  # slow to load

            # Keys that a script has set, as workflows/slurm.py does, are in no file that the process would read.
            environment["DASK_DISTRIBUTED__COMM__TLS"] = repr(dask.config.get("distributed.comm.tls", {}))
        pipe = subprocess.PIPE
        process = subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, stderr=None if shown else pipe, env=environment)
        self._process, self._answers = process, SimpleQueue()
        self._readers = [
            follow(process.stdout, self._answers.put),
            *([] if shown else [relay(process.stderr, self._log)]),
        ]
        answer = self._ask(_plain(self._settings), START_S)
        if answer.fault == "input":
            raise InputError(answer.text)
        if answer.fault:
            raise WorkerError(f"counting cannot start: {answer.text}")

    def count(self, flight: Path, settings: RunSettings) -> Answer:
        answer = self._ask({"flight": str(flight), "settings": _plain(settings)}, self._settings.flight_hours * 3600)
        if answer.fault not in (None, "input"):
            self.stop()  # its cluster may be broken, or still busy with that flight
        return answer

    def stop(self) -> None:
        if not (process := self._process):
            return
        family: list[psutil.Process] = []
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        try:
            assert process.stdin
            with suppress(OSError), process.stdin:  # unless it is told that all is done, it stops as by Ctrl-C
                process.stdin.write(b"null\n" * self._idle)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_S)
        finally:
            process.kill()
            process.wait()
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            self._process = None
        for reader in self._readers:
            reader.join(0.2)  # for its last words

    def _ask(self, request: object, limit_s: float) -> Answer:
        process, deadline = self._process, monotonic() + limit_s
        assert process and process.stdin
        self._idle = False
        with suppress(OSError):  # it has died, as shows below
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        while monotonic() < deadline:
            ended = process.poll() is not None
            with suppress(Empty):
                answer, self._idle = json.loads(self._answers.get(timeout=0.2)), True
                return Answer.model_validate(answer)
            if ended:
                return Answer(fault="crash", text=_death(process.returncode))
        hours = f"{limit_s / 3600:g}"
        return Answer(fault="crash", text=f"it was stopped after {hours} h; split the flight, or raise --flight-hours")


def follow(stream: IO[bytes] | None, take: Callable[[bytes], object]) -> threading.Thread:
    """Hand over each line, from a thread that ends with the stream."""

    def read() -> None:
        assert stream
        with stream:
            for line in stream:
                take(line)

    (thread := threading.Thread(target=read, daemon=True)).start()
    return thread


def relay(stream: IO[bytes] | None, log: Log) -> threading.Thread:
    return follow(stream, lambda line: log.tell("output", line.decode(errors="replace").rstrip()))


def _plain(settings: RunSettings) -> dict[str, object]:
    values = settings.model_dump(include=set(RunSettings.model_fields), exclude_unset=True)
    return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}


def _death(code: int) -> str:
    how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
    return f"the process that counted it died ({how}), perhaps for lack of memory; try fewer --workers, or split it"

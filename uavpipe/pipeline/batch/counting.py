"""The process that holds the cluster and counts one flight after another, as `Counter` asks it to.

Each request and answer is a line of JSON. It stops when its input closes, as it does when the batch dies.
"""

import errno
import json
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TextIO

from uavpipe.errors import ClusterError, InputError, WorkerError, in_words
from uavpipe.flight.files import VIDEO_SUFFIXES
from uavpipe.pipeline.batch.counter import Answer, Fault
from uavpipe.settings import RunSettings
from uavpipe.stopping import run_stoppably
from uavpipe.storage import NO_ROOM, cache_folder
from uavpipe.tether import end_with_parent
from uavpipe.wording import listed

Count = Callable[[Path, RunSettings], Answer]
_DISK_ERRORS = {*NO_ROOM, errno.EROFS}
_MACHINE_ERRORS = {errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN}


def serve(open_counting: Callable[[RunSettings], AbstractContextManager[Count]]) -> None:
    """The first request holds the batch's defaults, and the first answer says whether they will do. Null ends."""
    end_with_parent()
    # Under other numbers, so that what a library prints is no answer, and workers inherit neither.
    asked, answers = os.fdopen(os.dup(0), encoding="ascii"), os.fdopen(os.dup(1), "w", encoding="ascii", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the batch gets Ctrl-C too, and closes the input
    requests = SimpleQueue[Any]()

    def send(answer: Answer) -> None:
        answers.write(json.dumps(answer.model_dump()) + "\n")

    def work(_: object) -> None:
        threading.Thread(target=_listen, args=(asked, requests), daemon=True).start()
        try:
            with open_counting(RunSettings.model_validate(requests.get())) as count:
                send(Answer())
                for request in iter(requests.get, None):
                    send(_attempt(count, Path(request["flight"]), RunSettings.model_validate(request["settings"])))
        except (InputError, ImportError) as error:
            send(Answer(fault="input" if isinstance(error, InputError) else "machine", text=str(error)))

    run_stoppably(work)


def _listen(asked: TextIO, requests: SimpleQueue[Any]) -> None:
    for line in asked:
        requests.put(request := json.loads(line))
        if request is None:
            return
    signal.raise_signal(signal.SIGTERM)


def _attempt(count: Count, flight: Path, settings: RunSettings) -> Answer:
    assert settings.out
    try:
        return count(flight, settings)
    except Exception as error:
        fault = blame(error, settings.out)
        if fault == "crash":
            traceback.print_exc()
        return Answer(fault=fault, text=_wording(error))


def _wording(error: Exception) -> str:
    if isinstance(error, InputError | WorkerError | OSError):
        return in_words(error)
    if isinstance(error, MemoryError):
        return "it ran out of memory; try fewer --workers, or split it"
    return f"uavpipe met an error of its own ({error!r:.300}); please report it, with the log"


def blame(error: Exception, out: Path) -> Fault:
    """Whose fault an error is. A message for the user starts with the file at fault, and keeps its cause."""
    causes = [cause for cause in _causes(error) if isinstance(cause, OSError)]
    if any(cause.errno in _DISK_ERRORS for cause in causes):
        return "disk"
    if isinstance(error, ClusterError):
        return "cluster"
    ours = tuple(f"{folder}{end}" for folder in (out, cache_folder()) for end in (os.sep, ":"))
    about_ours = any(text.startswith(ours) for text in (str(error), *(f"{cause.filename}:" for cause in causes)))
    if (causes and about_ours) or isinstance(error, ImportError) or any(c.errno in _MACHINE_ERRORS for c in causes):
        return "machine"
    return "input" if isinstance(error, InputError) else "crash"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def check_whole(flight: Path) -> None:
    """Counted apart, the files of one recording would each have a part of the trees at the break."""
    if flight.suffix.lower() in VIDEO_SUFFIXES and flight.is_file():
        from uavpipe.flight.video.recordings import joined_with  # here, since photos do without PyAV

        if others := joined_with(flight):
            raise InputError(
                f"{flight}: it is part of one recording with {listed(others)}; put its files into a folder together"
            )


@contextmanager
def on_one_cluster(defaults: RunSettings) -> Iterator[Count]:
    from uavpipe.detect.models import open_model
    from uavpipe.pipeline.census import count_flight
    from uavpipe.pipeline.cluster import Cluster

    def count(flight: Path, settings: RunSettings) -> Answer:
        check_whole(flight)
        try:
            census = count_flight(flight, settings, cluster)
        except Exception as error:
            if error is cluster.failure:
                raise ClusterError(error) from error
            raise
        return Answer(text=census.headline, notes=census.notes, skipped=len(census.skipped))

    if not defaults.detections:
        open_model(defaults)  # a slip in its name is the batch's, and not each flight's
    with Cluster(defaults, geometry=True) as cluster:
        yield count


if __name__ == "__main__":
    serve(on_one_cluster)

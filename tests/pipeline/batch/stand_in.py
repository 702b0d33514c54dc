"""The counting process with a stand-in for the count. A flight's `act.txt` says what goes wrong with it."""

import errno
import json
import os
import signal
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import xxhash

from uavpipe.errors import ClusterError, InputError
from uavpipe.pipeline.batch.counter import Answer
from uavpipe.pipeline.batch.counting import serve
from uavpipe.storage import claiming


def count(flight, settings):
    with Path(sys.argv[1]).open("a") as calls:
        print(json.dumps({"flight": flight.name, "pid": os.getpid(), **settings.model_dump(mode="json")}), file=calls)
    act = (flight / "act.txt").read_text() if (flight / "act.txt").exists() else ""
    photos = len(list(flight.glob("*.JPG"))) or 1
    print("\x1b[31mchatter of a library")
    match act:
        case "bad":
            raise InputError(f"{flight}/a.JPG: no good; mend it")
        case "table" if settings.harvest:
            raise InputError(f"{settings.harvest.name} has too few trees")
        case "bug":
            raise ZeroDivisionError("oops")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "full":
            raise InputError("the result cannot be written") from OSError(errno.ENOSPC, "No space left on device")
        case "cluster":
            raise ClusterError("the scheduler has gone")
        case "grow":
            (flight / "late.JPG").touch() if photos == 1 else None
    with claiming(settings.out):
        while act == "hang" and (flight / "act.txt").exists():
            time.sleep(0.02)
        (settings.out / "yield.gpkg").unlink(missing_ok=True)
        with closing(sqlite3.connect(settings.out / "yield.gpkg")) as database, database:
            database.execute("CREATE TABLE trees AS SELECT ? AS fruit_count UNION ALL SELECT NULL", [10 * photos])
            database.execute("CREATE TABLE photos (status, photo, digest)")
            rows = [(path.name, xxhash.xxh3_128_hexdigest(path.read_bytes())) for path in flight.glob("*.JPG")]
            database.executemany("INSERT INTO photos VALUES ('ok', ?, ?)", rows)
        (settings.out / "report.html").touch()
        (settings.out / "run.json").write_text('{"written_by": "uavpipe"}')
    return Answer(text="Counted.", notes=["An edited file is kept."], skipped=act == "skip")


@contextmanager
def standing_in(_defaults):
    yield count


if __name__ == "__main__":
    serve(standing_in)

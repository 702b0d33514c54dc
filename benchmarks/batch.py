"""Time a batch that has nothing to do, on an inbox of many flights.

python benchmarks/batch.py RESULT [--flights 100] [--photos 500]

RESULT is any result folder. It stands for the result of every flight, whose photos are empty files.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from uavpipe.pipeline.batch.inbox import Entry
from uavpipe.pipeline.batch.options import read_order
from uavpipe.pipeline.batch.state import State, Store
from uavpipe.settings.batch import BatchSettings


def fill(inbox: Path, out: Path, result: Path, flights: int, photos: int) -> None:
    for name in (f"flight-{number}" for number in range(flights)):
        entry = Entry(inbox / name, out / name)
        entry.source.mkdir(parents=True)
        entry.out.mkdir(parents=True)
        for number in range(photos):
            (entry.source / f"DJI_{number:04}.JPG").touch()
        for file in ("run.json", "yield.gpkg"):
            shutil.copy(result / file, entry.out)
        (entry.out / "report.html").touch()
        signature = read_order(entry, BatchSettings(out=out)).signature
        Store(out).put(State(name=name, source=str(entry.source), status="done", signature=signature))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("--flights", type=int, default=100)
    parser.add_argument("--photos", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inbox, out = Path(folder, "inbox"), Path(folder, "out")
        fill(inbox, out, options.result, options.flights, options.photos)
        for what in ("writing the index", "with nothing to do"):
            start_s, before = time.monotonic(), psutil.Process().cpu_times()
            subprocess.run([sys.executable, "-m", "uavpipe", "batch", inbox, "--out", out], check=True)
            after = psutil.Process().cpu_times()
            cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
            print(f"{what}: {time.monotonic() - start_s:.1f} s, {cpu_s:.1f} s of CPU")


if __name__ == "__main__":
    main()

"""Start-up, and how time and memory grow with the number of photos. Each command runs as a user would run it.

python benchmarks/scaling.py [--flight PHOTOS] [--photos 1000 10000] [--model NAME]
"""

import argparse
import io
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
from dask.system import CPU_COUNT
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import uavpipe
from uavpipe.flight.earth import EARTH_RADIUS_M
from uavpipe.settings import DEFAULT_MODEL

UAVPIPE = [sys.executable, "-m", "uavpipe"]
SAMPLE = Path(__file__).parents[1] / "sample_flights/orchard/photos"
SMALL_TREES = {
    "rows": 1,
    "trees_per_row": 8,
    "width_px": 160,
    "height_m": 1.5,
    "focal_mm": 60,
    "fruit_mm": 90,
    "fruit_load": 60,
}
SMALL_OPTIONS = ["--scale", "1", "--fruit-mm", "90"]
APART_M = 8.0  # no two photos overlap, since copies of one photo would match each other
LOOK_S = 0.2


@dataclass
class Watched:
    """Resident memory in MB, every LOOK_S."""

    seconds: float = 0.0
    cpu_s: dict[int, float] = field(default_factory=dict)  # by process
    client_mb: list[float] = field(default_factory=list)
    workers_mb: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))


def help_s() -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([*UAVPIPE, "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(7))


def first_photo_s(command: str, flight: Path, options: list[str]) -> float:
    """From the command's start until a photo's boxes are in the cache. The command is then stopped."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        words = [*UAVPIPE, command, str(flight), "--out", out, *options]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            while not any(Path(out).glob("cache/detect/[!.]*.npz")):
                if process.poll() is not None:
                    sys.exit(f"{command} finished no photo: {process.communicate()[1]}")
                time.sleep(0.02)
            seconds = time.perf_counter() - start
            process.terminate()
            process.communicate()
    return seconds


def write_flight(rendered: Path, folder: Path, count: int) -> None:
    """One photo a tree over a square orchard: a few rendered photos again and again, with new places and times."""
    originals = [Image.open(io.BytesIO(path.read_bytes())) for path in sorted(rendered.rglob("*.JPG"))]
    across, step_deg = math.ceil(math.sqrt(count)), math.degrees(APART_M / EARTH_RADIUS_M)
    for number in range(count):
        image, (row, place) = originals[number % len(originals)], divmod(number, across)
        exif, column = image.getexif(), across - 1 - place if row % 2 else place
        exif.get_ifd(IFD.GPSInfo).update(
            {GPS.GPSLatitude: (1, 0, 3600 * row * step_deg), GPS.GPSLongitude: (113, 0, 3600 * column * step_deg)}
        )
        taken = datetime(2026, 10, 1) + timedelta(seconds=2 * number)
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
        xmp = re.sub(rb'drone-dji:GpsL\w+="[^"]*"', b"", image.info["xmp"])
        path = folder / f"{100 + number // 1000}MEDIA/DJI_{number % 1000:04}.JPG"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality="keep", exif=exif, xmp=xmp)


def watch(words: list[str]) -> Watched:
    watched, start = Watched(), time.perf_counter()
    client = psutil.Popen(words, stdout=subprocess.DEVNULL)
    while client.poll() is None:
        with suppress(psutil.NoSuchProcess):
            watched.client_mb.append(client.memory_info().rss / 1e6)
            for process in (client, *client.children()):
                watched.cpu_s[process.pid] = sum(process.cpu_times()[:2])
                if "--multiprocessing-fork" in process.cmdline():
                    watched.workers_mb[process.pid].append(process.memory_info().rss / 1e6)
        with suppress(psutil.TimeoutExpired):
            client.wait(LOOK_S)
    watched.seconds = time.perf_counter() - start
    if client.returncode:
        sys.exit(f"{' '.join(words)} ended with exit code {client.returncode}")
    return watched


def trend(samples_mb: list[float]) -> str:
    """The peak in each quarter of a worker's life."""
    return ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(samples_mb), 4) if len(part))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flight", type=Path, default=SAMPLE, help="full-size photos, for the time to the first one")
    parser.add_argument("--photos", type=int, nargs="+", default=[1000, 10_000], help="sizes of the flights to make")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    options = ["--model", args.model, "--device", args.device]

    first_ever_s = first_photo_s("detect", args.flight, options)  # this one may have to compile the model
    print(f"{CPU_COUNT} cores\n\n| | Seconds |\n|---|---|\n| `uavpipe --help` | {help_s():.2f} |")
    print(f"| First photo finished, `detect`, with the model cache as found | {first_ever_s:.1f} |")
    for command in ("detect", "run"):
        print(f"| First photo finished, `{command}` | {first_photo_s(command, args.flight, options):.1f} |", flush=True)

    memory = "Client's peak, MB | Each worker's peak by quarter, MB"
    print(f"\n| Command | Photos | Seconds | ms a photo | CPU ms a photo | {memory} |\n{'|---' * 7}|")
    with tempfile.TemporaryDirectory() as scratch:
        uavpipe.simulate_flight(rendered := Path(scratch, "rendered"), **SMALL_TREES)
        for count in args.photos:
            write_flight(rendered, flight := Path(scratch, str(count)), count)
            for command, label in (("detect", "`detect`"), ("run", "`run`, with those boxes in its cache")):
                done = watch([*UAVPIPE, command, str(flight), "--out", f"{flight}-out", *SMALL_OPTIONS, *options])
                workers = "; ".join(map(trend, done.workers_mb.values()))
                wall_ms, cpu_ms = (1000 * seconds / count for seconds in (done.seconds, sum(done.cpu_s.values())))
                times = f"{done.seconds:.1f} | {wall_ms:.1f} | {cpu_ms:.1f}"
                print(f"| {label} | {count:,} | {times} | {max(done.client_mb):.0f} | {workers} |", flush=True)


if __name__ == "__main__":
    main()

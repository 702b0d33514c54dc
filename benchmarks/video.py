"""Counting from video, on a rendered row of five trees: 4K, 30 frames a second, 1 m/s.

python benchmarks/video.py run FOLDER      `uavpipe run` on a row filmed out and back: each tree's error, and the time
python benchmarks/video.py track FOLDER    `uavpipe track` on a single pass: each tracker's count

FOLDER is rendered if it does not exist, or else is any video from `uavpipe simulate`. Further options go to the
command, such as `--workers 1`, `--every 2` or `--detections FOLDER/detections.txt`. Times are of the whole command,
with an empty result folder. A model's first use on a machine also converts it, so time a second run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dask.system import CPU_COUNT

import uavpipe
from uavpipe.count.tracking.mot import read_mot
from uavpipe.flight.video.reading import open_video
from uavpipe.simulate.film import VIDEO
from uavpipe.simulate.score import count_by_tree, score_result
from uavpipe.simulate.truth import read_truth

PATTERNS = {"run": "film-back", "track": "film"}
TRACKERS = ("default", "deepsort", "bytetrack")


def timed(*arguments: str | Path) -> float:
    """The wall seconds of one command."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "uavpipe", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"uavpipe {arguments[0]} ended with code {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def run(flight: Path, out: Path, options: list[str], length_s: float) -> None:
    seconds = timed("run", flight / VIDEO, "--out", out, *options)
    print("| Tree | Fruit in view | Counted | Error |\n|---|---|---|---|")
    for tree_id, seen, count in count_by_tree(flight, out / "yield.gpkg").itertuples():
        print(f"| {tree_id} | {seen} | {count} | {(count - seen) / max(seen, 1):+.1%} |")
    print("\n" + ", ".join(f"{name} {value:.3g}" for name, value in score_result(flight, out / "yield.gpkg").items()))
    print(f"{seconds:.1f} s, {seconds / length_s:.2f} times the video's length")


def track(flight: Path, out: Path, options: list[str], length_s: float) -> None:
    """The trackers share a folder, and so the same boxes from its cache."""
    seen, seconds = int((read_truth(flight).fruit.views > 0).sum()), []
    print("| Tracker | Fruit in view | Counted | Error |\n|---|---|---|---|")
    for tracker in TRACKERS:
        seconds.append(timed("track", flight / VIDEO, "--out", out, "--tracker", tracker, "--no-annotate", *options))
        count = len(set(read_mot(out / "tracks.txt").ids))
        print(f"| {tracker} | {seen} | {count} | {(count - seen) / max(seen, 1):+.1%} |", flush=True)
    print(f"\n{seconds[0]:.1f} s for the first, {seconds[0] / length_s:.2f} times the video's length")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("measure", choices=PATTERNS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="fast", help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=802, help="of a row that is rendered (default: %(default)s)")
    parser.add_argument("--out", type=Path, help="keep the result in this new folder")
    arguments, further = parser.parse_known_args()
    if arguments.out and arguments.out.exists():
        parser.error(f"{arguments.out} exists, and its cache would spoil the timing; name a new folder")
    if not arguments.folder.exists():
        pattern = PATTERNS[arguments.measure]
        uavpipe.simulate_flight(arguments.folder, pattern=pattern, trees_per_row=5, seed=arguments.seed)
    video = open_video(arguments.folder / VIDEO)
    print(f"{video.frames} frames of {video.width}x{video.height}, {video.duration_s:.1f} s, {CPU_COUNT} cores\n")
    measure = run if arguments.measure == "run" else track
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        measure(arguments.folder, out, ["--model", arguments.model, *further], video.duration_s)

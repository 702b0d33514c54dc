"""Kill and stop `uavpipe run` at seeded random moments, and compare each resumed result with an undisturbed one.

    python benchmarks/faults.py                                  a small rendered flight
    python benchmarks/faults.py --flight DJI_0001.MP4 -- --trees map.gpkg

Options after `--` go to `uavpipe run`. Only processes that this script started are signalled. Not for Windows.
"""

import argparse
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import uavpipe
from uavpipe.storage import LOCK

# Overlapping passes, so that every stage runs: detection, poses, heights, crowns, matching and pictures.
SMALL = {"pattern": "line", "rows": 1, "trees_per_row": 2, "width_px": 800, "fruit_mm": 90, "fruit_load": 60}
PROMISED_S = 5.0
LOOK_S = 0.02
WORKERS = (1, 1, 2, 1, 3)  # drawn from; each takes seconds to start
TABLES = ("*.csv", "tree_ids.json", "*.tif")  # compared byte for byte, beside the GeoPackage's rows
CLIENT, WORKER, CTRL_C, SIGTERM = "kill -9 the client", "kill -9 a worker", "Ctrl-C", "SIGTERM"


@dataclass(frozen=True)
class Trial:
    fault: str
    share: float  # of the run, or for a worker of the time that there are workers
    workers: tuple[int, int]  # in the first run, and in the one that resumes
    pick: float  # which worker


class Run:
    """One command, in a session and with a temporary folder of its own."""

    def __init__(self, words: list[str], folder: Path, workers: int) -> None:
        self.out, self.temporary, self._log = folder / "out", folder / "tmp", folder / "stderr.txt"
        self.temporary.mkdir(parents=True, exist_ok=True)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "uavpipe", "run", *words, f"--out={self.out}", f"--workers={workers}"],
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | {"TMPDIR": str(self.temporary)},
                start_new_session=True,
            )
        self._start, self._client, self._seen = time.monotonic(), psutil.Process(self.process.pid), set()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._start

    @property
    def said(self) -> list[str]:
        return self._log.read_text(errors="replace").splitlines()

    def workers(self) -> list[psutil.Process]:
        found = []
        with suppress(psutil.Error):
            self._seen.update(children := self._client.children(recursive=True))
            found = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        return found

    def reaches(self, moment: Callable[[], object]) -> bool:
        """Wait for it. False if the command ends first."""
        while self.process.poll() is None and not moment():
            time.sleep(LOOK_S)
        return self.process.poll() is None

    def left_behind(self, until_s: float) -> list[str]:
        """Of the descendants that `workers` has seen, those still there at that age. They are then killed."""
        while (alive := [each for each in self._seen if _lives(each)]) and self.age_s < until_s:
            time.sleep(LOOK_S)
        for each in alive:
            with suppress(psutil.Error):
                each.kill()
        return [f"{len(alive)} processes left"] if alive else []

    def litter(self) -> list[str]:
        found = [*self.temporary.iterdir(), *(path for path in self.out.rglob(".*") if path.name != LOCK)]
        return [f"litter: {path.name}" for path in found]


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def read_result(out: Path) -> dict[str, object]:
    """Every table's rows or bytes, and the names in the folder."""
    result: dict[str, object] = {path.name: path.read_bytes() for kind in TABLES for path in out.glob(kind)}
    with closing(sqlite3.connect(f"{(out / 'yield.gpkg').resolve().as_uri()}?mode=ro", uri=True)) as database:
        for (name,) in database.execute("SELECT table_name FROM gpkg_contents").fetchall():
            result[f"layer {name}"] = database.execute(f'SELECT * FROM "{name}" ORDER BY rowid').fetchall()
    return result | {"the list of files": sorted(path.name for path in out.iterdir() if path.name != LOCK)}


class Bench:
    def __init__(self, words: list[str], root: Path) -> None:
        self.words, self.root = words, root
        run, with_workers_s = Run(words, root / "clean", 1), []
        run.reaches(lambda: run.workers() and with_workers_s.append(run.age_s))
        self.code, self.run_s = run.process.returncode, run.age_s
        if self.code not in (0, 3):
            sys.exit("\n".join(["The undisturbed run failed:", *run.said]))
        self.workers_s, self.clean = (with_workers_s[0], with_workers_s[-1]), read_result(run.out)

    def trial(self, number: int, trial: Trial) -> tuple[str, list[str]]:
        """The start of a row for the table, and what went wrong. A failed trial's folder stays."""
        folder = self.root / f"trial-{number}"
        first_s, last_s = self.workers_s if trial.fault == WORKER else (0.1, self.run_s)  # Python needs 0.1 s to start
        run = self._struck(folder, trial, first_s + trial.share * (last_s - first_s))
        struck_s = run.age_s
        run.process.wait()
        ended_s = run.age_s - struck_s
        problems = run.left_behind(run.age_s + PROMISED_S if trial.fault == WORKER else struck_s + PROMISED_S)
        problems += [f"took {ended_s:.1f} s"] * (trial.fault != WORKER and ended_s > PROMISED_S)
        if trial.fault == CLIENT:
            problems += [f"said {run.said[-3:]}"] * bool(run.said)
            problems += self._differences(Run(self.words, folder, trial.workers[1]))
        elif trial.fault != WORKER and run.process.returncode == 1:
            problems += [f"said {run.said[-3:]}"] * (len(run.said) != 1) + run.litter()
        else:  # a worker's death is to cost nothing, and a signal may come when the work is done
            problems += self._differences(run)
        if not problems:
            shutil.rmtree(folder)
        workers = " then ".join(map(str, trial.workers[: 1 + (trial.fault == CLIENT)]))
        took = "" if trial.fault == WORKER else f"{ended_s:.2f}"
        return f"| {number} | {trial.fault} | {struck_s:.1f} | {workers} | {took} |", problems

    def _struck(self, folder: Path, trial: Trial, moment_s: float) -> Run:
        """A run that has just met its fault. If it ends too soon for that, another meets it a little earlier."""
        run, for_worker = Run(self.words, folder, trial.workers[0]), trial.fault == WORKER
        if run.reaches(lambda: run.age_s >= moment_s and (run.workers() or not for_worker)):
            with suppress(IndexError, psutil.NoSuchProcess, ProcessLookupError):
                workers = run.workers()
                if for_worker:
                    workers[int(trial.pick * len(workers))].kill()
                elif trial.fault == CTRL_C:
                    os.killpg(run.process.pid, signal.SIGINT)
                else:
                    run.process.send_signal(signal.SIGKILL if trial.fault == CLIENT else signal.SIGTERM)
                return run
        run.process.wait()
        shutil.rmtree(folder)
        return self._struck(folder, trial, 0.85 * min(moment_s, run.age_s))

    def _differences(self, run: Run) -> list[str]:
        if run.process.wait() != self.code or run.said:
            return [f"exit code {run.process.returncode}, and said {run.said[-3:]}"]
        result = read_result(run.out)
        names = sorted(result.keys() | self.clean.keys())
        return [f"{name} differs" for name in names if result.get(name) != self.clean.get(name)] + run.litter()


def draw_trials(faults: tuple[str, str], count: int, chance: random.Random) -> Iterator[Trial]:
    """One moment in each of `count` equal parts of a run, with the two faults in turn."""
    for number in range(count):
        workers = chance.choice(WORKERS), chance.choice(WORKERS)
        yield Trial(faults[number % 2], (number + chance.random()) / count, workers, chance.random())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--flight", type=Path, help="photos or a video; a small flight is rendered if unset")
    parser.add_argument("--kills", type=int, default=30, help="of the client and a worker (default: %(default)s)")
    parser.add_argument("--stops", type=int, default=10, help="by Ctrl-C and SIGTERM (default: %(default)s)")
    parser.add_argument("--at-once", type=int, default=2, help="trials side by side (default: %(default)s)")
    parser.add_argument("--model", default="fast", help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the moments (default: %(default)s)")
    parser.add_argument("options", nargs="*", help="for `uavpipe run`, after --")
    given = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's children would ignore Ctrl-C
    root, chance = Path(tempfile.mkdtemp(prefix="uavpipe-faults-")), random.Random(given.seed)
    if not given.flight:
        uavpipe.simulate_flight(root / "flight", **SMALL)
    words = [str(given.flight or root / "flight/photos"), f"--model={given.model}", *given.options]
    trials = [*draw_trials((CLIENT, WORKER), given.kills, chance), *draw_trials((CTRL_C, SIGTERM), given.stops, chance)]
    with ThreadPoolExecutor(given.at_once) as pool:
        # As many clean runs as trials at once, so that they take as long.
        benches = pool.map(lambda number: Bench(words, root / str(number)), range(given.at_once))
        bench, failed = min(benches, key=lambda bench: bench.run_s), 0
        rows = ", ".join(f"{len(bench.clean[f'layer {name}'])} {name}" for name in ("photos", "trees", "fruit"))
        print(f"An undisturbed run takes {bench.run_s:.1f} s: {rows}.\n")
        print("| Trial | Fault | At, s | Workers | Ended after, s | Outcome |\n|---|---|---|---|---|---|")
        for row, problems in pool.map(bench.trial, range(1, len(trials) + 1), trials):
            print(row, "; ".join(problems) or "right", "|", flush=True)
            failed += bool(problems)
    print(f"\n{len(trials) - failed} of {len(trials)} trials are right.")
    if failed:
        sys.exit(f"The folders of the others are in {root}.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()

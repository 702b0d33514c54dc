"""Counting on rendered flights: its accuracy, and its cost.

python benchmarks/counting.py accuracy FOLDER [SCENE...] [--seed N]    renders the flights into FOLDER, once
python benchmarks/counting.py cost FLIGHT...                           each holds photos/ and detections/
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

import uavpipe
from uavpipe.simulate.score import score_result

PLAIN = {"gps": "consumer", "detections": True, "rows": 2, "trees_per_row": 3, "width_px": 2000}
GRID = {"pattern": "grid", "height_m": 3.3, "width_px": 2400}
HARD = {
    "wind": {"wind_m": 0.03},
    "sizes": {"size_ratio": 3},
    "false leaves": {"false_leaves": 25},
    "fallen fruit": {"fallen_fruit": 40},
}
SCENES: dict[str, dict[str, Any]] = {
    "grid": GRID,
    **{name: GRID | options for name, options in HARD.items()},
    "all four": GRID | {key: value for options in HARD.values() for key, value in options.items()},
    "terraces": GRID | {"riser_m": 1.5, "weeds": 0.5, "rows": 3, "trees_per_row": 4, "height_m": 4},
    "touching": GRID | {"riser_m": 1.5, "weeds": 0.5, "rows": 3, "trees_per_row": 4, "height_m": 4, "in_row_m": 1.6},
    "close-ups": {"pattern": "closeups", "chosen_trees": 3},
    "four close-ups": {"pattern": "closeups", "chosen_trees": 3, "photos_per_tree": 4},
    "line": {"pattern": "line", "rows": 3, "trees_per_row": 5, "height_m": 3.5, "overlap": 0.8},
    "two batteries": {"pattern": "passes", "batteries": 2, "overlap": 0.8},
    "tele": {"pattern": "grid", "focal_mm": 162, "height_m": 20},
    "no attitude": GRID | {"omit_attitude": True, "rough_lens": True, "gps_offset_m": 3},
}
SHOWN = ("tree_f1", "wrong_ids", "count_error", "count_bias", "fruit_f1", "diameter_rmse_mm")


def accuracy(folder: Path, names: list[str], seed: int) -> None:
    print("| Scene | Tree map | Photos solved |", " | ".join(SHOWN), "|")
    for name in names or SCENES:
        flight = folder / f"{name}-{seed}"
        if not flight.exists():
            uavpipe.simulate_flight(flight, seed=seed, **PLAIN | SCENES[name])
        for trees in (None, flight / "trees.geojson"):
            out = folder / "results" / flight.name
            result = uavpipe.run(flight / "photos", detections=flight / "detections", trees=trees, out=out)
            scores, solved = score_result(flight, result.geopackage), result.layers.photos.pose_source == "refined"
            figures = " | ".join(f"{scores[key]:.3g}" for key in SHOWN)
            print(f"| {name} | {'yes' if trees else 'no'} | {solved.sum()} of {len(solved)} | {figures} |", flush=True)


def cost(flights: list[Path]) -> None:
    """Poses, crowns and counting, with an empty cache and the cluster's start. Give the smallest flight first."""
    print("| Flight | Photos | Seconds | Seconds a photo | Worker's peak, MB | Client's peak, MB |")
    for flight in flights:
        worker_mb = client_mb = 0.0
        with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(1) as pool:
            running = pool.submit(uavpipe.run, flight / "photos", detections=flight / "detections", out=out)
            while not running.done():
                client_mb = max(client_mb, psutil.Process().memory_info().rss / 1e6)
                for child in psutil.Process().children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        worker_mb = max(worker_mb, child.memory_info().rss / 1e6)
                time.sleep(0.2)
            photos = len(running.result().layers.photos)
            seconds = json.loads((Path(out) / "run.json").read_text("utf-8"))["seconds"]["mapping"]
        print(
            f"| {flight.name} | {photos} | {seconds:.1f} | {seconds / photos:.2f} | {worker_mb:.0f} | {client_mb:.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["accuracy", "cost"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("more", nargs="*", help=f"further flights, or any of the scenes: {', '.join(SCENES)}")
    parser.add_argument("--seed", type=int, default=201)
    arguments = parser.parse_args()
    if arguments.measure == "accuracy":
        accuracy(arguments.folder, arguments.more, arguments.seed)
    else:
        cost([arguments.folder, *map(Path, arguments.more)])

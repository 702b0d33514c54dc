"""`uavpipe simulate`."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from uavpipe.pipeline.outcome import Outcome
from uavpipe.settings import settle
from uavpipe.simulate import flight
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.truth import Truth
from uavpipe.wording import counted

BYTES_A_PIXEL = 70  # while a photo is rendered
MOST_THREADS = 8  # more would queue on Python's lock


@dataclass(frozen=True, kw_only=True)
class Simulation(Outcome):
    truth: Truth


def simulate_flight(out: str | Path, *, config: str | Path | None = None, **options: Any) -> Simulation:
    """Render a flight into a new folder. Options are those of Scene."""
    scene = settle(Scene, config, options)
    in_half_the_memory = MEMORY_LIMIT // 2 // (BYTES_A_PIXEL * math.prod(scene.size_px))
    threads = max(min(CPU_COUNT, MOST_THREADS, in_half_the_memory), 1)
    truth = flight.simulate_flight(Path(out), scene, partial(_on_threads, threads))
    picture, folder = ("frame", "video") if scene.filmed else ("photo", "photos")
    return Simulation(
        headline=f"Rendered {counted(len(truth.cameras), picture)} of {counted(len(truth.trees), 'tree')}. "
        f"They show {truth.trees.fruit_seen.sum():,} of {truth.trees.fruit_total.sum():,} fruit.",
        skipped=[],
        notes=[],
        files=f"The {picture}s are in {Path(out, folder)}, and the true counts in {Path(out, 'truth', 'trees.csv')}.",
        truth=truth,
    )


def _on_threads(threads: int, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """No thread outlives the call, so none writes into a folder that is being cleared."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))

"""`uavpipe simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uavpipe.pipeline.outcome import Outcome, counted
from uavpipe.settings import settle
from uavpipe.simulate import flight
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.truth import Truth


@dataclass(frozen=True, kw_only=True)
class Simulation(Outcome):
    truth: Truth


def simulate_flight(out: str | Path, *, config: str | Path | None = None, **options: Any) -> Simulation:
    """Render a flight into a new folder. Options are those of Scene."""
    truth = flight.simulate_flight(Path(out), settle(Scene, config, options))
    return Simulation(
        headline=f"Rendered {counted(len(truth.cameras), 'photo')} of {counted(len(truth.trees), 'tree')}. "
        f"They show {truth.trees.fruit_seen.sum():,} of {truth.trees.fruit_total.sum():,} fruit.",
        skipped=[],
        notes=[],
        files=f"The photos are in {Path(out) / 'photos'}, and the true counts in {Path(out) / 'truth' / 'trees.csv'}.",
        truth=truth,
    )

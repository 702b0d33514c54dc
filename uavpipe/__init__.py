"""Per-tree fruit counts from drone photos.

Each command is a function whose keywords are the command's flags. They load on first use, so importing is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uavpipe.errors import InputError

if TYPE_CHECKING:
    from uavpipe.pipeline.batch.running import batch
    from uavpipe.pipeline.calibrating import calibrate
    from uavpipe.pipeline.census import run
    from uavpipe.pipeline.checking import check_flight
    from uavpipe.pipeline.comparing import compare
    from uavpipe.pipeline.curation import make_dataset
    from uavpipe.pipeline.evaluation import evaluate_model
    from uavpipe.pipeline.export import export_model
    from uavpipe.pipeline.labelling import detect_photos
    from uavpipe.pipeline.merging import merge
    from uavpipe.pipeline.planning import plan
    from uavpipe.pipeline.simulation import simulate_flight
    from uavpipe.pipeline.tracking import track
    from uavpipe.pipeline.training import train_model
    from uavpipe.pipeline.tuning import tune_training

__all__ = [
    "InputError",
    "batch",
    "calibrate",
    "check_flight",
    "compare",
    "detect_photos",
    "evaluate_model",
    "export_model",
    "make_dataset",
    "merge",
    "plan",
    "run",
    "simulate_flight",
    "track",
    "train_model",
    "tune_training",
]

_MODULES = {
    "run": "census",
    "batch": "batch.running",
    "calibrate": "calibrating",
    "merge": "merging",
    "check_flight": "checking",
    "plan": "planning",
    "compare": "comparing",
    "detect_photos": "labelling",
    "track": "tracking",
    "make_dataset": "curation",
    "evaluate_model": "evaluation",
    "train_model": "training",
    "tune_training": "tuning",
    "export_model": "export",
    "simulate_flight": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'uavpipe' has no attribute {name!r}")
    return getattr(import_module(f"uavpipe.pipeline.{_MODULES[name]}"), name)

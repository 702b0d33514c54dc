"""How far a model has been checked on this user's own photos."""

from pathlib import Path

from platformdirs import user_data_path

from uavpipe.storage import replacing
from uavpipe.train.metrics import Scores
from uavpipe.weights import Model


def remember_evaluation(model: Model, data: Path, scores: Scores) -> None:
    text = f"On {scores.photos} photos of {data.resolve()} it scored F1 {scores.f1:.2f}, "
    text += f"and its count was {scores.count_bias:+.0%} off."
    with replacing(_record_path(model)) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def describe_model(model: Model) -> str:
    path = _record_path(model)
    unchecked = "It has not been evaluated on your crop: label a few photos and run `uavpipe evaluate`."
    checked = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else unchecked
    return f"The model {model.source} was trained on {model.card.trained_on.rstrip('.')}. {checked}"


def _record_path(model: Model) -> Path:
    return user_data_path("uavpipe") / "evaluations" / f"{model.digest[:32]}.txt"

"""The configs that the repository offers."""

from pathlib import Path

from uavpipe.settings import RunSettings, settle
from uavpipe.settings.training import TrainSettings

ROOT = Path(__file__).parents[1]


def test_the_configs_are_valid():
    assert settle(RunSettings, ROOT / "configs/sample.yaml", {}).trees.is_file()
    assert settle(TrainSettings, ROOT / "configs/default-model.yaml", {"out": "x"}).from_scratch
    assert settle(TrainSettings, ROOT / "configs/paper-recipe.yaml", {"out": "x"}).optimizer == "sgd"
    assert settle(TrainSettings, ROOT / "configs/fast-model.yaml", {"out": "x"}).teacher

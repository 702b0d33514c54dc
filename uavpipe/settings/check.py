"""The options of `uavpipe check`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from uavpipe.settings import RunSettings, Settings


def _as_in_run(name: str) -> Any:
    return RunSettings.model_fields[name]


class CheckSettings(Settings):
    fruit_mm: float | None = _as_in_run("fruit_mm")
    model: str = _as_in_run("model")
    only_classes: str | None = Field(None, description=_as_in_run("only_classes").description)
    model_fruit_px: float | None = Field(
        None, ge=8, le=128, description="The size at which such a detector reads fruit best."
    )
    trees: Path | None = Field(None, description="Tree map, to name the trees that no photo shows.")
    trees_crs: str | None = _as_in_run("trees_crs")
    encoding: str | None = Field(None, description="Text encoding of a tree map that is not UTF-8, such as gbk.")
    row_length_m: float | None = _as_in_run("row_length_m")
    tree_folders: bool | None = _as_in_run("tree_folders")
    videos: bool | None = _as_in_run("videos")
    language: Literal["en", "zh"] = Field("en", description="English or Chinese.")
    format: Literal["text", "json"] = Field("text", description="json is for scripts: see its `verdict`.")

"""Every option, defined once. Each field is a flag, a key of the YAML config and a keyword of the Python API."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from uavpipe.errors import InputError
from uavpipe.settings.config import read_config

DEFAULT_MODEL = "yolov5s-spd-ca-nwd"
TYPICAL_FRUIT_MM = 30.0  # Camellia oleifera runs from 15 to 45
SMALLEST_FRUIT_PX = 6.0  # below this a fruit cannot be told from a speck
RIVALS = {"scale": "fruit_px", "fruit_px": "scale", "workers": "scheduler", "scheduler": "workers"}
RIVALS |= {"precision": "sample", "sample": "precision"}

Options = TypeVar("Options", bound=BaseModel)


def _parted(value: object) -> list[str]:
    texts = value if isinstance(value, list | tuple) else [value]
    return [name.strip() for text in texts for name in str(text).split(",") if name.strip()]


def _lowered(value: object) -> list[str]:
    return list(dict.fromkeys(name.lower() for name in _parted(value)))


VIDEOS = "Of a folder with both, use the videos or the photos. If unset, the photos, unless they are only a few."


class Settings(BaseModel):
    # Built when first used, since a command needs one kind of settings and `--help` none.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class ModelSettings(Settings):
    model: str = Field(DEFAULT_MODEL, description="A shipped model, such as fast, or a file from `uavpipe train`.")
    device: str = Field("auto", description="auto, cpu, cuda, or cuda:N for one card.")

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        kind, _, index = device.lower().partition(":")
        if device.lower() not in ("auto", "cpu", "cuda") and not (kind == "cuda" and index.isdecimal()):
            raise ValueError("use auto, cpu, cuda or cuda:N")
        return device.lower()


class DetectorSettings(ModelSettings):
    model: str = Field(
        DEFAULT_MODEL,
        description="A shipped model, such as fast; a file from `uavpipe train`; or a .pt, ONNX or OpenVINO detector.",
    )
    only_classes: Annotated[tuple[str, ...], BeforeValidator(_parted)] = Field(
        (), description="The classes to count, of a .pt, ONNX or OpenVINO detector, with commas between them."
    )
    model_fruit_px: float | None = Field(
        None, ge=8, le=128, description="The size at which such a detector reads fruit best. Measured if unset."
    )
    fruit_mm: float | None = Field(
        None, ge=1, le=1000, description=f"The crop's typical diameter in mm. Taken as {TYPICAL_FRUIT_MM:g} if unset."
    )
    fruit_px: float | None = Field(
        None, ge=SMALLEST_FRUIT_PX, le=2000, description="The fruit's size in the photos. Found from them if unset."
    )
    scale: float | None = Field(None, ge=1 / 32, le=2, description="Resize every photo by this factor.")
    score: float | None = Field(
        None, ge=0.01, le=1, description="Keep boxes from this score up. The model's own threshold if unset."
    )
    skip_bare: bool = Field(True, description="Leave out soil and sky, where no fruit hangs.")
    workers: int | None = Field(
        None, ge=1, le=256, description="Local worker processes. Sized to the machine if unset."
    )
    scheduler: str | None = Field(None, description="Address of a running Dask scheduler to use instead.")

    @model_validator(mode="after")
    def _one_way_each(self) -> Self:
        if self.scale and self.fruit_px:
            raise ValueError("--scale and --fruit-px both fix the scale; give one of them")
        if self.workers and self.scheduler:
            raise ValueError("--workers sizes a local cluster, and --scheduler names another; give one of them")
        return self


class YieldSettings(Settings):
    """What is made of the counts."""

    blocks: Path | None = Field(None, description="Outlines of the blocks. Drawn round the trees if unset.")
    blocks_crs: str | None = Field(None, description="CRS of outlines that do not state one, such as EPSG:4547.")
    encoding: str | None = Field(None, description="Text encoding of maps and tables that are not UTF-8, such as gbk.")
    harvest_encoding: str | None = Field(None, description="That of the harvest table alone.")
    by: str | None = Field(None, description="Calibrate apart for each value of this column, such as cultivar.")
    force_reuse: bool = Field(False, description="Use a saved calibration though the model or the flying differs.")
    formats: Annotated[tuple[Literal["geojson", "shapefile", "kml"], ...], BeforeValidator(_lowered)] = Field(
        (), description="Also write the map as geojson, shapefile or kml, with commas between them."
    )
    language: Literal["en", "zh"] | None = Field(None, description="The report's. The browser's if unset.")


class RunSettings(YieldSettings, DetectorSettings):
    out: Path | None = Field(None, description="Result folder. results/<flight name> if unset.")
    trees: Path | None = Field(None, description="Tree map: points, crowns or row lines. Found in photos if unset.")
    trees_crs: str | None = Field(None, description="CRS of a tree map that does not state one, such as EPSG:4547.")
    harvest: Path | None = Field(None, description="Harvest table, or a saved calibration.json: gives kilograms.")
    row_length_m: float | None = Field(None, ge=0.5, le=1000, description="Cut the row lines of --trees this long.")
    row_width_m: float | None = Field(
        None, ge=0.2, le=30, description="Width of those rows. By their spacing if unset."
    )
    earlier: Path | None = Field(None, description="An earlier result of these trees, whose ids they inherit.")
    anchor: tuple[str, ...] = Field(
        (),
        description="PHOTO=TREE_ID: the tree in the middle of a photo. X,Y=TREE_ID in a mosaic. May be repeated.",
    )
    tree_folders: bool | None = Field(
        None, description="Each folder holds close-ups of one tree, named by its id. Told from the photos if unset."
    )
    videos: bool | None = Field(None, description=VIDEOS)
    poses: Path | None = Field(None, description="Camera poses from COLMAP, OpenDroneMap or Metashape.")
    heights: Path | None = Field(None, description="A surface or canopy-height GeoTIFF. From the photos if unset.")
    window_px: int = Field(
        4096,
        ge=256,
        le=16384,
        description="The side of the windows that an orthomosaic is read in. No count depends on it.",
    )
    detections: Path | None = Field(None, description="YOLO files, or a video's MOT text, in place of the detector.")
    crs: str | None = Field(None, description="CRS of the result. The flight's UTM zone if unset.")

    @field_validator("anchor", mode="before")
    @classmethod
    def _listed(cls, anchor: object) -> object:
        return [part for part in anchor.split(";") if part.strip()] if isinstance(anchor, str) else anchor

    @model_validator(mode="after")
    def _with_a_tree_map(self) -> Self:
        for name in ("row_length_m", "row_width_m"):
            if getattr(self, name) and not self.trees:
                raise ValueError(f"{flag(name)} is about the tree map; give that with --trees")
        for anchor in self.anchor:
            if not all(part.strip() for part in anchor.partition("=")):
                raise ValueError(f"--anchor {anchor}: give a photo and the id of its tree, such as DJI_0042.JPG=T017")
        return self


class DetectSettings(DetectorSettings):
    out: Path = Field(description="Folder for labels/ and counts.csv.")
    pictures: bool = Field(False, description="Also write each photo with its boxes drawn, into pictures/.")
    videos: bool | None = Field(None, description=VIDEOS)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def settle(kind: type[Options], config: str | Path | None, options: Mapping[str, Any]) -> Options:
    """Settings from the defaults, then the config file, then the options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: str(given[name]) for name in ("model", "teacher") if isinstance(given.get(name), Path)}
    stored = read_config(Path(config), kind) if config else {}
    stored = {name: value for name, value in stored.items() if RIVALS.get(name) not in given}
    try:
        return kind.model_validate(stored | given)
    except ValidationError as error:
        problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        raise InputError(cause)
    name = str(problem["loc"][0])
    place = f"{config}: {name}" if name in stored and name not in given else flag(name)
    if problem["type"] == "missing":
        raise InputError(f"{place} is needed; give it as a flag or in the config")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, kind.model_fields, n=2)  # fruit_size may be in mm or px
        remedy = f"did you mean {' or '.join(close)}?" if close else f"the options are {', '.join(kind.model_fields)}"
        raise InputError(f"{place} is not an option; {remedy}")
    raise InputError(f"{place} cannot be {problem['input']!r:.80}: {cause[0].lower()}{cause[1:]}")

"""Model files: safetensors, with a card in the metadata that says how to use them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from uavpipe.errors import InputError
from uavpipe.settings.design import ARCHITECTURES, Design
from uavpipe.storage import replacing

FORMAT_VERSION = 2  # the latest that this release reads
# Readers of format 1 know these by name, and would take any design for the named one.
FORMAT_1_ARCHITECTURES = ("yolov5s-spd-ca-nwd", "yolov5n-spd-ca-nwd", "yolov5n-spd-nwd")
SHIPPED = Path(__file__).parent / "models"
CARD_KEY = "uavpipe"


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    architecture: str
    design: Design = Field(default_factory=lambda card: ARCHITECTURES.get(card.get("architecture", ""), Design()))
    classes: tuple[str, ...] = Field(min_length=1)
    fruit_px: float = Field(ge=4, le=128)  # the size at which the model reads fruit best
    score: float = Field(gt=0, lt=1)  # the threshold that made counts unbiased on validation photos
    trained_on: str
    # How many of the head's outputs are trained and used, finest first.
    levels: int = Field(default_factory=lambda card: len(card.get("design", Design()).strides_px), ge=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def format_version(self) -> int:
        """The earliest whose readers run this model rightly."""
        named = self.architecture in FORMAT_1_ARCHITECTURES and self.design.runs_like(ARCHITECTURES[self.architecture])
        return 1 if named else FORMAT_VERSION

    @model_validator(mode="before")
    @classmethod
    def _of_a_known_format(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
            raise ValueError("a later format")
        return fields

    @model_validator(mode="after")
    def _within_the_head(self) -> Self:
        if self.levels > len(self.design.strides_px):
            raise ValueError("more levels than the head has")
        return self


@dataclass(frozen=True)
class Model:
    """A model file, without its tensors."""

    source: str  # a shipped model's name, which each machine finds in its own install, or an absolute path
    digest: str
    card: Card

    @property
    def key(self) -> str:
        """All that its boxes depend on."""
        return self.digest

    @property
    def path(self) -> Path:
        return shipped_models().get(self.source, Path(self.source))


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def find_model(name_or_path: str) -> Model:
    shipped = shipped_models()
    path = shipped.get(name_or_path, Path(name_or_path))
    remedy = f"give a .safetensors file written by `uavpipe train`, or one of: {', '.join(shipped)}"
    if path.name.lower().endswith((".pt", ".onnx", ".xml", "_openvino_model")) and path.exists():
        remedy = f"a .pt, ONNX or OpenVINO model can find fruit, but cannot be trained or exported; {remedy}"
        if path.is_dir():
            raise InputError(f"{path}: {remedy}")
    if not path.is_file():
        raise InputError(f"{name_or_path}: no such model; {remedy}")
    try:
        with safe_open(path, "numpy") as file:
            card = Card.model_validate_json((file.metadata() or {})[CARD_KEY])
    except (SafetensorError, KeyError):
        raise InputError(f"{path}: not a uavpipe model, or a damaged one; {remedy}") from None
    except ValidationError:
        raise InputError(f"{path}: its card is damaged or from a later release; upgrade uavpipe") from None
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return Model(name_or_path if name_or_path in shipped else str(path.resolve()), digest, card)


def write_model(path: Path, tensors: Mapping[str, NDArray[Any]], card: Card) -> None:
    with replacing(path) as draft:
        draft.write_bytes(save(dict(tensors), {CARD_KEY: card.model_dump_json()}))

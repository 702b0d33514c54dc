"""Model files: safetensors, with a card in the metadata that says how to use them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from uavpipe.errors import InputError
from uavpipe.storage import replacing

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "models"
CARD_KEY = "uavpipe"
LEVELS = 3  # of a network's head, at strides 8, 16 and 32


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    architecture: str
    classes: tuple[str, ...] = Field(min_length=1)
    fruit_px: float = Field(ge=4, le=128)  # the size at which the model reads fruit best
    score: float = Field(gt=0, lt=1)  # the threshold that made counts unbiased on validation photos
    trained_on: str
    levels: int = Field(default=LEVELS, ge=1, le=LEVELS)  # how many of the head's outputs are used, finest first


@dataclass(frozen=True)
class Model:
    """A model file, without its tensors."""

    source: str  # a shipped model's name, which each machine finds in its own install, or an absolute path
    digest: str
    card: Card

    @property
    def path(self) -> Path:
        return shipped_models().get(self.source, Path(self.source))


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def find_model(name_or_path: str) -> Model:
    shipped = shipped_models()
    path = shipped.get(name_or_path, Path(name_or_path))
    remedy = f"give a .safetensors file written by `uavpipe train`, or one of: {', '.join(shipped)}"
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

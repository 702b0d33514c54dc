"""The options of `uavpipe train`."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from uavpipe.settings import ModelSettings
from uavpipe.settings.design import DesignSettings

# The defaults that follow from --optimizer, where they differ from AdamW's.
OPTIMIZERS: dict[str, dict[str, float]] = {
    "sgd": {"weight_decay": 0.0005, "warm_up_bias_rate": 0.02},
    "muon": {"learning_rate": 0.002, "momentum": 0.95, "weight_decay": 0.01},
}
# And from --few-shot. Its minutes leave two of ten for reading the photos and for int8.
FEW_SHOT = {
    "learning_rate": 0.002,
    "batch": 8,
    "tile_px": 192,
    "mixup": 0,
    "zoom_out": 0.65,
    "zoom_in": 1.5,
    "any_colour": False,
    "turns": "none",
}
FEW_SHOT_MINUTES = 8
FEW_SHOT_PHOTOS = 60  # the most that --few-shot is meant for


class TrainSettings(DesignSettings, ModelSettings):
    out: Path = Field(description="Folder for model.safetensors.")
    from_scratch: bool = Field(False, description="Start from random weights, not from those of --model.")
    few_shot: bool = Field(
        False, description="Learn from a few photos: start from shipped weights, and train 8 minutes."
    )
    method: Literal["full", "frozen", "svd"] = Field(
        "full", description="Train all of the inherited backbone, none of it, or only its singular values."
    )
    fresh_head: bool = Field(False, description="Inherit only the backbone.")
    teacher: str | None = Field(None, description="A model whose answers to learn in place of the labels.")
    epochs: int = Field(100, ge=0, description="Passes over the training photos. 0 only sets threshold and int8.")
    minutes: float | None = Field(None, gt=0, description="Train for this long, in place of --epochs.")
    keep_better: bool = Field(True, description="Hand back the starting weights if they score better than the new.")
    int8: bool = Field(True, description="Try int8 for CPUs, and keep it if it costs no accuracy.")
    object_px: float | None = Field(
        None, ge=8, le=128, description="Photos are resized until objects are this large. By the labels if unset."
    )
    tile_px: int = Field(320, ge=96, le=640, multiple_of=32, description="Side of a training tile.")
    batch: int = Field(16, ge=2, le=1024, description="Tiles a step.")
    optimizer: Literal["adamw", "sgd", "muon"] = Field("adamw", description="The optimiser. muon with --teacher.")
    learning_rate: float = Field(0.001, gt=0, le=1, description="The rate after warm-up. 0.002 for muon.")
    final_rate: float = Field(0.02, gt=0, le=1, description="The share of that rate left by the cosine decay.")
    momentum: float = Field(0.937, gt=0, lt=1, description="The optimiser's momentum. 0.95 for muon.")
    weight_decay: float = Field(0.05, ge=0, le=1, description="Of the kernels. 0.0005 for sgd, 0.01 for muon.")
    warm_up: float = Field(0.05, ge=0, le=0.5, description="Share of the training over which the rate rises.")
    warm_up_momentum: float = Field(0.8, ge=0, lt=1, description="Where the momentum of sgd and muon starts.")
    warm_up_bias_rate: float = Field(0, ge=0, le=1, description="Where the rate of biases starts. 0.02 for sgd.")
    mosaic: float = Field(1, ge=0, le=1, description="Share of tiles that are put together from four.")
    mixup: float = Field(0.1, ge=0, le=1, description="Share of tiles that are blended with another.")
    hue: float = Field(0.03, ge=0, le=1, description="Largest shift of hue, as a share of the colour circle.")
    saturation: float = Field(0.7, ge=0, le=1, description="Largest change of saturation, as a share.")
    brightness: float = Field(0.4, ge=0, le=1, description="Largest change of brightness, as a share.")
    flip: float = Field(0.5, ge=0, le=1, description="Share of tiles that are mirrored.")
    zoom_out: float = Field(0.4, ge=0.1, le=1, description="The smallest size at which a tile is shown, as a factor.")
    zoom_in: float = Field(1.7, ge=1, le=4, description="The largest.")
    turns: Literal["any", "quarter", "none"] | None = Field(
        None, description="How tiles are rotated. By the labels' shape if unset."
    )
    any_colour: bool = Field(True, description="Paint the fruit in all colours. Never with several classes.")
    seed: int = Field(0, ge=0, lt=2**31, description="Random seed.")
    trained_on: str | None = Field(None, description="What the photos show. Stored, and quoted after each run.")

    @property
    def inherits(self) -> bool:
        """Whether an architecture that has no weights of its own takes a shipped model's."""
        return self.few_shot or self.fresh_head or self.method != "full"

    @property
    def trains(self) -> bool:
        return bool(self.epochs or self.minutes)

    @model_validator(mode="before")
    @classmethod
    def _with_fitting_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        optimizer = str(given.get("optimizer", "muon" if given.get("teacher") else "adamw"))
        defaults: dict[str, Any] = {"optimizer": optimizer}
        with suppress(ValidationError):  # the field itself will say what is wrong
            if TypeAdapter(bool).validate_python(given.get("few_shot", False)):
                defaults |= FEW_SHOT | ({} if "epochs" in given else {"minutes": FEW_SHOT_MINUTES})
        defaults |= OPTIMIZERS.get(optimizer, {})
        return defaults | given

    @model_validator(mode="after")
    def _with_weights_to_start_from(self) -> Self:
        if self.from_scratch and self.inherits:
            raise ValueError("--few-shot, --method and --fresh-head need trained weights; leave out --from-scratch")
        if self.fresh_head and not self.trains:
            raise ValueError("--epochs 0 trains nothing; leave out --fresh-head")
        return self

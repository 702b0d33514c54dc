"""The options of `uavpipe track`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from uavpipe.settings import DetectorSettings, _parted


class TrackSettings(DetectorSettings):
    out: Path = Field(description="Folder for tracks.txt, counts.csv and annotated.mp4.")
    detections: Path | None = Field(None, description="A file of MOT text to use in place of the detector.")
    class_names: Annotated[tuple[str, ...], BeforeValidator(_parted)] = Field(
        (), description="Names for the classes of that file, in order, with commas between them."
    )
    tracker: Annotated[Literal["default", "deepsort", "bytetrack"], BeforeValidator(lambda name: str(name).lower())] = (
        Field("default", description="The default allows for the camera's movement; the others are as published.")
    )
    every: int | None = Field(None, ge=1, le=60, description="Search only every Nth frame. About 30 a second if unset.")
    annotate: bool = Field(True, description="Write annotated.mp4, with ids and running counts.")

    @model_validator(mode="after")
    def _fit_the_boxes(self) -> Self:
        if self.detections and (self.every or 1) > 1:
            raise ValueError("--every spares the detector, which --detections replaces; give one of them")
        if self.class_names and not self.detections:
            raise ValueError("--class-names is for the boxes of --detections; a model names its own classes")
        return self

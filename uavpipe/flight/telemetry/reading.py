"""What the subtitles say of one moment, and the photo that a frame becomes with it."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from uavpipe.flight.camera import Attitude, Lens
from uavpipe.flight.lens_tags import read_lens
from uavpipe.flight.photo import Photo
from uavpipe.flight.tags import Tags


@dataclass(frozen=True)
class Reading:
    """The fields mean what `Photo`'s do. What the subtitles do not give is None."""

    lon_lat: tuple[float, float] | None = None
    rounding_deg: float = 0.0
    altitude_m: float | None = None
    height_m: float | None = None
    attitude: Attitude | None = None
    taken: datetime | None = None
    exposure_s: float | None = None
    speed_m_s: float | None = None
    focal_35_mm: float | None = None  # with any digital zoom

    def lens(self, width: int, height: int) -> Lens | None:
        """Of an upright frame that spans the sensor's width. Many video modes crop more, so it is only a start."""
        return read_lens(Tags({"FocalLengthIn35mmFilm": str(self.focal_35_mm)}), width, height)

    def describe(self, frame: Photo) -> Photo:
        """`frame` with all that is known here."""
        known: dict[str, Any] = vars(self) | {"lens": self.lens(frame.width, frame.height), "focal_35_mm": None}
        return replace(frame, **{name: value for name, value in known.items() if value is not None})

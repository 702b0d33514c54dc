"""A photo, and what its tags say about where it was taken."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from uavpipe.flight.camera import Attitude, Lens


@dataclass(frozen=True)
class Photo:
    """Size, lens and attitude all describe the upright picture. What the tags do not give is None."""

    name: str  # path below the flight folder, with forward slashes
    path: Path  # absolute
    digest: str  # of the file's bytes
    width: int
    height: int
    camera_model: str = ""
    taken: datetime | None = None
    lens: Lens | None = None
    lon_lat: tuple[float, float] | None = None  # WGS 84
    altitude_m: float | None = None  # absolute; barometric, and so drifting, unless `rtk`
    height_m: float | None = None  # above the take-off point, which need not be level with the trees
    attitude: Attitude | None = None  # yaw from true north
    rtk: bool = False
    kind: Literal["colour", "thermal", "single-band"] = "colour"  # a flight keeps only colour photos
    capture_id: str = ""  # shared by the photos that a multispectral camera takes at once


@dataclass(frozen=True)
class Skipped:
    """A photo that could not be used. The reason gives the cause and the remedy."""

    name: str
    reason: str

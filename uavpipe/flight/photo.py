"""A photo, and what its tags say about where it was taken."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from uavpipe.flight.camera import Attitude, Lens

# Clockwise, by EXIF orientation. No camera sees in a mirror, so the tags of 2, 4, 5 and 7 are taken to describe the
# stored picture once its left and right are swapped back.
QUARTER_TURNS = {1: 0, 2: 0, 3: 2, 4: 2, 5: 3, 6: 1, 7: 1, 8: 3}
MIRRORED = {2, 4, 5, 7}
BATTERY_GAP_S = 90.0  # landing, changing the battery and climbing again take longer


@dataclass(frozen=True)
class Filmed:
    """Where a keyframe is from."""

    recording: str  # the name of its first file, where the camera split it into several
    time_s: float  # from the start of the recording
    video: str  # the file's path below the flight folder
    number: int  # of the frame in that file, from 1
    path: Path = Path()  # of that file, absolute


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
    orientation: int = 1  # EXIF's: how the stored picture, which other programs solve, lies to the upright one
    exposure_s: float | None = None
    speed_m_s: float | None = None  # of the aircraft
    filmed: Filmed | None = None  # for a keyframe of a video, whose `path` is in the cache
    lens_is_guess: bool = False  # a usual wide lens, for a video that does not give its focal length
    rounding_deg: float = 0.0  # the step that a video's positions were rounded to, if it matters: 0.0001 is 11 m


@dataclass(frozen=True)
class Skipped:
    """A photo that could not be used. The reason gives the cause and the remedy."""

    name: str
    reason: str

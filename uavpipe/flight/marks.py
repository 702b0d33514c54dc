"""The .MRK file in which a DJI RTK drone logs the time and position of each exposure."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.flight import vendors
from uavpipe.flight.pose_tags import ALTITUDES_M, NO_FIX_DEG

MAX_BYTES = 16 << 20  # about 100,000 lines
GPS_EPOCH = datetime(1980, 1, 6)
WEEK_S = 604_800
DECIMAL = r"([-+]?\d{1,7}(?:\.\d{1,20})?)"
START = re.compile(rf"\s*(\d{{1,6}})\s+{DECIMAL}\s+\[(-?\d{{1,4}})\]\s")
# Found by their labels: the manuals put longitude first, and files latitude.
FIELDS = [re.compile(rf"\s{DECIMAL}, ?{label}\b", re.IGNORECASE) for label in ("Lon", "Lat", "Ellh", "Q")]


@dataclass(frozen=True)
class Mark:
    """The position is the camera's: the offsets from the antenna that a line also lists are already in it."""

    number: int
    gps_time: datetime | None
    place: tuple[float, float, float]  # longitude, latitude, and height above the ellipsoid
    fixed: bool  # to centimetres, and not a float or single-point solution


def read_marks(path: Path) -> tuple[list[Mark], int]:
    """The marks that have a position, and the number of damaged lines. Raises InputError with only the cause."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is not an ordinary file of at most {MAX_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror})") from error
    read = [_mark(line) for line in text.splitlines() if line.strip()]
    marks = dict.fromkeys(mark for mark in read if mark and max(map(abs, mark.place[:2])) > NO_FIX_DEG)
    if not marks:
        raise InputError("no line of it gives a position; copy it from the card again")
    return list(marks), read.count(None)


def _mark(line: str) -> Mark | None:
    start, fields = START.match(line), [pattern.findall(line) for pattern in FIELDS]
    if not start or any(len(found) != 1 for found in fields):
        return None
    lon, lat, height_m, status = (float(found[0]) for found in fields)
    if abs(lon) > 180 or abs(lat) > 90 or not ALTITUDES_M[0] <= height_m <= ALTITUDES_M[1]:
        return None
    seconds, week = float(start[2]), int(start[3])
    gps_time = GPS_EPOCH + timedelta(weeks=week, seconds=seconds) if week > 0 and 0 <= seconds <= WEEK_S else None
    return Mark(int(start[1]), gps_time, (lon, lat, height_m), status == vendors.RTK_FIXED)

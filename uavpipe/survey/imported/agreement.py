"""Whether a file's poses can belong to these photos. Every card has a DJI_0001, so a name proves little."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude
from uavpipe.flight.earth import to_ecef
from uavpipe.flight.photo import Photo
from uavpipe.survey.imported.names import SAME_PLACE_M

MAX_TILT_DEG = 25.0  # a gimbal is within 2, and a camera fixed to an aircraft within about 10


def check_place(path: Path, tagged: Sequence[Photo], imported: Sequence[Photo]) -> None:
    """Raise InputError if most photos would move farther than GPS errs."""
    moves = [(old.lon_lat, new.lon_lat) for old, new in zip(tagged, imported, strict=True) if old.lon_lat]
    if not moves:
        return
    before_m, after_m = map(to_ecef, zip(*moves, strict=True))
    if (apart_m := np.median(np.linalg.norm(after_m - before_m, axis=1))) > SAME_PLACE_M:
        raise InputError(
            f"{path}: its positions are {apart_m / 1000:,.1f} km from the photos' GPS; check that it belongs to this "
            "flight, that its coordinate system is right, and that x and y are not swapped"
        )


def tilt_deg(tagged: Sequence[Photo], attitudes: Sequence[Attitude | None]) -> float | None:
    """The median angle between up by the tags and by these attitudes, which a wrong yaw does not change."""
    cosines = [
        photo.attitude.camera_to_world[2] @ attitude.camera_to_world[2]
        for photo, attitude in zip(tagged, attitudes, strict=True)
        if photo.attitude and attitude
    ]
    return float(np.degrees(np.arccos(np.clip(np.median(cosines), -1, 1)))) if cosines else None

"""Giving some photos better positions without parting them from the rest of their flight."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from uavpipe.flight.photo import Photo


def relocate(photos: Sequence[Photo], better: Mapping[str, Photo], batteries: Mapping[str, Hashable]) -> list[Photo]:
    """The photos in their order, with those named in `better` replaced.

    The photos of a battery share their GPS error and their zero of altitude. So the others move as far as the replaced
    ones of their battery did, and the take-off point, which is altitude less height, moves with them.
    """
    moves = defaultdict(list)
    for old in photos:
        new = better.get(old.name)
        if new and new.lon_lat and old.lon_lat and old.name in batteries:
            east_deg, north_deg = np.subtract(new.lon_lat, old.lon_lat)
            moves[batteries[old.name]].append((math.remainder(east_deg, 360), north_deg, _rise_m(old, new)))
    shifts = {battery: np.median(rows, axis=0).tolist() for battery, rows in moves.items()}
    relocated = []
    for old in photos:
        new, shift = better.get(old.name), shifts.get(batteries.get(old.name))
        if shift is None:
            relocated.append(new or old)
        elif new is None:
            relocated.append(_shifted(old, *shift))
        elif old.height_m is not None and old.altitude_m is not None:
            relocated.append(replace(new, height_m=old.height_m + _rise_m(old, new) - shift[2]))
        else:
            relocated.append(new)
    return relocated


def _rise_m(old: Photo, new: Photo) -> float:
    return 0.0 if old.altitude_m is None or new.altitude_m is None else new.altitude_m - old.altitude_m


def _shifted(photo: Photo, east_deg: float, north_deg: float, rise_m: float) -> Photo:
    lon_lat = photo.lon_lat and (math.remainder(photo.lon_lat[0] + east_deg, 360), photo.lon_lat[1] + north_deg)
    return replace(photo, lon_lat=lon_lat, altitude_m=None if photo.altitude_m is None else photo.altitude_m + rise_m)

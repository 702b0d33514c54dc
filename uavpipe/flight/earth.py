"""Positions on WGS 84: geographic, Earth-centred (ECEF), and east, north and up from a place."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Transformer

from uavpipe.flight.camera import Floats

EARTH_RADIUS_M = 6_371_000.0


@cache
def _transformer() -> Transformer:
    return Transformer.from_pipeline("+proj=cart +ellps=WGS84")


def to_ecef(places: ArrayLike) -> Floats:
    """N by 3 (longitude, latitude, altitude), or N by 2 on the ellipsoid, to N by 3 metres."""
    lon, lat, *altitude_m = np.asarray(places, np.float64).T
    return np.column_stack(_transformer().transform(lon, lat, altitude_m[0] if altitude_m else np.zeros_like(lon)))


def to_geographic(ecef_m: Floats) -> Floats:
    """N by 3 metres to N by 3 (longitude, latitude, altitude)."""
    x, y, z = ecef_m.T
    return np.column_stack(_transformer().transform(x, y, z, direction="INVERSE"))


def local_to_ecef(lon: float, lat: float) -> Floats:
    """3 by 3; its columns are east, north and up at a place."""
    (cos_lon, cos_lat), (sin_lon, sin_lat) = np.cos(np.radians([lon, lat])), np.sin(np.radians([lon, lat]))
    east, up = np.array([-sin_lon, cos_lon, 0.0]), np.array([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])
    return np.column_stack([east, np.cross(up, east), up])

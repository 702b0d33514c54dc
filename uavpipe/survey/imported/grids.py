"""Frames that are tied to a place: east, north and up, or a UTM grid."""

import numpy as np
from pyproj import Proj

from uavpipe.flight.camera import Floats
from uavpipe.flight.earth import local_to_ecef, to_ecef, to_geographic
from uavpipe.survey.imported.solution import Georeference


def utm_zones(lon: float, lat: float) -> list[Proj]:
    """The zone of a place, and the next nearest, which a flight along a zone's edge may have been given."""
    zone, degrees_in = divmod(lon + 180, 6)
    zones = int(zone), int(zone) + (1 if degrees_in > 3 else -1)
    return [Proj(proj="utm", zone=zone % 60 + 1, south=lat < 0, ellps="WGS84") for zone in zones]


def topocentric(lon: float, lat: float, altitude_m: float) -> Georeference:
    """Metres east, north and up from a place."""
    return Georeference(local_to_ecef(lon, lat), to_ecef([[lon, lat, altitude_m]])[0])


def grid_tangent(grid: Proj, place: Floats) -> Georeference:
    """Grid coordinates and altitude, less those of `place`, as the linear map that holds there."""
    local = topocentric(*place)
    lon, lat, altitude_m = to_geographic(local.to_ecef(np.eye(4, 3, k=-1))).T
    origin, *steps = np.column_stack([*grid(lon, lat), altitude_m])
    return Georeference(local.matrix @ np.linalg.inv((steps - origin).T), local.origin_m)


def whole_grid(grid: Proj, centre: Floats) -> Georeference | None:
    """For a block that was fitted to grid coordinates about `centre`, and so has the grid's scale in height too."""
    place = np.array([*grid(centre[0], centre[1], inverse=True), centre[2]])
    if not np.isfinite(place).all():
        return None
    tangent = grid_tangent(grid, place)
    matrix = tangent.rotation * np.linalg.norm(tangent.matrix[:, 0])
    return Georeference(matrix, tangent.origin_m - matrix @ centre)

"""The reconstruction.json of OpenSfM and OpenDroneMap.

OpenSfM solves in metres east, north and up from `reference_lla`. OpenDroneMap then renames that file to
reconstruction.topocentric.json, and writes in its place the same cameras in UTM less the reference, by one linear map.
Nothing inside says which a file is: in both, `gps_position` stays topocentric.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Floats
from uavpipe.flight.earth import to_geographic
from uavpipe.survey.imported.grids import grid_tangent, topocentric, utm_zones
from uavpipe.survey.imported.optics import Optics, brown
from uavpipe.survey.imported.solution import Block, Georeference, Solved, check_count, check_size

MAX_BYTES = 2 << 30  # nearly all of it is points, which are dropped as they are read
TOPOCENTRIC_NAME = "reconstruction.topocentric.json"
PINHOLES = ("perspective", "brown", "radial", "simple_radial")
WHOLE_METRE_M = 1e-3  # OpenDroneMap puts its reference on whole metres of UTM, and OpenSfM anywhere


def read_opensfm(path: Path) -> list[Block]:
    check_size(path, path.stat().st_size, MAX_BYTES)
    parts = json.loads(path.read_bytes(), object_hook=lambda item: None if "coordinates" in item else item)
    parts = parts if isinstance(parts, list) else [parts]
    if not all(isinstance(part, dict) and "shots" in part for part in parts):
        raise ValueError("it has no shots")
    check_count(path, sum(len(part["shots"]) for part in parts))
    return [_block(path, part) for part in parts if part["shots"]]


def _block(path: Path, part: dict[str, Any]) -> Block:
    optics = {key: _optics(camera) for key, camera in part["cameras"].items()}
    reference = part.get("reference_lla") or {}
    place = np.array([reference.get(key, 0) for key in ("longitude", "latitude", "altitude")], float)
    if not (np.abs(place) <= (180, 90, 1e5)).all():
        raise ValueError("its reference_lla is not on the Earth")
    local = topocentric(*place) if place[:2].any() else None  # the reference of photos without GPS is 0, 0
    cameras = []
    for name, shot in part["shots"].items():
        rotation = Rotation.from_rotvec(shot["rotation"]).as_matrix().T
        position, lon_lat = -rotation @ np.array(shot["translation"], float), None
        if local and "gps_position" in shot:
            lon, lat, _ = to_geographic(local.to_ecef(np.array([shot["gps_position"]], float)))[0].tolist()
            lon_lat = lon, lat
        cameras.append(Solved(name, optics[shot["camera"]], position, rotation, lon_lat))
    # `opensfm export_geocoords` can write any grid with no offset. Such a frame is found like any unknown one.
    if local is None or np.median([np.linalg.norm(camera.position) for camera in cameras]) > 1e5:
        return Block(cameras, [])
    return Block(cameras, _georeferences(path, local, place))


def _georeferences(path: Path, local: Georeference, place: Floats) -> list[Georeference]:
    if path.name.casefold() == TOPOCENTRIC_NAME:
        return [local]
    zones = utm_zones(*place[:2])
    whole = [zone for zone in zones if np.abs((np.array(zone(*place[:2])) + 0.5) % 1 - 0.5).max() < WHOLE_METRE_M]
    grid = grid_tangent((whole or zones)[0], place)
    if path.with_name(TOPOCENTRIC_NAME).exists():
        return [grid]
    return [grid, local] if whole else [local, grid]


def _optics(camera: dict[str, Any]) -> Optics:
    """Lengths are in units of the picture's longer side, and the centre is measured from its middle."""
    model, width, height = camera.get("projection_type", "perspective"), int(camera["width"]), int(camera["height"])
    if model not in PINHOLES:
        return Optics(model, width, height, None)
    focal = np.array([camera["focal"]] * 2 if model == "perspective" else [camera["focal_x"], camera["focal_y"]], float)
    c_x, c_y, k1, k2, k3, p1, p2 = (float(camera.get(key, 0)) for key in ("c_x", "c_y", "k1", "k2", "k3", "p1", "p2"))

    def project(rays_xy: Floats) -> Floats:
        from_middle = brown(rays_xy, [k1, k2, k3], p1, p2) * focal + (c_x, c_y)
        return np.asarray(from_middle * max(width, height) + (width / 2, height / 2))

    return Optics(model, width, height, project)

"""A real OpenDroneMap solution, against the two tables of poses that came with it."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyproj import Proj
from scipy.spatial.transform import Rotation

from uavpipe.flight.folder import read_flight
from uavpipe.survey.frame import WGS84
from uavpipe.survey.imported import import_poses

TUNIU = Path(__file__).resolve().parents[4] / "shared/data/flights/tuniu"
pytestmark = pytest.mark.skipif(not TUNIU.is_dir(), reason="no real data")


def table(name, quote):
    rows = csv.DictReader((TUNIU / name).read_text().splitlines(), delimiter=" ", quotechar=quote)
    return {Path(row["filename"]).stem: row for row in rows}


def imported_photos(**tags):
    photos = [replace(photo, **tags) for photo in read_flight(TUNIU / "images").photos]
    imported = import_poses(TUNIU, photos)
    assert (len(imported.names), imported.notes) == (4, [])
    return imported.photos


def angle_deg(first, second):
    return np.degrees(Rotation.from_matrix(first.T @ second).magnitude())


@pytest.mark.parametrize("tags", [{}, {"lon_lat": None, "attitude": None}])
def test_against_the_solved_table(tags):
    rows, utm, errors = table("odm_xyz_opk.csv", "'"), Proj("EPSG:32651"), []
    for photo in imported_photos(**tags):
        x, y, z, *opk = (float(rows[photo.path.stem][key]) for key in ("x", "y", "z", "omega", "phi", "kappa"))
        in_grid = Rotation.from_euler("XYZ", opk, degrees=True).as_matrix() * (1, -1, -1)
        to_grid = Rotation.from_euler("z", utm.get_factors(*photo.lon_lat).meridian_convergence, degrees=True)
        metres = np.linalg.norm(np.subtract((*utm(*photo.lon_lat), photo.altitude_m), (x, y, z)))
        errors.append((metres, angle_deg(in_grid, to_grid.as_matrix() @ photo.attitude.camera_to_world)))
    np.testing.assert_array_less(np.max(errors, axis=0), (0.01, 0.01))


def test_against_the_table_of_tags(tmp_path):
    rows, errors = table("odm_lla_rpy.csv", '"'), []
    columns = ("filename", "longitude", "latitude", "altitude", "yaw", "pitch", "roll")
    (tmp_path / "geo.txt").write_text("\n".join(["EPSG:4326", *(" ".join(map(r.get, columns)) for r in rows.values())]))
    listed = import_poses(tmp_path, [replace(photo, attitude=None) for photo in imported_photos()]).photos
    for photo, other in zip(imported_photos(), listed, strict=True):
        metres = np.hypot(WGS84.inv(*photo.lon_lat, *other.lon_lat)[2], photo.altitude_m - other.altitude_m)
        errors.append((metres, angle_deg(photo.attitude.camera_to_world, other.attitude.camera_to_world)))
    np.testing.assert_array_less(np.max(errors, axis=0), (0.06, 1.5))  # what RTK and a gimbal are good to

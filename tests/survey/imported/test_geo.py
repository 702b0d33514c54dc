from dataclasses import replace

import numpy as np
import pytest
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from tests.survey.imported import solutions as s
from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude
from uavpipe.survey.frame import place
from uavpipe.survey.imported import import_poses

pytestmark = pytest.mark.filterwarnings("error")
PHOTO = replace(s.fly().photos[0], lon_lat=(115.80001, 28.7), attitude=Attitude(40, -60))


def read(tmp_path, *lines, header="EPSG:4326", photo=PHOTO):
    (tmp_path / "geo.txt").write_text("\n".join([header, *lines]), encoding="utf-8")
    return import_poses(tmp_path / "geo.txt", [photo])


@pytest.mark.parametrize(
    ("header", "epsg"),
    [
        ("\ufeffepsg:4326\r", 4326),
        ("WGS84 UTM 50N\t\t", 32650),
        ("# surveyed\n\n+proj=utm +zone=50 +datum=WGS84", 32650),
        ("EPSG:4527", 4527),  # CGCS2000, whose own order is northing first
    ],
)
def test_coordinate_systems(tmp_path, header, epsg):
    x, y = Transformer.from_crs(4326, epsg, always_xy=True).transform(115.8, 28.7)
    imported = read(tmp_path, f"dji_0001.jpg {x} {y} 51.5", header=header)
    (photo,) = imported.photos
    assert (*photo.lon_lat, photo.altitude_m) == pytest.approx((115.8, 28.7, 51.5), abs=1e-8)
    assert (photo.attitude, photo.lens, imported.names) == (PHOTO.attitude, PHOTO.lens, {PHOTO.name})
    assert imported.cameras(place(imported.photos).frame) == {}


@pytest.mark.parametrize(
    "line",
    [
        "my photo 1.JPG 115.8 28.7",
        '"my photo 1.JPG"  115,8  28,7  nan 0 0 0',
        "my photo 1\t115.8\t28.7\t\tnan\tnan\tnan",
        "my photo 1.JPG 115.8 28.7\nmy photo 1.JPG 115.8 28.7\n\nother.JPG 0 0 0",
    ],
)
def test_what_is_not_given_is_kept(tmp_path, line):
    photo = replace(PHOTO, name="my photo 1.JPG")
    assert read(tmp_path, line, photo=photo).photos == [replace(photo, lon_lat=(115.8, 28.7))]


def test_angles_are_an_aircrafts_with_the_camera_looking_down(tmp_path):
    photo = replace(PHOTO, attitude=None, lon_lat=None)
    body_to_ned = Rotation.from_euler("ZYX", [50, 20, 10], degrees=True).as_matrix()
    ahead, right, down = body_to_ned[[1, 0, 2]].T * (1, 1, -1)
    (found,) = read(tmp_path, "DJI_0001.JPG 115.8 28.7 50 50 20 10", photo=photo).photos
    assert found.attitude.camera_to_world == pytest.approx(np.column_stack([right, -ahead, down]))
    (turned,) = read(tmp_path, "DJI_0001.JPG 115.8 28.7 50 50 20 10", photo=replace(photo, orientation=3)).photos
    assert turned.attitude.camera_to_world == pytest.approx(np.column_stack([-right, ahead, down]))


@pytest.mark.parametrize(
    ("angles", "tagged", "expected", "note"),
    [
        ("43 31 0", True, Attitude(43, -59), ""),
        ("43 -59 0", True, Attitude(43, -59), "read as DJI's"),
        ("43 -90 0", False, Attitude(43, -90), "read as DJI's"),
        ("2 3 130", True, PHOTO.attitude, "not used"),
    ],
)
def test_other_conventions_are_noticed(tmp_path, angles, tagged, expected, note):
    photo = PHOTO if tagged else replace(PHOTO, attitude=None)
    imported = read(tmp_path, f"DJI_0001.JPG 115.8 28.7 50 {angles}", photo=photo)
    assert imported.photos[0].attitude.camera_to_world == pytest.approx(expected.camera_to_world)
    assert [note in line for line in imported.notes] == [True] * bool(note)


@pytest.mark.parametrize(("rest", "rtk"), [("0 0 0 0.02 0.04 fix", True), ("0 0 0 2 4", False), ("0 0 0 0 0", False)])
def test_accuracy_says_whether_it_is_rtk(tmp_path, rest, rtk):
    assert read(tmp_path, f"DJI_0001.JPG 115.8 28.7 50 {rest}").photos[0].rtk is rtk


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("name x y z", "DJI_0001.JPG 115.8 28.7", "not a coordinate system"),
        ("EPSG:99", "DJI_0001.JPG 115.8 28.7", "not a coordinate system"),
        ("EPSG:4326", "", "gives no position"),
        ("EPSG:4326", "DJI_0001.JPG,115.8,28.7", "line 2: it has no x and y"),
        ("EPSG:4326", "DJI_0001.JPG 115.8E 28.7", "line 2: 'x' is '115.8E'"),
        ("EPSG:4326", "DJI_0001.JPG 28.7 115.8", "line 2: x and y are not on the Earth"),
        ("EPSG:4326", "DJI_0001.JPG 115.8 28.7 51500", "line 2: z is not an altitude"),
        ("WGS84 UTM 49N", "DJI_0001.JPG 382790 3175340", "km from the photos' GPS"),
        ("EPSG:4326", "DJI_0001.JPG 115.8 28.7\nDJI_0001.JPG 115.80002 28.7", "name each photo once"),
    ],
)
def test_refusals(tmp_path, header, line, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, line, header=header)

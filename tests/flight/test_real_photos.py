"""Real cameras, against other tools' readings of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from uavpipe.flight.folder import read_flight, read_photo
from uavpipe.flight.pixels import read_rgb

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
pytestmark = [pytest.mark.skipif(not DATA.is_dir(), reason="no real data"), pytest.mark.filterwarnings("error")]
FOCAL_PX = {  # from focal length and sensor size; 0 where there should be no lens
    "dji_h20t_thermal.jpg": 13.5 / 0.012,
    "dji_mavic2pro_L1D-20c.jpg": 10.26 / 13.2 * 100,
    "dji_p4multispectral_FC6360_rtk.jpg": 1964,
    "dji_phantom3_FC300S_16x9.jpg": 2310,
    "dji_phantom4pro_FC6310_cropped.jpg": 0,
    "dji_xt_flir_thermal.jpg": 0,
    "parrot_bluegrass_chlorophyll.jpg": 4.88 / 0.00134,
    "parrot_sequoia_rgb.jpg": 4.812 / 0.00134,
    "sensefly_canon_elph300hs.jpg": 4.3 / 6.17 * 3600,
    "sensefly_canon_s110_tiny.jpg": 5.2 / 7.44 * 48,
}


@pytest.mark.parametrize("name", FOCAL_PX)
def test_cameras_agree_with_exiftool(name):
    readings = json.loads((DATA / "cameras/exiftool_tags.json").read_bytes())
    tags = next(reading for reading in readings if reading["SourceFile"] == name)
    photo = read_photo(DATA / "cameras" / name, name)

    def signed(tag, negative):
        return float(tags[f"GPS:GPS{tag}"]) * (-1 if tags.get(f"GPS:GPS{tag}Ref") == negative else 1)

    assert read_rgb(photo.path).shape == (tags["File:ImageHeight"], tags["File:ImageWidth"], 3)
    assert photo.camera_model == tags["IFD0:Model"]
    assert f"{photo.taken:%Y:%m:%d %H:%M:%S}" == tags["ExifIFD:DateTimeOriginal"]
    assert photo.lon_lat == pytest.approx((signed("Longitude", "W"), signed("Latitude", "S")), abs=1e-8)
    assert photo.altitude_m == pytest.approx(signed("Altitude", 1))
    assert (photo.kind == "thermal", photo.rtk) == ("thermal" in name, "rtk" in name)
    assert (photo.lens.focal_px if photo.lens else 0) == pytest.approx(FOCAL_PX[name], rel=0.03)
    if name.startswith("dji"):
        names = ("RelativeAltitude", "GimbalYawDegree", "GimbalPitchDegree")
        expected = [float(tags[f"XMP-drone-dji:{tag}"]) for tag in names]
        assert [photo.height_m, photo.attitude.yaw_deg, photo.attitude.pitch_deg] == pytest.approx(expected)
    else:
        east, north, _ = -photo.attitude.camera_to_world[:, 1]
        heading = float(tags.get("XMP-Camera:Yaw") or tags["XMP-sensefly:Heading"])
        assert np.degrees(np.arctan2(east, north)) % 360 == pytest.approx(heading % 360)


@pytest.mark.parametrize(("name", "count"), [("brighton", 18), ("mirafiori", 12), ("tuniu", 4)])
def test_flights_are_whole(name, count):
    flight = read_flight(DATA / "flights" / name / "images")
    assert (len(flight.photos), flight.skipped, flight.ignored) == (count, [], [])
    assert all(photo.lens and photo.attitude and photo.lon_lat and photo.height_m for photo in flight.photos)


def test_oblique_tags_agree_with_structure_from_motion():
    (solved,) = json.loads((DATA / "flights/tuniu/reconstruction.json").read_bytes())
    (lens,) = solved["cameras"].values()
    for photo in read_flight(DATA / "flights/tuniu/images").photos:
        world_to_camera = Rotation.from_rotvec(solved["shots"][photo.path.stem]["rotation"])
        assert np.degrees((world_to_camera * Rotation.from_matrix(photo.attitude.camera_to_world)).magnitude()) < 2.5
        assert photo.lens.focal_px == pytest.approx(lens["focal_x"] * photo.width, rel=0.005)
        assert photo.lens.centre_xy == pytest.approx((684 + lens["c_x"] * 1368, 456 + lens["c_y"] * 1368), abs=2)
        assert read_rgb(photo.path, 0.5).shape == (456, 684, 3)

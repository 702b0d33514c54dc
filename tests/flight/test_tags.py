import struct
from dataclasses import astuple
from datetime import datetime

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from tests.flight.tagged import NADIR, gps, packet, read, scene, write, xmp
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.flight.folder import read_photo
from uavpipe.flight.pixels import read_rgb
from uavpipe.flight.xmp import parse_xmp

pytestmark = pytest.mark.filterwarnings("error")
DEWARP = " 2018-09-07;301,299,-4,3,-0.2,0.1,0.004,-0.002,-0.03"
FULL_SIZE = {"ExifImageWidth": 400, "ExifImageHeight": 300}
FOCAL_PX = 24 * 500 / 43.267  # of a 24 mm equivalent at 400 by 300


def ray(photo, x, y):
    return Camera(photo.lens, np.zeros(3), photo.attitude).pixel_to_ray(np.array([[x, y]], float))[0]


def test_a_dji_photo(tmp_path):
    tags = xmp(**NADIR, FlightYawDegree="+90", RelativeAltitude="-3.5", RtkFlag=50)
    when = {"DateTimeOriginal": "2024:10:05 09:30:01", "SubsecTimeOriginal": "25"}
    photo = read(tmp_path, xmp=tags, Model="FC6310R\0\0\0", **when, **gps(113.1, 28.2, 75.5))
    assert (photo.camera_model, photo.taken) == ("FC6310R", datetime(2024, 10, 5, 9, 30, 1, 250_000))
    assert (photo.altitude_m, photo.height_m, photo.rtk, photo.attitude) == (75.5, -3.5, True, Attitude(30, -90))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("place", [(140.123456, -35.5, 12.0), (-120.25, 40.000001, -8.5), (0.0, 51.5, 0.0)])
def test_hemispheres_and_below_sea_level(tmp_path, suffix, place):
    photo = read_photo(write(tmp_path / f"a{suffix}", **gps(*place)), "a")
    assert (*photo.lon_lat, photo.altitude_m) == pytest.approx(place, abs=1e-7)


@pytest.mark.parametrize(
    "tags",
    [
        gps(0, 0),
        gps(10, 95),
        gps(200, 10),
        gps(10, 10) | {"GPSLatitudeRef": ""},
        gps(10, 10) | {"GPSLatitude": (IFDRational(0, 0),) * 3},
    ],
)
def test_an_unusable_position_is_none_unless_xmp_has_one(tmp_path, tags):
    assert read(tmp_path, **tags).lon_lat is None
    for name in ("GpsLongitude", "GpsLongtitude", "Longitude"):
        assert read(tmp_path, xmp=xmp(GpsLatitude="-35.5", **{name: "+140"}), **tags).lon_lat == (140, -35.5)


@pytest.mark.parametrize("value", ["nan", "inf", "1e30", "1/0", "", "high", "1 2", "9" * 5000])
def test_an_absurd_value_costs_only_itself(tmp_path, value):
    tags = xmp(**NADIR, RelativeAltitude=value, AbsoluteAltitude=value, DewarpData=value, CalibratedFocalLength=value)
    photo = read(tmp_path, size=(400, 300), xmp=tags, FocalLengthIn35mmFilm=24, DateTimeOriginal=value)
    assert (photo.height_m, photo.altitude_m, photo.taken, photo.attitude) == (None, None, None, Attitude(30, -90))
    assert photo.lens.focal_px == pytest.approx(FOCAL_PX, rel=1e-4)


def test_a_bad_exif_offset_costs_only_its_tag(tmp_path):
    path = write(tmp_path / "a.jpg", Make="Hasselblad", Model="L1D-20c", Orientation=6, **gps(10, 20))
    entry = struct.pack(">HHI", 0x10F, 2, len("Hasselblad\0"))
    before, after = path.read_bytes().split(entry)
    path.write_bytes(before + entry + b"\x7f\0\0\0" + after[4:])
    photo = read_photo(path, "a")
    assert (photo.camera_model, photo.width, photo.lon_lat) == ("L1D-20c", 48, (10, 20))


def test_scrambled_tags_never_cost_the_photo(tmp_path):
    tags = {"Model": "FC6310", "FocalLength": 8.8, "FocalLengthIn35mmFilm": 24, **FULL_SIZE, **gps(10, 20)}
    path = write(tmp_path / "a.jpg", xmp=xmp(**NADIR, DewarpData=DEWARP), **tags)
    jpeg, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    starts = [jpeg.tobytes().index(label) for label in (b"Exif\0\0", b"http://ns.adobe")]
    places = np.r_[starts[0] : starts[1] - 4, starts[1] : jpeg.tobytes().index(b"\xff\xdb")]
    for _ in range(300):
        scrambled = jpeg.copy()
        scrambled[rng.choice(places, 8)] = rng.integers(0, 256, 8)
        path.write_bytes(scrambled.tobytes())
        photo = read_photo(path, "a")
        assert read_rgb(path).shape == (photo.height, photo.width, 3)


def test_xmp_in_every_form():
    values = parse_xmp(
        packet(
            "xmlns:n0='http://www.dji.com/drone-dji/1.0/' n0:SelfData=\"R&D\" n0:Broken=3 n0:RtkFlag = '50'",
            "<n0:Unclosed>1<n0:RelativeAltitude> +5.0 </n0:RelativeAltitude>"
            "<Camera:BandName>\n<rdf:Seq><rdf:li>Red</rdf:li><rdf:li>NIR</rdf:li></rdf:Seq></Camera:BandName>",
        ).encode()
    )
    assert values == {
        "drone-dji:SelfData": "R&D",
        "drone-dji:RtkFlag": "50",
        "drone-dji:Unclosed": "1",
        "drone-dji:RelativeAltitude": "+5.0",
        "Camera:BandName": "Red,NIR",
    }


def test_xmp_entities_stay_text_and_size_is_bounded():
    assert parse_xmp(b'<!DOCTYPE x [<!ENTITY e "5">]><a:b>&e;</a:b>') == {"a:b": "&e;"}
    assert parse_xmp(b"<a:b>1</a:b>" + b"<c:d>" * 300_000 + b"<e:f>2</e:f>") == {"a:b": "1"}


def skydio(block, yaw, pitch):
    fields = "".join(f"<drone-skydio:{k}>{v}</drone-skydio:{k}>" for k, v in {"Yaw": yaw, "Pitch": pitch}.items())
    return f'<drone-skydio:{block} rdf:parseType="Resource">{fields}</drone-skydio:{block}>'


@pytest.mark.parametrize(
    ("tags", "camera"),
    [
        (xmp(GimbalYawDegree=70, GimbalPitchDegree=-52, FlightYawDegree=90, FlightPitchDegree=9), {}),
        (xmp(GimbalPitchDegree=-52, FlightYawDegree=70), {}),
        (xmp(GimbalYawDegree=0, GimbalPitchDegree=-52, FlightYawDegree=70), {"Model": "FC7303"}),
        (xmp("drone", GimbalYawDegree=70, GimbalPitchDegree=-52), {"Make": "Autel Robotics"}),
        (xmp("Camera", Yaw=70, Pitch=38, Roll=0), {"Make": "Autel Robotics"}),
        (xmp("drone-parrot", CameraYawDegree=70, CameraPitchDegree=-52) + xmp("Camera", Yaw=1, Pitch=2), {}),
        (xmp("Camera", Yaw=70, Pitch=-52), {"Make": "PARROT", "Model": "Disco"}),
        (xmp("exif", PlatformYaw=1, CameraYaw="140/2", CameraPitch="-5200/100"), {"Make": "Teledyne FLIR"}),
        (xmp("sensefly", Heading=70, PitchAngle=38, RollAngle=0), {"Make": "Canon"}),
        (packet("", skydio("CameraOrientationFLU", 1, 2) + skydio("CameraOrientationNED", 70, -52)), {}),
        (packet("", '<drone-skydio:CameraOrientationNED drone-skydio:Yaw="70" drone-skydio:Pitch="-52"/>'), {}),
    ],
)
def test_every_maker_gives_the_same_attitude(tmp_path, tags, camera):
    assert astuple(read(tmp_path, xmp=tags, **camera).attitude) == pytest.approx((70, -52, 0), abs=1e-9)


@pytest.mark.parametrize(("make", "east"), [("Parrot", -0.5), ("senseFly", 0.5)])
def test_a_camera_fixed_under_a_banking_aircraft(tmp_path, make, east):
    photo = read(tmp_path, xmp=xmp("Camera", Yaw=0, Pitch=0, Roll=30), Make=make, FocalLengthIn35mmFilm=24)
    assert_allclose(ray(photo, 32, 24), [east, 0, -(0.75**0.5)], atol=1e-9)


def test_no_attitude_is_made_up(tmp_path):
    zeros = xmp(GimbalYawDegree=0, GimbalPitchDegree=0, GimbalRollDegree=0, FlightYawDegree=70)
    assert read(tmp_path, xmp=zeros, Model="FC7303").attitude is None
    assert read(tmp_path, xmp=xmp(FlightYawDegree=70, FlightPitchDegree=3)).attitude is None


def test_roll_180(tmp_path):
    photo = read(tmp_path, xmp=xmp(**NADIR | {"GimbalRollDegree": "+180.00"}))
    assert photo.attitude == Attitude(-150, -90, 0)
    assert_allclose(Attitude(30, -90, 180).camera_to_world, Attitude(210, -90, 0).camera_to_world, atol=1e-12)


@pytest.mark.parametrize("pitch", [-90, -40])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_keeps_the_place_on_the_ground(tmp_path, orientation, pitch):
    pixels = np.zeros((300, 400, 3), np.uint8)
    pixels[40, 310] = 255
    tags = xmp(**NADIR | {"GimbalPitchDegree": pitch}, DewarpData=DEWARP)
    expected = ray(read(tmp_path, pixels=pixels, xmp=tags), 310.5, 40.5)
    stored = pixels[:, ::-1] if orientation in (2, 4, 5, 7) else pixels
    photo = read(tmp_path, pixels=stored, xmp=tags, Orientation=orientation)
    y, x = np.unravel_index(read_rgb(photo.path)[..., 1].argmax(), (photo.height, photo.width))
    assert (photo.lens.width, photo.lens.height) == (photo.width, photo.height)
    assert_allclose(ray(photo, x + 0.5, y + 0.5), expected, atol=1e-7)


@pytest.mark.parametrize(
    "tags",
    [
        {"xmp": xmp(**NADIR), "FocalLengthIn35mmFilm": 24},
        {"xmp": xmp(**NADIR), "FocalLength": 4.5, "FocalPlaneXResolution": 62.5, "FocalPlaneResolutionUnit": 4},
        {"xmp": xmp(**NADIR, DewarpData=DEWARP, CalibratedOpticalCenterX=200, CalibratedOpticalCenterY=150)},
    ],
)
def test_full_16_by_9_and_resized_photos_give_the_same_ray(tmp_path, tags):
    expected = ray(read(tmp_path, size=(400, 300), **tags, **FULL_SIZE), 350, 70)
    wide = {"ExifImageWidth": 400, "ExifImageHeight": 225}
    for size, exif_size, pixel in [
        ((400, 225), wide, (350, 32.5)),
        ((200, 150), FULL_SIZE, (175, 35)),
        ((160, 90), wide, (140, 13)),
    ]:
        assert_allclose(ray(read(tmp_path, size=size, **tags, **exif_size), *pixel), expected, atol=1e-7)


def test_crops_of_a_3_by_2_sensor_keep_their_focal_length(tmp_path):
    for size in [(384, 256), (384, 216), (341, 256)]:
        assert read(tmp_path, size=size, Model="FC6310", FocalLengthIn35mmFilm=24).lens.focal_px == pytest.approx(256)


def test_dewarp_data_and_flag(tmp_path):
    def lens(**tags):
        return read(tmp_path, size=(400, 300), xmp=xmp(**tags), FocalLengthIn35mmFilm=24).lens

    raw = lens(DewarpData=DEWARP, DewarpFlag=0)
    assert astuple(raw)[2:] == (300, (196, 153), (-0.2, 0.1, 0.004, -0.002, -0.03))
    assert astuple(lens(DewarpData=DEWARP, DewarpFlag=1))[2:] == (300, (200, 150), (0,) * 5)
    assert lens(DewarpData="2020;" + ",".join("0" * 9), CalibratedFocalLength=280).focal_px == 280
    assert lens(CalibratedFocalLength=3000).focal_px == pytest.approx(FOCAL_PX, rel=1e-4)  # another camera's


def test_pix4d_perspective_tags(tmp_path):
    tags = xmp("Camera", PerspectiveFocalLength=5, PrincipalPoint="4.1,2.9", PerspectiveDistortion=".1,.2,.3,.04,.05")
    lens = read(
        tmp_path, size=(200, 150), xmp=tags, FocalPlaneXResolution=500, FocalPlaneResolutionUnit=3, **FULL_SIZE
    ).lens
    assert (lens.focal_px, *lens.centre_xy) == pytest.approx((125, 102.5, 72.5))
    assert lens.distortion == (0.1, 0.2, 0.04, 0.05, 0.3)


@pytest.mark.parametrize(
    ("ratio", "equivalent_mm", "zoom"), [(IFDRational(0, 0), 24, 1), (0, 24, 1), (2, 24, 2), (2, 48, 2)]
)
def test_digital_zoom_counts_once(tmp_path, ratio, equivalent_mm, zoom):
    photo = read(
        tmp_path, size=(400, 300), FocalLength=4.5, FocalLengthIn35mmFilm=equivalent_mm, DigitalZoomRatio=ratio
    )
    assert photo.lens.focal_px == pytest.approx(FOCAL_PX * zoom, rel=1e-4)


def test_a_crop_at_an_unknown_place_has_no_lens(tmp_path):
    assert read(tmp_path, size=(110, 100), FocalLengthIn35mmFilm=24, **FULL_SIZE).lens is None


def test_tags_that_gdal_moved_into_a_tiff(tmp_path):
    path = tmp_path / "a.tif"
    with rasterio.open(path, "w", "GTiff", 64, 48, 3, dtype="uint8", transform=rasterio.Affine.scale(2)) as out:
        out.write(scene().transpose(2, 0, 1))
        out.update_tags(EXIF_GPSLatitude="(24) (30) (0)", EXIF_GPSLatitudeRef="S", EXIF_GPSLongitudeRef="E")
        out.update_tags(EXIF_GPSLongitude="(120) (15) (0)", EXIF_GPSAltitude="(8.5)", EXIF_GPSAltitudeRef="0x01")
    photo = read_photo(path, "a")
    assert (photo.lon_lat, photo.altitude_m) == ((120.25, -24.5), -8.5)


@pytest.mark.parametrize("big", [False, True])
def test_exif_and_xmp_in_a_tiff(tmp_path, big):
    Image.fromarray(scene()).save(
        tmp_path / "a.tif", tiffinfo={272: "FC6360", 700: xmp(**NADIR).encode()}, big_tiff=big
    )
    photo = read_photo(tmp_path / "a.tif", "a")
    assert (photo.camera_model, photo.attitude) == ("FC6360", Attitude(30, -90))

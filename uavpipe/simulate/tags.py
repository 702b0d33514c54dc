"""What the drone believes of each photo, and the EXIF and XMP in which a DJI camera writes it."""

import re
from dataclasses import astuple, dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from uavpipe.flight.camera import Attitude, Camera, Floats
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.scene import Scene

NOTE = "Rendered by uavpipe simulate. Not a real photograph."
TAKE_OFF_TIME = datetime(2026, 10, 12, 10, 20)
SECONDS_PER_PHOTO = 3
BATTERY_CHANGE_S = 360
ROUGH_FOCAL = 1.03  # tagged over true focal length: makers round it, and differ on what it is equivalent to


@dataclass(frozen=True)
class Errors:
    """Deviations of what the sensors report: a bias for each battery, and noise for each photo."""

    bias_m: tuple[float, float, float]
    noise_m: tuple[float, float, float]
    bias_deg: tuple[float, float, float]  # yaw, pitch, roll
    noise_deg: tuple[float, float, float]
    altitude_bias_m: float  # of the absolute altitude alone, which the weather moves if it is barometric


ERRORS = {
    "rtk": Errors((0.01, 0.01, 0.02), (0.012, 0.012, 0.025), (0.8, 0.2, 0.2), (0.4, 0.1, 0.1), 0),
    "consumer": Errors((1.3, 1.3, 0.3), (0.25, 0.25, 0.12), (3, 0.5, 0.4), (1, 0.2, 0.2), 20),
}


@dataclass(frozen=True)
class Tags:
    exif: bytes
    xmp: bytes
    battery: int  # from 0
    error_m: Floats  # the tagged position less the true one


def record(orchard: Orchard, cameras: list[Camera], rng: np.random.Generator) -> list[Tags]:
    """Each photo's tags, with the errors of the scene's kind of GPS."""
    scene, errors = orchard.scene, ERRORS[orchard.scene.gps]
    focal_mm = round(scene.focal_mm * ROUGH_FOCAL) if scene.rough_lens else scene.focal_mm
    biases = [draw_biases(scene, rng) for _ in range(scene.batteries)]
    tags = []
    for number, camera in enumerate(cameras):
        battery = number * min(scene.batteries, len(cameras)) // len(cameras)
        bias_m, bias_deg, altitude_bias_m = biases[battery]
        believed = replace(
            camera,
            position_m=rng.normal(camera.position_m + bias_m, errors.noise_m),
            attitude=Attitude(*rng.normal(np.add(astuple(camera.attitude), bias_deg), errors.noise_deg)),
        )
        lon, lat, altitude_m = orchard.lon_lat_altitude(believed.position_m[None])[0]
        place = (lon, lat, altitude_m + altitude_bias_m)
        taken = TAKE_OFF_TIME + timedelta(seconds=SECONDS_PER_PHOTO * number + BATTERY_CHANGE_S * battery)
        error_m = believed.position_m - camera.position_m + (0, 0, altitude_bias_m)
        exif = _exif(believed, None if scene.omit_gps else place, taken, focal_mm)
        tags.append(Tags(exif, _xmp(believed, place, scene), battery, error_m))
    return tags


def draw_biases(scene: Scene, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """One battery's errors of position, of attitude and of absolute altitude."""
    errors = ERRORS[scene.gps]
    bias_m, bias_deg = rng.normal(0, errors.bias_m), rng.normal(0, errors.bias_deg)
    if scene.gps_offset_m is not None or scene.gps_offset_deg is not None:
        offset_m = np.hypot(*bias_m[:2]) if scene.gps_offset_m is None else scene.gps_offset_m
        bearing = np.arctan2(*bias_m[:2]) if scene.gps_offset_deg is None else np.radians(scene.gps_offset_deg)
        bias_m[:2] = offset_m * np.sin(bearing), offset_m * np.cos(bearing)
    return bias_m, bias_deg, rng.normal(0, errors.altitude_bias_m)


def _exif(camera: Camera, place: tuple[float, float, float] | None, taken: datetime, focal_mm: int) -> bytes:
    exif = Image.Exif()
    exif.update({Base.Make: "DJI", Base.Model: "Rendered", Base.ImageDescription: NOTE, Base.Orientation: 1})
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}",
        Base.FocalLengthIn35mmFilm: focal_mm,
        Base.ExifImageWidth: camera.lens.width,
        Base.ExifImageHeight: camera.lens.height,
    }
    if place is None:
        return exif.tobytes()
    lon, lat, altitude_m = place
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "S" if lat < 0 else "N",
        GPS.GPSLatitude: _degrees_minutes_seconds(lat),
        GPS.GPSLongitudeRef: "W" if lon < 0 else "E",
        GPS.GPSLongitude: _degrees_minutes_seconds(lon),
        GPS.GPSAltitudeRef: int(altitude_m < 0),
        GPS.GPSAltitude: IFDRational(round(abs(altitude_m) * 1000), 1000),
    }
    return exif.tobytes()


def _degrees_minutes_seconds(angle_deg: float) -> tuple[IFDRational, ...]:
    ticks_per_second = 10_000
    minutes, ticks = divmod(round(abs(angle_deg) * 3600 * ticks_per_second), 60 * ticks_per_second)
    return IFDRational(minutes // 60), IFDRational(minutes % 60), IFDRational(ticks, ticks_per_second)


def _xmp(camera: Camera, place: tuple[float, float, float], scene: Scene) -> bytes:
    rtk = scene.gps == "rtk"
    lens, (lon, lat, altitude_m) = camera.lens, place
    yaw_deg = (camera.attitude.yaw_deg + 180) % 360 - 180
    offset_xy = np.subtract(lens.centre_xy, (lens.width / 2, lens.height / 2))
    dewarp = ",".join(f"{value:.6f}" for value in (lens.focal_px, lens.focal_px, *offset_xy, *lens.distortion))
    values = {
        "GpsLatitude": f"{lat:+.9f}",
        "GpsLongitude": f"{lon:+.9f}",
        "AltitudeType": "RtkAlt" if rtk else "PressureAlt",
        "AbsoluteAltitude": f"{altitude_m:+.3f}",
        "RelativeAltitude": f"{camera.position_m[2]:+.3f}",
        "GimbalYawDegree": f"{yaw_deg:+.2f}",
        "GimbalPitchDegree": f"{camera.attitude.pitch_deg:+.2f}",
        "GimbalRollDegree": f"{camera.attitude.roll_deg:+.2f}",
        "FlightYawDegree": f"{yaw_deg:+.1f}",
        "RtkFlag": "50" if rtk else "0",  # 50 is a fixed solution
        "DewarpFlag": "0",
        "DewarpData": f"{TAKE_OFF_TIME:%Y-%m-%d};{dewarp}",
    }
    if rtk:
        values |= dict(zip(("RtkStdLon", "RtkStdLat", "RtkStdHgt"), map(str, ERRORS["rtk"].noise_m), strict=True))
    if scene.omit_attitude:
        values = {name: value for name, value in values.items() if not name.endswith("Degree")}
    if scene.omit_gps:
        values = {name: value for name, value in values.items() if not re.search("Gps|Altitude|Rtk", name)}
    if scene.rough_lens:
        del values["DewarpFlag"], values["DewarpData"]
    attributes = "".join(f'\n drone-dji:{name}="{value}"' for name, value in values.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"{attributes}/>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()

"""Small photos with the tags that cameras write."""

import itertools

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from uavpipe.flight.folder import read_photo

MAIN_TAGS = ("Make", "Model", "Orientation")
NADIR = {"GimbalYawDegree": "+30.00", "GimbalPitchDegree": "-90.00", "GimbalRollDegree": "+0.00"}
_seeds = itertools.count()


def scene(width=64, height=48, seed=0):
    """Smooth colours that differ in every corner and band."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))


def gps(lon, lat, altitude_m=100.0):
    def parts(degrees):
        minutes, seconds = divmod(round(abs(degrees) * 3600, 4), 60)
        return (*divmod(minutes, 60), IFDRational(round(seconds * 10_000), 10_000))

    return {
        "GPSLongitude": parts(lon),
        "GPSLongitudeRef": "EW"[lon < 0],
        "GPSLatitude": parts(lat),
        "GPSLatitudeRef": "NS"[lat < 0],
        "GPSAltitude": abs(altitude_m),
        "GPSAltitudeRef": bytes([altitude_m < 0]),
    }


def packet(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF>'
        f'<rdf:Description rdf:about="" {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>'
    )


def xmp(prefix="drone-dji", **values):
    return packet(" ".join(f'{prefix}:{name}="{value}"' for name, value in values.items()))


def write(path, pixels=None, size=(64, 48), xmp="", **tags):
    """Each call without pixels writes a different picture."""
    exif = Image.Exif()
    for name, value in tags.items():
        if name.startswith("GPS"):
            exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS[name]] = value
        else:
            (exif if name in MAIN_TAGS else exif.get_ifd(ExifTags.IFD.Exif))[ExifTags.Base[name]] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(scene(*size, next(_seeds)) if pixels is None else pixels)
    jpeg = {"quality": 95, "xmp": xmp.encode()} if path.suffix.lower() in (".jpg", ".jpeg") else {}
    image.save(path, exif=exif.tobytes() if tags else b"", **jpeg)
    return path


def read(folder, **options):
    return read_photo(write(folder / "a.jpg", **options), "a.jpg")

"""The parsers that uavpipe has of its own: for each, sound files to damage, and a reading that checks what it gives."""

import dataclasses
import re
import warnings
from contextlib import suppress

import numpy as np
from PIL import Image

from tests.flight import tagged
from tests.survey.imported import solutions
from tests.train.curating import tools
from uavpipe.count.tracking.mot import read_mot
from uavpipe.errors import InputError
from uavpipe.flight.folder import read_photo
from uavpipe.flight.marks import read_marks
from uavpipe.flight.photo import Photo
from uavpipe.flight.telemetry import read_srt
from uavpipe.labels import read_uncut_labels
from uavpipe.settings import RunSettings, settle
from uavpipe.survey.frame import place
from uavpipe.survey.imported.poses import import_poses
from uavpipe.train.formats.framing import upright_boxes
from uavpipe.train.formats.reading import read_sheets

TOKEN = re.compile(rb"[-+]?\d+\.?\d*(?:e[-+]?\d+)?|\w+|.", re.DOTALL)
AWKWARD = [
    *b"0 -0 -1 1 90 180 360 1e-320 1e-30 1e30 1e308 -1e308 1e999 nan NaN inf Infinity 0/0 1/0 null true [] {}".split(),
    *b"4294967296 9223372036854775808 0x10 1_0 1,5 \xef\xbc\x91 \xc2\xb2 \0 \xff \\ud800 &#0; &e;".split(),
    *(b"", b'""', b"9" * 5000, b"\n"),
]
FLOWN = solutions.fly(solutions.GRID_XY[5:11])
DJI = {"GpsLatitude": "+27.4", "GpsLongtitude": "113.1", "AbsoluteAltitude": "+120.5", "RelativeAltitude": "+5.5"}
DJI |= {"DewarpData": "2026-01-01;50.1,50.2,0.5,-0.4,-0.26,0.1,0.001,0.001,-0.03", "DewarpFlag": "0", "RtkFlag": "50"}
DJI |= {"CalibratedFocalLength": "50", "CalibratedOpticalCenterX": "32", "CalibratedOpticalCenterY": "24"}
DJI |= {f"Flight{axis}Speed": "+1.0" for axis in "XYZ"} | tagged.NADIR
PIX4D = {"Yaw": "10", "Pitch": "2", "Roll": "1/2", "AboveGroundAltitude": "11/2", "PrincipalPoint": "3.1,2.3"}
PIX4D |= {"ModelType": "perspective", "PerspectiveFocalLength": "4.9", "PerspectiveDistortion": "0.1,-0.2,0.1,0,0"}
EXIF = {"Make": "DJI", "FocalLength": 4.5, "FocalLengthIn35mmFilm": 24, "DateTimeOriginal": "2026:10:12 10:00:00"}
EXIF |= {"FocalPlaneXResolution": 10.0, "FocalPlaneResolutionUnit": 4, "ExposureTime": 0.001} | tagged.gps(113.1, 27.4)
CUES = [
    "<font>FrameCnt: {n}, DiffTime: 33ms\n2026-10-12 10:00:0{n}.120\n[shutter: 1/500.0] [focal_len: 24.00] "
    "[dzoom_ratio: 10000] [latitude: 27.43600{n}] [longitude: 113.09400{n}] [rel_alt: 5.{n} abs_alt: 120.1] "
    "[gb_yaw: 1{n}.0 gb_pitch: -90.0 gb_roll: 0.0]</font>",
    "HOME(113.0940,27.4360) 2026.10.12 10:00:0{n}\nGPS(113.094{n},27.436{n},16) BAROMETER:5.{n}\nISO:100 Shutter:60",
    "F/5.6, SS 400, GPS (113.09400{n}, 27.43600{n}, 18), H 5.{n}m, H.S 1.0m/s, G.PRY (-45.0°, 0.0°, 1{n}.0°)",
]


def damaged(data, rng):
    """With a few words or numbers replaced, dropped, repeated or moved, or cut short."""
    tokens = TOKEN.findall(data) or [b""]
    numbers = [at for at, token in enumerate(tokens) if token[-1:].isdigit()] or [0]
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.choice(numbers) if rng.random() < 0.6 else rng.randrange(len(tokens))
        lengthened = tokens[at] + b"".join(tokens[at : at + 40])
        tokens[at] = rng.choice([*rng.sample(AWKWARD, 4), rng.choice(tokens), rng.randbytes(1), lengthened])
    return b"".join(tokens[: rng.randrange(len(tokens)) if rng.random() < 0.05 else None])


def finite(value):
    if dataclasses.is_dataclass(value):
        return finite(list(vars(value).values()))
    if isinstance(value, list | tuple):
        return all(map(finite, value))
    return not isinstance(value, float | np.ndarray) or bool(np.isfinite(value).all())


class Parser:
    """`files` are sound. Damage goes into one of them at a time, in its place."""

    def __init__(self, folder):
        self.folder = folder
        self.files = {path: path.read_bytes() for path in self.write()}

    def attempt(self, path, data):
        """Whether it was read. Raises for any error but uavpipe's own, a warning, or a number that is not finite."""
        path.write_bytes(data)
        try:
            with suppress(InputError), warnings.catch_warnings(action="error"):
                assert finite(self.read(path))
                return True
            return False
        finally:
            path.write_bytes(self.files[path])

    def put(self, name, content):
        return tools.put(self.folder / name, content)


class Xmp(Parser):
    def write(self):
        self.jpeg = tagged.write(self.folder / "a.jpg", **EXIF).read_bytes()
        elements = "".join(f"<Camera:{name}>{value}</Camera:{name}>" for name, value in PIX4D.items())
        return [self.put("dji.xmp", tagged.xmp(**DJI)), self.put("pix4d.xmp", tagged.packet(elements=elements))]

    def segment(self, path):
        return b"http://ns.adobe.com/xap/1.0/\0" + path.read_bytes()

    def read(self, path):
        segment = self.segment(path)[:65_000]
        photo = self.folder / "a.jpg"
        photo.write_bytes(self.jpeg[:2] + b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + self.jpeg[2:])
        return read_photo(photo, photo.name)


class Exif(Xmp):
    def write(self):
        self.jpeg = tagged.write(self.folder / "a.jpg").read_bytes()
        with Image.open(tagged.write(self.folder / "b.jpg", **EXIF)) as image:
            (self.folder / "a.exif").write_bytes(image.info["exif"])
        return [self.folder / "a.exif"]

    def segment(self, path):
        return path.read_bytes()


class Srt(Parser):
    def write(self):
        timed = [f"{{n}}\n00:00:0{{n}},000 --> 00:00:0{{n}},999\n{cue}\n\n" for cue in CUES]
        return [self.put(f"{k}.srt", "".join(cue.format(n=n) for n in range(4))) for k, cue in enumerate(timed)]

    def read(self, path):
        telemetry, frame = read_srt(path), Photo("a", path, "", 1920, 1080)
        return [telemetry.at(time_s).describe(frame) for time_s in (0.0, 1.5, 3.0, telemetry.end_s, 4000.0)]


class Mrk(Parser):
    def write(self):
        line = "{0}\t54390{0}.15\t[2435]\t58,N\t-11,E\t149,V\t27.436{0},Lat\t113.094,Lon\t126.6,Ellh\t0.1\t50,Q\n"
        return [self.put("a.mrk", "".join(map(line.format, range(1, 4))))]

    def read(self, path):
        return read_marks(path)


class Labels(Parser):
    def write(self):
        box = {"x": 10, "y": 10, "width": 20, "height": 40, "rotation": 30, "rectanglelabels": ["ripe"]}
        shapes = ("ripe", "rectangle", [[20, 10], [60, 50]]), ("green", "circle", [[100, 40], [110, 40]])
        cvat = (
            '<annotations><image name="a.jpg" width="200" height="100"><box label="ripe" xtl="20" ytl="10" xbr="60" '
            'ybr="50" rotation="30"/><polygon label="ripe" points="5,5;30,5;9,40"/>'
            '<ellipse label="green" cx="90" cy="50" rx="10" ry="5"/></image></annotations>'
        )
        files = {"yolo.txt": "0 0.5 0.5 0.1 0.2\n1 0.2 0.3 0.1 0.1 0.9\n0 0.1 0.1 0.3 0.1 0.2 0.4\n"}
        files |= {"voc.xml": tools.voc(), "cvat.xml": cvat, "coco.json": tools.coco("a.jpg")}
        files |= {"labelme.json": tools.labelme(*shapes), "studio.json": [tools.studio("/data/a.jpg", box)]}
        return [self.put(name, content) for name, content in files.items()]

    def read(self, path):
        if path.suffix == ".txt":
            return read_uncut_labels(path, *tools.SIZE, outlines=True)
        return [upright_boxes(sheet, Photo("a", path, "", *tools.SIZE))[0] for sheet in read_sheets(path, {path.stem})]


class Mot(Parser):
    def write(self):
        plain = "1,-1,10,20,30,30,0.9,-1,-1,-1\n2,-1,12.5,20,30,30,0.8,-1,-1,-1\n"
        return [self.put("a.txt", plain), self.put("b.txt", "frame;id;left;top;width;height\n0;1;10,5;20;30;30\n")]

    def read(self, path):
        return read_mot(path)


class Poses(Parser):
    def write(self):
        rows = [f"{p.name} {p.lon_lat[0]} {p.lon_lat[1]} {p.altitude_m} 90 20 0\n" for p in FLOWN.photos]
        cameras, transform = solutions.metashape_cameras(FLOWN), solutions.metashape_transform()
        files = [self.put("geo.txt", "EPSG:4326\n" + "".join(rows))]
        files.append(solutions.write_opensfm(self.folder / "reconstruction.json", FLOWN, utm=True))
        files.append(solutions.write_metashape(self.folder / "cameras.xml", cameras, transform))
        for kind in ("bin", "txt"):
            model = solutions.write_colmap(self.folder / kind, FLOWN, binary=kind == "bin")
            files += [model / f"cameras.{kind}", model / f"images.{kind}"]
        return files

    def read(self, path):
        imported = import_poses(path if path.parent == self.folder else path.parent, FLOWN.photos)
        frame = place(imported.photos).frame
        return [*imported.photos, *(imported.cameras(frame).values() if frame else ())]


class Config(Parser):
    def write(self):
        text = "format_version: 1\ntrees: ~/a.csv\nfruit-mm: 35\nformats: [kml]\ndevice: cuda:0\nanchor: a=1\n"
        return [self.put("a.yaml", text)]

    def read(self, path):
        return list(settle(RunSettings, path, {}).model_dump().values())


PARSERS = {kind.__name__.lower(): kind for kind in (Xmp, Exif, Srt, Mrk, Labels, Mot, Poses, Config)}

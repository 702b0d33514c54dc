"""COLMAP's sparse models, as text or binary.

pycolmap gives the lens models, but the two files that hold the cameras are read here. Its reader loads every point and
feature, which can be gigabytes, and on a binary file that is cut off it hangs or returns whatever is in memory.
"""

import itertools
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Floats
from uavpipe.survey.imported.optics import Optics
from uavpipe.survey.imported.solution import Block, Georeference, Solved, check_count, on_earth

PARTS = ("cameras", "images", "points3D", "rigs", "frames")
SUFFIXES = (".bin", ".txt")  # COLMAP prefers the first
PINHOLES = {
    "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV", "FOV", "SIMPLE_DIVISION",
    "DIVISION", "EUCM",
}  # fmt: skip
COUNT = struct.Struct("<Q")
CAMERA = struct.Struct("<IiQQ")  # id, model, width, height; the model's parameters follow
IMAGE = struct.Struct("<I7dI")  # id, pose, camera; a name that ends in a zero, and a count of features, follow
FEATURE_BYTES = 24
MAX_LINE_BYTES = 64 << 20  # a million features

Image = tuple[str, int, list[float]]  # name, camera, and the quaternion (w first) and translation from world to camera


def is_model_file(path: Path) -> bool:
    return path.stem in PARTS and path.suffix in SUFFIXES


def find_models(folder: Path) -> list[Path]:
    """The images file of each model that a folder is or holds, numbered or below `sparse`."""
    for holder in (folder, folder / "sparse"):
        numbered = sorted(path for path in holder.glob("*") if path.name.isdecimal())
        for places in ([holder], numbered):
            files = ([path for suffix in SUFFIXES if (path := place / f"images{suffix}").is_file()] for place in places)
            if found := [paths[0] for paths in files if paths]:
                return found
    return []


def read_colmap(files: list[Path]) -> list[Block]:
    """From one file of each model. Models may share photos, which then stay in the largest."""
    blocks, seen = [], set[str]()
    for cameras in sorted(map(_read_model, files), key=len, reverse=True):
        if fresh := [camera for camera in cameras if camera.name not in seen]:
            blocks.append(on_earth(fresh, Georeference()))
        seen.update(camera.name for camera in cameras)
    return blocks


def _read_model(file: Path) -> list[Solved]:
    read_cameras, read_images = (_binary_cameras, _binary_images) if file.suffix == ".bin" else (_cameras, _images)
    optics = dict(read_cameras(file.with_stem("cameras")))
    cameras = []
    for name, camera, pose in read_images(file.with_stem("images")):
        rotation = Rotation.from_quat(pose[:4], scalar_first=True).as_matrix().T
        cameras.append(Solved(name, optics[camera], -rotation @ pose[4:], rotation))
        check_count(file.parent, len(cameras))
    return cameras


def _binary_cameras(path: Path) -> Iterator[tuple[int, Optics]]:
    with path.open("rb") as file:
        (count,) = COUNT.unpack(file.read(COUNT.size))
        check_count(path, count)
        for _ in range(count):
            number, model, width, height = CAMERA.unpack(file.read(CAMERA.size))
            camera = _camera(model, width, height)
            yield number, _optics(camera, np.frombuffer(file.read(8 * len(camera.params)), "<f8"))


def _binary_images(path: Path) -> Iterator[Image]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for _ in range(COUNT.unpack(data.read(COUNT.size))[0]):
            _, *pose, camera = IMAGE.unpack(data.read(IMAGE.size))
            name = data.read(max(0, data.find(b"\0") - data.tell()) + 1)[:-1]
            data.seek(FEATURE_BYTES * COUNT.unpack(data.read(COUNT.size))[0], 1)
            yield name.decode(errors="backslashreplace"), camera, pose


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        yield from (line.strip() for line in iter(lambda: file.readline(MAX_LINE_BYTES), ""))


def _holds_data(line: str) -> bool:
    return line[:1] not in ("", "#")


def _cameras(path: Path) -> Iterator[tuple[int, Optics]]:
    for count, line in enumerate(filter(_holds_data, _lines(path)), 1):
        check_count(path, count)
        number, model, width, height, *params = line.split()
        yield int(number), _optics(_camera(model, int(width), int(height)), np.array(params, float))


def _images(path: Path) -> Iterator[Image]:
    """Each image has two lines. The second lists its features in threes, and may be empty."""
    lines = _lines(path)
    for line in filter(_holds_data, lines):
        _, *pose, camera, name = line.split(maxsplit=9)
        features = "".join(itertools.islice(lines, 1))
        if len(pose) != 7 or len(features.split(maxsplit=11)) == 10:
            raise ValueError(f"{path.name} does not give {name} a line of pose and a line of features")
        yield name, int(camera), list(map(float, pose))


def _camera(model: int | str, width: int, height: int) -> Any:
    from uavpipe.survey.colmap_library import pycolmap

    known = {key: item for name, item in pycolmap.CameraModelId.__members__.items() for key in (name, item.value)}
    if model not in known or known[model].value < 0:
        raise ValueError(f"the camera model {model} is not known")
    return pycolmap.Camera.create_from_model_id(1, known[model], 1.0, width, height)


def _optics(camera: Any, params: Floats) -> Optics:
    if len(params) != len(camera.params):
        raise ValueError(f"a {camera.model.name} camera has {len(params)} parameters")
    camera.params = params

    def project(rays_xy: Floats) -> Floats:
        return np.asarray(camera.img_from_cam(np.column_stack([rays_xy, np.ones(len(rays_xy))])))

    model = camera.model.name
    return Optics(model, camera.width, camera.height, project if model in PINHOLES else None)

"""The XML that Agisoft Metashape writes with File > Export > Export Cameras."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.markup import parse_xml
from uavpipe.survey.imported.optics import Optics, brown
from uavpipe.survey.imported.solution import Block, Georeference, Solved, check_count, check_size, on_earth

MAX_BYTES = 256 << 20  # a camera takes about 1 kB
TERMS = ("f", "cx", "cy", "b1", "b2", "p1", "p2", "p3", "p4", "k1", "k2", "k3", "k4")  # those that are zero are omitted


def read_metashape(path: Path) -> list[Block]:
    check_size(path, path.stat().st_size, MAX_BYTES)
    chunks = list(parse_xml(path, path.read_bytes()).iter("chunk"))
    if not chunks:
        raise ValueError("it has no chunk")
    check_count(path, sum(len(chunk.findall("cameras//camera")) for chunk in chunks))
    return [block for chunk in chunks for block in _blocks(chunk)]


def _blocks(chunk: Element) -> Iterator[Block]:
    """Each component has a frame and a transform of its own. The chunk's transform is that of the active one."""
    sensors = {sensor.get("id"): sensor for sensor in chunk.findall("sensors/sensor")}
    optics: dict[str | None, Optics] = {}
    components = defaultdict(list)
    for name, camera in _named(chunk):
        # A disabled camera keeps the pose that it had, while the others go on being adjusted.
        if camera.find("transform") is None or camera.get("enabled") in ("false", "0"):
            continue
        sensor, pose = camera.get("sensor_id"), _numbers(camera, "transform").reshape(4, 4)
        if sensor not in optics:
            optics[sensor] = _optics(sensors[sensor])
        components[camera.get("component_id")].append(Solved(name, optics[sensor], pose[:3, 3], pose[:3, :3]))
    transforms = {part.get("id"): part.find("transform") for part in chunk.findall("components/component")}
    active = {None, *(listing.get("active_id") for listing in chunk.findall("components"))}
    for component, cameras in components.items():
        transform = transforms.get(component)
        if transform is None and (component in active or len(transforms) < 2):
            transform = chunk.find("transform")
        yield Block(cameras, []) if transform is None else on_earth(cameras, _georeference(transform))


def _named(chunk: Element) -> Iterator[tuple[str, Element]]:
    """A group usually bears the name of its photos' folder."""
    for camera in chunk.findall("cameras/camera"):
        yield camera.attrib["label"], camera
    for group in chunk.findall("cameras/group"):
        for camera in group.iter("camera"):
            yield f"{group.get('label', '')}/{camera.attrib['label']}", camera


def _numbers(parent: Element, tag: str, default: str = "") -> Floats:
    return np.array(parent.findtext(tag, default).split(), float)


def _georeference(transform: Element) -> Georeference:
    """It leads to ECEF whatever the chunk's map projection, or else to a local frame."""
    rotation = _numbers(transform, "rotation", "1 0 0 0 1 0 0 0 1").reshape(3, 3)
    scale = _numbers(transform, "scale", "1").item()
    if not (scale > 0 and np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0):
        raise ValueError("a transform is not a rotation and a scale")
    return Georeference(rotation * scale, _numbers(transform, "translation", "0 0 0").reshape(3))


def _optics(sensor: Element) -> Optics:
    """The centre is measured from the picture's middle, and p1 and p2 are OpenCV's p2 and p1."""
    calibrations = sorted(sensor.findall("calibration"), key=lambda item: item.get("class") != "adjusted")
    size = next(sensor.iter("resolution"), Element("resolution"))
    if calibrations:
        size = next(calibrations[0].iter("resolution"), size)
    width, height = int(size.attrib["width"]), int(size.attrib["height"])
    model = (calibrations[0].get("type") if calibrations else None) or sensor.get("type", "frame")
    if model != "frame":
        return Optics(model, width, height, None)
    if not calibrations or calibrations[0].find("f") is None:
        raise ValueError(f"the sensor {sensor.get('label')!r} has no calibration, or one from an early PhotoScan")
    f, cx, cy, b1, b2, p1, p2, p3, p4, *radial = (_numbers(calibrations[0], term, "0").item() for term in TERMS)

    def project(rays_xy: Floats) -> Floats:
        x, y = brown(rays_xy, radial, p2, p1, (p3, p4)).T
        return np.column_stack([width / 2 + cx + x * (f + b1) + y * b2, height / 2 + cy + y * f])

    return Optics(model, width, height, project)

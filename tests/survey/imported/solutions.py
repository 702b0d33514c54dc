"""A flight with known cameras, and its solution as other programs write it."""

import json
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pycolmap
from pyproj import Proj, Transformer
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.flight.photo import Photo
from uavpipe.survey.frame import place

LENS = Lens(4000, 3000, 2900.0, (2011.0, 1492.0), (-0.12, 0.05, 0.002, -0.001, -0.01))
TAGGED_LENS = Lens(4000, 3000, 2800.0, (2000.0, 1500.0))
ZONE = Proj("EPSG:32648")
SITE = (*ZONE(795_000, 3_180_000, inverse=True), 0.0)  # just past the edge of zone 48: the grid is turned 1.5°
ALTITUDE_M = 2000.0
ECEF = Transformer.from_pipeline("+proj=cart +ellps=WGS84")
LOCAL = Transformer.from_pipeline(f"+proj=topocentric +ellps=WGS84 +lon_0={SITE[0]!r} +lat_0={SITE[1]!r} +h_0=0")
GRID_XY = [(40 + 4.0 * (x if y % 2 else 7 - x), 30 + 5.0 * y) for y in range(4) for x in range(8)]
LINE_XY = [(40 + 2.0 * x, 30.0) for x in range(20)]
ANYWHERE = 0.07, Rotation.from_rotvec([0.9, -2.0, 0.4]).as_matrix(), np.array([3.0, -1.0, 2.0])
UNMOVED = 1.0, np.eye(3), np.zeros(3)


def geographic(local_m):
    return ECEF.transform(*LOCAL.transform(*local_m, direction="INVERSE"), direction="INVERSE")


def to_earth():
    origin, *axes = (np.array(LOCAL.transform(*point, direction="INVERSE")) for point in 1e4 * np.eye(4, 3, k=-1))
    return 1.0, (axes - origin).T / 1e4, origin


@dataclass
class Flown:
    photos: list[Photo]
    cameras: dict[str, Camera]  # true, in metres east, north and up from SITE

    def only(self, part):
        return Flown(self.photos[part], {photo.name: self.cameras[photo.name] for photo in self.photos[part]})

    def tagged(self, **tags):
        return [replace(photo, **tags) for photo in self.photos]

    def poses(self, frame):
        scale, rotation, shift = frame
        for name, camera in self.cameras.items():
            yield name, scale * rotation @ camera.position_m + shift, rotation @ camera.attitude.camera_to_world

    def errors(self, imported):
        """The worst error of position in metres, of attitude in degrees, and of agreement between cameras in pixels."""
        frame = place(imported.photos).frame
        found = imported.cameras(frame)
        names = list(found)
        metres, degrees, pixels = [], [], []
        for name, following in zip(names, names[1:] + names[-2:-1], strict=True):
            true, camera = self.cameras[name], found[name]
            lon, lat, altitude_m = geographic(true.position_m)
            metres.append(np.linalg.norm(camera.position_m - (*frame.to_metres(lon, lat), altitude_m)))
            turn = camera.attitude.camera_to_world.T @ true.attitude.camera_to_world
            degrees.append(np.degrees(Rotation.from_matrix(turn).magnitude()))
            corners = np.array([[200.0, 200], [3800, 300], [2100, 1400], [300, 2800]])
            points_m = true.position_m + 20 * true.pixel_to_ray(corners)
            seen = self.cameras[following].world_to_pixel(points_m)
            inside = ((seen > 0) & (seen < (4000, 3000))).all(axis=1)
            rays, others = camera.pixel_to_ray(corners[inside]), found[following].pixel_to_ray(seen[inside])
            normals = np.cross(found[following].position_m - camera.position_m, rays)
            pixels += list(np.abs((normals * others).sum(axis=1)) / np.linalg.norm(normals, axis=1) * LENS.focal_px)
        return max(metres), max(degrees), max(pixels)


def fly(plan_xy=GRID_XY, *, pitch_deg=-70.0, gps_m=0.3, names="DJI_{:04d}.JPG", lens=LENS, seed=0):
    rng = np.random.default_rng(seed)
    flown = Flown([], {})
    for number, (x, y) in enumerate(plan_xy, 1):
        name = names.format(number)
        angles = np.array([90.0, pitch_deg, 0.0]) + rng.normal(0, 1, 3)
        camera = flown.cameras[name] = Camera(lens, np.array([x, y, ALTITUDE_M]), Attitude(*angles))
        lon, lat, altitude_m = geographic(camera.position_m + rng.normal(0, gps_m, 3))
        flown.photos.append(
            Photo(
                *(name, Path("/flight") / name, name, 4000, 3000),
                taken=datetime(2026, 9, 12, 10) + timedelta(seconds=2 * number),
                lens=TAGGED_LENS,
                lon_lat=(lon, lat),
                altitude_m=altitude_m,
                height_m=altitude_m - ALTITUDE_M + 20,
                attitude=Attitude(*angles + rng.normal(0, (3, 0.3, 0.3))),
            )
        )
    return flown


def write_colmap(folder, flown, frame=ANYWHERE, *, binary=True, camera=None, rename=str):
    camera = camera or ("FULL_OPENCV", 4000, 3000, [2900, 2900, *LENS.centre_xy, *LENS.distortion, 0, 0, 0])
    model = pycolmap.Reconstruction()
    fields = dict(zip(("model", "width", "height", "params"), camera, strict=True))
    model.add_camera_with_trivial_rig(pycolmap.Camera(camera_id=1, **fields))
    for number, (name, position, rotation) in enumerate(flown.poses(frame), 1):
        image = pycolmap.Image(name=rename(name), keypoints=np.ones((number % 3, 2)), camera_id=1, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pycolmap.Rotation3d(rotation), position).inverse())
    folder.mkdir(parents=True, exist_ok=True)
    (model.write_binary if binary else model.write_text)(folder)
    return folder


def write_opensfm(path, flown, *, utm, **camera):
    """In UTM, by the linear map that OpenDroneMap takes from a metre's step along each axis."""
    origin, *steps = ((*ZONE(*place[:2]), place[2]) for place in map(geographic, np.eye(4, 3, k=-1)))
    linear = (np.array(steps) - origin).T if utm else np.eye(3)
    shots = {}
    for name, position, rotation in flown.poses(UNMOVED):
        turn = Rotation.from_matrix(rotation.T @ np.linalg.inv(linear))
        shots[name] = {
            "camera": "c",
            "rotation": turn.as_rotvec().tolist(),
            "translation": (-turn.apply(linear @ position)).tolist(),
            "gps_position": position.tolist(),
        }
    lens = {"projection_type": "brown", "width": 4000, "height": 3000, "c_x": 11 / 4000, "c_y": -8 / 4000}
    lens |= {"focal_x": 0.725, "focal_y": 0.725} | dict(
        zip(("k1", "k2", "p1", "p2", "k3"), LENS.distortion, strict=True)
    )
    part = {"cameras": {"c": lens | camera}, "shots": shots, "points": {"1": {"coordinates": [0, 0, 0]}}}
    part["reference_lla"] = {"longitude": SITE[0], "latitude": SITE[1], "altitude": 0.0}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([part]))
    return path


def words(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def metashape_cameras(flown, frame=ANYWHERE, component=0):
    return "".join(
        f'<camera sensor_id="0" component_id="{component}" label="{Path(name).stem}"><transform>'
        f"{words(np.column_stack([rotation, position]))} 0 0 0 1</transform></camera>"
        for name, position, rotation in flown.poses(frame)
    )


def metashape_transform(frame=ANYWHERE):
    (scale, rotation, shift), (_, earth, origin) = frame, to_earth()
    turn = earth @ rotation.T
    return (
        f'<transform><rotation locked="false">{words(turn)}</rotation><translation>'
        f"{words(origin - turn @ shift / scale)}</translation><scale>{1 / scale!r}</scale></transform>"
    )


def write_metashape(path, cameras, rest="", *, terms="", kind="frame"):
    size = '<resolution width="4000" height="3000"/>'
    path.write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><document version="2.0.0"><chunk><sensors><sensor id="0" type="{kind}">'
        f'{size}<calibration type="{kind}" class="initial">{size}<f>2800</f></calibration>'
        f'<calibration type="{kind}" class="adjusted">{size}<f>2900</f><cx>11</cx><cy>-8</cy><k1>-0.12</k1>'
        f"<k2>0.05</k2><k3>-0.01</k3><p1>-0.001</p1><p2>0.002</p2>{terms}</calibration></sensor></sensors>"
        f"<cameras>{cameras}</cameras>{rest}</chunk></document>"
    )
    return path

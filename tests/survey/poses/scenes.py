"""Flights without pixels: known points are projected into known cameras, and stand in for the photos' features."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pyproj import Transformer
from scipy.spatial import KDTree

from uavpipe.errors import PhotoError
from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.flight.photo import Photo
from uavpipe.survey.frame import Frame, place
from uavpipe.survey.poses import solve_poses
from uavpipe.survey.poses.features import pose_features

FRAME = Frame(115.8, 28.7)
TO_LON_LAT = Transformer.from_crs(FRAME.crs, 4326, always_xy=True)
TAGGED = Lens(4000, 3000, 2300.0, (2000, 1500))
TRUE = replace(TAGGED, focal_px=2320.0, distortion=(-0.03, 0.01, 0.0, 0.0, 0.0))
ALTITUDE_M = 100.0


def passes(count, photos, *, apart_m=3.0, step_m=1.2, pitch_deg=-90.0, sideways=False, height_m=6.0, lens=TRUE):
    """To and fro, northwards first. Sideways, each two passes face each other."""
    rng, cameras = np.random.default_rng(1), []
    for number in range(count):
        for along in range(photos)[:: -1 if number % 2 else 1]:
            position_m = np.array([number * apart_m, along * step_m, height_m]) + rng.normal(0, 0.08, 3)
            angles = np.array([180 * number + 90 * sideways + 4, pitch_deg, 0]) + rng.normal(0, [1.0, 0.4, 0.2])
            cameras.append(Camera(lens, position_m, Attitude(*angles)))
    return cameras


@dataclass
class Scene:
    """Also a `Work`, which keeps its results and notes the functions that it had to run."""

    cameras: list
    density: float = 4.0  # points a square metre
    slope: float = 0.0
    reach_m: float = 8.0
    kept: dict = field(default_factory=dict)
    ran: list = field(default_factory=list)
    shows: dict = field(default_factory=dict)  # photo number to that of the view it holds instead; None for nothing
    broken: set = field(default_factory=set)

    def __post_init__(self):
        rng = np.random.default_rng(2)
        places_xy = np.array([camera.position_m[:2] for camera in self.cameras])
        low, high = places_xy.min(axis=0) - self.reach_m, places_xy.max(axis=0) + self.reach_m
        xy = rng.uniform(low, high, (int(np.prod(high - low) * self.density), 2))
        crowns_m = 2 * np.clip(np.sin(xy[:, 0] * 1.5) * np.sin(xy[:, 1] * 1.5), 0, None)
        self.points_m = np.column_stack([xy, crowns_m + self.slope * xy[:, 0]])
        self.descriptors = rng.integers(0, 90, (len(xy), 128), np.uint8)
        self.index = KDTree(xy)
        self.photos = [self._photo(number, rng) for number in range(len(self.cameras))]

    def _photo(self, number, rng):
        camera = self.cameras[number]
        east, north, up = camera.position_m + rng.normal(0, 0.1, 3)
        attitude = Attitude(round(camera.attitude.yaw_deg / 90) * 90, round(camera.attitude.pitch_deg / 5) * 5)
        lens = replace(camera.lens, focal_px=camera.lens.focal_px * 2300 / 2320, distortion=TAGGED.distortion)
        taken, name = datetime(2026, 10, 1) + timedelta(seconds=2 * number), f"{number:05}"
        size = lens.width, lens.height
        lon_lat = TO_LON_LAT.transform(east, north)
        return Photo(name, Path(name), name, *size, "", taken, lens, lon_lat, ALTITUDE_M + up, up, attitude)

    def retag(self, numbers, **tags):
        for number in numbers:
            self.photos[number] = replace(self.photos[number], **tags)

    def shift(self, numbers, east_m, north_m, up_m=0.0):
        for number in numbers:
            photo = self.photos[number]
            lon_lat = TO_LON_LAT.transform(*FRAME.to_metres(*photo.lon_lat) + np.array([east_m, north_m]))
            self.retag([number], lon_lat=lon_lat, altitude_m=photo.altitude_m + up_m)

    def solve(self, given=()):
        self.placement = place(self.photos)
        self.given = {self.photos[number].name: self.true_camera(number) for number in given}
        return solve_poses(self.photos, self.placement, self.given, self)

    def true_camera(self, number):
        origin_m = np.append(self.placement.frame.to_metres(FRAME.lon, FRAME.lat), ALTITUDE_M)
        return replace(self.cameras[number], position_m=self.cameras[number].position_m + origin_m)

    def seen(self, number):
        """The rows of the points in a photo, and their pixels."""
        camera = self.cameras[number]
        near = np.array(self.index.query_ball_point(camera.position_m[:2], self.reach_m, return_sorted=True))
        pixels_xy = camera.world_to_pixel(self.points_m[near])
        inside = ((pixels_xy > 0) & (pixels_xy < (camera.lens.width, camera.lens.height))).all(axis=1)
        return near[inside], pixels_xy[inside]

    def features(self, item):
        number, long_px = int(item[0].name), max(item[1:3])
        if number in self.broken:
            raise PhotoError("cut off")
        rng, view = np.random.default_rng(number), self.shows.get(number, number)
        rows, pixels_xy = self.seen(number if view is None else view)
        strange = (rng.random(len(rows)) < 0.05) | (view is None)  # these match the wrong point, or none
        return {
            "places": ((pixels_xy + rng.normal(0, 0.7, pixels_xy.shape)) @ (1, 1j) / long_px).astype(np.complex64),
            "arrows": np.exp(2j * np.pi * rng.random(len(rows))).astype(np.complex64),
            "descriptors": self.descriptors[np.where(strange, rng.choice(len(self.points_m), len(rows)), rows)],
            "spots": np.arange(len(rows), dtype=np.uint16),
        }

    def cached(self, activity, function, keys, item):
        names = [repr((function.__name__, key)) for key in keys]
        for number, name in enumerate(names):
            if name not in self.kept:
                self.ran.append(function.__name__)
                try:
                    self.kept[name] = (self.features if function is pose_features else function)(item(number))
                except PhotoError as error:
                    self.kept[name] = error
        return [self.kept[name] for name in names]

    def worst_miss_px(self, bundle):
        """Triangulate the true pixels with the solved cameras: the median miss of the photo that agrees least."""
        normals, sums, seen = np.zeros((len(self.points_m), 3, 3)), np.zeros((len(self.points_m), 3, 1)), []
        for shot in bundle.shots:
            rows, pixels_xy = self.seen(int(shot.photo.name))
            rays = shot.camera.pixel_to_ray(pixels_xy)
            across = np.eye(3) - rays[:, :, None] * rays[:, None]
            normals[rows] += across
            sums[rows] += across @ shot.camera.position_m[:, None]
            seen.append((shot.camera, rows, pixels_xy))
        stereo = np.linalg.eigvalsh(normals)[:, 0] > 1e-3
        points_m = np.full(self.points_m.shape, np.nan)
        points_m[stereo] = np.linalg.solve(normals[stereo], sums[stereo])[..., 0]
        return max(np.nanmedian(np.hypot(*(c.world_to_pixel(points_m[rows]) - xy).T)) for c, rows, xy in seen)

    def scale(self, bundle):
        solved_m = np.array([shot.camera.position_m for shot in bundle.shots])
        true_m = np.array([self.cameras[int(shot.photo.name)].position_m for shot in bundle.shots])
        return np.sqrt(solved_m.var(axis=0).sum() / true_m.var(axis=0).sum())

    def worst_tilt_deg(self, bundle):
        ups = [
            shot.camera.attitude.camera_to_world[2] - self.cameras[int(shot.photo.name)].attitude.camera_to_world[2]
            for shot in bundle.shots
        ]
        return np.degrees(np.linalg.norm(ups, axis=1).max())

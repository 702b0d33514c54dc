"""The flight's own metric frame, and the photos placed in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from pyproj import CRS, Geod, Transformer

from uavpipe.flight.camera import Camera, Floats
from uavpipe.flight.photo import BATTERY_GAP_S, Photo

WGS84 = Geod(ellps="WGS84")
# No one flight spans more. A photo farther out has a false fix, and the flight's map projection may not reach it.
MAX_SPREAD_M = 100_000.0
ROUGH_DEG = 5e-5  # positions that are rounded to more are farther apart than a picture is wide
UNTIED = "no gimbal angles, and too little in common with the frames around it; fly steadily, and turn slowly"
NO_TELEMETRY = "no telemetry with a position; turn on the drone's captions, and keep the .SRT file beside the video"
TAKE_OFF_JUMP_M = 1.0  # altitude less height is steady within one flight


@dataclass(frozen=True)
class Frame:
    """Metres east and north of an origin, azimuthal equidistant on WGS 84."""

    lon: float
    lat: float

    @classmethod
    def around(cls, lon_lat: Floats) -> Frame:
        """Centred on the most central of N by 2 positions, whatever their outliers and across the antimeridian."""
        lon, lat = np.radians(lon_lat).T
        on_globe = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        return cls(*lon_lat[np.linalg.norm(on_globe - np.median(on_globe, axis=0), axis=1).argmin()].tolist())

    @cached_property
    def crs(self) -> CRS:
        return CRS(proj="aeqd", lon_0=self.lon, lat_0=self.lat, datum="WGS84")

    @property
    def utm(self) -> CRS:
        zone = int((self.lon + 180) // 6) % 60 + 1
        return CRS.from_epsg((32600 if self.lat >= 0 else 32700) + zone)

    @cached_property
    def _from_wgs84(self) -> Transformer:
        return Transformer.from_crs(4326, self.crs, always_xy=True)

    def to_metres(self, lon: float, lat: float) -> Floats:
        return np.array(self._from_wgs84.transform(lon, lat))

    def north_deg(self, lon: float, lat: float) -> float:
        """The bearing in this frame of true north at a place."""
        east, north = self.to_metres(*WGS84.fwd(lon, lat, 0, 1.0)[:2]) - self.to_metres(lon, lat)
        return float(np.degrees(np.arctan2(east, north)))


@dataclass(frozen=True, eq=False)
class Shot:
    """A photo with its tagged camera in the flight's frame. The camera's height is the photo's altitude."""

    photo: Photo
    camera: Camera

    def turned(self) -> Shot:
        """The same shot with its yaw reversed."""
        attitude = replace(self.camera.attitude, yaw_deg=self.camera.attitude.yaw_deg + 180)
        return replace(self, camera=replace(self.camera, attitude=attitude))

    def rise_to(self, other: Shot) -> float:
        """Metres up to another shot.

        Altitudes jump between batteries, and heights jump between take-off points: the smaller difference is believed.
        """
        mine, theirs = self.photo, other.photo
        tags = [(mine.height_m, theirs.height_m), (mine.altitude_m, theirs.altitude_m)]
        return min((b - a for a, b in tags if a is not None and b is not None), key=abs, default=0.0)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the tags put a flight's photos. `frame` is None when no photo has a position."""

    frame: Frame | None
    positions_m: dict[str, Floats]  # (east, north, altitude) by photo name, with or without an attitude
    shots: list[Shot]  # the photos with a whole pose, in the order flown
    reasons: dict[str, str]  # why each other photo has none
    batteries: dict[str, int]  # every photo, in the order flown. Those of one battery share their GPS error


def place(photos: Sequence[Photo]) -> Placement:
    """Put every photo whose tags allow it into one metric frame."""
    fixes = sorted(photo.lon_lat for photo in photos if photo.lon_lat)
    frame = Frame.around(np.array(fixes)) if fixes else None
    take_offs_m = [p.altitude_m - p.height_m for p in photos if p.altitude_m is not None and p.height_m is not None]
    take_off_m = float(np.median(take_offs_m or [0.0]))
    flown = sorted(photos, key=lambda p: (p.name.rpartition("/")[0], str(p.taken), p.name))
    numbers = accumulate((_landed_between(*pair) for pair in pairwise(flown)), initial=0)
    placement = Placement(frame, {}, [], {}, {photo.name: n for photo, n in zip(flown, numbers, strict=False)})
    for photo in flown:
        if frame is None or photo.lon_lat is None:
            untagged = "no GPS position in the tags; use the camera's original files"
            placement.reasons[photo.name] = NO_TELEMETRY if photo.filmed else untagged
            continue
        east_north_m = frame.to_metres(*photo.lon_lat)
        if not np.hypot(*east_north_m) <= MAX_SPREAD_M:
            placement.reasons[photo.name] = (
                f"a GPS position over {MAX_SPREAD_M / 1000:.0f} km from the other photos; run each site by itself"
            )
            continue
        altitude_m = take_off_m + (photo.height_m or 0.0) if photo.altitude_m is None else photo.altitude_m
        position_m = placement.positions_m[photo.name] = np.append(east_north_m, altitude_m)
        if photo.attitude is None:
            untagged = "no gimbal angles in the tags; fly a camera that records them"
            placement.reasons[photo.name] = UNTIED if photo.filmed else untagged
        elif photo.lens is None:
            placement.reasons[photo.name] = "no focal length in the tags; use the camera's original files"
        else:
            attitude = replace(photo.attitude, yaw_deg=photo.attitude.yaw_deg + frame.north_deg(*photo.lon_lat))
            placement.shots.append(Shot(photo, Camera(photo.lens, position_m, attitude)))
    return placement


def is_roughly_placed(photo: Photo) -> bool:
    return photo.rounding_deg > ROUGH_DEG


def _landed_between(first: Photo, second: Photo) -> bool:
    if first.filmed and second.filmed and first.filmed.recording == second.filmed.recording:
        return False
    if (first.filmed or second.filmed) and (is_roughly_placed(first) or is_roughly_placed(second) or not first.taken):
        return True  # one video's rounding is not the next one's, and without a clock there may be days between them
    if first.taken and second.taken and abs(second.taken - first.taken).total_seconds() > BATTERY_GAP_S:
        return True
    take_offs_m = [
        p.altitude_m - p.height_m for p in (first, second) if p.altitude_m is not None and p.height_m is not None
    ]
    return first.camera_model != second.camera_model or bool(np.ptp(take_offs_m or [0]) > TAKE_OFF_JUMP_M)

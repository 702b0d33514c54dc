"""What every reader of solved cameras returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.flight.earth import EARTH_RADIUS_M
from uavpipe.survey.imported.optics import Optics

MAX_CAMERAS = 100_000  # ten times the largest flight
FARTHEST = 1e12  # in a block's own units: beyond the Earth, even in millimetres
NEAR_SURFACE_M = 30_000.0  # the ellipsoid is within 15 km of the mean radius, and the ground within 9 km of that


@dataclass(frozen=True, eq=False)
class Solved:
    """One camera in its block's own frame. It describes the picture as stored, before EXIF orientation."""

    name: str  # as the file spells it
    optics: Optics
    position: Floats
    camera_to_block: Floats  # 3 by 3; its columns are the camera's right, down and forward
    lon_lat: tuple[float, float] | None = None  # the photo's GPS position, if the file repeats it

    def __post_init__(self) -> None:
        rotation = self.camera_to_block
        if self.position.shape != (3,) or not (np.abs([*self.position, *(self.lon_lat or ())]) < FARTHEST).all():
            raise ValueError(f"{self.name} has no valid position")
        if not (np.abs(rotation.T @ rotation - np.eye(3)).max() < 1e-3 and np.linalg.det(rotation) > 0):
            raise ValueError(f"{self.name} has no valid rotation")


@dataclass(frozen=True, eq=False)
class Georeference:
    """From a block's frame to ECEF. The matrix turns and scales; for a map grid, height has a scale of its own."""

    matrix: Floats = field(default_factory=lambda: np.eye(3))
    origin_m: Floats = field(default_factory=lambda: np.zeros(3))

    def to_ecef(self, positions: Floats) -> Floats:
        return positions @ self.matrix.T + self.origin_m

    @property
    def rotation(self) -> Floats:
        left, _, right = np.linalg.svd(self.matrix)
        return np.asarray(left @ right)


@dataclass(frozen=True, eq=False)
class Block:
    """Cameras that were solved together, at least one."""

    cameras: list[Solved]
    georeferences: list[Georeference]  # what its frame may be, the likeliest first; empty if the file does not say

    @property
    def positions(self) -> Floats:
        return np.array([camera.position for camera in self.cameras])


def on_earth(cameras: list[Solved], georeference: Georeference) -> Block:
    """The block, with the georeference only if that leads to the Earth's surface, as a local frame's does not."""
    radii_m = np.linalg.norm(georeference.to_ecef(Block(cameras, []).positions), axis=1)
    return Block(cameras, [georeference] if abs(np.median(radii_m) - EARTH_RADIUS_M) < NEAR_SURFACE_M else [])


def check_size(path: Path, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"{path}: it is over the limit of {limit_bytes >> 20:,} MiB; export only this flight's poses")


def check_count(path: Path, cameras: int) -> None:
    if cameras > MAX_CAMERAS:
        raise InputError(f"{path}: it has over {MAX_CAMERAS:,} photos; export only this flight's poses")

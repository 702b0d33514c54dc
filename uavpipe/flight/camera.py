"""The camera model: a pinhole with Brown's lens distortion, and its pose.

The camera frame is (right, down, forward) in the upright picture. The world frame is (east, north, up) in metres.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# OpenCV's default of five iterations leaves pixels of error in the corners of a Phantom 4 RTK photo.
UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)
VERTICAL_RAD = 1e-8  # nearer to vertical than this, rounding decides which way the camera leans


@dataclass(frozen=True)
class Lens:
    """Intrinsics in pixels of the upright picture, with (0, 0) at the top left corner of the first pixel."""

    width: int
    height: int
    focal_px: float
    centre_xy: tuple[float, float]
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)  # k1, k2, p1, p2, k3, as OpenCV orders them

    @property
    def matrix(self) -> Floats:
        return np.array([[self.focal_px, 0, self.centre_xy[0]], [0, self.focal_px, self.centre_xy[1]], [0, 0, 1.0]])

    def pixel_to_ray(self, pixels_xy: NDArray[np.floating]) -> Floats:
        """N by 2 pixels to N by 3 unit directions in the camera frame."""
        if not len(pixels_xy):
            return np.empty((0, 3))
        points = np.asarray(pixels_xy, np.float64).reshape(-1, 1, 2)
        flat = cv2.undistortPoints(points, self.matrix, np.array(self.distortion), criteria=UNDISTORT_UNTIL)
        rays = np.column_stack([flat.reshape(-1, 2), np.ones(len(points))])
        return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))

    def ray_to_pixel(self, rays: Floats) -> Floats:
        """N by 3 directions in the camera frame to N by 2 pixels; NaN behind the camera or far outside the view."""
        k1, k2, p1, p2, k3 = self.distortion
        x, y = (rays[:, :2] / np.where(rays[:, 2:] > 0, rays[:, 2:], np.nan)).T
        r2 = x * x + y * y
        # Past the radius where the polynomial turns back, it would fold far points into the picture.
        r2 = np.where(r2 * self._inverse_fold_r2 < 1, r2, np.nan)
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
        return np.asarray(np.column_stack([u, v]) * self.focal_px + self.centre_xy)

    @cached_property
    def _inverse_fold_r2(self) -> float:
        """One over the squared radius at which distortion turns back, so that a tiny coefficient is never a divisor."""
        k1, k2, _, _, k3 = self.distortion
        turns = np.roots([1, 3 * k1, 5 * k2, 7 * k3])
        return float(turns.real[np.isreal(turns)].max(initial=0))

    def turned(self, quarter_turns: int) -> Lens:
        """The lens of the same picture turned clockwise."""
        if quarter_turns % 4 == 0:
            return self
        k1, k2, p1, p2, k3 = self.distortion
        centre_xy = self.height - self.centre_xy[1], self.centre_xy[0]
        return Lens(self.height, self.width, self.focal_px, centre_xy, (k1, k2, p2, -p1, k3)).turned(quarter_turns - 1)


@dataclass(frozen=True)
class Attitude:
    """DJI gimbal angles: yaw clockwise from north, pitch 0 level and -90 down, applied in the order Z-Y-X."""

    yaw_deg: float
    pitch_deg: float
    roll_deg: float = 0.0

    @cached_property
    def camera_to_world(self) -> Floats:
        """3 by 3; its columns are the camera's right, down and forward directions in (east, north, up)."""
        angles = np.radians([self.yaw_deg, self.pitch_deg, self.roll_deg])
        (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
        forward = np.array([sy * cp, cy * cp, sp])
        right = np.array([cy, -sy, 0.0])
        down = np.cross(forward, right)
        matrix = np.column_stack([cr * right + sr * down, cr * down - sr * right, forward])
        matrix.flags.writeable = False  # every caller gets this one array
        return matrix

    @classmethod
    def from_matrix(cls, camera_to_world: Floats) -> Attitude:
        """The inverse of `camera_to_world`. Straight down or up, where yaw and roll are one angle, roll is zero."""
        right, down, forward = camera_to_world.T
        level = np.hypot(forward[0], forward[1])
        if level < VERTICAL_RAD:
            yaw, roll = np.arctan2(-right[1], right[0]), 0.0
        else:
            yaw, roll = np.arctan2(forward[0], forward[1]), np.arctan2(-right[2], -down[2])
        return cls(*np.degrees([yaw, np.arctan2(forward[2], level), roll]).tolist())

    def turned(self, quarter_turns: int) -> Attitude:
        """The attitude of the same picture turned clockwise. Straight down, any roll is moved into the yaw."""
        yaw_deg, roll_deg = self.yaw_deg, self.roll_deg - 90 * quarter_turns
        if self.pitch_deg == -90:
            yaw_deg, roll_deg = yaw_deg + roll_deg, 0.0
        return Attitude(math.remainder(yaw_deg, 360), self.pitch_deg, math.remainder(roll_deg, 360))


@dataclass(frozen=True, eq=False)
class Camera:
    """A lens at a place. The attitude's yaw is measured from the world frame's north."""

    lens: Lens
    position_m: Floats
    attitude: Attitude

    def pixel_to_ray(self, pixels_xy: NDArray[np.floating]) -> Floats:
        """N by 2 pixels to N by 3 unit directions in the world frame."""
        return self.lens.pixel_to_ray(pixels_xy) @ self.attitude.camera_to_world.T

    def world_to_pixel(self, points_m: Floats) -> Floats:
        """N by 3 points to N by 2 pixels; NaN where the lens cannot show them."""
        return self.lens.ray_to_pixel((points_m - self.position_m) @ self.attitude.camera_to_world)

"""Points from one pair of photos.

Both pictures are redrawn in angles about the line between the cameras: a row is a plane through that line, and a column
an angle from it. Unlike a flat rectification, this holds for cameras that converge or fly towards what they see.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera, Floats
from uavpipe.flight.pixels import Pixels
from uavpipe.survey.canopy.disparity import disparities
from uavpipe.survey.canopy.grid import Plane

MESH_PX = 8  # the redrawing is computed at this spacing, and interpolated
MIN_BASELINE_ANGLE_RAD = 0.25  # nearer to the line of flight than this, there is too little parallax
MAX_DISPARITIES = 304  # a pair that needs more is matched at a coarser scale
MAX_STRETCH = 1.5  # of the picture's long side: the most rows or columns
STRIDE_PX = 2


@dataclass(frozen=True, eq=False)
class Eye:
    """A camera with its reduced picture."""

    camera: Camera
    image_rgb: Pixels

    @property
    def scale(self) -> float:
        return float(self.image_rgb.shape[1] / self.camera.lens.width)


@dataclass(frozen=True, eq=False)
class Points:
    """What a pair measured."""

    xyz_m: Floats  # N by 3
    error_m: Floats  # how far each would move for one pixel of mismatch
    pixels_xy: NDArray[np.intp]  # N by 2, in the first reduced picture
    grade: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class _Chart:
    """The angles of the redrawn pictures. A point lies further right in the first than in the second."""

    axes: Floats  # rows: from the first camera to the second, the way that both look, and across
    first_row_rad: float
    first_column_rad: float
    step_rad: float
    rows: int
    columns: int
    least_parallax_rad: float
    disparities: int

    def rays(self, row: NDArray[np.number], column: NDArray[np.number]) -> Floats:
        around, along = self.first_row_rad + row * self.step_rad, self.first_column_rad + column * self.step_rad
        local = np.column_stack([np.sin(along), np.cos(along) * np.cos(around), np.cos(along) * np.sin(around)])
        return np.asarray(local @ self.axes)


def match(first: Eye, second: Eye, near_m: float, far_m: float) -> Points:
    """The points that both show, looked for between two distances along the first camera's axis."""
    chart = _chart(first, second.camera, near_m, far_m)
    if chart is None:
        return Points(np.empty((0, 3)), np.empty(0), np.empty((0, 2), np.intp), np.empty(0, np.uint8))
    left, left_xy = _redraw(first, chart, 0.0)
    right, _ = _redraw(second, chart, chart.least_parallax_rad / chart.step_rad)
    disparity, grade = disparities(left, right, chart.disparities)
    row, column = np.argwhere(grade[::STRIDE_PX, ::STRIDE_PX]).T * STRIDE_PX
    parallax = np.maximum(chart.least_parallax_rad + disparity[row, column] * chart.step_rad, chart.step_rad / 16)
    along = chart.first_column_rad + (column - chart.disparities) * chart.step_rad
    baseline_m = np.linalg.norm(second.camera.position_m - first.camera.position_m)
    range_m = baseline_m * np.cos(along - parallax) / np.sin(parallax)
    xyz_m = first.camera.position_m + chart.rays(row, column - chart.disparities) * range_m[:, None]
    error_m = np.abs(range_m * chart.step_rad / np.sin(parallax))
    return Points(xyz_m, error_m, left_xy[row, column].astype(np.intp), grade[row, column])


def _chart(first: Eye, second: Camera, near_m: float, far_m: float) -> _Chart | None:
    """Covers the part of the first picture that the second can show; None if there is none."""
    camera, lens = first.camera, first.camera.lens
    baseline = second.position_m - camera.position_m
    along = baseline / np.linalg.norm(baseline)
    across = np.cross(along, camera.attitude.camera_to_world[:, 2])
    across = across / np.linalg.norm(across) if across.any() else camera.attitude.camera_to_world[:, 0]
    axes = np.array([along, np.cross(across, along), across])

    spots = np.stack(np.meshgrid(np.linspace(0, lens.width, 25), np.linspace(0, lens.height, 19)), axis=-1)
    rays = camera.pixel_to_ray(spots.reshape(-1, 2))
    rays = rays[np.abs(rays @ along) < np.cos(MIN_BASELINE_ANGLE_RAD)]
    depths_m = 1 / np.linspace(1 / far_m, 1 / near_m, 24)
    offsets = (rays / (rays @ camera.attitude.camera_to_world[:, 2:]) * depths_m[:, None, None]).reshape(-1, 3)
    pixels = second.world_to_pixel(camera.position_m + offsets)
    offsets = offsets[((pixels >= 0) & (pixels <= (second.lens.width, second.lens.height))).all(axis=1)]
    if not len(offsets):
        return None
    x, y, z = axes @ offsets.T
    rows, columns = np.arctan2(z, y), np.arctan2(x, np.hypot(y, z))
    parallax = columns - np.arctan2(x - np.linalg.norm(baseline), np.hypot(y, z))
    step_rad = max(
        1 / (lens.focal_px * first.scale),
        np.ptp(parallax) / MAX_DISPARITIES,
        max(np.ptp(rows), np.ptp(columns)) / (MAX_STRETCH * max(first.image_rgb.shape)),
    )
    height, width, most_px = (int(np.ptp(angles) / step_rad / 16 + 1) * 16 for angles in (rows, columns, parallax))
    return _Chart(axes, rows.min(), columns.min(), step_rad, height, width, parallax.min(), most_px)


def _redraw(eye: Eye, chart: _Chart, shift_px: float) -> tuple[Pixels, Plane]:
    """The grey picture, 0 outside the photo, and each pixel's place in the reduced photo.

    It begins `chart.disparities` columns early, because OpenCV matches nothing in that many columns.
    """
    size = (chart.columns + chart.disparities, chart.rows)
    column, row = np.meshgrid(*((np.arange(-1, side // MESH_PX + 1) + 0.5) * MESH_PX - 0.5 for side in size))
    rays = chart.rays(row.ravel(), column.ravel() - chart.disparities - shift_px)
    mesh = eye.camera.lens.ray_to_pixel(rays @ eye.camera.attitude.camera_to_world) * eye.scale - 0.5
    finite = np.nan_to_num(mesh, nan=-1e6).clip(-1e6, 1e6).astype(np.float32).reshape(*row.shape, 2)
    places = np.asarray(
        cv2.resize(finite, None, fx=MESH_PX, fy=MESH_PX)[MESH_PX:-MESH_PX, MESH_PX:-MESH_PX], np.float32
    )
    grey = np.maximum(cv2.cvtColor(eye.image_rgb, cv2.COLOR_RGB2GRAY), 1)
    coarseness = chart.step_rad * eye.camera.lens.focal_px * eye.scale
    grey = cv2.GaussianBlur(grey, (0, 0), 0.5 * coarseness)
    inside = cv2.inRange(places, (0, 0), (grey.shape[1] - 1, grey.shape[0] - 1))
    return np.asarray(cv2.bitwise_and(cv2.remap(grey, places, None, cv2.INTER_LINEAR), inside), np.uint8), places

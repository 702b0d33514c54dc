"""Which part each pixel shows, and so which fruit a photo shows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.parts import Parts, unit
from uavpipe.simulate.sprites import ROUND, outlines

MIN_VISIBLE_SHARE = 0.3  # of a fruit's disc; a person labelling photos passes over smaller slivers
NEAREST_M = 0.3  # nearer parts are left out
SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Raster:
    """The N parts in view, from far to near, and where they fall in the picture."""

    parts: Parts
    centre_xy: Floats
    axes_xy: Floats  # N by (along, across) by (x, y)
    range_m: Floats
    index: NDArray[np.int32]  # H by W: the nearest part, or -1 for the ground


@dataclass(frozen=True, eq=False)
class Sightings:
    """The N fruit, and leaves that are mistaken for fruit, that a photo shows."""

    fruit_id: NDArray[np.int64]
    boxes: Boxes  # round the part of each that shows
    share: Floats  # of each that shows

    @property
    def fruit(self) -> Sightings:
        rows = self.fruit_id > 0
        return Sightings(self.fruit_id[rows], self.boxes[rows], self.share[rows])


def rasterise(parts: Parts, camera: Camera) -> Raster:
    size = np.array([camera.lens.width, camera.lens.height])
    centre_xy = camera.world_to_pixel(parts.centre_m)
    range_m = np.linalg.norm(parts.centre_m - camera.position_m, axis=1)
    reach_px = 2 * camera.lens.focal_px * np.linalg.norm(parts.along_m, axis=1) / range_m
    in_view = (np.abs(centre_xy - size / 2) < size / 2 + reach_px[:, None]).all(axis=1) & (range_m > NEAREST_M)
    rows = np.flatnonzero(in_view)
    rows = rows[np.argsort(-range_m[rows], kind="stable")]
    parts, centre_xy = _facing(parts[rows], camera), centre_xy[rows]
    # A short step gives the projection's slope at the centre, and stays within what the lens can show.
    ends_xy = [camera.world_to_pixel(parts.centre_m + 0.01 * axis) for axis in (parts.along_m, parts.across_m)]
    axes_xy = np.nan_to_num(np.stack(ends_xy, axis=1) - centre_xy[:, None]) / 0.01
    return Raster(parts, centre_xy, axes_xy, range_m[rows], _paint(parts, centre_xy, axes_xy, camera))


def visible_fruit(raster: Raster) -> Sightings:
    """The fruit that show enough of themselves."""
    ids, corners, shares = [], [], []
    for row in np.flatnonzero(raster.parts.fruit_id):
        reach_xy = np.abs(raster.axes_xy[row]).sum(axis=0) + 2
        x1, y1, x2, y2 = (raster.centre_xy[row] + [-reach_xy, reach_xy]).clip(0).astype(int).ravel()
        ys, xs = np.nonzero(raster.index[y1:y2, x1:x2] == row)
        disc_px2 = np.pi * abs(np.linalg.det(raster.axes_xy[row]))
        if len(xs) > MIN_VISIBLE_SHARE * disc_px2:
            shares.append(len(xs) / max(disc_px2, len(xs)))
            ids.append(raster.parts.fruit_id[row])
            corners.append([x1 + xs.min(), y1 + ys.min(), x1 + xs.max() + 1, y1 + ys.max() + 1])
    return Sightings(np.array(ids, np.int64), Boxes.of(corners), np.array(shares))


def _facing(parts: Parts, camera: Camera) -> Parts:
    """Turn round parts to the camera, and the others over if it sees their underside."""
    back = unit(camera.position_m - parts.centre_m)
    sideways = unit(np.cross(back, parts.along_m))
    length_m, width_m = (np.linalg.norm(axis, axis=1, keepdims=True) for axis in (parts.along_m, parts.across_m))
    is_round = np.isin(parts.shape, ROUND)[:, None]
    side = np.where((sideways * parts.across_m).sum(axis=1, keepdims=True) < 0, -1, 1)
    return replace(
        parts,
        along_m=np.where(is_round, np.cross(sideways, back) * length_m, parts.along_m),
        across_m=np.where(is_round, sideways * width_m, side * parts.across_m),
    )


def _paint(parts: Parts, centre_xy: Floats, axes_xy: Floats, camera: Camera) -> NDArray[np.int32]:
    # OpenCV counts from the middle of the first pixel, and also fills each pixel that an outline crosses.
    length_px = np.linalg.norm(axes_xy, axis=2, keepdims=True)
    shrunk_xy = axes_xy * (1 - 0.45 / np.maximum(length_px, 0.45))
    corners_xy = centre_xy[:, None] - 0.5 + outlines()[parts.sprite] @ shrunk_xy
    polygons = np.rint(corners_xy * 2**SUBPIXEL_BITS).astype(np.int32)
    index = np.full((camera.lens.height, camera.lens.width), -1, np.int32)
    # A part thinner than a pixel would be drawn too thick, so only a matching share of those is drawn.
    thickness_px = 2 * length_px.min(axis=(1, 2))
    drawn = (thickness_px > parts.centre_m[:, 0] * 1e4 % 1) | (parts.fruit_id > 0)
    for row in np.flatnonzero(drawn).tolist():
        cv2.fillConvexPoly(index, polygons[row], row, cv2.LINE_8, SUBPIXEL_BITS)
    return index

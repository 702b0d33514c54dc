"""What each pixel shows where no part covers it: soil in the trees' shade, or sky."""

from dataclasses import dataclass

import cv2
import numpy as np

from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.ground import Plane, clouds, soil, soil_in_depth
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.parts import UP, Parts
from uavpipe.simulate.terrain import FARTHEST_M

# Ground points are exact on a grid this wide, and interpolated between. Edges and horizons need the finer one.
COARSE_PX, FINE_PX = 16, 4
SUN_BLUR_M, SKY_BLUR_M = 0.013, 0.25
MAX_SHADE_CELLS = 2000  # along a side of a map of shade
HORIZON, ZENITH, CLOUD = np.array([(0.75, 0.88, 1.05), (0.2, 0.38, 0.95), (1.2, 1.2, 1.22)], np.float32)  # as light


@dataclass(frozen=True, eq=False)
class Backdrop:
    """Each plane is H by W."""

    range_m: Plane
    soil: Plane  # brightness, about 1
    sun: Plane  # the share of sunlight that reaches the ground
    sky: Plane
    air: Plane | None = None  # 3 by H by W: the light of the sky and of haze, if the view reaches that far


def backdrop_below(orchard: Orchard, camera: Camera, trees: Parts) -> Backdrop:
    """For a camera that looks down on a plane, so that one scale serves the whole picture."""
    width, height = camera.lens.width, camera.lens.height
    _, ground_m = ground_points(orchard, camera, COARSE_PX)
    range_m = np.linalg.norm(ground_m - camera.position_m, axis=2)
    pixel_m = float(np.median(range_m)) / camera.lens.focal_px
    east_m, north_m, far_m = (enlarged(p, camera, COARSE_PX) for p in (ground_m[..., 0], ground_m[..., 1], range_m))

    def light_left(points_m: Floats, blur_m: float) -> Plane:
        cell_px = max(blur_m / pixel_m / 1.5, 1)
        bins = max(round(height / cell_px), 1), max(round(width / cell_px), 1)
        x, y = np.nan_to_num(camera.world_to_pixel(points_m), nan=-1).T
        area_m2 = np.histogram2d(y, x, bins, [(0, height), (0, width)], weights=trees.area_m2)[0]
        left = _let_through(area_m2 * area_m2.size / (width * height * pixel_m**2))
        return np.asarray(cv2.resize(left, (width, height)), np.float32)

    sun = light_left(orchard.shadow_m(trees.centre_m), SUN_BLUR_M)
    sky = light_left(trees.centre_m - np.outer(orchard.terrain.above_m(trees.centre_m), UP), SKY_BLUR_M)
    return Backdrop(far_m, soil(east_m, north_m, pixel_m, orchard.look), sun, sky)


def backdrop_in_depth(orchard: Orchard, camera: Camera, trees: Parts) -> Backdrop:
    """For any ground and any direction. It takes longer, since scale and shade are found for each pixel."""
    rays, ground_m = ground_points(orchard, camera, FINE_PX)
    range_m = np.linalg.norm(ground_m - camera.position_m, axis=2)
    east_m, north_m, far_m = (enlarged(p, camera, FINE_PX) for p in (ground_m[..., 0], ground_m[..., 1], range_m))

    def light_left(towards: Floats, blur_m: float) -> Plane:
        """From a map of the leaves as the light sees them."""
        if not len(trees):
            return np.ones_like(far_m)
        leaves_m, spots_m = (p[..., :2] - p[..., 2:] * towards[:2] / towards[2] for p in (trees.centre_m, ground_m))
        cell_m = max(blur_m / 1.5, np.ptp(leaves_m, axis=0).max() / MAX_SHADE_CELLS)
        cells = np.floor(leaves_m / cell_m).astype(int)
        first = cells.min(axis=0) - 8  # room for the blur
        layers = np.zeros((cells.max(axis=0) - first + 8)[::-1], np.float32)
        np.add.at(layers, tuple((cells - first).T[::-1]), trees.area_m2 / cell_m**2)
        x, y = (enlarged(spots_m[..., k] / cell_m - first[k] - 0.5, camera, FINE_PX) for k in (0, 1))
        return np.asarray(cv2.remap(_let_through(layers), x, y, cv2.INTER_LINEAR, borderValue=1), np.float32)

    shade = soil_in_depth(east_m, north_m, far_m / np.float32(camera.lens.focal_px), orchard.look)
    air = np.array([enlarged(plane, camera, FINE_PX) for plane in _air(rays)]) if range_m.max() > 20 else None
    return Backdrop(far_m, shade, light_left(orchard.look.towards_sun, SUN_BLUR_M), light_left(UP, SKY_BLUR_M), air)


def haze(range_m: Plane) -> Plane:
    """The share of a pixel's light that comes from the air: none nearby, and all of it in the sky."""
    return np.asarray(np.square(range_m / np.float32(FARTHEST_M)), np.float32)


def _air(rays: Floats) -> Floats:
    """3 by H by W. Clouds are fixed to the direction, as things very far away are."""
    up = rays[..., 2].clip(0)
    cover = clouds(*(rays[..., k] / (up + 0.25) for k in (0, 1))) * np.minimum(6 * up, 1)
    clear = HORIZON + np.sqrt(up)[..., None] * (ZENITH - HORIZON)
    return np.asarray(clear + cover[..., None] * (CLOUD - clear)).transpose(2, 0, 1)


def _let_through(leaf_layers: Floats | Plane) -> Plane:
    return np.asarray(np.exp(-0.8 * cv2.GaussianBlur(leaf_layers, (0, 0), 1.5)), np.float32)


def ground_points(orchard: Orchard, camera: Camera, cell_px: int) -> tuple[Floats, Floats]:
    """Rays, and where they meet the ground, on a grid that starts one cell outside the picture."""
    xs, ys = ((np.arange(-1, n // cell_px + 2) + 0.5) * cell_px for n in (camera.lens.width, camera.lens.height))
    rays = camera.pixel_to_ray(np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2))
    ground_m = camera.position_m + rays * orchard.terrain.range_m(camera.position_m, rays)[:, None]
    return rays.reshape(len(ys), len(xs), 3), ground_m.reshape(len(ys), len(xs), 3)


def enlarged(coarse: Floats, camera: Camera, cell_px: int) -> Plane:
    fine = cv2.resize(coarse.astype(np.float32), None, fx=cell_px, fy=cell_px)
    return np.asarray(fine[cell_px : cell_px + camera.lens.height, cell_px : cell_px + camera.lens.width], np.float32)

"""One photo of the orchard: light on each pixel's part or soil, then a camera's blur and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.ground import soil
from uavpipe.simulate.look import Look
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.parts import UP, Parts, unit
from uavpipe.simulate.raster import Raster, rasterise, visible_fruit
from uavpipe.simulate.sprites import GLOSS, SIDE_PX, Shape, reliefs

Plane = NDArray[np.float32]

COARSE_PX = 16  # ground points are exact on a grid this wide, and interpolated between
FARTHEST_M = 200.0
BAND_ROWS = 48  # shaded at once, so that the arrays stay in the processor's cache
SUN_TINT = np.array([1.04, 1.0, 0.9], np.float32)
SKY_TINT = np.array([0.95, 1.0, 1.08], np.float32)
BLUR_PX = 0.85
NOISE_LEVELS = 2.2  # deviation, of 255


@dataclass(frozen=True, eq=False)
class Picture:
    image_rgb: NDArray[np.uint8]
    fruit_id: NDArray[np.int64]
    boxes: Boxes  # one for each id


def render(orchard: Orchard, camera: Camera, rng: np.random.Generator) -> Picture:
    """`rng` gives only the sensor's noise."""
    trees, cover = orchard.parts_near(camera)
    nothing = Parts.of(Shape.LEAF, rng, np.empty((0, 3)), np.empty((0, 3)), 0, 0)
    raster = rasterise(Parts.join([nothing, *trees, *cover]), camera)
    size = (camera.lens.width, camera.lens.height)
    ground_m = _ground_points(orchard, camera)
    ground_range_m = np.linalg.norm(ground_m - camera.position_m, axis=2)
    pixel_m = float(np.median(ground_range_m)) / camera.lens.focal_px
    east_m, north_m, far_m = (_enlarged(plane, size) for plane in (ground_m[..., 0], ground_m[..., 1], ground_range_m))
    soil_shade = soil(east_m, north_m, pixel_m, orchard.look)
    sun, sky = _tree_shadows(Parts.join([nothing, *trees]), orchard, camera, pixel_m)
    height_m = (raster.parts.centre_m @ (UP - orchard.gradient)).astype(np.float32)
    in_crown = np.append(height_m > 0.3, False)[raster.index]
    sun[in_crown] = sky[in_crown] = 1  # the light within a crown comes with its parts
    depth_m = np.where(raster.index < 0, far_m, np.append(raster.range_m, 0).astype(np.float32)[raster.index])
    _add_contact_shadows(sun, sky, depth_m, camera, orchard.look)

    table = _shading_table(raster, camera, orchard.look)
    image = np.empty((*raster.index.shape, 3), np.uint8)
    for top in range(0, len(image), BAND_ROWS):
        band = slice(top, top + BAND_ROWS)
        light = _soil_light(soil_shade[band], sun[band], sky[band], orchard)
        ys, xs = np.nonzero(raster.index[band] >= 0)
        columns = table.take(raster.index[band][ys, xs], axis=1)
        light[:, ys, xs] = _part_light(columns, xs, ys + top, sun[band][ys, xs], sky[band][ys, xs])
        # Bright parts roll off, as in a camera's tone curve, and the square root is its gamma.
        image[band] = cv2.merge(list(np.minimum(255 * np.sqrt(1.2 * light / (1 + 0.5 * light)), 255).astype(np.uint8)))
    noise = rng.standard_normal(raster.index.shape, np.float32) * NOISE_LEVELS
    grain = cv2.merge([np.rint(noise).astype(np.int8)] * 3)
    photo = cv2.add(cv2.GaussianBlur(image, (0, 0), BLUR_PX), grain, dtype=cv2.CV_8U)
    return Picture(np.asarray(photo, np.uint8), *visible_fruit(raster))


def _ground_points(orchard: Orchard, camera: Camera) -> Floats:
    """Where rays meet the ground, on a coarse grid that starts one cell outside the picture."""
    xs, ys = ((np.arange(-1, n // COARSE_PX + 2) + 0.5) * COARSE_PX for n in (camera.lens.width, camera.lens.height))
    rays = camera.pixel_to_ray(np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2))
    normal = UP - orchard.gradient
    above_m = camera.position_m @ normal
    range_m = above_m / np.maximum(-rays @ normal, above_m / FARTHEST_M)
    return np.asarray(camera.position_m + rays * range_m[:, None]).reshape(len(ys), len(xs), 3)


def _enlarged(coarse: Floats, size: tuple[int, int]) -> Plane:
    fine = cv2.resize(coarse.astype(np.float32), None, fx=COARSE_PX, fy=COARSE_PX)
    return np.asarray(fine[COARSE_PX : COARSE_PX + size[1], COARSE_PX : COARSE_PX + size[0]], np.float32)


def _tree_shadows(trees: Parts, orchard: Orchard, camera: Camera, pixel_m: float) -> tuple[Plane, Plane]:
    """The shares of sunlight and of skylight that reach the ground at each pixel."""
    width, height = camera.lens.width, camera.lens.height

    def light_left(points_m: Floats, blur_m: float) -> Plane:
        cell_px = max(blur_m / pixel_m / 1.5, 1)
        bins = max(round(height / cell_px), 1), max(round(width / cell_px), 1)
        x, y = np.nan_to_num(camera.world_to_pixel(points_m), nan=-1).T
        area_m2 = np.histogram2d(y, x, bins, [(0, height), (0, width)], weights=trees.area_m2)[0]
        layers = cv2.GaussianBlur(area_m2 * area_m2.size / (width * height * pixel_m**2), (0, 0), 1.5)
        return np.asarray(cv2.resize(np.exp(-0.8 * layers).astype(np.float32), (width, height)), np.float32)

    below_m = trees.centre_m - np.outer(trees.centre_m @ (UP - orchard.gradient), UP)
    return light_left(orchard.shadow_m(trees.centre_m), 0.013), 0.55 + 0.45 * light_left(below_m, 0.25)


def _add_contact_shadows(sun: Plane, sky: Plane, depth_m: Plane, camera: Camera, look: Look) -> None:
    """Darken what lies just behind its neighbours in the picture, above all on the side away from the sun."""
    px_per_m = camera.lens.focal_px / float(np.median(depth_m[::COARSE_PX, ::COARSE_PX]))
    window = 2 * round(0.02 * px_per_m) + 1
    behind_m = depth_m - cv2.blur(depth_m, (window, window))
    # Ground seen past the edge of a crown is far behind it, and gets no dark rim.
    near = (depth_m - cv2.erode(depth_m, np.ones((window, window), np.uint8))) < 0.55
    sky *= 1 - 0.6 * (behind_m / 0.06).clip(0, 1) * near
    right, down, _ = look.towards_sun @ camera.attitude.camera_to_world * 0.03 * px_per_m
    shift = np.array([[1, 0, -round(right)], [0, 1, -round(down)]], np.float32)
    gap_m = depth_m - cv2.warpAffine(depth_m, shift, depth_m.shape[::-1], None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
    shaded = ((gap_m > 0.008) & (gap_m < 0.14)).astype(np.float32)
    sun *= 1 - 0.85 * cv2.blur(shaded, (window // 12 * 2 + 1,) * 2)


def _linear(colour: Floats) -> Floats:
    return (colour / 255) ** 2


def _soil_light(shade: Plane, sun: Plane, sky: Plane, orchard: Orchard) -> Plane:
    """3 by H by W."""
    look = orchard.look
    colour = _linear(np.array(look.soil)).astype(np.float32)[:, None, None]
    direct = sun * shade * (look.sunlight * max(float(unit(UP - orchard.gradient) @ look.towards_sun), 0))
    diffuse = sky * (0.3 + 0.7 * shade) * look.skylight
    return np.asarray(colour * SUN_TINT[:, None, None] * direct + colour * SKY_TINT[:, None, None] * diffuse)


def _shading_table(raster: Raster, camera: Camera, look: Look) -> Plane:
    """All that a pixel needs to know of its part, one column a part, in the order that `_part_light` unpacks."""
    parts = raster.parts
    along, across = unit(parts.along_m), unit(parts.across_m)
    frame = np.stack([along, across, np.cross(along, across)])
    halfway = unit(unit(camera.position_m - parts.centre_m) + look.towards_sun)
    (a, b), (c, d) = raster.axes_xy.transpose(1, 2, 0)
    determinant = a * d - b * c
    pixel_to_sprite = np.array([d, -c, -b, a]) / np.where(np.abs(determinant) < 1e-6, 1e-6, determinant)
    rows = [
        raster.centre_xy.T - 0.5,
        pixel_to_sprite * SIDE_PX / 2,
        [parts.sprite, parts.sun * look.sunlight, parts.sky * look.skylight, GLOSS[parts.shape]],
        frame @ look.towards_sun,
        (frame * halfway).sum(axis=2),
        frame @ UP,
        _linear(parts.colour).T,
        _linear(parts.second_colour).T,
    ]
    return np.vstack(rows).astype(np.float32)


def _part_light(columns: Plane, xs: NDArray[np.intp], ys: NDArray[np.intp], sun: Plane, sky: Plane) -> Plane:
    """3 by N: the light from N pixels, given each one's column of the shading table."""
    x, y, u_x, u_y, v_x, v_y, sprite, part_sun, part_sky, gloss = columns[:10]
    to_sun, halfway, up, colour, second_colour = columns[10:].reshape(5, 3, -1)
    dx, dy = xs.astype(np.float32) - x, ys.astype(np.float32) - y
    u, v = (
        (per_x * dx + per_y * dy + SIDE_PX / 2).clip(0, SIDE_PX - 1).astype(np.int32)
        for per_x, per_y in ((u_x, u_y), (v_x, v_y))
    )
    relief = reliefs().reshape(5, -1).take((sprite.astype(np.int32) * SIDE_PX + v) * SIDE_PX + u, axis=1)
    normal, brightness, second = relief[:3], relief[3], relief[4].clip(0, 1)
    sun, sky = sun * part_sun, sky * part_sky
    direct = sun * (0.08 + 0.92 * np.maximum((normal * to_sun).sum(axis=0), 0))
    diffuse = sky * (0.62 + 0.38 * (normal * up).sum(axis=0))
    mirror = (normal * halfway).sum(axis=0) - 1
    shine = gloss * (sun * np.exp(70 * mirror) + 0.16 * sky * np.exp(7 * mirror)) * brightness
    albedo = (colour + second * (second_colour - colour)) * brightness
    light = albedo * (SUN_TINT[:, None] * direct + SKY_TINT[:, None] * diffuse) + SKY_TINT[:, None] * shine
    return np.asarray(np.maximum(light, 0), np.float32)

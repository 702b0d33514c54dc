"""One photo of the orchard: light on each pixel's part or soil, then a camera's blur and noise."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.backdrop import COARSE_PX, Backdrop, backdrop_below, backdrop_in_depth, haze
from uavpipe.simulate.ground import Plane
from uavpipe.simulate.look import Look
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.parts import UP, Parts, unit
from uavpipe.simulate.raster import Raster, Sightings, rasterise, visible_fruit
from uavpipe.simulate.sprites import GLOSS, SIDE_PX, Shape, reliefs

BAND_ROWS = 48  # shaded at once, so that the arrays stay in the processor's cache
SUN_TINT = np.array([1.04, 1.0, 0.9], np.float32)
SKY_TINT = np.array([0.95, 1.0, 1.08], np.float32)
BEHIND_GROUND_M = 0.3  # a part that lies on the ground reaches less far behind it than this
SHADE_EXPOSURE = ((-40, 25), (1.0, 4.0))  # gain by pitch in degrees: from below, a camera exposes for the shade
BLUR_PX = 0.85
NOISE_LEVELS = 2.2  # deviation, of 255

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Picture:
    image_rgb: NDArray[np.uint8]
    seen: Sightings
    foliage_xy: Floats  # N by 2: the middles of the leaves in view


def render(orchard: Orchard, camera: Camera, rng: np.random.Generator, gust: float = 0) -> Picture:
    """`rng` gives only the sensor's noise, and `gust` the state of the wind."""
    trees, cover = orchard.parts_near(camera, gust)
    raster = rasterise(Parts.join([Parts.none(), *trees, *cover]), camera)
    in_depth = orchard.scene.riser_m > 0 or orchard.scene.pattern == "closeups"
    backdrop = (backdrop_in_depth if in_depth else backdrop_below)(orchard, camera, Parts.join([Parts.none(), *trees]))
    part_range_m = np.append(raster.range_m, 0).astype(np.float32)[raster.index]
    if orchard.scene.riser_m:
        raster.index[part_range_m > backdrop.range_m + BEHIND_GROUND_M] = -1
    sun, sky = backdrop.sun, 0.55 + 0.45 * backdrop.sky
    height_m = orchard.terrain.above_m(raster.parts.centre_m).astype(np.float32)
    in_crown = np.append(height_m > 0.3, False)[raster.index]
    sun[in_crown] = sky[in_crown] = 1  # the light within a crown comes with its parts
    depth_m = np.where(raster.index < 0, backdrop.range_m, part_range_m)
    sampled_m = depth_m[::COARSE_PX, ::COARSE_PX]
    subject_m = float(np.quantile(sampled_m, 0.15) if in_depth else np.median(sampled_m))
    add_contact_shadows(sun, sky, depth_m, camera.lens.focal_px / subject_m, camera, orchard.look)

    exposure = float(np.interp(camera.attitude.pitch_deg, *SHADE_EXPOSURE)) if in_depth else 1
    image = lit_image(orchard, camera, raster, replace(backdrop, range_m=depth_m, sun=sun, sky=sky), exposure)
    return developed(image, raster, sensor_grain(raster.index.shape, rng))


def lit_image(orchard: Orchard, camera: Camera, raster: Raster, backdrop: Backdrop, exposure: float = 1) -> Pixels:
    """The parts and the soil as a perfect camera would show them. The backdrop's light and range hold for both."""
    table, sun, sky = shading_table(raster, camera, orchard.look), backdrop.sun, backdrop.sky
    image = np.empty((*raster.index.shape, 3), np.uint8)
    for top in range(0, len(image), BAND_ROWS):
        band = slice(top, top + BAND_ROWS)
        light = _soil_light(backdrop.soil[band], sun[band], sky[band], orchard)
        ys, xs = np.nonzero(raster.index[band] >= 0)
        columns = table.take(raster.index[band][ys, xs], axis=1)
        light[:, ys, xs] = part_light(columns, xs, ys + top, sun[band][ys, xs], sky[band][ys, xs])
        light *= exposure
        if backdrop.air is not None:
            light += haze(backdrop.range_m[band]) * (backdrop.air[:, band] - light)
        image[band] = cv2.merge(list(toned(light)))
    return image


def toned(light: Plane) -> Pixels:
    """Bright parts roll off, as in a camera's tone curve, and the square root is its gamma."""
    return np.asarray(np.minimum(255 * np.sqrt(1.2 * light / (1 + 0.5 * light)), 255), np.uint8)


def sensor_grain(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.int8]:
    """H by W by 3."""
    noise = rng.standard_normal(shape, np.float32) * NOISE_LEVELS
    return np.asarray(cv2.merge([np.rint(noise).astype(np.int8)] * 3), np.int8)


def developed(image: Pixels, raster: Raster, grain: NDArray[np.int8]) -> Picture:
    """With a camera's blur and noise, and with what it shows."""
    photo = cv2.add(cv2.GaussianBlur(image, (0, 0), BLUR_PX), grain, dtype=cv2.CV_8U)
    foliage_xy = raster.centre_xy[raster.parts.shape == Shape.LEAF]
    return Picture(np.asarray(photo, np.uint8), visible_fruit(raster), foliage_xy)


def add_contact_shadows(sun: Plane, sky: Plane, depth_m: Plane, px_per_m: float, camera: Camera, look: Look) -> None:
    """Darken what lies just behind its neighbours in the picture, above all on the side away from the sun."""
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
    direct = sun * shade * (look.sunlight * max(float(unit(UP - orchard.terrain.gradient) @ look.towards_sun), 0))
    diffuse = sky * (0.3 + 0.7 * shade) * look.skylight
    return np.asarray(colour * SUN_TINT[:, None, None] * direct + colour * SKY_TINT[:, None, None] * diffuse)


def shading_table(raster: Raster, camera: Camera, look: Look) -> Plane:
    """All that a pixel needs to know of its part, one column a part, in the order that `part_light` unpacks."""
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


def part_light(columns: Plane, xs: NDArray[np.intp], ys: NDArray[np.intp], sun: Plane, sky: Plane) -> Plane:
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

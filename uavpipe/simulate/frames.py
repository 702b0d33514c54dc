"""Frames of a video, at a fraction of a photo's cost.

What lies flat on the ground looks the same from everywhere, so it is rendered once for many frames, as a wide picture
that each frame resamples. Whatever stands above it is projected, hidden and lit anew in each frame.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.simulate.backdrop import COARSE_PX, backdrop_in_depth, enlarged, ground_points
from uavpipe.simulate.orchard import TYPICAL_HEIGHT_M, Orchard
from uavpipe.simulate.parts import Parts
from uavpipe.simulate.raster import Raster, rasterise
from uavpipe.simulate.render import (
    Picture,
    Pixels,
    add_contact_shadows,
    developed,
    lit_image,
    part_light,
    sensor_grain,
    shading_table,
    toned,
)

FLAT_M = 0.001  # parts whose middles are no higher than this lie on the ground
GRID_PX = 2 * COARSE_PX  # ground points are exact on a grid this wide; a plane bends little between
SHADOW_PX = 2  # contact shadows are found for blocks this wide
BATCH_PX = 20_000  # shaded at once, so that the arrays stay in the processor's cache
SPARE_GRAIN_PX = 256  # each frame takes its noise from another place in one larger sheet


@dataclass(frozen=True, eq=False)
class Stretch:
    """What the frames over some metres of a sloping plane share."""

    camera: Camera  # sees all the ground that they see
    ground_rgb: Pixels  # its picture of the soil, and of what lies flat, in the trees' shade
    standing: Parts  # weeds and fallen fruit, in that shade
    grain: NDArray[np.int8]


def prepare(orchard: Orchard, cameras: list[Camera], rng: np.random.Generator) -> Stretch:
    wide, lens = _wide_camera(orchard, cameras), cameras[0].lens
    trees, plots = orchard.parts_near(wide)
    cover = Parts.join([Parts.none(), *plots])
    backdrop = backdrop_in_depth(orchard, wide, Parts.join([Parts.none(), *trees]))
    backdrop = replace(backdrop, sky=0.55 + 0.45 * backdrop.sky)
    flat = orchard.terrain.above_m(cover.centre_m) <= FLAT_M
    xy = wide.world_to_pixel(cover.centre_m)
    stands = ~flat & ((xy >= 0) & (xy < (wide.lens.width, wide.lens.height))).all(axis=1)
    xs, ys = xy[stands].astype(int).T
    return Stretch(
        wide,
        lit_image(orchard, wide, rasterise(cover[flat], wide), backdrop),
        replace(cover[stands], sun=backdrop.sun[ys, xs].astype(float), sky=backdrop.sky[ys, xs].astype(float)),
        sensor_grain((lens.height + SPARE_GRAIN_PX, lens.width + SPARE_GRAIN_PX), rng),
    )


def render_frame(orchard: Orchard, stretch: Stretch, camera: Camera, rng: np.random.Generator, gust: float) -> Picture:
    """As `render`, for one of the cameras that the stretch was prepared for."""
    raster = rasterise(Parts.join([stretch.standing, *orchard.parts_near(camera, gust)[0]]), camera)
    _, ground_m = ground_points(orchard, camera, GRID_PX)
    # OpenCV counts from the middle of the first pixel.
    source_xy = stretch.camera.world_to_pixel(ground_m.reshape(-1, 3)).reshape(*ground_m.shape[:2], 2) - 0.5
    xs, ys = (enlarged(source_xy[..., k], camera, GRID_PX) for k in (0, 1))
    image = np.asarray(cv2.remap(stretch.ground_rgb, xs, ys, cv2.INTER_LINEAR), np.uint8)
    _paint_parts(image, raster, camera, orchard)
    top, left = rng.integers(SPARE_GRAIN_PX, size=2)
    return developed(image, raster, stretch.grain[top : top + camera.lens.height, left : left + camera.lens.width])


def _wide_camera(orchard: Orchard, cameras: list[Camera]) -> Camera:
    """A pinhole in the midst of the cameras, with their scale and a picture just large enough."""
    lens = cameras[0].lens
    middle_m = np.mean([camera.position_m for camera in cameras], axis=0)
    pinhole = Camera(Lens(1, 1, lens.focal_px, (0, 0)), middle_m, Attitude(orchard.scene.heading_deg, -90))
    corners_xy = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (lens.width, lens.height)
    seen_xy = []
    for camera in cameras:
        rays = camera.pixel_to_ray(corners_xy)
        ground_m = camera.position_m + rays * orchard.terrain.range_m(camera.position_m, rays)[:, None]
        seen_xy.append(pinhole.world_to_pixel(ground_m))
    first_xy, last_xy = np.min(seen_xy, axis=(0, 1)) - GRID_PX, np.max(seen_xy, axis=(0, 1)) + GRID_PX
    width, height = np.ceil(last_xy - first_xy).astype(int).tolist()
    return replace(pinhole, lens=Lens(width, height, lens.focal_px, (-first_xy[0], -first_xy[1])))


def _paint_parts(image: Pixels, raster: Raster, camera: Camera, orchard: Orchard) -> None:
    # The ground counts as far behind everything, so it shades nothing. One range for all frames keeps shadows still.
    ground_m = 2 * (orchard.scene.height_m + TYPICAL_HEIGHT_M)
    depth_m = np.append(raster.range_m, ground_m).astype(np.float32).take(raster.index[::SHADOW_PX, ::SHADOW_PX])
    sun, sky = np.ones((2, *depth_m.shape), np.float32)
    px_per_m = camera.lens.focal_px / SHADOW_PX / (orchard.scene.height_m + TYPICAL_HEIGHT_M / 2)
    add_contact_shadows(sun, sky, depth_m, px_per_m, camera, orchard.look)
    table = shading_table(raster, camera, orchard.look)
    covered, channels = np.flatnonzero(raster.index >= 0), image.reshape(-1, 3).T
    for start in range(0, len(covered), BATCH_PX):
        pixels = covered[start : start + BATCH_PX]
        ys = pixels // camera.lens.width
        xs = pixels - ys * camera.lens.width
        blocks = ys // SHADOW_PX * depth_m.shape[1] + xs // SHADOW_PX
        # Neighbours mostly show the same part, and repeating its column is quicker than looking it up for each.
        rows = raster.index.take(pixels)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        columns = table.take(rows[firsts], axis=1).repeat(np.diff(firsts, append=len(rows)), axis=1)
        for channel, levels in zip(
            channels, toned(part_light(columns, xs, ys, sun.take(blocks), sky.take(blocks))), strict=True
        ):
            channel[pixels] = levels

"""Where the drone really is for each photo."""

import math

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera, Floats, Lens
from uavpipe.simulate.orchard import TYPICAL_HEIGHT_M, Orchard
from uavpipe.simulate.parts import UP
from uavpipe.simulate.scene import Scene

MAX_PHOTOS = 10_000  # hours of rendering, and 20 GB at full size
MAX_VIEW_M2 = 1500  # every leaf in view is in memory at once: a few gigabytes at this area
FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
DISTORTION = (-0.062, 0.031, 0.0004, -0.0003, -0.006)  # a mild barrel
CENTRE_OFFSET = (0.0034, -0.0021)  # of the principal point, as shares of the width
FRUIT_BELOW_TOP_M = 0.6  # the level that overlap is planned for, and that tilted photos aim at
FORWARD_OVERLAP, SIDE_OVERLAP = 0.7, 0.6
OBLIQUE_PITCH_DEG = -55
HOVER_M = 0.05  # deviation from the planned place
GIMBAL_WOBBLE_DEG = (1.5, 0.3, 0.2)  # deviation from the planned yaw, pitch and roll

Waypoint = tuple[Floats, float, float]  # the ground below the camera, yaw and pitch


def fly(orchard: Orchard, rng: np.random.Generator) -> list[Camera]:
    """The cameras in the order of the photos. The drone follows the terrain. Raises InputError past a limit."""
    lens = _lens(orchard.scene)
    waypoints = _passes(orchard, lens) if orchard.scene.pattern == "grid" else _stops(orchard)
    above_m = UP * (TYPICAL_HEIGHT_M + orchard.scene.height_m)
    cameras = [
        Camera(lens, rng.normal(ground_m + above_m, HOVER_M), Attitude(*rng.normal((yaw, pitch, 0), GIMBAL_WOBBLE_DEG)))
        for ground_m, yaw, pitch in waypoints
    ]
    plots = max(len(orchard.plots_in_view(camera)) for camera in cameras[:: len(cameras) // 25 + 1])
    if (widest_m2 := round(plots * orchard.scene.spacing_m**2)) > MAX_VIEW_M2:
        raise InputError(
            f"one photo would show {widest_m2:,} square metres of orchard, over the limit of {MAX_VIEW_M2:,}; "
            "fly lower, or choose a longer lens or fewer trees"
        )
    return cameras


def _lens(scene: Scene) -> Lens:
    width, height = scene.width_px, scene.width_px * 3 // 4
    focal_px = scene.focal_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(width, height)
    centre_xy = (width / 2 + CENTRE_OFFSET[0] * width, height / 2 + CENTRE_OFFSET[1] * width)
    return Lens(width, height, focal_px, centre_xy, DISTORTION)


def _stops(orchard: Orchard) -> list[Waypoint]:
    """Tree by tree, up one row and down the next, with the long side of the photo along the row."""
    scene = orchard.scene
    aside_m = orchard.across_rows * (scene.height_m + FRUIT_BELOW_TOP_M) / math.tan(math.radians(-OBLIQUE_PITCH_DEG))
    aside_m += UP * (aside_m @ orchard.gradient)
    waypoints: list[Waypoint] = []
    for row in range(scene.rows):
        feet_m = [orchard.tree((row, place)).foot_m for place in range(scene.trees_per_row)]
        if scene.pattern == "stations":
            way = (-1) ** row
            waypoints += [(foot_m, scene.heading_deg - 90 * way, -90) for foot_m in feet_m[::way]]
        else:
            for way in (1, -1):
                yaw_deg = scene.heading_deg - 90 * way
                waypoints += [(foot_m - way * aside_m, yaw_deg, OBLIQUE_PITCH_DEG) for foot_m in feet_m[::way]]
    return waypoints


def _passes(orchard: Orchard, lens: Lens) -> list[Waypoint]:
    """To and fro along the rows, nose first, out to beyond the outer trunks."""
    scene = orchard.scene
    plots_per_px = (scene.height_m + FRUIT_BELOW_TOP_M) / lens.focal_px / scene.spacing_m

    def steps(trees: int, step: float) -> Floats:
        return np.linspace(-0.25, trees - 0.75, math.ceil((trees - 0.5) / step) + 1)

    rows = steps(scene.rows, lens.width * plots_per_px * (1 - SIDE_OVERLAP))
    places = steps(scene.trees_per_row, lens.height * plots_per_px * (1 - FORWARD_OVERLAP))
    if (count := len(rows) * len(places)) > MAX_PHOTOS:
        raise InputError(
            f"this grid needs {count:,} photos, over the limit of {MAX_PHOTOS:,}; "
            "fly higher, or choose a wider lens or fewer trees"
        )
    return [
        (orchard.ground_m(row, place), scene.heading_deg + 180 * (number % 2), -90)
        for number, row in enumerate(rows)
        for place in places[:: (-1) ** number]
    ]

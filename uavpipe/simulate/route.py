"""Where the drone really is for each photo."""

import math
from itertools import product

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera, Floats, Lens
from uavpipe.simulate.closeups import circle
from uavpipe.simulate.orchard import TYPICAL_HEIGHT_M, Orchard
from uavpipe.simulate.parts import UP
from uavpipe.simulate.scene import Scene

MAX_PHOTOS = 10_000  # hours of rendering, and 20 GB at full size
MAX_VIEW_M2 = 1500  # every leaf in view is in memory at once: a few gigabytes at this area
DISTORTION = (-0.062, 0.031, 0.0004, -0.0003, -0.006)  # a mild barrel
CENTRE_OFFSET = (0.0034, -0.0021)  # of the principal point, as shares of the width
FRUIT_BELOW_TOP_M = 0.6  # the level that overlap is planned for, and that tilted photos aim at
OBLIQUE_PITCH_DEG = -55
HOVER_M = 0.05  # deviation from the planned place
GIMBAL_WOBBLE_DEG = (1.5, 0.3, 0.2)  # deviation from the planned yaw, pitch and roll

Waypoint = tuple[Floats, float, float]  # position, yaw and pitch


def fly(orchard: Orchard, rng: np.random.Generator) -> list[Camera]:
    """The cameras in the order of the photos. The drone follows the terrain. Raises InputError past a limit."""
    scene, lens = orchard.scene, true_lens(orchard.scene)
    if scene.pattern == "closeups":
        waypoints = [stop for plot in orchard.flown for stop in circle(orchard, plot, rng)]
    else:
        downward = dict.fromkeys(("grid", "line", "high"), _downward_passes)
        plan = (downward | {"passes": _tilted_passes}).get(scene.pattern)
        above_m = UP * (TYPICAL_HEIGHT_M + scene.height_m)
        on_ground = plan(orchard, lens) if plan else _stops(orchard)
        waypoints = [(ground_m + above_m, yaw, pitch) for ground_m, yaw, pitch in on_ground]
    cameras = [
        Camera(lens, rng.normal(position_m, HOVER_M), Attitude(*rng.normal((yaw, pitch, 0), GIMBAL_WOBBLE_DEG)))
        for position_m, yaw, pitch in waypoints
    ]
    check_views(orchard, cameras)
    return cameras


def check_views(orchard: Orchard, cameras: list[Camera]) -> None:
    """Raises InputError if a picture would show more than fits in memory."""
    scene = orchard.scene
    plots = max(len(orchard.plots_in_view(camera)) for camera in cameras[:: len(cameras) // 25 + 1])
    limit_m2 = round(MAX_VIEW_M2 * orchard.coarseness**2)
    if (widest_m2 := round(plots * scene.spacing_m * scene.plot_length_m)) > limit_m2:
        raise InputError(
            f"one photo would show {widest_m2:,} square metres of orchard, over the limit of {limit_m2:,}; "
            "fly lower, or choose a longer lens, fewer trees or --pattern high"
        )


def true_lens(scene: Scene) -> Lens:
    width, height = scene.size_px
    centre_xy = (width / 2 + CENTRE_OFFSET[0] * width, height / 2 + CENTRE_OFFSET[1] * width)
    return Lens(width, height, scene.focal_px, centre_xy, DISTORTION)


def _stops(orchard: Orchard) -> list[Waypoint]:
    """Tree by tree, up one row and down the next, with the long side of the photo along the row."""
    scene = orchard.scene
    aside_m = _aside_m(orchard)
    aside_m += UP * (aside_m @ orchard.terrain.gradient)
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


def _aside_m(orchard: Orchard) -> Floats:
    """Level, to the left of a row: from where a tilted photo aims at its fruit."""
    drop_m = orchard.scene.height_m + FRUIT_BELOW_TOP_M
    return np.asarray(orchard.terrain.across_rows * drop_m / math.tan(math.radians(-OBLIQUE_PITCH_DEG)))


def _downward_passes(orchard: Orchard, lens: Lens) -> list[Waypoint]:
    """To and fro along the rows, nose first."""
    scene = orchard.scene
    pixel_m = (scene.height_m + FRUIT_BELOW_TOP_M) / lens.focal_px
    rows = _steps(scene.rows, lens.width * pixel_m / scene.spacing_m * (1 - scene.side_overlap))
    if scene.pattern == "line":
        rows = np.array([orchard.flown[0][0]])
    places = _places(scene, lens.height * pixel_m, len(rows))
    return [
        (orchard.terrain.course_m(row, place), scene.heading_deg + 180 * (number % 2), -90)
        for number, row in enumerate(rows)
        for place in places[:: (-1) ** number]
    ]


def _tilted_passes(orchard: Orchard, lens: Lens) -> list[Waypoint]:
    """Sideways up one side of each row and down the other, facing it. On the uphill side the drone climbs."""
    scene, aside_m = orchard.scene, _aside_m(orchard)
    drop_m, out_m = scene.height_m + FRUIT_BELOW_TOP_M, float(np.linalg.norm(aside_m))
    places = _places(scene, lens.width * math.hypot(drop_m, out_m) / lens.focal_px, 2 * scene.rows)
    waypoints: list[Waypoint] = []
    for row, way in product(range(scene.rows), (1, -1)):
        climb_m = max(float(-way * aside_m @ orchard.terrain.gradient), 0)
        angles_deg = scene.heading_deg - 90 * way, -math.degrees(math.atan2(drop_m + climb_m, out_m))
        offset_m = climb_m * UP - way * aside_m
        waypoints += [(orchard.terrain.course_m(row, place) + offset_m, *angles_deg) for place in places[::way]]
    return waypoints


def _places(scene: Scene, footprint_m: float, passes: int) -> Floats:
    """Where along a pass the photos are taken, in plots."""
    places = _steps(scene.trees_per_row, footprint_m / scene.plot_length_m * (1 - scene.overlap))
    if (count := passes * len(places)) > MAX_PHOTOS:
        raise InputError(
            f"this flight needs {count:,} photos, over the limit of {MAX_PHOTOS:,}; "
            "fly higher, or choose a wider lens, less overlap or fewer trees"
        )
    return places


def _steps(trees: int, step: float) -> Floats:
    """At most `step` plots apart, out to beyond the outer trunks."""
    return np.linspace(-0.25, trees - 0.75, math.ceil((trees - 0.5) / step) + 1)

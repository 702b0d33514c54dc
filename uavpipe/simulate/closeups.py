"""A pilot circling one tree by hand."""

import numpy as np

from uavpipe.flight.camera import Attitude, Floats
from uavpipe.simulate.orchard import Orchard, Plot, tree_parts
from uavpipe.simulate.parts import UP
from uavpipe.simulate.tree import Tree

FROM_FOLIAGE_M = (1.5, 2.0)
ELEVATION_DEG = (-25.0, 68.0)  # of the camera, seen from the middle of the crown
SWOOPS = 1.5  # from high to low and back, in one lap
MAX_PITCH_DEG = 30.0  # as far up as a gimbal turns
CLEARANCE_M = 0.4  # from the ground and from other crowns
AIM_M = 0.15  # deviation of the point aimed at
LOW_AIM_M = 0.45  # from below, a pilot aims this much higher, to keep the treetop in the picture


def circle(orchard: Orchard, plot: Plot, rng: np.random.Generator) -> list[tuple[Floats, float, float]]:
    """The position, yaw and pitch of each photo of one lap."""
    count, tree = orchard.scene.photos_per_tree, orchard.tree(plot)
    others = [orchard.tree(other) for other in orchard.planted if 0 < np.abs(np.subtract(other, plot)).max() <= 2]
    middle_m = tree.foot_m + (tree.height_m - 0.85 * tree.radius_m) * UP
    foliage_m = tree_parts(orchard, plot).centre_m - middle_m
    lap = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) / count
    bearings_deg = rng.uniform(0, 360) + rng.choice([-360, 360]) * lap
    elevations_deg = np.interp(np.cos(2 * np.pi * SWOOPS * lap), (-1, 1), ELEVATION_DEG) + rng.normal(0, 4, count)
    stops = []
    for bearing_deg, lowest_deg in zip(bearings_deg, elevations_deg, strict=True):
        gap_m = rng.uniform(*FROM_FOLIAGE_M)
        for elevation_deg in np.arange(lowest_deg, 90, 3):  # climbs until the way is clear
            outward = Attitude(bearing_deg, elevation_deg).camera_to_world[:, 2]
            position_m = middle_m + outward * ((foliage_m @ outward).max() + gap_m)
            if _is_clear(position_m - np.outer([0, 0.4, 0.8], outward), orchard, others):
                break
        aim_m = rng.normal(middle_m + LOW_AIM_M * UP * np.clip(elevation_deg / ELEVATION_DEG[0], 0, 1), AIM_M)
        east, north, up = aim_m - position_m
        yaw_deg, pitch_deg = np.degrees([np.arctan2(east, north), np.arctan2(up, np.hypot(east, north))])
        stops.append((position_m, yaw_deg, min(pitch_deg, MAX_PITCH_DEG)))
    return stops


def _is_clear(points_m: Floats, orchard: Orchard, trees: list[Tree]) -> bool:
    def touches(tree: Tree) -> bool:
        east, north, up = (points_m - tree.foot_m).T
        return bool(((np.hypot(east, north) < tree.radius_m + CLEARANCE_M) & (up < tree.height_m + CLEARANCE_M)).any())

    return bool(orchard.terrain.above_m(points_m).min() > CLEARANCE_M) and not any(map(touches, trees))

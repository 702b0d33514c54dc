"""The orchard as a grid of square plots, each made on demand from the seed, so that memory follows the view.

The world frame is (east, north, up) in metres from the first plot's middle, with true north.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress, product

import numpy as np
from numpy.typing import NDArray
from pyproj import Geod

from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.ground import cover
from uavpipe.simulate.look import Look
from uavpipe.simulate.parts import UP, Parts
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.tree import Tree, grow

Plot = tuple[int, int]  # row, and place in the row

HEADLAND_PLOTS = 2  # of weeds and stones round the trees; bare soil lies beyond
CROWN_RADIUS_M = (0.68, 0.98)
TYPICAL_HEIGHT_M = 2.0
TAKE_OFF_ALTITUDE_M = 142.0  # of the world frame's origin, above the ellipsoid
IDS_PER_TREE = 10_000  # more than the fruit of any tree


@dataclass(frozen=True)
class Orchard:
    scene: Scene
    look: Look = field(default_factory=Look)

    @property
    def planted(self) -> list[Plot]:
        return list(product(range(self.scene.rows), range(self.scene.trees_per_row)))

    @property
    def along_row(self) -> Floats:
        heading = np.radians(self.scene.heading_deg)
        return np.array([np.sin(heading), np.cos(heading), 0])

    @property
    def across_rows(self) -> Floats:
        """Level, to the left of `along_row`. The ground rises this way."""
        return np.cross(UP, self.along_row)

    @property
    def gradient(self) -> Floats:
        """The ground's height at a point is `point @ gradient`."""
        return np.asarray(self.across_rows * np.tan(np.radians(self.scene.slope_deg)))

    def ground_m(self, row: float, place: float) -> Floats:
        level_m = self.scene.spacing_m * (row * self.across_rows + place * self.along_row)
        return np.asarray(level_m + UP * (level_m @ self.gradient))

    def lon_lat_altitude(self, points_m: Floats) -> Floats:
        """N by 3 points in the world frame to N by 3 in WGS 84."""
        east, north, up = points_m.T
        origin = np.full(len(points_m), self.scene.lon), np.full(len(points_m), self.scene.lat)
        lon, lat, _ = Geod(ellps="WGS84").fwd(*origin, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
        return np.column_stack([lon, lat, up + TAKE_OFF_ALTITUDE_M])

    def tree(self, plot: Plot) -> Tree:
        rng = self.rng(plot, 0)
        radius_m = rng.uniform(*CROWN_RADIUS_M)
        size = radius_m / np.mean(CROWN_RADIUS_M)
        return Tree(
            foot_m=self.ground_m(*(plot + rng.uniform(-0.1, 0.1, 2) / self.scene.spacing_m)),
            radius_m=radius_m,
            height_m=TYPICAL_HEIGHT_M * size**0.7 * rng.uniform(0.94, 1.06),
            fruit=round(self.scene.fruit_load * size**2 * rng.uniform(0.6, 1.4)),
            fruit_mm=self.scene.fruit_mm * rng.uniform(0.94, 1.06),
        )

    def rng(self, plot: Plot, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.scene.seed, plot[0] + HEADLAND_PLOTS, plot[1] + HEADLAND_PLOTS, purpose])

    def plots_in_view(self, camera: Camera) -> list[Plot]:
        """The plots, with or without a tree, whose ground the camera may see."""
        rows, places = (range(-HEADLAND_PLOTS, n + HEADLAND_PLOTS) for n in (self.scene.rows, self.scene.trees_per_row))
        plots = list(product(rows, places))
        middles_m = np.array([self.ground_m(*plot) for plot in plots])
        return list(compress(plots, _in_view(camera, middles_m, 0.75 * self.scene.spacing_m + 0.5)))

    def parts_near(self, camera: Camera) -> tuple[list[Parts], list[Parts]]:
        """The trees that the camera may see, or see the shadow of, and the ground cover that it may see."""
        crowns_m = np.array([self.ground_m(*plot) for plot in self.planted]) + 0.7 * TYPICAL_HEIGHT_M * UP
        reach_m = CROWN_RADIUS_M[1] + 0.6
        wooded = _in_view(camera, crowns_m, reach_m) | _in_view(camera, self.shadow_m(crowns_m), reach_m)
        return (
            [tree_parts(self, plot) for plot in compress(self.planted, wooded)],
            [_cover_parts(self, plot) for plot in self.plots_in_view(camera)],
        )

    def shadow_m(self, points_m: Floats) -> Floats:
        """Where the shadows of N by 3 points fall on the ground."""
        normal, sun = UP - self.gradient, self.look.towards_sun
        return np.asarray(points_m - np.outer(points_m @ normal / (sun @ normal), sun))


@lru_cache(maxsize=32)
def tree_parts(orchard: Orchard, plot: Plot) -> Parts:
    """A tree, with fruit ids that are unique in the orchard."""
    parts = grow(orchard.tree(plot), orchard.look, orchard.rng(plot, 1))
    first_id = (plot[0] * orchard.scene.trees_per_row + plot[1] + 1) * IDS_PER_TREE
    return replace(parts, fruit_id=np.where(parts.fruit_id > 0, first_id + parts.fruit_id, 0))


@lru_cache(maxsize=64)
def _cover_parts(orchard: Orchard, plot: Plot) -> Parts:
    level = cover(orchard.scene.spacing_m, orchard.scene.weeds, orchard.look, orchard.rng(plot, 2))
    axes = np.array([orchard.along_row, orchard.across_rows + UP * (orchard.across_rows @ orchard.gradient), UP])
    centre_m = orchard.ground_m(*plot) + level.centre_m @ axes
    return replace(level, centre_m=centre_m, along_m=level.along_m @ axes, across_m=level.across_m @ axes)


def _in_view(camera: Camera, centres_m: Floats, radius_m: float) -> NDArray[np.bool_]:
    """Which balls reach inside all four sides of the camera's view."""
    width, height = camera.lens.width, camera.lens.height
    corners = camera.pixel_to_ray(np.array([[0.0, 0], [width, 0], [width, height], [0, height]]))
    inward = np.cross(corners, np.roll(corners, -1, axis=0))
    inside_m = (centres_m - camera.position_m) @ inward.T / np.linalg.norm(inward, axis=1)
    return np.asarray((inside_m > -radius_m).all(axis=1))

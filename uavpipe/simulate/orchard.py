"""The orchard as a grid of plots, each made on demand from the seed, so that memory follows the view.

The world frame is (east, north, up) in metres from the first plot's middle, with true north.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyproj import Geod

from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.ground import cover, thicket, windfalls
from uavpipe.simulate.look import Look
from uavpipe.simulate.parts import UP, Parts
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.sprites import Shape
from uavpipe.simulate.terrain import HEADLAND_PLOTS, RISER, Slope, Terraces
from uavpipe.simulate.tree import LOBES, Tree, branches, fruit_parts, grow

Plot = tuple[int, int]  # row, and place in the row

CROWN_RADIUS_M = (0.68, 0.98)
YOUNG_SIZE = (0.4, 0.65)  # of a grown tree's width: crowns of 0.6 to 1.3 m, on trees 0.9 to 1.7 m tall
TYPICAL_HEIGHT_M = 2.0
TAKE_OFF_ALTITUDE_M = 142.0  # of the world frame's origin, above the ellipsoid
IDS_PER_TREE = 10_000  # more than the fruit of any tree
FIRST_FALLEN_ID = 9000  # among a tree's ids
FALLEN_REACH = 1.35  # in crown radii: fruit bounces and rolls
SWAY = np.array([0.65, 0.65, 0.39])  # a branch moves less up and down than sideways; the squares add up to 1
GUST_SHARE = 0.3  # of the variance of a branch's sway, which it shares with the rest of its tree
# From high up, one larger leaf stands for several, so that hundreds of trees fit in memory and in time.
HIGH_LEAF_PX, LEAST_COARSENESS = 3.0, 2.0
COVER_COARSENESS = 1.5  # as a multiple of the leaves': most of what lies on the ground is smaller than a leaf
SAMPLE_VIEW_M = 9.0  # the close-ups of a sample show this much of the orchard, so that it may be a large one
MOST_PLOTS = (30 + 2 * HEADLAND_PLOTS) ** 2


class Sampled(NamedTuple):
    """A row of the table `Scene.sample`."""

    plot: Plot
    tree_id: str
    harvested: bool


@dataclass(frozen=True)
class Orchard:
    scene: Scene
    look: Look = field(default_factory=Look)
    sample: tuple[Sampled, ...] = ()

    @cached_property
    def planted(self) -> list[Plot]:
        """Never empty: the middle plot, where close-ups begin, always has its tree."""
        scene = self.scene
        middle = scene.rows // 2, scene.trees_per_row // 2
        plots = product(range(scene.rows), range(scene.trees_per_row))
        return [plot for plot in plots if plot == middle or self.rng(plot, 6).random() >= scene.gaps]

    @property
    def coarseness(self) -> float:
        """How many times larger than life the leaves are drawn."""
        scene = self.scene
        if scene.pattern != "high":
            return 1.0
        pixel_m = scene.height_m / scene.focal_px
        return max(HIGH_LEAF_PX * pixel_m / self.look.leaf_length_m, LEAST_COARSENESS)

    @property
    def flown(self) -> list[Plot]:
        """The trees that the flight is of. Others may show in its photos."""
        scene = self.scene
        if self.sample:
            return [tree.plot for tree in self.sample]
        if scene.pattern == "line" or scene.filmed:
            return [plot for plot in self.planted if plot[0] == scene.rows // 2]
        if scene.pattern == "closeups":
            off_middle = np.subtract(self.planted, (scene.rows // 2, scene.trees_per_row // 2))
            nearest = np.argsort(np.hypot(*off_middle.T), kind="stable")[: scene.chosen_trees]
            return [self.planted[number] for number in sorted(nearest)]
        return self.planted

    @cached_property
    def terrain(self) -> Slope:
        return Terraces(self.scene) if self.scene.riser_m else Slope(self.scene)

    def ground_m(self, row: float, place: float) -> Floats:
        return self.terrain.ground_m(row, place)

    def lon_lat_altitude(self, points_m: Floats) -> Floats:
        """N by 3 points in the world frame to N by 3 in WGS 84."""
        east, north, up = points_m.T
        origin = np.full(len(points_m), self.scene.lon), np.full(len(points_m), self.scene.lat)
        lon, lat, _ = Geod(ellps="WGS84").fwd(*origin, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
        return np.column_stack([lon, lat, up + TAKE_OFF_ALTITUDE_M])

    def tree(self, plot: Plot) -> Tree:
        rng = self.rng(plot, 0)
        radius_m = rng.uniform(*CROWN_RADIUS_M)
        if (age := self.rng(plot, 7)).random() < self.scene.young:
            radius_m *= age.uniform(*YOUNG_SIZE)
        size = radius_m / np.mean(CROWN_RADIUS_M)
        return Tree(
            foot_m=self.ground_m(*(plot + rng.uniform(-0.1, 0.1, 2) / self.scene.spacing_m)),
            radius_m=radius_m,
            height_m=TYPICAL_HEIGHT_M * size**0.7 * rng.uniform(0.94, 1.06),
            fruit=round(self.scene.fruit_load * size**2 * rng.uniform(0.6, 1.4)),
            fruit_mm=self.scene.fruit_mm * rng.uniform(0.94, 1.06),
            size_ratio=self.scene.size_ratio,
        )

    def rng(self, plot: Plot, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.scene.seed, plot[0] + HEADLAND_PLOTS, plot[1] + HEADLAND_PLOTS, purpose])

    def plots_in_view(self, camera: Camera) -> list[Plot]:
        """The plots, with or without a tree, whose ground the camera may see."""
        rows, places = (range(-HEADLAND_PLOTS, n + HEADLAND_PLOTS) for n in (self.scene.rows, self.scene.trees_per_row))
        plots = list(product(rows, places))
        middles_m = np.array([self.ground_m(*plot) for plot in plots])
        reach_m = 0.75 * max(self.scene.spacing_m, self.scene.plot_length_m) + 0.5 + self.scene.riser_m
        return list(compress(plots, _in_view(camera, middles_m, reach_m) & self._in_reach(camera, middles_m)))

    def parts_near(self, camera: Camera, gust: float = 0) -> tuple[list[Parts], list[Parts]]:
        """The trees that the camera may see, or see the shadow of, and the ground cover that it may see.

        Each whole `gust` bends the branches its own way, and they move smoothly from one to the next.
        """
        crowns_m = np.array([self.ground_m(*plot) for plot in self.planted]) + 0.7 * TYPICAL_HEIGHT_M * UP
        reach_m = CROWN_RADIUS_M[1] + 0.6 + self.scene.riser_m / 2
        wooded = _in_view(camera, crowns_m, reach_m) | _in_view(camera, self.shadow_m(crowns_m), reach_m)
        trees, ground = compress(self.planted, wooded & self._in_reach(camera, crowns_m)), self.plots_in_view(camera)
        if self.scene.pattern == "high":
            return [_distant_tree(self, plot) for plot in trees], [_distant_cover(self, plot) for plot in ground]
        return [_swayed(self, plot, gust) for plot in trees], [_cover_parts(self, plot) for plot in ground]

    def _in_reach(self, camera: Camera, points_m: Floats) -> NDArray[np.bool_]:
        reach_m = SAMPLE_VIEW_M if self.sample else math.inf
        return np.asarray(np.linalg.norm(points_m - camera.position_m, axis=1) < reach_m)

    def shadow_m(self, points_m: Floats) -> Floats:
        """Where the shadows of N by 3 points fall on the ground; only roughly on terraces."""
        normal, sun = UP - self.terrain.gradient, self.look.towards_sun
        return np.asarray(points_m - np.outer(self.terrain.above_m(points_m) / (sun @ normal), sun))


@lru_cache(maxsize=32)
def tree_parts(orchard: Orchard, plot: Plot) -> Parts:
    """A tree, with fruit ids that are unique in the orchard."""
    parts = grow(orchard.tree(plot), orchard.look, orchard.rng(plot, 1))
    first_id = _first_id(orchard, plot)
    ids = np.where(parts.fruit_id > 0, first_id + parts.fruit_id, 0)
    leaves = np.flatnonzero(parts.shape == Shape.LEAF)
    exposed = leaves[parts.sky[leaves] >= np.median(parts.sky[leaves])]
    mistaken = orchard.rng(plot, 3).permutation(exposed)[: orchard.scene.false_leaves]
    ids[mistaken] = -first_id - np.arange(len(mistaken))
    return replace(parts, fruit_id=ids)


def fallen_parts(orchard: Orchard, plot: Plot) -> Parts:
    """The fruit on the ground under a tree."""
    tree, rng, count = orchard.tree(plot), orchard.rng(plot, 4), orchard.scene.fallen_fruit
    diameter_m = tree.fruit_mm / 1000 * tree.size_ratio ** rng.uniform(-0.5, 0.5, (count, 1))
    fruit = fruit_parts(np.zeros((count, 3)), diameter_m * rng.uniform(0.85, 1.15, (count, 1)), orchard.look, rng)
    lying = orchard.terrain.drape(windfalls(fruit, FALLEN_REACH * tree.radius_m, rng), *plot)
    return replace(lying, fruit_id=_first_id(orchard, plot) + FIRST_FALLEN_ID + lying.fruit_id)


def _first_id(orchard: Orchard, plot: Plot) -> int:
    return (plot[0] * orchard.scene.trees_per_row + plot[1] + 1) * IDS_PER_TREE


def _swayed(orchard: Orchard, plot: Plot, gust: float) -> Parts:
    parts = tree_parts(orchard, plot)
    if not orchard.scene.wind_m:
        return parts
    lobe, freedom = _branches(orchard, plot)
    phase = gust % 1 * np.pi / 2
    sway = np.cos(phase) * _sway(orchard, plot, int(gust)) + np.sin(phase) * _sway(orchard, plot, int(gust) + 1)
    return replace(parts, centre_m=parts.centre_m + orchard.scene.wind_m * SWAY * sway[lobe] * freedom[:, None])


def _sway(orchard: Orchard, plot: Plot, gust: int) -> Floats:
    rng = np.random.default_rng([orchard.scene.seed, *plot, 5, gust])
    return np.asarray(np.sqrt(GUST_SHARE) * rng.normal(size=3) + np.sqrt(1 - GUST_SHARE) * rng.normal(size=(LOBES, 3)))


@lru_cache(maxsize=32)
def _branches(orchard: Orchard, plot: Plot) -> tuple[NDArray[np.intp], Floats]:
    return branches(orchard.tree(plot), tree_parts(orchard, plot).centre_m, orchard.rng(plot, 1))


@lru_cache(maxsize=96)
def _cover_parts(orchard: Orchard, plot: Plot) -> Parts:
    scene, rng = orchard.scene, orchard.rng(plot, 2)
    level = [cover(scene.plot_length_m, scene.spacing_m, scene.weeds, orchard.look, rng)]
    if scene.riser_m and plot[0] < scene.rows - 1 + HEADLAND_PLOTS:
        level.append(thicket(scene.plot_length_m, np.multiply(RISER, scene.spacing_m), orchard.look, rng))
    fallen = [fallen_parts(orchard, plot)] if scene.fallen_fruit and plot in orchard.planted else []
    return Parts.join([orchard.terrain.drape(Parts.join(level), *plot), *fallen])


@lru_cache(maxsize=MOST_PLOTS)
def _distant_tree(orchard: Orchard, plot: Plot) -> Parts:
    """Only its leaves: fruit and twigs are under a pixel wide."""
    parts = tree_parts(orchard, plot)
    leaves = parts[parts.shape == Shape.LEAF].coarser(orchard.coarseness, orchard.rng(plot, 8))
    return replace(leaves, fruit_id=0 * leaves.fruit_id)


@lru_cache(maxsize=MOST_PLOTS)
def _distant_cover(orchard: Orchard, plot: Plot) -> Parts:
    parts = _cover_parts(orchard, plot)
    return parts[parts.fruit_id == 0].coarser(COVER_COARSENESS * orchard.coarseness, orchard.rng(plot, 9))


def _in_view(camera: Camera, centres_m: Floats, radius_m: float) -> NDArray[np.bool_]:
    """Which balls reach inside all four sides of the camera's view."""
    width, height = camera.lens.width, camera.lens.height
    corners = camera.pixel_to_ray(np.array([[0.0, 0], [width, 0], [width, height], [0, height]]))
    inward = np.cross(corners, np.roll(corners, -1, axis=0))
    inside_m = (centres_m - camera.position_m) @ inward.T / np.linalg.norm(inward, axis=1)
    return np.asarray((inside_m > -radius_m).all(axis=1))

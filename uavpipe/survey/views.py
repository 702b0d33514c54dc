"""Photos as views of crowns.

Views share one frame: east and north as in the flight's frame, and height above the middle of the crowns that each
photo shows. Slopes, take-off points and drifting barometers therefore play no part once a photo's depth is known.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera, Floats
from uavpipe.survey.foliage import Outline
from uavpipe.survey.frame import Shot

DOWN = np.array([0.0, 0.0, -1.0])
# A ray steeper than this finds a crown by height alone; along a flatter one, half a metre of height is a tree's width.
STEEP_SINE = np.sin(np.radians(33.0))
MAX_CUT = 0.3  # share of an outline on the photo's edge, up to which the crown is whole; a half crown has 0.39
MAX_SLOPE = 1.0  # rise over run: no orchard is steeper
FOOTPRINT_RANGES = 3.0  # a footprint ends at this many times the range to the subject, short of the horizon


@dataclass(frozen=True, eq=False)
class Sighting:
    """A crown as a cone from the camera. Lengths are shares of the distance to the crown's middle."""

    axis: Floats  # unit direction in the world frame
    ring: Floats  # K by 2: the silhouette about the axis, laid flat as (east, north)
    cut: float  # share of the silhouette that is the photo's edge

    @classmethod
    def of(cls, outline: Outline, camera: Camera) -> Sighting:
        rays = camera.pixel_to_ray(outline.pixels_xy)
        axis = rays.mean(axis=0) / np.linalg.norm(rays.mean(axis=0))
        across = rays - np.outer(rays @ axis, axis)
        # The least rotation that points the axis straight down.
        ring = across[:, :2] + np.outer(across[:, 2], axis[:2]) / max(1 - axis[2], 1e-6)
        return cls(axis, ring, float(outline.on_edge.mean()))

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(shapely.Polygon(self.ring).area / np.pi))

    def holds(self, offsets: Floats) -> NDArray[np.bool_]:
        """Which of N by 3 points, given from the camera, are inside the cone."""
        return np.asarray(offsets @ self.axis > np.sqrt(1 - self.radius**2) * np.linalg.norm(offsets, axis=1))

    def is_part_of(self, other: Sighting) -> bool:
        """Whether this is only a bough of a much larger crown."""
        return self.radius < other.radius / 2 and math.dist(self.axis, other.axis) < 1.1 * other.radius


def looks_down(camera: Camera) -> bool:
    return bool(camera.attitude.camera_to_world[:, 2] @ DOWN >= STEEP_SINE)


def depth_axis(camera: Camera) -> Floats:
    """The direction along which a photo's depth is measured: down, or ahead for a photo that looks across."""
    return DOWN if looks_down(camera) else camera.attitude.camera_to_world[:, 2]


def subject(sightings: Sequence[Sighting], camera: Camera) -> Sighting | None:
    """The crown that a photo is of: the one most nearly over its centre."""
    forward = camera.attitude.camera_to_world[:, 2]
    return min(sightings, key=lambda s: float(np.linalg.norm(s.axis - forward)) - s.radius, default=None)


def locatable(sightings: Sequence[Sighting], camera: Camera) -> list[Sighting]:
    """The sightings that lie at the photo's depth. Behind the subject of a level photo, trees are at any distance."""
    sightings = [s for s in sightings if not any(s.is_part_of(other) for other in sightings)]
    if looks_down(camera):
        forward = camera.attitude.camera_to_world[None, :, 2]
        return [s for s in sightings if s.axis @ DOWN >= STEEP_SINE or s.holds(forward)[0]]
    return [main] if (main := subject(sightings, camera)) else []


@dataclass(frozen=True, eq=False)
class View:
    """A shot whose distance from the crowns is known."""

    shot: Shot
    camera: Camera  # in the views' frame
    range_m: float  # along the optical axis to the middle of the crowns
    ground_m: float  # from the camera down to the ground
    sightings: list[Sighting]
    distances_m: Floats  # from the camera to the middle of each sighting

    @property
    def centres_m(self) -> Floats:
        """N by 2: where each sighting's crown stands."""
        axes = np.array([sighting.axis for sighting in self.sightings]).reshape(-1, 3)
        return np.asarray(self.camera.position_m[:2] + axes[:, :2] * self.distances_m[:, None])

    @property
    def radii_m(self) -> Floats:
        return np.asarray(np.array([sighting.radius for sighting in self.sightings]) * self.distances_m)

    @property
    def aim_m(self) -> Floats:
        """The (east, north) of what is in the middle of the picture."""
        return np.asarray(self.camera.position_m[:2] + self.range_m * self.camera.attitude.camera_to_world[:2, 2])

    @property
    def subject_m(self) -> Floats:
        """The (east, north) of the crown that the photo is of, or else its aim."""
        main = subject(self.sightings, self.camera)
        return np.asarray(self.centres_m[self.sightings.index(main)]) if main else self.aim_m

    def level_of(self, other: View) -> float:
        """How far the crowns of another view stand above this one's; 0 if the tags claim a cliff."""
        rise_m = self.shot.rise_to(other.shot) + self.camera.position_m[2] - other.camera.position_m[2]
        return float(rise_m) if abs(rise_m) <= MAX_SLOPE * math.dist(self.aim_m, other.aim_m) else 0.0

    def shifted(self, east_north_m: Floats) -> View:
        return replace(
            self, camera=replace(self.camera, position_m=self.camera.position_m + np.append(east_north_m, 0))
        )

    def frames(self, points_m: Floats, margin: float = 0.0) -> NDArray[np.bool_]:
        """Which of N by 3 points are in the picture, less a margin that is a share of each side."""
        shares = self.camera.world_to_pixel(points_m) / (self.camera.lens.width, self.camera.lens.height)
        return np.asarray((np.abs(shares - 0.5) <= 0.5 - margin).all(axis=1))

    def footprint(self) -> shapely.Polygon:
        """The ground that the photo shows, bounded even if it shows the horizon."""
        lens = self.camera.lens
        shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 2), axis=-1).reshape(-1, 2)
        rays = self.camera.pixel_to_ray(shares * (lens.width, lens.height))
        farthest_m = FOOTPRINT_RANGES * max(self.range_m, self.ground_m)
        lengths_m = self.ground_m / np.maximum(rays @ DOWN, self.ground_m / farthest_m)
        return shapely.multipoints(self.camera.position_m[:2] + rays[:, :2] * lengths_m[:, None]).convex_hull

    def reach(self) -> shapely.Polygon:
        """The ground below everything that the photo shows."""
        return shapely.GeometryCollection([self.footprint(), shapely.Point(self.camera.position_m[:2])]).convex_hull

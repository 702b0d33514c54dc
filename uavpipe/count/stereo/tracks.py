"""Tracks: the rays that are taken to be one fruit, and the point where they meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.flight.camera import Floats

SIZE_POWER = 4  # a box's say in the diameter falls with its looseness to this power: a loose one is likely cut short


@dataclass(frozen=True, eq=False)
class Tracks:
    """T tracks as M sightings, each a track and a ray. Every track has two or more, from different photos."""

    rays: Rays
    track: Rows
    ray: Rows

    @classmethod
    def of(cls, rays: Rays, track: Rows, ray: Rows) -> Tracks:
        """From sightings whose tracks have any numbers. Their order is kept, and a track of one ray is dropped."""
        views = np.bincount(track)
        kept = views[track] > 1
        return cls(rays, (np.cumsum(views > 1) - 1)[track[kept]], ray[kept])

    @classmethod
    def join(cls, parts: Sequence[Tracks]) -> Tracks:
        starts = np.cumsum([0, *map(len, parts)])
        tracks = np.concatenate([part.track + start for part, start in zip(parts, starts, strict=False)])
        return cls(parts[0].rays, tracks, np.concatenate([part.ray for part in parts]))

    def __len__(self) -> int:
        return len(self.views)

    def where(self, sightings: NDArray[np.bool_]) -> Tracks:
        return Tracks.of(self.rays, self.track[sightings], self.ray[sightings])

    def only(self, tracks: NDArray[np.bool_]) -> Tracks:
        return self.where(tracks[self.track])

    def sum(self, values: Floats) -> Floats:
        """For each track, of a value for each sighting."""
        return np.asarray(np.bincount(self.track, values, len(self)))

    @cached_property
    def views(self) -> Rows:
        return np.bincount(self.track)

    @cached_property
    def fan_rad(self) -> Floats:
        """How far apart each track's rays point: for two, the angle between them."""
        total = np.array([self.sum(axis) for axis in self.rays.direction[self.ray].T])
        return np.asarray(2 * np.arccos((np.linalg.norm(total, axis=0) / self.views).clip(0, 1)))

    @cached_property
    def looseness(self) -> Floats:
        return self.rays.looseness[self.ray]

    @cached_property
    def firmness(self) -> Floats:
        """T by 3 by 3: the inverse covariance of each point, were a good box good to a metre."""
        along, weights = self.rays.direction[self.ray].T, self.looseness**-2
        outer = np.array([[self.sum(weights * along[a] * along[b]) for a in range(3)] for b in range(3)]).T
        return np.asarray(self.sum(weights)[:, None, None] * (1 + 1e-9) * np.eye(3) - outer)

    @cached_property
    def points_m(self) -> Floats:
        """T by 3: nearest to the rays, by least squares."""
        along, origins_m = self.rays.direction[self.ray], self.rays.positions_m[self.rays.photo[self.ray]]
        middles_m = np.column_stack([self.sum(axis) / self.views for axis in origins_m.T])
        origins_m = origins_m - middles_m[self.track]
        across_m = (origins_m - along * (origins_m * along).sum(axis=1, keepdims=True)) / self.looseness[:, None] ** 2
        pulls_m = np.column_stack([self.sum(axis) for axis in across_m.T])
        return np.asarray(middles_m + np.linalg.solve(self.firmness, pulls_m[..., None])[..., 0])

    @cached_property
    def ranges_m(self) -> Floats:
        """M: along each ray to its point."""
        offsets_m = self.points_m[self.track] - self.rays.positions_m[self.rays.photo[self.ray]]
        return np.asarray((offsets_m * self.rays.direction[self.ray]).sum(axis=1).clip(1e-3))

    @cached_property
    def misses_m(self) -> Floats:
        """M by 3: from each ray across to its point."""
        return self.points_m[self.track] - self.rays.at(self.ranges_m, self.ray)

    @cached_property
    def errors_m(self) -> Floats:
        """M: each miss, enlarged for the three of its rays' 2k degrees of freedom that a point takes."""
        views = self.views[self.track]
        return np.asarray(np.linalg.norm(self.misses_m, axis=1) * np.sqrt(2 * views / (2 * views - 3)))

    @cached_property
    def log_sizes(self) -> Floats:
        """M: of the diameter in metres that each box implies."""
        return np.asarray(np.log(self.ranges_m * self.rays.size_rad[self.ray]))

    @cached_property
    def log_diameters(self) -> Floats:
        weights = self.looseness**-SIZE_POWER
        return self.sum(weights * self.log_sizes) / self.sum(weights)


def ranks(*keys: Floats | Rows) -> Floats:
    """Merits without ties, so that every group agrees on the better of two rows. The last key counts most."""
    return np.argsort(np.lexsort(keys)).astype(np.float64)


def best_of_each(groups: Rows, merits: Floats) -> NDArray[np.bool_]:
    """Marks the row of greatest merit in each group; of equals, the first."""
    order = np.lexsort((-merits, groups))
    best = np.zeros(len(groups), bool)
    best[order[np.diff(groups[order], prepend=-1) > 0]] = True
    return best

"""From a bundle's boxes to its fruit."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.count.stereo.patches import Matches, match_in_patches
from uavpipe.count.stereo.rays import Rays, Rows, cast_rays
from uavpipe.count.stereo.singles import chances, place_leftovers
from uavpipe.count.stereo.tracks import best_of_each
from uavpipe.flight.camera import Camera, Floats
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.work import Work

BOXES_AT_ONCE = 1_000_000  # of separate bundles: their rays take 100 MB
FALLEN_M = 0.15  # above the ground, which is known to about this under a crown


@dataclass(frozen=True, eq=False)
class Fruit:
    """F fruit, and lone boxes that may be fruit."""

    points_m: Floats  # F by 3
    diameters_m: Floats  # NaN for a lone box, whose range is not measured
    views: Rows
    chance: Floats  # 1 for a fruit seen twice or more
    framed: Rows  # for a lone box, the photos that have its place in the picture
    fallen: NDArray[np.bool_]
    fruit_of: Rows  # for each box of each photo in turn; -1 for one that meets nothing
    miss_m: float  # the median distance of a ray from its fruit; NaN if none was matched


@dataclass(frozen=True, eq=False)
class Searched:
    """The photos of one bundle that were searched for fruit, and the surface that they show."""

    cameras: Sequence[Camera]
    boxes: Sequence[Boxes]
    ranges_m: Floats  # each photo's usual distance from what it shows
    surface: Surface


def locate_fruit(bundles: Sequence[Searched], work: Work) -> list[Fruit]:
    """The fruit of each."""
    so_far = np.cumsum([sum(map(len, own.boxes)) for own in bundles], dtype=int)
    lots = itertools.groupby(zip(so_far // BOXES_AT_ONCE, bundles, strict=True), key=lambda pair: pair[0])
    return [fruit for _, lot in lots for fruit in _locate_together([own for _, own in lot], work)]


def _locate_together(bundles: Sequence[Searched], work: Work) -> list[Fruit]:
    rays = {own: cast_rays(own.cameras, own.boxes, own.ranges_m, own.surface) for own in bundles if any(own.boxes)}
    matches = dict(zip(rays, match_in_patches(list(rays.values()), work), strict=True))
    none = np.empty(0, np.intp)
    barren = Fruit(np.empty((0, 3)), np.empty(0), none, np.empty(0), none, none > 0, none, np.nan)
    return [_fruit(rays[own], matches[own], own.surface) if own in rays else barren for own in bundles]


def _fruit(rays: Rays, matches: Matches, surface: Surface) -> Fruit:
    left = place_leftovers(rays, matches)
    matched, lone = np.flatnonzero(left.fruit_of >= 0), np.flatnonzero((left.fruit_of < 0) & (left.ranges_m > 0))
    points_m = np.vstack([matches.points_m, rays.at(left.ranges_m[lone], lone)])
    fallen = points_m[:, 2] - surface.ground_m(points_m[:, :2]) < FALLEN_M
    fruit_of = left.fruit_of.copy()
    fruit_of[lone] = len(matches.points_m) + np.arange(len(lone))
    once = best_of_each(fruit_of[matched] * len(rays.cameras) + rays.photo[matched], rays.score[matched])
    views = np.bincount(fruit_of[np.append(matched[once], lone)], minlength=len(points_m))

    tracked = np.flatnonzero(matches.fruit_of >= 0)
    tracked, hanging = tracked[~fallen[fruit_of[tracked]]], lone[~fallen[fruit_of[lone]]]
    track_views = np.bincount(fruit_of[tracked])[fruit_of[tracked]]
    chance = (views > 1).astype(np.float64)
    chance[fruit_of[hanging]] = chances(
        rays.score[hanging], left.framed[hanging], rays.score[tracked], track_views, left.swallowed
    )
    diameters_m = np.append(matches.diameters_m, np.full(len(lone), np.nan))
    framed = np.append(views[: len(matches.points_m)], left.framed[lone])
    return Fruit(points_m, diameters_m, views, chance, framed, fallen, fruit_of, matches.miss_m)

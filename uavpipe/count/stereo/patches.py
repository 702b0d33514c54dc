"""A bundle's rays, matched patch by patch on the workers, with each fruit on a border kept once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from uavpipe.count.stereo.matching import match
from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.tracks import best_of_each, ranks
from uavpipe.errors import PhotoError, WorkerError
from uavpipe.flight.camera import Floats
from uavpipe.survey.work import Arrays, Key, Task, Work, cached_together, camera_key, digest

VERSION = 2  # part of the cache key: raise it when matching would give another answer
PATCH_RAYS = 18_000  # enough to measure the tolerances, and a few seconds' work
PATCH_PHOTOS = 200  # a patch's photos are all compared
LEAST_SIDE_M = 1.0  # a patch is not cut smaller, however many photos show it
HALO_M = 0.1  # a fruit this near a border is matched on both sides of it
STOPPED = "matching fruit stopped a worker twice, most likely for lack of memory; use fewer --workers"


@dataclass(frozen=True, eq=False)
class Matches:
    """T fruit that two or more rays meet at."""

    points_m: Floats  # T by 3
    diameters_m: Floats
    fruit_of: Rows  # for each ray; -1 for none
    miss_m: float  # the median distance of a ray from its fruit; NaN for no fruit


@dataclass(frozen=True, eq=False)
class _Patch:
    rays: Rays
    bounds_m: Floats  # 2 by 2: the least and the greatest (east, north)

    def holds(self, points_m: Floats) -> NDArray[np.bool_]:
        return np.asarray(((points_m[:, :2] >= self.bounds_m[0]) & (points_m[:, :2] <= self.bounds_m[1])).all(axis=1))

    @property
    def key(self) -> Key:
        columns = [getattr(self.rays, field.name) for field in fields(self.rays)[1:]]
        return VERSION, digest(*columns, self.bounds_m), [camera_key(camera) for camera in self.rays.cameras]


def match_in_patches(bundles: Sequence[Rays], work: Work) -> list[Matches]:
    """Each has at least one ray. Raises WorkerError if a patch stops its worker: its trees would look barren."""
    plans = [_plan(rays) for rays in bundles]
    results = cached_together(work, "Matching fruit", match_patch, [tasks for _, tasks in plans])
    matches = []
    for rays, (members, _), parts in zip(bundles, plans, results, strict=True):
        found = [part for part in parts if not isinstance(part, PhotoError)]
        if len(found) < len(parts):
            raise WorkerError(STOPPED)
        matches.append(_joined(found, members, len(rays)))
    return matches


def _plan(rays: Rays) -> tuple[list[Rows], list[Task[_Patch]]]:
    """Each patch's rays, and its task."""
    ends_m = np.array([(least_m.min(axis=0), most_m.max(axis=0)) for _, least_m, most_m in _stretches(rays)])
    whole_m = np.array([ends_m[:, 0].min(axis=0), ends_m[:, 1].max(axis=0)])
    bounds_m = np.array(list(_cut(_middles_m(rays)[:, :2], rays.photo, whole_m))) + np.array([[-HALO_M], [HALO_M]])
    members = _members(rays, bounds_m)

    def patch(number: int) -> _Patch:
        return _Patch(rays[members[number]], bounds_m[number])

    return members, [(patch(number).key, partial(patch, number)) for number in range(len(members))]


def match_patch(patch: _Patch) -> Arrays:
    tracks, log_odds = match(patch.rays, patch.holds(_middles_m(patch.rays)))
    inside = patch.holds(tracks.points_m)
    tracks = tracks.only(inside)
    return {
        "track": tracks.track,
        "ray": tracks.ray,
        "misses_m": np.linalg.norm(tracks.points_m[tracks.track] - patch.rays.at(tracks.ranges_m, tracks.ray), axis=1),
        "points_m": tracks.points_m,
        "diameters_m": np.exp(tracks.log_diameters),
        "log_odds": log_odds[inside],
    }


def _middles_m(rays: Rays) -> Floats:
    return rays.at(np.fmin(rays.entry_m, rays.far_m))


def _cut(points_m: Floats, photos: Rows, bounds_m: Floats) -> Iterator[Floats]:
    """The bounds, halved at the median until each part holds few enough of N by 2 points, and of their photos."""
    few = len(points_m) <= PATCH_RAYS and len(np.unique(photos)) <= PATCH_PHOTOS
    if few or (sides_m := np.ptp(points_m, axis=0)).max() < 2 * LEAST_SIDE_M:
        yield bounds_m
        return
    axis = sides_m.argmax()
    order = np.argsort(points_m[:, axis], kind="stable")
    for side, rows in enumerate(np.array_split(order, 2)):
        part_m = bounds_m.copy()
        part_m[1 - side, axis] = points_m[order[len(order) // 2], axis]
        yield from _cut(points_m[rows], photos[rows], part_m)


def _stretches(rays: Rays) -> Iterator[tuple[Rows, Floats, Floats]]:
    """For each photo that has rays: their rows, and the least and the greatest (east, north) of each."""
    for rows in filter(len, rays.by_photo(np.arange(len(rays)))):
        near_m, far_m = (rays.at(ranges_m[rows], rows)[:, :2] for ranges_m in (rays.near_m, rays.far_m))
        yield rows, np.minimum(near_m, far_m), np.maximum(near_m, far_m)


def _members(rays: Rays, bounds_m: Floats) -> list[Rows]:
    """For each patch, the rays whose stretch may reach into it."""
    index, members = shapely.STRtree(shapely.box(*bounds_m.reshape(-1, 4).T)), [list[Rows]() for _ in bounds_m]
    for rows, least_m, greatest_m in _stretches(rays):
        for patch in index.query(shapely.box(*least_m.min(axis=0), *greatest_m.max(axis=0))):
            low_m, high_m = bounds_m[patch]
            members[patch].append(rows[((greatest_m >= low_m) & (least_m <= high_m)).all(axis=1)])
    return [np.concatenate(parts) for parts in members]


def _joined(parts: list[Arrays], members: list[Rows], count: int) -> Matches:
    """A ray that two patches both use goes to the likelier fruit, and a fruit that loses half its rays is dropped."""
    starts = np.cumsum([0, *(len(part["log_odds"]) for part in parts)])
    track = np.concatenate([part["track"] + start for part, start in zip(parts, starts, strict=False)])
    ray = np.concatenate([rows[part["ray"]] for part, rows in zip(parts, members, strict=True)])
    every = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # By views first, as each patch has its own odds, and the one that holds the fruit has all its rays.
    views = np.bincount(track, minlength=starts[-1])
    rank = ranks(every["log_odds"], views)
    won = best_of_each(ray, rank[track])
    kept = 2 * np.bincount(track[won], minlength=len(views)) > views
    won &= kept[track]
    fruit_of = np.full(count, -1, np.intp)
    fruit_of[ray[won]] = (np.cumsum(kept) - 1)[track[won]]
    miss_m = float(np.median(every["misses_m"][won])) if won.any() else np.nan
    return Matches(every["points_m"][kept], every["diameters_m"][kept], fruit_of, miss_m)

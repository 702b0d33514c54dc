"""Finding the rays that may belong together: pairs that nearly meet, and the other rays through their point."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from uavpipe.count.stereo.odds import GATE, Odds
from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.tracks import Tracks
from uavpipe.flight.camera import Floats

LEAST_PARALLAX_RAD = np.radians(1.0)  # photos from one spot cannot place a fruit
BEST_PARALLAX_RAD = np.radians(16.0)  # places it well, while most fruit is still seen in both photos
PAIR_GATE = 3.0  # in deviations; a pair that is worse has another pair to find its fruit, or is too doubtful
MAX_SIZE_RATIO = 4.0  # from the usual fruit, either way
PAIRS_AT_ONCE = 4_000_000  # rays times rays, to bound memory


def partners(rays: Rays, count: int) -> list[Rows]:
    """For each photo, the later ones with which it is paired: every photo picks up to `count`, best first."""
    photos = len(rays.cameras)
    middles_m = rays.at(np.sqrt(rays.near_m * rays.far_m))
    aims_m = np.array([middles_m[rows].mean(axis=0) for rows in rays.by_photo(np.arange(len(rays)))])
    towards = aims_m[:, None] - rays.positions_m
    towards /= np.linalg.norm(towards, axis=2, keepdims=True).clip(1e-9)
    parallax = np.arccos(np.einsum("abk,aak->ab", towards, towards).clip(-1, 1)) + 1e-9
    shared = np.zeros((photos, photos))
    for photo, rows, _ in frame_points(rays, middles_m):
        shared[:, photo] = np.bincount(rays.photo[rows], minlength=photos)
    merits = (shared + 0.1) / (1 + np.log(parallax / BEST_PARALLAX_RAD) ** 2) * (parallax > LEAST_PARALLAX_RAD)
    chosen = np.zeros((photos, photos), bool)
    np.put_along_axis(chosen, np.argsort(-merits, axis=1, kind="stable")[:, :count], True, axis=1)
    chosen &= merits > 0
    return [np.flatnonzero(row) for row in np.triu(chosen | chosen.T, 1)]


def propose(rays: Rays, free: Rows, pairs: list[Rows], odds: Odds) -> Tracks:
    """Every two of the `free` rays that nearly meet, at a range where both boxes imply the same fruit."""
    rows_of, found = rays.by_photo(free), [np.empty((0, 2), np.intp)]
    for own, others in zip(rows_of, pairs, strict=True):
        if len(own) and len(others):
            theirs = np.concatenate([rows_of[other] for other in others])
            for part in np.array_split(theirs, len(own) * len(theirs) // PAIRS_AT_ONCE + 1):
                found.append(_meeting(rays, own, part, odds))
    both = np.vstack(found)
    return Tracks(rays, np.arange(len(both)).repeat(2), both.ravel())


def _meeting(rays: Rays, own: Rows, theirs: Rows, odds: Odds) -> Rows:
    """N by 2 rays. `own` are all of one photo."""
    steps_m = rays.positions_m[rays.photo[theirs]] - rays.positions_m[rays.photo[own[0]]]
    planes = np.cross(steps_m, rays.direction[theirs])
    planes /= np.linalg.norm(planes, axis=1, keepdims=True).clip(1e-9)
    # A first sieve, in squares, since this is every ray against every other.
    least_misses = (rays.direction[own] * rays.near_m[own, None] / (PAIR_GATE * odds.miss_m)) @ planes.T
    mine, other = np.nonzero(least_misses**2 - rays.looseness[theirs] ** 2 < rays.looseness[own, None] ** 2)
    a, b = own[mine], theirs[other]
    cosine = (rays.direction[a] * rays.direction[b]).sum(axis=1)
    sine2 = (1 - cosine**2).clip(1e-12)
    along_a, along_b = ((rays.direction[side] * steps_m[other]).sum(axis=1) for side in (a, b))
    range_a, range_b = (along_a - cosine * along_b) / sine2, (cosine * along_a - along_b) / sine2
    fits = (range_a > rays.near_m[a]) & (range_a < rays.far_m[a]) & (sine2 > LEAST_PARALLAX_RAD**2)
    fits &= (range_b > rays.near_m[b]) & (range_b < rays.far_m[b])
    a, b, range_a, range_b = a[fits], b[fits], range_a[fits], range_b[fits]
    off = (rays.direction[a] * planes[other[fits]]).sum(axis=1)
    gate = PAIR_GATE * np.hypot(rays.looseness[a], rays.looseness[b])
    size_a, size_b = np.log(range_a * rays.size_rad[a]), np.log(range_b * rays.size_rad[b])
    fits = np.hypot(off * range_a / odds.miss_m, (size_a - size_b) / odds.size_error) < gate
    fits &= np.abs(size_a - odds.log_diameter) < np.log(MAX_SIZE_RATIO)
    return np.column_stack([a[fits], b[fits]])


def gather(tracks: Tracks, free: Rows, odds: Odds) -> tuple[Rows, Rows, Floats]:
    """The `free` rays that pass close to each track's point: the track, the ray and the log odds of each such pair."""
    rays = tracks.rays
    rows_of, found = rays.by_photo(free), [np.empty((2, 0), np.intp)]
    widest_m = GATE * odds.miss_m * np.quantile(rays.looseness, 0.9)
    for photo, framed, offsets_m in frame_points(rays, tracks.points_m):
        if len(own := rows_of[photo]) and len(framed):
            ranges_m = np.linalg.norm(offsets_m, axis=1, keepdims=True)
            bound = widest_m / max(ranges_m.min(), rays.near_m[own].min())
            apart, nearest = KDTree(rays.direction[own]).query(offsets_m / ranges_m, 2, distance_upper_bound=bound)
            point, rank = np.nonzero(apart * ranges_m < widest_m)
            found.append(np.array([framed[point], own[nearest[point, rank]]]))
    track, ray = np.hstack(found)
    offsets_m = tracks.points_m[track] - rays.positions_m[rays.photo[ray]]
    ranges_m = np.linalg.norm(offsets_m, axis=1)
    misses_m = np.linalg.norm(offsets_m - rays.direction[ray] * ranges_m[:, None], axis=1)
    errors, loose = np.log(ranges_m * rays.size_rad[ray]) - tracks.log_diameters[track], rays.looseness[ray]
    merits = odds.of_sightings(ray, ranges_m, misses_m, errors, loose)
    close = (misses_m < GATE * odds.miss_m * loose) & (merits > 0)
    return track[close], ray[close], merits[close]


def times_framed(rays: Rays, points_m: Floats) -> Rows:
    """How many of the photos have each point in the picture."""
    return np.bincount(np.concatenate([rows for _, rows, _ in frame_points(rays, points_m)]), minlength=len(points_m))


def frame_points(rays: Rays, points_m: Floats) -> Iterator[tuple[int, Rows, Floats]]:
    """Each photo, the points in its picture and within its reach, and their offsets from the camera.

    For the few photos of a patch, trying every point is quicker than an index.
    """
    reach_m = np.zeros(len(rays.cameras))
    np.maximum.at(reach_m, rays.photo, rays.far_m)
    index = KDTree(points_m[:, :2]) if len(points_m) * len(rays.cameras) > PAIRS_AT_ONCE else None
    for photo, camera in enumerate(rays.cameras):
        corners = camera.lens.pixel_to_ray(np.array([(0, 0), (camera.lens.width, camera.lens.height)]))
        (left, top), (right, bottom) = corners[:, :2] / corners[:, 2:]
        turn, rows = camera.attitude.camera_to_world, np.arange(0 if index else len(points_m))
        if index:
            widest_m = reach_m[photo] / corners[:, 2].min()
            rows = np.array(index.query_ball_point(camera.position_m[:2], widest_m, return_sorted=True), np.intp)
        x, y, z = turn.T @ (points_m[rows] if index else points_m).T - (camera.position_m @ turn)[:, None]
        rows = rows[(x > left * z) & (x < right * z) & (y > top * z) & (y < bottom * z) & (z < reach_m[photo])]
        yield photo, rows, points_m[rows] - camera.position_m

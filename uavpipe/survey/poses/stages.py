"""The work of solving a flight, as cached tasks: features, links, patches, and the join."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from uavpipe.errors import PhotoError
from uavpipe.flight.photo import Photo
from uavpipe.survey.poses.features import pose_features
from uavpipe.survey.poses.links import NO_LINKS, Links, pose_links
from uavpipe.survey.poses.pairs import circling, measured_ranges_m, nearby_pairs, next_pairs, subjects_xy
from uavpipe.survey.poses.patches import cut
from uavpipe.survey.poses.priors import Ints, Mask, Priors, groups
from uavpipe.survey.poses.sketch import aimed_by_links, reckoned
from uavpipe.survey.poses.solving import pose_bundles, pose_patch
from uavpipe.survey.work import Arrays, Key, Work

FEATURES_VERSION, LINKS_VERSION, SOLVING_VERSION = 1, 1, 1  # raise one when its results would change
NO_FEATURES: Arrays = {"spots": np.empty(0)}  # of a photo that was lost during the run
PHOTOS_A_TASK = 8  # whose pairs are matched together: more would share more features, and fewer share out better
RECKONINGS = 4  # rounds of looking for earlier passes, each from the positions that the last gave
SAME_PASS = 8  # keyframes fewer apart overlap without the drone having come back
PATCH_PHOTOS = 120  # a patch also solves its photos' partners outside it, about a third as many again


@dataclass(frozen=True, eq=False)
class _Batch:
    """One task's result, which stays on disk until it is asked for."""

    key: Key
    photos: Ints  # those that the result may name
    results: Sequence[Arrays | PhotoError]
    index: int

    def read(self) -> Links:
        result = self.results[self.index]
        return NO_LINKS if isinstance(result, PhotoError) else Links(**result)


def solve_flight(flown: Sequence[Photo], priors: Priors, work: Work) -> tuple[Arrays | PhotoError, dict[str, str]]:
    """The result of `pose_bundles`, and why each photo that could not be decoded was not."""
    ways = list(zip(circling(priors).tolist(), priors.skyward.tolist(), strict=True))
    items = [(photo.path, photo.width, photo.height, *way) for photo, way in zip(flown, ways, strict=True)]
    keys: list[Key] = [(FEATURES_VERSION, photo.digest, *way) for photo, way in zip(flown, ways, strict=True)]
    features = work.cached("Finding features", pose_features, keys, items.__getitem__)
    unreadable = {p.name: str(found) for p, found in zip(flown, features, strict=True) if isinstance(found, PhotoError)}
    priors = priors.take(np.flatnonzero([photo.name not in unreadable for photo in flown]))
    if len(priors) < 2:
        return {}, unreadable

    def match(activity: str, pairs: Ints) -> list[_Batch]:
        return _match(activity, priors, pairs, keys, features, work)

    batches = match("Matching along passes", next_pairs(priors))
    if not priors.located.any():
        priors = ranged = _reckon(priors, batches, match, any(photo.height_m is not None for photo in flown))
    else:
        along = _read(priors, batches, matches=False)
        ranged = replace(priors, range_m=measured_ranges_m(priors, along.photos, along.step))
        if (priors.filmed & ~priors.aimed).any():
            priors = ranged = aimed_by_links(ranged, _read(priors, batches, matches=True))
        batches += match("Matching between passes", nearby_pairs(ranged))
    patched = len(priors) > PATCH_PHOTOS
    if patched:
        batches = _solve_patches(ranged, batches, work)
    (solved,) = work.cached(
        "Joining patches" if patched else "Solving poses",
        pose_bundles,
        [_solving_key(ranged, batches)],
        lambda _: (ranged, Links.joined([batch.read() for batch in batches]), patched),
    )
    return solved, unreadable


def _read(priors: Priors, batches: Sequence[_Batch], *, matches: bool) -> Links:
    """Between rows of `priors`."""
    links = Links.joined([each if matches else each.with_matches(each.link < 0) for each in map(_Batch.read, batches)])
    return replace(links, photos=np.searchsorted(priors.number, links.photos))


def _reckon(
    priors: Priors, batches: list[_Batch], match: Callable[[str, Ints], list[_Batch]], has_heights: bool
) -> Priors:
    """Positions for a video that has none. Adds to `batches` the pairs that those show to be of one place.

    Dead reckoning drifts, but each link to an earlier pass brings the keyframes after it back in line.
    """
    priors = aimed_by_links(priors, links := _read(priors, batches, matches=True))
    tried: set[tuple[int, ...]] = set()
    for _ in range(RECKONINGS):
        pairs = nearby_pairs(reckoned(priors, links, has_heights))
        pairs = pairs[np.diff(pairs)[:, 0] > SAME_PASS] if tried else pairs
        tied = links.photos[np.diff(links.photos)[:, 0] > SAME_PASS]
        if not (fresh := sorted({*map(tuple, pairs[~np.isin(pairs, tied).all(axis=1)].tolist())} - tried)):
            break
        tried.update(fresh)
        batches += match("Matching between passes", np.array(fresh))
        links = _read(priors, batches, matches=False)
    return reckoned(priors, links, has_heights)


def _match(
    activity: str,
    priors: Priors,
    pairs: Ints,
    sources: Sequence[Key],
    features: Sequence[Arrays | PhotoError],
    work: Work,
) -> list[_Batch]:
    """`pairs` are rows of `priors`; `features` and their keys go by flight number."""

    def attempt(tasks: list[Ints]) -> list[_Batch]:
        parts = [priors.take(np.unique(task)) for task in tasks]
        local = [np.unique(task, return_inverse=True)[1].reshape(-1, 2) for task in tasks]
        keys: list[Key] = [
            (LINKS_VERSION, part.digest(), [sources[number] for number in part.number], rows.tolist())
            for part, rows in zip(parts, local, strict=True)
        ]

        def item(n: int) -> tuple[Priors, list[Arrays], Ints]:
            found = [features[number] for number in parts[n].number]
            return parts[n], [NO_FEATURES if isinstance(each, PhotoError) else each for each in found], local[n]

        results = work.cached(activity, pose_links, keys, item)
        return _batches(keys, parts, results)

    tasks = [pairs[rows] for rows in groups(pairs[:, 0] // PHOTOS_A_TASK)]
    batches = attempt(tasks)
    done = {batch.index for batch in batches}
    # One pair that kills its worker is not to cost the others theirs.
    singles = [pair[None] for number, task in enumerate(tasks) if number not in done for pair in task]
    return batches + (attempt(singles) if singles else [])


def _solve_patches(priors: Priors, batches: list[_Batch], work: Work) -> list[_Batch]:
    cores = [priors.number[rows] for rows in cut(subjects_xy(priors), PATCH_PHOTOS)]
    patch_of = np.zeros(priors.number.max() + 1, int)
    for patch, core in enumerate(cores):
        patch_of[core] = patch
    touching: list[list[_Batch]] = [[] for _ in cores]
    for batch in batches:
        for patch in np.unique(patch_of[batch.photos]):
            touching[patch].append(batch)
    parts = [
        priors.take(np.searchsorted(priors.number, np.unique(np.concatenate([core, *(b.photos for b in near)]))))
        for core, near in zip(cores, touching, strict=True)
    ]
    keys = [(*_solving_key(part, near), core.tolist()) for part, near, core in zip(parts, touching, cores, strict=True)]

    def item(n: int) -> tuple[Priors, Links, Mask]:
        links = [each.where((patch_of[each.photos] == n).any(axis=1)) for each in map(_Batch.read, touching[n])]
        return parts[n], Links.joined(links), patch_of[parts[n].number] == n

    return _batches(keys, parts, work.cached("Solving patches", pose_patch, keys, item))


def _batches(keys: Sequence[Key], parts: Sequence[Priors], results: Sequence[Arrays | PhotoError]) -> list[_Batch]:
    """Without those that failed, so that what is solved without them is not cached under their keys."""
    return [_Batch(keys[n], parts[n].number, results, n) for n in range(len(keys)) if isinstance(results[n], dict)]


def _solving_key(priors: Priors, batches: Sequence[_Batch]) -> Key:
    return SOLVING_VERSION, priors.digest(), sha256(repr([batch.key for batch in batches]).encode()).hexdigest()

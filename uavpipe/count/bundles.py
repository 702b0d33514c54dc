"""From solved poses to matched bundles, many at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.sources import Matched, match
from uavpipe.count.stragglers import NEAR_RANGES, placed_by_fruit
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.pairs import overlapped, with_ties
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.frame import Shot
from uavpipe.survey.poses import Poses
from uavpipe.survey.work import Work

ROUNDS = 4  # each reaches a little farther round a tree


def match_bundles(
    poses: Poses,
    boxes: Mapping[str, Boxes],
    batteries: Mapping[str, int],
    measure: Callable[[Sequence[Bundle]], list[Surface]],
    work: Work,
) -> list[Matched]:
    """The largest first, no photo in two. `batteries` has every photo, in the order flown.

    A bundle may take in the photos of a smaller one beside it, so that one waits. All the others go together.
    """
    searched, taken = [shot for shot in poses.shots if shot.photo.name in boxes], set[str]()
    index = shapely.STRtree([shapely.Point(shot.camera.position_m[:2]) for shot in searched])
    order = {name: number for number, name in enumerate(batteries)}

    def beside(source: Matched) -> list[Shot]:
        rows = index.query(source.surface.seen, "dwithin", NEAR_RANGES * source.range_m)
        near = [searched[row] for row in np.sort(rows)]
        return [shot for shot in near if shot.photo.name not in taken and shot.photo.name not in source.group.cameras]

    def matched_now(bundles: dict[int, Bundle]) -> dict[int, Matched]:
        every = list(bundles.values())
        return dict(zip(bundles, match(every, measure(every), boxes, batteries, work), strict=True))

    def grown(bundles: dict[int, Bundle]) -> dict[int, Matched]:
        sources = matched_now(bundles)
        for _ in range(ROUNDS):
            growing = [sources[number] for number in bundles]
            added = placed_by_fruit(growing, [beside(source) for source in growing], boxes, batteries, work)
            pairs = zip(bundles.items(), added, strict=True)
            if not (bundles := {number: _joined(own, more, order) for (number, own), more in pairs if more.shots}):
                break
            sources |= matched_now(bundles)
        return sources

    waiting, matched = _precedence(poses.bundles), {}
    rank = {number: place for place, number in enumerate(waiting)}
    owner = {shot.photo.name: number for number in waiting for shot in poses.bundles[number].shots}
    while waiting:
        ready = [number for number, before in waiting.items() if not any(other in waiting for other in before)]
        left = {number: overlapped(_without(poses.bundles[number], taken)) for number in ready}
        sources = grown({number: bundle for number, bundle in left.items() if bundle})
        for number in ready:
            if source := sources.get(number):
                if not taken.isdisjoint(source.group.cameras):
                    continue  # another has just taken some of its photos, so it is matched again without them
                owners = {owner[name] for name in source.group.cameras if name in owner}
                if any(other in waiting and rank[other] < rank[number] for other in owners):
                    continue  # it has reached into a larger one, which has the first claim
                if source.holds_together(boxes):
                    matched[number] = source
                    taken.update(source.group.cameras)
            del waiting[number]
    return [matched[number] for number in sorted(matched)]


def _precedence(bundles: Sequence[Bundle]) -> dict[int, list[int]]:
    """Each bundle's number, the largest first, with those before it that are aimed within a range of where it is."""
    tied = [with_ties(bundle) for bundle in bundles]
    # Equals go by their content. In the order flown, each tree of a row would wait for the last.
    numbers = sorted(
        (number for number, bundle in enumerate(tied) if bundle.shots),
        key=lambda number: (-len(bundles[number].shots), tied[number].shots[0].photo.digest),
    )
    subjects = [_subject(tied[number]) for number in numbers]
    aims = np.array([aims for aims, _ in subjects], object)
    before: dict[int, list[int]] = {number: [] for number in numbers}
    for pair in shapely.STRtree(aims).query(aims, "dwithin", np.array([range_m for _, range_m in subjects])).T:
        if pair[0] != pair[1]:
            before[numbers[pair.max()]].append(numbers[pair.min()])
    return before


def _subject(bundle: Bundle) -> tuple[shapely.MultiPoint, float]:
    """Where its photos are aimed, and their usual range."""
    ranges_m = [bundle.range_m(shot) for shot in bundle.shots]
    aims_m = [
        shot.camera.position_m[:2] + range_m * shot.camera.attitude.camera_to_world[:2, 2]
        for shot, range_m in zip(bundle.shots, ranges_m, strict=True)
    ]
    return shapely.MultiPoint(aims_m), float(np.median(ranges_m))


def _without(bundle: Bundle, names: set[str]) -> Bundle:
    return replace(bundle, shots=[shot for shot in bundle.shots if shot.photo.name not in names])


def _joined(first: Bundle, second: Bundle, order: Mapping[str, int]) -> Bundle:
    shots = sorted([*first.shots, *second.shots], key=lambda shot: order[shot.photo.name])
    return Bundle(shots, first.ties_m | second.ties_m)

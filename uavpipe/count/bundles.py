"""From solved poses to matched bundles, with the photos that only their fruit can place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.sources import Matched
from uavpipe.count.stereo.resection import MAX_FRUIT, Sought, resect
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy import Surface, overlapped
from uavpipe.survey.frame import Shot
from uavpipe.survey.poses import Poses
from uavpipe.survey.work import Work

ROUNDS = 4  # each reaches a little farther round a tree
LEAST_GAIN = 0.04  # share of a bundle's photos: fewer are not worth matching it again
SAME_BATTERY_M, OTHER_BATTERY_M = 1.5, 6.0  # how far plain GPS puts a photo from where a bundle would
NEAR_RANGES = 2.0  # a photo with no fruit of the bundle within so many of its ranges shows other trees


def match_bundles(
    poses: Poses,
    boxes: Mapping[str, Boxes],
    batteries: Mapping[str, int],
    measure: Callable[[Bundle], Surface],
    work: Work,
) -> list[Matched]:
    """The largest first, no photo in two. `batteries` has every photo, in the order flown."""
    searched, taken = [shot for shot in poses.shots if shot.photo.name in boxes], set[str]()
    index = shapely.STRtree([shapely.Point(shot.camera.position_m[:2]) for shot in searched])
    order, matched = {name: number for number, name in enumerate(batteries)}, []
    for whole in poses.bundles:
        bundle = overlapped(replace(whole, shots=[shot for shot in whole.shots if shot.photo.name not in taken]))
        if bundle is None:
            continue
        source = Matched.of(bundle, measure(bundle), boxes, batteries, work)
        for _ in range(ROUNDS):
            range_m = float(np.median([view.range_m for view in source.views]))
            rows = index.query(source.surface.seen, "dwithin", NEAR_RANGES * range_m)
            near = [searched[row] for row in np.sort(rows)]
            outside = [s for s in near if s.photo.name not in taken and s.photo.name not in source.group.cameras]
            added = _placed_by_fruit(source, range_m, outside, boxes, batteries, work)
            if len(added.shots) < LEAST_GAIN * len(bundle.shots):
                break
            shots = sorted([*bundle.shots, *added.shots], key=lambda shot: order[shot.photo.name])
            bundle = Bundle(shots, bundle.ties_m | added.ties_m)
            source = Matched.of(bundle, measure(bundle), boxes, batteries, work)
        if source.holds_together(boxes):
            matched.append(source)
            taken.update(source.group.cameras)
    return matched


def _placed_by_fruit(
    source: Matched,
    range_m: float,
    shots: Sequence[Shot],
    boxes: Mapping[str, Boxes],
    batteries: Mapping[str, int],
    work: Work,
) -> Bundle:
    fruit, added = source.fruit, Bundle([], {})
    sure = np.flatnonzero(fruit.views > 1)
    if not len(sure) or not shots:
        return added
    index, own = KDTree(fruit.points_m[sure, :2]), {batteries[name] for name in source.group.cameras}
    near_m = index.query([shot.camera.position_m[:2] for shot in shots])[0]
    shots = [shot for shot, away_m in zip(shots, near_m, strict=True) if away_m < NEAR_RANGES * range_m]
    if len(shots) < LEAST_GAIN * len(source.views):
        return added

    def sought(shot: Shot) -> Sought:
        camera, name = shot.camera, shot.photo.name
        aim_m = camera.position_m[:2] + range_m * camera.attitude.camera_to_world[:2, 2]
        rows = sure[index.query(aim_m, range(1, min(MAX_FRUIT, len(sure)) + 1))[1]]
        reach_m = SAME_BATTERY_M if batteries[name] in own else OTHER_BATTERY_M
        return Sought(camera, boxes[name], reach_m, fruit.points_m[rows], fruit.diameters_m[rows], fruit.miss_m)

    for shot, found in zip(shots, work.map("Placing by fruit", resect, [sought(s) for s in shots]), strict=True):
        if isinstance(found, tuple):
            added.shots.append(Shot(shot.photo, found[0]))
            added.ties_m[shot.photo.name] = found[1]
    return added

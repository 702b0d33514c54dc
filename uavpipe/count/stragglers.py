"""The photos beside a matched bundle that only their fruit can place in it."""

from collections.abc import Mapping, Sequence
from functools import partial

from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.sources import Matched
from uavpipe.count.stereo.resection import MAX_FRUIT, VERSION, Sought, fruit_pose
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.frame import Shot
from uavpipe.survey.work import Task, Work, cached_together, camera_key, digest

LEAST_GAIN = 0.04  # share of a bundle's photos: fewer are not worth matching it again
SAME_BATTERY_M, OTHER_BATTERY_M = 1.5, 6.0  # how far plain GPS puts a photo from where a bundle would
NEAR_RANGES = 2.0  # a photo with no fruit of the bundle within so many of its ranges shows other trees


def placed_by_fruit(
    sources: Sequence[Matched],
    beside: Sequence[Sequence[Shot]],
    boxes: Mapping[str, Boxes],
    batteries: Mapping[str, int],
    work: Work,
) -> list[Bundle]:
    """For each source, those of the shots `beside` it that fit its fruit; none if they are too few to matter."""
    tasks = [_tasks(source, shots, boxes, batteries) for source, shots in zip(sources, beside, strict=True)]
    results = cached_together(work, "Placing by fruit", fruit_pose, [list(own.values()) for own in tasks])
    bundles = []
    for source, own, poses in zip(sources, tasks, results, strict=True):
        added = Bundle([], {})
        for shot, pose in zip(own, poses, strict=True):
            if isinstance(pose, dict) and pose:
                camera = Camera(shot.camera.lens, pose["position_m"], Attitude(*pose["angles_deg"].tolist()))
                added.shots.append(Shot(shot.photo, camera))
                added.ties_m[shot.photo.name] = pose["ties_m"]
        bundles.append(added if len(added.shots) >= LEAST_GAIN * len(source.views) else Bundle([], {}))
    return bundles


def _tasks(
    source: Matched, shots: Sequence[Shot], boxes: Mapping[str, Boxes], batteries: Mapping[str, int]
) -> dict[Shot, Task[Sought]]:
    fruit, range_m = source.fruit, source.range_m
    points_m, diameters_m = fruit.points_m[fruit.views > 1], fruit.diameters_m[fruit.views > 1]
    if not len(points_m) or not shots:
        return {}
    index, own = KDTree(points_m[:, :2]), {batteries[name] for name in source.group.cameras}
    near_m = index.query([shot.camera.position_m[:2] for shot in shots])[0]
    shots = [shot for shot, away_m in zip(shots, near_m, strict=True) if away_m < NEAR_RANGES * range_m]
    if len(shots) < LEAST_GAIN * len(source.views):
        return {}
    pattern = VERSION, digest(points_m, diameters_m), fruit.miss_m, range_m

    def sought(camera: Camera, seen: Boxes, reach_m: float) -> Sought:
        aim_m = camera.position_m[:2] + range_m * camera.attitude.camera_to_world[:2, 2]
        rows = index.query(aim_m, range(1, min(MAX_FRUIT, len(points_m)) + 1))[1]
        return Sought(camera, seen, reach_m, points_m[rows], diameters_m[rows], fruit.miss_m)

    def task(camera: Camera, name: str) -> Task[Sought]:
        seen, reach_m = boxes[name], SAME_BATTERY_M if batteries[name] in own else OTHER_BATTERY_M
        key = pattern, camera_key(camera), digest(seen.xyxy, seen.score), reach_m
        return key, partial(sought, camera, seen, reach_m)

    return {shot: task(shot.camera, shot.photo.name) for shot in shots}

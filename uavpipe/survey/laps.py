"""Photos that circle one tree. Their lines of sight meet in it, which places the tree and gives their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.survey.frame import Shot
from uavpipe.survey.parallax import baseline

MIN_PHOTOS = 3  # two that face each other across two rows would meet as well
MAX_MISS_M = 0.9  # of one photo's crown from the lap's: three times the jitter of plain GPS, and short of the next tree
MIN_RANGE_M = 1.0  # to the middle of a crown. The lines of a drone that turns on the spot meet nearer
# RMS distance of the cameras' unit axes from their mean: 0.35 for three that are 25 degrees apart, and 0 along a pass.
MIN_TURN = 0.35


@dataclass(frozen=True, eq=False)
class Lap:
    rows: slice  # of the shots
    ranges_m: Floats  # from each camera to the middle of the crown


def find_laps(shots: Sequence[Shot], axes: Floats, sizes: Floats) -> list[Lap]:
    """The runs of `shots`, which are in the order flown, whose subjects are in one place.

    `axes` are N by 3 unit directions to each subject. `sizes` are N by K measures of its range, best first, each in a
    unit that is the same all round one tree, or NaN.
    """
    steps_m = [baseline(before, shot) for before, shot in zip([shots[0], *shots], shots, strict=False)]
    places_m = np.cumsum(steps_m, axis=0)
    forward = np.array([shot.camera.attitude.camera_to_world[:, 2] for shot in shots])
    laps, start = [], 0
    while start + MIN_PHOTOS <= len(shots):
        lap = None
        for stop in range(start + MIN_PHOTOS, len(shots) + 1):
            rows = slice(start, stop)
            if (ranges_m := _meet(places_m[rows], axes[rows], sizes[rows])) is None:
                break
            lap = Lap(rows, ranges_m)
        if lap and lap.ranges_m.min() >= MIN_RANGE_M and forward[lap.rows].var(axis=0).sum() >= MIN_TURN**2:
            laps.append(lap)
            start = lap.rows.stop
        else:
            start = lap.rows.stop - MIN_PHOTOS + 1 if lap else start + 1
    return laps


def _meet(places_m: Floats, axes: Floats, sizes: Floats) -> Floats | None:
    """The ranges, in the proportions of the first measure that all have, at which the lines end in one place."""
    for ranges in sizes.T[np.isfinite(sizes).all(axis=0)][:1]:
        reaches = axes * ranges[:, None]
        reaches, apart_m = reaches - reaches.mean(axis=0), places_m - places_m.mean(axis=0)
        (unit_m,) = np.linalg.lstsq(reaches.reshape(-1, 1), -apart_m.ravel())[0]
        if np.linalg.norm(apart_m + unit_m * reaches, axis=1).max() <= MAX_MISS_M:
            return np.asarray(unit_m * ranges)
    return None

"""Tracklets thinned to moments: one place for each in each short run of frames, which saves time and evens jitter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uavpipe.count.tracking.linking import CUT_JITTER, JITTER, PARALLAX
from uavpipe.count.tracking.sightings import Ints, Sightings
from uavpipe.count.tracking.view import View
from uavpipe.flight.camera import Floats

MOST_MOVE, MOST_STEPS = 0.05, 8  # focal lengths, and steps: within so short a run, parallax is a straight line
BIAS = 0.08  # of a box's size: the error in its middle that many frames do not average away


@dataclass(frozen=True, eq=False)
class Moment:
    """Where N tracklets were at one time. Lengths are in focal lengths."""

    first_frame: int
    time: float  # in steps
    tracklet: Ints
    xy: Floats
    error_xy: Floats  # standard deviations
    size: Floats


@dataclass(frozen=True, eq=False)
class _Frame:
    number: int
    time: float
    tracklet: Ints
    xy: Floats
    size: Floats
    cut: Floats
    shift: Floats  # of the whole picture, since the run's first frame


def find_moments(sightings: Sightings, tracklets: Ints, view: View) -> Iterator[Moment]:
    run: list[_Frame] = []
    moved = 0.0
    for number, rows in sightings.by_frame():
        boxes, time, shift = sightings.boxes[rows], number / view.step, np.zeros(2)
        xy, size = view.measure(boxes)
        if run:
            _, now, before = np.intersect1d(tracklets[rows], run[-1].tracklet, True, return_indices=True)
            moves = xy[now] - run[-1].xy[before]
            move = np.median(np.hypot(*moves.T)) if len(now) else np.inf
            if moved + move > MOST_MOVE or time - run[0].time >= MOST_STEPS:
                yield _condense(run, moved)
                run, moved = [], 0.0
            else:
                moved, shift = moved + move, run[-1].shift + moves.mean(axis=0)
        run.append(_Frame(number, time, tracklets[rows], xy, size, view.cuts(boxes).astype(float), shift))
    if run:
        yield _condense(run, moved)


def _condense(run: list[_Frame], moved: float) -> Moment:
    """At the middle frame, by a line through each tracklet's boxes, less the shift that all share."""
    middle = run[len(run) // 2]
    tracklet, own, boxes = np.unique(np.concatenate([f.tracklet for f in run]), return_inverse=True, return_counts=True)

    def mean(values: Floats) -> Floats:
        return np.column_stack([np.bincount(own, column) for column in values.T]) / boxes[:, None]

    time = np.concatenate([np.full((len(f.xy), 1), f.time - middle.time) for f in run])
    xy = np.concatenate([f.xy - f.shift + middle.shift for f in run])
    size = mean(np.concatenate([f.size for f in run])[:, None])
    when, where, scatter = mean(time), mean(xy), (JITTER * size) ** 2 / boxes[:, None]
    parallax = PARALLAX * moved / max(run[-1].time - run[0].time, 1) + 1e-9
    firmness = mean(time**2) - when**2 + scatter / parallax**2
    slope = (mean(time * xy) - when * where) / firmness
    bias = size * (BIAS + CUT_JITTER * mean(np.concatenate([f.cut for f in run])))
    error_xy = np.sqrt(bias**2 + scatter * (1 + when**2 / firmness))
    return Moment(run[0].number, middle.time, tracklet, where - slope * when, error_xy, size[:, 0])

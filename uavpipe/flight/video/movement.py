"""How far the view has moved between frames, and how sharp a frame is, from small grey copies of them."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.video.reading import Frame

Shifts = NDArray[np.float32]  # CELLS by 2: right and down, in widths and heights of the picture

JUDGED_PX = 960  # the long side at which sharpness is judged: about the scale at which fruit is searched for
GRID = 12  # cells a side
CELLS = GRID * GRID
WINDOW_PX, LEVELS = 21, 4  # of Lucas and Kanade's method, which then follows a shift of about a sixth of the picture
RETURN_PX = 1.0  # a cell that is followed there and back must end so near its start
LEAST_FOLLOWED = 0.15  # of the cells: the rest may be sky
BLANK = 4.0  # grey levels of detail, below which a picture shows nothing to follow
SPIN_WEIGHT = 0.6  # which leaves a keyframe in about 15 degrees of a turn
NEARER_PERCENTILE = 75  # crowns are nearer than the ground and so move faster, and they bear the fruit


@dataclass(frozen=True, eq=False)
class Glimpse:
    small: NDArray[np.uint8]
    sharpness: float  # comparable only between frames of much the same view

    @classmethod
    def of(cls, frame: Frame) -> Glimpse:
        grey = frame.grey(min(1.0, JUDGED_PX / max(frame.video.width, frame.video.height)))
        # A smear takes the detail of one direction only, so the two are multiplied.
        across, down = (_spread(cv2.Sobel(grey, cv2.CV_16S, *order, ksize=1)) for order in ((2, 0), (0, 2)))
        small = cv2.pyrDown(grey) if max(grey.shape) > JUDGED_PX / 2 else grey
        return cls(np.asarray(small, np.uint8), float(np.sqrt(across * down)))

    @property
    def is_blank(self) -> bool:
        return _spread(cv2.Laplacian(self.small, cv2.CV_16S)) < BLANK


def no_shifts() -> Shifts:
    return np.zeros((CELLS, 2), np.float32)


def shifts_between(earlier: Glimpse, later: Glimpse) -> Shifts | None:
    """None if the one cannot be followed into the other. Shifts add up over frames, and a way back undoes them."""
    size = np.array(earlier.small.shape[::-1], np.float32)
    starts = ((np.indices((GRID, GRID)).reshape(2, -1).T + 0.5) / GRID * size).astype(np.float32)
    ends, there = _follow(earlier, later, starts)
    returns, back = _follow(later, earlier, ends)
    followed = there & back & (np.linalg.norm(returns - starts, axis=1) < RETURN_PX)
    if followed.mean() < LEAST_FOLLOWED:
        return None
    shifts_px = (ends - starts)[followed]
    # A spin about the line of sight shows nothing from a new side, so it counts only enough to keep the frames linked.
    arms = starts[followed] - starts[followed].mean(axis=0)
    tangents = arms[:, ::-1] * (-1, 1)
    spin_rad = (shifts_px * tangents).sum() / (arms**2).sum()
    shifts_px = shifts_px - (1 - SPIN_WEIGHT) * spin_rad * tangents
    shifts = np.tile(np.median(shifts_px, axis=0), (CELLS, 1))
    shifts[followed] = shifts_px
    return np.asarray(shifts / size, np.float32)


def movement(shifts: Shifts) -> float:
    """In pictures: 0.25 leaves three quarters of the nearer things in view."""
    return float(np.percentile(np.linalg.norm(shifts, axis=1), NEARER_PERCENTILE))


def _follow(
    source: Glimpse, target: Glimpse, points: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        source.small, target.small, points, points.copy(), winSize=(WINDOW_PX, WINDOW_PX), maxLevel=LEVELS
    )
    return np.asarray(ends, np.float32).reshape(-1, 2), found.ravel() > 0


def _spread(image: cv2.typing.MatLike) -> float:
    return float(cv2.meanStdDev(image)[1][0, 0])

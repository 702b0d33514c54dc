"""What the boxes tell of a video that is not at hand: the size of its frames, and their spacing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.sightings import Sightings
from uavpipe.flight.camera import Floats

LEAST_ASPECT = 9 / 16  # fruit may hang in a band, which leaves the frame's short side unknown
FOCAL_SHARE = 0.7  # of the long side: a drone's usual lens
EDGE_SHARE = 0.002  # of the long side


@dataclass(frozen=True, eq=False)
class View:
    extent_px: Floats  # width and height
    step: int  # 1, or N where only every Nth frame has boxes

    @classmethod
    def of(cls, sightings: Sightings) -> View:
        """Needs at least one box."""
        reach_px = sightings.boxes.xyxy[:, 2:].max(axis=0).astype(float).clip(1)
        return cls(reach_px.clip(LEAST_ASPECT * reach_px.max()), sightings.step)

    @property
    def _focal_px(self) -> float:
        return float(FOCAL_SHARE * self.extent_px.max())

    def measure(self, boxes: Boxes) -> tuple[Floats, Floats]:
        """Centres from the middle of the frame, and sizes, both in focal lengths."""
        size_px = np.sqrt(boxes.extent_xy.clip(1).prod(axis=1, dtype=float))
        return (boxes.centre_xy - self.extent_px / 2) / self._focal_px, size_px / self._focal_px

    def excludes(self, xy: Floats) -> NDArray[np.bool_]:
        """Whether each place, as from `measure`, lies beyond the frame."""
        return np.asarray((abs(xy) > self.extent_px / 2 / self._focal_px).any(axis=-1))

    def cuts(self, boxes: Boxes) -> NDArray[np.bool_]:
        """N by 2: whether the frame's edge may have cut each box in x and in y, and so moved its centre."""
        beyond_px = np.minimum(abs(boxes.xyxy[:, :2]), self.extent_px - boxes.xyxy[:, 2:])
        return np.asarray(beyond_px < EDGE_SHARE * self.extent_px.max())

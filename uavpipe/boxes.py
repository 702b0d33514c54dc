"""Detections as parallel arrays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes in one picture. N may be 0.

    Coordinates are pixels of the upright picture, with (0, 0) at the top left corner of the first pixel.
    """

    xyxy: NDArray[np.float32]
    score: NDArray[np.float32]
    class_id: NDArray[np.int32]

    @classmethod
    def of(cls, xyxy: ArrayLike = (), score: ArrayLike = 1.0, class_id: ArrayLike = 0) -> Boxes:
        """Boxes from anything array-like; one score or class stands for all. No arguments give no boxes."""
        corners = np.asarray(xyxy, np.float32).reshape(-1, 4)
        return cls(corners, np.full(len(corners), score, np.float32), np.full(len(corners), class_id, np.int32))

    @classmethod
    def join(cls, parts: Iterable[Boxes]) -> Boxes:
        every = [cls.of(), *parts]
        return cls(
            np.concatenate([part.xyxy for part in every]),
            np.concatenate([part.score for part in every]),
            np.concatenate([part.class_id for part in every]),
        )

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer] | slice) -> Boxes:
        return Boxes(self.xyxy[rows], self.score[rows], self.class_id[rows])

    @property
    def centre_xy(self) -> NDArray[np.float32]:
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2

    @property
    def extent_xy(self) -> NDArray[np.float32]:
        """N by 2: width and height."""
        return self.xyxy[:, 2:] - self.xyxy[:, :2]

    @property
    def size_px(self) -> NDArray[np.float32]:
        """The side of the square with each box's area."""
        return np.asarray(np.sqrt(self.extent_xy.prod(axis=1)))

    def above(self, score: float) -> Boxes:
        return self[self.score >= score]

    def shifted(self, x: float, y: float) -> Boxes:
        return replace(self, xyxy=self.xyxy + np.array([x, y, x, y], np.float32))

    def scaled(self, x: float, y: float) -> Boxes:
        return replace(self, xyxy=self.xyxy * np.array([x, y, x, y], np.float32))

    def clipped(self, width: float, height: float) -> Boxes:
        """Cut to the picture, without the boxes that have no area left."""
        inside = replace(self, xyxy=self.xyxy.clip(0, np.array([width, height, width, height], np.float32)))
        return inside[inside.extent_xy.min(axis=1) > 0]

    def overlaps(self, other: Boxes) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        """Own rows, the other's rows and the IoU of every pair of boxes that touch, without comparing all pairs."""
        own, theirs = shapely.STRtree(shapely.box(*other.xyxy.T)).query(shapely.box(*self.xyxy.T))
        return own, theirs, self[own].iou(other[theirs])

    def iou(self, other: Boxes) -> NDArray[np.float32]:
        """Of each box with the other's in the same row."""
        sides = np.minimum(self.xyxy, other.xyxy)[:, 2:] - np.maximum(self.xyxy, other.xyxy)[:, :2]
        shared, own, theirs = (xy[:, 0] * xy[:, 1] for xy in (sides.clip(0), self.extent_xy, other.extent_xy))
        return np.asarray(shared / (own + theirs - shared))

"""The boxes of a whole video as parallel arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes

Ints = NDArray[np.int64]

UNCOUNTED = -1  # the id of a box that counts for nothing


@dataclass(frozen=True, eq=False)
class Sightings:
    """N boxes, each with the number of its frame, in any order. N may be 0. Boxes without scores have a score of 1."""

    frame: Ints
    boxes: Boxes

    @classmethod
    def of(cls, frames: Iterable[tuple[int, Boxes]]) -> Sightings:
        """From each frame's number and boxes."""
        pairs = list(frames)
        numbers = np.array([number for number, _ in pairs], np.int64)
        return cls(numbers.repeat([len(boxes) for _, boxes in pairs]), Boxes.join(boxes for _, boxes in pairs))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer] | slice) -> Sightings:
        return Sightings(self.frame[rows], self.boxes[rows])

    @property
    def step(self) -> int:
        """1, or N where only every Nth frame has boxes."""
        return int(np.gcd.reduce(np.diff(np.unique(self.frame)))) or 1

    def by_frame(self) -> Iterator[tuple[int, Ints]]:
        """The number and the rows of each frame that has boxes, in the order of the video."""
        order = np.argsort(self.frame, kind="stable")
        numbers, starts = np.unique(self.frame[order], return_index=True)
        return zip(numbers.tolist(), np.split(order, starts)[1:], strict=True)


def typical_length(boxes: Ints) -> float:
    """Of tracks with so many boxes each, the length of the one that a middling box is in: brief ones barely count."""
    return float(np.quantile(boxes, 0.5, weights=boxes, method="inverted_cdf"))

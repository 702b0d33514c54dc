"""One photo's labels as a tool wrote them, and the box around each kind of shape."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uavpipe.labels import check_box_count
from uavpipe.settings.dataset import Format

Corners = tuple[float, float, float, float]  # x1, y1, x2, y2


@dataclass
class Sheet:
    source: Path
    format: Format
    photo: str  # as written, perhaps with folders of another machine
    size: tuple[float, float] | None = None  # of the picture that the tool showed
    own_file: bool = False  # whether `source` holds this photo alone, and so is likely named after it
    declared: tuple[str, ...] = ()  # the classes that the file lists, used or not
    names: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)  # in pixels
    model_labelled: int = 0
    passed_over: int = 0  # points, lines and crowds

    def add(self, name: object, corners: Corners | None, *, by_model: bool = False) -> None:
        """Raises ValueError for a box without a name, or not made of finite numbers."""
        if corners is None:
            self.passed_over += 1
            return
        if name is None or not str(name).strip():
            raise ValueError(f"a box of {self.photo or 'the photo'} has no class")
        if not all(abs(value) < 1e9 for value in corners):
            raise ValueError(f"a box of {self.photo or 'the photo'} is not made of finite numbers")
        check_box_count(self.source, len(self.names) + 1)
        self.names.append(str(name).strip())
        self.corners.append(corners)
        self.model_labelled += by_model


def size_of(width: Any, height: Any) -> tuple[float, float] | None:
    """None for a size that is missing or 0, as labelImg writes at times."""
    size = float(width or 0), float(height or 0)
    return size if all(0 < side < math.inf for side in size) else None


def around(points: Any) -> Corners:
    """Of x, y pairs, nested or flat, in any order."""
    xy = np.array(points, float).reshape(-1, 2)
    (left, top), (right, bottom) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    return left, top, right, bottom


def turned(x: float, y: float, half_x: float, half_y: float, angle_deg: float, *, ellipse: bool = False) -> Corners:
    """Of a rectangle or an ellipse that is turned about its centre."""
    cos, sin = abs(math.cos(math.radians(angle_deg))), abs(math.sin(math.radians(angle_deg)))
    reach_x, reach_y = (
        math.hypot(*parts) if ellipse else sum(map(abs, parts))
        for parts in ((half_x * cos, half_y * sin), (half_x * sin, half_y * cos))
    )
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y


def turned_box(corners: Corners, angle_deg: float) -> Corners:
    left, top, right, bottom = corners
    return turned((left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2, angle_deg)

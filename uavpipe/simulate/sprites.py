"""The shapes that everything is made of: an outline and a small relief map each, on the square from -1 to 1.

`u` runs along a shape and `v` across it.
"""

from enum import IntEnum
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats

SIDE_PX = 64
VARIANTS = 16  # of each shape, so that neighbours do not look alike
CORNERS = 16


class Shape(IntEnum):
    LEAF = 0
    BLADE = 1  # a matt leaf: weeds, grass and litter
    TWIG = 2
    FRUIT = 3
    STONE = 4


ROUND = (Shape.FRUIT, Shape.STONE)  # these look the same from every side, so they are drawn facing the camera
GLOSS = np.array([0.2, 0.02, 0.0, 0.13, 0.0])  # brightness of each shape's highlight in full sun


@cache
def outlines() -> Floats:
    """Sprites by CORNERS by (u, v). Sprite `shape * VARIANTS + variant` is one variant of a shape."""
    rng = np.random.default_rng(0)
    return np.array([_outline(shape, rng) for shape in Shape for _ in range(VARIANTS)])


@cache
def reliefs() -> NDArray[np.float32]:
    """5 by sprites by v by u: the normal along, across and out of the shape; brightness; share of the second colour."""
    rng = np.random.default_rng(0)
    return np.stack([_relief(shape, rng) for shape in Shape for _ in range(VARIANTS)], axis=1).astype(np.float32)


def _outline(shape: Shape, rng: np.random.Generator) -> Floats:
    angle = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    u, v = np.cos(angle), np.sin(angle)
    if shape in (Shape.LEAF, Shape.BLADE):
        u = 1 - 2 * np.abs(np.linspace(0, 2, CORNERS, endpoint=False) % 2 - 1)
        v = np.sign(v) * (1 - u * u) ** rng.uniform(0.75, 1.0) * (1 - rng.uniform(-0.1, 0.25) * u)
    elif shape == Shape.TWIG:
        u, v = np.sign(u), v * (1 - 0.25 * np.sign(u))
    elif shape == Shape.STONE:
        angle = np.repeat(angle[::2] + rng.normal(0, 0.25, CORNERS // 2), 2)
        u, v = np.repeat(rng.uniform(0.65, 1, CORNERS // 2), 2) * (np.cos(angle), np.sin(angle))
    return np.column_stack([u, v])


def _relief(shape: Shape, rng: np.random.Generator) -> Floats:
    def noise(cells: int) -> Floats:
        field = cv2.resize(rng.normal(size=(cells, cells)), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
        return np.asarray(field, np.float64)

    u, v = np.meshgrid(*[np.linspace(-1, 1, SIDE_PX)] * 2)
    flat = np.ones_like(u)
    if shape == Shape.FRUIT:
        normal = [u + 0.03 * noise(9), v + 0.03 * noise(9), np.sqrt(np.maximum(1 - u * u - v * v, 0.02))]
        tip_u, tip_v = rng.normal(0, 0.5, 2)
        tip = np.exp(-((u - tip_u) ** 2 + (v - tip_v) ** 2) / 0.012)
        brightness = (1 + 0.07 * noise(7) + 0.07 * noise(28)) * (1 - 0.65 * tip) * (0.6 + 0.4 * normal[2])
        second = 0.7 + 0.45 * u + 0.14 * noise(5) + 0.07 * noise(20)
    elif shape == Shape.STONE:
        normal = [0.5 * u + 0.3 * noise(5), 0.5 * v + 0.3 * noise(5), flat]
        brightness, second = 1 + 0.15 * noise(14), 0.5 + 0.3 * noise(5)
    elif shape == Shape.TWIG:
        normal = [0 * u, v, flat]
        brightness, second = 1 + 0.2 * noise(14), 0 * u
    else:
        fold = rng.uniform(0.1, 0.5) * np.tanh(8 * v) - rng.uniform(0, 0.45) * v**3
        normal = [rng.uniform(0.1, 0.55) * u + 0.05 * noise(6), 0.06 * noise(7) - fold, flat]
        veins = np.maximum(np.cos(20 * (u - 0.35 * np.abs(v))), 0) ** 6
        brightness = 1 + 0.06 * noise(6) + 0.1 * veins
        second = np.exp(-((v / 0.07) ** 2)) + 0.15 * v**2
    return np.array([*(normal / np.linalg.norm(normal, axis=0)), brightness, second])

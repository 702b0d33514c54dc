"""Leaves, twigs, fruit and stones as parallel arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uavpipe.flight.camera import Floats
from uavpipe.simulate.sprites import VARIANTS, Shape

UP = np.array([0.0, 0.0, 1.0])


def unit(vectors: Floats) -> Floats:
    """The same directions with length 1. A zero vector stays zero."""
    return np.asarray(vectors / np.sqrt(np.einsum("...k,...k", vectors, vectors) + 1e-30)[..., None])


@dataclass(frozen=True, eq=False)
class Parts:
    """N sprites placed in the world (east, north, up). N may be 0."""

    centre_m: Floats
    along_m: Floats  # from the centre to the tip
    across_m: Floats  # from the centre to the side
    sprite: NDArray[np.int64]
    colour: Floats
    second_colour: Floats  # of a leaf's midrib or a fruit's blush
    sun: Floats  # share of the sunlight that reaches each part
    sky: Floats
    fruit_id: NDArray[np.int64]  # 0 for what is not a fruit, and below 0 for a leaf that is mistaken for one

    @classmethod
    def of(
        cls,
        shape: Shape,
        rng: np.random.Generator,
        centre_m: Floats,
        along_m: Floats,
        width_m: ArrayLike,
        colour: ArrayLike,
        tilt: float = 0.3,
    ) -> Parts:
        """Fully lit parts that face upwards, give or take `tilt` radians, each in its own shade of `colour`."""
        count = len(centre_m)
        across = unit(np.cross(UP + rng.normal(0, tilt, (count, 3)), along_m)) * np.reshape(width_m, (-1, 1)) / 2
        sprite = shape * VARIANTS + rng.integers(VARIANTS, size=count)
        shades = np.asarray(colour) * rng.normal(1, 0.08, (count, 1)) * rng.normal(1, 0.022, (count, 3))
        lit = np.ones(count)
        return cls(centre_m, along_m, across, sprite, shades, shades * (1.4, 1.3, 1.15), lit, lit, 0 * sprite)

    @classmethod
    def none(cls) -> Parts:
        return cls.of(Shape.LEAF, np.random.default_rng(0), np.empty((0, 3)), np.empty((0, 3)), 0, 0)

    @classmethod
    def join(cls, groups: Sequence[Parts]) -> Parts:
        return cls(*(np.concatenate([getattr(group, field.name) for group in groups]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.sprite)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> Parts:
        return Parts(*(getattr(self, field.name)[rows] for field in fields(self)))

    def coarser(self, factor: float, rng: np.random.Generator) -> Parts:
        """Fewer parts, `factor` times as long and wide, which cover as much."""
        kept = self[rng.random(len(self)) < factor**-2]
        return replace(kept, along_m=factor * kept.along_m, across_m=factor * kept.across_m)

    @property
    def shape(self) -> NDArray[np.int64]:
        return self.sprite // VARIANTS

    @property
    def area_m2(self) -> Floats:
        """Of a pointed leaf of each part's length and width, which is near enough for casting shade."""
        return np.asarray(8 / 3 * np.linalg.norm(self.along_m, axis=1) * np.linalg.norm(self.across_m, axis=1))

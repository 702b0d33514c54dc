"""The light and the colours of an orchard. Colours are display RGB from 0 to 255."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass, replace

import numpy as np

from uavpipe.flight.camera import Attitude, Floats

Colour = tuple[float, ...]


@dataclass(frozen=True)
class Look:
    """The defaults are a sunny autumn morning on red soil."""

    sun_bearing_deg: float = 140
    sun_elevation_deg: float = 58
    sunlight: float = 1.3
    skylight: float = 0.52
    leaf: Colour = (52, 78, 42)
    young_leaf: Colour = (100, 122, 54)
    weed: Colour = (108, 122, 64)
    soil: Colour = (132, 97, 72)
    fruit: Colour = (152, 158, 72)
    blush: Colour = (146, 70, 48)
    ripeness: float = 0.55  # how far the blush has spread on an average fruit, from 0 to 1
    leaf_length_m: float = 0.064
    fruit_elongation: float = 1.0  # length over width

    @property
    def towards_sun(self) -> Floats:
        return Attitude(self.sun_bearing_deg, self.sun_elevation_deg).camera_to_world[:, 2]

    @classmethod
    def random(cls, rng: np.random.Generator) -> Look:
        """Any weather from overcast to hard sun, on red, yellow, grey or dark soil, with green to ripe fruit."""

        def near(colour: Colour, spread: float) -> Colour:
            return tuple((np.array(colour) * rng.normal(1, spread) * rng.normal(1, spread / 2, 3)).tolist())

        soils = [cls.soil, (172, 112, 76), (170, 142, 98), (132, 122, 108), (100, 80, 62)]
        sunlight = rng.uniform(0, 1.6)
        return cls(
            sun_bearing_deg=rng.uniform(0, 360),
            sun_elevation_deg=rng.uniform(30, 85),
            sunlight=sunlight,
            skylight=rng.uniform(0.8, 1.3) - 0.4 * sunlight,
            leaf=near(cls.leaf, 0.14),
            young_leaf=near(cls.young_leaf, 0.12),
            weed=near(cls.weed, 0.14),
            soil=near(soils[rng.integers(len(soils))], 0.08),
            fruit=near(cls.fruit, 0.11),
            blush=near(cls.blush, 0.14),
            ripeness=rng.uniform(0, 1),
            leaf_length_m=rng.uniform(0.05, 0.08),
        )

    def as_other_crop(self, rng: np.random.Generator) -> Look:
        """The same day in another orchard: round to oval fruit, pale or deep, from purple through red to green."""

        def skin() -> Colour:
            rgb = colorsys.hsv_to_rgb(rng.uniform(-0.25, 0.3) % 1, rng.uniform(0.1, 0.85), rng.triangular(0.25, 1, 1))
            return tuple(255 * share for share in rgb)

        return replace(
            self,
            fruit=skin(),
            blush=skin(),
            fruit_elongation=rng.uniform(1, 1.9),
            leaf=tuple(rng.uniform(0.9, 1.7) * value for value in self.leaf),
            leaf_length_m=rng.uniform(0.05, 0.1),
        )

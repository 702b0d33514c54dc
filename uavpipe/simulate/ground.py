"""The ground: soil whose pattern is fixed to the world, and the stones, litter and weeds that lie on it."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats
from uavpipe.simulate.look import Look
from uavpipe.simulate.parts import Parts, unit
from uavpipe.simulate.sprites import Shape

Plane = NDArray[np.float32]

PATTERN_PX = 512
# Metres a pattern pixel, contrast, and how much of it is relief lit from the side. The sizes share no
# period, so the soil does not repeat and photos can be matched on it.
SOIL_LAYERS = ((0.071, 0.13, 0.0), (0.0163, 0.08, 0.09), (0.0051, 0.08, 0.14), (0.0013, 0.09, 0.16))
LITTER = np.array([(128, 92, 56), (150, 122, 84), (92, 68, 48), (132, 94, 60)])
STONE = (160, 144, 126)
STRAW = (160, 146, 102)
CLOUD_PX = 45  # pattern pixels across a patch of sky as wide as it is high
THICKET_PLANTS_PER_M2 = 60  # of a riser as seen from above: little soil shows between them
THICKET_LEAVES, THICKET_HEIGHT_M = 22, (0.1, 0.55)


def soil(east_m: Plane, north_m: Plane, pixel_m: float, look: Look) -> Plane:
    """H by W: the brightness of the soil, about 1, at these places, in a picture whose pixels are `pixel_m` wide."""
    brightness = np.ones(east_m.shape, np.float32)
    height, slope = _pattern(look.sun_bearing_deg)
    for step_m, contrast, relief in SOIL_LAYERS:
        fade = min(1, 1.5 * step_m / pixel_m)  # what is finer than a pixel averages out
        layer = fade * (contrast * height + relief * slope)
        u, v = east_m / step_m, north_m / step_m
        # OpenCV's remap holds coordinates in 16 bits.
        u, v = (w - PATTERN_PX * round(float(w[len(w) // 2, w.shape[1] // 2]) / PATTERN_PX) for w in (u, v))
        brightness += cv2.remap(layer, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.maximum(brightness, 0.15)


def soil_in_depth(east_m: Plane, north_m: Plane, pixel_m: Plane, look: Look) -> Plane:
    """The same soil, in a picture whose every pixel has its own width."""
    brightness = np.ones(east_m.shape, np.float32)
    height, slope = _pattern(look.sun_bearing_deg)
    for step_m, contrast, relief in SOIL_LAYERS:
        layer = _tiled(contrast * height + relief * slope, east_m / step_m, north_m / step_m)
        brightness += layer * np.minimum(1, 1.5 * step_m / pixel_m)
    return np.maximum(brightness, 0.15)


def clouds(east: Floats, north: Floats) -> Plane:
    """H by W: the cover, from 0 to 1, of a layer of cloud at height 1."""
    lumps = _tiled(_pattern(0)[0], *((CLOUD_PX * w).astype(np.float32) for w in (east, north)))
    return (0.6 * lumps).clip(0, 1)


def _tiled(pattern: Plane, u: Plane, v: Plane) -> Plane:
    u, v = (w - PATTERN_PX * np.floor(w / PATTERN_PX) for w in (u, v))
    wrapped = np.pad(pattern, (0, 1), "wrap")  # much quicker than OpenCV's own wrapping
    return np.asarray(cv2.remap(wrapped, u, v, cv2.INTER_LINEAR), np.float32)


@lru_cache(maxsize=3)
def _pattern(sun_bearing_deg: float) -> tuple[Plane, Plane]:
    """Lumpy noise that tiles, and its slope towards the sun, both with a deviation of 1."""
    north, east = np.fft.fftfreq(PATTERN_PX)[:, None], np.fft.rfftfreq(PATTERN_PX)
    frequency = np.hypot(east, north)
    white = np.fft.rfft2(np.random.default_rng(0).normal(size=(PATTERN_PX, PATTERN_PX)))
    height = np.fft.irfft2(white * np.exp(-((frequency / 0.25) ** 2)) / (frequency + 0.02) ** 1.3)
    clods = np.maximum(height, 0) ** 1.5
    bearing = np.radians(sun_bearing_deg)
    slope = -np.gradient(clods, axis=1) * np.sin(bearing) - np.gradient(clods, axis=0) * np.cos(bearing)
    return ((height - height.mean()) / height.std()).astype(np.float32), (slope / slope.std()).astype(np.float32)


def cover(length_m: float, width_m: float, weeds: float, look: Look, rng: np.random.Generator) -> Parts:
    """What lies on a level plot with its middle at the origin and its length along the first axis."""
    half_m = np.array([length_m, width_m, 0]) / 2

    def scatter(per_m2: float, patch_m: float = 0) -> Floats:
        count = rng.poisson(per_m2 * (length_m * width_m))
        places = rng.uniform(-half_m, half_m, (count, 3))
        if patch_m:
            places = places[rng.integers(count // 12 + 1, size=count)] + rng.normal(0, patch_m, (count, 3))
        return places * (1, 1, 0)

    def lying(sizes_m: Floats) -> Floats:
        return np.asarray(unit(rng.normal(size=(len(sizes_m), 3)) * (1, 1, 0.1)) * sizes_m[:, None] / 2)

    def tufts(roots_m: Floats, blades: int, blade_m: float, slimness: float, colour: Floats) -> Parts:
        plant = np.repeat(np.arange(len(roots_m)), blades)
        lengths_m = blade_m * rng.uniform(0.5, 1.4, len(roots_m))[plant] * rng.uniform(0.5, 1.2, len(plant))
        along_m = lying(lengths_m)
        along_m[:, 2] = lengths_m * rng.uniform(0.05, 0.4, len(plant))
        centre_m = roots_m[plant] + along_m + rng.normal(0, 0.2 * blade_m, along_m.shape) * (1, 1, 0)
        return Parts.of(Shape.BLADE, rng, centre_m, along_m, lengths_m / slimness, colour[plant])

    stones_m, litter_m, sticks_m = scatter(70, 0.3), scatter(45, 0.22), scatter(6)
    stone_m = 0.007 + rng.exponential(0.012, len(stones_m))
    earthy = rng.random((len(stones_m), 1)) ** 0.5
    stones = Parts.of(
        Shape.STONE, rng, stones_m, lying(stone_m), 0.75 * stone_m, earthy * look.soil + (1 - earthy) * STONE
    )
    fallen_m = look.leaf_length_m * rng.uniform(0.5, 1.1, len(litter_m))
    grass_m, herbs_m = scatter(30 * weeds, 0.2), scatter(40 * weeds, 0.14)
    dry = rng.random((len(grass_m), 1))
    return Parts.join(
        [
            replace(stones, second_colour=0.85 * stones.colour),
            Parts.of(Shape.BLADE, rng, litter_m, lying(fallen_m), 0.4 * fallen_m, rng.choice(LITTER, len(litter_m))),
            Parts.of(Shape.TWIG, rng, sticks_m, lying(rng.uniform(0.03, 0.15, len(sticks_m))), 0.004, LITTER[2]),
            tufts(grass_m, 36, 0.09, 20, dry * STRAW + (1 - dry) * look.weed),
            tufts(herbs_m, 12, 0.04, 2.4, look.weed * rng.normal(0.9, 0.08, (len(herbs_m), 1))),
        ]
    )


def thicket(length_m: float, across_m: Floats, look: Look, rng: np.random.Generator) -> Parts:
    """Knee-high weeds, some as dark as the crop, on the strip of a level plot between the two values of `across_m`."""
    count = rng.poisson(THICKET_PLANTS_PER_M2 * length_m * np.ptp(across_m))
    roots_m = rng.uniform((-length_m / 2, across_m[0], 0), (length_m / 2, across_m[1], 0), (count, 3))
    plant = np.repeat(np.arange(count), THICKET_LEAVES)
    up = rng.random((len(plant), 1))
    stem_m = rng.uniform(*THICKET_HEIGHT_M, (count, 1)) * (rng.normal(0, 0.2, (count, 3)) + np.array([0, 0, 1]))
    along_m = unit(rng.normal(size=(len(plant), 3)) * (1, 1, 0.5)) * rng.uniform(0.025, 0.07, (count, 1))[plant]
    width_m = np.linalg.norm(along_m, axis=1) * rng.uniform(0.25, 0.9, count)[plant]
    dark = rng.random((count, 1))[plant]
    colour = dark * look.leaf + (1 - dark) * look.weed
    leaves = Parts.of(Shape.BLADE, rng, roots_m[plant] + up * stem_m[plant] + along_m, along_m, width_m, colour)
    return replace(leaves, sun=0.3 + 0.7 * up[:, 0], sky=0.5 + 0.5 * up[:, 0])


def windfalls(fruit: Parts, radius_m: float, rng: np.random.Generator) -> Parts:
    """The same fruit, lying on level ground within `radius_m` of the origin."""
    bearing, out_m = rng.uniform(0, 2 * np.pi, len(fruit)), radius_m * np.sqrt(rng.random(len(fruit)))
    up_m = np.linalg.norm(fruit.across_m, axis=1)
    return replace(fruit, centre_m=np.column_stack([out_m * np.sin(bearing), out_m * np.cos(bearing), up_m]))

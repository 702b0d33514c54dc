"""Growing one Camellia: a crown of overlapping lobes, covered in leafy shoots that carry the fruit."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.simulate.look import Look
from uavpipe.simulate.parts import UP, Parts, unit
from uavpipe.simulate.sprites import Shape

LOBES = 13
SHOOTS_PER_M2 = 105  # of lobe surface, for leaves of the default length: little ground shows through the crown
LEAVES_PER_SHOOT = 7
SHOOT_M = 0.15
BARK = (112, 92, 70)
DEAD_LEAF = (170, 146, 62)


@dataclass(frozen=True, eq=False)
class Tree:
    foot_m: Floats
    radius_m: float  # of the crown, roughly: lobes and shoots are random
    height_m: float
    fruit: int
    fruit_mm: float
    size_ratio: float = 1.0

    @property
    def fork_m(self) -> Floats:
        return np.asarray(self.foot_m + 0.2 * self.height_m * UP)


def grow(tree: Tree, look: Look, rng: np.random.Generator) -> Parts:
    """The tree's parts, shaded by each other. Its fruit are numbered from 1."""
    lobes_m, radii_m = _lobes(tree, rng)
    density = SHOOTS_PER_M2 * (Look.leaf_length_m / look.leaf_length_m) ** 2
    tips_m, outward = _surface(lobes_m, radii_m, int(density * 4 * np.pi * (radii_m**2).sum()), 0.72, rng)
    tips_m += outward * (0.05 - rng.exponential(0.075, (len(tips_m), 1)).clip(max=0.4))
    shoots_m = unit(outward + 0.35 * UP + rng.normal(0, 0.5, tips_m.shape)) * SHOOT_M
    parts = Parts.join(
        [
            _wood(np.array([tree.foot_m + rng.normal(0, 0.02, 3)]), np.array([tree.fork_m]), 0.09, rng),
            _wood(np.tile(tree.fork_m, (len(lobes_m), 1)), lobes_m, 0.035, rng),
            _wood(tips_m - 1.4 * shoots_m - 0.02 * UP, tips_m - 0.02 * UP, 0.004, rng),
            _leaves(tips_m, shoots_m, look, rng),
            _fruit(tree, lobes_m, radii_m, look, rng),
        ]
    )
    sky = np.mean([_light_left(parts, unit(UP + side), 0.11) for side in [*np.eye(3)[:2], *-np.eye(3)[:2], UP]], axis=0)
    return replace(parts, sun=_light_left(parts, look.towards_sun, 0.06), sky=0.16 + 0.84 * sky)


def branches(tree: Tree, points_m: Floats, rng: np.random.Generator) -> tuple[NDArray[np.intp], Floats]:
    """The lobe that each of N by 3 points belongs to, and how freely it sways: 0 at the fork, and 1 at the tips.

    `rng` must be in the state that `grow` got it in.
    """
    lobes_m, radii_m = _lobes(tree, rng)
    lobe = (np.linalg.norm(points_m[:, None] - lobes_m, axis=2) - radii_m).argmin(axis=1)
    reach_m = np.linalg.norm(lobes_m - tree.fork_m, axis=1) + radii_m
    return lobe, (np.linalg.norm(points_m - tree.fork_m, axis=1) / reach_m[lobe]) ** 2


def _lobes(tree: Tree, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Centres and radii of balls: one big one in the middle, and smaller ones that spiral down round it."""
    step = np.arange(LOBES)
    radii_m = tree.radius_m * np.where(step == 0, 0.6, rng.uniform(0.24, 0.42, LOBES))
    bearing = rng.uniform(0, 2 * np.pi) + step * np.pi * (3 - np.sqrt(5)) + rng.normal(0, 0.2, LOBES)
    out = np.minimum(np.sqrt(step / (0.6 * LOBES)), 1) * rng.uniform(0.85, 1.05, LOBES)
    reach_m = out * (tree.radius_m - radii_m)
    up_m = tree.height_m - radii_m - tree.radius_m * out**2 * rng.uniform(0.2, 0.75, LOBES)
    return tree.foot_m + np.column_stack([reach_m * np.sin(bearing), reach_m * np.cos(bearing), up_m]), radii_m


def _surface(
    lobes_m: Floats, radii_m: Floats, count: int, buried: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Up to `count` points on the lobes, and their normals. None is within `buried` radii of a lobe's centre."""
    lobe = rng.choice(len(radii_m), count, p=radii_m**2 / (radii_m**2).sum())
    outward = unit(rng.normal(size=(count, 3)) + 0.45 * UP)
    points_m = lobes_m[lobe] + outward * radii_m[lobe, None]
    keep = (np.linalg.norm(points_m[:, None] - lobes_m, axis=2) > buried * radii_m).all(axis=1)
    return points_m[keep], outward[keep]


def _wood(starts_m: Floats, ends_m: Floats, width_m: float, rng: np.random.Generator) -> Parts:
    return Parts.of(Shape.TWIG, rng, (starts_m + ends_m) / 2, (ends_m - starts_m) / 2, width_m, BARK)


def _leaves(tips_m: Floats, shoots_m: Floats, look: Look, rng: np.random.Generator) -> Parts:
    shoot = np.repeat(np.arange(len(tips_m)), LEAVES_PER_SHOOT)
    place = np.tile(np.arange(LEAVES_PER_SHOOT), len(tips_m))[:, None]
    back = place / LEAVES_PER_SHOOT
    forward = shoots_m[shoot] / SHOOT_M
    sideways = unit(np.cross(UP, forward)) * (-1) ** place
    pointing = unit((0.7 * forward + (0.3 + back) * sideways + rng.normal(0, 0.35, forward.shape)) * (1, 1, 0.6))
    length_m = look.leaf_length_m * rng.uniform(0.7, 1.2, back.shape)
    along_m = pointing * length_m / 2
    youth = rng.beta(0.5, 2.2, (len(tips_m), 1))[shoot] * (1 - 0.6 * back)
    colour = (1 - youth) * look.leaf + youth * look.young_leaf
    colour[rng.random(len(shoot)) < 0.004] = DEAD_LEAF
    centre_m = tips_m[shoot] - back * shoots_m[shoot] + 1.1 * along_m
    return Parts.of(Shape.LEAF, rng, centre_m, along_m, length_m * rng.uniform(0.4, 0.52, back.shape), colour, 0.45)


def _fruit(tree: Tree, lobes_m: Floats, radii_m: Floats, look: Look, rng: np.random.Generator) -> Parts:
    """Fruit hang among the outer leaves. About one in five touches another, and none passes through another."""
    typical_m = tree.fruit_mm / 1000
    points_m, outward = _surface(lobes_m, radii_m, 8 * tree.fruit, 0.95, rng)
    points_m += outward * (rng.normal(-0.055, 0.03, (len(points_m), 1)) + 0.085 * outward[:, 2:].clip(0))
    twins = np.flatnonzero(rng.random(len(points_m))[:-1] < 0.14)
    sizes_m = typical_m * tree.size_ratio ** rng.spawn(1)[0].uniform(-0.5, 0.5, (len(points_m), 1))
    apart_m = (sizes_m[twins] + sizes_m[twins + 1]) / 2
    points_m[twins + 1] = points_m[twins] + apart_m * unit(rng.normal(size=(len(twins), 3)) * (1, 1, 0.4))
    first, second = KDTree(points_m).query_pairs(sizes_m.max(initial=0), output_type="ndarray").T
    crowded = (
        np.linalg.norm(points_m[first] - points_m[second], axis=1) < 0.45 * (sizes_m[first] + sizes_m[second])[:, 0]
    )
    points_m, sizes_m = (np.delete(each, second[crowded], axis=0)[: tree.fruit] for each in (points_m, sizes_m))
    count = len(points_m)
    diameter_m = sizes_m * rng.normal(1, 0.1, (count, 1)).clip(0.72, 1.28)
    fruit = fruit_parts(points_m, diameter_m, look, rng)
    stalks_m = points_m - 0.6 * sizes_m * UP
    inward = unit(lobes_m[KDTree(lobes_m).query(points_m)[1]] - points_m)
    stalks = _wood(stalks_m + SHOOT_M * inward, stalks_m, 0.004, rng)
    return Parts.join([fruit, stalks])


def fruit_parts(points_m: Floats, diameter_m: Floats, look: Look, rng: np.random.Generator) -> Parts:
    """Fruit at N by 3 points, with N by 1 diameters, numbered from 1."""
    count = len(points_m)
    along_m = unit(rng.normal(size=(count, 3)) + look.towards_sun) * diameter_m / 2
    width_m, stretch = diameter_m * rng.uniform(0.9, 1, (count, 1)), np.sqrt(look.fruit_elongation)
    fruit = Parts.of(Shape.FRUIT, rng, points_m, along_m * stretch, width_m / stretch, look.fruit)
    ripe = rng.normal(look.ripeness, 0.33, (count, 1)).clip(0, 1)
    blush = (1 - ripe) * fruit.colour + ripe * look.blush
    return replace(fruit, second_colour=blush, fruit_id=np.arange(1, count + 1))


def _light_left(parts: Parts, towards_light: Floats, beam_m: float) -> Floats:
    """The share of light that reaches each part: Beer's law on the leaf area before it, in beams of this width."""
    side = unit(np.cross(towards_light, (1.0, 0.1, 0.0)))
    column, row = np.floor(parts.centre_m @ np.array([side, np.cross(towards_light, side)]).T / beam_m).T
    beam = column * 1e5 + row
    order = np.lexsort((-parts.centre_m @ towards_light, beam))
    area_m2 = parts.area_m2[order]
    before_m2 = np.cumsum(area_m2) - area_m2
    before_m2 -= before_m2[np.searchsorted(beam[order], beam[order])]
    left = np.empty(len(parts))
    left[order] = np.exp(-0.5 * before_m2 / beam_m**2)  # a tilted leaf shades about half its area
    return left

"""Orchards, tree maps and flights as tables, with no pictures.

`python -m tests.survey.plantings [DRAWS [FIRST_SEED]]` prints the table of outcomes in docs/tree-maps.md.
"""

import sys
from collections import Counter
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely

from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.survey.group import Group
from uavpipe.survey.orchard import settle_orchard

LENS = Lens(400, 300, 240.0, (200.0, 150.0))
TREE_GAP_M, ROW_GAP_M = 2.8, 4.0
MAPS = ("outlines", "surveyed", "regular", "phone")


def discs(points_m, radii_m):
    return shapely.buffer(shapely.points(points_m), radii_m, quad_segs=4)


def inventory_of(shapes, ids=None, **columns):
    ids = [f"T{number}" for number in range(len(shapes))] if ids is None else ids
    return gpd.GeoDataFrame({"tree_id": ids, "block": None, "height_m": np.nan} | columns, geometry=list(shapes))


def group_of(crowns, seen=None, *, rtk=False, error_m=0.1, heights_m=None, **more):
    seen = shapely.GeometryCollection(list(crowns)).convex_hull if seen is None else seen
    places_m = shapely.get_coordinates(shapely.centroid(crowns[:20]))
    cameras = {f"{n}.jpg": Camera(LENS, np.append(at_m, 5), Attitude(0, -90)) for n, at_m in enumerate(places_m)}
    heights_m = np.full(len(crowns), np.nan) if heights_m is None else heights_m
    return Group(cameras, crowns, heights_m, seen, rtk, error_m, **more)


@dataclass
class Planting:
    rng: np.random.Generator
    turn: np.ndarray
    cells: np.ndarray  # the row of each tree, and its place in the row
    planned_m: np.ndarray
    trunks_m: np.ndarray
    crowns_m: np.ndarray
    radii_m: np.ndarray

    @classmethod
    def of(cls, seed, rows=25, trees=40, gaps=0.0):
        """Trees stand 0.15 m from their planned places, and crowns lean 0.1 m from their trunks."""
        rng = np.random.default_rng(seed)
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        cells = np.argwhere(rng.random((rows, trees)) >= gaps)
        planned_m = cells * (ROW_GAP_M, TREE_GAP_M) @ turn
        trunks_m = planned_m + rng.normal(0, 0.15, planned_m.shape)
        crowns_m = trunks_m + rng.normal(0, 0.1, planned_m.shape)
        return cls(rng, turn, cells, planned_m, trunks_m, crowns_m, rng.uniform(0.85, 1.35, len(cells)))

    def tree_map(self, kind):
        def off(points_m, error_m):
            return points_m + self.rng.normal(0, error_m, points_m.shape)

        if kind == "outlines":
            sizes_m = self.radii_m * self.rng.lognormal(0, 0.03, len(self.radii_m))
            return inventory_of(discs(off(self.crowns_m, 0.05), sizes_m))
        points_m = {"surveyed": off(self.trunks_m, 0.02), "regular": self.planned_m, "phone": off(self.trunks_m, 1.0)}
        return inventory_of(shapely.points(points_m[kind]))

    def fly(self, first, shape, off_m, *, loose=False, flaws=0.0, drift=0.0, bare_m=0.0, **more):
        """A group over `shape` rows and trees from the cell `first`, and the true tree of each crown (-1: a bush).

        A share `flaws` of the trees is overlooked, and half as many bushes are taken for trees. The photos show
        `bare_m` more ground before the first row and the first tree.
        """
        rng, last = self.rng, np.add(first, shape) - 1
        error_m, size_error = (0.3, 0.12) if loose else (0.1, 0.05)
        corners_m = np.array([first, last]) * (ROW_GAP_M, TREE_GAP_M) + [[-1.3], [1.3]]
        corners_m[0] -= bare_m
        inside = ((self.cells >= first) & (self.cells <= last)).all(axis=1)
        trees = np.flatnonzero(inside & (rng.random(len(inside)) >= flaws))
        bushes_m = rng.uniform(*corners_m, (rng.binomial(len(trees), flaws / 2), 2)) @ self.turn
        bushes_m = bushes_m[[np.linalg.norm(self.crowns_m - at_m, axis=1).min() > 1.6 for at_m in bushes_m]]
        places_m = np.vstack([self.crowns_m[trees] + rng.normal(0, error_m, (len(trees), 2)), bushes_m])
        radii_m = np.append(self.radii_m[trees] * rng.lognormal(0, size_error, len(trees)), [0.5] * len(bushes_m))
        seen = shapely.transform(shapely.box(*corners_m.ravel()), lambda at_m: at_m @ self.turn)

        def tagged(at_m):
            return at_m + off_m + drift * (at_m - places_m.mean(axis=0))[:, ::-1]

        crowns, seen = shapely.transform(discs(places_m, radii_m), tagged), shapely.transform(seen, tagged)
        heights_m = None if loose else 2 * radii_m
        group = group_of(crowns, seen, error_m=error_m, heights_m=heights_m, **more)
        return group, np.append(trees, [-1] * len(bushes_m)).astype(int)

    def error_m(self, least_m, most_m):
        angle = self.rng.uniform(0, 2 * np.pi)
        return self.rng.uniform(least_m, most_m) * np.array([np.cos(angle), np.sin(angle)])


def share_right(orchard, group, truth, number=0):
    """Of a group's true trees, the share whose crown ends up nearest to the right published tree."""
    places = shapely.points(group.centres_m + orchard.fits[number].shift_m(group.centres_m))[truth >= 0]
    nearest = shapely.STRtree(shapely.centroid(orchard.trees.geometry.to_numpy())).nearest(places)
    return np.mean(nearest == truth[truth >= 0])


@dataclass(frozen=True)
class Case:
    orchard: tuple = (25, 40)
    flown: tuple = (3, 4)
    first: tuple = (10, 16)
    off_m: tuple = (0, 4)
    gaps: float = 0.0
    flaws: float = 0.03
    loose: bool = False
    rtk: bool = False
    bare_m: float = 0.0
    unmapped_rows: int = 0

    def share_right(self, kind, seed):
        """NaN if the fit is ambiguous."""
        planting = Planting.of(seed, *self.orchard, self.gaps)
        off_m = planting.error_m(*self.off_m)
        group, truth = planting.fly(
            self.first, self.flown, off_m, loose=self.loose, flaws=self.flaws, bare_m=self.bare_m, rtk=self.rtk
        )
        unmapped = np.count_nonzero(planting.cells[:, 0] < self.unmapped_rows)
        orchard = settle_orchard([group], planting.tree_map(kind)[unmapped:])
        return np.nan if orchard.fits[0].ambiguous else share_right(orchard, group, truth - unmapped)


def outcomes_of(shares):
    return Counter("unsure" if np.isnan(share) else "right" if share > 0.5 else "wrong" for share in shares)


def whole(*shape, **more):
    return Case(shape, shape, (0, 0), (0, 3), flaws=0.0, **more)


CASES = {
    "12 trees amid 1,000": Case(),
    "12 trees amid 1,000, loose": Case(loose=True),
    "60 trees amid 1,000": Case(flown=(6, 10)),
    "60 trees amid 1,000, a tenth of the places empty": Case(flown=(6, 10), gaps=0.1),
    "12 trees in a corner of 1,000": Case(first=(0, 0), bare_m=4.0),
    "12 trees, 4 of them past the edge of the map": Case(first=(9, 16), unmapped_rows=10),
    "A whole plot of 12": whole(3, 4),
    "A whole plot of 12, loose": whole(3, 4, loose=True),
    "A whole plot of 8, loose": whole(2, 4, loose=True),
    "A whole row of 5, loose": whole(1, 5, loose=True),
    "RTK, 12 trees amid 1,000": Case(off_m=(0, 0.2), rtk=True),
    "RTK, one photo amid 1,000": Case(flown=(1, 1), off_m=(0, 0.2), flaws=0.0, loose=True, rtk=True),
    "RTK, 12 trees, the map 1 to 4 m off": Case(off_m=(1, 4), rtk=True),
}


def main(draws=100, first_seed=1000):
    every = []
    for name, case in CASES.items():
        every.append([[case.share_right(kind, first_seed + draw) for draw in range(draws)] for kind in MAPS])
        counts = map(outcomes_of, every[-1])
        print("", name, *(f"{c['right']} / {c['unsure']} / {c['wrong']}" for c in counts), "", sep=" | ", flush=True)
    print("Trees with their own id in the right fits:", np.mean(every, axis=(0, 2), where=np.array(every) > 0.5))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

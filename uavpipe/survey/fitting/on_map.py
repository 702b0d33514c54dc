"""Laying each group on the tree map."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import radii
from uavpipe.survey.fitting.anchors import Anchor, anchors_of, check_agreement
from uavpipe.survey.fitting.evidence import Prior
from uavpipe.survey.fitting.hedges import HedgeMatching
from uavpipe.survey.fitting.known import Known, Laying
from uavpipe.survey.fitting.matching import Matching
from uavpipe.survey.fitting.shift import REACH_M, Fit, Indices
from uavpipe.survey.fitting.verdict import choose, expected
from uavpipe.survey.group import Group

BLIND_M = 0.5  # a group that found no crown is placed only if its shift is known this well beforehand
ROUGH_M = 0.35  # a map whose points scatter more was not surveyed
NEIGHBOUR_M = 100.0  # a group that settles may settle others this near


@dataclass(frozen=True, eq=False)
class Placed:
    """A group that lies on the tree map beyond doubt."""

    fit: Fit
    trees: Indices  # for each crown, its row of the map, or -1
    is_measured: bool  # the shift rests on crowns or a named tree, so that other groups can go by it


def lay_on_map(groups: Sequence[Group], inventory: gpd.GeoDataFrame) -> dict[int, Placed]:
    """The groups that can be placed, by their index. One that cannot is tried again when a neighbour has been."""
    shapes = inventory.geometry.to_numpy()
    sizes_m = np.column_stack([radii(shapes), inventory.height_m.to_numpy(float, na_value=np.nan)])
    sizes_m[sizes_m <= 0] = np.nan
    index, hulls = shapely.STRtree(shapes), shapely.STRtree([group.hull for group in groups])
    hedges = np.where(shapely.area(shapes) > 0, pd.factorize(inventory.reindex(columns=["hedge"]).hedge)[0], -1)
    attempts = [_Attempt(group, inventory, index, hedges) for group in groups]
    placed: dict[int, Placed] = {}
    waiting = OrderedDict.fromkeys(sorted(range(len(groups)), key=lambda number: not groups[number].pointed))
    while waiting:
        group = groups[number := waiting.popitem(last=False)[0]]
        near = sorted(hulls.query(group.hull, "dwithin", NEIGHBOUR_M).tolist())
        guides = [(groups[n], placed[n].fit) for n in near if n in placed and placed[n].is_measured]
        if (result := attempts[number].settle(guides, sizes_m)) is None:
            continue
        placed[number] = result
        # What a settled group measured is evidence for the next, where the map has no sizes of its own.
        rows, found_m = result.trees[result.trees >= 0], group.sizes_m[result.trees >= 0]
        sizes_m[rows] = np.where(np.isnan(sizes_m[rows]), found_m, sizes_m[rows])
        waiting.update((n, None) for n in near if n not in placed)
    return dict(sorted(placed.items()))


class _Attempt:
    """One group against the trees around it. Its layings are found once, and may be weighed several times."""

    def __init__(self, group: Group, inventory: gpd.GeoDataFrame, index: shapely.STRtree, hedges: Indices) -> None:
        self.group, self.anchors = group, anchors_of(group, inventory, hedges >= 0)
        self.around_m = self.anchors[0].step_m if self.anchors else np.zeros(2)
        reach_m = REACH_M + float(np.hypot(*self.around_m))
        near = index.query(group.extent, "dwithin", reach_m)[1]
        self.rows = np.union1d(near, np.array([anchor.row for anchor in self.anchors], int))
        known, hedges = Known(index.geometries[self.rows]), hedges[self.rows]
        self.is_hedge = 2 * np.count_nonzero(hedges >= 0) > len(hedges)
        self.matching = (
            HedgeMatching(group, known, self.around_m, hedges)
            if self.is_hedge
            else Matching(group, known, self.around_m)
        )
        self.layings = self.matching.layings([self.around_m]) if len(self.rows) and len(group.crowns) else []
        check_agreement(self.anchors, self.matching.noise_m if self.layings else group.error_m)

    def settle(self, guides: Sequence[tuple[Group, Fit]], sizes_m: Floats) -> Placed | None:
        if self.group.askew:
            return None
        layings = self.layings
        prior = expected(self.group, guides, is_rough=bool(layings) and self.matching.raggedness_m > ROUGH_M)
        if self.anchors:
            prior = Prior(self.around_m, broken=0.0)
            layings = [way for way in layings if all(self._honours(way, anchor) for anchor in self.anchors)]
        if not layings:
            if not (self.anchors or prior.spread_m < BLIND_M or not len(self.rows)):
                return None
            return self._placed(Fit(prior.centre_m))
        best, is_sure = choose(layings, prior, self.matching.likeness(layings, sizes_m[self.rows]))
        return self._placed(self.matching.fit(best)) if is_sure or self.anchors else None

    def _honours(self, laying: Laying, anchor: Anchor) -> bool:
        return self.matching.puts(laying, anchor.place_m, int(np.searchsorted(self.rows, anchor.row)))

    def _placed(self, fit: Fit) -> Placed:
        if not self.layings:
            return Placed(fit, np.full(len(self.group.crowns), -1), bool(self.anchors))
        trees = self.matching.trees_of(fit)
        return Placed(
            fit, np.where(trees >= 0, self.rows[trees], -1), bool(self.anchors or self.is_hedge or (trees >= 0).any())
        )

"""The trees of a flight, from a tree map or from the photos, and how each group of photos lies on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres, radii, trimmed, without_overlaps
from uavpipe.survey.fitting.on_each_other import Stand, lay_on_each_other
from uavpipe.survey.fitting.on_map import Placed, lay_on_map
from uavpipe.survey.fitting.shift import Fit, Indices
from uavpipe.survey.group import Group
from uavpipe.survey.numbering import FOUND, UNSURE, generated_ids, row_order
from uavpipe.survey.outlines import completed, crowns_for_points, share_out

__all__ = ["Fit", "Orchard", "settle_orchard"]

CLAIM_M = 10.0  # a group may count trees this far from what it saw well: a tilted photo shows more than that
CLEAR_RADII = 0.5  # a crown whose middle is nearer to a mapped outline is a part of that tree
COLUMNS = {"tree_id": "string", "block": "string", "height_m": "float64", "exclude": "bool", "hedge": "string"}


@dataclass(frozen=True, eq=False)
class Orchard:
    """All in the flight's frame."""

    # tree_id, block, height_m, exclude, hedge, from_map and a crown polygon: the map's rows in order, then those found
    trees: gpd.GeoDataFrame
    others: Geometries  # crowns whose fruit goes to no tree: excluded ones, and found ones that the map lacks
    fits: list[Fit]  # one for each group
    claims: list[Indices]  # for each group, the rows of `trees` that it may count. Never an excluded one

    @cached_property
    def others_index(self) -> shapely.STRtree:
        return shapely.STRtree(self.others)


def settle_orchard(groups: Sequence[Group], inventory: gpd.GeoDataFrame | None) -> Orchard:
    """`groups` come best first. `inventory` is from `read_trees`, in the flight's frame: it stays, and they move.

    Raises InputError if a named tree is unknown, or cannot be where it is said to be.
    """
    if inventory is None:
        if any(group.pointed for group in groups):
            raise InputError("--anchor names a tree of the tree map, and there is none; give it with --trees")
        stands = lay_on_each_other(groups, {})
        trees, fits = _found_trees(stands, FOUND, []), [stand.fit for stand in stands]
        return Orchard(trees, np.empty(0, object), fits, _claims(groups, fits, trees))
    placed = lay_on_map(groups, inventory)
    trees, others = _mapped_trees(groups, placed, inventory)
    by_group = {number: each.fit for number, each in placed.items()}
    if unsure := [number for number in range(len(groups)) if number not in placed]:
        stands = lay_on_each_other(groups, by_group)
        found = _found_trees([stands[number] for number in unsure], UNSURE, inventory.tree_id.tolist())
        trees = pd.concat([trees, found], ignore_index=True)
        by_group |= {n: replace(stands[n].fit, ambiguous=True, photo=groups[n].photo_of_one_tree()) for n in unsure}
    fits = [by_group[number] for number in range(len(groups))]
    return Orchard(trees, others, fits, _claims(groups, fits, trees))


def _table(columns: pd.DataFrame, crowns: Geometries, *, from_map: bool) -> gpd.GeoDataFrame:
    table = columns.reindex(columns=list(COLUMNS)).reset_index(drop=True)
    table = table.assign(exclude=table.exclude.eq(True)).astype(COLUMNS)
    return gpd.GeoDataFrame(table.assign(from_map=from_map), geometry=crowns)


def _found_trees(stands: Sequence[Stand], prefix: str, taken: list[str]) -> gpd.GeoDataFrame:
    crowns = trimmed(np.concatenate([np.empty(0, object), *(stand.crowns for stand in stands)]))
    heights_m = np.concatenate([np.empty(0), *(stand.sizes_m[:, 1] for stand in stands)])
    rows = np.flatnonzero(~shapely.is_missing(crowns))
    rows = rows[row_order(centres(crowns[rows]))]
    columns = pd.DataFrame({"tree_id": generated_ids(prefix, len(rows), taken), "height_m": heights_m[rows]})
    return _table(columns, crowns[rows], from_map=False)


def _mapped_trees(
    groups: Sequence[Group], placed: Mapping[int, Placed], inventory: gpd.GeoDataFrame
) -> tuple[gpd.GeoDataFrame, Geometries]:
    """The map with what the groups found at its trees, and the crowns that are none of the crop's."""
    mapped, heights_m = inventory.geometry.to_numpy(), inventory.height_m.to_numpy(float, na_value=np.nan).copy()
    index, found, strays = (
        shapely.STRtree(shapely.centroid(mapped)),
        np.full(len(mapped), None, object),
        [np.empty(0, object)],
    )
    for number, each in placed.items():
        group, crowns = groups[number], each.fit.moved(groups[number].crowns)
        parts = share_out(crowns, each.trees, mapped, index)
        rows, own = np.array(list(parts), int), np.array([crown for crown, _ in parts.values()], int)
        outlines = np.array([outline for _, outline in parts.values()], object)
        if (shapely.area(mapped[rows]) == 0).any():
            outlines = completed(outlines, centres(mapped[rows]), each.fit.moved(np.array([group.seen]))[0].buffer(0))
        found[rows] = np.where(shapely.is_missing(found[rows]), outlines, found[rows])
        _fill(heights_m, rows, group.heights_m[own])
        strays.append(np.delete(crowns, own))
    radii_m = np.concatenate([np.empty(0), *(group.radii_m for group in groups)])
    trees = _table(inventory.assign(height_m=heights_m), crowns_for_points(mapped, found, radii_m), from_map=True)
    crowns, stray = trees.geometry.to_numpy(), np.concatenate(strays)
    on_map, _ = shapely.STRtree(crowns).query(shapely.centroid(stray), "dwithin", CLEAR_RADII * radii(stray))
    return trees, np.concatenate([crowns[trees.exclude.to_numpy()], without_overlaps(np.delete(stray, on_map))])


def _fill(heights_m: Floats, rows: Indices, found_m: Floats) -> None:
    heights_m[rows] = np.where(np.isnan(heights_m[rows]), found_m, heights_m[rows])


def _claims(groups: Sequence[Group], fits: Sequence[Fit], trees: gpd.GeoDataFrame) -> list[Indices]:
    """A group on the map counts the map's trees, and any other group those that were found."""
    index, from_map, is_crop = shapely.STRtree(trees.geometry), trees.from_map.to_numpy(), ~trees.exclude.to_numpy()
    claims, has_map = [], from_map.any()
    for group, fit in zip(groups, fits, strict=True):
        near = np.unique(index.query(group.extent, "dwithin", CLAIM_M + np.hypot(*fit.offset_m))[1])
        claims.append(near[is_crop[near] & (from_map[near] == (has_map and not fit.ambiguous))])
    return claims

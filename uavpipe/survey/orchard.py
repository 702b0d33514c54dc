"""The trees of a flight, from a tree map or from the photos, with the views laid onto them."""

from collections.abc import Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.survey.alignment import Fit, crowns_for_points, fit_to_map, snap, unmapped
from uavpipe.survey.crowns import Geometries, find_crowns, find_glimpses
from uavpipe.survey.views import View


@dataclass(frozen=True, eq=False)
class Orchard:
    """All in the flight's frame."""

    trees: gpd.GeoDataFrame  # tree_id, block, height_m and a crown polygon
    others: Geometries  # crowns that the tree map lacks, and the edges of crowns that no photo shows well
    views: list[View]
    fit: Fit | None = None  # to the tree map


def orchard_from_photos(views: Sequence[View]) -> Orchard:
    """The ids cannot be mistaken for a grower's own."""
    crowns = find_crowns(views)
    digits = max(len(str(len(crowns))), 3)
    ids = pd.array([f"auto-{number + 1:0{digits}d}" for number in range(len(crowns))], "string")
    columns = pd.DataFrame({"tree_id": ids}).assign(block=pd.Series(dtype="string"), height_m=np.nan)
    moved = snap(views, crowns)
    return Orchard(gpd.GeoDataFrame(columns, geometry=crowns), find_glimpses(moved, crowns), moved)


def orchard_from_map(views: Sequence[View], inventory: gpd.GeoDataFrame) -> Orchard:
    """`inventory` has at least one tree. The map stays where it is, and the views move."""
    mapped, found = inventory.geometry.to_numpy(), find_crowns(views)
    fit = fit_to_map(found, mapped, rtk=2 * sum(view.shot.photo.rtk for view in views) > len(views))
    found = shapely.transform(found, lambda points_m: points_m + fit.offset_m)
    crowns = crowns_for_points(mapped, found)
    trees = gpd.GeoDataFrame(inventory[["tree_id", "block", "height_m"]].reset_index(drop=True), geometry=crowns)
    moved = snap([view.shifted(fit.offset_m) for view in views], crowns)
    others = unmapped(find_crowns(moved), crowns)
    return Orchard(trees, np.append(others, find_glimpses(moved, np.append(crowns, others))), moved, fit)

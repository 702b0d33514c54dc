"""The trees of a whole surface, found block by block."""

from collections.abc import Iterable, Sequence

import geopandas as gpd
import numpy as np
import shapely

from uavpipe.survey.canopy.blocks import over_blocks
from uavpipe.survey.canopy.crowns import VERSION, canopy_crowns
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.work import Arrays, Work

MIN_OWN_SHARE = 0.5  # a crown that lies mostly in others is one that two blocks both claimed
CLEARANCE_M = 0.001  # between touching crowns, so that rounding in another projection does not make them overlap


def find_trees(surfaces: Sequence[Surface], work: Work) -> list[gpd.GeoDataFrame]:
    """For each surface, crown polygons in its frame, none overlapping another, with `height_m` above the ground."""
    grids = [surface.grid for surface in surfaces]
    return [_trees(blocks) for blocks in over_blocks("Finding crowns", canopy_crowns, VERSION, grids, work)]


def _trees(blocks: Iterable[Arrays]) -> gpd.GeoDataFrame:
    wooded = [block for block in blocks if len(block["heights_m"])]
    rings = [shapely.linearrings(block["corners_m"], indices=block["crown"]) for block in wooded]
    outlines = np.concatenate([np.empty(0, object), *map(shapely.polygons, rings)])
    heights_m = np.concatenate([np.empty(0), *(block["heights_m"] for block in wooded)])
    whole_m2 = shapely.area(outlines)
    for first, second in sorted(shapely.STRtree(outlines).query(outlines, "intersects").T.tolist()):
        if first < second:
            parts = shapely.get_parts(outlines[second].difference(outlines[first].buffer(CLEARANCE_M)))
            outlines[second] = max(parts, key=shapely.area, default=shapely.Polygon())
    trees = gpd.GeoDataFrame({"height_m": heights_m}, geometry=outlines)
    return trees[shapely.area(outlines) > MIN_OWN_SHARE * whole_m2].reset_index(drop=True)

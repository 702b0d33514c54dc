"""The trees of a whole surface, found block by block."""

import geopandas as gpd
import numpy as np
import shapely

from uavpipe.survey.canopy.blocks import over_blocks
from uavpipe.survey.canopy.crowns import Crown, find_crowns
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Sheet
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.work import Work

MIN_OWN_SHARE = 0.5  # a crown that lies mostly in others is one that two blocks both claimed
CLEARANCE_M = 0.001  # between touching crowns, so that rounding in another projection does not make them overlap


def find_trees(surface: Surface, work: Work) -> gpd.GeoDataFrame:
    """Crown polygons in the surface's frame, none overlapping another, with `height_m` above the ground."""
    crowns = [crown for part in over_blocks("Finding crowns", _own_crowns, surface.grid, work) for crown in part]
    outlines = np.array([crown.outline for crown in crowns], object)
    whole_m2 = shapely.area(outlines)
    for first, second in sorted(shapely.STRtree(outlines).query(outlines, "intersects").T.tolist()):
        if first < second:
            parts = shapely.get_parts(outlines[second].difference(outlines[first].buffer(CLEARANCE_M)))
            outlines[second] = max(parts, key=shapely.area, default=shapely.Polygon())
    trees = gpd.GeoDataFrame({"height_m": np.array([crown.height_m for crown in crowns], float)}, geometry=outlines)
    return trees[shapely.area(outlines) > MIN_OWN_SHARE * whole_m2].reset_index(drop=True)


def _own_crowns(sheet: Sheet, block_ij: Cells, cell_m: float) -> list[Crown]:
    """Those whose summit lies in the block."""
    return [crown for crown in find_crowns(sheet, cell_m) if not ((crown.summit_ij - block_ij) // BLOCK_CELLS).any()]

"""`--anchor X,Y=TREE_ID`: in an orthomosaic a tree is pointed at by a place, in the file's own CRS."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.survey.orthomosaic.ground import Ground


def spots_in(anchors: Sequence[str]) -> list[str]:
    return [anchor.partition("=")[0].strip() for anchor in anchors]


def spot_m(ground: Ground, spot: str) -> Floats:
    """East and north in the frame. Raises InputError unless it is a place in the mosaic."""
    try:
        x, y = map(float, spot.split(","))
    except ValueError:
        x = y = np.nan
    place_m = ground.map_to_metres(np.array([[x, y]]))[0]
    if not shapely.intersects_xy(ground.outline, *place_m):
        raise InputError(
            f"--anchor {spot}: not a place in {ground.mosaic.name}; give the middle of a crown as X,Y in that file's "
            f"CRS, such as {spot_of(ground, ground.outline)}=TREE_ID"
        )
    return np.asarray(place_m)


def spot_of(ground: Ground, shape_m: shapely.Geometry) -> str:
    """A place inside a shape, as a user would give it."""
    x, y = ground.metres_to_map(shapely.get_coordinates(shape_m.point_on_surface()))[0]
    return f"{x:.10g},{y:.10g}"


def tree_at(ground: Ground, trees: gpd.GeoDataFrame, spot: str) -> int:
    """The row of the crown there, among trees in any CRS. Raises InputError if there is none."""
    holds = trees.geometry.to_crs(ground.frame.crs).intersects(shapely.Point(spot_m(ground, spot)))
    if not holds.any():
        raise InputError(f"--anchor {spot}: no crown was found there; give the middle of one in the trees layer")
    return int(holds.to_numpy().argmax())

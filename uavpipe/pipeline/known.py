"""What the user gives beside the photos, read and checked against them before the long stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import shapely

from uavpipe.count.anchors import read_anchors
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight
from uavpipe.flight.photo import Photo
from uavpipe.pipeline.intake import take_in
from uavpipe.publish.exports.shapefile import SHORT_NAMES
from uavpipe.publish.schema import SCHEMA
from uavpipe.settings import RunSettings
from uavpipe.survey.canopy.heights import Heights, read_heights
from uavpipe.survey.frame import place
from uavpipe.survey.imported import Imported, import_poses
from uavpipe.survey.inventory import read_trees

if TYPE_CHECKING:  # `check` uses this module, and does without Dask
    from uavpipe.pipeline.cluster import Cluster

MAX_TREE_DISTANCE_M = 100.0  # from the nearest photo, plus its height: beyond this no tree of the map can be in view


@dataclass(frozen=True, eq=False)
class Known:
    """Each part is optional."""

    inventory: gpd.GeoDataFrame | None = None
    anchors: Mapping[str, str] = field(default_factory=dict)  # the tree in the middle of a photo, by photo name
    imported: Imported | None = None
    heights: Heights | None = None
    fruit_mm: float | None = None


def read_inputs(folder: Path, out: Path, settings: RunSettings, cluster: "Cluster") -> tuple[Flight, Known, list[str]]:
    """The flight with any imported poses, the rest, and notes on both."""
    inventory = read_inventory(settings)
    flown, notes = take_in(folder, out, cluster, videos=settings.videos)
    if imported := import_poses(settings.poses, flown.photos) if settings.poses else None:
        flown, notes = replace(flown, photos=list(imported.photos)), notes + list(imported.notes)
    anchors = {}
    if inventory is not None:
        check_inventory(flown.photos, inventory)
        anchors = read_anchors(settings.anchor, {photo.name for photo in flown.photos}, set(inventory.tree_id))
    if heights := read_heights(settings.heights.absolute()) if settings.heights else None:
        check_heights(flown.photos, heights)
    return flown, Known(inventory, anchors, imported, heights, settings.fruit_mm), notes


def read_inventory(settings: RunSettings) -> gpd.GeoDataFrame | None:
    if not settings.trees:
        return None
    return read_trees(
        settings.trees,
        crs=settings.trees_crs,
        encoding=settings.encoding,
        row_length_m=settings.row_length_m,
        row_width_m=settings.row_width_m,
        reserved=[*SCHEMA["trees"].fields, *SHORT_NAMES.values()],
    )


def with_extras(layers: Layers, inventory: gpd.GeoDataFrame | None) -> Layers:
    """With the tree map's own columns, such as a cultivar, on its trees."""
    if inventory is None or layers.trees.empty:
        return layers
    extras = inventory.set_index("tree_id")[inventory.attrs["extras"]]
    return replace(layers, trees=layers.trees.join(extras, on="tree_id"))


def check_inventory(photos: list[Photo], inventory: gpd.GeoDataFrame) -> None:
    """Raise InputError if the tree map lies nowhere near the photos. Photos without positions pass."""
    placement = place(photos)
    if placement.frame is None:
        return
    cameras = shapely.points([position[:2] for position in placement.positions_m.values()])
    trees = inventory.geometry.to_crs(placement.frame.crs).to_numpy()
    nearest_m = shapely.STRtree(cameras).query_nearest(trees, return_distance=True)[1].min(initial=np.inf)
    if nearest_m > MAX_TREE_DISTANCE_M + max(0.0, *(photo.height_m or 0.0 for photo in photos)):
        raise InputError(
            f"{inventory.attrs.get('source', 'the tree map')}: its nearest tree is {nearest_m / 1000:,.1f} km from the "
            "photos; check that it is this orchard's map, that its CRS is right, and that x and y are not swapped"
        )


def check_heights(photos: list[Photo], heights: Heights) -> None:
    """Raise InputError if the raster lies nowhere near the photos. Photos without positions pass."""
    placement = place(photos)
    if placement.frame is None:
        return
    cameras = shapely.multipoints([position[:2] for position in placement.positions_m.values()])
    if (apart_m := cameras.distance(heights.outline(placement.frame))) > MAX_TREE_DISTANCE_M:
        raise InputError(
            f"{heights.path}: it lies {apart_m / 1000:,.1f} km from the photos; give this orchard's heights"
        )

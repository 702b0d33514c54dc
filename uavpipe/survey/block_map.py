"""The grower's map of blocks: names with outlines."""

from itertools import count
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.survey.features import LONLAT
from uavpipe.survey.frame import Frame
from uavpipe.survey.map_file import BLOCK_KEYS, MapKind, lonlat_shapes, read_map, valid_outline
from uavpipe.survey.spoiled import refuse_spoiled
from uavpipe.survey.table import Table

NO_BLOCK = "(no block)"  # A result's row for the trees that stand in none. It is drawn anew each time.

# Each set is tried only if those before it are absent or empty.
_NAME_KEYS = (
    {"block"},
    {"blockname", "地块", "地块名", "地块名称"},
    BLOCK_KEYS | {"地块编号", "地块编", "地块号"},  # a Shapefile keeps three characters
    {"name", "名称"},
    {"id", "编号"},
)
_OPEN_SHARE = 0.02  # of a line's length: a boundary that was walked or traced ends about this near to its start
_SLIVER_M = 3.0  # outlines drawn by hand overlap by less; a wider strip holds a row of trees
_SLIVER_SHARE = 0.5  # of the smaller block, for those too narrow to hold such a strip


def read_blocks(path: Path, *, crs: str | None = None, encoding: str | None = None) -> gpd.GeoDataFrame:
    """Read at least one block, in the file's order: a unique `block` and a valid (Multi)Polygon in EPSG:4326.

    `attrs["source"]` is the file's name. The keywords are the values of `--blocks-crs` and `--encoding`.
    """
    kind = MapKind("block", set().union(*_NAME_KEYS), _block_shape)
    features = read_map(path, kind, crs, encoding)
    names = pd.array(_names(features.table), "string")
    rows = gpd.GeoDataFrame({"block": names}, geometry=lonlat_shapes(features, kind, crs), crs=LONLAT)
    blocks = rows[rows.block != NO_BLOCK].dissolve("block", as_index=False, sort=False)[["block", "geometry"]]
    if blocks.empty:
        raise InputError(f"{path}: holds no blocks but {NO_BLOCK!r}; give a file with one outline for each block")
    _refuse_overlaps(path, blocks)
    blocks.attrs["source"] = path.name
    return blocks


def _names(table: Table) -> list[str]:
    """Rows without a name take the numbers that are free."""
    columns = (table.texts(column) for keys in _NAME_KEYS if (column := table.find(keys)) is not None)
    names = next(filter(any, columns), [""] * len(table.rows))
    refuse_spoiled(table, names)
    taken = set(names)
    numbers = (name for name in map(str, count(1)) if name not in taken)
    return [name or next(numbers) for name in names]


def _block_shape(table: Table, row: int, parts: NDArray[np.object_]) -> shapely.Geometry:
    """A point beside an outline is only its label."""
    polygons = [_enclosed(table, row, part) for part in parts[shapely.get_dimensions(parts) > 0]]
    if not polygons:
        raise table.error(
            row, "a block is an outline, not a point; draw it as a polygon or, if these are trees, give them to --trees"
        )
    if (outline := valid_outline(np.array(polygons))).is_empty:
        raise table.error(row, "the outline has no area; redraw or delete it")
    return outline


def _enclosed(table: Table, row: int, part: shapely.Geometry) -> shapely.Polygon:
    if part.geom_type == "Polygon":
        return part
    corners = shapely.get_coordinates(part)
    if len(corners) < 4 or np.linalg.norm(corners[-1] - corners[0]) > _OPEN_SHARE * part.length:
        raise table.error(row, "the line does not end where it starts; close it, or draw the block as a polygon")
    return shapely.Polygon(corners)


def _refuse_overlaps(path: Path, blocks: gpd.GeoDataFrame) -> None:
    metres = Frame.around(shapely.get_coordinates(blocks.geometry)).crs
    outlines = blocks.geometry.to_crs(metres).make_valid(method="structure").to_numpy()
    for first, second in shapely.STRtree(outlines).query(outlines, "intersects").T:
        if first >= second:
            continue
        shared, smaller_m2 = outlines[first] & outlines[second], shapely.area(outlines[[first, second]]).min()
        if shared.area > _SLIVER_SHARE * smaller_m2 or not shared.buffer(-_SLIVER_M / 2).is_empty:
            raise InputError(
                f"{path}: the blocks {blocks.block[first]!r} and {blocks.block[second]!r} share {shared.area:,.0f} m², "
                "and a tree can be in only one; redraw or delete one, or give both the same name"
            )

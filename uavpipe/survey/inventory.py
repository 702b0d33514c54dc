"""The grower's tree map: ids with points, crown outlines or row lines."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.survey.edits import CLASS_COUNT_PREFIX, circles_as_points, is_result, mended_ids, without_stand_ins
from uavpipe.survey.features import LONLAT, Features
from uavpipe.survey.map_file import BLOCK_KEYS, COORDINATE_KEYS, MapKind, lonlat_shapes, read_map, valid_outline
from uavpipe.survey.row_lines import cut_rows
from uavpipe.survey.spoiled import refuse_spoiled
from uavpipe.survey.table import NO_VALUE, TREE_ID_KEYS, Table, column_key

# Column names, as `column_key` spells them.
_ROW_KEYS = {"row", "rowid", "rowno", "rowname", "行", "行号"}  # The ids of a map that holds only lines.
_HEDGE_KEYS = {"hedge"}
_EXCLUDE_KEYS = {"exclude", "excluded", "排除"}
# Receivers call altitude plain "height". A Shapefile cuts names to ten letters.
_HEIGHT_KEYS = {"heightm", "treeheight", "treeheightm", "treeheigh", "树高", "树高m"}
_USED_KEYS = {"fid", *TREE_ID_KEYS[0], *_EXCLUDE_KEYS, *BLOCK_KEYS, *_HEIGHT_KEYS, *COORDINATE_KEYS}  # No extras.
_RENAMED_PREFIX = "map_"

# Spreadsheets write TRUE and FALSE in their own language, and Access writes -1 for true.
_YES = {"1", "-1", "true", "t", "yes", "y", "x", "\u00d7", "✓", "✔", "√", "是", "wahr", "vrai", "verdadero"}
_NO = {"0", "false", "f", "no", "n", "否", "falsch", "faux", "falso", *NO_VALUE}

_MAX_HEIGHT_M = 120.0  # No tree is taller: such a value is in centimetres, or an altitude.
_COARSE_DECIMALS = 4  # of a degree: 11 m, which cannot tell a tree from its neighbour


def read_trees(
    path: Path,
    *,
    crs: str | None = None,
    encoding: str | None = None,
    row_length_m: float | None = None,
    row_width_m: float | None = None,
    reserved: Collection[str] = (),
) -> gpd.GeoDataFrame:
    """Read a tree map, with at least one tree, in the file's order and in EPSG:4326. Row lines come back in lengths.

    The columns are `tree_id` (unique text), `block` (text or NA), `height_m` (NaN if unknown), `exclude` (bool),
    `hedge` (the id of the row that a length is part of, or NA) and `geometry` (a valid 2D Point, Polygon or
    MultiPolygon). `attrs["source"]` is the file's name. The keywords are the values of `--trees-crs`, `--encoding`,
    `--row-length-m` and `--row-width-m`.

    The map's other columns follow as text, and `attrs["extras"]` lists them. `reserved` names the columns of a result's
    trees: an earlier result's are left out, and in any other map such a name gets `map_` in front.
    """
    kind = MapKind("tree", set().union(*TREE_ID_KEYS, _EXCLUDE_KEYS), _tree_shape)
    features = _placed(read_map(path, kind, crs, encoding))
    table = features.table
    id_column = _id_column(table, features.shapes)
    for names in (table.texts(id_column), _cells(table, BLOCK_KEYS)):
        refuse_spoiled(table, names)
    shapes = lonlat_shapes(features, kind, crs)
    columns = {
        "tree_id": pd.array(_ids(table, id_column, shapes), dtype="string"),
        "block": _labels(table, BLOCK_KEYS),
        "height_m": _heights_m(table),
        "exclude": _excluded(table),
        "hedge": _labels(table, _HEDGE_KEYS if is_result(table) else set()),
    }
    _refuse_rounded(table, shapes)
    extras = _extras(table, id_column, {*reserved, *columns, "from_map"})
    trees = without_stand_ins(gpd.GeoDataFrame(columns | extras, geometry=shapes, crs=LONLAT))
    trees = cut_rows(circles_as_points(trees) if is_result(table) else trees, str(path), row_length_m, row_width_m)
    trees.attrs.update(source=path.name, extras=list(extras))
    return trees


def _placed(features: Features) -> Features:
    """Without the trees of a result that were counted from close-ups with no GPS, and so are on no map."""
    table, kept = features.table, [shape is not None for shape in features.shapes]
    if not (is_result(table) and any(kept)):
        return features
    table = replace(table, rows=list(compress(table.rows, kept)), places=list(compress(table.places, kept)))
    return replace(features, table=table, shapes=list(compress(features.shapes, kept)))


def _extras(table: Table, id_column: int, reserved: Collection[str]) -> dict[str, pd.Series]:
    """The filled columns that mean nothing here, under names that are free even where case is ignored."""
    taken, from_result, extras = {name.lower() for name in reserved}, is_result(table), {}
    own = frozenset(taken)
    for column, heading in enumerate(table.header):
        name, cells = " ".join(re.sub(r"[\x00-\x1f]", " ", heading).split()), table.texts(column)
        is_own = name.lower() in own or name.lower().startswith(CLASS_COUNT_PREFIX)
        if not (name and any(cells)) or column == id_column or column_key(name) in _USED_KEYS:
            continue
        if from_result and (is_own or cells == table.texts(id_column)):  # KML repeats the id as a name
            continue
        while is_own or name.lower() in taken:
            name, is_own = _RENAMED_PREFIX + name, False
        taken.add(name.lower())
        extras[name] = _as_text(cells)
    return extras


def _id_column(table: Table, shapes: list[shapely.Geometry | None]) -> int:
    are_lines = set(shapely.get_dimensions(shapes).tolist()) - {-1} == {1}  # -1: unreadable, and refused later
    column = table.find_first([TREE_ID_KEYS[0], _ROW_KEYS if are_lines else set(), *TREE_ID_KEYS[1:]])
    if column is None:
        raise InputError(f"{table.path}: no tree ids among the columns {table.header}; name the ids' column tree_id")
    return column


def _ids(table: Table, column: int, shapes: gpd.GeoSeries) -> list[str]:
    first_rows: dict[str, int] = {}
    for row, tree_id in enumerate(mended_ids(table.texts(column), shapes) if is_result(table) else table.texts(column)):
        if not tree_id:
            raise table.error(row, f"{table.header[column]!r} is empty; give the tree an id, or delete it")
        if (first := first_rows.setdefault(tree_id, row)) != row:
            raise table.error(
                row, f"the id {tree_id!r} is also that of {table.places[first]}; give each tree its own tree_id"
            )
    return list(first_rows)


def _refuse_rounded(table: Table, shapes: gpd.GeoSeries) -> None:
    """Excel saves a number in CSV with only the decimals that its cell shows."""
    lon_lat = shapely.get_coordinates(shapes)
    if len(lon_lat) != len(shapes) or not np.allclose(lon_lat, lon_lat.round(_COARSE_DECIMALS), rtol=0, atol=1e-10):
        return
    for row in np.flatnonzero(pd.DataFrame(lon_lat).duplicated()).tolist():
        raise table.error(
            row,
            f"the tree lies on another, as no position has more than {_COARSE_DECIMALS} decimals; "
            "give 6 or more (Excel saves only those that the cells show)",
        )


def _cells(table: Table, keys: set[str]) -> list[str]:
    """Those of a column that may be absent."""
    column = table.find(keys)
    return [""] * len(table.rows) if column is None else table.texts(column)


def _labels(table: Table, keys: set[str]) -> pd.Series:
    return _as_text(_cells(table, keys))


def _as_text(cells: list[str]) -> pd.Series:
    return pd.Series([text or None for text in cells], dtype="string")


def _excluded(table: Table) -> NDArray[np.bool_]:
    cells = _cells(table, _EXCLUDE_KEYS)
    words = [re.sub(r"[.,]0+$", "", unicodedata.normalize("NFKC", cell).casefold()) for cell in cells]
    for row, word in enumerate(words):
        if word not in _YES and word not in _NO:
            raise table.error(row, f"'exclude' is {cells[row]!r}; write 1 to leave the tree out, or 0 or nothing")
    return np.array([word in _YES for word in words])


def _heights_m(table: Table) -> NDArray[np.float64]:
    column = table.find(_HEIGHT_KEYS)
    if column is None:
        return np.full(len(table.rows), np.nan)
    heights_m = table.numbers(column, unit="m")
    for row in np.flatnonzero((heights_m < 0) | (heights_m > _MAX_HEIGHT_M)).tolist():
        raise table.error(row, f"no tree is {heights_m[row]:g} m tall; give its height in metres, or leave it empty")
    return np.where(heights_m == 0, np.nan, heights_m)  # Many programs store an empty number as 0.


def _tree_shape(table: Table, row: int, parts: NDArray[np.object_]) -> shapely.Geometry:
    """Return one point, a valid outline, or the lines of a row."""
    kinds = {part.geom_type for part in parts}
    if kinds == {"Point"} and len(parts) == 1:
        return parts[0]
    if kinds == {"LineString"}:
        if not shapely.length(parts).any():
            raise table.error(row, "the line has no length; redraw it, or make it a point")
        return shapely.MultiLineString(list(parts[shapely.length(parts) > 0]))
    if kinds != {"Polygon"}:
        found = "several points" if kinds == {"Point"} else " and ".join(sorted(kinds))
        raise table.error(row, f"a tree is one point or an outline, and a row a line, not {found}; redraw or delete it")
    if (outline := valid_outline(parts)).is_empty:
        raise table.error(row, "the outline has no area; redraw it, or make it a point")
    return outline

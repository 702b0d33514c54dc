"""The grower's tree map: ids with points, crown outlines or row lines."""

import re
import unicodedata
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.survey.edits import circles_as_points, is_result, mended_ids, without_stand_ins
from uavpipe.survey.features import LONLAT, READERS, Features, read_features
from uavpipe.survey.row_lines import cut_rows
from uavpipe.survey.table import NO_VALUE, Table, read_table

# Column names, as `column_key` spells them. Of the ids, each set is tried only if those before it are absent.
_ID_KEYS = (
    {"treeid"},
    {"tree", "treeno", "treenr", "treenumber", "treename", "树号", "树编号"},
    {"id", "name", "编号", "名称"},
)
_ROW_KEYS = {"row", "rowid", "rowno", "rowname", "行", "行号"}  # The ids of a map that holds only lines.
_HEDGE_KEYS = {"hedge"}
_EXCLUDE_KEYS = {"exclude", "excluded", "排除"}
_BLOCK_KEYS = {"block", "blockid", "blockname", "地块"}
_HEIGHT_KEYS = {"heightm", "treeheight", "treeheightm", "树高", "树高m"}  # Receivers call altitude plain "height".
_LON_KEYS = {"lon", "long", "lng", "longitude", "londeg", "longitudedeg", "经度"}
_LAT_KEYS = {"lat", "latitude", "latdeg", "latitudedeg", "纬度"}
_X_KEYS = {"x", "xm", "easting", "eastingm", "east", "pointx", "xcoord"}
_Y_KEYS = {"y", "ym", "northing", "northingm", "north", "pointy", "ycoord"}
_WKT_KEYS = {"wkt", "wktgeom", "geometry", "geom", "thegeom"}
_HEADER_KEYS = set().union(*_ID_KEYS, _EXCLUDE_KEYS, _LON_KEYS, _LAT_KEYS, _X_KEYS, _Y_KEYS, _WKT_KEYS)

# Spreadsheets write TRUE and FALSE in their own language, and Access writes -1 for true.
_YES = {"1", "-1", "true", "t", "yes", "y", "x", "\u00d7", "✓", "✔", "√", "是", "wahr", "vrai", "verdadero"}
_NO = {"0", "false", "f", "no", "n", "否", "falsch", "faux", "falso", *NO_VALUE}

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_MAX_HEIGHT_M = 120.0  # No tree is taller: such a value is in centimetres, or an altitude.
_CRS_MARGIN_DEG = 6.0  # One UTM zone. Maps often run over the edge of their CRS's area, but not by more.


def read_trees(
    path: Path,
    *,
    crs: str | None = None,
    encoding: str | None = None,
    row_length_m: float | None = None,
    row_width_m: float | None = None,
) -> gpd.GeoDataFrame:
    """Read a tree map, with at least one tree, in the file's order and in EPSG:4326. Row lines come back in lengths.

    The columns are `tree_id` (unique text), `block` (text or NA), `height_m` (NaN if unknown), `exclude` (bool),
    `hedge` (the id of the row that a length is part of, or NA) and `geometry` (a valid 2D Point, Polygon or
    MultiPolygon). `attrs["source"]` is the file's name. The keywords are the values of `--trees-crs`, `--encoding`,
    `--row-length-m` and `--row-width-m`.
    """
    features = _read(path, crs, encoding)
    table = features.table
    if not table.rows:
        raise InputError(f"{path}: holds no trees; give a file with one row for each tree")
    id_column = _id_column(table, features.shapes)
    shapes = _lonlat_shapes(features, _source_crs(features, crs))
    columns = {
        "tree_id": pd.array(_ids(table, id_column, shapes), dtype="string"),
        "block": _labels(table, _BLOCK_KEYS),
        "height_m": _heights_m(table),
        "exclude": _excluded(table),
        "hedge": _labels(table, _HEDGE_KEYS if is_result(table) else set()),
    }
    trees = without_stand_ins(gpd.GeoDataFrame(columns, geometry=shapes, crs=LONLAT))
    trees = cut_rows(circles_as_points(trees) if is_result(table) else trees, str(path), row_length_m, row_width_m)
    trees.attrs["source"] = path.name
    return trees


def _read(path: Path, crs: str | None, encoding: str | None) -> Features:
    if not path.is_file():
        raise InputError(f"{path}: no such file; give --trees the path of a tree map on this computer")
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return _locate_rows(read_table(path, header_keys=_HEADER_KEYS, encoding=encoding), crs)
    if path.suffix.lower() in READERS:
        return read_features(path, layer="trees", encoding=encoding)
    raise InputError(
        f"{path}: not a known kind of tree map; save it as one of {' '.join([*READERS, *_TABLE_SUFFIXES])}"
    )


def _locate_rows(table: Table, crs: str | None) -> Features:
    """Give each row its shape. Outlines say more than points, and degrees need no CRS."""
    if (wkt := table.find(_WKT_KEYS)) is not None and any(table.texts(wkt)):
        shapes = list(shapely.from_wkt(table.texts(wkt), on_invalid="ignore"))
        return Features(table, shapes, LONLAT)
    pairs = [(_LON_KEYS, _LAT_KEYS, "°", LONLAT), (_X_KEYS, _Y_KEYS, "m", None)]
    if crs and _parse_crs(table.path, crs).is_projected:
        pairs.reverse()
    for x_keys, y_keys, unit, assumed in pairs:
        if (x := table.find(x_keys)) is not None and (y := table.find(y_keys)) is not None:
            xy = np.column_stack([table.numbers(x, unit=unit), table.numbers(y, unit=unit)])
            points = np.where(np.isnan(xy).any(axis=1), None, shapely.points(xy))
            return Features(table, list(points), assumed)
    raise InputError(
        f"{table.path}: no coordinates among the columns {table.header}; "
        "name them lon and lat, or x and y (with --trees-crs), or wkt"
    )


def _id_column(table: Table, shapes: list[shapely.Geometry | None]) -> int:
    are_lines = set(shapely.get_dimensions(shapes).tolist()) - {-1} == {1}  # -1: unreadable, and refused later
    columns = (table.find(keys) for keys in (_ID_KEYS[0], _ROW_KEYS if are_lines else set(), *_ID_KEYS[1:]))
    column = next((column for column in columns if column is not None), None)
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


def _cells(table: Table, keys: set[str]) -> list[str]:
    """Those of a column that may be absent."""
    column = table.find(keys)
    return [""] * len(table.rows) if column is None else table.texts(column)


def _labels(table: Table, keys: set[str]) -> pd.Series:
    return pd.Series([text or None for text in _cells(table, keys)], dtype="string")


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


def _parse_crs(path: Path, text: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"{path}: the CRS {text[:60]!r} is not known; use a code, as in --trees-crs EPSG:4547"
        ) from None
    if not (crs.is_geographic or crs.is_projected):
        raise InputError(f"{path}: the CRS {crs.name!r} is not that of a map; name the right one with --trees-crs")
    return crs


def _source_crs(features: Features, option: str | None) -> pyproj.CRS:
    """The option wins, so that it can also correct a file that states the wrong CRS."""
    path, text = features.table.path, option or features.crs
    if text is None:
        raise InputError(
            f"{path}: does not say which CRS its coordinates are in; name it with --trees-crs "
            "(EPSG:4326 for GPS longitude and latitude)"
        )
    return _parse_crs(path, text)


def _lonlat_shapes(features: Features, crs: pyproj.CRS) -> gpd.GeoSeries:
    table = features.table
    shapes = gpd.GeoSeries([_tree_shape(table, row, shape) for row, shape in enumerate(features.shapes)], crs=crs)
    if crs.is_projected and (np.abs(shapes.total_bounds) <= [180, 90, 180, 90]).all():
        raise InputError(f"{table.path}: the coordinates are degrees, not {crs.name}; use --trees-crs EPSG:4326")
    try:
        lonlat = shapes.to_crs(LONLAT)
    except pyproj.exceptions.ProjError:
        raise InputError(f"{table.path}: {crs.name!r} has no link to GPS; name another CRS with --trees-crs") from None
    for row in np.flatnonzero(~_is_possible(shapes, lonlat)).tolist():
        raise table.error(row, _misplaced(shapes.iloc[[row]]))
    # Projecting can make edges that nearly touched cross.
    return lonlat.where(lonlat.is_valid, lonlat.make_valid(method="structure", keep_collapsed=False))


def _tree_shape(table: Table, row: int, shape: shapely.Geometry | None) -> shapely.Geometry:
    """Return one point, a valid outline, or the lines of a row, in 2D."""
    if shape is None or shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise table.error(row, "the position is missing or unreadable; give the tree a point or outline, or delete it")
    parts = shapely.get_parts(shapely.get_parts(shapely.force_2d(shape)))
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
    outline = parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))
    if not outline.is_valid:
        outline = shapely.make_valid(outline, method="structure", keep_collapsed=False)
    if outline.is_empty:
        raise table.error(row, "the outline has no area; redraw it, or make it a point")
    return outline


def _is_possible(shapes: gpd.GeoSeries, lonlat: gpd.GeoSeries) -> NDArray[np.bool_]:
    """Say which shapes lie on Earth, near the area of their CRS, and not at the 0, 0 of a receiver with no fix."""
    west, south, east, north = lonlat.bounds.to_numpy().T
    possible = (west >= -180) & (east <= 180) & (south >= -90) & (north <= 90) & shapes.bounds.to_numpy().any(axis=1)
    if shapes.crs.is_projected and (area := shapes.crs.area_of_use):
        span_deg = (area.east - area.west) % 360 or 360
        with np.errstate(invalid="ignore"):
            possible &= (west - area.west + _CRS_MARGIN_DEG) % 360 <= span_deg + 2 * _CRS_MARGIN_DEG
        possible &= (south >= area.south - _CRS_MARGIN_DEG) & (north <= area.north + _CRS_MARGIN_DEG)
    return np.asarray(possible)


def _misplaced(shape: gpd.GeoSeries) -> str:
    """Return the cause and remedy for a series of one shape that cannot be where it says."""
    x, y = shapely.get_coordinates(shape)[0]
    if x == y == 0:
        return "the position is 0, 0, which stands for no GPS fix; give the tree's position, or delete it"
    swapped = shape.affine_transform([0, 1, 1, 0, 0, 0])
    if _is_possible(swapped, swapped.to_crs(LONLAT)).all():
        return f"{x:.10g}, {y:.10g} look swapped; give longitude or easting as x, and latitude or northing as y"
    return f"{x:.10g}, {y:.10g} is no place in {shape.crs.name}; correct it, or name the right CRS with --trees-crs"

"""What the user's maps of trees and of blocks share: their formats, their CRS, and places that cannot be."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from uavpipe.errors import InputError, no_such_file
from uavpipe.survey import workbook
from uavpipe.survey.features import LONLAT, READERS, Features, read_features
from uavpipe.survey.table import Table, read_table

# Column names, as `column_key` spells them.
_LON_KEYS = {"lon", "long", "lng", "longitude", "londeg", "longitudedeg", "经度"}
_LAT_KEYS = {"lat", "latitude", "latdeg", "latitudedeg", "纬度"}
_X_KEYS = {"x", "xm", "easting", "eastingm", "east", "pointx", "xcoord"}
_Y_KEYS = {"y", "ym", "northing", "northingm", "north", "pointy", "ycoord"}
_WKT_KEYS = {"wkt", "wktgeom", "geometry", "geom", "thegeom"}
COORDINATE_KEYS = _LON_KEYS | _LAT_KEYS | _X_KEYS | _Y_KEYS | _WKT_KEYS
BLOCK_KEYS = {"block", "blockid", "blockname", "地块"}

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *workbook.SUFFIXES)
_CRS_MARGIN_DEG = 6.0  # One UTM zone. Maps often run over the edge of their CRS's area, but not by more.
_MOVED_DEG = (1e-5, 0.01)  # Less is rounding. With more, X and Y are metres or places in a planting.


@dataclass(frozen=True)
class MapKind:
    """`noun` is `tree` or `block`. Its plural names the options, and the layer that is taken from several."""

    noun: str
    header_keys: Collection[str]  # by these and the coordinates, the header of a table is found
    shape: Callable[[Table, int, NDArray[np.object_]], shapely.Geometry]  # of a row, from its 2D parts; may refuse

    @property
    def crs_option(self) -> str:
        return f"--{self.noun}s-crs"


def read_map(path: Path, kind: MapKind, crs: str | None, encoding: str | None) -> Features:
    """Read a map of at least one row, in any format. `crs` is the value of the kind's option."""
    noun = kind.noun
    if not path.is_file():
        raise no_such_file(path, f"give --{noun}s the path of a {noun} map on this computer")
    if path.suffix.lower() in _TABLE_SUFFIXES:
        table = read_table(path, header_keys={*kind.header_keys, *COORDINATE_KEYS}, encoding=encoding)
        features = _locate_rows(table, kind, crs)
    elif path.suffix.lower() in READERS:
        features = read_features(path, layer=f"{noun}s", encoding=encoding)
    else:
        suffixes = " ".join([*READERS, *_TABLE_SUFFIXES])
        raise InputError(f"{path}: not a known kind of {noun} map; save it as one of {suffixes}")
    if not features.table.rows:
        raise InputError(f"{path}: holds no {noun}s; give a file with one row for each {noun}")
    return features


def lonlat_shapes(features: Features, kind: MapKind, option: str | None) -> gpd.GeoSeries:
    """Return each row's valid 2D shape in EPSG:4326. `option` is the CRS that the user names."""
    table, crs = features.table, _source_crs(features, kind, option)
    shapes = gpd.GeoSeries([_shape(table, row, shape, kind) for row, shape in enumerate(features.shapes)], crs=crs)
    if crs.is_projected and (np.abs(shapes.total_bounds) <= [180, 90, 180, 90]).all():
        raise InputError(f"{table.path}: the coordinates are degrees, not {crs.name}; use {kind.crs_option} EPSG:4326")
    try:
        lonlat = shapes.to_crs(LONLAT)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{table.path}: {crs.name!r} has no link to GPS; name another CRS with {kind.crs_option}"
        ) from None
    for row in np.flatnonzero(~_is_possible(shapes, lonlat)).tolist():
        raise table.error(row, _misplaced(shapes.iloc[[row]], kind))
    # Projecting can make edges that nearly touched cross.
    return lonlat.where(lonlat.is_valid, lonlat.make_valid(method="structure", keep_collapsed=False))


def valid_outline(polygons: NDArray[np.object_]) -> shapely.Geometry:
    """Return them as one valid shape, which is empty if they have no area."""
    outline = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(list(polygons))
    return outline if outline.is_valid else shapely.make_valid(outline, method="structure", keep_collapsed=False)


def _shape(table: Table, row: int, shape: shapely.Geometry | None, kind: MapKind) -> shapely.Geometry:
    if shape is None or shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise table.error(row, f"the position is missing or unreadable; draw the {kind.noun} again, or delete it")
    return kind.shape(table, row, shapely.get_parts(shapely.get_parts(shapely.force_2d(shape))))


def _locate_rows(table: Table, kind: MapKind, crs: str | None) -> Features:
    """Give each row its shape. Outlines say more than points, and degrees need no CRS."""
    if (wkt := table.find(_WKT_KEYS)) is not None and any(table.texts(wkt)):
        try:
            shapes = list(shapely.from_wkt(table.texts(wkt), on_invalid="ignore"))
        except NotImplementedError:
            raise InputError(f"{table.path}: its WKT holds circles or arcs; save the map as a GeoPackage") from None
        return Features(table, shapes, LONLAT)
    pairs = [(_LON_KEYS, _LAT_KEYS, "°", LONLAT), (_X_KEYS, _Y_KEYS, "m", None)]
    if crs and _parse_crs(table.path, kind, crs).is_projected:
        pairs.reverse()
    for x_keys, y_keys, unit, assumed in pairs:
        if (x := table.find(x_keys)) is not None and (y := table.find(y_keys)) is not None:
            xy = np.column_stack([table.numbers(x, unit=unit), table.numbers(y, unit=unit)])
            if assumed:
                _refuse_moved(table, xy)
            points = np.where(np.isnan(xy).any(axis=1), None, shapely.points(xy))
            return Features(table, list(points), assumed)
    raise InputError(
        f"{table.path}: no coordinates among the columns {table.header}; "
        f"name them lon and lat, or x and y (with {kind.crs_option}), or wkt"
    )


def _refuse_moved(table: Table, lon_lat: NDArray[np.float64]) -> None:
    """QGIS exports a point's place as X and Y, beside the lon and lat that it was loaded with before it was moved."""
    try:
        columns = [table.numbers(column) for keys in (_X_KEYS, _Y_KEYS) if (column := table.find(keys)) is not None]
    except InputError:  # they mean something else
        return
    if len(columns) == 2:
        apart_deg = np.abs(np.column_stack(columns) - lon_lat).max(axis=1)
        for row in np.flatnonzero((apart_deg > _MOVED_DEG[0]) & (apart_deg < _MOVED_DEG[1])).tolist():
            raise table.error(row, "X and Y are not where lon and lat are; delete the two columns that are outdated")


def _parse_crs(path: Path, kind: MapKind, text: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"{path}: the CRS {text[:60]!r} is not known; use a code, as in {kind.crs_option} EPSG:4547"
        ) from None
    if not (crs.is_geographic or crs.is_projected):
        raise InputError(
            f"{path}: the CRS {crs.name!r} is not that of a map; name the right one with {kind.crs_option}"
        )
    return crs


def _source_crs(features: Features, kind: MapKind, option: str | None) -> pyproj.CRS:
    """The option wins, so that it can also correct a file that states the wrong CRS."""
    path, text = features.table.path, option or features.crs
    if text is None:
        raise InputError(
            f"{path}: does not say which CRS its coordinates are in; name it with {kind.crs_option} "
            "(EPSG:4326 for GPS longitude and latitude)"
        )
    return _parse_crs(path, kind, text)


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


def _misplaced(shape: gpd.GeoSeries, kind: MapKind) -> str:
    """Return the cause and remedy for a series of one shape that cannot be where it says."""
    x, y = shapely.get_coordinates(shape)[0]
    if x == y == 0:
        return f"the position is 0, 0, which stands for no GPS fix; give the {kind.noun}'s position, or delete it"
    swapped = shape.affine_transform([0, 1, 1, 0, 0, 0])
    if _is_possible(swapped, swapped.to_crs(LONLAT)).all():
        return f"{x:.10g}, {y:.10g} look swapped; give longitude or easting as x, and latitude or northing as y"
    return (
        f"{x:.10g}, {y:.10g} is no place in {shape.crs.name}; correct it, or name the right CRS with {kind.crs_option}"
    )

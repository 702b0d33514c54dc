"""Shapes with attributes, from the vector formats that tree maps come in.

GDAL picks its driver by content, and some drivers follow links to other files and to the network. So it sees only
binary files whose signature has been checked, copied alone into a temporary folder. GeoJSON and KML, which can hold
links of their own, are parsed here.
"""

import json
import shutil
import sqlite3
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from uavpipe.archives import check_members, read_member
from uavpipe.errors import InputError
from uavpipe.markup import parse_xml
from uavpipe.storage import NO_ROOM
from uavpipe.survey.table import MAX_FILE_MB, Table, check_table_size, decode, encoding_error, read_whole

LONLAT = "EPSG:4326"

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_SIGNATURE = b"\x00\x00\x27\x0a"
_DBF_CODE_PAGE_OFFSET = 29
_DBF_UNSTATED_CODE_PAGES = (b"\x00", b"\x57")  # None, and "this computer's", which many programs write for anything.
_DAMAGED = (
    DataSourceError,
    DataLayerError,
    sqlite3.Error,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    shapely.errors.ShapelyError,
    ValueError,
    RuntimeError,
)


@dataclass(frozen=True)
class Features:
    """A table with one shape (or None) for each row. `crs` is what the file or its format states, if anything."""

    table: Table
    shapes: list[shapely.Geometry | None]
    crs: str | None


def read_features(path: Path, *, layer: str, encoding: str | None = None) -> Features:
    """Read a file with a suffix in `READERS`. Of several layers, the one named `layer` is taken."""
    with reporting_damage(path, encoding):
        return READERS[path.suffix.lower()](path, layer, encoding)


@contextmanager
def reporting_damage(path: Path, encoding: str | None = None) -> Iterator[None]:
    """Turn a failure to read the file into an InputError."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:  # for its copy, which is no fault of the file
            raise
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    except UnicodeError:
        raise encoding_error(path, encoding) from None
    except _DAMAGED as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not a readable {path.suffix} file ({cause}); export it again") from error


def _table(path: Path, records: Sequence[Mapping[str, Any]], word: str = "feature") -> Table:
    header = list(dict.fromkeys(name for record in records for name in record))
    check_table_size(path, len(records), len(header))
    rows = [[_text(record.get(name)) for name in header] for record in records]
    return Table(path, header, rows, [f"{word} {number}" for number in range(1, len(rows) + 1)])


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value)
    return str(value).strip()


def _choose(path: Path, names: Sequence[str], wanted: str, kind: str) -> str:
    """Return the only name, or the one that is `wanted` apart from folder, suffix and case."""
    chosen = names if len(names) == 1 else [name for name in names if PurePosixPath(name).stem.lower() == wanted]
    if len(chosen) != 1:
        found = ", ".join(map(repr, names)) or "none"
        raise InputError(f"{path}: needs one {kind}, or one named {wanted!r}, and has {found}; export that one alone")
    return chosen[0]


def _read_with_gdal(path: Path, copy: Path, layer: str | None = None, encoding: str | None = None) -> Features:
    """Read `copy`, naming `path` in messages. With `encoding`, text is decoded here, where wrong bytes are an error."""
    with warnings.catch_warnings(action="ignore"):  # They name the copy, and what matters in them is checked later.
        info = pyogrio.read_info(copy, layer=layer, encoding="ISO-8859-1" if encoding else None)
        check_table_size(path, info["features"], len(info["fields"]))
        if info["encoding"] != "UTF-8":  # GDAL cannot decode it, as when a .cpg only says "System".
            encoding = encoding or "UTF-8"
        as_bytes = "ISO-8859-1" if encoding else None
        frame = pyogrio.read_dataframe(
            copy, layer=layer, encoding=as_bytes, force_2d=True, fid_as_index=True, on_invalid="fix", use_arrow=False
        )
    attributes = pd.DataFrame(frame.drop(columns=frame.geometry.name))
    if encoding:

        def recode(value: Any) -> Any:
            return decode(path, value.encode("latin-1"), encoding) if isinstance(value, str) else value

        attributes = attributes.map(recode).rename(columns=recode)
    if info["fid_column"]:  # A GeoPackage may use the trees' numbers as its key.
        attributes[info["fid_column"]] = frame.index
    # A GeoPackage without a CRS names one of two placeholders.
    stated = frame.crs is not None and not frame.crs.name.lower().startswith("undefined")
    return Features(_table(path, attributes.to_dict("records")), list(frame.geometry), info["crs"] if stated else None)


@contextmanager
def copied_geopackage(path: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield a copy that may be opened, and its stored tables: views and virtual tables can read other files."""
    with tempfile.TemporaryDirectory(prefix="uavpipe-") as folder:
        copy = Path(folder, "map.gpkg")
        shutil.copyfile(path, copy)
        for ending in ("-wal", "-journal"):  # QGIS keeps saved edits in the -wal while the file is open.
            if (part := Path(f"{path.resolve()}{ending}")).exists():
                shutil.copyfile(part, f"{copy}{ending}")
        with closing(sqlite3.connect(copy)) as database:
            pages = dict(
                database.execute("SELECT lower(name), rootpage FROM sqlite_master WHERE type IN ('table', 'view')")
            )
        if any(name.startswith("gpkg_") and not page for name, page in pages.items()):  # GDAL would run it, for ever
            raise ValueError("one of the format's own tables is a view")
        yield copy, [name.lower() for name, page in pages.items() if page]


def _read_geopackage(path: Path, layer: str, encoding: str | None) -> Features:
    with copied_geopackage(path) as (copy, stored):
        with closing(sqlite3.connect(copy)) as database:
            names = [name for (name,) in database.execute("SELECT table_name FROM gpkg_geometry_columns")]
        if (name := _choose(path, names, layer, "layer of shapes")).lower() not in stored:
            raise ValueError(f"the layer {name!r} is not a stored table")
        return _read_with_gdal(path, copy, name)


def _read_shapefile(path: Path, layer: str, encoding: str | None) -> Features:
    files = [file for file in path.parent.iterdir() if file.stem == path.stem]
    parts = {file.suffix.lower(): read_whole(file) for file in files if file.suffix.lower() in _SHAPEFILE_PARTS}
    return _from_shapefile_parts(path, parts, encoding)


def _read_zipped_shapefile(path: Path, layer: str, encoding: str | None) -> Features:
    with zipfile.ZipFile(path) as archive:
        stem = _choose(path, _members(archive, ".shp"), layer, "Shapefile")[: -len(".shp")]
        parts = {
            suffix: _unpack(path, archive, name)
            for suffix in _SHAPEFILE_PARTS
            for name in _members(archive, suffix)
            if name[: -len(suffix)] == stem
        }
    return _from_shapefile_parts(path, parts, encoding)


def _members(archive: zipfile.ZipFile, suffix: str) -> list[str]:
    """Return the names with that suffix, without the `._` twins that macOS adds."""
    names = archive.namelist()
    return [name for name in names if name.lower().endswith(suffix) and not PurePosixPath(name).name.startswith("._")]


def _unpack(path: Path, archive: zipfile.ZipFile, name: str) -> bytes:
    check_members(path, [archive.getinfo(name)], MAX_FILE_MB, "unpack it, and keep only this farm's rows")
    return read_member(archive, name)


def _from_shapefile_parts(path: Path, parts: dict[str, bytes], encoding: str | None) -> Features:
    for suffix in (".shp", ".shx", ".dbf"):
        if suffix not in parts:
            raise InputError(f"{path}: the Shapefile's {suffix} file is missing; keep all its files together")
    if not parts[".shp"].startswith(_SHAPEFILE_SIGNATURE):
        raise ValueError("it does not start like a Shapefile")
    code_page = parts[".dbf"][_DBF_CODE_PAGE_OFFSET : _DBF_CODE_PAGE_OFFSET + 1]
    if not parts.get(".cpg", b"").strip() and code_page in _DBF_UNSTATED_CODE_PAGES:
        encoding = encoding or "UTF-8"  # GDAL would take it for Latin-1, and give wrong ids without a word.
    with tempfile.TemporaryDirectory(prefix="uavpipe-") as folder:
        for suffix, data in parts.items():
            Path(folder, f"map{suffix}").write_bytes(data)
        return _read_with_gdal(path, Path(folder, "map.shp"), encoding=encoding)


def _read_geojson(path: Path, layer: str, encoding: str | None) -> Features:
    document = json.loads(decode(path, read_whole(path), encoding))
    try:
        features = [document] if document["type"] == "Feature" else document["features"]
        # A feature's own id is often only its row number, so it serves only where there is nothing else.
        records = [dict(feature.get("properties") or {"id": feature.get("id")}) for feature in features]
        crs = document["crs"]["properties"]["name"].strip() if document.get("crs") else None
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not a FeatureCollection, or its crs has no name") from None
    return Features(_table(path, records), [_geojson_shape(feature) for feature in features], crs or LONLAT)


def _geojson_shape(feature: dict[str, Any]) -> shapely.Geometry | None:
    try:
        return shapely.geometry.shape(feature["geometry"])
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        return None


def _read_kml(path: Path, layer: str, encoding: str | None) -> Features:
    return _from_kml(path, read_whole(path), encoding)


def _read_kmz(path: Path, layer: str, encoding: str | None) -> Features:
    with zipfile.ZipFile(path) as archive:
        name = _choose(path, _members(archive, ".kml"), "doc", "KML file")
        return _from_kml(path, _unpack(path, archive, name), encoding)


def _from_kml(path: Path, data: bytes, encoding: str | None) -> Features:
    root = parse_xml(path, decode(path, data, encoding).lstrip())
    if root.find(".//{*}NetworkLink") is not None:
        raise InputError(f"{path}: links to other files are not followed; save the placemarks themselves in one file")
    placemarks = root.findall(".//{*}Placemark")
    records = [
        {"name": placemark.findtext("{*}name")}
        | {item.get("name", ""): item.findtext("{*}value") for item in placemark.iterfind(".//{*}Data")}
        | {item.get("name", ""): item.text for item in placemark.iterfind(".//{*}SimpleData")}
        for placemark in placemarks
    ]
    return Features(_table(path, records, "placemark"), [_kml_shape(placemark) for placemark in placemarks], LONLAT)


def _kml_shape(placemark: ElementTree.Element) -> shapely.Geometry | None:
    """Return the placemark's shape, or None if it is unreadable. A point beside an outline is only its label."""
    try:
        polygons = [
            shapely.Polygon(*_kml_lonlats(polygon, "outerBoundaryIs"), holes=_kml_lonlats(polygon, "innerBoundaryIs"))
            for polygon in placemark.iterfind(".//{*}Polygon")
        ]
        points = [shapely.Point(lonlats) for lonlats in _kml_lonlats(placemark, "Point")]
        lines = [shapely.LineString(lonlats) for lonlats in _kml_lonlats(placemark, "LineString")]
    except (ValueError, TypeError, IndexError, shapely.errors.ShapelyError):
        return None
    return shapely.GeometryCollection(polygons or points + lines)


def _kml_lonlats(element: ElementTree.Element, tag: str) -> list[list[list[float]]]:
    """Return a list of (longitude, latitude) for each `coordinates` under each `tag`."""
    texts = [found.text or "" for found in element.iterfind(f".//{{*}}{tag}//{{*}}coordinates")]
    return [
        [[float(number) for number in corner.split(",")[:2]] for corner in text.replace(", ", ",").split()]
        for text in texts
    ]


READERS: dict[str, Callable[[Path, str, str | None], Features]] = {
    ".gpkg": _read_geopackage,
    ".shp": _read_shapefile,
    ".zip": _read_zipped_shapefile,
    ".geojson": _read_geojson,
    ".json": _read_geojson,
    ".kml": _read_kml,
    ".kmz": _read_kmz,
}

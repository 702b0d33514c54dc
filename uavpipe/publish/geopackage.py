"""Writing the layers of a result as a GeoPackage."""

import errno
import shutil
import sqlite3
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from uavpipe.count.layers import Layers
from uavpipe.publish import schema
from uavpipe.publish.styles import layer_styles
from uavpipe.publish.tables import SUMMARY_LAYERS, layer_table
from uavpipe.storage import replacing
from uavpipe.survey.features import copied_geopackage

VERSION_KEY = "UAVPIPE_FORMAT_VERSION"

# GDAL 3.6, as in older QGIS, warns about 1.4, which newer GDAL writes unless told otherwise.
_GEOPACKAGE_VERSION = "1.3"

# The standard's schema extension, which holds column descriptions. pyogrio has no call for it.
_SCHEMA_EXTENSION = """
CREATE TABLE IF NOT EXISTS gpkg_data_columns (
    table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT, mime_type TEXT,
    constraint_name TEXT,
    CONSTRAINT pk_gdc PRIMARY KEY (table_name, column_name), CONSTRAINT gdc_tn UNIQUE (table_name, name));
CREATE TABLE IF NOT EXISTS gpkg_data_column_constraints (
    constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, value TEXT, min NUMERIC, min_is_inclusive BOOLEAN,
    max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
    CONSTRAINT gdcc_ntv UNIQUE (constraint_name, constraint_type, value));
INSERT INTO gpkg_extensions (table_name, extension_name, definition, scope)
    SELECT name, 'gpkg_schema', 'http://www.geopackage.org/spec/#extension_schema', 'read-write'
    FROM sqlite_master WHERE name IN ('gpkg_data_columns', 'gpkg_data_column_constraints')
    AND name NOT IN (SELECT table_name FROM gpkg_extensions WHERE extension_name = 'gpkg_schema');
"""
_DESCRIPTIONS = (
    "SELECT table_name, column_name, description FROM gpkg_data_columns WHERE description > '' ORDER BY rowid"
)
_CAUSE_LETTERS = 70
_STYLES = "layer_styles"


def write_geopackage(path: Path, layers: Layers) -> None:
    """Write every layer, and its style, to `path`, which is replaced whole or not at all. Failure is an OSError."""
    with _new_file() as local, _building(local, path):
        _write_layers(local, layers, list(schema.SCHEMA))


def write_layer_alone(path: Path, name: str, layer: schema.Layer, table: pd.DataFrame, style: str) -> None:
    """As `write_geopackage`, for one layer that is none of a result's. `table` has its columns, and its shapes."""
    with _new_file() as local, _building(local, path):
        _write_layer(local, name, layer, table)
        _describe(local, [(name, column, field.description) for column, field in layer.fields.items()])
        _write_styles(local, {name: style}, {name: layer})


def update_geopackage(source: Path, path: Path, layers: Layers) -> None:
    """Write `source` to `path` with the trees, blocks and zones of `layers`, and new styles, whole or not at all.

    The other layers, with their millions of rows, are copied as they are, and may be empty in `layers`.
    """
    with copied_geopackage(source) as (local, _), _building(local, path):
        _write_layers(local, layers, SUMMARY_LAYERS)


@contextmanager
def _new_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="uavpipe-") as folder:
        yield Path(folder, "result.gpkg")


@contextmanager
def _building(local: Path, path: Path) -> Iterator[None]:
    """`local` is in the system's temporary folder, because SQLite's locks fail on many network shares."""
    try:
        yield
    except (DataSourceError, DataLayerError, sqlite3.OperationalError) as error:
        # GDAL's message may quote a whole SQL statement before the cause, or after it.
        cause = textwrap.shorten(str(error).rpartition("failed: ")[2], _CAUSE_LETTERS)
        raise OSError(errno.EIO, f"{cause}, in the temporary folder {local.parent.parent}") from error
    with replacing(path) as draft:
        shutil.copyfile(local, draft)


def _write_layers(path: Path, layers: Layers, names: Sequence[str]) -> None:
    described = []
    for name in names:
        table = layer_table(layers, name)
        described += [(name, column, text) for column, text in table.attrs["descriptions"].items()]
        _write_layer(path, name, schema.SCHEMA[name], table)
    descriptions = _describe(path, described)
    _write_styles(path, layer_styles(schema.attributes("trees", layers.trees), descriptions), schema.SCHEMA)


def _describe(path: Path, described: Sequence[tuple[str, str, str]]) -> dict[str, dict[str, str]]:
    """Store descriptions, each after its layer and column. Return all that the file has, by layer and column."""
    descriptions = defaultdict[str, dict[str, str]](dict)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = DELETE")  # A file that QGIS had open is set to keep a -wal.
        database.executescript(_SCHEMA_EXTENSION)
        database.executemany(
            "INSERT OR REPLACE INTO gpkg_data_columns (table_name, column_name, description) VALUES (?, ?, ?)",
            described,
        )
        for name, column, text in database.execute(_DESCRIPTIONS):
            descriptions[name][column] = text
        _put_in_order(database)
    return descriptions


def _put_in_order(database: sqlite3.Connection) -> None:
    """A replaced layer goes last, but programs that are not told a layer open the first, which is to be the trees."""
    for register in ("gpkg_contents", "gpkg_geometry_columns"):
        move = f"UPDATE {register} SET rowid = (SELECT min(rowid) - 1 FROM {register}) WHERE table_name = ?"
        database.executemany(move, [(name,) for name in reversed(schema.SCHEMA)])


def _write_styles(path: Path, styles: Mapping[str, str], layers: Mapping[str, schema.Layer]) -> None:
    """Write the table that QGIS itself saves styles in, and takes each layer's default from."""
    columns = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": list(styles),
        "f_geometry_column": [schema.GEOMETRY_COLUMN if layers[name].geometry_type else "" for name in styles],
        "styleName": list(styles),
        "styleQML": list(styles.values()),
        "styleSLD": "",
        "useAsDefault": True,
        "description": "Written by uavpipe",
        "owner": "",
        "ui": "",
        # The same on each run, and all different: QGIS lists styles of one time several times over.
        "update_time": pd.to_datetime(range(len(styles)), unit="s", utc=True),
    }
    pyogrio.write_dataframe(pd.DataFrame(columns), path, layer=_STYLES, driver="GPKG", use_arrow=False)


def _write_layer(path: Path, name: str, layer: schema.Layer, table: pd.DataFrame) -> None:
    pyogrio.write_dataframe(
        table,
        path,
        layer=name,
        driver="GPKG",
        geometry_type=layer.geometry_type,
        promote_to_multi=layer.geometry_type == "MultiPolygon",
        use_arrow=False,
        dataset_metadata={VERSION_KEY: str(schema.FORMAT_VERSION)},
        dataset_options={"VERSION": _GEOPACKAGE_VERSION},
        layer_options={"DESCRIPTION": layer.description},
    )
    # GDAL builds the index while it closes the file, and gives up without an error if the disk fills then.
    if layer.geometry_type and not pyogrio.read_info(path, layer=name)["capabilities"]["fast_spatial_filter"]:
        raise DataLayerError(f"no room for the spatial index of {name}")

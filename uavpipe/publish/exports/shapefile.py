"""Shapefiles, whose columns have names of ten bytes at most."""

import errno
import itertools
import re
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from uavpipe.publish.tables import write_csv

_NAME_BYTES = 10
_LENGTH_IN_WORDS, _DBF_END = slice(24, 28), b"\x1a"
_DATE = (1980, 1, 1, 0, 0, 0)  # The earliest that a zip holds. With today's, no two runs would give the same file.

SHORT_NAMES = {
    "fruit_count": "fruitcount",
    "crown_area_m2": "crown_m2",
    "mean_diameter_mm": "diam_mm",
    "fallen_fruit": "fallen",
    "harvest_rank": "harv_rank",
    "trees_counted": "counted",
    "trees_estimated": "estimated",
    "trees_calibrated": "calibrated",
    "surveyed_ha": "survey_ha",
    "fruit_per_m2": "fruit_m2",
    "fruit_visible": "visible",
    "fruit_total": "total",
    "yield_t_per_ha": "t_ha",
    "yield_kg_per_mu": "kg_mu",
    **{
        f"{name}_{end}": f"{short}_{end}"
        for name, short in (
            ("fruit_visible", "vis"),
            ("fruit_total", "total"),
            ("yield_kg", "kg"),
            ("yield_t_per_ha", "t_ha"),
            ("yield_kg_per_mu", "kg_mu"),
        )
        for end in ("low", "high")
    },
}


def write_shapefiles(path: Path, tables: Mapping[str, gpd.GeoDataFrame]) -> None:
    """Write a zip of one Shapefile for each of `layer_table`'s tables, and `fields.csv`, which explains the names."""
    fields = []
    with tempfile.TemporaryDirectory(prefix="uavpipe-") as folder:
        for layer, table in tables.items():
            descriptions = table.attrs["descriptions"]
            names = short_names(descriptions)
            fields += [(layer, names[column], column, text) for column, text in descriptions.items()]
            pyogrio.write_dataframe(
                table.set_axis([*names.values(), table.geometry.name], axis="columns"),
                Path(folder, f"{layer}.shp"),
                driver="ESRI Shapefile",
                geometry_type="MultiPolygon",
                encoding="UTF-8",
                use_arrow=False,
                layer_options={"DBF_DATE_LAST_UPDATE": "{}-{:02}-{:02}".format(*_DATE)},
            )
        write_csv(Path(folder, "fields.csv"), pd.DataFrame(fields, columns=["layer", "field", "column", "description"]))
        with zipfile.ZipFile(path, "w") as archive:
            for part in sorted(Path(folder).iterdir()):
                member = zipfile.ZipInfo(part.name, _DATE)
                member.external_attr = 0o100644 << 16  # A plain file that all may read.
                archive.writestr(member, _whole(part), zipfile.ZIP_DEFLATED, compresslevel=1)


def _whole(part: Path) -> bytes:
    """GDAL writes the end of each file as it closes it, and says nothing if the disk fills then."""
    data = part.read_bytes()
    stated_bytes = 2 * int.from_bytes(data[_LENGTH_IN_WORDS], "big") if part.suffix in (".shp", ".shx") else len(data)
    if not data or len(data) != stated_bytes or (part.suffix == ".dbf" and not data.endswith(_DBF_END)):
        raise OSError(errno.ENOSPC, f"no room for {part.name} in the temporary folder {part.parent.parent}")
    return data


def short_names(columns: Iterable[str]) -> dict[str, str]:
    """Give each column a name that fits, and that differs from the earlier ones in more than case."""
    names, taken = {}, {"fid", "shape", "geom"}  # ArcGIS adds the first two, and the third is the shapes' own.
    for column in columns:
        stem = re.sub(r"\W", "_", SHORT_NAMES.get(column, column)).encode() or b"field"
        endings = (f"_{number}" if number > 1 else "" for number in itertools.count(1))
        tries = (stem[: _NAME_BYTES - len(ending)].decode(errors="ignore") + ending for ending in endings)
        names[column] = next(name for name in tries if name.lower() not in taken)
        taken.add(names[column].lower())
    return names

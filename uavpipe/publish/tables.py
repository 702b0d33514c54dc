"""Tables for spreadsheets."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from uavpipe.publish import schema
from uavpipe.storage import replacing
from uavpipe.survey.table import guard_formula

_DEGREE_DECIMALS = 8  # About a millimetre.


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write the frame without its index, whole or not at all. NA is an empty cell, and no text runs as a formula."""
    # Without convert_dtypes, one missing count would turn a column's 7 into 7.0.
    cells = frame.convert_dtypes().astype(object)
    guarded = pd.DataFrame(
        [[_guard(cell) for cell in row] for row in cells.to_numpy()], columns=frame.columns.map(_guard), dtype=object
    )
    with replacing(path) as draft:
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        guarded.to_csv(draft, index=False, encoding="utf-8-sig", errors="backslashreplace", lineterminator="\r\n")


def tree_table(trees: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return the columns of the `trees` layer, and the WGS 84 `lon` and `lat` of each crown's centre."""
    table = schema.attributes("trees", trees)
    centres = gpd.GeoSeries(shapely.centroid(trees.geometry.to_numpy()), crs=trees.crs).to_crs("EPSG:4326")
    table["lon"], table["lat"] = centres.x.round(_DEGREE_DECIMALS), centres.y.round(_DEGREE_DECIMALS)
    return table.set_axis(schema.distinct_names(table.columns), axis="columns")


def _guard(cell: Any) -> Any:
    return guard_formula(cell) if isinstance(cell, str) else cell

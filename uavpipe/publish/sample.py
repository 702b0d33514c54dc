"""The files of a plan's sample. What is there already, and differs, is never lost."""

import filecmp
import os
from pathlib import Path

import geopandas as gpd
import pandas as pd

from uavpipe.publish.exports.kml import write_points
from uavpipe.publish.tables import DEGREE_DECIMALS, write_csv
from uavpipe.storage import claiming, drafting, free_name
from uavpipe.storage.swap import rename_all

TABLE, POINTS = "sample.csv", "sample.kml"
COLOURS = {"no": "#ffeb3b", "yes": "#f03b20"}
KEY = "Red: photograph, then harvest. Yellow: photograph. These are trees, not waypoints."


def write_sample(out: Path, trees: gpd.GeoDataFrame) -> list[str]:
    """Write `Sample.trees`, and return a note for each file of the user's that was found there."""
    trees = trees.assign(to_harvest=trees.to_harvest.map({True: "yes", False: "no"}))
    table = pd.DataFrame(trees.drop(columns=trees.geometry.name))
    lon, lat = trees.geometry.x.round(DEGREE_DECIMALS), trees.geometry.y.round(DEGREE_DECIMALS)
    with claiming(out), drafting(out) as drafts:
        write_csv(drafts / TABLE, table.assign(lon=lon, lat=lat, fruit=None, kg=None))
        named = trees[["tree_id", *trees.columns.drop("tree_id")]]
        write_points(drafts / POINTS, "sample", named, trees.to_harvest.map(COLOURS).tolist(), KEY)
        found = [out / name for name in (TABLE, POINTS) if os.path.lexists(out / name)]
        same = [path for path in found if path.is_file() and filecmp.cmp(path, drafts / path.name, shallow=False)]
        # Either file as it would be written shows that the sample is the same, so the other differs by an edit.
        aside = [] if same else [(path, free_name(path, "earlier")) for path in found]
        new = [name for name in (TABLE, POINTS) if not same or out / name not in found]
        rename_all([*aside, *((drafts / name, out / name) for name in new)], out)
    notes = [f"{old} was edited, or is of another sample: it is kept as {kept.name}." for old, kept in aside]
    return notes + [f"{path} was edited, and stays as it is." for path in found if same and path not in same]

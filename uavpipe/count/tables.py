"""The layers of a result, from views and their tally. Geometry is in the flight's frame until `in_crs`."""

from collections.abc import Mapping, Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from uavpipe.boxes import Boxes
from uavpipe.count.best_view import METHOD, Tally
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.survey.frame import Placement
from uavpipe.survey.views import View

TURNED = "its yaw tag is 180 degrees from what its pixels show, so the photo was turned round"
PHOTO_COLUMNS = {
    "photo": "string",
    "status": "string",
    "reason": "string",
    "pose_source": "string",
    "yaw_deg": "float64",
    "pitch_deg": "float64",
    "roll_deg": "float64",
    "focal_px": "float64",
    "detections": "Int64",
}


def detection_table(boxes: Mapping[str, Boxes], classes: Sequence[str]) -> pd.DataFrame:
    """Every box, in the order of `boxes`, with no `fruit_id` yet. A class without a name goes by its number."""
    every = Boxes.join(boxes.values())
    names = np.array([*classes, *map(str, range(len(classes), every.class_id.max(initial=0) + 1))], object)
    table = pd.DataFrame(every.xyxy.astype(np.float64).round(2), columns=["x1", "y1", "x2", "y2"])
    photos = np.repeat(np.array(list(boxes), object), [len(part) for part in boxes.values()])
    table.insert(0, "photo", pd.array(photos, "string"))
    table["class"] = pd.array(names[every.class_id], "string")
    return table.assign(score=every.score.astype(np.float64).round(4), fruit_id=pd.Series(dtype="Int64"))


def fruit_table(views: Sequence[View], tally: Tally, tree_ids: pd.Series, detections: pd.DataFrame) -> gpd.GeoDataFrame:
    """A row for each counted box on one of `tree_ids`, indexed like `detections`.

    There are no diameters: a photo's depth is partly taken from the size of its fruit, so they would be circular.
    """
    rows_of = detections.groupby("photo").indices
    rows, trees, points_m = [np.empty(0, int)], [np.empty(0, int)], [np.empty((0, 3))]
    for view, hits in zip(views, tally.hits, strict=True):
        counted = np.flatnonzero(hits.counted & (hits.tree < len(tree_ids)))
        if len(counted):
            datum_m = view.shot.camera.position_m[2] - view.camera.position_m[2]
            rows.append(rows_of[view.shot.photo.name][counted])
            trees.append(hits.tree[counted])
            points_m.append(hits.points_m[counted] + (0, 0, datum_m))
    seen = detections.iloc[np.concatenate(rows)]
    columns = {
        "fruit_id": np.arange(1, len(seen) + 1),
        "tree_id": tree_ids.array[np.concatenate(trees)],
        "class": seen["class"],
        "score": seen.score,
        "views": 1,
        "diameter_mm": np.nan,
    }
    return gpd.GeoDataFrame(pd.DataFrame(columns, seen.index), geometry=shapely.points(np.vstack(points_m)))


def tree_table(trees: gpd.GeoDataFrame, tally: Tally, fruit: pd.DataFrame, classes: Sequence[str]) -> gpd.GeoDataFrame:
    """`trees` with their counts. They are the first of the tally's crowns."""
    own = slice(len(trees))
    has_count = tally.has_count[own]

    def counts(rows: pd.DataFrame) -> pd.Series:
        return trees.tree_id.map(rows.tree_id.value_counts()).fillna(0).astype("Int64").where(has_count)

    names = dict.fromkeys([*classes, *sorted(fruit["class"].unique())])
    return trees.assign(
        fruit_count=counts(fruit),
        method=pd.Series(METHOD, trees.index, "string").where(has_count),
        photos=tally.photos[own],
        coverage=tally.coverage[own].round(3),
        crown_area_m2=shapely.area(trees.geometry.to_numpy()).round(2),
        mean_diameter_mm=np.nan,
        **{f"count_{name}": counts(fruit[fruit["class"] == name]) for name in names},
    )


def photo_table(
    photos: Sequence[Photo],
    skipped: Sequence[Skipped],
    boxes: Mapping[str, Boxes],
    placement: Placement,
    turned: set[str],
    unreadable: Mapping[str, str],
) -> gpd.GeoDataFrame:
    """A row for every photo, by name. Angles are from true north, as in the tags."""
    rows: list[dict[str, object]] = [
        {"photo": photo.name, "status": "skipped", "reason": photo.reason, "pose_source": "none"} for photo in skipped
    ]
    for photo in photos:
        name, attitude = photo.name, photo.attitude
        row: dict[str, object] = {
            "photo": name,
            "status": "ok",
            "reason": TURNED if name in turned else placement.reasons.get(name, unreadable.get(name)),
            "pose_source": "none" if name in placement.reasons else "tags",
            "focal_px": photo.lens.focal_px if photo.lens else None,
            "detections": len(boxes[name]) if name in boxes else None,
        }
        if attitude:
            yaw_deg = attitude.yaw_deg % 360 - 180 if name in turned else attitude.yaw_deg
            row |= {"yaw_deg": yaw_deg, "pitch_deg": attitude.pitch_deg, "roll_deg": attitude.roll_deg}
        rows.append(row)
    table = (
        pd.DataFrame(rows, columns=list(PHOTO_COLUMNS)).astype(PHOTO_COLUMNS).sort_values("photo", ignore_index=True)
    )
    table = table.round({"yaw_deg": 2, "pitch_deg": 2, "roll_deg": 2, "focal_px": 1})
    places = placement.positions_m
    return gpd.GeoDataFrame(table, geometry=[shapely.Point(places[n]) if n in places else None for n in table.photo])


def footprint_table(views: Sequence[View]) -> gpd.GeoDataFrame:
    names = pd.array([view.shot.photo.name for view in views], "string")
    return gpd.GeoDataFrame({"photo": names}, geometry=[view.footprint() for view in views])


def in_crs(table: gpd.GeoDataFrame, frame: CRS, output: CRS) -> gpd.GeoDataFrame:
    """Heights stay in the photos' datum, whatever the output's."""
    return table.reset_index(drop=True).set_crs(frame, allow_override=True).to_crs(output.to_2d())

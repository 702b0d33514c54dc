"""The layers of a result, from the flight's tally. Geometry is in the flight's frame until `in_crs`."""

from collections.abc import Collection, Mapping, Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from uavpipe.boxes import Boxes
from uavpipe.count.columns import CORNERS
from uavpipe.count.tally import Tally, Verdict
from uavpipe.survey.edits import CLASS_COUNT_PREFIX
from uavpipe.survey.views import View


def detection_table(boxes: Mapping[str, Boxes], classes: Sequence[str]) -> pd.DataFrame:
    """Every box, in the order of `boxes`, with no `fruit_id` yet. A class without a name goes by its number."""
    every = Boxes.join(boxes.values())
    names = [*classes, *map(str, range(len(classes), every.class_id.max(initial=0) + 1))]
    corners = zip(CORNERS, every.xyxy.T, strict=True)
    # There may be millions: each column is made once, and its rows share their texts.
    columns = {
        "photo": pd.array(list(boxes), "string").repeat([len(part) for part in boxes.values()]),
        **{name: values.astype(np.float64).round(2) for name, values in corners},
        "class": pd.array(names, "string").take(every.class_id),
        "score": every.score.astype(np.float64).round(4),
        "fruit_id": pd.array([None], "Int64").repeat(len(every)),
        "verdict": pd.array([Verdict.UNMAPPED.value], "string").repeat(len(every)),
    }
    return pd.DataFrame(columns, copy=False)


def fruit_tables(
    tally: Tally, tree_ids: pd.Series, detections: pd.DataFrame, spare: Collection[str]
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """The counted fruit, tree by tree, and `detections` with the fruit and the verdict of each.

    `spare` photos were not used, because better ones show the same trees.
    """
    counted = tally.fruit[tally.fruit.verdict == Verdict.COUNTED].sort_values("tree", kind="stable")
    ids = pd.Series(np.arange(1, len(counted) + 1), counted.index, "Int64")
    fruit_of, mapped = np.full(len(detections), -1), detections.photo.isin(tally.fruit_of.keys()).to_numpy()
    for name, rows in detections[["photo"]].groupby("photo").indices.items():
        fruit_of[rows] = tally.fruit_of.get(name, -1)
    verdicts = tally.fruit.verdict.astype("string").reindex(fruit_of).fillna(Verdict.NO_TREE.value).array
    verdict = detections.verdict.mask(mapped, verdicts).mask(detections.photo.isin(spare), Verdict.OTHER_PHOTOS.value)
    detections = detections.assign(fruit_id=ids.reindex(fruit_of).array, verdict=verdict)
    # A fruit may be of one class in one photo and of another in the next: its boxes vote with their scores.
    votes = detections.groupby(["fruit_id", "class"], as_index=False).score.sum()
    classes = votes.sort_values(["fruit_id", "score"], kind="stable").drop_duplicates("fruit_id", keep="last")
    columns = {
        "fruit_id": ids.array,
        "tree_id": tree_ids.array.take(counted.tree.to_numpy(int), allow_fill=True),
        "class": classes["class"].array,
        "score": detections.groupby("fruit_id").score.max().array,
        "views": counted.views.to_numpy(int),
        "diameter_mm": counted.diameter_mm.to_numpy(float).round(1),
    }
    points_m = counted[["x", "y", "z"]].to_numpy(float)
    places = np.where(np.isnan(points_m[:, 0]), None, shapely.points(points_m))
    return gpd.GeoDataFrame(columns, geometry=places), detections


def tree_table(trees: gpd.GeoDataFrame, tally: Tally, fruit: pd.DataFrame, classes: Sequence[str]) -> gpd.GeoDataFrame:
    """`trees` with their counts. The tally has a row for each."""
    has_count = tally.trees.has_count

    def counts(rows: pd.DataFrame) -> pd.Series:
        return trees.tree_id.map(rows.tree_id.value_counts()).fillna(0).astype("Int64").where(has_count)

    names = dict.fromkeys([*classes, *sorted(fruit["class"].unique())])
    return trees[["tree_id", "block", "hedge", "geometry"]].assign(
        exclude=trees.exclude.astype("Int64"),
        fruit_count=counts(fruit),
        method=tally.trees.method.astype("string").where(has_count),
        photos=tally.trees.photos,
        coverage=tally.trees.coverage.round(3),
        crown_area_m2=shapely.area(trees.geometry.to_numpy()).round(2),
        height_m=trees.height_m.round(2),
        mean_diameter_mm=trees.tree_id.map(fruit.groupby("tree_id").diameter_mm.mean()).astype(float).round(1),
        fallen_fruit=tally.trees.fallen.astype("Int64").where(has_count),
        **{CLASS_COUNT_PREFIX + name: counts(fruit[fruit["class"] == name]) for name in names},
    )


def footprint_table(views: Sequence[View]) -> gpd.GeoDataFrame:
    names = pd.array([view.shot.photo.name for view in views], "string")
    return gpd.GeoDataFrame({"photo": names}, geometry=[view.footprint() for view in views])


def in_crs(table: gpd.GeoDataFrame, frame: CRS, output: CRS) -> gpd.GeoDataFrame:
    """Heights stay in the photos' datum, whatever the output's."""
    return table.reset_index(drop=True).set_crs(frame, allow_override=True).to_crs(output.to_2d())

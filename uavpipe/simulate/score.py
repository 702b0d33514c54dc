"""How near a result comes to the truth of a rendered flight."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from uavpipe.flight.camera import Camera, Floats
from uavpipe.simulate.matching import laid_on, pair
from uavpipe.simulate.truth import positions_m, read_cameras, read_record, read_truth
from uavpipe.survey.frame import Frame

SAME_TREE_M = 0.75  # from a crown's centre to its trunk: less than the radius of a typical crown
SAME_FRUIT_M = 0.05  # a little over a fruit's width
MIN_TRACED = 5  # boxes of one tree, for a median that a false one does not move
XYZ = ["east_m", "north_m", "up_m"]


def score_result(flight: Path, result: Path | Mapping[str, pd.DataFrame]) -> dict[str, float]:
    """Score a GeoPackage, or its layers `trees`, `fruit` and `detections`. See docs/simulator.md.

    A score with nothing to measure is NaN.
    """
    flown, seen = read_record(flight)["flown"], read_truth(flight).trees.set_index("tree_id").fruit_seen
    trees, fruit, shown = _paired(flight, result)
    return _tree_scores(trees, seen, flown) | _fruit_scores(
        trees[trees.true_id.isin(flown)], fruit, shown[shown.tree_id.isin(flown)]
    )


def count_by_tree(flight: Path, result: Path | Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The flight's trees by their true `tree_id`, with `fruit_seen` and the result's `fruit_count`, 0 if missed."""
    true = read_truth(flight).trees.set_index("tree_id").loc[read_record(flight)["flown"], ["fruit_seen"]]
    counts = _paired(flight, result)[0].dropna(subset="true_id").set_index("true_id").fruit_count
    return true.assign(fruit_count=counts.reindex(true.index, fill_value=0).astype(int))


def _paired(flight: Path, result: Path | Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The result's counted trees, each with its error and its `true_id`; its fruit; and the true fruit that shows."""
    record, truth = read_record(flight), read_truth(flight)
    frame = Frame(record["scene"]["lon"], record["scene"]["lat"])
    trees, fruit, boxes = (
        result[name] if isinstance(result, Mapping) else gpd.read_file(result, layer=name)
        for name in ("trees", "fruit", "detections")
    )
    trees, fruit = _placed(trees[trees.fruit_count.notna()], frame).reset_index(drop=True), _placed(fruit, frame)
    shown = truth.fruit[truth.fruit.views > 0].copy()
    shown[XYZ] = positions_m(shown, frame)
    errors_m = _errors_m(trees, _traced(fruit, boxes, read_cameras(flight, frame), shown[XYZ].to_numpy()))
    trees[["off_east_m", "off_north_m", "off_up_m"]] = errors_m
    trunks_m = positions_m(truth.trees.assign(altitude_m=0), frame)[:, :2]
    found, true = pair(trees[XYZ[:2]].to_numpy(float) - errors_m[:, :2], trunks_m, SAME_TREE_M)
    trees["true_id"] = pd.Series(truth.trees.tree_id.to_numpy()[true], found, dtype=str)
    return trees, fruit, shown


def _placed(layer: gpd.GeoDataFrame, frame: Frame) -> pd.DataFrame:
    """The rows that have a place, with the columns XYZ. A crown is placed at its centre, with no height."""
    layer = layer[~(layer.geometry.isna() | layer.geometry.is_empty)]
    shapes = layer.geometry.to_crs(frame.crs).to_numpy()
    east_m, north_m = shapely.get_coordinates(shapely.centroid(shapes)).T
    return pd.DataFrame(layer).assign(east_m=east_m, north_m=north_m, up_m=np.nan_to_num(shapely.get_z(shapes)))


def _traced(fruit: pd.DataFrame, boxes: pd.DataFrame, cameras: dict[str, Camera], true_m: Floats) -> pd.DataFrame:
    """For each counted box that lies on a true fruit: its `tree_id`, and in XYZ how far off the result puts it."""
    counted = boxes[["photo", "x1", "y1", "x2", "y2", "fruit_id"]].merge(fruit[["fruit_id", "tree_id", *XYZ]].dropna())
    off_m = np.full((len(counted), 3), np.nan)
    for name, own in counted.groupby("photo"):
        # The result names photos from the folder that was run, which may be the flight's, or its `photos` or `video`.
        true_xy = cameras[re.sub("^(photos|video)/", "", name)].world_to_pixel(true_m)
        first_xy, last_xy = own[["x1", "y1"]].to_numpy(float), own[["x2", "y2"]].to_numpy(float)
        apart_px, nearest = KDTree(np.nan_to_num(true_xy, nan=-1e9)).query((first_xy + last_xy) / 2)
        on = apart_px < (last_xy - first_xy).max(axis=1)
        off_m[own.index[on]] = own[XYZ].to_numpy(float)[on] - true_m[nearest[on]]
    return pd.DataFrame(off_m, columns=XYZ).assign(tree_id=counted.tree_id).dropna()


def _errors_m(trees: pd.DataFrame, traced: pd.DataFrame) -> Floats:
    """N by 3: how far off the result is at each tree, going by its own boxes or by the nearest tree that has some."""
    typical_m = traced.groupby("tree_id").filter(lambda own: len(own) >= MIN_TRACED).groupby("tree_id")[XYZ].median()
    known = trees[trees.tree_id.isin(typical_m.index)]
    if not len(known):
        return np.zeros((len(trees), 3))
    return np.asarray(typical_m.loc[known.tree_id].to_numpy()[KDTree(known[XYZ[:2]]).query(trees[XYZ[:2]])[1]])


def _tree_scores(trees: pd.DataFrame, seen: pd.Series, flown: list[str]) -> dict[str, float]:
    real, unreal = trees[trees.true_id.notna()], trees[trees.true_id.isna()]
    surplus = real.set_index("true_id").fruit_count.reindex(seen.index, fill_value=0) - seen
    found, total = real.true_id.isin(flown), seen[flown].sum()
    return {
        "tree_f1": _share(2 * found.sum(), found.sum() + len(unreal) + len(flown)),
        "wrong_ids": int((real.tree_id.isin(seen.index) & (real.tree_id != real.true_id)).sum()),
        "count_error": _share(surplus[flown].abs().sum(), total),
        "count_bias": _share(surplus[flown].sum(), total),
        "other_fruit": int(real.fruit_count[~found].sum()),
        "stray_fruit": int(unreal.fruit_count.sum() + surplus.drop(flown).clip(lower=0).sum()),
    }


def _fruit_scores(trees: pd.DataFrame, fruit: pd.DataFrame, shown: pd.DataFrame) -> dict[str, float]:
    claimed, errors_mm = 0, []
    for tree in trees.itertuples():
        own, real = fruit[fruit.tree_id == tree.tree_id], shown[shown.tree_id == tree.true_id]
        own_m = own[XYZ].to_numpy(float) - (tree.off_east_m, tree.off_north_m, tree.off_up_m)
        found, true = pair(laid_on(own_m, real[XYZ].to_numpy(float)), real[XYZ].to_numpy(float), SAME_FRUIT_M)
        claimed += len(own)
        errors_mm += list(own.diameter_mm.to_numpy(float, na_value=np.nan)[found] - real.diameter_mm.to_numpy()[true])
    measured_mm = pd.Series(errors_mm, dtype=float)
    return {
        "fruit_precision": _share(len(errors_mm), claimed),
        "fruit_recall": _share(len(errors_mm), len(shown)),
        "fruit_f1": _share(2 * len(errors_mm), claimed + len(shown)),
        "diameter_rmse_mm": math.sqrt((measured_mm**2).mean()),
        "diameter_bias_mm": float(measured_mm.mean()),
    }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan

"""What is really in a rendered orchard, as tables and as the map and harvest that a grower would have."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera
from uavpipe.simulate.orchard import Orchard, Plot, tree_parts

FRUIT_KG_PER_M3 = 950  # fresh fruit is a little lighter than water
OUTLINE_CONCAVITY = 0.25  # shapely's ratio: follows the lobes of a crown, but not its single shoots
WGS84 = ["lon", "lat", "altitude_m"]
DECIMALS = {"lon": 9, "lat": 9}  # a tenth of a millimetre; other columns keep 3


@dataclass(frozen=True, eq=False)
class Truth:
    """The tables in the folder `truth/`."""

    trees: pd.DataFrame
    fruit: pd.DataFrame
    cameras: pd.DataFrame


def write_truth(out: Path, orchard: Orchard, cameras: dict[str, Camera], sightings: NDArray[np.int64]) -> Truth:
    """`cameras` is keyed by photo name, and `sightings` holds a fruit's id once for each photo that shows it."""
    views = pd.Series(sightings).value_counts()
    records, fruit, crowns = zip(*(_survey(orchard, plot, views) for plot in orchard.planted), strict=True)
    trees = pd.DataFrame(records)
    harvest = trees[["tree_id", "fruit_total", "kg"]].rename(columns={"fruit_total": "fruit"})
    truth = Truth(trees.drop(columns="kg"), pd.concat(fruit, ignore_index=True), _camera_table(orchard, cameras))
    tables = {"harvest": harvest} | {f"truth/{name}": table for name, table in vars(truth).items()}
    for name, table in tables.items():
        rounded = table.round(dict.fromkeys(table.columns, 3) | DECIMALS)
        rounded.to_csv(out / f"{name}.csv", index=False, lineterminator="\n")
    features = [
        {"type": "Feature", "properties": {"tree_id": tree_id}, "geometry": shapely.geometry.mapping(crown)}
        for tree_id, crown in zip(trees.tree_id, crowns, strict=True)
    ]
    (out / "trees.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")
    return truth


def _survey(orchard: Orchard, plot: Plot, views: pd.Series) -> tuple[dict[str, object], pd.DataFrame, shapely.Polygon]:
    """One tree's row, its fruit, and its crown in WGS 84."""
    tree_id = f"R{plot[0] + 1:02d}-T{plot[1] + 1:02d}"
    parts, foot_m = tree_parts(orchard, plot), orchard.tree(plot).foot_m
    hanging = parts[parts.fruit_id > 0]
    diameter_m = np.linalg.norm(hanging.along_m, axis=1) + np.linalg.norm(hanging.across_m, axis=1)
    fruit = pd.DataFrame({"fruit_id": hanging.fruit_id, "tree_id": pd.Series([tree_id] * len(hanging), dtype=str)})
    fruit[WGS84] = orchard.lon_lat_altitude(hanging.centre_m)
    fruit["diameter_mm"] = 1000 * diameter_m
    fruit["views"] = views.reindex(hanging.fruit_id, fill_value=0).to_numpy()

    outline = shapely.concave_hull(shapely.multipoints(parts.centre_m[:, :2]), OUTLINE_CONCAVITY)
    crown = shapely.orient_polygons(outline.buffer(orchard.look.leaf_length_m / 2).simplify(0.01))
    ring = orchard.lon_lat_altitude(shapely.get_coordinates(shapely.force_3d(crown.exterior), include_z=True))
    lon, lat, _ = orchard.lon_lat_altitude(foot_m[None])[0]
    record = {
        "tree_id": tree_id,
        "lon": lon,
        "lat": lat,
        "radius_m": np.sqrt(crown.area / np.pi),
        "height_m": parts.centre_m[:, 2].max() - foot_m[2],
        "fruit_total": len(fruit),
        "fruit_seen": int((fruit.views > 0).sum()),
        "kg": FRUIT_KG_PER_M3 * np.pi / 6 * (diameter_m**3).sum(),
    }
    return record, fruit, shapely.Polygon(ring[:, :2].round(DECIMALS["lon"]))


def _camera_table(orchard: Orchard, cameras: dict[str, Camera]) -> pd.DataFrame:
    table = pd.DataFrame({"photo": list(cameras)})
    table[WGS84] = orchard.lon_lat_altitude(np.array([camera.position_m for camera in cameras.values()]))
    table[["yaw_deg", "pitch_deg", "roll_deg"]] = [astuple(camera.attitude) for camera in cameras.values()]
    table["yaw_deg"] = (table.yaw_deg + 180) % 360 - 180
    table["focal_px"] = [camera.lens.focal_px for camera in cameras.values()]
    return table

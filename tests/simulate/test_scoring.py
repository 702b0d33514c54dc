import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from scipy.spatial.transform import Rotation

from uavpipe.errors import InputError
from uavpipe.simulate.flight import simulate_flight
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.score import count_by_tree, score_result
from uavpipe.simulate.truth import positions_m, read_cameras, read_truth
from uavpipe.survey.frame import Frame

SCENE = Scene(pattern="line", rows=2, trees_per_row=3, width_px=240, height_m=5, overlap=0.3, fallen_fruit=20, seed=3)
FRAME = Frame(SCENE.lon, SCENE.lat)
FLOWN = ["R02-T01", "R02-T02", "R02-T03"]
PERFECT = {"tree_f1": 1, "wrong_ids": 0, "count_error": 0, "stray_fruit": 0, "fruit_f1": 1, "diameter_rmse_mm": 0}


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    out = tmp_path_factory.mktemp("flight")
    simulate_flight(out, SCENE)
    return out


def result(flight, move=lambda points_m: points_m):
    """The layers of a perfect result, with every place moved."""

    def layer(table):
        return gpd.GeoDataFrame(table, geometry=shapely.points(move(positions_m(table, FRAME))), crs=FRAME.crs)

    truth = read_truth(flight)
    trees = layer(
        truth.trees.assign(altitude_m=143, fruit_count=truth.trees.fruit_seen.where(truth.trees.tree_id.isin(FLOWN)))
    )
    fruit = layer(truth.fruit[(truth.fruit.views > 0) & truth.fruit.tree_id.isin(FLOWN)])
    boxes = []
    for name, camera in read_cameras(flight).items():
        x, y = camera.world_to_pixel(positions_m(fruit, FRAME)).T
        corners = {"x1": x - 1, "y1": y - 1, "x2": x + 1, "y2": y + 1}
        boxes.append(
            pd.DataFrame({"photo": name, "fruit_id": fruit.fruit_id, **corners}).query("0 < x1 < 240 and 0 < y1 < 180")
        )
    crowns = trees.set_geometry(trees.buffer(0.8))
    return {"trees": crowns.to_crs(FRAME.utm), "fruit": fruit.to_crs(FRAME.utm), "detections": pd.concat(boxes)}


def scores(flight, layers, *names):
    found = score_result(flight, layers)
    return [found[name] for name in names]


def test_the_truth_is_perfect_whatever_the_gps_error(flight, tmp_path):
    turn = Rotation.from_rotvec([1, -1.5, 3], degrees=True)
    layers = result(flight, lambda points_m: 1.02 * turn.apply(points_m - (0, 0, 145)) + (3, 1.5, 170))
    for name, layer in layers.items():
        pyogrio.write_dataframe(layer, tmp_path / "yield.gpkg", layer=name)
    for given in (layers, tmp_path / "yield.gpkg"):
        assert scores(flight, given, *PERFECT) == pytest.approx(list(PERFECT.values()))


def test_a_result_laid_one_tree_off_the_map_has_wrong_ids(flight):
    along_m = SCENE.spacing_m * np.array([np.sin(np.radians(65)), np.cos(np.radians(65)), 0])
    layers = result(flight, lambda points_m: points_m + along_m)
    for name in ("trees", "fruit"):
        layers[name]["tree_id"] = layers[name].tree_id.replace(dict(zip(FLOWN, [*FLOWN[1:], "beyond"], strict=True)))
    assert scores(flight, layers, "wrong_ids", "tree_f1") == [2, 1]


def test_a_crown_where_no_tree_stands_is_false(flight):
    layers = result(flight)
    weeds = layers["trees"][3:4].assign(tree_id="weeds", fruit_count=2)
    layers["trees"] = pd.concat([layers["trees"], weeds.set_geometry(weeds.translate(1.5, 0))])
    assert scores(flight, layers, "tree_f1", "stray_fruit") == [pytest.approx(6 / 7), 2]


def test_a_tree_left_uncounted_is_missed_with_its_fruit(flight):
    layers = result(flight)
    share = layers["trees"].fruit_count[3] / layers["trees"].fruit_count.sum()
    layers["trees"].loc[3, "fruit_count"] = np.nan
    names = "tree_f1", "count_error", "count_bias", "fruit_precision", "fruit_recall"
    assert scores(flight, layers, *names) == pytest.approx([0.8, share, -share, 1, 1 - share])


def test_fruit_beyond_what_a_neighbour_shows_is_stray(flight):
    layers = result(flight)
    count = layers["trees"].loc[0, "fruit_count"] = layers["trees"].fruit_seen[0] + 9
    assert scores(flight, layers, "stray_fruit", "other_fruit", "count_error", "tree_f1") == [9, count, 0, 1]


def test_doubled_fruit_is_matched_once_and_sizes_are_compared(flight):
    layers = result(flight)
    layers["fruit"] = pd.concat([layers["fruit"].assign(diameter_mm=layers["fruit"].diameter_mm + 2)] * 2)
    precision, recall, bias_mm = scores(flight, layers, "fruit_precision", "fruit_recall", "diameter_bias_mm")
    assert (precision, recall, bias_mm) == pytest.approx((0.5, 1, 2))


def test_the_fit_does_not_rescue_fruit_in_the_wrong_places(flight):
    layers = result(flight)
    rng = np.random.default_rng(0)
    layers["fruit"] = result(flight, lambda points_m: rng.normal(points_m, 0.2))["fruit"]
    assert scores(flight, layers, "fruit_f1")[0] < 0.2


def test_an_empty_result_scores_nothing(flight):
    layers = {name: layer[:0] for name, layer in result(flight).items()}
    assert scores(flight, layers, "tree_f1", "count_error", "fruit_f1") == [0, 1, 0]


def test_a_folder_without_truth_is_refused(tmp_path):
    with pytest.raises(InputError, match="uavpipe simulate"):
        score_result(tmp_path, {})


def test_each_tree_s_count_stands_beside_its_truth(flight):
    layers = result(flight)
    layers["trees"] = layers["trees"][layers["trees"].tree_id != FLOWN[1]]
    counts = count_by_tree(flight, layers)
    assert counts.index.tolist() == FLOWN
    assert counts.fruit_count.tolist() == (counts.fruit_seen * [1, 0, 1]).tolist()
    assert counts.fruit_seen.min() > 0

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from pydantic import ValidationError
from pyproj import Proj

import uavpipe
from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.flight.folder import read_flight
from uavpipe.labels import read_labels
from uavpipe.simulate.flight import Shot, simulate_flight
from uavpipe.simulate.folder import new_folder
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.route import fly
from uavpipe.simulate.scene import Scene

SAMPLE = Path(__file__).parents[2] / "sample_flights/orchard"
TINY = {"rows": 1, "trees_per_row": 2, "width_px": 200, "seed": 5}
SMALL = Scene(rows=1, trees_per_row=2, width_px=800, fruit_mm=50, fruit_load=150, seed=7, lon=-70.6, lat=-33.4)


@pytest.fixture(scope="module", params=["stations", "oblique", "sample"])
def flight(request, tmp_path_factory):
    if request.param == "sample":
        return SAMPLE, Scene()
    out, scene = tmp_path_factory.mktemp("flight"), SMALL.model_copy(update={"pattern": request.param})
    simulate_flight(out, scene)
    return out, scene


def table(out, name):
    return pd.read_csv(out / f"{name}.csv")


def metres(scene, lon, lat, altitude):
    return np.column_stack([*Proj(proj="aeqd", lon_0=scene.lon, lat_0=scene.lat)(lon, lat), altitude])


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}


def labelled_photos(out):
    for photo in read_flight(out / "photos").photos:
        yield photo, read_labels((out / "truth/labels" / photo.name).with_suffix(".txt"), photo.width, photo.height)


def test_every_label_lies_on_a_true_fruit(flight):
    out, scene = flight
    fruit, cameras = table(out, "truth/fruit").query("views > 0"), table(out, "truth/cameras").set_index("photo")
    fruit_m = metres(scene, fruit.lon, fruit.lat, fruit.altitude_m)
    labels = 0
    for photo, boxes in labelled_photos(out):
        pose = cameras.loc[photo.name]
        position_m = metres(scene, pose.lon, pose.lat, pose.altitude_m)[0]
        camera = Camera(photo.lens, position_m, Attitude(pose.yaw_deg, pose.pitch_deg, pose.roll_deg))
        depth_m = (fruit_m - position_m) @ camera.attitude.camera_to_world[:, 2]
        radius_px = pose.focal_px * fruit.diameter_mm.to_numpy() / 2000 / depth_m
        reach_px = np.abs(boxes.xyxy[:, None] - np.tile(camera.world_to_pixel(fruit_m), 2)).max(axis=2)
        assert (reach_px < 1.2 * radius_px + 1).any(axis=1).all()
        assert np.median(boxes.size_px) == pytest.approx(2 * np.median(radius_px), rel=0.2)
        labels += len(boxes)
    assert labels == fruit.views.sum() > 100


def test_labels_lie_on_fruit_coloured_pixels(flight):
    photo, boxes = next(labelled_photos(flight[0]))
    x, y = boxes.centre_xy.astype(int).T
    red, green, _ = np.asarray(Image.open(photo.path), float)[y, x].T
    assert np.mean(red > 0.85 * green) > 0.8  # leaves have about 0.7


def test_tags_read_back_near_the_true_poses(flight):
    out, scene = flight
    read, cameras = read_flight(out / "photos"), table(out, "truth/cameras")
    assert [photo.name for photo in read.photos] == list(cameras.photo)
    lens = fly(Orchard(scene), np.random.default_rng(0))[0].lens
    for photo, pose in zip(read.photos, cameras.itertuples(), strict=True):
        error_m = metres(scene, *photo.lon_lat, photo.altitude_m) - metres(scene, pose.lon, pose.lat, pose.altitude_m)
        true_axes = Attitude(pose.yaw_deg, pose.pitch_deg, pose.roll_deg).camera_to_world
        assert photo.rtk
        assert 0.001 < np.linalg.norm(error_m) < 0.15
        assert 0.0001 < np.abs(photo.attitude.camera_to_world - true_axes).max() < np.radians(4)
        assert photo.lens.matrix == pytest.approx(lens.matrix, abs=0.01)
        assert photo.lens.distortion == pytest.approx(lens.distortion)
        assert b"Rendered by uavpipe" in photo.path.read_bytes()[:2000]


def test_map_harvest_and_truth_agree(flight):
    out, _ = flight
    trees, fruit, harvest = (
        table(out, name).set_index("tree_id") for name in ("truth/trees", "truth/fruit", "harvest")
    )
    features = json.loads((out / "trees.geojson").read_text())["features"]
    crowns = {feature["properties"]["tree_id"]: shapely.geometry.shape(feature["geometry"]) for feature in features}
    assert list(crowns) == list(trees.index) == list(harvest.index)
    assert len(shapely.union_all(list(crowns.values())).geoms) == len(crowns)
    for tree_id, crown in crowns.items():
        own, tree = fruit.loc[tree_id], trees.loc[tree_id]
        assert shapely.contains_xy(crown, [tree.lon, *own.lon], [tree.lat, *own.lat]).all()
        assert len(own) == tree.fruit_total == harvest.fruit[tree_id] > tree.fruit_seen == (own.views > 0).sum()
        assert harvest.kg[tree_id] == pytest.approx(0.95e-6 * (np.pi / 6 * own.diameter_mm**3).sum(), abs=0.01)


def test_each_sample_photo_shows_all_that_is_seen_of_one_tree():
    labels = sorted(len(boxes) for _, boxes in labelled_photos(SAMPLE))
    assert labels == sorted(table(SAMPLE, "truth/trees").fruit_seen)
    assert sum(map(len, contents(SAMPLE).values())) < 22e6


def test_the_default_scene_is_the_sample(tmp_path):
    truth = simulate_flight(tmp_path, Scene(width_px=160))
    columns = ["lon", "lat", "fruit_total"]
    assert truth.trees[columns].to_numpy() == pytest.approx(table(SAMPLE, "truth/trees")[columns].to_numpy(), abs=1e-8)


def test_the_seed_alone_decides_the_bytes(tmp_path):
    def backwards_and_pickled(function, items):
        return [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items[::-1]][::-1]

    simulate_flight(tmp_path / "a", Scene(**TINY))
    simulate_flight(tmp_path / "other", Scene(**TINY | {"seed": 6}))
    simulate_flight(tmp_path / "b", Scene(**TINY), map=backwards_and_pickled)
    first, other = contents(tmp_path / "a"), contents(tmp_path / "other")
    assert first == contents(tmp_path / "b")
    assert all(first[name] != other[name] for name in first)


def test_rendering_on_threads_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("uavpipe.pipeline.simulation.CPU_COUNT", 4)
    uavpipe.simulate_flight(tmp_path / "threads", **TINY)
    simulate_flight(tmp_path / "plain", Scene(**TINY))
    assert contents(tmp_path / "threads") == contents(tmp_path / "plain")


def test_a_grid_sees_fruit_many_times(tmp_path):
    truth = simulate_flight(tmp_path, Scene(**TINY | {"pattern": "grid", "trees_per_row": 1}))
    assert truth.fruit.views.max() >= 6
    assert truth.trees.fruit_seen[0] == (truth.fruit.views > 0).sum() < truth.fruit.views.sum() / 2


def test_barren_trees_with_consumer_gps(tmp_path):
    scene = Scene(**TINY, fruit_load=0, weeds=0, gps="consumer")
    truth = simulate_flight(tmp_path, scene)
    (photo, boxes), pose = next(labelled_photos(tmp_path)), truth.cameras.iloc[0]
    assert len(boxes) == len(truth.fruit) == table(tmp_path, "harvest").kg.sum() == 0
    assert not photo.rtk
    assert 0.2 < np.linalg.norm(metres(scene, *photo.lon_lat, 0) - metres(scene, pose.lon, pose.lat, 0)) < 6


def test_existing_data_is_refused_and_kept(tmp_path):
    (tmp_path / "harvest.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "harvest.csv", tmp_path / "harvest.csv/below"):
        with pytest.raises(InputError, match=r"name (a new|another) folder"):
            simulate_flight(out, Scene(**TINY))
    assert contents(tmp_path) == {Path("harvest.csv"): b"mine"}


def test_an_interrupted_run_leaves_the_folder_empty(tmp_path):
    def interrupted(function, items):
        function(items[0])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate_flight(tmp_path, Scene(**TINY), map=interrupted)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fields", [{"pattern": "grid", "focal_mm": 170}, {"height_m": 40, "focal_mm": 24}])
def test_too_many_photos_or_too_wide_a_view_is_refused(tmp_path, fields):
    with pytest.raises(InputError, match="over the limit"):
        simulate_flight(tmp_path, Scene(rows=30, trees_per_row=30, **fields))


def test_photo_names_roll_over_as_on_a_card():
    assert [Shot(index, None, None).name for index in (998, 999)] == ["100MEDIA/DJI_0999.JPG", "101MEDIA/DJI_0001.JPG"]


@pytest.mark.parametrize("fields", [{"rows": 0}, {"height_m": float("nan")}, {"pattern": "spiral"}, {"colour": 1}])
def test_bad_scenes_are_refused(fields):
    with pytest.raises(ValidationError):
        Scene(**fields)


def test_the_scene_imports_nothing_heavy():
    code = "import sys, uavpipe.simulate.scene; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_what_a_killed_rendering_left_is_cleared(tmp_path):
    (tmp_path / "uavpipe-unfinished/photos").mkdir(parents=True)
    with new_folder(tmp_path) as draft:
        (draft / "new.txt").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["new.txt"]

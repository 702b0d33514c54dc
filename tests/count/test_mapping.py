import pickle
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from tests.count.scenery import LENS, TAKE_OFF_M, Remembering, Scenery
from uavpipe.boxes import Boxes
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.flight.folder import read_flight
from uavpipe.flight.photo import Skipped
from uavpipe.flight.pixels import read_rgb
from uavpipe.pipeline.known import Known, check_inventory
from uavpipe.pipeline.mapping import map_flight
from uavpipe.survey.poses import Poses

BRIGHTON = Path(__file__).parents[3] / "shared/data/flights/brighton/images"


@pytest.fixture(scope="module")
def stations(tmp_path_factory):
    scenery = Scenery.planted(slope=0.3)
    return scenery.fly(scenery.stations(), tmp_path_factory.mktemp("stations"))


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    scenery = Scenery.planted(fruit_m=0.08)
    return scenery.fly(scenery.grid(), tmp_path_factory.mktemp("grid"))


def assert_counts(flight, layers, within=0.12, metres=0.3):
    trees, apart_m = flight.found(layers)
    assert len(layers.trees) == len(flight.seen)
    assert apart_m.max() < metres
    assert trees.fruit_count.to_numpy(float) == pytest.approx(flight.seen, rel=within)


def radii_m(trees):
    return np.sqrt(trees.crown_area_m2.to_numpy() / np.pi)


@pytest.mark.parametrize("trees", ["polygons", "points", "photos"])
def test_one_photo_a_tree_counts_what_it_shows(stations, trees):
    layers, notes = stations.run(inventory=None if trees == "photos" else stations.tree_map(trees == "points"))
    assert_counts(stations, layers, within=0.17)
    assert radii_m(stations.found(layers)[0]) == pytest.approx(stations.scenery.radii, rel=0.3)
    assert (layers.trees.coverage > 0.8).all()
    assert not any("No count" in note for note in notes)


def test_the_layers_agree_with_each_other(stations):
    inventory = stations.tree_map()
    layers, _ = stations.run(inventory=inventory)
    trees, fruit, detections = layers.trees.set_index("tree_id"), layers.fruit, layers.detections
    assert trees.fruit_count.to_dict() == {"001": 0, **fruit.tree_id.value_counts()}
    assert (trees.count_fruit + trees.count_bud == trees.fruit_count).all()
    assert set(trees.method) == {"best_view"}
    assert len(detections) == layers.photos.detections.sum() == sum(map(len, stations.boxes.values()))
    counted = detections.dropna(subset="fruit_id").set_index("fruit_id")["class"]
    assert counted.to_dict() == fruit.set_index("fruit_id")["class"].to_dict()
    assert shapely.equals_exact(trees.geometry.array, inventory.to_crs(trees.crs).geometry.array, 0).all()
    assert shapely.dwithin(trees.geometry[fruit.tree_id].array, fruit.geometry.array, 0.02).all()
    above_middle_m = fruit.geometry.z - TAKE_OFF_M - stations.scenery.centres[fruit.tree_id.astype(int), 2]
    assert above_middle_m.between(-0.8, 1.3).all()


@pytest.mark.parametrize("mapped", [True, False])
def test_overlap_does_not_multiply_the_count_of_fruit_of_unknown_size(grid, mapped):
    assert sum(map(len, grid.boxes.values())) > 4 * grid.seen.sum()
    flight = grid.retagged(lambda _, photo: {"height_m": photo.height_m + 20})
    layers, _ = flight.run(inventory=grid.tree_map() if mapped else None)
    assert_counts(grid, layers, within=0.06)
    assert set(layers.trees.method) == {"triangulated"}
    assert layers.trees.mean_diameter_mm.dropna().tolist() == pytest.approx([80] * 5, rel=0.03)
    assert radii_m(grid.found(layers)[0]) == pytest.approx(grid.scenery.radii, rel=0.15)


@pytest.mark.parametrize(
    "change",
    [
        lambda _, photo: {"height_m": photo.height_m + 20},
        lambda _, photo: {"height_m": photo.height_m - 20},
        lambda number, photo: {"altitude_m": photo.altitude_m + 15 * (number > 1)},
        lambda number, photo: {"height_m": photo.height_m + 8 * (number > 1)},
        lambda _, photo: {"altitude_m": photo.altitude_m - 300},
        lambda *_: {"height_m": None},
        lambda *_: {"height_m": None, "altitude_m": None},
    ],
    ids=["take-off below", "take-off above", "two batteries", "two take-offs", "below sea", "no height", "no altitude"],
)
def test_heights_in_the_tags_do_not_set_the_scale(stations, change):
    layers, _ = stations.retagged(change).run()
    assert_counts(stations, layers)
    assert radii_m(stations.found(layers)[0]) == pytest.approx(stations.scenery.radii, rel=0.35)


def test_a_lone_photo_takes_its_scale_from_the_given_fruit_size(stations):
    lone = replace(stations, photos=[replace(stations.photos[0], height_m=24.0)])
    assert radii_m(lone.run(fruit_mm=40)[0].trees) == pytest.approx(stations.scenery.radii[:1], rel=0.12)
    assert any("assumed fruit size" in note for note in lone.run()[1])


@pytest.mark.parametrize(
    ("origin", "crs", "epsg"),
    [
        ((140.0, -35.0), None, {32754}),
        ((-120.5, 40.0), None, {32610}),
        ((119.99997, 60.0), None, {32650, 32651}),
        ((179.99997, -17.0), None, {32760, 32701}),
        ((115.8, 28.7), "EPSG:4548", {4548}),
    ],
)
def test_trees_are_in_the_right_place_anywhere(stations, origin, crs, epsg):
    flight = stations.at(origin)
    layers, _ = flight.run(crs=crs)
    assert layers.trees.crs.to_epsg() in epsg
    assert_counts(flight, layers, metres=0.15)


def test_a_geographic_output_keeps_areas_in_square_metres(stations):
    layers, _ = stations.run(inventory=stations.tree_map(), crs="EPSG:4326")
    assert radii_m(layers.trees) == pytest.approx(stations.scenery.radii, rel=0.01)
    assert layers.photos.geometry.z.tolist() == pytest.approx([photo.altitude_m for photo in stations.photos], abs=0.1)


def test_plain_gps_a_whole_tree_off_still_gives_the_right_ids(stations):
    flight = stations.at(stations.origin, (2.4, -0.8)).retagged(lambda *_: {"rtk": False})
    layers, notes = flight.run(inventory=stations.tree_map())
    assert_counts(stations, layers)
    assert any("moved 2.5 m" in note for note in notes)


def test_a_tree_whose_photo_was_skipped_has_no_count(stations):
    flight = replace(stations, photos=stations.photos[:4] + stations.photos[5:])
    layers, notes = flight.run(inventory=stations.tree_map(), skipped=[Skipped("004.jpg", "cut off")])
    assert layers.trees.fruit_count.isna().tolist() == [False] * 4 + [True, False]
    assert "004" not in set(layers.fruit.tree_id)
    assert layers.photos.iloc[4][["photo", "status", "reason"]].tolist() == ["004.jpg", "skipped", "cut off"]
    assert any("No count for 1 tree" in note for note in notes)


def test_fruit_on_a_tree_that_the_map_lacks_goes_to_no_neighbour(stations):
    layers, notes = stations.run(inventory=stations.tree_map().iloc[[0, 1, 3]])
    assert layers.trees.fruit_count.tolist() == pytest.approx(stations.seen[[0, 1, 3]], rel=0.08)
    assert any("on no tree of the crop" in note for note in notes)


def test_photos_too_high_for_fruit_are_mapped_and_count_nothing(stations):
    layers, _ = replace(stations, boxes={}).run()
    assert len(layers.trees) == len(layers.footprints) == 6
    assert layers.trees.fruit_count.isna().all()
    assert layers.photos.detections.isna().all()
    assert layers.fruit.empty


def test_a_high_photo_over_the_close_ups_adds_trees_but_no_counts(tmp_path):
    scenery = Scenery.planted()
    flight = scenery.fly([*scenery.stations()[2:4], Camera(LENS, np.array([3, 2, 9.0]), Attitude(0, -90))], tmp_path)
    del flight.boxes["002.jpg"]
    layers, _ = flight.run()
    trees, apart_m = flight.found(layers)
    assert len(layers.trees) == 6
    assert apart_m.max() < 0.6
    assert trees.fruit_count.notna().tolist() == [False, False, True, True, False, False]


def test_a_photo_that_cannot_be_decoded_stops_nothing(stations, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(stations.photos[0].path.read_bytes()[:2000])
    layers, notes = stations.retagged(lambda n, _: {} if n else {"path": broken, "digest": "cut"}).run(
        inventory=stations.tree_map()
    )
    assert layers.photos.reason.notna().tolist() == [True] + [False] * 5
    assert layers.trees.fruit_count[0] > 0
    assert any("could not be decoded" in note for note in notes)


def test_a_photo_that_kills_its_worker_is_named_and_costs_no_other_photo(grid, monkeypatch):
    def read(path, scale):
        if path.name == "013.jpg":
            raise SystemExit
        return read_rgb(path, scale)

    class Workers(Remembering):
        def map(self, activity, function, items):
            return [self.attempt(function, item) for item in items]

        def attempt(self, function, item):
            try:
                return function(item)
            except SystemExit:
                return PhotoError("it stopped its worker")

    for module in [module for name, module in sys.modules.items() if name.startswith("uavpipe.survey")]:
        if hasattr(module, "read_rgb"):
            monkeypatch.setattr(module, "read_rgb", read)
    layers, notes = grid.run(work=Workers())
    assert layers.photos.dropna(subset="reason").photo.tolist() == ["013.jpg"]
    assert any("013.jpg: it stopped its worker" in note for note in notes)
    assert_counts(grid, layers, within=0.3)


def test_an_overlapping_flight_that_cannot_be_solved_is_said_to_undercount(stations, grid, monkeypatch):
    assert not any("too low" in note for flight in (stations, grid) for note in flight.run()[1])
    monkeypatch.setattr("uavpipe.pipeline.mapping.solve_poses", lambda _, placement, *__: Poses(loose=placement.shots))
    layers, notes = grid.run()
    assert_counts(grid, layers, within=0.3)
    assert any("too low" in note for note in notes)


def test_published_numbers_are_rounded(stations):
    layers, _ = stations.run()
    for column in (layers.trees.crown_area_m2, layers.detections.x1, layers.detections.score):
        assert column.equals(column.round(4))


def test_an_ambiguous_fit_gives_no_id_until_a_tree_is_named(stations):
    """RTK says that the trees are where they are, and the pattern that they are one place along."""
    inventory = stations.tree_map().to_crs(32650)
    inventory = inventory.set_geometry(inventory.translate(3, 0))
    layers, notes = stations.run(inventory=inventory)
    assert layers.trees.fruit_count.notna().tolist() == [False] * 6 + [True] * 6
    assert not layers.fruit.tree_id.isin(inventory.tree_id).any()
    assert any("Cannot tell" in note and "--anchor" in note for note in notes)
    layers, notes = stations.run(inventory=inventory, anchors={"002.jpg": "002"})
    assert layers.trees.fruit_count.tolist() == pytest.approx(stations.seen, rel=0.17)
    assert not any("Cannot tell" in note for note in notes)


def test_a_photo_whose_position_is_almost_two_radii_off_still_counts_its_tree(tmp_path):
    scenery = Scenery.planted(rows=1, trees=1)
    flight = scenery.fly([Camera(LENS, np.array([0, 0, 5.0]), Attitude(0, -90))], tmp_path)
    flight = flight.at(flight.origin, (1.9 * scenery.radii[0], 0))
    layers, _ = flight.run(inventory=flight.tree_map(), fruit_mm=40)
    assert layers.trees.fruit_count[0] == pytest.approx(flight.seen[0], rel=0.1)


@pytest.mark.parametrize("mapped", [True, False])
def test_fruit_on_the_edge_of_an_unphotographed_tree_goes_to_no_neighbour(tmp_path, mapped):
    scenery = Scenery.planted(rows=1)
    closer_m = np.array([(0.75, 0, 0), (0, 0, 0), (-0.75, 0, 0)])
    scenery = replace(scenery, centres=scenery.centres + closer_m, fruit=scenery.fruit + closer_m[scenery.tree_of])
    flight = scenery.fly(scenery.stations()[1:2], tmp_path)
    assert flight.seen.sum() > 10
    layers, _ = flight.run(inventory=flight.tree_map().iloc[[1]] if mapped else None)
    assert layers.trees.fruit_count.tolist() == [0]


def test_photos_without_a_pose_keep_their_detections(stations, monkeypatch):
    faults = [{"lon_lat": None}, {"attitude": None}, {"lens": None}, {"lon_lat": (-60.0, -30.0)}, {}, {}]
    monkeypatch.setattr("uavpipe.survey.poses.result.solve_flight", lambda *_: ({}, {}))  # as if nothing overlapped
    layers, notes = stations.retagged(lambda number, _: faults[number]).run()
    assert layers.photos.pose_source.tolist() == ["none"] * 4 + ["tags"] * 2
    assert set(layers.photos.status) == {"ok"}
    assert layers.photos.reason.nunique() == 5
    assert layers.photos.geometry.isna().tolist() == [True, False, False, True, False, False]
    assert layers.photos.detections.tolist() == [len(boxes) for boxes in stations.boxes.values()]
    assert len(layers.trees) == 2
    assert sum(note.startswith("Left off the map") for note in notes) == 4


@pytest.mark.parametrize("missing", ["lon_lat", "attitude"])
def test_without_any_pose_there_is_no_map_and_a_note_says_why(stations, missing):
    layers, notes = stations.retagged(lambda *_: {missing: None}).run(inventory=stations.tree_map())
    assert len(layers.trees) == len(layers.fruit) == len(layers.footprints) == 0
    assert len(layers.detections) == layers.photos.detections.sum() > 0
    assert layers.trees.crs == layers.photos.crs
    assert notes[0].startswith("There is no map")


def test_a_flight_of_only_skipped_photos_lists_them(stations):
    layers, _ = replace(stations, photos=[]).run(skipped=[Skipped("a.jpg", "empty")])
    assert layers.photos.status.tolist() == ["skipped"]


def test_bare_soil_and_lawn_have_no_trees(tmp_path):
    flight = Scenery.planted(rows=0).fly(Scenery.planted(rows=1).stations(), tmp_path)
    flight.boxes["000.jpg"] = Boxes.of([10, 10, 14, 14])
    layers, notes = flight.run()
    assert len(layers.trees) == len(layers.fruit) == 0
    assert len(layers.footprints) == 3
    assert any("No crowns" in note for note in notes)
    assert any("1 detection on no tree" in note for note in notes)


@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.parametrize(("pitch_deg", "height_m"), [(-50, 3.7), (0, 1.1), (15, 0.5)])
def test_views_from_the_side_count_the_tree_in_front(tmp_path, pitch_deg, height_m, mapped):
    scenery = Scenery.planted(rows=1, fruit_m=0.04)
    cameras = [Camera(LENS, np.array([x, -2.4, height_m]), Attitude(0, pitch_deg)) for x in scenery.centres[:, 0]]
    flight = scenery.fly(cameras, tmp_path)
    layers, _ = flight.run(inventory=flight.tree_map() if mapped else None, fruit_mm=40)
    assert_counts(flight, layers, within=0.3, metres=0.7)
    assert layers.footprints.area.between(5, 120).all()


def test_trees_behind_a_level_close_up_get_no_count(tmp_path):
    scenery = Scenery.planted(rows=2, fruit_m=0.08)
    flight = scenery.fly([Camera(LENS, np.array([0, -2.4, 1.1]), Attitude(0, 0))], tmp_path)
    layers, _ = flight.run(inventory=flight.tree_map())
    assert layers.trees.fruit_count[0] == pytest.approx(flight.seen[0], rel=0.1)
    assert layers.trees.fruit_count[3:].isna().all()


def test_reversed_yaw_tags_are_turned_round(grid):
    wrong = range(9, 18)
    layers, notes = grid.retagged(lambda n, _: {"attitude": Attitude(-90, -90)} if n in wrong else {}).run()
    assert layers.photos.heading_deg.tolist() == pytest.approx([90] * 27, abs=1)
    assert layers.photos.reason.notna().tolist() == [n in wrong for n in range(27)]
    assert_counts(grid, layers, within=0.3)
    assert any("Turned 9 photos" in note for note in notes)


@pytest.mark.parametrize("pattern", ["stations", "grid"])
def test_the_result_does_not_depend_on_order_or_on_crossing_processes(request, pattern):
    class Elsewhere(Remembering):
        def map(self, activity, function, items):
            return [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items]

    flight = request.getfixturevalue(pattern)
    first, _ = flight.run()
    second, _ = replace(flight, photos=flight.photos[::-1]).run(work=Elsewhere())
    for name in ("trees", "fruit", "photos", "footprints", "detections"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def test_a_tree_map_from_elsewhere_is_refused(stations):
    check_inventory(stations.photos, stations.tree_map())
    with pytest.raises(InputError, match=r"trees\.gpkg: its nearest tree is 9\.8 km"):
        check_inventory(stations.photos, stations.at((115.9, 28.7)).tree_map())


@pytest.mark.skipif(not BRIGHTON.exists(), reason="needs the public Brighton Beach flight")
def test_a_real_flight_with_six_reversed_photos():
    photos = list(read_flight(BRIGHTON).photos)
    layers = map_flight(photos, {}, skipped=[], classes=[], known=Known(), crs=None, work=Remembering()).layers
    assert layers.photos.dropna(subset="reason").photo.tolist() == [f"DJI_00{number}.JPG" for number in range(24, 30)]
    assert layers.footprints.centroid.distance(layers.photos.geometry).max() < 3
    # 40 m above take-off, this lens covers 69 by 39 m.
    assert layers.footprints.area.to_numpy() == pytest.approx(np.full(18, 69 * 39), rel=0.3)


def test_a_crown_too_large_for_any_one_photo_is_one_tree(tmp_path):
    scenery = Scenery.planted(rows=1, trees=1)
    scenery = replace(scenery, centres=scenery.centres * 3, radii=scenery.radii * 3, fruit=scenery.fruit * 3)
    spots = [(x, y, 8.0) for x in (-2, 0, 2) for y in np.arange(-3, 3.1, 1.0)]
    layers, _ = scenery.fly([Camera(LENS, np.array(spot), Attitude(0, -90)) for spot in spots], tmp_path).run()
    assert radii_m(layers.trees) == pytest.approx(scenery.radii, rel=0.25)


def test_every_box_of_an_overlapping_flight_leads_to_its_fruit(grid):
    layers, _ = grid.run(inventory=grid.tree_map())
    boxes = layers.detections.groupby("fruit_id").photo.nunique()
    assert (layers.detections.verdict == "counted").mean() > 0.98
    assert layers.detections.fruit_id.notna().equals(layers.detections.verdict.eq("counted").astype(bool))
    assert boxes.to_dict() == layers.fruit.set_index("fruit_id").views.to_dict()
    assert layers.trees.height_m.to_numpy() == pytest.approx(2 * grid.scenery.radii + 0.1, abs=0.2)


def test_plain_gps_does_not_move_matched_fruit_to_the_neighbour(grid):
    flight = grid.at(grid.origin, (2.2, -1.0)).retagged(lambda *_: {"rtk": False})
    layers, _ = flight.run(inventory=grid.tree_map(points=True))
    assert layers.trees.fruit_count.tolist() == pytest.approx(grid.seen, rel=0.06)
    assert layers.photos.distance(grid.run()[0].photos.geometry).max() < 0.15


def test_an_excluded_tree_has_no_count_and_keeps_its_fruit_from_the_others(grid):
    layers, _ = grid.run(inventory=grid.tree_map().assign(exclude=np.arange(6) == 2))
    assert layers.trees.fruit_count.isna().tolist() == layers.trees.exclude.astype(bool).tolist()
    assert layers.trees.fruit_count.dropna().tolist() == pytest.approx(np.delete(grid.seen, 2), rel=0.06)


@pytest.mark.parametrize("fruit_too", [False, True], ids=["placed by its fruit", "left to its tags"])
def test_photos_that_do_not_register_add_no_fruit_twice(grid, tmp_path, fruit_too):
    Image.new("RGB", (LENS.width, LENS.height), "grey").save(blank := tmp_path / "blank.jpg")
    lost = (10, 13, 16)
    flight = grid.retagged(lambda n, _: {"path": blank, "digest": f"blank {n}"} if n in lost else {})
    if fruit_too:
        flight = replace(flight, boxes=flight.boxes | {f"0{n}.jpg": flight.boxes[f"0{n}.jpg"][:12] for n in lost})
    layers, _ = flight.run()
    assert set(layers.photos.pose_source[list(lost)]) == {"tags" if fruit_too else "refined"}
    assert_counts(grid, layers, within=0.1)


@pytest.mark.parametrize("mapped", [True, False])
def test_a_tree_that_the_flight_ends_over_says_so(tmp_path, mapped):
    scenery = Scenery.planted(rows=1, trees=2, fruit_m=0.06)
    scenery = replace(
        scenery, fruit=np.add(scenery.fruit, (3, 0, 0)), centres=scenery.centres + np.array([(3, 0, 0), (-3, 0, 0)])
    )
    spots = product(np.arange(-1.5, 1.1, 0.5), (-0.6, 0.6))
    flight = scenery.fly([Camera(LENS, np.array([x, y, 5.0]), Attitude(90, -90)) for x, y in spots], tmp_path)
    trees, _ = flight.found(flight.run(inventory=flight.tree_map() if mapped else None)[0])
    assert 0.1 < trees.coverage.iloc[0] < 0.75 < 0.9 < trees.coverage.iloc[1]

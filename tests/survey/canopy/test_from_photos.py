import json
import pickle

import numpy as np
import pytest
import shapely

from tests.survey.canopy.scenes import DATUM_M, Scene, camera, measured, photograph, trees_on
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.measure import measure_surfaces
from uavpipe.survey.canopy.pairs import MAX_PARTNERS, choose_pairs, overlapped
from uavpipe.survey.work import InProcess

ROW = [(0, 0, 1.0, 2.3), (2.8, 0.2, 0.8, 1.9)]
ALONG = np.arange(-2, 5.1, 1.0)
FLIGHTS = {
    "one line": (Scene(ROW), [camera(x, 0, 6) for x in ALONG]),
    "slope": (Scene(ROW, lambda x, y: 0.3 * x), [camera(x, 0, 6 + 0.3 * x) for x in ALONG]),
    "oblique": (Scene(ROW), [camera(x, y, 5, yaw, -45) for y, yaw in ((-4, 0), (4, 180)) for x in ALONG[1:-1]]),
    "flying forwards": (Scene(ROW), [camera(x - 1.5, 0, 6, 90, -60) for x in np.arange(-3, 7.0)]),
    "tele": (Scene(ROW), [camera(x, 0, 22, focal_px=1300) for x in np.arange(-2, 5.1, 1.4)]),
    "level close-ups": (
        Scene(ROW[:1]),
        [camera(-3 * np.sin(a), -3 * np.cos(a), 1.7, np.degrees(a), -5) for a in np.radians(range(0, 360, 24))],
    ),
}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    return photograph(*FLIGHTS["one line"], tmp_path_factory.mktemp("line"))


@pytest.mark.parametrize("flight", FLIGHTS)
def test_trees_and_the_ground_under_them_are_measured(flight, tmp_path):
    scene, cameras = FLIGHTS[flight]
    bundle = overlapped(photograph(scene, cameras, tmp_path))
    assert len(bundle.shots) == len(cameras)
    surface = measured(bundle)
    scene.assert_found(trees_on(surface), within_m=0.2)
    stems_xy = np.array(scene.trees)[:, :2]
    assert surface.ground_m(stems_xy) == pytest.approx(scene.ground_m(*stems_xy.T), abs=0.1)
    assert surface.top_m(stems_xy) == pytest.approx(scene.top_m(*stems_xy.T), abs=0.35)


def test_a_crop_answers_as_the_whole_does_and_nothing_is_known_beyond_the_photos(line):
    surface = measured(line)
    crop = pickle.loads(pickle.dumps(surface.within((0.1, 0.1, 1, 1))))
    points_xy = np.random.default_rng(0).uniform(0.1, 1, (50, 2))
    assert np.array_equal(crop.top_m(points_xy), surface.top_m(points_xy))
    assert crop.seen.area < surface.seen.area / 3
    assert surface.seen.contains(shapely.box(-1, -1, 3, 1))
    assert np.isnan(surface.ground_m(np.array([[0, 9.0], [1e12, 0], [np.nan, 0]]))).all()
    assert surface.top_m(np.empty((0, 2))).shape == (0,)


def test_a_damaged_photo_costs_only_itself(tmp_path):
    scene, cameras = FLIGHTS["one line"]
    bundle = photograph(scene, cameras, tmp_path)
    bundle.shots[-1].photo.path.write_bytes(b"not a picture")
    scene.assert_found(trees_on(measured(bundle)), within_m=0.2)


def test_cache_keys_follow_the_cameras(line):
    class KeysOnly(InProcess):
        def cached(self, activity, function, keys, item):
            seen.append(json.dumps(keys))
            raise InterruptedError

    seen = []
    for bundle in (line, line, Bundle([line.shots[0].turned(), *line.shots[1:]], line.ties_m)):
        with pytest.raises(InterruptedError):
            measure_surfaces([bundle], KeysOnly())
    assert seen[0] == seen[1] != seen[2]


def test_one_photo_a_tree_is_not_overlapped():
    scene = Scene([(3.0 * n, 0, 1.0, 2.3) for n in range(4)])
    stations = [camera(3.0 * n, 0, 4.2) for n in range(4)]
    assert overlapped(photograph(scene, stations)) is None
    mixed = overlapped(photograph(scene, stations + [camera(x, 30, 5) for x in range(4)]))
    assert [shot.photo.name for shot in mixed.shots] == ["4.png", "5.png", "6.png", "7.png"]


def test_photos_from_one_spot_or_without_ties_give_an_empty_surface():
    hovering = photograph(Scene(ROW), [camera(0, 0, 6, yaw) for yaw in (0, 20, 40)])
    for bundle in (hovering, Bundle(hovering.shots, {})):
        assert overlapped(bundle) is None
        surface = measured(bundle)
        assert surface.seen.is_empty
        assert np.isnan(surface.top_m(np.zeros((1, 2)))).all()
        assert list(trees_on(surface).height_m) == []


def test_pairs_grow_no_faster_than_the_flight():
    bundle = photograph(Scene([]), [camera(x, 2 * y, 5.5) for y in range(10) for x in range(20)])
    pairs = choose_pairs(bundle)
    assert len(pairs) <= MAX_PARTNERS * len(bundle.shots) / 2
    assert len(np.unique(pairs)) == len(bundle.shots)


def test_high_flights_get_larger_cells(tmp_path):
    bundle = photograph(Scene([]), [camera(x, 0, 80) for x in (0, 15)], tmp_path)
    bundle.ties_m.update({name: np.array([[7, 0, DATUM_M]]) for name in bundle.ties_m})
    assert measured(bundle).cell_m >= 0.3

from dataclasses import replace

import numpy as np
import pytest

from tests.count.scenery import LENS, Scenery
from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.survey.background import in_front
from uavpipe.survey.frame import Shot
from uavpipe.survey.laps import find_laps

LAP = [(10, -60), (130, -25), (250, -45)]  # yaw and pitch


def aimed_at(centre_m, angles=LAP, range_m=2.4):
    attitudes = [Attitude(*pair) for pair in angles]
    return [Camera(LENS, centre_m - range_m * each.camera_to_world[:, 2], each) for each in attitudes]


@pytest.fixture(scope="module")
def circled(tmp_path_factory):
    """Three photos each of trees 0, 1 (which is barren) and 2, with plain GPS, from a take-off 1.5 m lower."""
    scenery = Scenery.planted(rows=1, fruit_m=0.07)
    spread_m = np.outer(np.arange(3), (1.5, 0, 0))
    scenery = replace(scenery, centres=scenery.centres + spread_m, fruit=scenery.fruit + spread_m[scenery.tree_of])
    laps = [aimed_at(centre_m, np.add(LAP, (40 * n, 0))) for n, centre_m in enumerate(scenery.centres)]
    cameras = [camera for lap in laps for camera in lap]
    flight = scenery.fly(cameras, tmp_path_factory.mktemp("circled"))
    jitters_m = np.random.default_rng(0).normal(0, 0.2, (len(cameras), 3))
    cameras = [replace(c, position_m=c.position_m + step_m) for c, step_m in zip(cameras, jitters_m, strict=True)]
    flight = replace(flight, cameras=cameras).at(flight.origin)
    return flight.retagged(lambda _, photo: {"rtk": False, "height_m": photo.height_m + 1.5})


@pytest.mark.parametrize("fruit_mm", [None, 110])
def test_a_tree_that_three_photos_circle_is_one_tree(circled, fruit_mm):
    layers, notes = circled.run(fruit_mm=fruit_mm)
    trees, apart_m = circled.found(layers)
    assert len(layers.trees) == 3
    assert apart_m.max() < 0.4
    assert trees.fruit_count.to_numpy(float) == pytest.approx(circled.seen, rel=0.2)
    assert np.sqrt(trees.crown_area_m2.to_numpy() / np.pi) == pytest.approx(circled.scenery.radii, rel=0.25)
    assert not any("rest on" in note for note in notes)


def laps_of(cameras, photo):
    shots = [Shot(replace(photo, altitude_m=c.position_m[2], height_m=None), c) for c in cameras]
    axes = np.array([camera.attitude.camera_to_world[:, 2] for camera in cameras])
    return find_laps(shots, axes, np.ones((len(cameras), 1)))


def test_a_lap_ends_at_the_next_tree(circled):
    cameras = [*aimed_at(np.zeros(3), LAP[:1]), *aimed_at(np.array([2.0, 0, 0])), *aimed_at(np.array([4.0, 0, 0]))]
    laps = laps_of(cameras, circled.photos[0])
    assert [lap.rows for lap in laps] == [slice(1, 4), slice(4, 7)]
    assert np.concatenate([lap.ranges_m for lap in laps]) == pytest.approx(2.4)


@pytest.mark.parametrize(
    "cameras",
    [
        [Camera(LENS, np.array([0.3 * n, 0, 5]), Attitude(0, -55)) for n in range(8)],
        [Camera(LENS, np.array([0.0, 0, 5]), Attitude(45 * n, -30)) for n in range(8)],
        [camera for n in range(4) for camera in aimed_at(np.array([3.0 * n, 0, 0]), [(0, -55), (180, -55)])],
    ],
    ids=["a slow pass", "a panorama", "two sides of each tree"],
)
def test_other_ways_of_flying_are_no_laps(circled, cameras):
    assert not laps_of(cameras, circled.photos[0])


def test_a_patch_of_small_boxes_is_behind_and_one_small_box_is_not():
    corners = np.column_stack([5.0 * np.arange(40), np.zeros(40)])
    sizes = np.where(np.arange(40) < 12, 20.0, 8.0)
    sizes[5] = 8
    fruit = Boxes.of(np.hstack([corners, corners + sizes[:, None]]))
    level, overhead = aimed_at(np.zeros(3), [(0, 0), (0, -90)])
    assert in_front(fruit, level).tolist() == [True] * 12 + [False] * 28
    assert in_front(fruit, overhead).all()

import numpy as np
import pytest
import shapely

from uavpipe.count.solids import Solids


def balls(*centres_xy):
    return Solids.of(shapely.buffer(shapely.points(centres_xy), 1.0), np.full(len(centres_xy), np.nan))


def towards(*directions):
    return np.array(directions) / np.linalg.norm(directions, axis=1, keepdims=True)


def test_a_level_ray_stops_at_the_first_crown_and_none_goes_backwards():
    solids = balls((0, 8), (0, 4))
    solid, on_ball = solids.meet(np.zeros(3), towards((0, 1, 0), (0, -1, 0), (0, 1, 1)))
    assert solid.tolist() == [1, -1, -1]
    assert solids.to_world(on_ball)[1, 0] == pytest.approx([0, 3, 0], abs=0.01)


def test_a_near_miss_counts_but_not_before_a_hit():
    ray = towards((1.2, 4, 0))
    assert balls((0, 4)).meet(np.zeros(3), ray)[0].tolist() == [0]
    assert balls((0, 4), (2.4, 8)).meet(np.zeros(3), ray)[0].tolist() == [1]


def test_the_corners_of_a_hedge_belong_to_it():
    hedge = Solids.of(np.array([shapely.box(-5, -0.5, 5, 0.5)]), np.array([np.nan]))
    assert hedge.meet(np.array([0, 0, 30.0]), towards((4.9, 0.45, -30), (0, 1.5, -30)))[0].tolist() == [0, -1]


def test_a_camera_is_never_inside_a_crown():
    assert np.linalg.norm(balls((0, 0.6)).clear_of(np.zeros(3)).axes_m, axis=2).max() < 0.6


def test_no_crowns_meet_no_rays():
    nothing = Solids.of(np.empty(0, object), np.empty(0))
    assert nothing.meet(np.zeros(3), towards((0, 0, -1)))[0].tolist() == [-1]

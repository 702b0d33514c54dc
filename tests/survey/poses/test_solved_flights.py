from dataclasses import replace

import numpy as np
import pytest

from tests.survey.poses.scenes import TAGGED, TRUE, Scene, passes
from uavpipe.errors import PhotoError
from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.survey.poses import adjustment, links, stages


def names(shots):
    return [int(shot.photo.name) for shot in shots]


def whole(scene, poses, *, scale=0.03):
    (bundle,) = poses.bundles
    assert names(bundle.shots) == list(range(len(scene.photos)))
    assert not poses.loose
    assert not poses.reasons
    assert scene.worst_miss_px(bundle) < 1.5
    assert scene.scale(bundle) == pytest.approx(1, abs=scale)
    assert scene.worst_tilt_deg(bundle) < 1
    return bundle


@pytest.mark.parametrize(
    ("cameras", "scenery"),
    [
        pytest.param(passes(3, 6), {"slope": 0.3}, id="slope"),
        pytest.param(passes(1, 12), {}, id="line"),
        pytest.param(passes(2, 8, apart_m=8, pitch_deg=-50, sideways=True), {}, id="facing"),
        pytest.param(passes(3, 6, height_m=25, lens=replace(TRUE, focal_px=9000.0)), {}, id="tele"),
    ],
)
def test_a_flight_is_one_bundle(cameras, scenery):
    scene = Scene(cameras, **scenery)
    whole(scene, scene.solve())


def test_a_tree_circled_by_hand():
    bearings, pitches = np.arange(14) * 15.0, np.resize([-35.0, -20, -5, 10, -5, -20], 14)
    attitudes = [Attitude(*angles) for angles in zip(bearings, pitches, strict=True)]
    scene = Scene([Camera(TRUE, np.array([0, 0, 1.5]) - 3 * a.camera_to_world[:, 2], a) for a in attitudes], density=1)
    scene.points_m = np.random.default_rng(0).uniform([-1, -1, 0.5], [1, 1, 2.5], scene.points_m.shape)
    for number, attitude in enumerate(attitudes):
        scene.retag([number], attitude=replace(attitude, yaw_deg=attitude.yaw_deg + 5))
    whole(scene, scene.solve())


def test_tie_points_lie_on_the_scene_and_in_their_photo():
    scene = Scene(passes(2, 5))
    bundle = whole(scene, scene.solve())
    for shot in bundle.shots:
        ties_m = bundle.ties_m[shot.photo.name]
        assert 30 < len(ties_m) <= 300
        assert (np.abs(shot.camera.world_to_pixel(ties_m) - (2000, 1500)) < (2010, 1510)).all()
        assert np.median(shot.camera.position_m[2] - ties_m[:, 2]) == pytest.approx(6, abs=0.4)


def test_the_lens_is_refined_only_where_the_flight_shows_it():
    oblique, nadir = Scene(passes(2, 8, apart_m=8, pitch_deg=-50, sideways=True)), Scene(passes(2, 5))
    seen, unseen = (scene.solve().bundles[0].shots[0].camera.lens for scene in (oblique, nadir))
    assert seen.focal_px == pytest.approx(TRUE.focal_px, abs=5)
    assert unseen.focal_px == pytest.approx(TAGGED.focal_px, abs=12)
    assert unseen.distortion[0] == pytest.approx(TRUE.distortion[0], abs=0.005)


def test_batteries_and_cameras_join():
    other = Lens(2000, 1125, 1400.0, (1000, 562.5))
    scene = Scene([*passes(4, 6)[:12], *(replace(camera, lens=other) for camera in passes(4, 6)[12:])], density=6)
    scene.shift(range(12, 24), 2.5, -1.7, 15)
    bundle = whole(scene, scene.solve())
    assert len(set(scene.placement.batteries.values())) == 2
    assert len({shot.camera.lens for shot in bundle.shots}) == 2


def test_rtk_gives_the_place_itself():
    scene = Scene(passes(2, 5))
    scene.solve()
    for number, shot in enumerate(scene.placement.shots):
        scene.shift([number], *(scene.true_camera(number).position_m - shot.camera.position_m))
    scene.retag(range(10), rtk=True)
    for number, shot in enumerate(whole(scene, scene.solve(), scale=0.002).shots):
        assert shot.camera.position_m == pytest.approx(scene.true_camera(number).position_m, abs=0.02)


@pytest.mark.parametrize("lost", [{"attitude": None}, {"attitude": None, "lens": None}])
def test_gps_alone_is_enough(lost):
    scene = Scene(passes(3, 6))
    scene.retag(range(18), **lost)
    (bundle,) = scene.solve().bundles
    assert len(bundle.shots) == 18
    assert scene.worst_miss_px(bundle) < 3
    assert scene.scale(bundle) == pytest.approx(1, abs=0.03)
    assert scene.worst_tilt_deg(bundle) < 3


def test_a_sideways_line_without_attitude_has_no_vertical():
    scene = Scene(passes(1, 8, pitch_deg=-50, sideways=True))
    scene.retag(range(8), attitude=None)
    poses = scene.solve()
    assert (poses.bundles, poses.loose, len(poses.reasons)) == ([], [], 8)


def test_photos_without_gps_or_hovering_are_placed_by_the_others():
    cameras = passes(2, 7)
    hovering = [replace(cameras[3], attitude=Attitude(yaw_deg, -90)) for yaw_deg in (3, 5)]
    scene = Scene([*cameras[:4], *hovering, *cameras[4:]])
    scene.retag([0, 8, 9], lon_lat=None)
    scene.shift([12], 1.5, 0)
    whole(scene, scene.solve())


@pytest.mark.parametrize("backwards", [range(6, 12), range(18)])
def test_reversed_yaw_tags(backwards):
    scene = Scene(passes(3, 6))
    for number in backwards:
        scene.retag([number], attitude=Attitude(scene.photos[number].attitude.yaw_deg + 180, -90))
    poses = scene.solve()
    whole(scene, poses)
    assert sorted(map(int, poses.turned)) == list(backwards)


def test_photos_from_one_spot_stay_loose():
    scene = Scene([Camera(TRUE, np.array([0, 0, 6.0]), Attitude(turn, turn - 90)) for turn in range(5)])
    poses = scene.solve()
    assert (poses.bundles, names(poses.loose)) == ([], list(range(5)))


@pytest.mark.parametrize("count", [1, 2, 6])
def test_photos_that_share_nothing_keep_their_tags(count):
    scene = Scene(passes(1, count, step_m=12))
    poses = scene.solve()
    assert not poses.bundles
    assert len(poses.reasons) == count
    for shot, tagged in zip(poses.loose, scene.placement.shots, strict=True):
        assert (shot.camera.position_m == tagged.camera.position_m).all()


def test_no_positions_cost_nothing():
    scene = Scene(passes(1, 3))
    scene.retag(range(3), lon_lat=None)
    poses = scene.solve()
    assert (poses.bundles, poses.loose, scene.ran) == ([], [], [])
    assert all("GPS" in reason for reason in poses.reasons.values())


def test_a_lost_photo_costs_only_itself_and_is_corrected_by_its_neighbours():
    scene = Scene(passes(4, 6), shows={14: None}, broken={20})
    scene.shift(range(12, 24), 2.5, 0, 15)
    poses = scene.solve()
    (bundle,) = poses.bundles
    assert (len(bundle.shots), names(poses.loose), poses.unreadable) == (22, [14, 20], {"00020": "cut off"})
    offset_m = bundle.shots[0].camera.position_m - scene.cameras[0].position_m
    for shot in poses.loose:
        true = scene.cameras[int(shot.photo.name)]
        assert shot.camera.position_m - offset_m == pytest.approx(true.position_m, abs=0.5)
        assert shot.camera.attitude.camera_to_world == pytest.approx(true.attitude.camera_to_world, abs=0.05)


def test_a_photo_of_a_place_that_only_looks_alike_is_left_loose():
    scene = Scene(passes(3, 8, apart_m=5.5), shows={19: 3})
    poses = scene.solve()
    assert names(poses.loose) == [19]
    assert scene.worst_miss_px(poses.bundles[0]) < 1.5


def test_a_pair_that_stops_its_worker_costs_no_photo(monkeypatch):
    def pose_links(task):
        if [2, 3] in task[0].number[task[2]].tolist():
            raise PhotoError("stopped")
        return links.pose_links(task)

    monkeypatch.setattr(stages, "pose_links", pose_links)
    scene = Scene(passes(1, 8))
    whole(scene, scene.solve())


def test_separate_plots_are_separate_bundles():
    plot = passes(2, 4)
    scene = Scene([*plot[:6], *(replace(c, position_m=c.position_m + np.array([30, 0, 0])) for c in plot)])
    assert [names(bundle.shots) for bundle in scene.solve().bundles] == [list(range(6, 14)), list(range(6))]


@pytest.mark.parametrize("given", [range(12), range(0, 12, 3), range(3)])
def test_given_cameras_are_kept_and_the_rest_join_them(given):
    scene = Scene(passes(2, 6))
    scene.shift(range(12), 2, -1, 40)
    bundle = whole(scene, scene.solve(given), scale=0.005)
    for number, shot in enumerate(bundle.shots):
        assert (shot.camera is scene.given.get(shot.photo.name)) == (number in given)
        assert shot.camera.position_m == pytest.approx(scene.true_camera(number).position_m, abs=0.05)
        assert len(bundle.ties_m[shot.photo.name]) > 30


def test_a_second_run_computes_nothing_and_a_fresh_one_repeats_it():
    scene, fresh = Scene(passes(2, 4)), Scene(passes(2, 4))
    first = scene.solve()
    scene.ran.clear()
    fresh.photos.reverse()
    for again in (scene.solve(), fresh.solve()):
        for a, b in zip(first.bundles[0].shots, again.bundles[0].shots, strict=True):
            assert (a.camera.lens, a.camera.attitude) == (b.camera.lens, b.camera.attitude)
            assert (a.camera.position_m == b.camera.position_m).all()
    assert not scene.ran


def test_patches_join_without_a_seam(monkeypatch):
    monkeypatch.setattr(stages, "PATCH_PHOTOS", 16)
    monkeypatch.setattr(adjustment, "DIRECT_PHOTOS", 50)
    scene = Scene(passes(6, 10))
    scene.shift(range(30, 60), 2.5, 1.5, 15)
    whole(scene, scene.solve(), scale=0.01)
    assert scene.ran.count("pose_patch") == 4

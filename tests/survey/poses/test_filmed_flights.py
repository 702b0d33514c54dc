"""Videos without gimbal angles, and with good, rounded or no positions."""

from dataclasses import replace

import numpy as np
import pytest

from tests.survey.poses.scenes import FRAME, TRUE, Scene
from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.flight.photo import Filmed
from uavpipe.survey.fitting.trueing import trued
from uavpipe.survey.frame import place
from uavpipe.survey.poses import solve_adrift
from uavpipe.survey.poses.siting import Siting, site

WIDE = replace(TRUE, height=2250, centre_xy=(2000, 1125))
HEADING_DEG, STEP_M = 35.0, 1.2


def filmed(frames, pitch_deg=-90.0, *, aside_deg=0.0, back=None, focal=1.0, **scenery):
    """Along a line at 1 m/s. It comes `back` "turned" or "reversed"; `focal` is the tags' share of the true one."""
    way = [(STEP_M * number, 0.0) for number in range(frames)]
    turn = [(way[-1][0], angle) for angle in range(30, 180, 30)] * (back == "turned")
    way += turn + [(along - 0.4, 180.0 * bool(turn)) for along, _ in way[::-1]] * bool(back)
    rng, ahead = np.random.default_rng(3), Attitude(HEADING_DEG, 0).camera_to_world[:, 2]
    pitches_deg = np.interp(np.linspace(0, 1, len(way)), [0.4, 0.6], np.resize(pitch_deg, 2))
    cameras = [
        Camera(
            WIDE,
            rng.normal(along * ahead + (0, 0, 6), 0.03),
            Attitude(*rng.normal((HEADING_DEG + aside_deg + angle, pitch, 0), 0.2)),
        )
        for (along, angle), pitch in zip(way, pitches_deg, strict=True)
    ]
    scene = Scene(cameras, **{"density": 3.0} | scenery)
    for number, photo in enumerate(scene.photos):
        lens = replace(photo.lens, focal_px=focal * photo.lens.focal_px)
        scene.retag([number], attitude=None, lens=lens, filmed=Filmed("a.mp4", STEP_M * number, "a.mp4", number + 1))
    return scene


def adrift(scene, decimals=None, **tags):
    """The one bundle, in its own frame, of a video whose positions are rounded or else missing."""
    for number, photo in enumerate(scene.photos):
        lon_lat = decimals and tuple(np.round(photo.lon_lat, decimals))
        scene.retag([number], lon_lat=lon_lat, rounding_deg=10.0**-decimals if decimals else 0.0, **tags)
    scene.placement = place(scene.photos)
    (bundle,) = solve_adrift(scene.photos, scene.placement, scene).bundles
    return bundle


@pytest.mark.parametrize(
    "video",
    [
        pytest.param({"back": "turned", "slope": 0.25}, id="down a slope, turned round"),
        pytest.param({"pitch_deg": -50, "aside_deg": 90, "back": "reversed", "focal": 0.85}, id="sideways, cropped"),
        pytest.param({"pitch_deg": (-50, -90)}, id="tilting"),
    ],
)
def test_a_line_without_angles_is_one_upright_bundle(video):
    scene = filmed(8, **video)
    (bundle,) = scene.solve().bundles
    assert len(bundle.shots) == len(scene.photos)
    assert scene.worst_miss_px(bundle) < 3
    assert scene.scale(bundle) == pytest.approx(1, abs=0.03)
    assert scene.worst_tilt_deg(bundle) < (7 if "focal" in video else 2)  # one line cannot show a lens's error


@pytest.mark.parametrize("back", ["turned", "reversed"])
def test_without_positions_the_way_back_is_tied_to_the_way_out(back):
    scene = filmed(10, back=back)
    bundle = adrift(scene, altitude_m=None, height_m=None)
    assert len(bundle.shots) == len(scene.photos)
    assert scene.worst_miss_px(bundle) < 3
    assert scene.worst_tilt_deg(bundle) < 3
    assert site([bundle], None, {}, None).scale_error > 0.5

    boxes = {}
    for number, camera in enumerate(scene.cameras):
        rows, middles_xy = scene.seen(number)
        radii_px = 0.035 * TRUE.focal_px / (camera.position_m[2] - scene.points_m[rows, 2:])
        boxes[f"{number:05}"] = Boxes.of(np.hstack([middles_xy - radii_px, middles_xy + radii_px]), np.ones(len(rows)))
    assert scene.scale(*site([bundle], None, boxes, 70).moved([bundle])) == pytest.approx(1, abs=0.05)


def test_the_changes_of_rounded_positions_place_a_video():
    scene = filmed(28)
    bundle = adrift(scene, 4, height_m=16.0)  # it took off from a lower terrace
    siting = site([bundle], scene.placement.frame, {}, None)
    (moved,) = siting.moved([bundle])
    origin_m = scene.placement.frame.to_metres(FRAME.lon, FRAME.lat)
    misses_m = [
        np.linalg.norm(shot.camera.position_m[:2] - origin_m - camera.position_m[:2])
        for shot, camera in zip(moved.shots, scene.cameras, strict=True)
    ]
    assert max(misses_m) < 2 * np.hypot(siting.place_error_m, siting.swing_m) < 5
    assert scene.scale(moved) == pytest.approx(1, abs=0.06)


def test_a_video_within_one_cell_has_no_heading_and_its_speed_gives_its_scale():
    scene = filmed(5)
    bundle = adrift(scene, 4, speed_m_s=1.0, height_m=None)
    siting = site([bundle], scene.placement.frame, {}, None)
    assert siting.turn_error_rad > np.radians(90)
    assert scene.scale(*siting.moved([bundle])) == pytest.approx(1, abs=0.03)


def grid(rows, trees):
    places = np.array([(3.0 * tree, 3.0 * row) for row in range(rows) for tree in range(trees)])
    return np.random.default_rng(0).normal(places, 0.1)


def askew(places_m, factor):
    places = places_m @ (1, 1j) * factor + (1 + 2j)
    return np.column_stack([places.real, places.imag])


def test_the_rows_of_a_tree_map_settle_heading_and_scale():
    trees_m, error = grid(3, 8), 1.1 * np.exp(0.25j)
    step = trued(Siting(1, 0.12, 0j, 0.25, 2.0, 3.0), askew(trees_m[9:15], error), trees_m)
    assert step.factor * error == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("crowns", "turn_error_rad"), [(slice(9, 13), 1.0), (slice(9, 11), 0.2)])
def test_a_tree_map_that_fits_two_ways_settles_nothing(crowns, turn_error_rad):
    trees_m = grid(8, 8)
    assert trued(Siting(1, 0.12, 0j, turn_error_rad, 2.0, 3.0), askew(trees_m[crowns], np.exp(0.7j)), trees_m) is None

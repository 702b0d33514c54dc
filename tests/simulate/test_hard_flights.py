from itertools import pairwise

import cv2
import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.flight.folder import read_flight
from uavpipe.labels import read_labels
from uavpipe.simulate.detector import detect
from uavpipe.simulate.flight import simulate_flight
from uavpipe.simulate.orchard import Orchard, tree_parts
from uavpipe.simulate.raster import Sightings
from uavpipe.simulate.render import render
from uavpipe.simulate.route import fly
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.truth import positions_m, read_cameras, read_record
from uavpipe.survey.frame import Frame, place

ONE_TREE = {"rows": 1, "trees_per_row": 1, "seed": 4}


def flown(**fields):
    orchard = Orchard(Scene(**fields))
    return orchard, fly(orchard, np.random.default_rng(0))


def looking(position_m, yaw_deg, pitch_deg):
    return Camera(Lens(400, 300, 400, (200, 150)), np.asarray(position_m, float), Attitude(yaw_deg, pitch_deg))


def picture(orchard, camera):
    return render(orchard, camera, np.random.default_rng(0))


def test_terraces_are_level_along_a_curved_row_and_step_between_rows():
    orchard = Orchard(Scene(riser_m=1.5, rows=3, trees_per_row=12, in_row_m=1.5))
    feet_m = np.array([orchard.tree(plot).foot_m for plot in orchard.planted]).reshape(3, 12, 3)
    assert feet_m[..., 2] == pytest.approx(np.tile([[0], [1.5], [3]], 12))
    assert np.ptp(feet_m[0] @ orchard.terrain.across_rows) > 3
    assert np.diff(feet_m[0] @ orchard.terrain.along_row).mean() == pytest.approx(1.5, abs=0.05)


def test_rays_stop_at_the_first_ground_that_they_meet():
    terrain = Orchard(Scene(riser_m=1.5, rows=4)).terrain
    origin_m = terrain.ground_m(2, 1) + np.array([0, 0, 2.5])
    rays = np.random.default_rng(0).normal(size=(400, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    range_m = terrain.range_m(origin_m, rays)
    way_m = terrain.above_m(origin_m + (rays * range_m[:, None]) * np.linspace(0, 1, 200)[:, None, None])
    assert 150 < (range_m < 200).sum() < 300
    assert np.abs(way_m[-1, range_m < 200]).max() < 0.002
    assert way_m.min() > -0.03


def test_terraced_ground_looks_the_same_from_two_places():
    orchard = Orchard(Scene(riser_m=1.5, **ONE_TREE))
    middle_m = orchard.ground_m(0.5, 5)  # beyond the weeds, which would stand in the way
    first, second = (
        looking(middle_m + np.array([0, 0, 6]), 0, -90),
        looking(middle_m + np.array([1.5, -1, 6]), -40, -72),
    )
    pixels_xy = np.mgrid[110:290, 70:230].reshape(2, -1).T + 0.5
    rays = first.pixel_to_ray(pixels_xy)
    ground_m = first.position_m + rays * orchard.terrain.range_m(first.position_m, rays)[:, None]
    assert np.ptp(ground_m[:, 2]) > 1.4
    textures = []
    for camera in (first, second):
        x, y = (camera.world_to_pixel(ground_m).T - 0.5).reshape(2, 180, 160).astype(np.float32)
        red = cv2.remap(picture(orchard, camera).image_rgb[..., 0].astype(np.float32), x, y, cv2.INTER_LINEAR)
        textures.append((cv2.GaussianBlur(red, (0, 0), 1) - cv2.GaussianBlur(red, (0, 0), 4)).ravel())
    assert np.corrcoef(textures)[0, 1] > 0.8


def test_a_riser_hides_the_tree_below_it():
    orchard = Orchard(Scene(riser_m=2, **ONE_TREE))
    above_m, facing_deg = orchard.ground_m(2, 0), orchard.scene.heading_deg + 90
    low, high = (picture(orchard, looking(above_m + np.array([0, 0, up_m]), facing_deg, -25)) for up_m in (0.3, 3))
    assert len(high.seen.fruit_id) > 50 > 10 * len(low.seen.fruit_id)


@pytest.mark.parametrize("fields", [{}, {"riser_m": 1.5, "in_row_m": 2}, {"photos_per_tree": 4}])
def test_close_ups_circle_the_tree_at_arms_length(fields):
    orchard, cameras = flown(pattern="closeups", rows=3, trees_per_row=3, width_px=200, seed=2, **fields)
    assert orchard.flown == [(1, 1)]
    assert len(cameras) == orchard.scene.photos_per_tree
    foliage_m = tree_parts(orchard, (1, 1)).centre_m
    for camera in cameras:
        assert 1.35 < np.linalg.norm(foliage_m - camera.position_m, axis=1).min() < 2.25
        assert orchard.terrain.above_m(camera.position_m) > 0.25
        assert np.abs(camera.world_to_pixel(foliage_m).mean(axis=0) - (100, 75)).max() < 70
    assert len({camera.attitude.yaw_deg % 360 // 90 for camera in cameras}) >= 3


def test_close_ups_look_from_well_down_to_up_at_the_sky():
    orchard, cameras = flown(pattern="closeups", width_px=200, **ONE_TREE)
    lowest, *_, highest = sorted(cameras, key=lambda camera: camera.attitude.pitch_deg)
    assert lowest.attitude.pitch_deg < -55 and 15 < highest.attitude.pitch_deg < 31
    (red, _, blue), (soil_red, _, soil_blue) = (
        picture(orchard, c).image_rgb[0].mean(axis=0) for c in (highest, lowest)
    )
    assert blue > red and soil_blue < soil_red


@pytest.mark.parametrize(("pattern", "axis", "passes"), [("line", 1, 1), ("passes", 0, 6)])
@pytest.mark.parametrize("overlap", [0.5, 0.85])
def test_passes_overlap_as_asked(pattern, axis, passes, overlap):
    orchard, cameras = flown(pattern=pattern, rows=3, trees_per_row=10, overlap=overlap, slope_deg=0)
    turns = np.abs(np.diff([camera.attitude.yaw_deg for camera in cameras])) > 90
    assert turns.sum() + 1 == passes
    size = np.array([4000, 3000])
    shifts = []
    for first, second in pairwise(cameras[:13]):
        ray = first.pixel_to_ray(size[None] / 2)
        fruit_m = first.position_m + ray * (1.4 - first.position_m[2]) / ray[0, 2]
        shifts.append(abs(second.world_to_pixel(fruit_m)[0] / size - 0.5)[axis])
    assert 1 - np.median(shifts) == pytest.approx(overlap, abs=0.05)
    assert len(orchard.flown) == (10 if pattern == "line" else 30)


def test_wind_moves_whole_branches_and_not_the_trunk():
    orchard = Orchard(Scene(wind_m=0.03, **ONE_TREE))
    rest = tree_parts(orchard, (0, 0))
    sways_m = (
        np.array([orchard.parts_near(looking([0, 0, 5], 0, -90), gust)[0][0].centre_m for gust in range(20)])
        - rest.centre_m
    )
    fruit_m, fruit_sways_m = rest.centre_m[rest.fruit_id > 0], sways_m[:, rest.fruit_id > 0]
    assert np.sqrt((fruit_sways_m**2).sum(axis=2).mean()) == pytest.approx(0.025, abs=0.006)
    assert np.abs(sways_m[:, 0]).max() < 0.003
    apart_m = np.linalg.norm(fruit_m[:, None] - fruit_m, axis=2)
    differ_m = np.linalg.norm(fruit_sways_m[0, :, None] - fruit_sways_m[0], axis=2)
    assert np.median(differ_m[(apart_m > 0) & (apart_m < 0.15)]) < 0.003 < 0.015 < np.median(differ_m[apart_m > 1])


def test_the_same_leaves_are_mistaken_from_every_side_with_like_scores():
    orchard = Orchard(Scene(false_leaves=60, fruit_load=0, **ONE_TREE))
    scores = []
    for number, east_m in enumerate((-0.3, 0.3)):
        seen = picture(orchard, looking([east_m, 0, 4.5], 0, -90)).seen
        boxes = detect(seen, np.empty((0, 2)), 1, np.random.default_rng(number))
        assert len(boxes) == len(seen.fruit_id) and not len(seen.fruit.boxes)
        scores.append(dict(zip(seen.fruit_id, boxes.score, strict=True)))
    assert len(scores[0].keys() & scores[1].keys()) > 0.6 * len(scores[0]) > 5


def test_hidden_and_small_fruit_is_missed_more_and_scores_less():
    def detected(first_id, size_px, share):
        seen = Sightings(first_id + np.arange(500), Boxes.of([[0, 0, size_px, size_px]] * 500), np.full(500, share))
        return detect(seen, np.empty((0, 2)), 1, np.random.default_rng(0))

    plain, hidden, small, leaves = detected(1, 24, 1), detected(1, 24, 0.4), detected(1, 6, 1), detected(-999, 24, 1)
    for hard in (hidden, small):
        assert len(hard) < 0.95 * len(plain) < 475
        assert np.median(hard.score) < np.median(plain.score) - 0.1
    assert np.median(leaves.score) < np.quantile(hidden.score, 0.2) < np.quantile(leaves.score, 0.95)
    assert 0.5 < plain.xyxy.std(axis=0).mean() < 2


def test_a_flight_with_every_fault_keeps_its_truth(tmp_path):
    faults = {"size_ratio": 3, "fallen_fruit": 50, "detections": True, "batteries": 2, "rough_lens": True}
    scene = Scene(pattern="line", width_px=600, gps="consumer", gps_offset_m=3, fruit_mm=60, **ONE_TREE, **faults)
    truth = simulate_flight(tmp_path, scene)
    hanging, fallen = truth.fruit[truth.fruit.tree_id.notna()], truth.fruit[truth.fruit.tree_id.isna()]
    assert hanging.diameter_mm.quantile(0.97) / hanging.diameter_mm.quantile(0.03) == pytest.approx(3, abs=0.4)
    assert len(fallen) == 50 and fallen.views.sum() > 10 and truth.fruit.fruit_id.is_unique
    assert fallen.altitude_m.max() < hanging.altitude_m.min()
    assert truth.trees.fruit_seen[0] == (hanging.views > 0).sum()

    frame = Frame(scene.lon + 0.01, scene.lat)
    photos, cameras, record = (
        read_flight(tmp_path / "photos").photos,
        read_cameras(tmp_path, frame),
        read_record(tmp_path),
    )
    assert list(place(photos).batteries.values()) == [each["battery"] for each in record["photos"].values()]
    assert {each["battery"] for each in record["photos"].values()} == {0, 1}
    for photo in photos:
        camera, error_m = cameras[photo.name], record["photos"][photo.name]["gps_error_m"]
        tagged_m = np.append(frame.to_metres(*photo.lon_lat), photo.altitude_m)
        assert tagged_m - camera.position_m == pytest.approx(error_m, abs=0.01)
        assert np.hypot(*error_m[:2]) == pytest.approx(3, abs=0.8)
        assert photo.lens.focal_px / camera.lens.focal_px == pytest.approx(1.03, abs=0.01)
        assert any(camera.lens.distortion) and not any(photo.lens.distortion)
        labels, boxes = (
            read_labels((tmp_path / folder / photo.name).with_suffix(".txt"), 600, 450)
            for folder in ("truth/labels", "detections")
        )
        off_px = np.linalg.norm(
            labels.centre_xy[:, None] - camera.world_to_pixel(positions_m(truth.fruit, frame)), axis=2
        )
        assert np.median(np.nanmin(off_px, axis=1)) < 1.5
        assert 0.6 * len(labels) < (boxes.overlaps(labels)[2] > 0.5).sum() < len(boxes)


def test_tags_can_lack_the_attitude(tmp_path):
    simulate_flight(tmp_path, Scene(width_px=160, omit_attitude=True, **ONE_TREE))
    (photo,) = read_flight(tmp_path / "photos").photos
    assert photo.attitude is None and photo.lon_lat and photo.lens

import pickle
from dataclasses import astuple

import numpy as np
import pytest
from pyproj import Geod

import uavpipe
from uavpipe.count.tracking.mot import read_mot
from uavpipe.errors import InputError
from uavpipe.flight.telemetry import parse_srt
from uavpipe.flight.video.reading import open_video, read_frames
from uavpipe.simulate.course import fly_row
from uavpipe.simulate.film import DETECTIONS, TRACKS, VIDEO, frame_name
from uavpipe.simulate.flight import simulate_flight
from uavpipe.simulate.frames import prepare, render_frame
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.render import render
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.subtitles import subtitles
from uavpipe.simulate.truth import positions_m, read_cameras, read_record, read_truth
from uavpipe.survey.frame import Frame

BRIEF = {"pattern": "film", "trees_per_row": 1, "width_px": 161, "fps": 2, "fruit_load": 30, "weeds": 0}


def places_m(cameras):
    return np.array([camera.position_m for camera in cameras])


def test_the_truth_follows_each_fruit_through_the_frames(film):
    folder = film()
    truth, cameras, tracks = read_truth(folder), read_cameras(folder), read_mot(folder / TRACKS)
    video = open_video(folder / VIDEO)
    assert (video.width, video.height, video.frames, video.duration_s) == (640, 360, len(cameras), 2.5)
    fruit = truth.fruit.set_index("fruit_id")
    assert dict(zip(*np.unique(tracks.ids, return_counts=True), strict=True)) == fruit.views[fruit.views > 0].to_dict()
    assert 30 < truth.trees.fruit_seen.sum() == len(set(tracks.ids)) < truth.trees.fruit_total.sum()
    scene, rows_of = read_record(folder)["scene"], dict(tracks.sightings.by_frame())
    reds = []
    for frame in read_frames(video):
        if (rows := rows_of.get(frame.number)) is None:  # between the trees
            continue
        boxes, ids = tracks.sightings.boxes[rows], tracks.ids[rows]
        true_m = positions_m(fruit.loc[ids], Frame(scene["lon"], scene["lat"]))
        assert np.median(np.abs(cameras[frame_name(frame.number)].world_to_pixel(true_m) - boxes.centre_xy)) < 1
        xs, ys = boxes.centre_xy.astype(int).T
        reds += frame.rgb(1)[ys, xs, 0].tolist()
    assert np.median(reds) > 110  # leaves have about 50


def test_detections_are_imperfect_and_have_no_ids(film):
    true, found = (read_mot(film() / name) for name in (TRACKS, DETECTIONS))
    assert set(found.ids) == {-1}
    assert len(found.ids) == pytest.approx(len(true.ids), rel=0.2)
    assert not np.isin(found.sightings.boxes.xyxy[:, 0], true.sightings.boxes.xyxy[:, 0]).all()


def test_a_frame_shows_what_a_photo_from_there_would(film):
    orchard = Orchard(Scene(**read_record(film())["scene"] | {"fallen_fruit": 10, "slope_deg": 20, "wind_m": 0.03}))
    cameras, rng = fly_row(orchard)[2:12], np.random.default_rng(0)
    frame = render_frame(orchard, prepare(orchard, cameras, rng), cameras[0], rng, 0.4)
    photo = render(orchard, cameras[0], rng, 0.4)
    assert len(frame.seen.fruit_id) > 10
    assert frame.seen.fruit_id.tolist() == photo.seen.fruit_id.tolist()
    assert np.abs(frame.image_rgb.astype(int) - photo.image_rgb).mean() < 8


@pytest.mark.parametrize(("tail_first", "turn_deg"), [(False, 180), (True, 0)])
def test_the_way_back_is_its_own(tail_first, turn_deg):
    out = fly_row(Orchard(Scene(pattern="film", fps=10)))
    both = fly_row(Orchard(Scene(pattern="film-back", fps=10, tail_first=tail_first)))
    assert places_m(both[: len(out)]) == pytest.approx(places_m(out))
    steps_m = np.linalg.norm(np.diff(places_m(both), axis=0), axis=1)
    assert np.median(steps_m) == pytest.approx(0.1, rel=0.05)
    assert steps_m.max() < 0.13
    apart_m = np.linalg.norm(places_m(both[-len(out) :])[:, None] - places_m(out), axis=2).min(axis=1)
    assert 0.1 < apart_m.min() < apart_m.max() - 0.05 < 0.7
    assert both[-1].attitude.yaw_deg - both[0].attitude.yaw_deg == pytest.approx(turn_deg, abs=8)


def test_subtitles_are_a_consumer_drone_s_unless_asked():
    def read(**scene):
        orchard = Orchard(Scene(pattern="film", trees_per_row=2, gps_offset_m=2, **scene))
        cameras = fly_row(orchard)
        reading = parse_srt(subtitles(orchard, cameras)).at(2)
        lon, lat, _ = orchard.lon_lat_altitude(places_m(cameras))[60]
        return reading, Geod(ellps="WGS84").inv(lon, lat, *reading.lon_lat)[2], cameras[60].attitude

    plain, off_m, _ = read()
    assert (plain.attitude, plain.focal_35_mm, plain.rounding_deg) == (None, 24, 0)
    assert off_m == pytest.approx(2, abs=0.8)
    assert plain.height_m == pytest.approx(4.8, abs=1)
    angled, _, attitude = read(srt_angles=True)
    assert astuple(angled.attitude) == pytest.approx(astuple(attitude), abs=8)
    assert read(srt_decimals=4)[0].rounding_deg == pytest.approx(1e-4)


def test_the_seed_alone_decides_the_bytes_of_a_video(tmp_path):
    def backwards_and_pickled(function, items):
        return [pickle.loads(pickle.dumps(function))(item) for item in items[::-1]][::-1]

    simulate_flight(tmp_path / "a", Scene(**BRIEF))
    simulate_flight(tmp_path / "b", Scene(**BRIEF), backwards_and_pickled)
    first, second = ([path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))] for name in "ab")
    assert len(first) == 10
    assert first == second


def test_terraces_in_h265_without_gps(tmp_path):
    outcome = uavpipe.simulate_flight(tmp_path, **BRIEF | {"riser_m": 1, "codec": "h265", "omit_gps": True, "fps": 1})
    assert outcome.headline.startswith("Rendered 2 frames of 1 tree.")
    assert [path.name for path in (tmp_path / "video").iterdir()] == ["DJI_0001.MP4"]
    assert [frame.rgb(1).shape for frame in read_frames(open_video(tmp_path / VIDEO))] == [(90, 160, 3)] * 2


def test_an_endless_video_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"frames, over the limit of 20,000"):
        uavpipe.simulate_flight(tmp_path / "long", pattern="film-back", trees_per_row=30, speed_m_s=0.1)
    assert not (tmp_path / "long").exists()

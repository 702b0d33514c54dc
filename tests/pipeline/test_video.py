"""Whole commands on a small rendered video."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uavpipe
from uavpipe.detect.detector import load_detector
from uavpipe.detect.photos import detect_at
from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.folder import find_photos, read_photo
from uavpipe.flight.video.recordings import read_recordings
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.intake import default_out, take_in
from uavpipe.pipeline.keyframes import keyframe_flight
from uavpipe.pipeline.work import ThreadWork
from uavpipe.publish.video_file import Encoding, writing_video
from uavpipe.settings import DetectorSettings
from uavpipe.weights import find_model

SAMPLE = Path(__file__).parents[2] / "sample_flights/orchard"


@pytest.fixture(scope="module")
def counted(film, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    shutil.copytree(film() / "video", folder / "第一行")
    options = {"detections": film() / "detections.txt", "trees": film() / "trees.geojson", "workers": 1}
    return uavpipe.run(folder / "第一行", out=folder / "results/row", **options), options


def test_a_video_is_counted_and_its_result_says_where_each_photo_is_from(film, counted):
    census, _ = counted
    truth = pd.read_csv(film() / "truth/trees.csv")
    assert census.layers.trees.fruit_count.tolist() == pytest.approx(truth.fruit_seen.tolist(), rel=0.25)
    assert census.layers.photos.photo.str.fullmatch(r"DJI_0001\.MP4_0000\d\d\.jpg").all()
    (video,) = json.loads((census.out / "run.json").read_bytes())["videos"]
    assert (video["name"], video["frames"], video["keyframes"]) == ("DJI_0001.MP4", 15, len(census.layers.photos))
    assert f"from {video['keyframes']} video keyframes" in census.headline
    assert "data:image/webp" in (census.out / "report.html").read_text(encoding="utf-8")


def test_a_moved_video_finds_its_result_and_needs_no_worker(counted, tmp_path, monkeypatch):
    census, options = counted
    shutil.copytree(census.out, tmp_path / "results/row")
    shutil.move(census.out.parents[1] / "第一行", tmp_path / "row")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cluster, "start", lambda *_: pytest.fail("there was work to do"))
    assert default_out(tmp_path / "row").resolve() == tmp_path / "results/row"
    pd.testing.assert_frame_equal(uavpipe.run("row", **options).layers.fruit, census.layers.fruit)


def test_the_folder_of_a_video_is_not_written_to(film):
    folder = film() / "video"
    with Cluster(DetectorSettings()) as cluster, pytest.raises(InputError, match="folder of the videos"):
        take_in(folder / "DJI_0001.MP4", folder, cluster)


def test_check_judges_a_video(film):
    check = uavpipe.check_flight(film() / "video/DJI_0001.MP4", model="fast", fruit_mm=80)
    assert (check.verdict != "no", check.way) == (True, "passes")
    assert "keyframes from 2 s" in check.summary


def test_the_same_picture_as_a_photo_and_as_a_frame_gives_the_same_boxes(tmp_path):
    with Image.open(find_photos(SAMPLE / "photos")[0]) as image:
        picture = image.reduce(2)
    picture.save(tmp_path / "a.png")
    with writing_video(tmp_path / "a.mp4", picture.size, 1, Encoding(bits_per_s=50_000_000)) as add:
        add(np.asarray(picture), 0.0)
    footage = read_recordings(list_footage(tmp_path))
    (keyframe,) = keyframe_flight(footage, tmp_path, ThreadWork(Cache(tmp_path))).photos
    detector = load_detector(model := find_model("fast"), "cpu", 1)
    still, filmed = (detect_at(photo, detector, 1.0) for photo in (read_photo(tmp_path / "a.png", "a.png"), keyframe))
    for one, other in ((still, filmed), (filmed, still)):
        sure = one.above(2 * model.card.score)
        rows, _, iou = sure.overlaps(other.above(model.card.score))
        assert len(set(rows[iou > 0.9])) >= 0.97 * len(sure) > 20

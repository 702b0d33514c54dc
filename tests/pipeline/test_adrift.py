"""A filmed row, with its positions taken away or rounded."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image

import uavpipe
from uavpipe.boxes import Boxes
from uavpipe.flight.photo import Filmed, Photo
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.mapping import map_flight
from uavpipe.simulate.truth import read_truth
from uavpipe.survey.work import InProcess


@pytest.fixture(scope="module")
def flown(film):
    return film()


@pytest.fixture(scope="module")
def bare(flown, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    shutil.copytree(flown / "video", folder / "video", ignore=shutil.ignore_patterns("*.SRT"))
    options = {"detections": flown / "detections.txt", "trees": flown / "trees.geojson", "fruit_mm": 80, "workers": 1}
    return uavpipe.run(folder / "video", out=folder / "out", **options), options


def test_a_video_without_telemetry_has_one_total_and_says_why_it_has_no_map(flown, bare):
    census, _ = bare
    trees, fruit, boxes = (gpd.read_file(census.geopackage, layer=name) for name in ("trees", "fruit", "detections"))
    record = json.loads((census.out / "run.json").read_text("utf-8"))
    assert len(fruit) == pytest.approx(read_truth(flown).trees.fruit_seen.sum(), rel=0.15)
    assert len(fruit) == record["fruit_seen"] == boxes.fruit_id.nunique()
    assert census.headline.startswith(f"{len(fruit)} fruit seen")
    assert f'<p class="figure">{len(fruit)}</p>' in (census.out / "report.html").read_text("utf-8")
    assert trees.empty
    assert fruit.geometry.isna().all()
    assert fruit[["tree_id", "diameter_mm"]].isna().all(axis=None)
    assert any("no map" in note and ".SRT" in note for note in record["notes"])
    assert [flaw["kind"] for flaw in record["flaws"] if flaw["fatal"] or "tele" in flaw["kind"]] == ["no_telemetry"]


def test_rounded_positions_give_counts_for_each_tree_but_no_guess_at_the_maps_ids(flown, bare, tmp_path):
    census, options = bare
    shutil.copytree(census.out.parent, tmp_path / "copy")
    trunk = read_truth(flown).trees.iloc[0]
    cues = [f"00:00:0{n},000 --> \nGPS({trunk.lon + 1e-4 * (n > 1):.4f},{trunk.lat:.4f},16)\n\n" for n in range(4)]
    (tmp_path / "copy/video/DJI_0001.SRT").write_text("".join(cues))
    again = uavpipe.run(tmp_path / "copy/video", out=tmp_path / "copy/out", **options)
    counted = again.layers.trees.dropna(subset="fruit_count")
    counted = counted.iloc[np.argsort(counted.centroid.x.to_numpy())]  # the subtitles say that it flew east
    assert counted.fruit_count.tolist() == pytest.approx(read_truth(flown).trees.fruit_seen.tolist(), rel=0.2)
    assert not counted.tree_id.isin(read_truth(flown).trees.tree_id).any()
    assert any("rounded to 11 m" in note for note in again.notes)


@pytest.mark.parametrize("lon_lat", [None, (113.094003, 27.436005)])
def test_a_video_that_hovers_without_angles_is_counted_in_its_better_keyframe(tmp_path, lon_lat):
    Image.new("RGB", (320, 180), "green").save(path := tmp_path / "frame.jpg")
    photos = [
        Photo(f"a_{n}.jpg", path, str(n), 320, 180, lon_lat=lon_lat, filmed=Filmed("a", n, "a", n)) for n in (2, 3)
    ]
    boxes = {f"a_{n}.jpg": Boxes.of(np.arange(n)[:, None] * 30 + [0, 0, 20, 20], np.ones(n)) for n in (2, 3)}
    layers = map_flight(photos, boxes, skipped=[], classes=["fruit"], known=Known(), crs=None, work=InProcess()).layers
    assert len(layers.fruit) == 3
    assert layers.detections.fruit_id.notna().tolist() == [False, False, True, True, True]

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
from click.testing import CliRunner
from PIL import Image

import uavpipe
from uavpipe.cli import main
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.intake import default_out
from uavpipe.storage import DRAFTS, claiming

SAMPLE = Path(__file__).parents[2] / "sample_flights/orchard"
PARK = Path(__file__).parents[3] / "shared/data/flights/brighton/images"


def record(out):
    return json.loads((out / "run.json").read_bytes())


def assert_same_tables(first, second):
    assert (first / "trees.csv").read_bytes() == (second / "trees.csv").read_bytes()
    for layer in ("trees", "fruit", "photos", "footprints", "detections"):
        tables = (pyogrio.read_dataframe(out / "yield.gpkg", layer=layer) for out in (first, second))
        pd.testing.assert_frame_equal(*tables)


def tag_height(path, height_m):
    with Image.open(path) as image:
        xmp, changes = re.subn(rb'(RelativeAltitude=")[^"]*', rb"\g<1>+%.1f" % height_m, image.info["xmp"])
        assert changes == 1
        image.save(path, quality=92, exif=image.info["exif"], xmp=xmp)


def test_the_sample_with_no_flags_is_counted_quietly_within_15_percent_on_each_tree(tmp_path):
    done = subprocess.run([sys.executable, "-m", "uavpipe", "run", SAMPLE], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"on 8 trees, from 8 photos" in done.stdout
    found, truth = pd.read_csv(tmp_path / "results/orchard/trees.csv"), pd.read_csv(SAMPLE / "truth/trees.csv")
    nearest = [np.hypot(found.lon - tree.lon, found.lat - tree.lat).argmin() for tree in truth.itertuples()]
    assert sorted(nearest) == list(range(len(found)))
    assert found.fruit_count[nearest].tolist() == pytest.approx(truth.fruit_seen.tolist(), rel=0.15)


def test_a_second_run_takes_every_photo_from_the_cache(first_run, photos, out):
    uavpipe.run(photos, out=out)
    assert (record(first_run.out)["photos"]["cached"], record(out)["photos"]["cached"]) == (0, 3)
    assert record(out)["detection"]["devices"] == []
    assert_same_tables(first_run.out, out)


def test_a_result_carried_elsewhere_with_its_flight_needs_no_detection_and_no_pose_solving(tmp_path, monkeypatch):
    here, there = tmp_path / "here", tmp_path / "other machine"
    small = {"rows": 1, "trees_per_row": 1, "width_px": 640, "fruit_mm": 90, "fruit_load": 60, "seed": 5}
    uavpipe.simulate_flight(here / "flight", pattern="line", **small)
    monkeypatch.chdir(here)
    first = uavpipe.run("flight")
    assert (first.layers.photos.pose_source == "refined").any() and first.layers.trees.fruit_count.sum() > 0

    shutil.copytree(here, there, copy_function=shutil.copyfile)  # with new dates
    monkeypatch.chdir(there)
    assert default_out(Path("flight")) == Path("results/flight-2")  # while the first is there, it is another flight
    shutil.rmtree(here / "flight")
    monkeypatch.setattr(Cache, "put", lambda _, stage, *__: pytest.fail(f"{stage} was computed again"))
    assert uavpipe.run("flight").out == Path("results/flight")
    assert_same_tables(here / "results/flight", there / "results/flight")


def test_photos_of_like_or_chinese_names_stay_apart_in_the_cache_the_labels_and_the_layers(first_run, photos, out):
    names = ["油茶 园/a/第 1 张.JPEG", "油茶 园/b/第 1 张.JPEG", "油茶 园/b/第 1 张.jpg"]
    for path, name in zip(sorted(photos.rglob("*.JPG")), names, strict=True):
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        path.rename(photos / name)
    expected = dict(zip(names, first_run.layers.photos.detections, strict=True))
    assert len(set(expected.values())) == 3
    uavpipe.detect_photos(photos, out=out)
    assert [len(path.read_text().splitlines()) for path in sorted(out.glob("labels/*/*/*"))] == list(expected.values())
    uavpipe.run(photos, out=out)
    assert pyogrio.read_dataframe(out / "yield.gpkg", layer="detections").photo.value_counts().to_dict() == expected
    assert sorted(pyogrio.read_dataframe(out / "yield.gpkg", layer="footprints").photo) == names


def test_a_tree_map_from_elsewhere_stops_the_run(photos, out, tmp_path):
    (tmp_path / "trees.csv").write_text("tree_id,lon,lat\n007,10.123456,50.123456\n")
    with pytest.raises(uavpipe.InputError, match=r"trees\.csv: its nearest tree is .* km from the photos"):
        uavpipe.run(photos, out=out, trees=tmp_path / "trees.csv")


def test_a_flight_over_bare_soil_has_every_layer_with_the_usual_types(first_run, photos, tmp_path):
    (tmp_path / "labels").mkdir()
    for number, path in enumerate(photos.rglob("*.JPG")):
        with Image.open(path) as image:
            soil = Image.new("RGB", image.size, (135 + 4 * number, 110, 85))
            soil.save(path, exif=image.info["exif"], xmp=image.info["xmp"])
        (tmp_path / f"labels/{path.stem}.txt").touch()
    bare = uavpipe.run(photos, out=tmp_path / "bare", detections=tmp_path / "labels").out / "yield.gpkg"
    usual = first_run.out / "yield.gpkg"
    assert pyogrio.list_layers(bare).tolist() == pyogrio.list_layers(usual).tolist()
    for layer, rows in {"trees": 0, "fruit": 0, "detections": 0, "blocks": 0, "photos": 3, "footprints": 3}.items():
        found, expected = (pyogrio.read_info(path, layer=layer) for path in (bare, usual))
        assert (found["features"], found["crs"]) == (rows, expected["crs"])
        assert dict(zip(found["fields"], found["dtypes"], strict=True)).items() >= {
            (name, kind)
            for name, kind in zip(expected["fields"], expected["dtypes"], strict=True)
            if "count_" not in name
        }


def test_a_damaged_cache_entry_is_computed_again(first_run, photos, out):
    entry = min(out.glob("cache/detect/*"))
    entry.write_bytes(entry.read_bytes()[:100])
    uavpipe.run(photos, out=out)
    assert record(out)["photos"]["cached"] == 2
    assert_same_tables(first_run.out, out)


def test_damage_to_any_byte_of_a_cache_entry_is_noticed(tmp_path):
    cache = Cache(tmp_path)
    cache.put("stage", (1,), {"a": np.arange(3), "b": np.array(2.0)})
    assert cache.get("stage", (1,))["a"].tolist() == [0, 1, 2]
    assert cache.get("stage", (2,)) is None
    (entry,) = tmp_path.glob("stage/*")
    sound = entry.read_bytes()
    for place in range(len(sound)):
        entry.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        assert cache.get("stage", (1,)) is None


def test_a_script_with_no_guard_runs_once_and_two_workers_agree_with_one(first_run, rendered, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import logging, os, sys, uavpipe\n"
        "logging.basicConfig()\n"
        "print('started')\n"
        "before = os.environ.get('OMP_NUM_THREADS')\n"
        "uavpipe.run(sys.argv[1], out='two', workers=2)\n"
        "assert os.environ.get('OMP_NUM_THREADS') == before\n"
    )
    done = subprocess.run([sys.executable, "mine.py", rendered / "photos"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [b"started"], b"")
    assert_same_tables(first_run.out, tmp_path / "two")


KILLED_AFTER_ONE_PHOTO = """
import os, signal, sys, uavpipe
from uavpipe.pipeline.cache import Cache

def put(cache, stage, *entry, store=Cache.put):
    store(cache, stage, *entry)
    if stage == "detect":
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

Cache.put = put
uavpipe.run(sys.argv[1], out=sys.argv[2], workers=1)
"""


def test_after_the_client_is_killed_a_run_resumes_and_gives_the_same(first_run, rendered, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_ONE_PHOTO, rendered / "photos", tmp_path]).returncode
    assert not (tmp_path / "yield.gpkg").exists()
    (entry,) = tmp_path.glob("cache/detect/*.npz")
    written = entry.stat().st_mtime_ns
    uavpipe.run(rendered / "photos", out=tmp_path, workers=1)
    assert entry.stat().st_mtime_ns == written
    assert_same_tables(first_run.out, tmp_path)


def test_photos_cut_off_or_damaged_midway_give_exit_code_3_and_null(rendered, photos, out):
    _, cut, holed = sorted(photos.rglob("*.JPG"))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    data = holed.read_bytes()
    holed.write_bytes(data[: len(data) // 2] + bytes(16384) + data[len(data) // 2 + 16384 :])
    done = CliRunner().invoke(main, ["run", str(photos), "--out", str(out), "--trees", f"{rendered}/trees.geojson"])
    assert done.exit_code == 3, done.output
    assert cut.name in done.stdout and holed.name in done.stdout
    table = pyogrio.read_dataframe(out / "yield.gpkg", layer="photos")
    assert table.status.tolist() == ["ok", "skipped", "skipped"]
    assert table.detections.isna().tolist() == [False, True, True]
    assert pd.read_csv(out / "trees.csv").fruit_count.isna().tolist() == [False, True, True]

    with pytest.raises(uavpipe.InputError, match=f"no photo can be used.*{holed.name}"):
        uavpipe.run(holed, out=out)


def test_a_flight_at_40_m_gives_null_and_says_why(tmp_path):
    high = tmp_path / "high"
    uavpipe.simulate_flight(high, rows=1, trees_per_row=3, width_px=1000, height_m=38, seed=5)
    census = uavpipe.run(high / "photos", out=tmp_path / "out", trees=high / "trees.geojson")
    assert "At 40 m no fruit could be seen" in census.summary
    assert census.layers.trees.fruit_count.isna().tolist() == [True] * 3
    assert census.layers.photos.detections.isna().all() and not census.skipped


@pytest.mark.skipif(not PARK.is_dir(), reason="needs the real flight")
def test_stray_boxes_in_a_real_park_from_40_m_are_not_taken_for_close_fruit(tmp_path):
    found = uavpipe.detect_photos(PARK, out=tmp_path)
    assert "At 40 m no fruit could be seen" in found.summary
    assert found.counts["count"].isna().tolist() == [True] * 18


def test_close_trees_far_above_the_take_off_are_counted(first_run, photos, out):
    for path in photos.rglob("*.JPG"):
        tag_height(path, 40)
    census = uavpipe.run(photos, out=out)
    assert "no fruit could be seen" not in census.summary
    assert record(out)["photos"]["cached"] == 0
    expected = first_run.layers.trees.fruit_count.tolist()
    assert min(expected) > 10
    assert census.layers.trees.fruit_count.tolist() == pytest.approx(expected, rel=0.15)


def test_overviews_stay_null_when_close_ups_overrule_their_height(photos, out, tmp_path):
    for path in photos.rglob("*.JPG"):
        tag_height(path, 40)
    uavpipe.simulate_flight(tmp_path / "high", rows=1, trees_per_row=2, width_px=640, height_m=38, seed=5)
    (tmp_path / "high/photos/100MEDIA").rename(photos / "200MEDIA")
    found = uavpipe.detect_photos(photos, out=out)
    assert found.counts["count"].isna().tolist() == [False] * 3 + [True] * 2
    assert "no fruit could be seen: in 2 photos" in found.summary


def test_photos_with_no_height_and_no_plain_fruit_say_why_that_may_be(first_run, tmp_path):
    Image.new("RGB", (320, 240), (60, 110, 50)).save(tmp_path / "lawn.jpg")
    assert "No photo plainly shows fruit" in uavpipe.run(tmp_path / "lawn.jpg", out=tmp_path / "out").summary
    assert "plainly" not in first_run.summary


@pytest.mark.parametrize(("flight", "folder"), [(".", "."), (".", "100MEDIA"), ("100MEDIA/DJI_0001.JPG", "100MEDIA")])
def test_a_result_is_never_written_among_photos_which_it_would_hide(photos, flight, folder):
    before = sorted(photos.rglob("*"))
    with pytest.raises(uavpipe.InputError, match="a folder of the photos"):
        uavpipe.run(photos / flight, out=photos / folder)
    assert sorted(photos.rglob("*")) == before


@pytest.mark.parametrize("command", [uavpipe.run, uavpipe.detect_photos])
def test_one_command_at_a_time_writes_a_folder_and_clears_the_drafts_of_a_killed_one(photos, out, command):
    with claiming(out), pytest.raises(uavpipe.InputError, match="another uavpipe is writing there"):
        command(photos, out=out)
    (out / f"{DRAFTS}0/labels").mkdir(parents=True)
    command(photos, out=out)
    assert not list(out.glob(f"{DRAFTS}*"))


def test_detections_replace_the_model_and_a_missing_file_is_null(rendered, tmp_path):
    labels = shutil.copytree(rendered / "truth/labels", tmp_path / "labels")
    (labels / "100MEDIA/DJI_0002.txt").unlink()
    census = uavpipe.run(rendered / "photos", out=tmp_path / "out", detections=labels, trees=rendered / "trees.geojson")
    counts, seen = census.layers.trees.fruit_count, pd.read_csv(rendered / "truth/trees.csv").fruit_seen
    assert "trained on" not in census.summary
    assert counts.isna().tolist() == [False, True, False]
    assert counts[[0, 2]].tolist() == pytest.approx(seen[[0, 2]].tolist(), rel=0.1)


def test_the_default_result_folder_is_outside_the_flight_and_its_own(tmp_path, monkeypatch):
    first, second = tmp_path / "may/DCIM", tmp_path / "june/DCIM"
    (first / "100MEDIA").mkdir(parents=True)
    second.mkdir(parents=True)
    monkeypatch.chdir(first / "100MEDIA")
    assert default_out(Path("..")) == tmp_path / "may/results/DCIM"
    monkeypatch.chdir(tmp_path)
    assert default_out(first) == Path("results/DCIM")
    Path("results/DCIM").mkdir(parents=True)
    Path("results/DCIM/run.json").write_text(json.dumps({"flight": str(first)}))
    assert (default_out(first), default_out(second)) == (Path("results/DCIM"), Path("results/DCIM-2"))

"""Which flights a batch counts, when, and with what settings."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from click.testing import CliRunner

import uavpipe
from tests.flight.video.films import pan, write
from uavpipe.cli import main
from uavpipe.flight.video.reading import open_video
from uavpipe.pipeline.batch import counter, running
from uavpipe.pipeline.batch.contents import read_contents
from uavpipe.pipeline.batch.counting import check_whole
from uavpipe.pipeline.batch.inbox import Entry, read_inbox
from uavpipe.pipeline.batch.options import read_order
from uavpipe.pipeline.batch.state import STATES, State
from uavpipe.pipeline.batch.succession import is_anothers
from uavpipe.settings import settle
from uavpipe.settings.batch import BatchSettings


def order_of(flight, **options):
    out = flight.parent.parent / "out"
    return read_order(Entry(flight, out / flight.name), settle(BatchSettings, None, {"out": out} | options))


def snapshot(folder):
    return {path: path.stat().st_ctime_ns for path in (folder, *folder.rglob("*"))}


def test_each_flight_is_counted_once_and_again_when_it_changes(farm, monkeypatch):
    names = ["config", "deleted", "gained", "lost", "noted", "table"]
    for name in names:
        farm.add(name, **{"b.JPG": "another", "Harvest.CSV": "1"})
    before = snapshot(farm.inbox)
    assert farm.batch().counted == names
    assert snapshot(farm.inbox) == before
    assert len({call["pid"] for call in farm.calls}) == 1

    with monkeypatch.context() as patch:
        patch.setattr(counter, "COMMAND", None)  # no process may start
        index = (farm.out / "index.html").stat().st_mtime_ns
        assert farm.batch(workers=2).summary.startswith("6 flights: 6 up to date.")
        assert (farm.out / "index.html").stat().st_mtime_ns == index

    for name, file in (("config", "uavpipe.yaml"), ("gained", "c.JPG"), ("noted", "a.txt"), ("table", "Harvest.CSV")):
        (farm.inbox / name / file).write_text("score: 0.5")
    (farm.inbox / "lost/b.JPG").unlink()
    shutil.rmtree(farm.out / "deleted")
    assert farm.batch().counted == ["config", "deleted", "gained", "lost", "table"]
    assert [row["fruit_count"] for row in farm.table.values()] == ["20", "20", "30", "10", "20", "20"]

    moved = shutil.copytree(farm.inbox, farm.inbox.with_name("moved"))
    shutil.rmtree(farm.inbox)
    farm.inbox = moved
    assert farm.batch().counted == []
    assert set(farm.statuses.values()) == {"done"}


def test_results_outlive_their_flights_and_the_state(farm):
    farm.add("DCIM"), farm.add("old")
    farm.batch()
    shutil.rmtree(farm.inbox / "old")
    farm.add("DCIM", **{"a.JPG": "other", "b.JPG": "photo"})  # of one size, as raw photos are
    assert farm.batch().counted == ["DCIM"]
    expected = {"DCIM": "20", "DCIM.earlier-1": "10", "old": "10"}
    assert {name: row["fruit_count"] for name, row in farm.table.items()} == expected

    for path in (farm.out / STATES).iterdir():
        path.write_bytes(b'{"format_version": 1, "name": \xff')
    (farm.inbox / "DCIM/a.JPG").write_text("replaced")
    assert farm.batch().counted == ["DCIM"]
    assert {name: row["fruit_count"] for name, row in farm.table.items()} == expected
    assert farm.statuses["old"] == "archived"

    (farm.out / STATES / "x.json").write_text('{"format_version": 2}')
    with pytest.raises(uavpipe.InputError, match="newer uavpipe"):
        farm.batch()


def test_what_is_a_flight_and_what_it_is_called(farm):
    for name in ("north", "index.html", ".Trash", "$RECYCLE.BIN", "results"):
        farm.add(name)
    farm.add("earlier", **{"run.json": '{"written_by": "uavpipe"}'})
    for name in ("North.MP4", "North.SRT", "a.jpg", "b.jpg", "card.zip", "north.zip", "cut.tif", "notes.txt"):
        (farm.inbox / name).write_text("x")
    grid = {"crs": "EPSG:32649", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 3e6)}
    for name, bands in (("ortho.tif", 3), ("dsm.tif", 1)):
        with rasterio.open(farm.inbox / name, "w", "GTiff", 4, 4, bands, dtype="uint8", **grid) as raster:
            raster.write(np.ones((bands, 4, 4), "uint8"))
    found = read_inbox(farm.inbox, farm.inbox / "results", {})
    names = {"north": "north", "North.MP4": "North-2", "index.html": "index.html-2", "ortho.tif": "ortho"}
    assert {entry.source.name: entry.name for entry in found.flights} == names
    assert set(found.strays) == {"a.jpg and 1 more", "card.zip", "cut.tif"}

    first = {"North": State(name="North", source=str(farm.inbox / "North.MP4"))}
    found = read_inbox(farm.inbox, farm.inbox / "results", first)
    assert {entry.source.name: entry.name for entry in found.flights} == names | {
        "North.MP4": "North",
        "north": "north-2",
    }


def test_what_is_already_in_the_out_folder_is_not_written_over(farm):
    for name in ("North", "north", "farm", "notes"):
        farm.add(name)
    for name, command in (("north", "run"), ("farm", "merge")):
        (farm.out / name).mkdir(parents=True)
        (farm.out / name / "run.json").write_text(json.dumps({"command": command}))
    (farm.out / "notes").write_text("a file")
    names = {entry.source.name: entry.name for entry in read_inbox(farm.inbox, farm.out, {}).flights}
    assert names == {"north": "north", "North": "North-2", "farm": "farm-2", "notes": "notes-2"}


def test_an_edited_table_is_kept(farm):
    farm.batch()
    edited = (table := farm.out / "flights.csv").read_bytes() + b"my own row"
    table.write_bytes(edited)
    farm.add("north")
    farm.batch()
    assert [path.read_bytes() for path in farm.out.glob("flights.earlier-*")] == [edited]
    assert farm.statuses == {"north": "done"}


def test_a_flight_follows_the_one_that_it_takes_its_ids_from(farm):
    for name, earlier in (("april", "march/yield.gpkg"), ("march", "winter")):
        farm.add(name, **{"uavpipe.yaml": f"earlier: ../../out/{earlier}"})
    farm.add("winter")
    assert farm.batch().counted == ["winter", "march", "april"]


def test_a_loose_part_of_a_recording_is_refused_and_a_video_is_known_again(farm):
    for name, start in (("DJI_9.MP4", 0), ("DJI_10.MP4", 12), ("DJI_11.MP4", 200)):
        write(farm.inbox / name, pan(12, start))
    for name, other in (("DJI_9.MP4", "DJI_10.MP4"), ("DJI_10.MP4", "DJI_9.MP4")):
        with pytest.raises(uavpipe.InputError, match=f"one recording with {other}; put"):
            check_whole(farm.inbox / name)
    check_whole(whole := farm.inbox / "DJI_11.MP4")

    farm.out.mkdir()
    record = {"videos": [{"name": whole.name, "digest": open_video(whole).digest}]}
    (farm.out / "run.json").write_text(json.dumps(record))
    assert not is_anothers(farm.out, read_contents(whole))
    assert is_anothers(farm.out, read_contents((farm.inbox / "DJI_9.MP4").replace(whole)))


def test_results_may_lie_in_the_inbox_but_not_in_a_flight(farm):
    (farm.inbox / "new").mkdir()
    farm.out = farm.inbox / "results"
    assert not farm.batch().skipped and not farm.batch().skipped
    assert farm.statuses == {"new": "empty"}
    flight = farm.add("north")
    before = snapshot(farm.inbox)
    for out in (farm.inbox, flight, flight / "results"):
        with pytest.raises(uavpipe.InputError, match="never written to"):
            farm.batch(out=out)
    assert snapshot(farm.inbox) == before
    with pytest.raises(uavpipe.InputError, match=r"--trees .*no such file"):
        farm.batch(trees="absent.gpkg")


@pytest.mark.parametrize(
    ("name", "data", "waits"),
    [
        ("101MEDIA/.DJI_0002.JPG.a8Bc3Z", b"half", True),
        ("DJI_0002.MP4.crdownload", b"half", True),
        ("DJI_0002.JPG", b"start" + bytes(1 << 20), True),
        ("padded.JPG", b"x" * (1 << 20) + bytes(32768), False),
        ("black.tif", b"start" + bytes(1 << 20), False),
        ("._a.JPG", b"fork", False),
        (".trees.csv.swp", b"editor", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_signs_of_an_unfinished_copy(farm, name, data, waits):
    path = farm.add("north") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (1e9, 1e9))
    contents = read_contents(farm.inbox / "north")
    assert (contents.unfinished(3600), contents.unfinished(-1)) == (name if waits else None, None)


def test_a_copy_is_waited_for(farm, monkeypatch):
    """Time passes only when the batch sleeps, and the copies go on meanwhile."""
    clock, arrivals = [0.0], iter(range(100))
    farm.add("endless"), farm.add("grows", "grow"), farm.add("stalled", **{"b.JPG.part": "half"})
    os.utime(farm.add("whole") / "a.JPG", (1e9, 1e9))

    class Time:
        time, monotonic = running.time.time, lambda: clock[0]

        def sleep(seconds):
            clock[0] += seconds
            (farm.inbox / f"endless/{next(arrivals)}.JPG").write_text("photo")

    for module in ("running", "turns"):
        monkeypatch.setattr(f"uavpipe.pipeline.batch.{module}.time", Time)
    result = farm.batch(quiet_s=1000)
    assert sorted(farm.counted) == ["grows", "grows", "whole"] and clock[0] > 1000
    assert farm.statuses == {"endless": "waiting", "grows": "done", "stalled": "waiting", "whole": "done"}
    assert farm.table["grows"]["fruit_count"] == "20"
    assert "b.JPG.part" in farm.table["stalled"]["reason"]
    assert [each.name for each in result.skipped] == ["endless", "stalled"]


def test_the_log_and_the_summary_agree_on_loose_photos(farm, capsys):
    (farm.inbox / "a.JPG").write_text("photo")
    assert farm.batch().headline == "1 flight: 1 failed."
    log = capsys.readouterr().err
    assert "1 flight in the inbox, 0 to look at" in log and "a.JPG: 1 photo in no folder" in log


def test_edits_are_kept_of_a_table_that_was_open_during_a_batch(farm, monkeypatch):
    def refuse(path, _):
        raise PermissionError(13, "in use by another process", str(path))

    farm.batch()
    (farm.inbox / "new").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr("uavpipe.publish.index.document.write_csv", refuse)
        assert [each.name for each in farm.batch().skipped] == ["index.html"]
    edited = (farm.out / "flights.csv").read_bytes() + b"my own note"
    (farm.out / "flights.csv").write_bytes(edited)
    farm.batch()
    assert (farm.out / "flights.earlier-1.csv").read_bytes() == edited and farm.statuses == {"new": "empty"}


def test_a_flight_carries_its_own_files(farm):
    files = {"Config.YAML.txt": "Fruit-px: 20\nharvest: 2026.csv", "TREES.shp": "", "TREES.dbf": "", "harvest.csv": ""}
    flight = farm.add("north", **files)
    order = order_of(flight, scale=0.5, fruit_mm=40, trees=farm.inbox / "farm.gpkg")
    settings = order.settings
    assert (settings.fruit_px, settings.scale, settings.fruit_mm) == (20, None, 40)
    assert (settings.trees, settings.harvest) == (flight / "TREES.shp", flight / "2026.csv")
    (flight / "TREES.dbf").write_text("other ids")
    assert order_of(flight, scale=0.5, fruit_mm=40).signature != order.signature

    saved = farm.out / "north/yield.gpkg"  # each count rewrites it, which must not call for another
    saved.parent.mkdir(parents=True)
    before = order_of(flight, blocks=saved).signature
    saved.touch()
    assert order_of(flight, blocks=saved).signature == before

    (flight / "trees.kml").touch()
    assert "TREES.shp, trees.kml could each be" in order_of(flight).refusal

    for name in ("south.mp4", "South.Trees.csv", "trees.csv"):
        (farm.inbox / name).touch()
    assert order_of(farm.inbox / "south.mp4").settings.trees == farm.inbox / "South.Trees.csv"


@pytest.mark.parametrize(
    "line", ["On-Done: touch x", "--scheduler: tcp://127.0.0.1:1", "OUT: elsewhere", "<<: {out: x}", "workers: 200"]
)
def test_a_flights_config_commands_nothing(farm, line):
    order = order_of(farm.add("north", **{"uavpipe.yaml": line}))
    assert order.settings is None
    assert "uavpipe.yaml: a flight cannot set" in order.refusal


def test_names_stay_text_in_the_index_the_log_and_the_command(farm, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = os.fsdecode(b"caf\xe9\n\x1b[31m")
    farm.add("=1+1"), farm.add("<script>北 #1"), farm.add("$(touch x)", "bad"), farm.add(odd, "skip")
    farm.out.mkdir()
    (farm.out / "index.html").write_text("the user's own")
    (tmp_path / "batch.yaml").write_text("""on_done: 'echo "$UAVPIPE_COUNTED $UAVPIPE_SUMMARY" > told.xml'""")
    result = farm.batch(log="json", config=tmp_path / "batch.yaml")
    events = [json.loads(line) for line in [*capsys.readouterr().err.splitlines(), result.summary]]
    assert {event["flight"] for event in events if event["event"] == "done"} == {"=1+1", "<script>北 #1", odd}
    assert farm.statuses["'=1+1"] == "done"
    page = (farm.out / "index.html").read_text()
    assert '<a href="./%3Cscript%3E%E5%8C%97%20%231/report.html">&lt;script&gt;北 #1</a>' in page
    assert "a.JPG: no good" in page and str(tmp_path) not in page
    assert (farm.out / "index.earlier-1.html").read_text() == "the user's own"
    told = (tmp_path / "told.xml").read_text()
    assert told.startswith("3 4 flights") and "$(touch x)" in told and not (tmp_path / "x").exists()

    words = ["batch", str(farm.inbox), "--out", "out", "--quiet-s", "0", "--retry", "--on-done", "exit 7"]
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 3 and "--on-done: it ended with code 7" in done.stdout
    assert "chatter" in done.stderr and "\x1b" not in done.stderr
    assert all(line[:4].isdecimal() for line in done.stderr.splitlines())


def test_two_real_flights_share_a_cluster_though_their_models_differ(rendered, tmp_path, capsys):
    photos = sorted((rendered / "photos").rglob("*.JPG"))
    for name, photo in (("a", photos[0]), ("b", photos[1]), ("c", None)):
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "1.JPG").write_bytes(photo.read_bytes() if photo else b"no photo")
    (tmp_path / "in/b/uavpipe.yaml").write_text("model: fast")
    shutil.copy(rendered / "trees.geojson", tmp_path / "in/b")
    result = uavpipe.batch(tmp_path / "in", out=tmp_path / "out", quiet_s=0, workers=1, scale=0.25)
    assert [(row.name, row.status) for row in result.flights] == [("a", "done"), ("b", "done"), ("c", "failed")]
    a, b = (json.loads((tmp_path / "out" / name / "run.json").read_text()) for name in "ab")
    assert a["model"]["sha256"] != b["model"]["sha256"]
    trees = pd.read_csv(tmp_path / "out/b/trees.csv")
    assert (result.flights[1].figures.trees, result.flights[1].figures.fruit_count) == (3, trees.fruit_count.sum())
    assert [is_anothers(tmp_path / "out/a", read_contents(tmp_path / "in" / name)) for name in "ab"] == [False, True]
    assert " output " not in capsys.readouterr().err

import csv
import errno
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pyogrio
import pytest

from uavpipe.errors import InputError
from uavpipe.publish import geopackage
from uavpipe.publish.result import write_record, write_result
from uavpipe.publish.schema import SCHEMA
from uavpipe.publish.tables import write_csv
from uavpipe.survey.inventory import read_trees

FILES = ["run.json", "trees.csv", "yield.gpkg"]
FORMAT_1 = Path(__file__).parent / "format-1"


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def execute(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def out(layers, tmp_path):
    write_result(tmp_path / "out", layers, {"flight": "油茶"})
    return tmp_path / "out"


def test_csv_keeps_text_integers_and_blanks(tmp_path):
    texts = ["=1+1", "@A1", " +1", "'-x", "it's", '油茶,"a"\nb', None]
    write_csv(tmp_path / "a.csv", pd.DataFrame({"=id": texts, "n": [1, 2, 3, 4, 5, 6, None], "x": -1.5}))
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf'=id,n,x\r\n'=1+1,1,-1.5\r\n")
    rows = csv_rows(tmp_path / "a.csv")
    assert [row["'=id"] for row in rows] == ["'=1+1", "'@A1", "' +1", "''-x", "it's", '油茶,"a"\nb', ""]
    assert rows[-1]["n"] == ""


def test_the_record_and_tree_table(out):
    record = json.loads((out / "run.json").read_bytes())
    assert (record["flight"], record["format_version"]) == ("油茶", 1)
    rows = csv_rows(out / "trees.csv")
    assert list(rows[0]) == [*SCHEMA["trees"].fields, "count_果", "count_Ripe", "count_ripe_2", "lon", "lat"]
    assert [row["fruit_count"] for row in rows] == ["2", "0", ""]


@pytest.mark.parametrize("name", ["trees.csv", "yield.gpkg"])
def test_a_result_is_a_tree_map(out, layers, name):
    trees = read_trees(out / name)
    assert trees.tree_id.tolist() == ["007", "=1+1", "油茶-3"]
    assert trees.block.fillna("none").tolist() == ["东坡", "none", "B"]
    assert trees.height_m.fillna(-1).tolist() == [2.5, -1, 3]
    assert trees.to_crs(layers.trees.crs).centroid.distance(layers.trees.centroid, align=False).max() < 0.002


def test_an_empty_result_has_a_header(no_layers, tmp_path):
    published = write_result(tmp_path, no_layers, {})
    assert published.trees_csv.read_text(encoding="utf-8-sig").strip().split(",")[-3:] == [
        "setup",
        "lon",
        "lat",
    ]


def test_an_untouched_result_is_replaced_even_after_viewing(out, layers):
    execute(out / "yield.gpkg", "PRAGMA journal_mode=WAL")
    execute(out / "yield.gpkg", "PRAGMA journal_mode=DELETE")
    (out / "yield.gpkg-wal").touch()
    (out / "yield.gpkg-shm").write_bytes(bytes(32))
    assert write_record(out, {"command": "detect"}) == ()
    assert write_result(out, layers, {}).notes == ()
    assert list(contents(out)) == FILES
    assert execute(out / "yield.gpkg", "SELECT count(*) FROM trees") == [(3,)]


def test_a_result_that_qgis_has_open_is_replaced_and_not_added_to(out, layers):
    with closing(sqlite3.connect(out / "yield.gpkg", isolation_level=None)) as viewer:
        viewer.execute("PRAGMA journal_mode=WAL")
        assert viewer.execute("SELECT count(*) FROM trees").fetchall() == [(3,)] and (out / "yield.gpkg-wal").exists()
        assert write_result(out, replace(layers, trees=layers.trees[:2]), {}).notes == ()
        assert list(contents(out)) == FILES
    assert execute(out / "yield.gpkg", "SELECT count(*) FROM trees") == [(2,)]


def test_no_database_is_opened_on_a_network_share(out, layers, monkeypatch):
    """SQLite's locks fail there."""
    openers = Mock(wraps=sqlite3.connect), Mock(wraps=pyogrio.write_dataframe)
    monkeypatch.setattr(sqlite3, "connect", openers[0])
    monkeypatch.setattr(pyogrio, "write_dataframe", openers[1])
    for source in (None, out / "yield.gpkg"):
        write_result(out, layers, {}, source=source)
    for place, opener in enumerate(openers):
        assert opener.called and not any(str(out) in str(call.args[place]) for call in opener.call_args_list)


def test_edited_files_are_kept_each_time(out, layers):
    for number in (1, 2):
        pyogrio.write_dataframe(layers.footprints, out / "yield.gpkg", layer="mine")
        with (out / "trees.csv").open("a") as file:
            file.write(f"note {number}")
        edited = contents(out)
        notes = write_result(out, layers, {}).notes
        assert [note.split()[-1] for note in notes] == [f"trees.kept-{number}.csv", f"yield.kept-{number}.gpkg"]
        assert contents(out)[f"yield.kept-{number}.gpkg"] == edited["yield.gpkg"]
    assert contents(out)["trees.kept-1.csv"].endswith(b"note 1")
    assert "mine" not in pyogrio.list_layers(out / "yield.gpkg")


def test_files_that_a_result_no_longer_has_go_unless_edited_or_kept(out, layers, tmp_path):
    names = ["a.tif", "b.tif", "c.tif"]
    write_result(out, layers, {}, add_files=lambda drafts: [(drafts / name).write_text("made") for name in names])
    (out / "a.tif.aux.xml").write_text("statistics")
    (out / "b.tif").write_text("edited")
    write_result(out, layers, {}, keep=["c.tif"])
    assert list(contents(out)) == ["b.kept-1.tif", "c.tif", *FILES]
    record = json.loads((out / "run.json").read_bytes())
    record["fingerprints"]["../other.tif"] = record["fingerprints"]["c.tif"]
    (out / "run.json").write_text(json.dumps(record))
    (tmp_path / "other.tif").write_text("made")
    write_result(out, layers, {})
    assert list(contents(out)) == ["b.kept-1.tif", *FILES] and (tmp_path / "other.tif").exists()


def test_edits_still_in_the_wal_are_kept(out, layers, tmp_path):
    crashed = tmp_path / "crashed"
    with closing(sqlite3.connect(out / "yield.gpkg", isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        editor.execute("UPDATE detections SET class = 'mine'")
        shutil.copytree(out, crashed)
    assert len(write_result(crashed, layers, {}).notes) == 1
    assert execute(crashed / "yield.kept-1.gpkg", "SELECT DISTINCT class FROM detections") == [("mine",)]
    assert execute(crashed / "yield.gpkg", "SELECT DISTINCT class FROM detections") == [(None,)]


@pytest.mark.parametrize("text", [b"mine", b"[1]", b'{"format_version": 1}', b"\xff"])
def test_strangers_files_are_kept(layers, tmp_path, text):
    for name in FILES:
        (tmp_path / name).write_bytes(text)
    assert len(write_result(tmp_path, layers, {}).notes) == 3
    assert [path.read_bytes() for path in tmp_path.glob("*.kept-1.*")] == [text] * 3


@pytest.mark.parametrize("name", FILES)
def test_a_file_held_open_changes_nothing(out, no_layers, monkeypatch, name):
    execute(out / "yield.gpkg", "DELETE FROM detections")
    before, rename = contents(out), Path.replace

    def as_on_windows(old, new):
        if out / name in (old, new):
            raise PermissionError(errno.EACCES, "in use by another process")
        return rename(old, new)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match=f"{name}: .*close it in QGIS or Excel"):
        write_result(out, no_layers, {})
    assert contents(out) == before


def test_a_full_disk_changes_nothing(out, no_layers, monkeypatch):
    def fill(source, target):
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(out)
    monkeypatch.setattr(geopackage.shutil, "copyfile", fill)
    with pytest.raises(InputError, match="No space left"):
        write_result(out, no_layers, {})
    assert contents(out) == before


@pytest.mark.parametrize("share", [0.01, 0.3, 0.8, 0.99])
def test_running_out_of_room_inside_gdal_changes_nothing(layers, tmp_path, share):
    """At 0.8 the rows fit and their spatial index does not."""
    resource = pytest.importorskip("resource")
    out, layers = tmp_path, replace(layers, trees=layers.trees.iloc[[0] * 3000])
    limit_bytes = int(share * write_result(out, layers, {}).geopackage.stat().st_size)
    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written"):
            write_result(out, layers, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(out) == before


def test_out_is_a_file(layers, tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="--out"):
        write_result(tmp_path / "out", layers, {})


def test_a_format_1_result_still_opens_and_is_known_as_untouched(layers, tmp_path):
    """The folder was written by release 0.1.0. Never write it again."""
    out = shutil.copytree(FORMAT_1, tmp_path / "old")
    for name in ("yield.gpkg", "trees.csv"):
        assert read_trees(out / name).tree_id.tolist() == ["007", "=1+1", "油茶-3"]
    assert write_result(out, layers, {}).notes == ()

"""Flights that fail, machines that fail, and batches that are stopped or run side by side."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest
from filelock import Timeout

import uavpipe
from uavpipe.errors import WorkerError
from uavpipe.pipeline.batch import turns
from uavpipe.pipeline.batch.counting import blame
from uavpipe.pipeline.batch.state import Store


def test_a_failure_stops_no_other_flight_and_its_tries_end(farm, monkeypatch):
    monkeypatch.setattr(turns, "TRIES", 2)
    farm.add("bad", "bad"), farm.add("die", "die"), farm.add("good")
    assert farm.batch().counted == ["good"]
    assert "no good; mend it. It is tried again when it changes" in farm.table["bad"]["reason"]
    assert "signal 9" in farm.table["die"]["reason"]
    farm.batch()
    assert [each.name for each in farm.batch().skipped] == ["bad", "die"]
    assert farm.counted == ["bad", "die", "good", "die"]

    for name in ("bad", "die"):
        (farm.inbox / name / "act.txt").unlink()
    (farm.inbox / "bad/a.JPG").chmod(0o644)
    assert farm.batch().counted == ["bad"]
    assert farm.batch(retry=True).counted == ["die"]


def test_a_flight_that_hangs_is_stopped_and_a_bug_is_reported(farm, capsys):
    farm.add("hang", "hang")
    farm.batch(flight_hours=1e-5)
    assert "--flight-hours" in farm.table["hang"]["reason"]
    farm.add("hang", "bug")
    farm.batch()
    assert "ZeroDivisionError" in farm.table["hang"]["reason"]
    assert "Traceback" in capsys.readouterr().err


def test_faults_of_the_machine_use_up_no_try(farm, monkeypatch):
    monkeypatch.setattr(turns, "TRIES", 1)
    farm.add("a", "cluster"), farm.add("b", "full")
    with pytest.raises(uavpipe.InputError, match="scheduler has gone"):
        farm.batch(scheduler="tcp://127.0.0.1:1")  # the stand-in does not connect
    assert farm.statuses == {"a": "waiting", "b": "waiting"}
    assert all("scheduler has gone" in row["reason"] for row in farm.table.values())
    (farm.inbox / "a/act.txt").unlink()
    with pytest.raises(WorkerError, match="cannot be written"):
        farm.batch()
    (farm.inbox / "b/act.txt").unlink()
    assert not farm.batch().skipped
    assert farm.counted == ["a", "b", "a", "b"]


def test_a_changed_flight_that_a_stopped_batch_did_not_reach_is_not_shown_as_up_to_date(farm):
    farm.add("b"), farm.add("c")
    farm.batch()
    farm.add("a", "cluster"), farm.add("b", **{"b.JPG": "another"})
    with pytest.raises(uavpipe.InputError):
        farm.batch(scheduler="tcp://127.0.0.1:1")  # the stand-in does not connect
    assert farm.statuses == {"a": "waiting", "b": "waiting", "c": "done"}


def test_a_useless_harvest_table_costs_neither_the_counts_nor_earlier_totals(farm):
    farm.add("a", "table", **{"harvest.csv": "1"})
    assert "without its harvest table: harvest.csv has too few" in farm.batch().skipped[0].reason
    assert (farm.table["a"]["status"], farm.table["a"]["fruit_count"]) == ("done", "10")
    (farm.out / "a/run.json").write_text('{"calibration": {"yield_kg": {"value": 5}}}')
    farm.add("a", **{"harvest.csv": "spoilt"})
    farm.batch()
    assert (farm.table["a"]["status"], farm.table["a"]["yield_kg"]) == ("failed", "5")


def test_whose_fault_an_error_is(tmp_path):
    def caused(message, cause):
        error = uavpipe.InputError(message)
        error.__context__ = cause
        return blame(error, tmp_path / "north")

    denied = PermissionError(errno.EACCES, "denied")
    assert caused(f"{tmp_path}/north/yield.gpkg: open in another program", denied) == "machine"
    assert caused(f"{tmp_path}/north: another uavpipe is writing there", Timeout("lock")) == "machine"
    assert caused(f"{tmp_path}/north-flight/trees.csv: cannot be read", denied) == "input"


def test_two_batches_share_the_flights_and_a_killed_one_blocks_nothing(farm):
    farm.add("a", "hang"), farm.add("b")
    with farm.start() as other:
        try:
            result = farm.batch()
            assert result.headline == "2 flights: 1 counted now, 1 with another batch."
            assert farm.statuses == {"a": "counting", "b": "done"}
        finally:
            counting = psutil.Process(farm.calls[0]["pid"])
            other.kill()
    while counting.is_running() and counting.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.02)
    (farm.inbox / "a/act.txt").unlink()
    farm.add("c")
    assert farm.batch().counted == ["c", "a"]
    assert farm.counted == ["a", "b", "c", "a"]


def test_neither_a_stop_nor_any_number_of_kills_costs_a_try(farm, capsys):
    farm.add("a", "hang")
    with farm.start() as process:
        process.terminate()
    store = Store(farm.out)
    assert process.returncode == 1 and not psutil.pid_exists(farm.calls[0]["pid"])
    assert (store.get("a").tries_left, store.marker("a").exists()) == (turns.TRIES, False)

    store.put(store.get("a").but(tries_left=1))
    store.marker("a").touch()  # as a kill leaves it
    (farm.inbox / "a/act.txt").unlink()
    assert farm.batch().counted == ["a"]
    assert "batch was killed" in capsys.readouterr().err


@pytest.mark.parametrize("cause", ["no such folder", "no longer mounted"])
def test_an_inbox_that_is_away_is_told_in_the_index_and_to_the_command(farm, tmp_path, monkeypatch, cause):
    farm.add("north")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda place: place == farm.inbox.resolve())
        farm.batch()
    farm.inbox.rename(tmp_path / "away")
    if "mounted" in cause:
        farm.inbox.mkdir()
    with pytest.raises(uavpipe.InputError, match=cause):
        farm.batch(on_done=f'echo "$UAVPIPE_STATUS $UAVPIPE_SUMMARY" > "{tmp_path}/told"')
    told, page = (tmp_path / "told").read_text(), farm.out / "index.html"
    assert told.startswith("stopped") and cause in told
    assert cause in page.read_text() and str(tmp_path) not in page.read_text()
    shutil.copytree(tmp_path / "away", farm.inbox, dirs_exist_ok=True)
    assert farm.batch().headline == "1 flight: 1 up to date." and cause not in page.read_text()


def test_a_flight_whose_link_breaks_has_failed_and_keeps_its_figures(farm, tmp_path):
    (farm.inbox / "north").symlink_to(farm.add("north").rename(tmp_path / "disk"))
    farm.batch()
    (tmp_path / "disk").rename(tmp_path / "away")
    [row] = farm.batch().flights
    assert (row.status, row.figures.fruit_count) == ("failed", 10) and "leads nowhere" in row.reason


def test_retry_takes_flights_that_lack_photos_and_their_notes_are_logged(farm, capsys):
    farm.add("north", "skip"), farm.add("south")
    farm.batch()
    assert "note     north: An edited file is kept." in capsys.readouterr().err
    assert (farm.batch().counted, farm.batch(retry=True).counted) == ([], ["north"])


@pytest.mark.skipif(sys.platform == "win32", reason="a shell closes the streams")
def test_the_program_needs_no_standard_stream(farm):
    line = '"$0" -m uavpipe batch "$1" --out "$2" <&- >&- 2>&-'
    assert subprocess.run(["sh", "-c", line, sys.executable, farm.inbox, farm.out]).returncode == 0
    assert farm.table == {}


def test_a_state_of_format_1_is_read(tmp_path):
    store = Store(tmp_path)
    store.folder.mkdir()
    stored = {"format_version": 1, "name": "north", "source": "/in/north", "status": "failed", "reason": "why"}
    store.marker("north").with_suffix(".json").write_text(json.dumps(stored | {"tries_left": 2}))
    assert store.all()["north"].model_dump().items() >= (stored | {"tries_left": 2}).items()

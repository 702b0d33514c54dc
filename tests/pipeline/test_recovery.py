"""Kills at every rename, stale entries, a full disk, and workers that die or hang."""

import errno
import os
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import psutil
import pytest

import uavpipe
from tests.pipeline.orchards import layers_of, orchard
from uavpipe.errors import CrashError, InputError
from uavpipe.flight import pixels
from uavpipe.pipeline import cache, stalls, work
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import CRASHED, dispatch
from uavpipe.publish.exports import write_exports
from uavpipe.publish.ledger_file import read_ledger
from uavpipe.publish.result import result_folder, write_files, write_result
from uavpipe.settings import DetectorSettings
from uavpipe.storage import LOCK, claiming, model_cache, replacing


def contents(out):
    return {
        path.name: path.is_file() and path.read_bytes() for path in out.iterdir() if path.name not in (LOCK, "cache")
    }


@contextmanager
def killed_at_every_step(out):
    """Yields a list that gets a copy of `out` as a kill would leave it, before each rename or deletion in there."""
    copies, numbers = [], count()

    def watched(step):
        def call(path, *arguments, **options):
            if "dir_fd" in options or Path(path).is_relative_to(out):
                copy = out.with_name(f"{out.name}-{next(numbers)}")
                copies.append(shutil.copytree(out, copy, ignore=shutil.ignore_patterns("cache")))
            return step(path, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        yield copies


def publish(out, text, names=("a.csv", "b.gpkg", "tree_ids.json")):
    with claiming(out):
        return write_files(out, {"text": text}, lambda drafts: [(drafts / n).write_text(text * 200) for n in names])


def test_a_kill_at_any_step_even_of_the_recovery_loses_no_edit_and_leaves_no_litter(tmp_path):
    publish(out := tmp_path / "out", "old", ["a.csv", "b.gpkg", "outdated.tif", "tree_ids.json"])
    (out / "b.gpkg-wal").write_text("saved edits")
    with killed_at_every_step(out) as copies:
        publish(out, "new")
    assert {"b.kept-1.gpkg", "b.kept-1.gpkg-wal"} < contents(out).keys() and len(contents(out)) == 6
    with killed_at_every_step(first := next(copy for copy in copies if (copy / ".uavpipe-ready").exists())) as more:
        publish(first, "new")
    for copy in copies + more:
        assert len({path.read_text() for path in copy.glob("[aot]*.*")}) <= 1
        publish(copy, "new")
        assert contents(copy) == contents(out)


def test_what_is_edited_after_a_kill_is_kept_too(tmp_path):
    publish(out := tmp_path / "out", "old")
    with killed_at_every_step(out) as copies:
        publish(out, "new")
    for copy in copies:
        (copy / "a.csv").write_text("mine")
        publish(copy, "new")
        assert contents(copy) == contents(out) | {"a.kept-1.csv": b"mine"}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_after_a_fault_at_any_rename_the_result_is_the_old_or_the_new(tmp_path, monkeypatch, fault):
    def failing(step):
        def call(*paths):
            if next(numbers) == last:
                raise fault
            return step(*paths)

        return call

    for text in ("old", "new"):
        publish(tmp_path / text, text)
    for last in count():
        out, numbers = shutil.copytree(tmp_path / "old", tmp_path / str(last)), count()
        published = False
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt, InputError):
            patch.setattr(os, "rename", failing(os.rename))
            patch.setattr(os, "replace", failing(os.replace))
            published = publish(out, "new") == ()
        if next(numbers) <= last:
            break
        visible = {name: content for name, content in contents(out).items() if not name.startswith(".")}
        assert visible in (contents(tmp_path / "old"), contents(tmp_path / "new"))
        assert isinstance(fault, KeyboardInterrupt) or (b"new" in visible["a.csv"]) == published
    assert last > 7


@pytest.mark.parametrize("command", ["run", "calibrate", "merge"])
def test_a_killed_command_leaves_its_readers_the_old_result_or_the_new_with_its_ids(
    command, first_run, rendered, tmp_path
):
    out = tmp_path / "out"
    if command == "run":
        shutil.copytree(first_run.out, out)
    else:
        write_result(out, layers_of(orchard(1, 6)), {})
    (tmp_path / "h.csv").write_text("tree_id,fruit\n" + "".join(f"{id_},99\n" for id_ in read_ledger(out).placed_ids))
    old = contents(out)
    with killed_at_every_step(out) as copies:
        if command == "run":
            uavpipe.run(rendered / "photos", out=out, trees=rendered / "trees.geojson", workers=1)
        elif command == "calibrate":
            uavpipe.calibrate(out, tmp_path / "h.csv")
        else:
            uavpipe.merge([first_run.out], out=out)
    new, found = contents(out), []
    assert (old.get("tree_ids.json") == new.get("tree_ids.json")) == (command == "calibrate")
    for copy in copies:
        with claiming(result_folder(copy)):
            found.append([old, new].index(contents(copy)))
    assert found == sorted(found) and set(found) == {0, 1}


def test_files_are_on_the_disk_before_they_get_their_names(tmp_path, monkeypatch):
    synced, fsync, replace = set(), os.fsync, os.replace

    def checked(old, new):
        assert Path(old).stat().st_ino in synced
        replace(old, new)

    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), synced.add(os.fstat(file).st_ino)))
    monkeypatch.setattr(os, "replace", checked)
    publish(tmp_path, "new")
    with replacing(tmp_path / "alone.txt") as draft:
        draft.write_text("text")
    assert tmp_path.stat().st_ino in synced and len(contents(tmp_path)) == 5


def test_the_drafts_of_killed_writers_go_and_those_of_living_ones_stay(tmp_path):
    with model_cache() as models:
        parts = [folder / ".0123456789ab.part.npz" for folder in (tmp_path, tmp_path / "cache/detect", models)]
    others = [tmp_path / ".mine.part.txt", models / ".ba9876543210.part.compiled"]
    for path in parts + others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    os.utime(parts[-1], (0, 0))
    with claiming(tmp_path), model_cache():
        assert [path for path in parts + others if path.exists()] == others
    others[-1].unlink()


def test_an_entry_of_other_releases_or_of_another_key_is_missing_and_then_overwritten(tmp_path, monkeypatch):
    entries = cache.Cache(tmp_path)
    entries.put("stage", (1,), {"a": np.arange(3)})
    (first,) = tmp_path.glob("stage/*")
    entries.put("stage", (2,), {})
    shutil.copy(first, *(path for path in tmp_path.glob("stage/*") if path != first))
    assert entries.has("stage", (1,)) and entries.get("stage", (2,)) is None
    assert "uavpipe==" in cache.releases() and "pycolmap==" in cache.releases()
    monkeypatch.setattr(cache, "releases", lambda: "uavpipe==0.4.0")
    assert not entries.has("stage", (1,))
    entries.put("stage", (1,), {})
    assert entries.get("stage", (1,)) == {} and len(list(tmp_path.glob("stage/*"))) == 2


def test_a_full_disk_is_named_and_is_not_taken_for_a_damaged_result(first_run, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as cached:
            cache.Cache(tmp_path).put("stage", (1,), {"a": np.arange(1000)})
        with pytest.raises(OSError, match="too large"):  # or else the ids that a user has typed would be passed over
            read_ledger(first_run.out, strict=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(tmp_path) in str(cached.value) and not list(tmp_path.glob("stage/*"))


@pytest.mark.parametrize("lacking_bytes", [1, 200])
def test_a_shapefile_that_is_cut_off_as_it_closes_is_not_published(tmp_path, lacking_bytes):
    resource = pytest.importorskip("resource")
    write_exports(tmp_path, layers := layers_of(orchard()), ["shapefile"])
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    with ZipFile(tmp_path / "shapefiles.zip") as archive:
        largest_bytes = max(member.file_size for member in archive.infolist())
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_bytes - lacking_bytes, limits[1]))
    try:
        with pytest.raises(OSError):
            write_exports(tmp_path, layers, ["shapefile"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_a_photo_that_ends_whatever_decodes_it_costs_no_other_in_any_stage(tmp_path, monkeypatch):
    class Died(BaseException):
        pass

    def decode(picture, scale, sound=pixels.decode_rgb):
        if picture.data == poison:
            raise Died
        return sound(picture, scale)

    def on_a_worker(cluster, function, items, detecting):
        for number in range(len(items)):
            try:
                yield number, function(items[number])
            except Died:
                yield number, CrashError(CRASHED)

    options = {"pattern": "line", "rows": 1, "trees_per_row": 2, "width_px": 500, "fruit_mm": 90, "fruit_load": 60}
    uavpipe.simulate_flight(flight := tmp_path / "flight", **options)
    poison = (photo := sorted(flight.rglob("*.JPG"))[2]).read_bytes()
    monkeypatch.setattr(pixels, "decode_rgb", decode)
    monkeypatch.setattr(work, "dispatch", on_a_worker)
    monkeypatch.setattr(Cluster, "start", lambda *_: None)
    layers = uavpipe.run(flight / "photos", out=tmp_path / "out", detections=flight / "truth/labels").layers
    photos = layers.photos.set_index(layers.photos.photo.str.endswith(photo.name))
    assert photos.reason[True] == CRASHED and set(photos.pose_source[False]) == {"refined"}
    assert (layers.trees.fruit_count > 10).sum() == 2 and (tmp_path / "out/mosaic.tif").exists()


def test_a_worker_that_dies_as_it_starts_or_hangs_or_lacks_memory_once_costs_nothing(tmp_path, monkeypatch):
    def task(fault):
        if fault != "none" and not (tried := tmp_path / fault).exists():
            tried.touch()
            threading.Event().wait() if fault == "hang" else bytearray(1 << 60)
        return fault

    def starting():
        with suppress(psutil.NoSuchProcess):
            return [child for child in psutil.Process().children() if "spawn_main" in str(child.cmdline())]

    verdicts = iter([True])  # overdue once, as soon as it hangs
    monkeypatch.setattr(
        stalls.Patience, "is_overdue", lambda *_: (tmp_path / "hang").exists() and next(verdicts, False)
    )
    with Cluster(DetectorSettings(device="cpu", workers=1)) as cluster:
        cluster.start()
        while not (workers := starting()):
            time.sleep(0.01)
        workers[0].kill()
        for fault in ("hang", "memory"):
            assert dict(dispatch(cluster, task, [fault, "none"])) == {0: fault, 1: "none"}


def test_patience_follows_the_slowest_task_and_sleeps_with_the_client():
    patience = stalls.Patience()
    patience.tick(8 * 3600)
    assert not patience.is_overdue(-3600) and patience.is_overdue(-3 * 3600)
    patience.finished(0)
    assert not patience.is_overdue(-500) and patience.is_overdue(-700)
    patience.finished(-100)
    assert not patience.is_overdue(-4000) and patience.is_overdue(-6000)

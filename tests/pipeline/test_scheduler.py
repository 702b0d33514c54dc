"""`--scheduler`, against `dask scheduler` and `dask worker` processes on loopback."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import Client

import uavpipe
from uavpipe.detect.models import open_model
from uavpipe.errors import PhotoError
from uavpipe.flight.folder import read_flight
from uavpipe.pipeline import cluster as cluster_module
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.pipeline.dispatch import Detecting, dispatch
from uavpipe.pipeline.roster import Member, with_card
from uavpipe.settings import DEFAULT_MODEL, DetectorSettings
from uavpipe.weights import find_model

MODEL = find_model(DEFAULT_MODEL)
NO_CARD = {"CUDA_VISIBLE_DEVICES": "-1"}
TWO_CARDS = {"UAVPIPE_CARDS": "2", "CUDA_VISIBLE_DEVICES": "4,5"}
# Stands in for the network, which would need the card to be real.
NAMING_ITS_DEVICE = """
from types import SimpleNamespace
from uavpipe.pipeline import worker
worker.load_detector = lambda model, device, _: SimpleNamespace(runtime=SimpleNamespace(name=device, network_s=0.0))
"""


class Site:
    """A scheduler and its workers, each in a folder of its own."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.workers = folder, stack, {}
        (folder / "scheduler").mkdir()
        (folder / "scheduler/uavpipe.py").write_text("raise ImportError('the scheduler is to need no uavpipe')")
        self.scheduler = self._start("scheduler", ["scheduler", "--port", "0"], {})
        file = folder / "scheduler.json"
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.1)
        self.address = json.loads(file.read_text())["address"]

    def add(self, name, env=NO_CARD, network=False):
        words = ["worker", "--nthreads", "1", "--name", name]
        if not network:  # and then it stays dead once killed
            (self.folder / "naming.py").write_text(NAMING_ITS_DEVICE)
            words += ["--no-nanny", "--preload", self.folder / "naming.py"]
        self.workers[name] = self._start(name, words, env | {"WORKER": name})

    def await_workers(self):
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(sum(worker.poll() is None for worker in self.workers.values()), timeout=120)

    def cluster(self, device="auto"):
        return Cluster(DetectorSettings(scheduler=self.address, device=device))

    def _start(self, name, words, env):
        (home := self.folder / name).mkdir(exist_ok=True)
        shared = ["--scheduler-file", self.folder / "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *words, *shared, "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=home, env=os.environ | env, stderr=subprocess.DEVNULL)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process


@pytest.fixture
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("site"), stack)


@pytest.fixture(scope="module")
def real_site(tmp_path_factory):
    """With one worker that runs the network. Tests leave it running."""
    with ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        site.add("real", network=True)
        yield site


def who_works(cluster, model=None):
    """The names of the workers that take tasks of one kind, each with its device."""

    def who(_, detector=None):
        return os.environ["WORKER"], detector and detector.runtime.name

    return dict(result for _, result in dispatch(cluster, who, range(12), model and Detecting(model)))


def test_it_gives_the_same_result_and_stays_up(real_site, first_run, rendered, tmp_path):
    uavpipe.run(rendered / "photos", out=tmp_path, scheduler=real_site.address)
    assert (real_site.scheduler.poll(), real_site.workers["real"].poll()) == (None, None)
    assert (tmp_path / "trees.csv").read_bytes() == (first_run.out / "trees.csv").read_bytes()


def test_weights_are_sent_once_to_a_worker_that_lacks_them(real_site, rendered, tmp_path, monkeypatch):
    def detect(cache):
        with real_site.cluster() as cluster:
            return DetectionStage(model, DetectorSettings(scale=0.5), cluster, Cache(tmp_path / cache)).run(photos)

    monkeypatch.chdir(tmp_path)
    model, photos = replace(MODEL, source="mine.safetensors"), read_flight(rendered / "photos").photos[:1]
    shutil.copy(MODEL.path, model.source)
    (real_site.folder / "real" / model.source).write_text("another file of that name")
    first = detect("first")
    assert len(first.fruit[photos[0].name]) > 10 and first.network_s > 0
    Path(model.source).unlink()  # so it cannot be sent again
    assert detect("second").boxes[photos[0].name].xyxy.tolist() == first.boxes[photos[0].name].xyxy.tolist()


def test_a_users_own_detector_is_sent_too_and_its_size_is_measured(real_site, rendered, tmp_path, monkeypatch):
    def detect(model):
        with real_site.cluster() as cluster:
            return DetectionStage(model, DetectorSettings(score=0.5), cluster, Cache(tmp_path / "cache")).run(photos)

    monkeypatch.chdir(tmp_path)
    folder, photos = (
        uavpipe.export_model("fast", out=".", format="openvino").path,
        read_flight(rendered / "photos").photos[:1],
    )
    (folder / "metadata.yaml").write_text("task: detect\nimgsz: [416, 416]\nnames: {0: pear}\n")
    found = detect(replace(open_model(DetectorSettings(model=str(folder))), source=str(folder / "model.xml")))
    expected = detect(find_model("fast")).fruit[photos[0].name]
    _, matched, iou = found.fruit[photos[0].name].overlaps(expected)
    assert len(set(matched[iou > 0.5])) > 0.8 * len(expected) > 8
    assert found.classes == ("pear",) and any("read fruit well at" in note for note in found.notes)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs from process to process")
@pytest.mark.parametrize("stage", ["detection", "geometry", "pictures"])
def test_a_worker_that_cannot_see_the_files_says_so(real_site, rendered, photos, out, monkeypatch, stage):
    monkeypatch.chdir(photos.parent)
    here, options = Path("/proc/self/cwd"), {"scheduler": real_site.address}
    with pytest.raises(uavpipe.InputError, match=r"^/proc/self/cwd/.*: worker tcp://127.0.0.1:\d+ on .* cannot see it"):
        if stage == "pictures":
            uavpipe.detect_photos(photos, out=here / "out", pictures=True, **options)
        else:
            labels = rendered / "truth/labels" if stage == "geometry" else None
            uavpipe.run(here / "photos", out="new", detections=labels, **options)


def test_a_photo_that_has_gone_for_everyone_is_only_skipped(real_site, photos, tmp_path):
    flown = read_flight(photos).photos
    flown[1].path.unlink()
    with real_site.cluster() as cluster:
        found = DetectionStage(MODEL, DetectorSettings(scale=0.25), cluster, Cache(tmp_path / "cache")).run(flown)
    assert [photo.name for photo in found.skipped] == [flown[1].name]


def test_workers_with_cards_detect_and_the_others_do_geometry(site, monkeypatch):
    site.add("plain")
    with site.cluster() as cluster:
        assert (who_works(cluster, MODEL), who_works(cluster)) == ({"plain": "cpu"}, {"plain": None})
    with monkeypatch.context() as patch, site.cluster("cuda") as cluster:
        patch.setattr(cluster_module, "CARDS_S", 0)
        with pytest.raises(uavpipe.InputError, match="--device cuda: no worker has such a card"):
            who_works(cluster, MODEL)

    site.add("a", TWO_CARDS)
    site.add("b", TWO_CARDS)
    site.await_workers()
    with site.cluster() as cluster:
        devices = who_works(cluster, MODEL)
        assert (sorted(devices), sorted(devices.values())) == (["a", "b"], ["cuda:0", "cuda:1"])
        assert who_works(cluster) == {"plain": None}
    with site.cluster("cuda:1") as cluster:
        assert who_works(cluster, MODEL) == {"a": "cuda:1", "b": "cuda:1"}
    with site.cluster("cpu") as cluster:
        assert who_works(cluster, MODEL) == {"plain": "cpu", "a": "cpu", "b": "cpu"}

    with site.cluster() as cluster:
        assert who_works(cluster) == {"plain": None}
        site.workers["plain"].kill()
        assert sorted(who_works(cluster)) == ["a", "b"]


def test_cards_are_shared_out_by_host():
    def device(cards, host="one", setting="auto"):
        return with_card(Member("new", host, 1), cards, setting, [Member("pinned", "one", 1, "cuda:0", "0")]).device

    assert (device(["0", "1"]), device(["0", "1"], "two"), device(["0"])) == ("cuda:1", "cuda:0", "cuda:0")
    assert device([]) == device(["0"], setting="cuda:1") == "cpu"


def test_work_goes_on_when_workers_die_and_others_join_late(site):
    def name(number, _):
        return os._exit(1) if number == 5 else os.environ["WORKER"]

    results = {}
    with site.cluster() as cluster:
        cluster.start()
        site.add("first")
        for index, result in dispatch(cluster, name, range(40), Detecting(MODEL)):
            results[index] = result
            if len(site.workers) == 1:
                site.add("second")
                site.add("third")
    assert isinstance(results.pop(5), PhotoError)
    assert len(results) == 39 and results[0] == "first" and set(results.values()) - {"first"} <= {"second", "third"}
    assert sorted(worker.poll() is None for worker in site.workers.values()) == [False, False, True]


def test_another_release_is_refused_even_if_it_joins_late(site, tmp_path):
    site.add("plain")
    with site.cluster() as cluster:
        assert who_works(cluster) == {"plain": None}
        (tmp_path / "uavpipe-0.1.0.dist-info").mkdir()
        (tmp_path / "uavpipe-0.1.0.dist-info/METADATA").write_text("Name: uavpipe\nVersion: 0.1.0\n")
        site.add("old", {"PYTHONPATH": str(tmp_path)})
        site.await_workers()
        with pytest.raises(uavpipe.InputError, match=r"worker tcp://\S+ has uavpipe 0.1.0; install uavpipe"):
            cluster.roster(fresh=True)


def test_a_scheduler_that_goes_is_an_error_and_not_a_skipped_photo(site, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    monkeypatch.setattr(cluster_module, "CONNECT_S", 2)
    site.add("plain")
    site.await_workers()
    with pytest.raises(uavpipe.InputError, match="the scheduler has gone"), site.cluster() as cluster:
        for _, result in dispatch(cluster, time.sleep, [0.1] * 100):
            assert result is None
            site.scheduler.kill()
    assert not [record for record in caplog.records if record.name == "distributed.client"]


def test_a_dead_scheduler_is_bad_input(rendered, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_S", 1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(uavpipe.InputError, match="no Dask scheduler answers"):
            uavpipe.run(rendered / "photos", out=tmp_path, scheduler=f"127.0.0.1:{unanswered.getsockname()[1]}")

import _thread
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

import uavpipe
from uavpipe.detect import devices
from uavpipe.errors import PhotoError, WorkerError
from uavpipe.pipeline import cluster as cluster_module
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import MOST_ITEMS, Detecting, dispatch, items_a_task
from uavpipe.pipeline.local_cluster import plan_workers, start_workers
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings import DetectorSettings
from uavpipe.weights import find_model

ONE_WORKER = DetectorSettings(device="cpu", workers=1)


def each(cluster, function, items):
    return [result for _, result in sorted(dispatch(cluster, function, items))]


def living(processes):
    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if alive(process)]


def workers():
    return [
        child for child in living(psutil.Process().children(recursive=True)) if "spawn_main" in str(child.cmdline())
    ]


def test_each_card_gets_one_worker():
    plan = plan_workers(["2", "3"], None, 64)
    assert [(w["env"]["CUDA_VISIBLE_DEVICES"], w["nthreads"]) for w in plan] == [("2", 12), ("3", 12)]
    assert [w["env"]["CUDA_VISIBLE_DEVICES"] for w in plan_workers(["2", "3"], 3, 1)] == ["2", "3", "2"]


@pytest.mark.parametrize("command", [uavpipe.run, uavpipe.detect_photos])
def test_cuda_without_a_card_is_never_a_run_on_the_cpu(rendered, tmp_path, monkeypatch, command):
    monkeypatch.setattr(devices, "_count_cards", lambda: 0)
    with pytest.raises(uavpipe.InputError, match="--device cuda: torch can use 0 CUDA cards"):
        command(rendered / "photos", out=tmp_path, device="cuda")


def test_the_visible_cards_reach_the_workers(monkeypatch):
    monkeypatch.setattr(devices, "_count_cards", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.setattr(cluster_module, "start_workers", Mock(side_effect=WorkerError))
    with pytest.raises(WorkerError), Cluster(DetectorSettings()) as cluster:
        each(cluster, abs, [1])
    assert [w["env"]["CUDA_VISIBLE_DEVICES"] for w in cluster_module.start_workers.call_args[0][0]][:2] == ["2", "3"]


def test_the_order_of_finishing_changes_nothing(tmp_path, monkeypatch):
    def backwards(_, function, items, __):
        return reversed([(index, function(item)) for index, item in enumerate(items)])

    def squared(number):
        return {"square": np.array(number**2)}

    monkeypatch.setattr("uavpipe.pipeline.work.dispatch", backwards)
    work = ClusterWork(None, Cache(tmp_path))
    assert work.map("Testing", abs, [-1, -2, -3]) == [1, 2, 3]
    work.cached("Testing", squared, [(1,)], lambda _: 1)
    assert [each["square"] for each in work.cached("Testing", squared, [(n,) for n in range(4)], int)] == [0, 1, 4, 9]


def test_first_tasks_at_once_share_one_load_of_the_model(monkeypatch, tmp_path):
    def meet(number, detector):
        (tmp_path / f"arrived-{number}").touch()
        for _ in range(6000):
            if len(list(tmp_path.glob("arrived-*"))) > 1:
                break
            time.sleep(0.01)
        loads = sys.modules["uavpipe.detect.detector"]._load.cache_info().misses
        return os.getpid(), id(detector), loads

    monkeypatch.setattr(cluster_module, "cpu_count", lambda: 2)
    with Cluster(ONE_WORKER) as cluster:
        answers = {answer for _, answer in dispatch(cluster, meet, range(4), Detecting(find_model("fast")))}
    ((pid, _, loads),) = answers
    assert pid != os.getpid() and loads == 1


def test_geometry_gets_workers_of_its_own_where_the_cards_would_leave_cores_idle():
    def cards(*options):
        return [worker["env"]["CUDA_VISIBLE_DEVICES"] for worker in plan_workers(["0"], *options, geometry=True)]

    assert (cards(None, 12), cards(None, 4), cards(2, 12)) == (["0", "-1", "-1", "-1"], ["0"], ["0", "0"])


def test_quick_items_share_a_task_but_the_first_the_last_and_slow_ones_go_alone():
    assert (items_a_task(1000, 2, 0.05), items_a_task(1000, 2, 0.0)) == (10, MOST_ITEMS)
    assert items_a_task(1000, 2, None) == items_a_task(5, 2, 0.05) == items_a_task(1000, 2, 3.0) == 1


@pytest.mark.parametrize(("cores", "threads"), [(1, [1]), (2, [2]), (10, [4, 3, 3])])
def test_cpu_workers_use_the_cores_once_over(cores, threads):
    assert [worker["nthreads"] for worker in plan_workers([], None, cores)] == threads


def test_the_local_cluster_is_private_survives_a_crashing_item_and_leaves_no_process(capfd):
    def double(number):
        return os._exit(1) if number == 3 else 2 * number

    with Cluster(ONE_WORKER) as cluster:
        assert each(cluster, double, [2, 1]) == [4, 2]
        assert len(workers()) == 1
        sockets = [found for process in [psutil.Process(), *workers()] for found in process.net_connections()]
        assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        results = dict(enumerate(each(cluster, double, range(8))))
    assert isinstance(results.pop(3), PhotoError)
    assert results == {number: 2 * number for number in range(8) if number != 3}
    assert not workers()
    assert capfd.readouterr().err == ""


def test_local_clusters_in_two_threads_leave_the_process_as_it_was():
    def work(delay_s):
        time.sleep(delay_s)
        with Cluster(ONE_WORKER) as cluster:
            return each(cluster, time.sleep, [2 * delay_s])

    before = sys.modules["__main__"].__spec__, os.environ.get("OMP_NUM_THREADS")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [0, 0.5])) == [[None], [None]]
    assert (sys.modules["__main__"].__spec__, os.environ.get("OMP_NUM_THREADS")) == before


def test_ctrl_c_during_start_up_waits_until_the_cluster_can_be_closed(monkeypatch):
    def start(plan):
        _thread.interrupt_main()
        started.append(start_workers(plan))
        return started[0]

    started = []
    monkeypatch.setattr(cluster_module, "start_workers", start)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    try:
        with pytest.raises(KeyboardInterrupt), Cluster(ONE_WORKER) as cluster:
            each(cluster, abs, [1])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert started and not workers()


def test_workers_start_ahead_only_for_a_flight_that_has_no_cache(tmp_path, monkeypatch):
    starts = []
    monkeypatch.setattr(Cluster, "start", lambda _, model=None: starts.append(model))
    with Cluster(ONE_WORKER) as cluster:
        cluster.start_ahead(tmp_path, Cache(tmp_path), "cached")
        cluster.start_ahead(tmp_path / "absent", Cache(tmp_path / "new"), "no flight")
        cluster.start_ahead(tmp_path, Cache(tmp_path / "new"), "new")
        assert each(cluster, abs, []) == []
    assert starts == ["new"]


def test_a_worker_keeps_each_task_to_one_core_and_loads_nothing_heavy(monkeypatch):
    def look(_):
        import cv2
        import threadpoolctl

        heavy = {"torch", "ultralytics", "pandas", "scipy"} & set(sys.modules)
        import scipy.linalg  # noqa: F401 - a BLAS that is loaded late

        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} | {cv2.getNumThreads()}, heavy

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    monkeypatch.setenv("OPENCV_FOR_THREADS_NUM", "8")
    monkeypatch.setattr(cluster_module, "cpu_count", lambda: 3)
    with Cluster(DetectorSettings(device="cpu")) as cluster:
        assert each(cluster, look, [0]) == [({1}, set())]
        assert [member.threads for member in cluster.roster().members] == [3]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("send", "stop"), [("killpg", signal.SIGINT), ("kill", signal.SIGTERM)])
def test_a_terminal_shows_progress_and_stopping_leaves_no_process(rendered, tmp_path, send, stop):
    for number in range(60):
        (tmp_path / f"{number}.jpg").write_bytes(min(rendered.rglob("*.JPG")).read_bytes() + bytes(number))
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "uavpipe", "detect", tmp_path, "--out", tmp_path / "out", "--scale=1", "--device=cpu"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    os.close(terminal)
    shown = b""
    try:
        while not re.search(rb"(?i)/60.* photos/s, \d:\d\d:\d\d left.*cpu", shown):
            shown += (chunk := os.read(screen, 4096))
            assert chunk, shown
        children = psutil.Process(process.pid).children(recursive=True)
        getattr(os, send)(process.pid, stop)
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        assert process.wait(60) == 1
    finally:
        process.kill()
        os.close(screen)
    psutil.wait_procs(children, timeout=2)
    assert children and not living(children)
    assert b"Traceback" not in shown, shown.decode()
    assert list(tmp_path.glob("out/cache/detect/*.npz")) and not (tmp_path / "out/labels").exists()

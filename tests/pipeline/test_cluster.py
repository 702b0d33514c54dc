import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import uavpipe
from uavpipe.errors import PhotoError
from uavpipe.pipeline import cluster as cluster_module
from uavpipe.pipeline.cluster import Cluster, plan_workers
from uavpipe.settings import DetectorSettings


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


@pytest.mark.parametrize(("cores", "threads"), [(1, [1]), (2, [2]), (10, [4, 3, 3])])
def test_cpu_workers_use_the_cores_once_over(cores, threads):
    assert [worker["nthreads"] for worker in plan_workers([], None, cores)] == threads


def test_the_local_cluster_is_private_survives_a_crashing_item_and_leaves_no_process(capfd):
    def double(number):
        return os._exit(1) if number == 3 else 2 * number

    with Cluster(DetectorSettings(device="cpu", workers=1)) as cluster:
        assert cluster.map(double, [2, 1]) == [4, 2]
        assert len(workers()) == 1
        sockets = [found for process in [psutil.Process(), *workers()] for found in process.net_connections()]
        assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        results = dict(enumerate(cluster.map(double, range(8))))
    assert isinstance(results.pop(3), PhotoError)
    assert results == {number: 2 * number for number in range(8) if number != 3}
    assert not workers()
    assert capfd.readouterr().err == ""


def test_local_clusters_in_two_threads_leave_the_process_as_it_was():
    def work(delay_s):
        time.sleep(delay_s)
        with Cluster(DetectorSettings(device="cpu", workers=1)) as cluster:
            return cluster.map(time.sleep, [2 * delay_s])

    before = sys.modules["__main__"].__spec__, os.environ.get("OMP_NUM_THREADS")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [0, 0.5])) == [[None], [None]]
    assert (sys.modules["__main__"].__spec__, os.environ.get("OMP_NUM_THREADS")) == before


def test_ctrl_c_during_start_up_waits_until_the_cluster_can_be_closed(monkeypatch):
    def start(*specs, **options):
        signal.raise_signal(signal.SIGINT)
        started.append(spec_cluster(*specs, **options))
        return started[0]

    started, spec_cluster = [], cluster_module.SpecCluster
    monkeypatch.setattr(cluster_module, "SpecCluster", start)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    try:
        with pytest.raises(KeyboardInterrupt), Cluster(DetectorSettings(device="cpu", workers=1)) as cluster:
            cluster.map(abs, [1])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert started and not workers()


def test_a_scheduler_of_the_users_gives_the_same_result_and_stays_up(first_run, rendered, tmp_path):
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--port", "0", *shared], [*dask, "worker", "--no-nanny", *shared]]
    processes = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands]
    try:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        uavpipe.run(rendered / "photos", out=tmp_path / "out", scheduler=json.loads(file.read_text())["address"])
        assert [process.poll() for process in processes] == [None, None]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert (tmp_path / "out/trees.csv").read_bytes() == (first_run.out / "trees.csv").read_bytes()


def test_a_dead_scheduler_is_bad_input(rendered, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_S", 1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(uavpipe.InputError, match="no Dask scheduler answers"):
            uavpipe.run(rendered / "photos", out=tmp_path, scheduler=f"127.0.0.1:{unanswered.getsockname()[1]}")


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

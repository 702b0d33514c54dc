"""Signals go to small programs that are stuck in each of the ways that a command can be."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from uavpipe.stopping import STOPPED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals and glibc")

PROGRAM = """
import ctypes, subprocess, sys, tempfile, time
from concurrent.futures import ThreadPoolExecutor
from uavpipe import stopping
from uavpipe.storage.scratch import own_scratch
from uavpipe.tether import tethered

def native(library):
    "A call that no signal ends. Through PyDLL it holds Python's lock."
    mutex, lock = ctypes.create_string_buffer(64), library(None).pthread_mutex_lock
    lock(mutex), print(flush=True), lock(mutex)

def on_a_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(native, ctypes.CDLL).result()

def after_pycolmap():
    import uavpipe.survey.colmap_library
    misreported()

def misreported():
    try:
        print(flush=True), time.sleep(600)
    except KeyboardInterrupt:
        raise ImportError("a library was being loaded") from None

def command(at_exit):
    at_exit.enter_context(own_scratch())
    tempfile.mkstemp()
    helper = subprocess.Popen(tethered("timeit", "-n1", "import time; print(flush=True); time.sleep(600)"),
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    helper.stdout.readline()
    eval(sys.argv[1])

stopping.TIDY_S = 0.1
stopping.run_stoppably(command)
"""


@contextmanager
def started(words, temporary):
    """Yields once the program has printed a line and sleeps. Afterwards none of its processes may be left."""
    with subprocess.Popen(
        [sys.executable, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            parent = psutil.Process(process.pid)
            while parent.status() == psutil.STATUS_RUNNING:
                os.sched_yield()
            children = parent.children(recursive=True)
            yield process
            for _ in range(600):
                if not (left := [child for child in children if lives(child)]):
                    break
                psutil.wait_procs(left, 0.05)
            assert children and not left
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("stuck", "send", "stop"),
    [
        ("native(ctypes.CDLL)", "killpg", signal.SIGINT),
        ("native(ctypes.CDLL)", "kill", signal.SIGTERM),
        ("on_a_thread()", "kill", signal.SIGTERM),
        ("misreported()", "killpg", signal.SIGINT),
        ("after_pycolmap()", "killpg", signal.SIGTERM),
    ],
)
def test_a_stuck_command_stops_with_one_line_and_leaves_nothing(tmp_path, stuck, send, stop):
    with started(["-c", PROGRAM, stuck], tmp_path) as process:
        getattr(os, send)(process.pid, stop)
        assert (process.communicate(timeout=60)[1], process.returncode) == (STOPPED, 1)
    assert not list(tmp_path.iterdir())


def test_a_call_that_holds_pythons_lock_is_killed_and_the_next_command_sweeps_up(tmp_path):
    with started(["-c", PROGRAM, "native(ctypes.PyDLL)"], tmp_path) as process:
        process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == (STOPPED, -signal.SIGKILL)
    abandoned = set(tmp_path.iterdir())
    with started(["-c", PROGRAM, "misreported()"], tmp_path) as process:
        in_use = set(tmp_path.iterdir())
        assert abandoned and in_use and abandoned.isdisjoint(in_use)
        subprocess.run([sys.executable, "-c", PROGRAM, "0"], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)
        assert set(tmp_path.iterdir()) == in_use
        process.kill()


def test_ctrl_c_while_the_program_loads_gives_one_line(tmp_path):
    program = """
import sys, time
from uavpipe.__main__ import main
sys.addaudithook(lambda event, of: event == "import" and of[0] == "click" and (print(flush=True), time.sleep(600)))
main()
"""
    with started(["-c", program], tmp_path) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (STOPPED, 1)


def test_a_worker_in_a_native_call_goes_silently_with_its_killed_client(tmp_path):
    program = """
import ctypes
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import dispatch
from uavpipe.settings import DetectorSettings

def stuck(_):
    mutex, lock = ctypes.create_string_buffer(64), ctypes.PyDLL(None).pthread_mutex_lock
    lock(mutex), print(flush=True), lock(mutex)

with Cluster(DetectorSettings(device="cpu", workers=1)) as cluster:
    list(dispatch(cluster, stuck, [0]))
"""
    with started(["-c", program], tmp_path) as process:
        process.kill()
        assert process.communicate(timeout=60)[1] == ""

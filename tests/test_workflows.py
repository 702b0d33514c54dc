"""What workflows/ offers, as far as it runs without cron, systemd, Windows, Slurm or Docker themselves."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest

import uavpipe
from uavpipe.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shell scripts and Linux's tools")

ROOT = Path(__file__).parents[1]
WORKFLOWS = ROOT / "workflows"
PROGRAM = str(Path(sys.executable).with_name("uavpipe"))
INSTALLED = "/opt/uavpipe/.venv/bin/uavpipe"
# Slurm runs a copy of the script, and signals all of a job's processes.
SBATCH = """#!/bin/sh
cp "$1" "$HOME/job.sh"
setsid bash "$HOME/job.sh" >"$HOME/job.log" 2>&1 </dev/null &
echo "Submitted batch job $!"
"""
SCANCEL = """#!/bin/bash
touch "$HOME/cancelled"
kill -KILL -- "-$1"
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With a flight in flights/, whose boxes are given."""
    home = tmp_path_factory.mktemp("li's home")
    flight = home / "flights/north block"
    uavpipe.simulate_flight(flight, rows=1, trees_per_row=2, width_px=400)
    (flight / "harvest.csv").unlink()  # of too few trees
    (flight / "config.yaml").write_text("detections: truth/labels\n")
    return home


def counting(home, out):
    flight = home / "flights/north block"
    return ["run", str(flight), "--detections", str(flight / "truth/labels"), "--out", str(out)]


def asked_of_batch(words):
    name, *arguments = words
    given = main.commands[name].make_context(name, arguments).params
    return name, given["inbox"], given["out"]


def test_the_line_for_cron_and_the_script_count_a_flight_once(home):
    line = (WORKFLOWS / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    assert "%" not in line  # to cron, a new line
    as_cron_has_it = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(["/bin/sh", "-c", line.replace(INSTALLED, PROGRAM)], env=as_cron_has_it, cwd=home)
    log = (home / "uavpipe.log").read_text()
    assert done.returncode == 0, log
    assert "north block" in log and "\x1b" not in log
    written = (result := home / "results/north block/yield.gpkg").stat().st_mtime_ns
    script = [WORKFLOWS / "count-flights.sh", home / "flights", home / "results"]
    subprocess.run(script, env=as_cron_has_it | {"UAVPIPE": PROGRAM}, check=True)
    assert result.stat().st_mtime_ns == written


@pytest.mark.parametrize(("row", "code"), [('"a,failed,b",done,', 0), ('"a,b",failed,why', 1), ("a,waiting,why", 1)])
def test_the_script_fails_only_if_a_flight_has_no_result(tmp_path, row, code):
    (tmp_path / "flights.csv").write_text(f"flight,status,reason\n{row}\n")
    (program := tmp_path / "uavpipe").write_text("#!/bin/sh\nexit 3\n")
    program.chmod(0o755)
    script = [WORKFLOWS / "count-flights.sh", "inbox", tmp_path]
    assert subprocess.run(script, env=os.environ | {"UAVPIPE": str(program)}).returncode == code


def test_systemd_takes_the_units(tmp_path):
    service = configparser.RawConfigParser()
    service.read(WORKFLOWS / "uavpipe.service")
    assert asked_of_batch(shlex.split(service["Service"]["ExecStart"])[1:]) == ("batch", "%h/flights", "%h/results")
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    units = [tmp_path / "uavpipe.service", tmp_path / "uavpipe.timer"]
    for unit in units:
        unit.write_text((WORKFLOWS / unit.name).read_text().replace(INSTALLED, PROGRAM))
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "uavpipe" not in done.stderr, done.stderr  # an unknown key is only a warning


def test_the_task_for_windows_calls_batch():
    arguments = ElementTree.parse(WORKFLOWS / "windows-task.xml").findtext(".//{*}Exec/{*}Arguments")
    line = arguments.removeprefix('/s /c "').removesuffix('"').partition(">>")[0]
    words = [word.strip('"') for word in shlex.split(line, posix=False)]
    assert asked_of_batch(words[1:]) == ("batch", r"D:\flights", r"D:\results")


def test_what_the_dockerfile_copies_makes_a_whole_package(tmp_path):
    lines = [line.split() for line in (ROOT / "Dockerfile").read_text().splitlines()]
    copied = [name for words in lines if words[:1] == ["COPY"] for name in words[1:-1]]
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    for name in copied:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    shutil.unpack_archive(next(tmp_path.glob("dist/*.whl")), tmp_path / "installed", "zip")
    wanted, found = (
        {path.relative_to(root) for path in root.glob("uavpipe/**/*.*") if path.suffix != ".pyc"}
        for root in (tmp_path, tmp_path / "installed")
    )
    assert found == wanted and Path("uavpipe/models/fast.safetensors") in found


def test_slurm_is_asked_for_a_job_that_does_the_work_over_tls_and_is_cancelled(home, tmp_path):
    for name, text in {"sbatch": SBATCH, "scancel": SCANCEL}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    site = ["--host", "127.0.0.1", "--jobs", "1", "--cores", "1", "--queue", "night", "--gpu"]
    batch = ["batch", home / "flights", "--out", tmp_path / "out", "--quiet-s", "0"]  # it counts in another process
    command = [sys.executable, WORKFLOWS / "slurm.py", *site, *batch]
    env = os.environ | {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(command, env=env, cwd=tmp_path, check=True)
    assert (tmp_path / "out/north block/yield.gpkg").is_file() and (tmp_path / "cancelled").exists()
    job = (tmp_path / "job.sh").read_text()
    assert all(part in job for part in ("#SBATCH -p night", "#SBATCH --gres=gpu:1", " tls://127.0.0.1:"))
    assert not list(tmp_path.glob(".dask-jobqueue*"))  # the key


def test_a_cluster_with_a_key_serves_only_those_who_hold_it(home, tmp_path):
    script = WORKFLOWS / "with-tls.sh"
    key, other = tmp_path / "key.pem", tmp_path / "other.pem"
    assert [subprocess.run([script, "--new", path]).returncode for path in (key, other, key)] == [0, 0, 1]
    assert key.stat().st_mode & 0o077 == 0
    file = tmp_path / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]):
            process = subprocess.Popen([script, key, sys.executable, "-m", "dask", *role, *shared], cwd=tmp_path)
            stack.callback(process.wait)
            stack.callback(process.kill)
            while not (file.exists() and file.read_text().rstrip().endswith("}")):
                assert process.poll() is None
                time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        assert address.startswith("tls://")
        run = [PROGRAM, *counting(home, tmp_path / "out"), "--scheduler", address]
        for stranger in ([script, other], []):
            done = subprocess.run([*stranger, *run], capture_output=True, text=True)
            assert done.returncode == 2 and "TLS" in done.stderr and done.stderr.count("\n") == 1, done.stderr
        subprocess.run([script, key, *run], check=True)
    assert (tmp_path / "out/yield.gpkg").is_file()

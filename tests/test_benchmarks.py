"""The benchmarks run, on two small photos, and report what they did. No figure of time is judged."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import uavpipe
from uavpipe.boxes import Boxes
from uavpipe.settings import DEFAULT_MODEL

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmarks") / "flight"
    uavpipe.simulate_flight(folder, rows=1, trees_per_row=2, width_px=800, height_m=1.5, fruit_mm=60, fruit_load=80)
    return folder


def benchmark(script, *arguments):
    command = [sys.executable, BENCHMARKS / script, *arguments, "--device", "cpu", "--a-batch", "1", "--a-photos", "1"]
    return subprocess.run(command, capture_output=True, text=True)


def table(done):
    """The cells of each row, by its first."""
    assert done.returncode == 0, done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| .*", done.stdout, re.M)]
    return {name: dict(zip(rows[0][1:], cells, strict=True)) for name, *cells in rows[1:]}


def test_detection_is_compared_with_both_baselines(flight):
    options = ["--rows", "a", "b", "full", "--b-scale", "1", "--b-side", "640", "--b-processes", "1", "--b-f32"]
    done = benchmark("detection.py", flight / "photos", flight / "truth/labels", *options, "--b-merge", "NMS/IOU")
    stock, expert, full = table(done).values()
    assert stock["F1"] == ""
    assert all(float(row["F1 on the 1 photos of (a)"]) > 0.6 for row in (stock, expert, full))
    assert "computed in f32" in done.stdout
    assert "inside the network" in done.stdout


def test_a_rerun_of_a_flight_detects_and_solves_nothing(flight):
    rows = table(benchmark("flight.py", flight, "--fast", ""))
    _, first, *reruns = rows.values()
    assert list(rows)[:2] == ["(a), detection alone, scaled from 1 photos", DEFAULT_MODEL]
    assert first["Photos detected"] == "2"
    assert "detect 2" in first["Cache entries written"]
    assert [row["Photos detected"] for row in reruns] == ["0", "0"]
    assert not any(re.search("detect|probe|pose", row["Cache entries written"]) for row in reruns)


def test_the_check_for_cards_also_runs_on_a_cpu(flight):
    done = benchmark("gpu.py", flight / "photos", "--seconds", "0")
    assert "photos a second" in done.stdout, done.stderr
    matched, count = map(int, re.search(r"(\d+) of (\d+) boxes", done.stdout + done.stderr).groups())
    assert matched > count / 2 > 10
    assert done.returncode == (matched < 0.99 * count)


def test_a_box_that_is_moved_missing_or_extra_has_no_match(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from gpu import count_matches

    boxes = Boxes.of([[0, 0, 20, 20], [50, 50, 70, 70]], 0.51)
    assert count_matches([boxes], [Boxes.of(boxes.xyxy, 0.49)], 0.5) == (2, 2)
    assert count_matches([boxes], [boxes.shifted(2, 0)], 0.5) == (0, 4)
    assert count_matches([boxes], [boxes[:1]], 0.5) == count_matches([boxes[:1]], [boxes], 0.5) == (2, 3)

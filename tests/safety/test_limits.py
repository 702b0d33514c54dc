import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.labels import read_labels, write_labels
from uavpipe.train.datasets import read_dataset


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_past_each_limit_a_file_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    from tests.safety.oversized import CASES

    command = [sys.executable, "-m", "tests.safety.oversized", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    answers = {name: message for name, message, _ in map(json.loads, done.stdout.splitlines())}
    wrong = {name: answers.get(name) for name, (*_, cause) in CASES.items() if cause not in answers.get(name, "")}
    assert not wrong, done.stderr


def test_a_crowded_photo_and_ordinary_aliases_are_within_the_limits(tmp_path):
    corners = np.random.default_rng(0).uniform(0, 2900, (50_000, 2))
    write_labels(tmp_path / "a.txt", Boxes.of(np.hstack([corners, corners + 30])), 4000, 3000)
    assert len(read_labels(tmp_path / "a.txt", 4000, 3000)) == 50_000
    (tmp_path / "data.yaml").write_text("train: &photos .\nval: *photos\nnames: [a]")
    assert read_dataset(tmp_path / "data.yaml").sources["val"] == [tmp_path]

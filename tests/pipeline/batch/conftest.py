import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import uavpipe
from uavpipe.pipeline.batch import counter


class Farm:
    """An inbox and its results, counted by the stand-in."""

    def __init__(self, folder):
        self.inbox, self.out, self._calls = folder / "inbox", folder / "out", folder / "calls"
        self.command = (sys.executable, str(Path(__file__).with_name("stand_in.py")), str(self._calls))
        self.inbox.mkdir()
        self._calls.touch()

    def add(self, name, act=None, **files):
        flight = self.inbox / name
        flight.mkdir(exist_ok=True)
        for file, text in ({"a.JPG": "photo"} | files | ({"act.txt": act} if act else {})).items():
            (flight / file).write_text(text)
        return flight

    def batch(self, **options):
        return uavpipe.batch(self.inbox, **{"out": self.out, "quiet_s": 0} | options)

    def start(self):
        """The program, once it is counting a flight that hangs. It is spared pandas, and so writes no index."""
        script = (
            "from uavpipe.pipeline.batch import counter, running; from uavpipe.__main__ import main;"
            f"counter.COMMAND = {self.command!r}; running.update_index = lambda *_: None; main()"
        )
        words = [sys.executable, "-c", script, "batch", self.inbox, "--out", self.out, "--quiet-s", "0"]
        process, before = subprocess.Popen(words), len(self.calls)
        while len(self.calls) == before:
            assert process.poll() is None
            time.sleep(0.02)
        return process

    @property
    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().split("\n")[:-1]]

    @property
    def counted(self):
        return [call["flight"] for call in self.calls]

    @property
    def table(self):
        with (self.out / "flights.csv").open(encoding="utf-8-sig", newline="") as file:
            return {row["flight"]: row for row in csv.DictReader(file)}

    @property
    def statuses(self):
        return {name: row["status"] for name, row in self.table.items()}


@pytest.fixture
def farm(tmp_path, monkeypatch):
    farm = Farm(tmp_path)
    monkeypatch.setattr(counter, "COMMAND", farm.command)
    return farm

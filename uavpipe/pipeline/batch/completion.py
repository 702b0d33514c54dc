"""The command of --on-done."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

import psutil

from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.batch.counter import relay
from uavpipe.pipeline.batch.log import Log

LIMIT_S = 3600  # enough to send the results somewhere; one that hangs must not pile up under cron
MOST_CHARACTERS = 8000  # of a variable, as cmd.exe allows


def run_on_done(command: str, facts: Mapping[str, object], log: Log) -> list[Skipped]:
    """Why it failed, if it did. The shell gets the line as it was typed: flights' names reach only its variables."""
    environment = os.environ | {f"UAVPIPE_{name}": str(value)[:MOST_CHARACTERS] for name, value in facts.items()}
    process = subprocess.Popen(
        command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    reader = relay(process.stdout, log)
    try:
        failure = f"it ended with code {code}" if (code := process.wait(LIMIT_S)) else None
    except subprocess.TimeoutExpired:
        failure = f"it was stopped after {LIMIT_S} s"
    finally:
        if process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()
    reader.join(1)  # what it left running may hold the pipe for long
    return [Skipped("--on-done", f"{failure}; see the log")] if failure else []

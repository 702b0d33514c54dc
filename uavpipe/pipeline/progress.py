"""The progress bar. It draws only on a terminal, so logs from cron stay clean."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn


@contextmanager
def progress_bar(activity: str, total: int, unit: str = "photos") -> Iterator[Callable[[str], None]]:
    """Yields a function to call for each finished photo, with the devices in use."""
    console = Console(stderr=True)
    columns = (
        TextColumn(activity),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[pace]}"),
        TextColumn("{task.fields[devices]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not (total and console.is_terminal)) as progress:
        task = progress.add_task(activity, total=total, pace="", devices="starting")
        start = time.monotonic()

        def advance(devices: str) -> None:
            # Over the whole stage: photos finish in bursts, which mislead an estimate from the last few.
            done = progress.tasks[0].completed + 1
            rate = done / max(time.monotonic() - start, 1e-3)
            left = timedelta(seconds=round((total - done) / rate))
            progress.update(task, advance=1, pace=f"{rate:.2f} {unit}/s, {left} left", devices=devices)

        yield advance

"""The progress bar. It draws only on a terminal, so logs from cron stay clean."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(activity: str, total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call for each finished photo, with the devices in use."""
    console = Console(stderr=True)
    columns = (
        TextColumn(activity),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
        TextColumn("{task.fields[devices]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not (total and console.is_terminal)) as progress:
        task = progress.add_task(activity, total=total, rate="", devices="starting")
        start = time.monotonic()

        def advance(devices: str) -> None:
            rate = (progress.tasks[0].completed + 1) / max(time.monotonic() - start, 1e-3)
            progress.update(task, advance=1, rate=f"{rate:.2f} photos/s", devices=devices)

        yield advance

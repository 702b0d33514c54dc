"""`index.html` and `flights.csv`."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import pandas as pd

from uavpipe.publish.index import PAGE, TABLE, Figures, Row
from uavpipe.publish.record import REPORT
from uavpipe.publish.report.document import page_environment
from uavpipe.publish.report.privacy import without_folders
from uavpipe.publish.tables import write_csv
from uavpipe.storage import replacing, set_aside

COLUMNS = ["flight", "status", "reason", *(field.name for field in fields(Figures)), "source"]
_OWN = {PAGE: b'<meta name="generator" content="uavpipe">', TABLE: b"flight,status,reason,"}
_FIRST = ("failed", "waiting", "counting")  # what needs someone's eye


def write_index(out: Path, rows: Sequence[Row], language: Literal["en", "zh"] | None, alarm: str) -> None:
    """Each file is written whole or not at all. One of the same name that is not an index is set aside.

    `alarm` says why the batch stopped early, if it did.
    """
    for name, mark in _OWN.items():
        with suppress(FileNotFoundError):
            with (out / name).open("rb") as file:
                start = file.read(1024)
            if start and mark not in start:
                set_aside(out / name)
    _write_page(out / PAGE, rows, language, alarm)
    cells = [
        {"flight": row.name, "status": row.status, "reason": row.reason, "source": row.source}
        | (asdict(row.figures) if row.figures else {})
        for row in rows
    ]
    write_csv(out / TABLE, pd.DataFrame(cells, columns=COLUMNS, dtype=object))


def _write_page(path: Path, rows: Sequence[Row], language: str | None, alarm: str) -> None:
    own = {name: (files(__package__) / name).read_text(encoding="utf-8") for name in ("index.css", PAGE)}
    environment = page_environment(("text.css",), ("language.js",), own["index.css"])
    environment.filters["link"] = lambda name: f"./{quote(os.fsencode(name))}/{REPORT}"
    environment.filters["reason"] = _reason
    newest_first = sorted(rows, key=lambda row: (row.figures and row.figures.date) or "", reverse=True)
    page = environment.from_string(own[PAGE]).render(
        language=language,
        rows=sorted(newest_first, key=lambda row: _FIRST.index(row.status) if row.status in _FIRST else len(_FIRST)),
        tally=Counter(row.status for row in rows),
        updated=f"{datetime.now():%Y-%m-%d %H:%M}",
        table=TABLE,
        alarm=without_folders(alarm, {}),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def _reason(row: Row) -> str:
    """The page is passed around like a report, and names no folder of the machine."""
    return without_folders(row.reason.removeprefix(f"{row.source}: "), {"flight": row.source})

"""The rows of a batch's index, with nothing that is slow to import. `document` writes them."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from uavpipe.publish.record import GEOPACKAGE, RECORD, read_record

PAGE, TABLE = "index.html", "flights.csv"

Status = Literal["done", "failed", "waiting", "counting", "empty", "archived"]


@dataclass(frozen=True)
class Figures:
    """What a result folder says. What it does not know is None."""

    date: str | None  # of the first photo
    photos: int
    photos_skipped: int
    trees: int
    trees_counted: int
    fruit_count: int | None
    yield_kg: float | None
    yield_kg_low: float | None
    yield_kg_high: float | None
    processed: str | None


@dataclass(frozen=True)
class Row:
    """Unless it is done or archived, a flight's figures are those of an earlier count."""

    name: str  # of its result folder
    status: Status
    reason: str = ""
    figures: Figures | None = None
    source: str = ""  # the flight's path


def read_figures(out: Path) -> Figures | None:
    """None if the folder holds no sound result. They are read from it, since `calibrate` may have changed it."""
    try:
        stamps = tuple(
            (status.st_size, status.st_mtime_ns, status.st_ino)
            for status in ((out / name).stat() for name in (RECORD, GEOPACKAGE))
        )
        return _figures(out, stamps)
    except (OSError, sqlite3.Error, KeyError, TypeError, ValueError, AttributeError):
        return None


def query(out: Path, select: str) -> list[tuple[Any, ...]]:
    """Rows of a result's GeoPackage. As immutable, it is not locked, and gets no -wal file."""
    address = f"file:{quote(os.fsencode(out / GEOPACKAGE), safe='')}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute(select).fetchall()


@lru_cache(maxsize=100_000)  # the index is written after each flight, and lists them all
def _figures(out: Path, _stamps: object) -> Figures | None:
    if not (record := read_record(out)):
        return None
    [trees] = query(out, "SELECT count(*), count(fruit_count), sum(fruit_count) FROM trees")
    [photos] = query(out, "SELECT count(*), total(status = 'skipped') FROM photos")
    kg = (record.get("calibration") or {}).get("yield_kg") or {}
    return Figures(
        date=record["taken"][0].partition("T")[0] if record.get("taken") else None,
        photos=photos[0] - int(photos[1]),
        photos_skipped=int(photos[1]),
        trees=trees[0],
        trees_counted=trees[1],
        fruit_count=trees[2],
        yield_kg=kg.get("value"),
        yield_kg_low=kg.get("low"),
        yield_kg_high=kg.get("high"),
        processed=record.get("started"),
    )

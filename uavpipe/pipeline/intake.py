"""The start of a command: its folders are checked, and the flight is read."""

import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight, read_flight
from uavpipe.pipeline.outcome import counted
from uavpipe.pipeline.record import earlier_record

READING_THREADS = 4  # enough to keep a card reader or a network share busy


def take_in(folder: Path, out: Path) -> tuple[Flight, list[str]]:
    """The flight, and notes on files left out of it. `out` is made now, so that a bad one fails before the work."""
    if out.resolve() == folder.resolve():
        raise InputError(f"--out {out}: that is the folder of the photos, which is never written to; choose another")
    with ThreadPoolExecutor(READING_THREADS) as pool:
        flight = read_flight(folder, pool.map)
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}); choose another folder with --out") from None
    notes = [f"Left out {counted(len(flight.duplicates), 'repeated photo')}."] if flight.duplicates else []
    return flight, notes


def default_out(flight: Path) -> Path:
    """results/<flight name>, but never inside the flight, and never the result of another flight of that name."""
    flight = flight.resolve()
    results = flight.parent / "results" if Path.cwd().is_relative_to(flight) else Path("results")
    name = flight.stem if flight.is_file() else flight.name or "flight"
    folders = (results / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(out for out in folders if earlier_record(out).get("flight", str(flight)) == str(flight))

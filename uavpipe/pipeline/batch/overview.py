"""Keeping the index true to the states and the result folders, whichever batch changed them."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from uavpipe.errors import in_words
from uavpipe.pipeline.batch.contents import digest
from uavpipe.pipeline.batch.inbox import Inbox
from uavpipe.pipeline.batch.state import State, Store
from uavpipe.publish.index import PAGE, TABLE, Row, read_figures
from uavpipe.settings.batch import BatchSettings
from uavpipe.storage import set_aside
from uavpipe.storage.swap import fingerprint

LOCK_S = 60  # another batch holds it only while it writes the two files
RESERVE_BYTES = 256 * 1024  # held for the index, so that it can tell of a full disk: enough for 200 flights


def list_rows(store: Store, inbox: Inbox, stop: Exception | None, due: Collection[str]) -> list[Row]:
    """Every flight of the inbox, and every result in the folder, whose flight may have been cleared away.

    The result of a flight that is `due` is out of date, whatever its state says.
    """
    unreached = f"the batch stopped before its turn: {stop}" if stop else "its turn has not come"
    states = {entry.name: State(name=entry.name, source="", reason=unreached) for entry in inbox.flights}
    present = set(states)
    states |= store.all()
    gone = inbox.strays.keys() - present  # such as a flight whose link now leads nowhere
    rows = [Row(name, "failed", reason, read_figures(store.out / name)) for name, reason in inbox.strays.items()]
    for name in (states.keys() | {path.name for path in store.out.iterdir()}) - gone:
        state, figures = states.get(name), read_figures(store.out / name)
        if not state or not (name in present or os.path.lexists(state.source)):
            rows += [Row(name, "archived", figures=figures)] if figures else []
        elif store.marker(name).exists():
            rows.append(Row(name, "counting", figures=figures, source=state.source))
        elif name in due and state.status == "done" and stop:
            rows.append(Row(name, "waiting", unreached, figures, state.source))
        else:
            rows.append(Row(name, state.status, _reason(state), figures, state.source))
    return sorted(rows, key=lambda row: (row.name.casefold(), row.name))


def update_index(
    store: Store, inbox: Inbox, settings: BatchSettings, stop: Exception | None, due: Collection[str]
) -> None:
    """Files that are up to date are left alone, which spares a batch with nothing to do the loading of pandas."""
    written, reserve, table = store.folder / "index.written", store.folder / "index.reserve", store.out / TABLE
    with FileLock(store.folder / "index.lock", timeout=LOCK_S):
        rows, alarm = list_rows(store, inbox, stop, due), in_words(stop) if stop else ""
        facts = [[astuple(row) for row in rows], alarm, settings.language, metadata.version("uavpipe")]
        last = written.read_bytes() if written.exists() else b""
        with suppress(FileNotFoundError):
            if last.split() == _stamp(facts, store.out):
                return
        from uavpipe.publish.index.document import write_index

        reserve.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            if last.split()[1:] not in ([], [fingerprint(table).encode()]):
                set_aside(table)  # someone has edited it
        written.unlink(missing_ok=True)
        try:
            write_index(store.out, rows, settings.language, alarm)
        except OSError:
            written.write_bytes(last)  # the old table may be open in Excel, and be saved with edits later
            raise
        written.write_bytes(b" ".join(_stamp(facts, store.out)))
        with suppress(OSError):
            reserve.write_bytes(bytes(RESERVE_BYTES))


def _stamp(facts: object, out: Path) -> list[bytes]:
    return [digest([facts, (out / PAGE).stat().st_mtime_ns]).encode(), fingerprint(out / TABLE).encode()]


def _reason(state: State) -> str:
    if state.status != "failed":
        return state.reason
    then = "The next batch tries again." if state.tries_left else "It is tried again when it changes, or with --retry."
    return f"{state.reason.rstrip('.')}. {then}"

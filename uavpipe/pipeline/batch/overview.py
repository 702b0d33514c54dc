"""Keeping the index true to the states and the result folders, whichever batch changed them."""

import os
from contextlib import suppress
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from uavpipe.pipeline.batch.contents import digest
from uavpipe.pipeline.batch.inbox import Inbox
from uavpipe.pipeline.batch.state import State, Store
from uavpipe.publish.index import PAGE, TABLE, Row, read_figures
from uavpipe.settings.batch import BatchSettings

LOCK_S = 60  # another batch holds it only while it writes the two files


def list_rows(store: Store, inbox: Inbox, stop: Exception | None) -> list[Row]:
    """Every flight of the inbox, and every result in the folder, whose flight may have been cleared away."""
    unreached = f"the batch stopped before its turn: {stop}" if stop else "its turn has not come"
    states = {entry.name: State(name=entry.name, source="", reason=unreached) for entry in inbox.flights}
    present = set(states)
    states |= store.all()
    rows = [Row(name, "failed", reason) for name, reason in inbox.strays.items()]
    for name in states.keys() | {path.name for path in store.out.iterdir()}:
        state, figures = states.get(name), read_figures(store.out / name)
        if not state or not (name in present or os.path.lexists(state.source)):
            rows += [Row(name, "archived", figures=figures)] if figures else []
        elif store.marker(name).exists():
            rows.append(Row(name, "counting", figures=figures, source=state.source))
        else:
            rows.append(Row(name, state.status, _reason(state), figures, state.source))
    return sorted(rows, key=lambda row: (row.name.casefold(), row.name))


def update_index(store: Store, inbox: Inbox, settings: BatchSettings, stop: Exception | None) -> None:
    """Files that are up to date are left alone, which spares a batch with nothing to do the loading of pandas."""
    with FileLock(store.folder / "index.lock", timeout=LOCK_S):
        rows, written = list_rows(store, inbox, stop), store.folder / "index.written"
        facts = [[astuple(row) for row in rows], settings.language, metadata.version("uavpipe")]
        with suppress(OSError):
            if written.read_bytes() == _stamp(facts, store.out):
                return
        from uavpipe.publish.index.document import write_index

        write_index(store.out, rows, settings.language)
        written.write_bytes(_stamp(facts, store.out))


def _stamp(facts: object, out: Path) -> bytes:
    return digest([facts, [(out / name).stat().st_mtime_ns for name in (PAGE, TABLE)]]).encode()


def _reason(state: State) -> str:
    if state.status != "failed":
        return state.reason
    then = "The next batch tries again." if state.tries_left else "It is tried again when it changes, or with --retry."
    return f"{state.reason.rstrip('.')}. {then}"

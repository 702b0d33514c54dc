"""`uavpipe batch`: every new or changed flight of an inbox, once."""

import os
import time
from collections import Counter as Tally
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uavpipe.errors import ClusterError, InputError, WorkerError, in_words
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.batch.completion import run_on_done
from uavpipe.pipeline.batch.counter import Counter
from uavpipe.pipeline.batch.inbox import Entry, Inbox, check_folders, check_mount, read_inbox
from uavpipe.pipeline.batch.log import Log, printable
from uavpipe.pipeline.batch.options import check_defaults
from uavpipe.pipeline.batch.overview import list_rows, update_index
from uavpipe.pipeline.batch.state import Store
from uavpipe.pipeline.batch.turns import Turns
from uavpipe.pipeline.outcome import SKIPPED_SHOWN, Outcome
from uavpipe.publish.index import PAGE, Row
from uavpipe.settings import settle
from uavpipe.settings.batch import BatchSettings
from uavpipe.storage import NO_ROOM, drafting
from uavpipe.wording import counted

LOOKS = 4  # at a flight that keeps changing, with --quiet-s between them. After that it is the next batch's


@dataclass(frozen=True, kw_only=True)
class Batch(Outcome):
    """`skipped` are the flights without an up-to-date result, and those just counted without some of their photos."""

    flights: list[Row]  # as in the index
    counted: list[str]  # by this batch
    out: Path
    log: Log

    @property
    def text(self) -> str:
        lines = [self.headline, *(f"  {each.name}: {each.reason}" for each in self.skipped[:SKIPPED_SHOWN])]
        if len(self.skipped) > SKIPPED_SHOWN:
            lines.append(f"  and {len(self.skipped) - SKIPPED_SHOWN:,} more")
        return "\n".join(map(printable, [*lines, *self.notes, self.files]))

    @property
    def summary(self) -> str:
        """As JSON if the log is, so that the two can go to one file."""
        if self.log.form == "plain":
            return self.text
        statuses = Tally(row.status for row in self.flights)
        return self.log.line("summary", self.text, counted=self.counted, statuses=statuses)


def batch(inbox: str | Path, *, config: str | Path | None = None, **options: Any) -> Batch:
    """Count each flight of the inbox that is new or has changed. Options are those of BatchSettings."""
    settings, folder = settle(BatchSettings, config, options), Path(os.path.abspath(inbox))  # noqa: PTH100
    store, log, notes = Store(settings.out.absolute()), Log(settings.log), dict[str, str]()
    found = Inbox([], {})
    stop: Exception | None = None

    def changed() -> None:
        notes.pop(PAGE, None)
        now = found
        with suppress(InputError):  # Read again, since another batch may have seen flights that came later.
            now = read_inbox(folder, store.out, store.all())
        try:
            update_index(store, now, settings, stop, turns.due)
        except OSError as error:  # such as the table open in Excel, which is no reason to stop counting
            notes[PAGE] = f"it could not be brought up to date ({error}); close it, or free some space"

    with Counter(settings, log) as counter:
        turns = Turns(settings, store, counter, log, changed)
        try:
            _prepare(folder, settings, store)
            found = read_inbox(folder, store.out, store.all())
            _take_turns(turns, found, lambda: _prepare(folder, settings, store))
        except (InputError, WorkerError, OSError) as error:
            stop = error
        except KeyboardInterrupt:
            log.tell("stopped", "by a signal; the next batch goes on from here")
            raise
        finally:
            if begun := os.path.lexists(store.folder):  # or else the very first batch is refused
                changed()
    rows = list_rows(store, found, stop, turns.due) if begun else []
    outcome = _outcome(turns, rows, {entry.name for entry in found.flights} | {*found.strays}, notes)
    if settings.on_done and (turns.answers or stop):
        outcome.skipped.extend(run_on_done(settings.on_done, _facts(outcome, stop), log))
    if stop and begun:
        log.tell("stopped", in_words(stop))
    if stop:
        raise stop
    return outcome


def _prepare(inbox: Path, settings: BatchSettings, store: Store) -> None:
    check_folders(inbox, settings.out)
    check_defaults(settings)
    try:
        with drafting(store.folder):
            pass
    except OSError as error:
        if error.errno in NO_ROOM:
            raise
        raise InputError(
            f"{settings.out}: cannot be written ({error.strerror}); check it, or choose another --out"
        ) from None
    check_mount(inbox, store)


def _take_turns(turns: Turns, inbox: Inbox, check_inbox: Callable[[], None]) -> None:
    """Those that were begun before go last: one that kills the whole batch must not stand in the others' way."""
    begun = {name for name, state in turns.store.all().items() if state.begun}
    due = sorted(filter(turns.is_due, inbox.flights), key=lambda entry: entry.name in begun)
    flights = counted(len(inbox.flights) + len(inbox.strays), "flight")
    turns.log.tell("started", f"{flights} in the inbox, {len(due):,} to look at")
    for name, reason in inbox.strays.items():
        turns.log.tell("failed", reason, name)
    turns.due.update(entry.name for entry in due)
    ready_at = dict.fromkeys(due, 0.0)
    looks, places = Tally[Entry](), {entry: os.path.realpath(entry.out) for entry in due}
    while ready_at:
        now, coming = time.monotonic(), {places[entry] for entry in ready_at}
        # Of those that are ready, the first; but a flight follows the one that it takes its ids from.
        entry = min(ready_at, key=lambda entry: (turns.earlier.get(entry) in coming, max(ready_at[entry], now)))
        time.sleep(max(ready_at.pop(entry) - now, 0.0))
        left_s, looks[entry] = turns.take(entry), looks[entry] + 1
        turns.due.discard(entry.name)
        check_inbox()  # if its share has gone, the other flights would seem empty
        if left_s is not None and looks[entry] < LOOKS:
            ready_at[entry] = time.monotonic() + left_s
        # Each of the others would wait for it in vain.
        if (answer := turns.answers.get(entry.name)) and answer.fault == "cluster" and turns.settings.scheduler:
            raise ClusterError(answer.text)
    # The other flights have had their turn, but the machine needs someone.
    for answer in turns.answers.values():
        if answer.fault in ("disk", "cluster"):
            raise WorkerError(answer.text)


def _outcome(turns: Turns, rows: list[Row], ours: set[str], notes: dict[str, str]) -> Batch:
    done = {name: answer for name, answer in turns.answers.items() if not answer.fault}
    words = {"done": "up to date", "failed": "failed", "waiting": "waiting", "empty": "empty"}
    tally, skipped = Tally[str](), []
    for row in (row for row in rows if row.name in ours):
        elsewhere = row.status == "counting" or (row.name in turns.busy and row.status == "waiting")
        word = "counted now" if row.name in done else "with another batch" if elsewhere else words[row.status]
        tally[word] += 1
        if word in ("failed", "waiting") or (row.name in done and done[row.name].unused):
            skipped.append(Skipped(row.name, row.reason))
        elif row.name in done and (photos := done[row.name].skipped):
            skipped.append(Skipped(row.name, f"counted without {counted(photos, 'photo')}; its report says why"))
    order = ["counted now", *words.values(), "with another batch"]
    parts = ", ".join(f"{tally[word]:,} {word}" for word in order if tally[word])
    return Batch(
        headline=f"{counted(tally.total(), 'flight')}: {parts}." if parts else "No flight was found in the inbox.",
        skipped=skipped + [Skipped(*note) for note in notes.items()],
        notes=[],
        files=f"Open {turns.settings.out / PAGE} in a browser.",
        flights=rows,
        counted=list(done),
        out=turns.settings.out,
        log=turns.log,
    )


def _facts(outcome: Batch, stop: Exception | None) -> dict[str, object]:
    statuses = Tally(row.status for row in outcome.flights)
    return {
        "OUT": outcome.out.absolute(),
        "STATUS": "stopped" if stop else "partial" if outcome.skipped else "ok",
        "COUNTED": len(outcome.counted),
        "FAILED": statuses["failed"],
        "WAITING": statuses["waiting"],
        "SUMMARY": f"Stopped: {printable(in_words(stop))}\n{outcome.text}" if stop else outcome.text,
    }

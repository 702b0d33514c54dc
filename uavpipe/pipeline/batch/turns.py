"""One flight's turn: whether it is due and ready, counting it, and what is remembered of that."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.flight.files import list_folder
from uavpipe.pipeline.batch.contents import digest
from uavpipe.pipeline.batch.counter import Answer, Counter
from uavpipe.pipeline.batch.inbox import Entry
from uavpipe.pipeline.batch.log import Log
from uavpipe.pipeline.batch.options import Order, read_order
from uavpipe.pipeline.batch.state import State, Store
from uavpipe.pipeline.batch.succession import is_anothers, set_result_aside
from uavpipe.publish.index import read_figures
from uavpipe.publish.record import GEOPACKAGE, REPORT, read_record
from uavpipe.settings.batch import BatchSettings

TRIES = 3  # for a flight that crashes: memory may have been short for another reason, and each try adds to the cache
KILLED = "the last batch was killed while it counted this flight; if memory was short, try fewer --workers"
STOPPED = "its count was stopped; the next batch goes on with it"
EMPTY = "no photo or video is in it"


@dataclass
class Turns:
    settings: BatchSettings
    store: Store
    counter: Counter
    log: Log
    changed: Callable[[], None]  # is called before and after each count
    answers: dict[str, Answer] = field(default_factory=dict)  # of the flights that this batch has tried
    busy: set[str] = field(default_factory=set)  # those that another batch has
    due: set[str] = field(default_factory=set)  # those whose turn has not come, or not ended
    earlier: dict[Entry, str] = field(default_factory=dict)  # the result that each takes its ids from, if any
    _seen: dict[str, tuple[str, float]] = field(default_factory=dict)  # how each flight looked, and since when

    def is_due(self, entry: Entry) -> bool:
        """A first look, without the lock. From here on the flight is watched."""
        order, state = read_order(entry, self.settings), self.store.get(entry.name)
        self._unquiet_s(entry, order)
        if order.settings and (earlier := order.settings.earlier):
            self.earlier[entry] = os.path.realpath(earlier if earlier.name.lower() != GEOPACKAGE else earlier.parent)
        return not state or self.store.marker(entry.name).exists() or self._is_due(entry, state, order)

    def take(self, entry: Entry) -> float | None:
        """Deal with the flight, or return the seconds after which it may be ready."""
        with self.store.taking(entry.name) as free:
            stored = self.store.get(entry.name) if free else None
            if not free or (stored and Path(stored.source).name != entry.source.name):
                self.busy.add(entry.name)
                self.log.tell("busy", "another batch has it", entry.name)
                return None
            state = (stored or State(name=entry.name, source="")).but(source=str(entry.source))
            if (marker := self.store.marker(entry.name)).exists():
                # It costs no try. What a flight can do to the count, it does to the other process.
                self.log.tell("note", KILLED, entry.name)
                marker.unlink()
            order = read_order(entry, self.settings)
            if not self._is_due(entry, state, order):
                return None
            return self._take(entry, state, order)

    def _is_due(self, entry: Entry, state: State, order: Order) -> bool:
        if state.status == "waiting" or order.signature != state.signature:
            return True
        if state.status == "done":
            # A photo that was skipped may have been mended, or made readable, under its old size and time.
            mended = state.skipped > 0 and (order.exact != state.exact or self.settings.retry)
            return mended or not (read_figures(entry.out) and (entry.out / REPORT).exists())
        again = state.status == "failed" and (state.tries_left > 0 or self.settings.retry)
        return again or order.exact != state.exact

    def _take(self, entry: Entry, state: State, order: Order) -> float | None:
        half = order.contents.unfinished(self.settings.stalled_min * 60)
        if left_s := self._unquiet_s(entry, order):
            self._keep(state.but(status="waiting", reason="it is still being copied, or was a moment ago"))
            return left_s
        if half:
            reason = f"it is still being copied: {half} is unfinished; finish the copy, or delete that file"
            self._keep(state.but(status="waiting", reason=reason))
            return None
        if order.exact != state.exact or self.settings.retry or not state.tries_left:
            state = state.but(tries_left=TRIES)
        state = state.but(signature=order.signature, exact=order.exact)
        if not order.settings:
            self.answers[entry.name] = Answer(fault="input", text=order.refusal or "")
            self._keep(state.but(status="failed", reason=order.refusal, tries_left=0))
        elif not order.contents.pictures and not list_folder(entry.source).closed:
            self._keep(state.but(status="empty", reason=EMPTY))
        else:
            left = self._count(entry, state, order)
            self.changed()
            return left
        return None

    def _count(self, entry: Entry, state: State, order: Order) -> float | None:
        assert order.settings
        self.counter.start()
        if is_anothers(entry.out, order.contents) and not self._set_aside(entry, state):
            return None
        marker = self.store.marker(entry.name)
        self.store.put(state := state.but(status="waiting", reason=STOPPED, begun=True))
        try:
            marker.touch()
            self.log.tell("counting", str(entry.source), entry.name)
            self.changed()
            answer = self._ask(entry, order)
        except BaseException:
            marker.unlink(missing_ok=True)
            self.changed()  # first, since a stopped command has little time
            self.counter.stop()  # while the lock is held
            raise
        marker.unlink(missing_ok=True)
        after = read_order(entry, self.settings)
        if after.exact != order.exact and answer.fault in (None, "input", "crash"):
            self._keep(state.but(reason="it changed while it was counted, and is to be counted again"))
            return self._unquiet_s(entry, after)
        self.answers[entry.name] = answer
        if not answer.fault:
            figures = read_figures(entry.out)
            reason = "" if figures and figures.trees_counted else f"{answer.text} Its report says more."
            reason = f"{reason} {answer.unused}".strip()
            done = state.but(status="done", reason=reason, tries_left=0, begun=False, skipped=answer.skipped)
            self._keep(done, answer)
        elif answer.fault == "input":
            self._keep(state.but(status="failed", reason=answer.text, tries_left=0))
        elif answer.fault == "crash":
            self._keep(state.but(status="failed", reason=answer.text, tries_left=state.tries_left - 1))
        else:
            self._keep(state.but(reason=answer.text))
        return None

    def _ask(self, entry: Entry, order: Order) -> Answer:
        """A harvest table that is of no use, such as one still being filled in, is not to cost the first counts."""
        assert order.settings
        answer, table = self.counter.count(entry.source, order.settings), order.carried_harvest
        is_its_fault = answer.fault == "input" and table and table.name in answer.text
        if not is_its_fault or read_record(entry.out).get("calibration"):
            return answer
        plain = self.counter.count(entry.source, order.settings.model_copy(update={"harvest": None}))
        unused = f"It was counted without its harvest table: {answer.text}"
        return plain.model_copy(update={"unused": unused, "notes": [unused, *plain.notes]})

    def _set_aside(self, entry: Entry, state: State) -> bool:
        try:
            aside = set_result_aside(entry.out)
        except (InputError, OSError) as error:
            self._keep(state.but(status="waiting", reason=f"another flight's result is in the way: {error}"))
            return False
        self.log.tell("note", f"the result of an earlier flight of this name is now {aside.name}", entry.name)
        return True

    def _unquiet_s(self, entry: Entry, order: Order) -> float:
        """By its files' times or by watching, whichever shows more: the clock of a card or a server may be ahead."""
        look, now = digest([order.exact, order.contents.files, order.contents.temporary]), time.monotonic()
        earlier = self._seen.get(entry.name)
        if not earlier or earlier[0] != look:
            # One that was seen to change is not trusted, however old its times.
            self._seen[entry.name] = look, now - (0.0 if earlier else max(time.time() - order.touched_s, 0.0))
        return max(self.settings.quiet_s - (now - self._seen[entry.name][1]), 0.0)

    def _keep(self, state: State, answer: Answer | None = None) -> None:
        if state != self.store.get(state.name):
            if answer:
                self.log.tell("done", answer.text, state.name, skipped=answer.skipped, notes=answer.notes)
                for note in answer.notes if self.log.form == "plain" else ():
                    self.log.tell("note", note, state.name)
            else:
                self.log.tell(state.status, state.reason, state.name)
            self.store.put(state)

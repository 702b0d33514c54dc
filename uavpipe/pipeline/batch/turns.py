"""One flight's turn: whether it is due and ready, counting it, and what is remembered of that."""

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import VIDEO_SUFFIXES, list_folder
from uavpipe.pipeline.batch.contents import MARKS, Contents, digest
from uavpipe.pipeline.batch.counter import Answer, Counter
from uavpipe.pipeline.batch.inbox import Entry
from uavpipe.pipeline.batch.log import Log
from uavpipe.pipeline.batch.options import Order, read_order
from uavpipe.pipeline.batch.state import State, Store
from uavpipe.publish.index import REPORT, read_figures
from uavpipe.publish.record import read_record
from uavpipe.settings.batch import BatchSettings
from uavpipe.storage import claiming

TRIES = 3  # for a flight that crashes: memory may have been short for another reason, and each try adds to the cache
KILLED = "the batch was killed while it counted this flight, perhaps for lack of memory; try fewer --workers"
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
    _seen: dict[str, tuple[str, float]] = field(default_factory=dict)  # how each flight looked, and since when

    def is_due(self, entry: Entry) -> bool:
        """A first look, without the lock. From here on the flight is watched."""
        order, state = read_order(entry, self.settings), self.store.get(entry.name)
        self._unquiet_s(entry, order)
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
                state = self._keep(_crashed(state, KILLED))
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
            mended = state.skipped > 0 and order.exact != state.exact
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
        if _is_another_flights(entry, state, order.contents):
            if not self._set_aside(entry, state):
                return None
            state = state.but(marks=[])
        marker = self.store.marker(entry.name)
        self.store.put(state := state.but(status="waiting", reason=STOPPED, begun=True))
        try:
            marker.touch()
            self.log.tell("counting", str(entry.source), entry.name)
            self.changed()
            answer = self.counter.count(entry.source, order.settings)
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
            figures, marks = read_figures(entry.out), order.contents.marks()[:MARKS]
            reason = "" if figures and figures.trees_counted else f"{answer.text} Its report says more."
            state = state.but(status="done", reason=reason, tries_left=0, begun=False)
            self._keep(state.but(skipped=answer.skipped, marks=marks), answer)
        elif answer.fault == "input":
            self._keep(state.but(status="failed", reason=answer.text, tries_left=0))
        else:
            self._keep(_crashed(state, answer.text) if answer.fault == "crash" else state.but(reason=answer.text))
        return None

    def _set_aside(self, entry: Entry, state: State) -> bool:
        """Each card is named DCIM, and last week's result must not make way for this week's."""
        names = (entry.out.with_name(f"{entry.name}.earlier-{number}") for number in itertools.count(1))
        aside = next(name for name in names if not os.path.lexists(name))
        try:
            with claiming(entry.out):  # no command is writing there. Windows renames no folder with a held lock
                pass
            entry.out.rename(aside)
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

    def _keep(self, state: State, answer: Answer | None = None) -> State:
        if state != self.store.get(state.name):
            if answer:
                self.log.tell("done", answer.text, state.name, skipped=answer.skipped, notes=answer.notes)
            else:
                self.log.tell(state.status, state.reason, state.name)
            self.store.put(state)
        return state


def _crashed(state: State, reason: str) -> State:
    return state.but(status="failed", reason=reason, tries_left=max(state.tries_left - 1, 0))


def _is_another_flights(entry: Entry, state: State, contents: Contents) -> bool:
    """Whether the folder holds the result of a flight that shares no picture with this one."""
    if not (record := read_record(entry.out)):
        return False
    if state.marks:
        return set(state.marks).isdisjoint(contents.marks())
    # With no state there is only the record's first photo, which for a video or a mosaic is no photo of the flight.
    suffixes = {file.suffix for file in contents.pictures}
    if suffixes & VIDEO_SUFFIXES or suffixes <= {".tif", ".tiff"}:
        return False
    from uavpipe.flight.folder import read_photo  # slow to load

    try:
        first = record["first_photo"]
        return bool(read_photo(entry.source / first["name"], first["name"]).digest != first["digest"])
    except (KeyError, TypeError):
        return False
    except PhotoError:
        return True

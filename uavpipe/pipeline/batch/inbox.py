"""What lies in the inbox, and the name of each flight's result."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.flight.files import PHOTO_SUFFIXES, RAW_SUFFIXES, SYSTEM_FOLDERS, VIDEO_SUFFIXES, Listing
from uavpipe.pipeline.batch.contents import digest
from uavpipe.pipeline.batch.state import STATES, State, Store
from uavpipe.publish.index import PAGE, TABLE
from uavpipe.publish.record import read_record
from uavpipe.storage import replacing
from uavpipe.wording import counted, listed

ARCHIVE_SUFFIXES = {".zip", ".7z", ".rar", ".tar", ".gz", ".tgz"}


@dataclass(frozen=True)
class Entry:
    source: Path  # absolute: a folder, or a loose file
    out: Path

    @property
    def name(self) -> str:
        return self.out.name


@dataclass(frozen=True)
class Inbox:
    flights: list[Entry]
    strays: dict[str, str]  # why each is not counted, for what looks like a flight and is none


def check_folders(inbox: Path, out: Path) -> None:
    if not os.path.isdir(inbox):  # noqa: PTH112 - Path.is_dir() raises where permission is lacking
        raise InputError(f"{inbox}: no such folder; mount its disk, or give the folder that flights are copied into")
    inbox, place = inbox.resolve(), out.resolve()
    if place.is_relative_to(inbox) and (place.parent != inbox or _holds_other_things(place)):
        raise InputError(
            f"--out {out}: that is the inbox or part of a flight, which are never written to; choose a new folder"
        )


def check_mount(inbox: Path, store: Store) -> None:
    """A share that is not mounted looks like an empty inbox, so the place where its disk was mounted is kept."""
    kept, inbox = store.folder / f"{digest(str(inbox))}.mount", inbox.resolve()
    mount = os.fsencode(next(filter(os.path.ismount, (inbox, *inbox.parents)), inbox.anchor))
    before = kept.read_bytes() if kept.exists() else b""
    if before and not os.path.ismount(before) and not any(inbox.iterdir()):
        raise InputError(f"{inbox}: it is empty, and its disk is no longer mounted at {os.fsdecode(before)}; mount it")
    if mount != before:
        with replacing(kept) as draft:
            draft.write_bytes(mount)


def read_inbox(inbox: Path, out: Path, states: Mapping[str, State]) -> Inbox:
    """`states` are by the name of the result."""
    try:
        paths = sorted(path for path in inbox.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{inbox}: cannot be read ({error.strerror}); check its permissions") from None
    folders, files, photos, strays = [], [], [], {}
    known = {state.source for state in states.values()}
    for path in paths:
        suffix = path.suffix.lower()
        if os.path.isdir(path):  # noqa: PTH112
            folders += [path] * _is_flight(path, out)
        elif path.is_symlink() and not os.path.exists(path):  # noqa: PTH110
            strays[path.name] = "the link leads nowhere; mount its disk, or remove it"
        elif suffix in VIDEO_SUFFIXES or str(path) in known:
            files.append(path)
        elif suffix in (".tif", ".tiff"):
            if is_mosaic := _is_orthomosaic(path):
                files.append(path)
            elif is_mosaic is False:
                strays[path.name] = "no whole orthomosaic; finish its copy, or if it is a photo put it into a folder"
        elif suffix in PHOTO_SUFFIXES | RAW_SUFFIXES:
            photos.append(path.name)
        elif suffix in ARCHIVE_SUFFIXES and not os.path.lexists(path.with_suffix("")):
            strays[path.name] = "an archive is not opened; unpack it into a folder of the inbox"
    if photos:
        strays[listed(photos, 1)] = (
            f"{counted(len(photos), 'photo')} in no folder; put each flight's photos into a folder of their own"
        )
    names = {path: path.name for path in folders} | {path: path.stem.rstrip(". ") or "flight" for path in files}
    return Inbox(_named(names, inbox, out, states), strays)


def _holds_other_things(folder: Path) -> bool:
    if not folder.is_dir() or (folder / STATES).exists() or (folder / TABLE).exists():
        return False
    return not all(path.name.startswith(".") or read_record(path) for path in folder.iterdir())


def _is_flight(folder: Path, out: Path) -> bool:
    if folder.name.lower() in SYSTEM_FOLDERS or out.resolve().is_relative_to(folder.resolve()):
        return False
    return not os.path.lexists(folder / STATES) and "written_by" not in read_record(folder)


def _is_orthomosaic(path: Path) -> bool | None:
    """None for another map, such as a surface model."""
    from uavpipe.flight.orthomosaic.files import mosaic_in  # slow to load

    try:
        return mosaic_in(Listing(path.parent, photos=[path])) is not None
    except InputError:
        return None


def _is_free(place: Path) -> bool:
    """Not a file, nor the work of a command such as `merge` or `track`."""
    if not os.path.isdir(place):  # noqa: PTH112
        return not os.path.lexists(place)
    return read_record(place).get("command") in (None, "run", "detect")


def _named(names: dict[Path, str], inbox: Path, out: Path, states: Mapping[str, State]) -> list[Entry]:
    """A flight keeps the folder that it had. Names differ in more than letter case, since on some disks they must."""
    owned: dict[Path, str] = {}
    for name, state in states.items():
        source = Path(state.source)
        here = inbox / source.name
        # A flight that is gone from its old place and has come here was moved.
        if here in names and (source == here or not source.exists() or source.resolve() == here.resolve()):
            owned[here] = name if source == here else owned.get(here, name)
    taken = {name.casefold() for name in (*states, PAGE, TABLE)}
    if inbox.resolve().is_relative_to(out.resolve()):
        taken.add(inbox.resolve().relative_to(out.resolve()).parts[0].casefold())
    # A result that no batch made, as from an earlier release, is first offered to the flight of its very name.
    for source, name in sorted(names.items(), key=lambda item: not os.path.lexists(out / item[1])):
        if source not in owned:
            choices = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
            owned[source] = next(each for each in choices if each.casefold() not in taken and _is_free(out / each))
            taken.add(owned[source].casefold())
    return [Entry(source, out / name) for source, name in sorted(owned.items())]

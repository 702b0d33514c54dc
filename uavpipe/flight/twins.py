"""Telling which files show the same shot as a better one."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import PurePosixPath

from uavpipe.flight.photo import Photo

# The ends of the names in one shot's set, best first. The wide picture beats the zoom because it covers more trees.
MEMBERS = (
    "",
    "D",
    "V",
    "W",
    "RGB",
    "Z",
    "S",
    "T",
    "R",
    "F",
    "MS_G",
    "MS_R",
    "MS_RE",
    "MS_NIR",
    "GRE",
    "RED",
    "REG",
    "NIR",
)
SET_NAME = re.compile(rf"(DJI|IMG)_(?:(\d{{14}})_)?([\d_]*\d)(?:_({'|'.join(MEMBERS[1:])})(?:_.*)?)?")
# The cameras of one aircraft stamp a shot up to this far apart.
SAME_SHOT = timedelta(seconds=2)


def lesser_set_members(names: Sequence[str], usable: Sequence[Photo]) -> set[str]:
    """The names, such as `DJI_0001_T.JPG`, for whose shot the same folder has a better member that is usable."""
    sets = defaultdict(list)
    for photo in usable:
        if member := _set_member(photo.name):
            sets[member[0]].append(member[1:])
    lesser = set()
    for name in names:
        if member := _set_member(name):
            shot, rank, time_s = member
            if any(other < rank and abs(other_s - time_s) <= SAME_SHOT.seconds for other, other_s in sets[shot]):
                lesser.add(name)
    return lesser


def _set_member(name: str) -> tuple[tuple[str, ...], int, int] | None:
    """The shot, the member's rank, and the time of day in its name in seconds."""
    path = PurePosixPath(name)
    match = SET_NAME.fullmatch(path.stem.upper())
    if not match:
        return None
    prefix, stamp, number, member = match.groups("")
    time_s = int(stamp[8:10]) * 3600 + int(stamp[10:12]) * 60 + int(stamp[12:]) if stamp else 0
    return (str(path.parent), prefix, stamp[:8], number), MEMBERS.index(member), time_s


def other_band_twins(others: Sequence[Photo], colour: Sequence[Photo]) -> set[str]:
    """The names of thermal and single-band photos that share a capture id, a name or a moment with a colour photo."""
    captures = {photo.capture_id for photo in colour if photo.capture_id}
    stems = {stem_of(photo.name) for photo in colour}
    times = sorted(photo.taken for photo in colour if photo.taken)

    def has_twin(photo: Photo) -> bool:
        if photo.capture_id in captures or stem_of(photo.name) in stems:
            return True
        if photo.taken is None:
            return False
        after = bisect_left(times, photo.taken)
        return any(abs(time - photo.taken) <= SAME_SHOT for time in times[max(0, after - 1) : after + 1])

    return {photo.name for photo in others if has_twin(photo)}


def exported_copies(photos: Sequence[Photo]) -> set[str]:
    """The names of photos that repeat another's file name, time and place at a smaller size or in another format."""

    def form(photo: Photo) -> tuple[int, bool]:
        return photo.width * photo.height, photo.path.suffix.lower() in (".jpg", ".jpeg")

    shots = defaultdict(list)
    for photo in photos:
        if photo.taken and photo.lon_lat:
            shots[photo.path.stem.casefold(), photo.taken, photo.lon_lat].append(photo)
    copies = set()
    for shot in shots.values():
        best = max(map(form, shot))
        copies |= {photo.name for photo in shot if form(photo) < best}
    return copies


def stem_of(name: str) -> str:
    """The name, with its folder, without suffix or letter case."""
    return name.rpartition(".")[0].casefold()

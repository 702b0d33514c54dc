"""Telling which files show the same shot as a better one."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from operator import itemgetter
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
SAME_PLACE_DEG = 3e-5  # about 3 m, flown between one camera's reading of the position and another's
MAX_SHOTS_AT_ONCE = 50  # more than a burst; bounds the search where a stopped clock gives every photo one time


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
    """The names of the others that share a capture id, a name, or a time and place with a colour photo."""
    captures = {photo.capture_id for photo in colour if photo.capture_id}
    stems = {_stem(photo.name) for photo in colour}
    timed = sorted(((photo.taken, photo.lon_lat) for photo in colour if photo.taken), key=itemgetter(0))

    def has_twin(photo: Photo) -> bool:
        if photo.capture_id in captures or _stem(photo.name) in stems:
            return True
        if photo.taken is None:
            return False
        first = bisect_left(timed, photo.taken - SAME_SHOT, key=itemgetter(0))
        return any(
            time - photo.taken <= SAME_SHOT
            and (not place or not photo.lon_lat or math.dist(place, photo.lon_lat) <= SAME_PLACE_DEG)
            for time, place in timed[first : first + MAX_SHOTS_AT_ONCE]
        )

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


def _stem(name: str) -> str:
    """The name, with its folder, without suffix or letter case."""
    return name.rpartition(".")[0].casefold()

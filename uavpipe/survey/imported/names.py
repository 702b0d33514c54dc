"""Which photo each name in another program's file stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from uavpipe.errors import InputError
from uavpipe.flight.earth import to_ecef
from uavpipe.flight.files import PHOTO_SUFFIXES, RAW_SUFFIXES
from uavpipe.flight.photo import Photo

SUFFIXES = re.compile("(?:{}){{1,2}}$".format("|".join(map(re.escape, sorted(PHOTO_SUFFIXES | RAW_SUFFIXES)))))
CARD_FOLDER = re.compile(r"\d{3}\w{5}|dji_\d{12}_\d{3}.*")  # 100MEDIA, 100_0005, DJI_202211031445_002
MAX_DEPTH = 16  # of folders compared
GPS_ERROR_M = 3.0  # a position settles a name only if the next nearest photo is this much, and twice as far
SAME_PLACE_M = 100.0  # tags and solution disagree by less even where they were given different datums


@dataclass(frozen=True)
class _Name:
    number: int
    text: str
    lon_lat: tuple[float, float] | None
    parts: tuple[str, ...]  # the stem, then the folders from the innermost outwards
    suffix: str

    @classmethod
    def of(cls, number: int, text: str, lon_lat: tuple[float, float] | None) -> "_Name":
        plain = unicodedata.normalize("NFC", text).casefold().replace("\\", "/").strip()
        bare = SUFFIXES.sub("", plain)
        parts = [part for part in reversed(bare.split("/")) if part not in ("", ".")]
        return cls(number, text, lon_lat, tuple(parts[:MAX_DEPTH]), plain[len(bare) :])


def match_names(
    path: Path, entries: Sequence[tuple[str, tuple[float, float] | None]], photos: Sequence[Photo]
) -> dict[int, Photo]:
    """The photo of each (name, position) that has one, by its index. No photo is given twice.

    Names that share the most folders are paired first. Raises InputError if none match, or nothing tells some apart.
    """
    sides = [
        [_Name.of(number, *entry) for number, entry in enumerate(entries)],
        [_Name.of(number, photo.name, photo.lon_lat) for number, photo in enumerate(photos)],
    ]
    shared = set.intersection(*({folder for name in side for folder in name.parts[1:]} for side in sides))
    matched: dict[int, Photo] = {}
    for depth in range(MAX_DEPTH, 0, -1):
        theirs, ours = (_grouped(side, depth) for side in sides)
        both = [key for key in theirs if key in ours]
        for key in both:
            matched |= {a.number: photos[b.number] for a, b in _pair(path, theirs[key], ours[key], depth, shared)}
        done = set(both)
        sides = [[name for name in side if name.parts[:depth] not in done] for side in sides]
    if not matched:
        example = f"it names {entries[0][0]!r} where the flight has {photos[0].name!r}"
        raise InputError(f"{path}: it matches no photo: {example}; give this flight's poses, with the photos' names")
    return matched


def _grouped(names: list[_Name], depth: int) -> dict[tuple[str, ...], list[_Name]]:
    groups = defaultdict(list)
    for name in names:
        if len(name.parts) >= depth:
            groups[name.parts[:depth]].append(name)
    return groups


def _pair(
    path: Path, theirs: list[_Name], ours: list[_Name], depth: int, shared: set[str]
) -> list[tuple[_Name, _Name]]:
    """Pair names that agree in their first `depth` parts and no more."""
    their_folders, our_folders = ({"".join(name.parts[depth : depth + 1]) for name in side} for side in (theirs, ours))
    if "" not in their_folders | our_folders:
        # Folders that differ may be one folder renamed, but not if both sides know one of them, or a camera named all.
        if their_folders <= shared or our_folders <= shared:
            return []
        if all(map(CARD_FOLDER.fullmatch, their_folders | our_folders)):
            return []
    if len(theirs) == len(ours) == 1:
        return [(theirs[0], ours[0])]
    by_suffix = [{name.suffix: name for name in side} for side in (theirs, ours)]
    same = [(name, by_suffix[1][suffix]) for suffix, name in by_suffix[0].items() if suffix in by_suffix[1]]
    if same and len(their_folders) == len(our_folders) == 1 and list(map(len, by_suffix)) == [len(theirs), len(ours)]:
        return same
    if all(name.lon_lat for name in theirs + ours) and (pairs := _by_position(theirs, ours)) is not None:
        return pairs
    if len(ours) > 1:
        cause = f"{theirs[0].text!r} could be {ours[0].text} or {ours[1].text}"
    else:
        cause = f"both {theirs[0].text!r} and {theirs[1].text!r} could be {ours[0].text}"
    raise InputError(f"{path}: {cause}; name each photo once and with its folder, or run each folder by itself")


def _by_position(theirs: list[_Name], ours: list[_Name]) -> list[tuple[_Name, _Name]] | None:
    """Names that are each other's nearest. None if one of them has a rival that is nearly as near."""
    there, here = (to_ecef([name.lon_lat or () for name in side]) for side in (theirs, ours))
    (ahead_m, ahead), (back_m, back) = KDTree(here).query(there, k=2), KDTree(there).query(here, k=2)
    pairs = []
    for number, (other, apart_m) in enumerate(zip(ahead[:, 0], ahead_m[:, 0], strict=True)):
        if back[other, 0] == number and apart_m <= SAME_PLACE_M:
            if np.minimum(ahead_m[number, 1], back_m[other, 1]) < max(2 * apart_m, apart_m + GPS_ERROR_M):
                return None
            pairs.append((theirs[number], ours[other]))
    return pairs

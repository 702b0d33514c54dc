"""Photos with the positions of the .MRK files beside them."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.earth import to_ecef
from uavpipe.flight.files import Listing
from uavpipe.flight.mark_pairs import LEVER_M, pair_marks
from uavpipe.flight.marks import Mark, read_marks
from uavpipe.flight.photo import BATTERY_GAP_S, Photo
from uavpipe.flight.relocation import relocate


def with_marks(photos: list[Photo], listing: Listing) -> tuple[list[Photo], list[str]]:
    """The photos in their order, and one-line notes. A file that is damaged or another flight's only gives a note."""
    if not listing.marks:
        return photos, []
    claims, troubles = defaultdict(list), []
    beside = _photos_by_folder(photos, {path.parent for path in listing.marks})
    for path in sorted(listing.marks):
        name = listing.name(path)
        try:
            marks, damaged = read_marks(path)
        except InputError as error:
            troubles.append(f"{name} was not used: {error}")
            continue
        pairs = pair_marks(beside[path.parent], marks)
        for photo, mark in pairs:
            claims[photo.name].append((name, mark))
        if not pairs:
            troubles.append(f"{name} was not used: its times and positions are not those of the photos beside it")
        elif damaged:
            troubles.append(f"{name} is damaged, and {damaged:,} of its lines could not be used")

    marked = {name: found[0] for name, found in claims.items() if len({mark for _, mark in found}) == 1}
    files = {name: file for name, (file, _) in marked.items()}
    better = {p.name: new for p in photos if p.name in marked and (new := _at_mark(p, marked[p.name][1]))}
    notes = [f"{troubles[0]}."] if troubles else []
    if len(troubles) > 1:
        notes.append(f"{len(troubles):,} MRK files in all are damaged or were not used.")
    if claims:
        fixed = sum(photo.name in better and better[photo.name].rtk for photo in photos)
        notes.append(f"MRK files give a fixed RTK position for {fixed:,} of {len(photos):,} photos.")
    moved = relocate(photos, better, _batteries(photos, files))
    return [old if old.rtk and old.name not in better else new for old, new in zip(photos, moved, strict=True)], notes


def _photos_by_folder(photos: list[Photo], folders: set[Path]) -> dict[Path | None, list[Photo]]:
    """Each photo under the nearest of the folders that holds it."""
    beside = defaultdict(list)
    for photo in photos:
        beside[next((folder for folder in photo.path.parents if folder in folders), None)].append(photo)
    return beside


def _at_mark(photo: Photo, mark: Mark) -> Photo | None:
    """None where the tags are as good: the mark is no fixed solution, or they are one that was corrected afterwards."""
    if photo.lon_lat and not mark.fixed:
        return None
    if photo.lon_lat and photo.rtk:
        tagged = (*photo.lon_lat, mark.place[2] if photo.altitude_m is None else photo.altitude_m)
        if np.linalg.norm(np.diff(to_ecef([tagged, mark.place]), axis=0)) > LEVER_M:
            return None
    return replace(photo, lon_lat=mark.place[:2], altitude_m=mark.place[2], rtk=mark.fixed)


def _batteries(photos: list[Photo], files: dict[str, str]) -> dict[str, str]:
    """The file of each photo's battery. A photo without a mark has that of the photos just before or after it."""
    files = dict(files)
    flown = sorted(photos, key=lambda photo: (photo.path.parent, str(photo.taken), photo.name))
    for first, second in (*pairwise(flown), *pairwise(reversed(flown))):
        gap_s = abs(second.taken - first.taken).total_seconds() if first.taken and second.taken else 0.0
        if first.name in files and first.path.parent == second.path.parent and gap_s <= BATTERY_GAP_S:
            files.setdefault(second.name, files[first.name])
    return files

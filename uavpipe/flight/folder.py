"""Reading a flight: each shot once, and a reason for each one that cannot be used."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import xxhash

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight import pose_tags, twins, vendors
from uavpipe.flight.files import Listing, list_flight, without_copies
from uavpipe.flight.lens_tags import read_lens
from uavpipe.flight.photo import QUARTER_TURNS, Photo, Skipped
from uavpipe.flight.picture import Picture, open_picture
from uavpipe.flight.rtk import with_marks
from uavpipe.flight.tags import Tags

EXPOSURES_S = (1e-6, 60.0)


@dataclass(frozen=True)
class VideoFile:
    """What run.json says of a video."""

    name: str
    digest: str
    recording: str  # the name of the first file, where the camera split one recording into several
    frames_before: int  # in those earlier files
    frames: int
    seconds: float
    keyframes: int


@dataclass(frozen=True)
class Flight:
    """Every list but `notes` is sorted by name."""

    photos: list[Photo]
    skipped: list[Skipped]
    duplicates: dict[str, str]  # the name of an identical copy, to the name that was kept
    ignored: list[str]  # picture files left out on purpose: previews, and twins of a photo that was kept
    notes: list[str] = field(default_factory=list)  # one line each, on MRK files that were or were not used
    videos: list[VideoFile] = field(default_factory=list)  # in the order filmed, if the photos are keyframes


def find_photos(folder: Path) -> list[Path]:
    """The absolute paths of the JPEG, TIFF and PNG files, sorted and unread. Raises InputError if there are none."""
    return list_flight(folder).photos


def read_photo(path: Path, name: str, *, skim: bool = False) -> Photo:
    """Read a photo's tags and hash its bytes, without decoding it. Raises PhotoError.

    `skim` reads and hashes only the ends of a JPEG. Such a digest finds copies, but is no key for a cache.
    """
    picture = open_picture(path, skim=skim)
    tags = picture.tags()
    turns = QUARTER_TURNS[picture.orientation]
    lens, attitude = read_lens(tags, picture.width, picture.height), pose_tags.read_attitude(tags)
    return Photo(
        name,
        path.absolute(),
        xxhash.xxh3_128_hexdigest(picture.data),
        *picture.upright_size,
        camera_model=tags.model,
        taken=pose_tags.read_taken(tags),
        lens=lens.turned(turns) if lens else None,
        lon_lat=pose_tags.read_lon_lat(tags),
        altitude_m=pose_tags.read_altitude_m(tags),
        height_m=pose_tags.read_height_m(tags),
        attitude=attitude.turned(turns) if attitude else None,
        rtk=pose_tags.has_rtk_fix(tags),
        kind=_kind(picture, tags),
        capture_id=tags.text(*vendors.CAPTURE_ID),
        orientation=picture.orientation,
        exposure_s=tags.number("ExposureTime", within=EXPOSURES_S),
        speed_m_s=pose_tags.read_speed_m_s(tags),
    )


def read_flight(folder: Path, map: Callable[..., Iterable[Any]] = map, *, skim: bool = False) -> Flight:
    """Read a folder and those below it, or one photo. Raises InputError if no photo can be used."""
    return read_listed(folder, list_flight(folder), map, skim=skim)


def read_listed(folder: Path, listing: Listing, map: Callable[..., Iterable[Any]], *, skim: bool = False) -> Flight:
    """`read_flight`, for a listing that has photos."""
    read = list(map(partial(_read_or_skip, skim=skim), [(path, listing.name(path)) for path in listing.photos]))
    readable, duplicates = without_copies([item for item in read if isinstance(item, Photo)])
    colour = [photo for photo in readable if photo.kind == "colour"]
    others = [photo for photo in readable if photo.kind != "colour"]

    skipped = [item for item in read if isinstance(item, Skipped)]
    skipped += [Skipped(p.name, f"a {p.kind} photo with no colour twin; use the RGB camera") for p in others]
    skipped += _unread(listing)
    ignored = twins.lesser_set_members([photo.name for photo in readable] + [item.name for item in skipped], colour)
    ignored |= twins.other_band_twins(others, colour) | twins.exported_copies(colour)
    skipped = sorted((item for item in skipped if item.name not in ignored), key=lambda item: item.name)
    ignored |= {listing.name(path) for path in listing.previews + listing.raws} - {item.name for item in skipped}

    photos = [photo for photo in colour if photo.name not in ignored]
    if not photos:
        raise InputError(f"{folder}: no photo can be used. {skipped[0].name}: {skipped[0].reason}")
    photos, notes = with_marks(photos, listing)
    return Flight(photos, skipped, duplicates, sorted(ignored), notes)


def _read_or_skip(path_and_name: tuple[Path, str], skim: bool) -> Photo | Skipped:
    try:
        return read_photo(*path_and_name, skim=skim)
    except PhotoError as error:
        return Skipped(path_and_name[1], str(error))


def _kind(picture: Picture, tags: Tags) -> Literal["colour", "thermal", "single-band"]:
    bands = tags.text(*vendors.BAND_NAMES)
    if "LWIR" in bands.upper() or tags.text(*vendors.IMAGE_SOURCE) == "InfraredCamera":
        return "thermal"
    if picture.upright_size in vendors.THERMAL_SIZES and vendors.THERMAL_CAMERAS.search(f"{tags.make} {tags.model}"):
        return "thermal"
    return "single-band" if picture.bands == 1 else "colour"


def _unread(listing: Listing) -> list[Skipped]:
    """Closed folders, and raw files with no photo of their name beside them or, if they were sorted apart, anywhere."""
    folders = {path.parent for path in listing.photos}
    stems = {path.stem.casefold() for path in listing.photos}
    beside = {(path.parent, path.stem.casefold()) for path in listing.photos}
    raws = [
        path
        for path in listing.raws
        if (path.parent, path.stem.casefold()) not in beside
        and (path.parent in folders or path.stem.casefold() not in stems)
    ]
    return [
        *(Skipped(listing.name(path), "raw and HEIF photos are not read; export it as JPEG") for path in raws),
        *(Skipped(listing.name(path), "the folder cannot be read; check its permissions") for path in listing.closed),
    ]

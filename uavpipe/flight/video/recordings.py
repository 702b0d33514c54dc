"""The videos of a flight: each once, with its telemetry, and joined where the camera split one into several files."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import Listing, without_copies
from uavpipe.flight.photo import Skipped
from uavpipe.flight.telemetry import Telemetry, parse_srt, read_srt
from uavpipe.flight.video.movement import Glimpse, movement, shifts_between
from uavpipe.flight.video.reading import Frame, Video, open_video, read_frames

CLOCK_S = 2.0  # clocks may give whole seconds, and some cameras drop a few frames between files
SAME_VIEW = 0.1  # in pictures, from the last frame of one file to the first of the next
SAME_RATE = 0.2  # of the mean rate, which varies in some cameras
# DJI's thermal cameras record a colour video (V, or W and Z), a thermal one (T) and the two side by side (S).
COLOUR_TWIN, OTHER_TWIN = re.compile(r"(DJI_.+)_[VWZ]", re.IGNORECASE), re.compile(r"(DJI_.+)_[TS]", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Part:
    """One file of a recording."""

    name: str  # path below the flight folder, with forward slashes
    video: Video
    telemetry: Telemetry
    frames_before: int = 0  # in the recording's earlier files
    start_s: float = 0.0  # likewise

    @property
    def digest(self) -> str:
        return self.video.digest

    @property
    def started(self) -> datetime | None:
        """By the aircraft's clock, or else by the file's, which is often in UTC."""
        return self.telemetry.started or (self.video.created and self.video.created.replace(tzinfo=None))


@dataclass(frozen=True, eq=False)
class Recording:
    """What was filmed between one press of the button and the next. Its parts have one size."""

    parts: list[Part]

    @property
    def name(self) -> str:
        return self.parts[0].name

    @property
    def frames(self) -> int:
        return sum(part.video.frames for part in self.parts)

    @property
    def duration_s(self) -> float:
        return sum(part.video.duration_s for part in self.parts)

    def read_frames(self, threads: int = 1) -> Iterator[Frame]:
        """With numbers and times that run through all the parts."""
        for part in self.parts:
            for frame in read_frames(part.video, threads=threads):
                yield replace(frame, number=part.frames_before + frame.number, time_s=part.start_s + frame.time_s)


@dataclass(frozen=True)
class Footage:
    """Sorted by name. A file that is cut off is both in a recording and skipped."""

    recordings: list[Recording]
    skipped: list[Skipped]
    duplicates: dict[str, str]  # the name of a copy, to the name that was kept
    ignored: list[str]  # previews, and thermal twins
    notes: list[str] = field(default_factory=list)


def read_recordings(listing: Listing, map: Callable[..., Iterable[Any]] = map) -> Footage:
    """There may be none."""
    coloured = {(path.parent, found[1]) for path in listing.videos if (found := COLOUR_TWIN.fullmatch(path.stem))}
    twins = {p for p in listing.videos if (found := OTHER_TWIN.fullmatch(p.stem)) and (p.parent, found[1]) in coloured}
    beside = {(path.parent, path.stem.casefold()): path for path in listing.subtitles}
    paths = [path for path in listing.videos if path not in twins]
    read = [item for items in map(partial(_read, listing, beside), paths) for item in items]
    parts, duplicates = without_copies(
        [item for item in read if isinstance(item, Part)], is_lesser=lambda part: not part.telemetry.has_position
    )
    recordings: list[Recording] = []
    for part in sorted(parts, key=lambda part: _filming_order(part.name)):
        if recordings and _goes_on(last := recordings[-1].parts[-1], part):
            frames, start_s = last.frames_before + last.video.frames, last.start_s + last.video.duration_s
            recordings[-1].parts.append(replace(part, frames_before=frames, start_s=start_s))
        else:
            recordings.append(Recording([part]))
    skipped = [item for item in read if isinstance(item, Skipped) and item.name not in duplicates]
    ignored = sorted(listing.name(path) for path in [*twins, *listing.previews])
    return Footage(recordings, sorted(skipped, key=lambda item: item.name), duplicates, ignored)


def joined_with(path: Path) -> list[str]:
    """The names of the files beside a video that it goes on from, or that go on from it."""
    listing = Listing(path.parent)
    for each in path.parent.glob("[!.]*"):
        listing.add(each)
    videos = sorted(listing.videos, key=lambda each: _filming_order(each.name))
    at = videos.index(path)
    near = read_recordings(replace(listing, videos=videos[max(at - 1, 0) : at + 2])).recordings if videos[1:] else []
    groups = ([part.name for part in recording.parts] for recording in near)
    return [name for names in groups if path.name in names for name in names if name != path.name]


def _read(listing: Listing, beside: dict[tuple[Path, str], Path], path: Path) -> list[Part | Skipped]:
    name, skipped = listing.name(path), []
    try:
        video = open_video(path)
    except PhotoError as error:
        return [Skipped(name, str(error))]
    if video.lost_frames:
        reason = f"it is cut off after {video.duration_s:.1f} s, and only so much is used; copy it from the card again"
        skipped.append(Skipped(name, reason))
    srt = beside.get((path.parent, path.stem.casefold())) or beside.get((path.parent, path.name.casefold()))
    telemetry = Telemetry()
    try:
        telemetry = read_srt(srt) if srt else telemetry
        if video.subtitles and not telemetry.has_position:
            inside = parse_srt(video.subtitles)
            telemetry = inside if inside.has_position or not srt else telemetry
    except InputError as error:
        skipped.append(Skipped(listing.name(srt) if srt else f"{name} (subtitles)", str(error)))
    return [Part(name, video, telemetry), *skipped]


def _filming_order(name: str) -> tuple[str, list[str]]:
    """By folder, and then with `2` before `10`, and DJI_0001 before DJI_0001_001. GoPro puts the part first."""
    folder, _, file = name.rpartition("/")
    stem = re.sub(r"^(G[HX])(\d\d)(\d{4})$", r"\1\3_\2", file.rpartition(".")[0].upper())
    return folder, [*(word.zfill(20) if word.isdigit() else word for word in re.split(r"(\d+)", stem)), file]


def _goes_on(first: Part, second: Part) -> bool:
    """By the clocks where they settle it, and else by the pictures on either side of the break."""
    one, other = first.video, second.video
    alike = (one.path.parent, one.width, one.height) == (other.path.parent, other.width, other.height)
    if not alike or one.lost_frames or abs(other.rate_fps / one.rate_fps - 1) > SAME_RATE:
        return False
    # Only like clocks are compared: subtitles are in local time, and a file's stamp may be in UTC.
    if (gap_s := _gap_s(first.telemetry.started, second.telemetry.started, one.duration_s)) is not None:
        return abs(gap_s) <= CLOCK_S
    gap_s = _gap_s(one.created, other.created, one.duration_s)
    if abs(gap_s or 0) > max(one.duration_s, other.duration_s) + CLOCK_S:  # a file may be stamped at either end
        return False
    try:
        ends = [*deque(read_frames(one, one.times_s[-1]), 1), *read_frames(other, 0.0, other.tick_s / 2)]
    except PhotoError:
        return False
    shifts = shifts_between(*(Glimpse.of(frame) for frame in ends)) if len(ends) == 2 else None
    return shifts is not None and movement(shifts) < SAME_VIEW


def _gap_s(first: datetime | None, second: datetime | None, length_s: float) -> float | None:
    """From the end of one file to the start of the next. None if their starts are not both known, or are the same."""
    if not first or not second or first == second:
        return None
    return (second.replace(tzinfo=None) - first.replace(tzinfo=None)).total_seconds() - length_s

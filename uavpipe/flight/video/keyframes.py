"""Choosing the frames that stand in for photos: the sharpest one each time that the view has moved on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import xxhash
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.flight.video.movement import CELLS, Glimpse, Shifts, movement, no_shifts, shifts_between
from uavpipe.flight.video.reading import Frame, Video, read_frames
from uavpipe.storage import replacing

VERSION = 3  # part of the cache's keys and paths: raise it when other frames would be chosen
SPAN_S = 4.0  # long enough for several keyframes, and short enough to share a short video between workers
# In pictures. Fewer keyframes would triangulate fruit, but would miss more of what shows only through a gap.
STEP = 0.1
# In steps from the last keyframe: where the choice of the next begins and ends, and how long a blur is waited out.
OPENS, CLOSES, CLOSES_AT_LAST = 0.8, 1.2, 2.2
BLURRED = 0.88  # of the last keyframe's sharpness. A crown that leaves the view takes about 0.06 a step
COARSEST = 0.6  # in steps: frames are left undecoded only while the others lie closer than this
TOO_NEAR = 0.5  # in steps: a span's first keyframe adds nothing so near to the last of the span before
JUMP = CLOSES * STEP + 0.01  # taken for the movement between frames that cannot be followed
JPEG_QUALITY = 95

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Span:
    """A part of a video that is decoded by itself, and the folder of all videos' keyframes."""

    video: Video
    start_s: float
    end_s: float
    folder: Path

    @property
    def key(self) -> tuple[object, ...]:
        return VERSION, self.video.digest, self.start_s, self.end_s

    def path(self, number: int) -> Path:
        return self.folder / f"{self.video.digest}-{VERSION}" / f"{number:06}.jpg"


@dataclass(frozen=True)
class Keyframe:
    number: int
    path: Path
    digest: str


@dataclass(frozen=True, eq=False)
class _Seen:
    frame: Frame
    sharpness: float
    shifts: Shifts  # since the span began


@dataclass
class _Pass:
    """One reading of a span."""

    span: Span
    referenced_only: bool
    shifts: Shifts = field(default_factory=no_shifts)
    damage_s: list[float] = field(default_factory=list)
    too_coarse: bool = False  # the view moves so fast that the frames left out are needed

    def frames(self) -> Iterator[_Seen]:
        """The first frame of the next span is read too, for the movement up to it."""
        span, last, last_number = self.span, None, 0
        for frame in read_frames(
            span.video, span.start_s, span.end_s + 1e-6, referenced_only=self.referenced_only, damage_s=self.damage_s
        ):
            glimpse = Glimpse.of(frame)
            shifts = shifts_between(last, glimpse) if last else no_shifts()
            if shifts is None:
                shifts = no_shifts() + np.array([0 if glimpse.is_blank else JUMP, 0], np.float32)
            if self.referenced_only and frame.number > last_number + 1 and movement(shifts) > COARSEST * STEP:
                self.too_coarse = True
                return
            self.shifts, last, last_number = self.shifts + shifts, glimpse, frame.number
            if frame.time_s < span.end_s:
                yield _Seen(frame, glimpse.sharpness, self.shifts)


def spans_of(video: Video, folder: Path) -> list[Span]:
    """They begin where decoding can, so no frame is decoded twice. They depend on nothing but the video."""
    entries_s = video.times_s[np.isin(video.stamps, video.entries)]
    firsts = np.unique((entries_s + 1e-3) // SPAN_S, return_index=True)[1]
    edges_s = [0.0, *(time_s for time_s in entries_s[firsts].tolist() if time_s >= SPAN_S / 2), video.duration_s]
    light = replace(video, subtitles=None)
    return [Span(light, start_s, end_s, folder) for start_s, end_s in pairwise(edges_s)]


def choose_keyframes(span: Span) -> Arrays:
    """Write a span's keyframes, holding one frame at a time. Raises PhotoError if the video cannot be opened."""
    for referenced_only in (True, False):
        reading = _Pass(span, referenced_only)
        chosen = [(seen.frame.number, _write(seen.frame, span), seen.shifts) for seen in _sharpest(reading.frames())]
        if not reading.too_coarse:
            break
    return {
        "numbers": np.array([number for number, _, _ in chosen], np.int64),
        "digests": np.array([digest for _, digest, _ in chosen], str),
        "shifts": np.array([*(shifts for _, _, shifts in chosen), reading.shifts]).reshape(-1, CELLS, 2),
        "damage_s": np.array([time_s for time_s in reading.damage_s if time_s < span.end_s]),
    }


def keyframes_of(spans: Sequence[Span], chosen: Sequence[Mapping[str, NDArray[Any]] | None]) -> list[Keyframe]:
    """Of one video, from what `choose_keyframes` gave for its spans, or None where it failed."""
    keyframes, since = [], None  # the shifts from the last keyframe to the start of the span
    for span, arrays in zip(spans, chosen, strict=True):
        if arrays is None:
            since = None
            continue
        *each, whole = arrays["shifts"]
        for keyframe, shifts in zip(written(span, arrays), each, strict=True):
            if since is None or movement(since + shifts) >= TOO_NEAR * STEP:
                keyframes.append(keyframe)
                since = -shifts
        since = None if since is None else since + whole
    return keyframes


def written(span: Span, arrays: Mapping[str, NDArray[Any]]) -> list[Keyframe]:
    pairs = zip(arrays["numbers"].tolist(), arrays["digests"].tolist(), strict=True)
    return [Keyframe(number, span.path(number), digest) for number, digest in pairs]


def is_whole(keyframe: Keyframe) -> bool:
    try:
        return xxhash.xxh3_128_hexdigest(keyframe.path.read_bytes()) == keyframe.digest
    except OSError:
        return False


def _sharpest(frames: Iterable[_Seen]) -> Iterator[_Seen]:
    """The first is chosen from twice as wide a stretch, as there is no keyframe before it to show up a blur."""
    last, best, sharp = None, None, 0.0
    for seen in frames:
        moved = movement(seen.shifts - last) / STEP if last is not None else OPENS + movement(seen.shifts) / STEP / 2
        if best and moved > (CLOSES if best.sharpness >= BLURRED * sharp else CLOSES_AT_LAST):
            yield best
            last, sharp, best = best.shifts, best.sharpness, None
            moved = movement(seen.shifts - last) / STEP
        if moved >= OPENS and (best is None or seen.sharpness > best.sharpness):
            best = seen
        sharp = sharp if last is not None else max(sharp, seen.sharpness)
    if best and best.sharpness >= BLURRED * sharp:
        yield best


def _write(frame: Frame, span: Span) -> str:
    jpeg = simplejpeg.encode_jpeg(frame.rgb(), JPEG_QUALITY, colorsubsampling="444")
    try:
        with replacing(span.path(frame.number)) as draft:
            draft.write_bytes(jpeg)
    except OSError as error:
        raise InputError(
            f"{span.folder}: keyframes cannot be written there ({error.strerror}); make room, or choose another --out"
        ) from None
    return xxhash.xxh3_128_hexdigest(jpeg)

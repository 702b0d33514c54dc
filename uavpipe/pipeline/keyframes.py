"""From videos to a flight of keyframes, which every later stage takes for photos."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import KEYFRAMES
from uavpipe.flight.folder import Flight, VideoFile
from uavpipe.flight.photo import Filmed, Photo, Skipped
from uavpipe.flight.video.keyframes import Keyframe, Span, choose_keyframes, is_whole, keyframes_of, spans_of, written
from uavpipe.flight.video.recordings import Footage, Part, Recording
from uavpipe.survey.work import Arrays, Work
from uavpipe.wording import counted

ACTIVITY = "Choosing keyframes"
WIDE_35_MM = 24.0  # the lens of most drones that film


def keyframe_flight(footage: Footage, cache: Path, work: Work, *, longest_s: float | None = None) -> Flight:
    """Raises InputError if there is no keyframe. With `longest_s`, only about so much from the middle is decoded."""
    parts = [(recording, part) for recording in footage.recordings for part in recording.parts]
    spans = [spans_of(part.video, cache.absolute() / KEYFRAMES) for _, part in parts]
    if longest_s:
        spans = _middle(spans, longest_s)
    results = iter(_choose([span for own in spans for span in own], work))
    photos, videos, reasons = [], [], {item.name: item.reason for item in footage.skipped}
    for (recording, part), own in zip(parts, spans, strict=True):
        chosen = list(islice(results, len(own)))
        if reason := _damage(own, chosen):
            reasons.setdefault(part.name, reason)
        keyframes = keyframes_of(own, [None if isinstance(result, PhotoError) else result for result in chosen])
        photos += [_as_photo(keyframe, part, recording) for keyframe in keyframes]
        videos.append(_as_file(part, recording, len(keyframes)))
    skipped = [Skipped(name, reason) for name, reason in sorted(reasons.items())]
    if not photos:
        raise InputError(f"no video can be used. {skipped[0].name}: {skipped[0].reason}")
    photos.sort(key=lambda photo: photo.name)
    notes = [_note(footage, len(photos)), *footage.notes]
    return Flight(photos, skipped, footage.duplicates, footage.ignored, notes, videos)


def _choose(spans: Sequence[Span], work: Work) -> list[Arrays | PhotoError]:
    """A span is decoded again if one of its keyframes has been lost or damaged."""
    results = list(work.cached(ACTIVITY, choose_keyframes, [span.key for span in spans], spans.__getitem__))
    stale = [
        row
        for row, (span, result) in enumerate(zip(spans, results, strict=True))
        if not isinstance(result, PhotoError) and not all(map(is_whole, written(span, result)))
    ]
    for row, result in zip(stale, work.map(ACTIVITY, choose_keyframes, [spans[row] for row in stale]), strict=True):
        results[row] = result
    return results


def _middle(spans: list[list[Span]], longest_s: float) -> list[list[Span]]:
    """All if they are no longer, or else those round the middle of the longest file."""
    lengths_s = [own[-1].end_s for own in spans]
    if sum(lengths_s) <= longest_s:
        return spans
    row, start_s = lengths_s.index(max(lengths_s)), (max(lengths_s) - longest_s) / 2
    kept = [span for span in spans[row] if span.end_s > start_s and span.start_s < start_s + longest_s]
    return [kept if number == row else [] for number in range(len(spans))]


def _damage(spans: Sequence[Span], chosen: Sequence[Arrays | PhotoError]) -> str | None:
    times_s: list[float] = []
    for span, result in zip(spans, chosen, strict=True):
        if isinstance(result, PhotoError):
            return f"from {span.start_s:.0f} to {span.end_s:.0f} s, {result}"
        times_s += result["damage_s"].tolist() or [span.start_s] * (not len(result["numbers"]))
    if not times_s:
        return None
    where = f"at {times_s[0]:.1f} s" + (f" and in {counted(len(times_s) - 1, 'more place')}" if times_s[1:] else "")
    return f"it is damaged {where}, and only the rest is used; copy it from the card again"


def _as_photo(keyframe: Keyframe, part: Part, recording: Recording) -> Photo:
    video, first = part.video, recording.parts[0]
    time_s = float((video.stamps[keyframe.number - 1] - video.stamps[0]) * video.tick_s)
    # One SRT file may run on through the later files of its recording.
    alone = part.telemetry.has_position or not first.telemetry.has_position
    reading = part.telemetry.at(time_s) if alone else first.telemetry.at(part.start_s + time_s)
    told = reading.lens(video.width, video.height) is not None
    reading = replace(
        reading,
        attitude=reading.attitude and reading.attitude.turned(video.quarter_turns),
        focal_35_mm=reading.focal_35_mm if told else WIDE_35_MM,
    )
    photo = Photo(
        f"{part.name}_{keyframe.number:06}.jpg",
        keyframe.path,
        keyframe.digest,
        video.width,
        video.height,
        taken=first.started and first.started + timedelta(seconds=part.start_s + time_s),
        filmed=Filmed(recording.name, part.start_s + time_s, part.name, keyframe.number, video.path),
        lens_is_guess=not told,
    )
    return reading.describe(photo)


def _as_file(part: Part, recording: Recording, keyframes: int) -> VideoFile:
    video = part.video
    seconds = round(video.duration_s, 3)
    return VideoFile(part.name, video.digest, recording.name, part.frames_before, video.frames, seconds, keyframes)


def _note(footage: Footage, keyframes: int) -> str:
    recordings = footage.recordings
    files = sum(len(recording.parts) for recording in recordings)
    split = f" in {files} files" if files > len(recordings) else ""
    return (
        f"The photos are {counted(keyframes, 'keyframe')} from {counted(len(recordings), 'video')}{split}, "
        f"{sum(recording.duration_s for recording in recordings):,.0f} s in all. Each is named by its file and frame."
    )

"""`uavpipe track`: counting the fruit in a video by following each through its frames."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dask.system import cpu_count
from threadpoolctl import threadpool_limits

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.between import fill_between
from uavpipe.count.tracking.following import follow, vote_classes
from uavpipe.count.tracking.mot import write_mot
from uavpipe.count.tracking.published import Floats, Looks, byte_track, deep_sort, looks_of
from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings
from uavpipe.detect.models import open_model
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.video.reading import Frame
from uavpipe.flight.video.recordings import Recording
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.progress import progress_bar
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.tracking_inputs import (
    ANNOTATED,
    COMMAND,
    COUNTS,
    DETECTIONS,
    TRACKS,
    check_out,
    import_boxes,
    is_given,
    open_recording,
)
from uavpipe.pipeline.tracking_search import Found, search
from uavpipe.pipeline.trust import describe_model
from uavpipe.publish.annotated import write_annotated
from uavpipe.publish.result import write_files
from uavpipe.publish.tables import write_csv
from uavpipe.settings import settle
from uavpipe.settings.track import TrackSettings
from uavpipe.storage import claiming
from uavpipe.wording import counted

DECODING_THREADS = 4  # at most: each holds frames of its own
BY_MOTION = "Without the video, DeepSORT cannot compare the fruit's looks, and matched them by motion alone."


@dataclass(frozen=True, kw_only=True)
class Tracked(Outcome):
    count: int
    counts: pd.DataFrame  # as in counts.csv
    out: Path
    tracks: Path
    annotated: Path | None


def track(video: str | Path | None = None, *, config: str | Path | None = None, **options: Any) -> Tracked:
    """Count the fruit in a video, or in the boxes of one. Options are those of TrackSettings."""
    settings = settle(TrackSettings, config, options)
    out, given = settings.out, settings.detections
    if not (source := video or given):
        raise InputError("there is nothing to track; give a VIDEO, or its boxes with --detections")
    model = None if given else open_model(settings)
    record = Record(COMMAND, Path(source), settings, model)
    check_out(settings)
    with ExitStack() as held:
        with record.timing("reading"):
            recording, skipped = open_recording(Path(video), out) if video else (None, [])
            found = import_boxes(given, recording, settings) if given else None
        held.enter_context(claiming(out))
        if found is None:
            assert recording and model
            with record.timing("detecting"), Cluster(settings) as cluster:
                found = search(recording, model, settings, cluster, Cache(out / "cache"))
        with record.timing("tracking"), threadpool_limits(1):  # on matrices this small, BLAS's threads only wait
            tracks, ids = _tracks(found, recording, settings)
        class_ids = tracks.boxes.class_id[np.unique(ids, return_index=True)[1]]
        counts = pd.DataFrame({"class": found.classes, "count": np.bincount(class_ids, minlength=len(found.classes))})
        skipped += found.skipped
        notes = found.notes + [BY_MOTION] * (settings.tracker == "deepsort" and not recording)
        notes += [describe_model(model)] if model else []
        about = {
            "count": len(class_ids),
            "video": recording and _described(recording),
            "skipped": [asdict(item) for item in skipped],
            "detection": {"threshold": found.threshold, "every": found.every, **found.about},
        }
        stored: dict[str, Any] = {}
        files = [TRACKS, COUNTS] + [DETECTIONS] * (not given) + [ANNOTATED] * bool(recording and settings.annotate)

        def add_files(drafts: Path) -> None:
            with record.timing("writing"):
                as_given = replace(tracks, frame=tracks.frame - 1 + found.first_frame)
                write_mot(drafts / TRACKS, as_given, ids, found.first_class)
                write_csv(drafts / COUNTS, counts)
                if DETECTIONS in files:
                    write_mot(drafts / DETECTIONS, _sure(found))
                if recording and ANNOTATED in files:
                    with closing(_frames(recording, "Drawing")) as frames:
                        write_annotated(
                            drafts / ANNOTATED, recording.parts[0].video, frames, tracks, ids, found.classes
                        )
            stored.update(record.ended(about, notes))  # `write_files` reads it after this, so the time is complete

        kept = write_files(out, stored, add_files, keep=[DETECTIONS] * is_given(settings, DETECTIONS))
    return Tracked(
        headline=_headline(counts, recording),
        skipped=skipped,
        notes=[*notes, *kept],
        files=f"In {out}: {', '.join(files)}.",
        count=len(class_ids),
        counts=counts,
        out=out,
        tracks=out / TRACKS,
        annotated=out / ANNOTATED if ANNOTATED in files else None,
    )


def _tracks(found: Found, recording: Recording | None, settings: TrackSettings) -> tuple[Sightings, Ints]:
    """The boxes of the counted fruit, each with the class of its fruit, and their ids."""
    if settings.tracker == "bytetrack":
        ids = byte_track(sightings := found.sightings, found.threshold)
    elif settings.tracker == "deepsort" and recording:
        with closing(_frames(recording, "Tracking")) as frames:
            ids = deep_sort(sightings := _sure(found), _looks(frames))
    else:
        ids = (deep_sort if settings.tracker == "deepsort" else follow)(sightings := _sure(found))
    tracks, ids = sightings[ids != UNCOUNTED], ids[ids != UNCOUNTED]
    tracks = replace(tracks, boxes=replace(tracks.boxes, class_id=vote_classes(tracks, ids)))
    return fill_between(tracks, ids, found.every)


def _sure(found: Found) -> Sightings:
    return found.sightings[found.sightings.boxes.score >= found.threshold]


def _looks(frames: Iterator[Frame]) -> Looks:
    frame = next(frames, None)

    def looks(number: int, boxes: Boxes) -> Floats:
        nonlocal frame
        while frame and frame.number < number:
            frame = next(frames, None)
        is_sound = frame and frame.number == number
        return looks_of(frame.rgb() if frame and is_sound else np.zeros((1, 1, 3), np.uint8), boxes)

    return looks


def _frames(recording: Recording, activity: str) -> Generator[Frame, None, None]:
    with progress_bar(activity, recording.frames, "frames") as advance:
        try:
            for frame in recording.read_frames(min(cpu_count(), DECODING_THREADS)):
                yield frame
                advance("")
        except PhotoError as error:
            raise InputError(f"{recording.name}: {error}") from None


def _described(recording: Recording) -> dict[str, object]:
    video = recording.parts[0].video
    files = [{"name": part.name, "digest": part.digest, "frames": part.video.frames} for part in recording.parts]
    return {"files": files, "width": video.width, "height": video.height, "duration_s": round(recording.duration_s, 3)}


def _headline(counts: pd.DataFrame, recording: Recording | None) -> str:
    where = f" in {counted(recording.frames, 'frame')}" if recording else ""
    if recording and len(recording.parts) > 1:
        where += f" of {len(recording.parts)} files"
    each = ", ".join(f"{count:,} {name}" for name, count in counts.to_numpy()) * (len(counts) > 1)
    return f"{counts['count'].sum():,} fruit counted{where}{each and ': '}{each}."

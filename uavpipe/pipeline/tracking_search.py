"""The detection stage for a video: the scale from a few of its frames, then all of them, span by span."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import simplejpeg

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.published import FAINT_SCORE
from uavpipe.count.tracking.sightings import Sightings
from uavpipe.detect.visibility import plain_fruit
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import KEYFRAMES
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.flight.video.keyframes import JPEG_QUALITY
from uavpipe.flight.video.recordings import Part, Recording
from uavpipe.pipeline import tasks, tracking_tasks
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import NOTHING_PLAIN, PROBED_AT_MOST, Detections, DetectionStage
from uavpipe.pipeline.dispatch import Detecting
from uavpipe.pipeline.tracking_tasks import Span
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings.track import TrackSettings
from uavpipe.storage import replacing
from uavpipe.weights import Model
from uavpipe.wording import counted

SEARCHED_FPS = 30  # at 1 m/s, 15 a second may do, but 10 lose fruit that shows only briefly between leaves
SPAN_FRAMES = 30  # at least: enough work to be worth a task, and little to lose in a crash
LONGEST_SPAN = 1000  # frames; a video with hardly a keyframe is cut anyway, or one task would seem to hang


@dataclass(frozen=True)
class Found:
    """The boxes to track, by the recording's frame numbers. Those below `threshold` are only for ByteTrack."""

    sightings: Sightings
    classes: tuple[str, ...]
    threshold: float
    notes: list[str]
    skipped: list[Skipped] = field(default_factory=list)
    about: dict[str, object] = field(default_factory=dict)  # for run.json
    every: int = 1  # frames from one that was searched to the next
    first_frame: int = 1  # the input's own numbers for the first frame
    first_class: int = 1  # and for the first class


def search(recording: Recording, model: Model, settings: TrackSettings, cluster: Cluster, cache: Cache) -> Found:
    """Raises InputError if no frame can be searched."""
    every = settings.every or max(1, round(recording.frames / recording.duration_s) // SEARCHED_FPS)
    spans = [(part, span) for part in recording.parts for span in _spans(part, every)]
    sample = DetectionStage(model, settings, cluster, cache).run(_stills(spans, cache))
    options = _options(sample, settings)
    keys = [
        (tasks.VERSION, tracking_tasks.VERSION, model.key, options, span.video.digest, str(span.numbers))
        for _, span in spans
    ]
    detecting, sent = Detecting(model, "spans"), set[int]()

    def send(index: int) -> Span:
        sent.add(index)
        return spans[index][1]

    task = partial(tracking_tasks.search_frames, **options)
    results = ClusterWork(cluster, cache, detecting).cached("Finding fruit", task, keys, send)
    frames, boxes, skipped = [np.empty(0, np.int64)], [], []
    scales, cached = Counter[float](), 0
    for index, ((part, span), result) in enumerate(zip(spans, results, strict=True)):
        where = f"frames {span.numbers[0]:,} to {span.numbers[-1]:,}"
        if isinstance(result, PhotoError):
            skipped.append(Skipped(part.name, f"{where}: {result}"))
            continue
        if lost := len(span.numbers) - len(result["searched"]):
            skipped.append(
                Skipped(part.name, f"{where}: {counted(lost, 'frame')} damaged; copy it from the card again")
            )
        kept = result["score"] >= min(sample.threshold, FAINT_SCORE)
        frames.append(result["frame"][kept] + part.frames_before)
        boxes.append(Boxes(result["xyxy"], result["score"], result["class_id"])[kept])
        scales.update(result["scale"].round(4).tolist())
        cached += len(result["searched"]) * (index not in sent)
    if not scales:
        raise InputError(f"{skipped[0].name}: no frame can be used; {skipped[0].reason}")
    sightings = Sightings(np.concatenate(frames), Boxes.join(boxes))
    notes = [note for note in sample.notes if note != NOTHING_PLAIN.format(DetectionStage.searched)]
    if not any(plain_fruit(sightings.boxes.score[rows]) for _, rows in sightings.by_frame()):
        notes.append(NOTHING_PLAIN.format("frame"))
    about = {
        "frames_searched": scales.total(),
        "frames_cached": cached,
        "frames_at_scale": {str(scale): count for scale, count in sorted(scales.items())},
        "devices": sorted(sample.devices | detecting.devices),
    }
    return Found(sightings, sample.classes, sample.threshold, notes, skipped, about, every)


def _spans(part: Part, every: int) -> list[Span]:
    """Each starts where decoding can, so no frame is decoded twice. They depend on the file alone, not the workers."""
    video, starts = replace(part.video, subtitles=None), [1]
    for entry in (np.searchsorted(video.stamps, video.entries) + 1).tolist():
        if starts[-1] + SPAN_FRAMES <= entry <= video.frames:
            starts.append(entry)
    starts = [cut for start, stop in pairwise([*starts, video.frames + 1]) for cut in range(start, stop, LONGEST_SPAN)]
    spans = [
        Span(video, range(start + (1 - start - part.frames_before) % every, stop, every))
        for start, stop in pairwise([*starts, video.frames + 1])
    ]
    return [span for span in spans if span.numbers]


def _stills(spans: list[tuple[Part, Span]], cache: Cache) -> list[Photo]:
    """The first frames of a few spans, spread over the recording, as photos in the cache."""
    stills = []
    for index in np.unique(np.linspace(0, len(spans) - 1, PROBED_AT_MOST).round().astype(int)):
        part, span = spans[index]
        video, number = span.video, span.numbers[0]
        path = (cache.folder / KEYFRAMES / f"{video.digest}-{number}.jpg").absolute()
        if not path.exists() and (frame := next(span.frames(), None)):
            with replacing(path) as draft:
                draft.write_bytes(simplejpeg.encode_jpeg(frame.rgb(), JPEG_QUALITY, colorsubsampling="444"))
        if path.exists():
            stills.append(Photo(f"{part.name}, frame {number}", path, path.stem, video.width, video.height))
    return stills


def _options(sample: Detections, settings: TrackSettings) -> dict[str, Any]:
    return {
        "scale": sample.scales.most_common(1)[0][0] if sample.scales else 1.0,
        "fixed": bool(settings.scale or settings.fruit_px),
        "skip_bare": settings.skip_bare,
        "model_px": sample.measured_px,
    }

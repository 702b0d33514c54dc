"""What a worker does with a span of a video's frames."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uavpipe.count.tracking.sightings import Sightings
from uavpipe.detect.detector import Detector
from uavpipe.detect.photos import Unfiled, detect_at, detect_from
from uavpipe.flight.video.reading import Frame, Video, read_frames
from uavpipe.survey.work import Arrays

VERSION = 1  # part of every cache key: raise it when the task would give another answer
RESCALE_FRAMES = 30  # the distance to the trees changes little in a second, and each new scale makes boxes jump


@dataclass(frozen=True)
class Span:
    video: Video
    numbers: range  # of the frames to search, in this file

    def frames(self) -> Iterator[Frame]:
        """Those of them that are not damaged."""
        start_s, last_s = self.video.times_s[[self.numbers[0] - 1, self.numbers[-1] - 1]]
        decoded = read_frames(self.video, start_s, np.nextafter(last_s, np.inf))
        return (frame for frame in decoded if frame.number in self.numbers)


def search_frames(
    span: Span, detector: Detector, *, scale: float, fixed: bool, skip_bare: bool, model_px: float | None
) -> Arrays:
    """Boxes down to the lowest score, and the number and scale of each frame that could be decoded."""
    detector, video = detector.reading_at(model_px), span.video
    found, scales, next_check = [], [], 0
    for frame in span.frames():
        picture = Unfiled(video.width, video.height, frame.rgb)
        if fixed or frame.number < next_check:
            boxes = detect_at(picture, detector, scale, skip_bare)
        else:
            boxes, scale = detect_from(picture, detector, scale, skip_bare)
            next_check = frame.number + RESCALE_FRAMES
        found.append((frame.number, boxes))
        scales.append(scale)
    sightings, searched = Sightings.of(found), np.array([number for number, _ in found], np.int64)
    return vars(sightings.boxes) | {"frame": sightings.frame, "searched": searched, "scale": np.array(scales)}

"""A video with the id of each fruit, and the running counts."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from uavpipe.count.tracking.sightings import Ints, Sightings
from uavpipe.detect.pictures import draw_boxes, draw_counts
from uavpipe.flight.pixels import scaled_size
from uavpipe.flight.video.reading import Frame, Video
from uavpipe.publish.video_file import Encoding, writing_video

LONGEST_PX = 1920  # any player opens this, and 4K would take four times as long to write
ENCODING = Encoding(preset="superfast")  # two thirds of the default's time, for a fifth more bytes


def write_annotated(
    path: Path, first: Video, frames: Iterable[Frame], tracks: Sightings, ids: Ints, classes: Sequence[str]
) -> None:
    """`first` gives the size and rate of the frames. A fruit counts from the frame in which its id first appears."""
    scale = min(1.0, LONGEST_PX / max(first.width, first.height))
    rows_of, none = dict(tracks.by_frame()), np.empty(0, np.int64)
    order = np.argsort(tracks.frame, kind="stable")
    debuts = tracks[order[np.sort(np.unique(ids[order], return_index=True)[1])]]
    by_class = {class_id: debuts.frame[debuts.boxes.class_id == class_id] for class_id in range(len(classes))}
    with writing_video(path, scaled_size(first.width, first.height, scale), first.rate_fps, ENCODING) as add:
        for frame in frames:
            image_rgb, rows = frame.rgb(scale), rows_of.get(frame.number, none)
            draw_boxes(image_rgb, tracks.boxes[rows].scaled(scale, scale), ids[rows].tolist())
            counts = {class_id: int(at.searchsorted(frame.number, "right")) for class_id, at in by_class.items()}
            draw_counts(image_rgb, counts, classes)
            add(image_rgb, frame.time_s)

"""What a worker does with one photo, or one window of a mosaic. Each task returns small arrays, ready for the cache."""

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector
from uavpipe.detect.mosaics import Tiles, detect_tiles
from uavpipe.detect.photos import detect_at, detect_from
from uavpipe.detect.scale import probe_fruit_px
from uavpipe.detect.yolo.sizing import best_read_px
from uavpipe.flight.orthomosaic.image import Orthomosaic, Piece
from uavpipe.flight.orthomosaic.windows import read_rgba, squared_rgb
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import Pixels, read_rgb
from uavpipe.survey.work import Arrays

VERSION = 4  # part of every cache key: raise it when a task would give another answer


def size_model(photo: Photo, detector: Detector) -> Arrays:
    return {"fruit_px": np.array(best_read_px(_full_size(photo), detector) or np.nan)}


def probe(photo: Photo, detector: Detector, *, model_px: float | None = None) -> Arrays:
    return {"fruit_px": np.array(probe_fruit_px(_full_size(photo), detector.reading_at(model_px)) or np.nan)}


def detect(
    photo: Photo, detector: Detector, *, scale: float, fixed: bool, skip_bare: bool, model_px: float | None = None
) -> Arrays:
    detector = detector.reading_at(model_px)
    if fixed:
        boxes = detect_at(photo, detector, scale, skip_bare)
    else:
        boxes, scale = detect_from(photo, detector, scale, skip_bare)
    return vars(boxes) | {"scale": np.array(scale)}


def detect_window(
    window: tuple[Orthomosaic, Tiles],
    detector: Detector,
    *,
    scale: float,
    skip_bare: bool,
    model_px: float | None = None,
) -> Arrays:
    """The boxes of its tiles one after another, and their `counts`."""
    found = detect_tiles(*window, detector.reading_at(model_px), scale, skip_bare)
    return vars(Boxes.join(found)) | {"counts": np.array([len(boxes) for boxes in found])}


def _full_size(photo: Photo) -> Pixels:
    if isinstance(photo, Piece):
        return squared_rgb(photo.mosaic, read_rgba(photo.mosaic, photo.corners))
    return read_rgb(photo.path)

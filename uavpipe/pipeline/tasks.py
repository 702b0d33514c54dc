"""What a worker does with one photo. Each task returns small arrays, ready for the cache."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from distributed import get_worker

from uavpipe.detect.detector import Detector, load_detector
from uavpipe.detect.photos import detect_at, detect_from, probe_photo
from uavpipe.errors import InputError
from uavpipe.flight.photo import Photo
from uavpipe.survey.work import Arrays
from uavpipe.weights import Model

VERSION = 2  # part of every cache key: raise it when a task would give another answer


def probe(photo: Photo, detector: Detector) -> Arrays:
    return {"fruit_px": np.array(probe_photo(photo, detector) or np.nan)}


def detect(photo: Photo, detector: Detector, scale: float, fixed: bool, skip_bare: bool) -> Arrays:
    if fixed:
        boxes = detect_at(photo, detector, scale, skip_bare)
    else:
        boxes, scale = detect_from(photo, detector, scale, skip_bare)
    return vars(boxes) | {"scale": np.array(scale)}


@dataclass(frozen=True)
class Task:
    """A task with everything but its photo."""

    function: Callable[..., Arrays]
    options: tuple[object, ...]
    model: Model
    device: str

    def key(self, photo: Photo) -> tuple[object, ...]:
        return VERSION, self.model.digest, self.options, photo.digest

    def __call__(self, photo: Photo) -> Arrays:
        worker = get_worker()
        if not photo.path.parent.is_dir():
            raise InputError(f"{photo.path}: worker {worker.name} cannot see it; mount it there under the same path")
        detector = load_detector(self.model, self.device, worker.state.nthreads)
        runtime, before_s = detector.runtime, detector.runtime.network_s
        found = self.function(photo, detector, *self.options)
        return found | {"device": np.array(runtime.name), "network_s": np.array(runtime.network_s - before_s)}

"""Baseline (a): SAHI with ultralytics as they come, on all cores and at the best batch size.

That is slices of 640 px, 20% overlap, a pass over the whole photo and SAHI's default merge. Loading is not timed.
"""

import time
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from timing import Timing, own_process

from uavpipe.boxes import Boxes
from uavpipe.detect.devices import torch_device
from uavpipe.flight.photo import Photo
from uavpipe.weights import Model

SLICE_PX = 640
CPU_BATCHES, CARD_BATCHES = (1, 2, 4, 8, 16), (1, 4, 8, 16, 32, 64)
TRIAL_S = 1.0  # for each batch size: long enough to even out a scheduler's hiccup


def time_stock(photos: list[Photo], model: Model, device: str, batch: int | None) -> Timing:
    """With no batch size given, the fastest on the first photo's slices."""
    with own_process() as process:
        return process.submit(_time, photos, model, torch_device(device), batch).result()


def boxes_of(prediction: Any) -> Boxes:
    found = prediction.object_prediction_list
    return Boxes.of(
        [item.bbox.to_xyxy() for item in found],
        [item.score.value for item in found],
        [item.category.id for item in found],
    )


def _time(photos: list[Photo], model: Model, device: str, batch: int | None) -> Timing:
    import torch
    from sahi.predict import get_sliced_prediction
    from sahi.slicing import slice_image

    from uavpipe.detect.sahi_model import UavpipeDetectionModel

    def predict(photo: Photo) -> Any:
        return get_sliced_prediction(str(photo.path), detector, SLICE_PX, SLICE_PX, batch_size=batch, verbose=0)

    # Asked first, CUDA keeps to the user's CUDA_VISIBLE_DEVICES, which SAHI overwrites.
    processor = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    detector = UavpipeDetectionModel(model.source, device=device)
    slices = slice_image(str(photos[0].path), slice_height=SLICE_PX, slice_width=SLICE_PX).images
    slices = [np.ascontiguousarray(part) for part in slices]
    detector.perform_inference(slices[0])
    torch.set_num_threads(CPU_COUNT)  # ultralytics' first call leaves a core unused
    batch = batch or _best_batch(detector, slices, CPU_BATCHES if device == "cpu" else CARD_BATCHES)
    if device == "cpu":
        detector.perform_batch_inference(slices[:batch])
    else:
        predict(photos[0])  # a card loads kernels for each new shape
    start = time.perf_counter()
    boxes = {photo.name: boxes_of(predict(photo)) for photo in photos}
    photo_s = (time.perf_counter() - start) / len(photos)
    setup = f"{processor}, float32, {torch.get_num_threads()} threads, timed on {len(photos)} photos"
    return Timing(photo_s, boxes, f"{setup} (--a-batch {batch})")


def _best_batch(detector: Any, slices_rgb: list[Any], batches: tuple[int, ...]) -> int:
    slice_s = {
        size: _slice_s(detector, slices_rgb[:size]) for size in sorted({min(n, len(slices_rgb)) for n in batches})
    }
    trials = ", ".join(f"{size}: {1000 * seconds:.3g}" for size, seconds in slice_s.items())
    print(f"(a) milliseconds a slice, by batch size: {trials}", flush=True)
    return min(slice_s, key=slice_s.__getitem__)


def _slice_s(detector: Any, batch_rgb: list[Any]) -> float:
    detector.perform_batch_inference(batch_rgb)
    slices, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < TRIAL_S:
        detector.perform_batch_inference(batch_rgb)
        slices += len(batch_rgb)
    return seconds / slices

"""Baseline (b): SAHI as an expert would run it on a CPU.

Photos are decoded at the model's scale, and searched by ultralytics' own float32 OpenVINO export, in slices that fit
the photo with a small overlap, and with no pass over the whole. The expert knows the fruit's size from the labels,
and tries what is fastest. Exporting, compiling and those trials are not timed; reading the photos is.
"""

import functools
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from stock_sahi import boxes_of
from timing import Timing, own_process

from uavpipe.boxes import Boxes
from uavpipe.detect.tiles import plan_tiles
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import read_rgb
from uavpipe.weights import Model

SIDES_PX = (1088, 640, 1536, 2560)  # limits on a slice's side, the likeliest first
STRIDE_PX = 32
OVERLAP_FRUIT = 2  # times the model's fruit size, so that nearly every fruit is whole in some slice
JPEG_SCALES, NEAR_ENOUGH = (1, 1 / 2, 1 / 4, 1 / 8), 1.2  # these need no resize, so one within that ratio is tried
MERGES = ("GREEDYNMM/IOS", "NMS/IOS", "NMS/IOU")
MOST_PROCESSES = 8  # each holds torch and the model
TRIAL_PASSES = 2  # the quicker counts


@dataclass(frozen=True)
class Recipe:
    """What the expert chooses. None leaves a choice to the search."""

    scale: float | None = None
    side: int | None = None
    processes: int | None = None  # ultralytics holds OpenVINO to its latency mode, so this is the way to throughput
    merge: str | None = None


@dataclass(frozen=True)
class Slicer:
    """What each of the expert's processes loads."""

    export: str
    threshold: float
    slice_hw: tuple[int, int]
    overlap_px: int
    threads: int
    force_f32: bool


def time_expert(
    photos: list[Photo], fruit_px: float, model: Model, given: Recipe, force_f32: bool, f1: Callable[[Timing], float]
) -> Timing:
    """The fastest scale, slices and processes on the first photo, and then the merge with the best F1 on all."""
    scale = round(model.card.fruit_px / fruit_px, 3)
    choices: dict[str, Any] = {
        "scale": [scale, *(near for near in JPEG_SCALES if 0 < abs(math.log(near / scale)) < math.log(NEAR_ENOUGH))],
        "side": SIDES_PX,
        "processes": sorted({1, min(CPU_COUNT, len(photos), MOST_PROCESSES)}, reverse=True),
        "merge": MERGES,
    } | {name: [value] for name, value in vars(given).items() if value}
    recipe = Recipe(**{name: values[0] for name, values in choices.items()})
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = [stack.enter_context(own_process()) for _ in range(recipe.processes)]
        expert = Expert(model, pool[0].submit(_export, model, folder).result(), force_f32, photos[0], pool)
        for name in ("scale", "side", "processes"):
            recipe = expert.fastest(recipe, name, choices[name])
        timings = {merge: expert.time(replace(recipe, merge=merge), photos) for merge in choices["merge"]}
    trials = ", ".join(f"{merge}: {f1(timing):.3f} in {timing.photo_s:.3g} s" for merge, timing in timings.items())
    print(f"(b) F1, by merge: {trials}", flush=True)
    return max(timings.values(), key=lambda timing: (f1(timing), -timing.photo_s))


@dataclass(frozen=True)
class Expert:
    model: Model
    export: str
    force_f32: bool
    first: Photo  # slices are fitted to it
    pool: list[Executor]

    def slicer(self, recipe: Recipe) -> Slicer:
        """The smallest slices that cover the photo in the fewest steps. SAHI would shift a last one back."""
        overlap_px = round(OVERLAP_FRUIT * self.model.card.fruit_px)
        size = (round(side * recipe.scale) for side in (self.first.width, self.first.height))
        width, height = (-(-plan_tiles(*size, overlap_px, recipe.side)[0, 2:] // STRIDE_PX) * STRIDE_PX).tolist()
        threads = max(1, CPU_COUNT // recipe.processes)
        return Slicer(self.export, self.model.card.score, (height, width), overlap_px, threads, self.force_f32)

    def fastest(self, recipe: Recipe, name: str, values: list[float]) -> Recipe:
        rivals = [replace(recipe, **{name: value}) for value in values]
        rivals = list({(rival.scale, self.slicer(rival)): rival for rival in rivals}.values())  # some limits act alike
        if len(rivals) == 1:
            return recipe
        seconds = {rival: self.time(rival, [self.first] * rival.processes, TRIAL_PASSES).photo_s for rival in rivals}
        trials = ", ".join(f"{getattr(rival, name):g}: {photo_s:.3g}" for rival, photo_s in seconds.items())
        print(f"(b) seconds a photo, by {name}: {trials}", flush=True)
        return min(seconds, key=seconds.__getitem__)

    def time(self, recipe: Recipe, photos: list[Photo], passes: int = 1) -> Timing:
        pool, slicer = self.pool[: recipe.processes], self.slicer(recipe)
        precision, *_ = [ready.result() for ready in [process.submit(_warm_up, slicer) for process in pool]]
        seconds = math.inf
        for _ in range(passes):
            start = time.perf_counter()
            running = [pool[n % len(pool)].submit(_search, slicer, recipe, photo) for n, photo in enumerate(photos)]
            boxes = {photo.name: search.result() for photo, search in zip(photos, running, strict=True)}
            seconds = min(seconds, time.perf_counter() - start)
        height, width = slicer.slice_hw
        setup = f"CPU, f32 export computed in {precision}, slices of {width}x{height}, {slicer.overlap_px} px overlap"
        flags = " ".join(f"--b-{name} {value}" for name, value in vars(recipe).items())
        return Timing(seconds / len(photos), boxes, f"{setup} ({flags})")


# The rest runs in the expert's processes.


def _export(model: Model, folder: Path) -> str:
    from uavpipe.detect.sahi_model import UavpipeDetectionModel

    yolo = UavpipeDetectionModel(model.source, device="cpu").model
    yolo.model.pt_path = str(folder / "model.pt")  # the export is put beside it
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's, about ultralytics' tracing
        return yolo.export(format="openvino", dynamic=True, imgsz=2 * STRIDE_PX)


@functools.lru_cache(maxsize=1)
def _load(slicer: Slicer) -> Any:
    from uavpipe.detect.sahi_model import MOST_BOXES  # isort: skip (this keeps the libraries below offline)

    import cv2
    import openvino as ov
    import torch
    from sahi.models.ultralytics import UltralyticsDetectionModel

    detector = UltralyticsDetectionModel(
        model_path=slicer.export, task="detect", confidence_threshold=slicer.threshold, device="cpu"
    )
    detector.model.overrides["max_det"] = MOST_BOXES
    detector.perform_inference(np.zeros((STRIDE_PX, 20 * STRIDE_PX, 3), np.uint8))  # this builds the backend
    # ultralytics has no setting for threads or precision. Fixing the shape here spares an export for each slice size.
    core, backend = ov.Core(), detector.model.predictor.model.backend
    graph = core.read_model(next(Path(slicer.export).glob("*.xml")))
    graph.reshape([1, 3, *slicer.slice_hw])
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": slicer.threads}
    options |= {"ENABLE_CPU_PINNING": False} if slicer.threads < CPU_COUNT else {}  # or all would take the first core
    options |= {"INFERENCE_PRECISION_HINT": "f32"} if slicer.force_f32 else {}
    backend.ov_compiled_model = core.compile_model(graph, "CPU", options)
    backend.dynamic, backend.imgsz = False, list(slicer.slice_hw)
    torch.set_num_threads(1)  # it only scales pixels and sorts boxes, and its idle threads would spin
    cv2.setNumThreads(slicer.threads)
    return detector


def _warm_up(slicer: Slicer) -> str:
    """Returns the precision that OpenVINO computes in, which it lowers unasked on some processors."""
    detector = _load(slicer)
    from sahi.predict import get_prediction

    get_prediction(np.zeros((*slicer.slice_hw, 3), np.uint8), detector)
    compiled = detector.model.predictor.model.backend.ov_compiled_model
    assert list(compiled.input().shape)[2:] == list(slicer.slice_hw), "ultralytics has replaced the compiled graph"
    return compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()


def _search(slicer: Slicer, recipe: Recipe, photo: Photo) -> Boxes:
    from sahi.predict import get_sliced_prediction

    (height, width), (method, metric) = slicer.slice_hw, recipe.merge.split("/")
    image_rgb = read_rgb(photo.path, recipe.scale)  # decodes a JPEG straight to a half, a quarter or an eighth
    prediction = get_sliced_prediction(
        image_rgb,
        _load(slicer),
        height,
        width,
        overlap_height_ratio=min(0.5, (slicer.overlap_px + 0.5) / height),
        overlap_width_ratio=min(0.5, (slicer.overlap_px + 0.5) / width),
        perform_standard_pred=False,
        postprocess_type=method,
        postprocess_match_metric=metric,
        verbose=0,
    )
    return boxes_of(prediction).scaled(photo.width / image_rgb.shape[1], photo.height / image_rgb.shape[0])

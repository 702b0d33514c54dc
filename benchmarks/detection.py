"""uavpipe's detection against SAHI's, with the same weights, photos and machine, in one run.

python benchmarks/detection.py PHOTOS LABELS [--device cpu] [--repeat N]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from dask.system import CPU_COUNT

from uavpipe.boxes import Boxes
from uavpipe.detect.devices import torch_device
from uavpipe.flight.folder import read_flight
from uavpipe.flight.photo import Photo
from uavpipe.labels import read_labels
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.settings import DEFAULT_MODEL, DetectorSettings
from uavpipe.train.metrics import score_boxes
from uavpipe.weights import Model, find_model

Timing = tuple[float, list[Boxes]]  # seconds a photo, and each photo's boxes


def time_uavpipe(photos: list[Photo], model: Model, settings: DetectorSettings, repeat: int) -> tuple[Timing, Timing]:
    """Once with the cluster's start and the model's load, then on the running cluster. Nothing comes from the cache."""
    timings = []
    with Cluster(settings) as cluster:
        for copies in (1, repeat):
            work = [replace(photo, name=f"{copy}/{photo.name}") for copy in range(copies) for photo in photos]
            with tempfile.TemporaryDirectory() as cache:
                start = time.perf_counter()
                fruit = DetectionStage(model, settings, cluster, Cache(Path(cache))).run(work).fruit
                seconds = (time.perf_counter() - start) / len(work)
            timings.append((seconds, [fruit[f"0/{photo.name}"] for photo in photos]))
    return timings[0], timings[1]


def time_sahi(photos: list[Photo], model: Model, device: str, batch: int) -> Timing:
    """Slices of 640 px and SAHI's defaults otherwise. Loading and one warm-up slice are not timed."""
    from uavpipe.networks.zoo import load_network  # isort: skip

    import numpy as np
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    yolo = YOLO("yolov5s.yaml", task="detect")
    yolo.model = load_network(model)
    yolo.model.names = dict(enumerate(model.card.classes))
    detector = AutoDetectionModel.from_pretrained(
        "ultralytics", model=yolo, confidence_threshold=model.card.score, device=device
    )
    detector.perform_inference(np.zeros((640, 640, 3), np.uint8))
    if batch > 1:
        torch.set_num_threads(CPU_COUNT)  # ultralytics leaves a core unused
    found, start = [], time.perf_counter()
    for photo in photos:
        result = get_sliced_prediction(str(photo.path), detector, 640, 640, batch_size=batch, verbose=0)
        objects = result.object_prediction_list
        found.append(Boxes.of([item.bbox.to_xyxy() for item in objects], [item.score.value for item in objects]))
    return (time.perf_counter() - start) / len(photos), found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("labels", type=Path, help="YOLO text, in folders like the photos'")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeat", type=int, default=1, help="passes over the photos on the running cluster")
    args = parser.parse_args()
    photos, model = read_flight(args.photos).photos, find_model(args.model)
    labels = [read_labels((args.labels / p.name).with_suffix(".txt"), p.width, p.height) for p in photos]

    ours = {}
    for name, scale in (("full resolution", 1.0), ("default settings", None)):
        cold, warm = time_uavpipe(photos, model, DetectorSettings(device=args.device, scale=scale), args.repeat)
        ours |= {f"uavpipe, {name}": warm, f"uavpipe, {name}, with start-up": cold}
    device = torch_device(args.device)
    stock = time_sahi(photos, model, device, 1)
    rows = {"SAHI, defaults": stock, "SAHI, batches of 8, all cores": time_sahi(photos, model, device, 8)} | ours

    print(f"{len(photos)} photos of {photos[0].width}x{photos[0].height}, {device}, {CPU_COUNT} cores\n")
    print("| | Seconds a photo | Times SAHI's defaults | F1 |\n|---|---|---|---|")
    for name, (seconds, found) in rows.items():
        f1 = score_boxes(found, labels, model.card.score).f1
        print(f"| {name} | {seconds:.3g} | {stock[0] / seconds:.1f} | {f1:.3f} |")


if __name__ == "__main__":
    main()

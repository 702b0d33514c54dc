"""uavpipe's detection against SAHI's, with the same photos and machine, in one run.

python benchmarks/detection.py PHOTOS LABELS [--iou 0.5] [--rows a b full default fast]

All rows but `fast` use the same weights. The output gives the flags that repeat a run without its searches.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from expert_sahi import MERGES, Recipe, time_expert
from stock_sahi import time_stock
from timing import Timing, describe, new_parser, spread

from uavpipe.boxes import Boxes
from uavpipe.detect.devices import choose_cards
from uavpipe.flight.folder import read_flight
from uavpipe.flight.photo import Photo
from uavpipe.labels import read_labels
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.settings import DetectorSettings
from uavpipe.train.metrics import score_boxes
from uavpipe.weights import Model, find_model

ROWS = {
    "a": "(a) stock SAHI",
    "b": "(b) an expert's SAHI",
    "full": "uavpipe, full resolution, nothing skipped",
    "default": "uavpipe, default settings",
    "fast": "uavpipe, default settings, fast model",
}


def time_uavpipe(photos: list[Photo], model: Model, settings: DetectorSettings) -> Timing:
    """The second of two passes, each with an empty cache. What the first takes longer is start-up."""
    passes_s = []
    with Cluster(settings) as cluster:
        for _ in range(2):
            with tempfile.TemporaryDirectory() as cache:
                start = time.perf_counter()
                found = DetectionStage(model, settings, cluster, Cache(Path(cache))).run(photos)
                passes_s.append(time.perf_counter() - start)
    if len(found.boxes) < len(photos):
        raise SystemExit(f"uavpipe searched only {len(found.boxes)} of the photos; leave out damaged and high ones")
    first_s, seconds = passes_s
    scales = ", ".join(f"{count} at {scale:g}" for scale, count in found.scales.most_common())
    setup = f"{model.source}, {', '.join(sorted(found.devices))}; scales: {scales}; start-up {first_s - seconds:.1f} s"
    if not choose_cards(settings.device):  # CPU workers have a thread a core
        setup += f"; {found.network_s / (seconds * CPU_COUNT):.0%} of the time inside the network"
    return Timing(seconds / len(photos), found.fruit, setup)


class Judge:
    def __init__(self, photos: list[Photo], labels: Path, iou: float) -> None:
        self.labels = {p.name: read_labels((labels / p.name).with_suffix(".txt"), p.width, p.height) for p in photos}
        self.iou = iou

    @property
    def fruit_px(self) -> float:
        return float(np.median(Boxes.join(self.labels.values()).size_px))

    def f1(self, timing: Timing, names: Collection[str] = ()) -> float:
        """On the named photos, or else on all that were timed. NaN if they hold no label."""
        names = names or timing.boxes
        found, labels = [timing.boxes[name] for name in names], [self.labels[name] for name in names]
        return score_boxes(found, labels, 0, self.iou).f1 if any(labels) else math.nan


def print_table(timings: dict[str, Timing], judge: Judge) -> None:
    """If (a) saw only some photos, every row is also scored on those alone."""
    baselines = [row for row in ("a", "b") if row in timings]
    subsets = {"F1": judge.labels}
    if "a" in timings and len(few := timings["a"].boxes) < len(judge.labels):
        subsets[f"F1 on the {len(few)} photos of (a)"] = few
    heads = ["", "Seconds a photo", *(f"Times ({row})" for row in baselines), *subsets]
    print("\n|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for row in filter(timings.__contains__, ROWS):
        timing = timings[row]
        ratios = [f"{timings[baseline].photo_s / timing.photo_s:.2f}" for baseline in baselines]
        f1s = [f"{judge.f1(timing, n):.3f}" if n.keys() <= timing.boxes.keys() else "" for n in subsets.values()]
        print("|", " | ".join([ROWS[row], f"{timing.photo_s:.3g}", *ratios, *f1s]), "|")
    if {"default", "fast"} <= timings.keys():
        ratio = timings["default"].photo_s / timings["fast"].photo_s
        print(f"\nThe fast model has {ratio:.2f} times the default's speed.")


def parse() -> argparse.Namespace:
    parser = new_parser(__doc__, stock_photos=0)
    parser.add_argument("photos", type=Path)
    parser.add_argument("labels", type=Path, help="YOLO text, in folders like the photos'")
    parser.add_argument("--iou", type=float, default=0.5, help="at which a box matches a label (default: %(default)s)")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--fast", default="fast", help="the model of the last row (default: %(default)s)")
    parser.add_argument("--b-scale", type=float, help="(b) resizes photos by this factor")
    parser.add_argument("--b-side", type=int, help="the limit on a side of its slices, in pixels")
    parser.add_argument("--b-processes", type=int, help="that share its photos and the cores")
    parser.add_argument("--b-merge", choices=MERGES, help="SAHI's postprocess type and metric")
    parser.add_argument("--b-f32", action="store_true", help="compute in f32 where OpenVINO would choose 16 bits")
    return parser.parse_args()


def main() -> None:
    args = parse()
    photos, model = read_flight(args.photos).photos, find_model(args.model)
    fast = find_model(args.fast) if "fast" in args.rows else model
    judge, settings = Judge(photos, args.labels, args.iou), DetectorSettings(device=args.device)
    recipe = Recipe(args.b_scale, args.b_side, args.b_processes, args.b_merge)
    measures = {
        "a": lambda: time_stock(spread(photos, args.a_photos), model, args.device, args.a_batch),
        "b": lambda: time_expert(photos, judge.fruit_px, model, recipe, args.b_f32, judge.f1),
        "full": lambda: time_uavpipe(photos, model, DetectorSettings(device=args.device, scale=1, skip_bare=False)),
        "default": lambda: time_uavpipe(photos, model, settings),
        "fast": lambda: time_uavpipe(photos, fast, settings),
    }
    print(f"{describe(photos)}, fruit of {judge.fruit_px:.0f} px, F1 at IoU {args.iou:g}\n", flush=True)
    timings = {}
    for row in args.rows:
        timings[row] = timing = measures[row]()
        print(f"{ROWS[row]}: {timing.photo_s:.3g} s a photo; {timing.setup}", flush=True)
    print_table(timings, judge)


if __name__ == "__main__":
    main()

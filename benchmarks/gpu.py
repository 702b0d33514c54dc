"""Checks a card's boxes against the CPU's in float32, and times it against stock SAHI on the same card.

python benchmarks/gpu.py [PHOTOS] [--device cpu]

Without PHOTOS it takes the sample flight. With `--device cpu` it checks the OpenVINO path in the same way.
Exits with 1 if the boxes do not agree. Times run from the file to the merged boxes, at full resolution, in one process.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from stock_sahi import time_stock
from timing import describe, new_parser, spread

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector, load_detector
from uavpipe.detect.devices import torch_device
from uavpipe.detect.photos import detect_at
from uavpipe.errors import InputError
from uavpipe.flight.folder import read_flight
from uavpipe.flight.photo import Photo
from uavpipe.train.metrics import match
from uavpipe.weights import Model, find_model

SAMPLE = Path(__file__).parents[1] / "sample_flights/orchard/photos"
SAME_IOU, SAME_SHARE = 0.9, 0.99


def time_detector(photos: list[Photo], detector: Detector, least_s: float) -> tuple[float, list[Boxes]]:
    """Seconds a photo, and the boxes of every pass. An untimed pass loads kernels, and the next gives the pace."""
    with ThreadPoolExecutor(CPU_COUNT) as pool:

        def passes(count: int) -> tuple[float, list[Boxes]]:
            start = time.perf_counter()
            boxes = list(pool.map(lambda photo: detect_at(photo, detector, 1), photos * count))
            return (time.perf_counter() - start) / len(boxes), boxes

        passes(1)
        photo_s, boxes = passes(1)
        count = round(least_s / (photo_s * len(photos)))
        return passes(count) if count > 1 else (photo_s, boxes)


def float_boxes(photos: list[Photo], model: Model) -> list[Boxes]:
    from uavpipe.detect.torch_runtime import TorchRuntime  # loaded late, so that it cannot slow the OpenVINO path

    detector = Detector(TorchRuntime(model, "cpu"), model.card)
    return [detect_at(photo, detector, 1) for photo in photos]


def count_matches(first: list[Boxes], second: list[Boxes], threshold: float) -> tuple[int, int]:
    """How many of both sides' boxes over the threshold have a match, and how many there are.

    Each is looked for among all of the other's, since a score may fall either side of the threshold.
    """
    pairs = [*zip(first, second, strict=True), *zip(second, first, strict=True)]
    hits = np.hstack([match(own.above(threshold), other, [SAME_IOU])[0] for own, other in pairs])
    return int(hits.sum()), len(hits)


def main() -> None:
    parser = new_parser(__doc__, stock_photos=0)
    parser.set_defaults(device="cuda")
    parser.add_argument("photos", type=Path, nargs="?", default=SAMPLE)
    parser.add_argument("--most", type=int, default=8, help="photos to use, or 0 for all (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=10, help="repeat them for so long (default: %(default)s)")
    args = parser.parse_args()
    try:
        device, model = torch_device(args.device), find_model(args.model)
        photos = spread(read_flight(args.photos).photos, args.most)
    except InputError as error:
        parser.error(str(error))
    print(describe(photos), flush=True)

    stock = time_stock(spread(photos, args.a_photos), model, device, args.a_batch)
    print(f"(a) stock SAHI: {1 / stock.photo_s:.3g} photos a second; {stock.setup}", flush=True)
    detector = load_detector(model, device, CPU_COUNT)
    photo_s, boxes = time_detector(photos, detector, args.seconds)
    speed = f"{1 / photo_s:.3g} photos a second, {stock.photo_s / photo_s:.2f} times (a)"
    print(f"uavpipe: {speed}; {detector.runtime.name}, {CPU_COUNT} threads", flush=True)

    matched, count = count_matches(boxes, float_boxes(photos, model) * (len(boxes) // len(photos)), model.card.score)
    if not count:
        raise SystemExit("FAILED: neither side found fruit, so nothing was checked; use photos that show some")
    verdict = f"{matched} of {count} boxes ({matched / count:.2%}) match the CPU's in float32 at IoU {SAME_IOU}"
    if matched < SAME_SHARE * count:
        raise SystemExit(f"FAILED: {verdict}, and {SAME_SHARE:.0%} should")
    print(f"Passed: {verdict}")


if __name__ == "__main__":
    main()

"""What the benchmarks share: a timed detector's result, and processes that keep detectors apart."""

import argparse
import multiprocessing
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass

from dask.system import CPU_COUNT

from uavpipe.boxes import Boxes
from uavpipe.flight.photo import Photo
from uavpipe.settings import DEFAULT_MODEL


@dataclass(frozen=True)
class Timing:
    photo_s: float  # wall time over the number of photos
    boxes: dict[str, Boxes]  # over the model's threshold, by the name of each photo that was timed
    setup: str  # what ran, in words


def own_process() -> Executor:
    """SAHI and ultralytics change thread counts, CUDA_VISIBLE_DEVICES and Pillow, so they only run in these."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def spread(photos: list[Photo], count: int) -> list[Photo]:
    """That many photos, evenly spaced through the flight. All of them for 0."""
    count = min(count or len(photos), len(photos))
    return [photos[(2 * number + 1) * len(photos) // (2 * count)] for number in range(count)]


def describe(photos: list[Photo]) -> str:
    sizes = " and ".join(sorted({f"{photo.width}x{photo.height}" for photo in photos}))
    return f"{len(photos)} photos of {sizes}, {CPU_COUNT} cores"


def new_parser(usage: str | None, stock_photos: int) -> argparse.ArgumentParser:
    """With the options that every comparison with baseline (a) has."""
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="for uavpipe and the baselines (default: %(default)s)")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: %(default)s)")
    parser.add_argument("--a-batch", type=int, help="the batch size of (a); the fastest is searched for if unset")
    parser.add_argument(
        "--a-photos", type=int, default=stock_photos, help="time (a) on this many, or 0 for all (default: %(default)s)"
    )
    return parser

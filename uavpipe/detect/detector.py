"""Finding fruit in a picture that is already at the model's scale."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.devices import torch_device
from uavpipe.detect.seams import merge_tiles, overlap_for, suppress
from uavpipe.detect.tiles import cut_tile, plan_tiles
from uavpipe.errors import InputError
from uavpipe.flight.pixels import resize_rgb
from uavpipe.weights import Card, Model, find_model

LARGEST_FRUIT = 2.75  # times the model's fruit size: the largest that it reads well, and that tiles overlap by
# Fruit close to the lens is looked for in a copy this much smaller, which costs a sixteenth more.
NEAR_SCALE = 0.25

_loading = threading.Lock()


class Runtime(Protocol):
    name: str

    def __call__(self, tiles_rgb: Sequence[NDArray[np.uint8]]) -> list[Boxes]:
        """The boxes in each of one or more tiles of the same shape, down to LOWEST_SCORE. Safe from many threads."""


@dataclass(frozen=True)
class Detector:
    runtime: Runtime
    card: Card

    @property
    def largest_px(self) -> float:
        return LARGEST_FRUIT * self.card.fruit_px

    def __call__(self, image_rgb: NDArray[np.uint8]) -> Boxes:
        """Fruit from about half of the model's size to ten times it."""
        boxes = self._sweep(image_rgb)
        small_rgb = resize_rgb(image_rgb, NEAR_SCALE)
        near = self._sweep(small_rgb).scaled(*np.divide(image_rgb.shape[1::-1], small_rgb.shape[1::-1]))
        near = near[near.extent_xy.max(axis=1) > self.largest_px]
        contested = np.isin(np.arange(len(boxes)), boxes.overlaps(near)[0])
        return Boxes.join([boxes[~contested], suppress(Boxes.join([boxes[contested], near]))])

    def _sweep(self, image_rgb: NDArray[np.uint8]) -> Boxes:
        height, width = image_rgb.shape[:2]
        tiles = plan_tiles(width, height, overlap_for(self.largest_px))
        return merge_tiles(self.runtime([cut_tile(image_rgb, tile) for tile in tiles]), tiles, width, height)


def load_detector(model: Model, device: str, threads: int) -> Detector:
    """The process's one detector, loaded by whichever thread asks first."""
    with _loading:
        return _load(model, device, threads)


@functools.lru_cache(maxsize=1)
def _load(model: Model, device: str, threads: int) -> Detector:
    if find_model(model.source).digest != model.digest:
        raise InputError(f"{model.source}: a worker has a different file; install the same model and release on all")
    device = torch_device(device)
    if device == "cpu":
        from uavpipe.detect.openvino_runtime import OpenVinoRuntime

        return Detector(OpenVinoRuntime(model, threads), model.card)
    from uavpipe.detect.torch_runtime import TorchRuntime

    return Detector(TorchRuntime(model, device), model.card)

"""Finding fruit in a picture that is already at the model's scale."""

import functools
import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.bare import without_bare
from uavpipe.detect.devices import torch_device
from uavpipe.detect.runtime import Runtime
from uavpipe.detect.seams import merge_tiles, overlap_for, suppress
from uavpipe.detect.tiles import Picture, cut_tile, plan_tiles
from uavpipe.errors import InputError
from uavpipe.weights import Card, Model, find_model

LARGEST_FRUIT = 2.75  # times the model's fruit size: the largest that it reads well, and that tiles overlap by
# Fruit close to the lens is looked for in a copy this much smaller, which costs a sixteenth more.
NEAR_SCALE = 0.25

_loading = threading.Lock()


@dataclass(frozen=True)
class Detector:
    runtime: Runtime
    card: Card

    @property
    def largest_px(self) -> float:
        return LARGEST_FRUIT * self.card.fruit_px

    def __call__(self, image_rgb: Picture, skip_bare: bool = False) -> Boxes:
        """Fruit from about half of the model's size to ten times it. A card skips nothing: it has time to spare."""
        small_rgb = self.runtime.resize(image_rgb, NEAR_SCALE)
        (height, width), (small_height, small_width) = image_rgb.shape[:2], small_rgb.shape[:2]
        overlap_px = overlap_for(self.largest_px)
        tiles = plan_tiles(width, height, overlap_px)
        if skip_bare and isinstance(small_rgb, np.ndarray):
            tiles = without_bare(tiles, small_rgb, overlap_px)
        boxes = self.search(image_rgb, tiles)
        near = self.search(small_rgb, plan_tiles(small_width, small_height, overlap_px))
        near = near.scaled(width / small_width, height / small_height)
        near = near[near.extent_xy.max(axis=1) > self.largest_px]
        contested = np.isin(np.arange(len(boxes)), boxes.overlaps(near)[0])
        return Boxes.join([boxes[~contested], suppress(Boxes.join([boxes[contested], near]))])

    def search(self, image_rgb: Picture, tiles: NDArray[np.int64]) -> Boxes:
        height, width = image_rgb.shape[:2]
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
        from uavpipe.detect.compiled import compile_model
        from uavpipe.detect.openvino_runtime import OpenVinoRuntime

        return Detector(OpenVinoRuntime(compile_model(model, threads)), model.card)
    from uavpipe.detect.torch_runtime import TorchRuntime

    return Detector(TorchRuntime(model, device), model.card)

"""Finding fruit in a picture that is already at the model's scale."""

import functools
import threading
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.bare import Bare
from uavpipe.detect.devices import torch_device
from uavpipe.detect.runtime import Runtime
from uavpipe.detect.seams import merge_tiles, overlap_for, suppress
from uavpipe.detect.tiles import Bitmap, cut_tile, plan_tiles
from uavpipe.detect.yolo.model import YoloModel
from uavpipe.weights import Card, Model

LARGEST_FRUIT = 2.75  # times the model's fruit size: the largest that it reads well, and that tiles overlap by
# Fruit close to the lens is looked for in a copy this much smaller, which costs a sixteenth more.
NEAR_SCALE = 0.25
SURE_SCORE = 0.5  # boxes below this say little about size, and false ones seldom pass it

_loading = threading.Lock()


@dataclass(frozen=True)
class Detector:
    runtime: Runtime
    card: Card

    @property
    def largest_px(self) -> float:
        return largest_px_of(self.card.fruit_px)

    def reading_at(self, fruit_px: float | None) -> "Detector":
        """With another size in place of the card's, if one is given."""
        return replace(self, card=self.card.model_copy(update={"fruit_px": fruit_px})) if fruit_px else self

    def __call__(self, image_rgb: Bitmap, skip_bare: bool = False) -> Boxes:
        """Fruit from about half of the model's size to ten times it. A card skips nothing: it has time to spare."""
        small_rgb = self.runtime.resize(image_rgb, NEAR_SCALE)
        (height, width), (small_height, small_width) = image_rgb.shape[:2], small_rgb.shape[:2]
        bare = Bare(small_rgb, width, height) if skip_bare and isinstance(small_rgb, np.ndarray) else None
        boxes = self._sweep(image_rgb, bare)
        near = self._sweep(small_rgb).scaled(width / small_width, height / small_height)
        near = near[near.extent_xy.max(axis=1) > self.largest_px]
        contested = np.isin(np.arange(len(boxes)), boxes.overlaps(near)[0])
        return Boxes.join([boxes[~contested], suppress(Boxes.join([boxes[contested], near]), self.card.design.nms)])

    def search(self, image_rgb: Bitmap, tiles: NDArray[np.int64]) -> Boxes:
        height, width = image_rgb.shape[:2]
        found = self.runtime.search([cut_tile(image_rgb, tile) for tile in tiles], overlap_for(self.largest_px))
        return merge_tiles(found, tiles, width, height, self.card.design.nms)

    def _sweep(self, image_rgb: Bitmap, bare: Bare | None = None) -> Boxes:
        overlap_px = overlap_for(self.largest_px)
        tiles = plan_tiles(image_rgb.shape[1], image_rgb.shape[0], overlap_px)
        if bare and (fewer := bare.tiles_without(tiles, overlap_px)) is not None:
            boxes = self.search(image_rgb, fewer)
            # The tiles take in some bare places too. Fruit there shows that this picture has been misjudged.
            if not bare.holds(sure_boxes(boxes, self.card)):
                return boxes
        return self.search(image_rgb, tiles)


def largest_px_of(model_fruit_px: float) -> float:
    return LARGEST_FRUIT * model_fruit_px


def sure_boxes(boxes: Boxes, card: Card) -> Boxes:
    return boxes.above(max(SURE_SCORE, card.score))


def load_detector(model: Model, device: str, threads: int) -> Detector:
    """The process's one detector, loaded by whichever thread asks first."""
    with _loading:
        return _load(model, device, threads)


@functools.lru_cache(maxsize=1)
def _load(model: Model, device: str, threads: int) -> Detector:
    return Detector(_runtime(model, torch_device(device), threads), model.card)


def _runtime(model: Model, device: str, threads: int) -> Runtime:
    """Only a worker with a card imports torch."""
    if device == "cpu" or (isinstance(model, YoloModel) and not model.runs_in_torch):
        from uavpipe.detect.compiled import compile_model
        from uavpipe.detect.openvino_runtime import OpenVinoRuntime
        from uavpipe.detect.yolo.cpu import CpuRuntime

        if isinstance(model, YoloModel):
            return CpuRuntime(model, threads)
        return OpenVinoRuntime(compile_model(model, threads), model.card.design)
    from uavpipe.detect.torch_runtime import TorchRuntime
    from uavpipe.detect.yolo.cuda import CudaRuntime

    return CudaRuntime(model, device) if isinstance(model, YoloModel) else TorchRuntime(model, device)

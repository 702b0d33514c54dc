"""Running the network with torch: the path for CUDA cards."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.anchors import LOWEST_LOGIT, decode
from uavpipe.networks.inference import InferenceNetwork
from uavpipe.weights import Model

BATCH_PIXELS = 14_000_000  # the tiles of a whole 12 MP photo; about 1.5 GB of the card's memory


class TorchRuntime:
    """Batched and channels-last, in 16 bits on a card. Threads take turns on the card while others decode photos."""

    def __init__(self, model: Model, device: str) -> None:
        self.device = torch.device(device)
        precision = torch.float16 if self.device.type == "cuda" else torch.float32
        self.network = InferenceNetwork(model).to(self.device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.turn = threading.Lock()
        self.name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU (torch)"

    def __call__(self, tiles_rgb: Sequence[NDArray[np.uint8]]) -> list[Boxes]:
        height, width = tiles_rgb[0].shape[:2]
        size = max(1, BATCH_PIXELS // (width * height))
        found = []
        for start in range(0, len(tiles_rgb), size):
            batch = tiles_rgb[start : start + size]
            tiles, anchors, rows = self._candidates(batch)
            found += [decode(anchors[tiles == n], rows[tiles == n], width, height) for n in range(len(batch))]
        return found

    def _candidates(
        self, tiles_rgb: Sequence[NDArray[np.uint8]]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
        """The tile, anchor and output row of each likely fruit. Only these leave the card."""
        staged = torch.empty(
            (len(tiles_rgb), *tiles_rgb[0].shape), dtype=torch.uint8, pin_memory=self.device.type == "cuda"
        )
        np.stack(tiles_rgb, out=staged.numpy())
        with self.turn, torch.inference_mode():
            output = self.network(staged.to(self.device, non_blocking=True))
            tiles, anchors = (output[..., 4:].amax(-1) >= LOWEST_LOGIT).nonzero(as_tuple=True)
            return tiles.cpu().numpy(), anchors.cpu().numpy(), output[tiles, anchors].float().cpu().numpy()

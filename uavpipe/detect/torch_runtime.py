"""Running the network with torch: the path for CUDA cards."""

import itertools
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.io import decode_jpeg

from uavpipe.boxes import Boxes
from uavpipe.detect.anchors import LOWEST_LOGIT, decode
from uavpipe.detect.runtime import Runtime
from uavpipe.detect.tiles import PADDING, STEP_PX, Picture
from uavpipe.errors import InputError
from uavpipe.flight.picture import open_picture
from uavpipe.flight.pixels import decode_rgb, scaled_size
from uavpipe.networks.inference import InferenceNetwork
from uavpipe.weights import Model

BATCH_PIXELS = 14_000_000  # at most: the tiles of a whole 12 MP photo
BYTES_A_PIXEL = 220  # of a card's free memory; twice what a batch takes, which leaves room for waiting photos


class TorchRuntime(Runtime):
    """Batched and channels-last, in 16 bits on a card. Threads take turns on the card while others decode photos."""

    def __init__(self, model: Model, device: str) -> None:
        self.device = torch.device(device)
        on_card = self.device.type == "cuda"
        precision = torch.float16 if on_card else torch.float32
        self.network = InferenceNetwork(model).to(self.device, precision, memory_format=torch.channels_last).traced()  # type: ignore[call-overload]
        self.batch_pixels = BATCH_PIXELS if on_card else 1  # a CPU gains nothing from batches
        if on_card:
            self.batch_pixels = min(BATCH_PIXELS, torch.cuda.mem_get_info(self.device)[0] // BYTES_A_PIXEL)
        self.turn = threading.Lock()
        self.name = torch.cuda.get_device_name(self.device) if on_card else "CPU (torch)"

    def read(self, path: Path, scale: float) -> Tensor:
        """The photo goes to the card once, and tiles are cut there. nvJPEG cannot reduce, so it serves scale 1 only."""
        picture = open_picture(path)
        if (picture.format, picture.bands, picture.orientation, scale) == ("JPEG", 3, 1, 1):
            decode_rgb(picture, 1 / 8)  # refuses a damaged file, which nvJPEG is not known to do
            with suppress(RuntimeError):  # libjpeg reads kinds of JPEG that nvJPEG does not
                data = torch.frombuffer(bytearray(picture.data), dtype=torch.uint8)
                planes: Tensor = decode_jpeg(data, "RGB", self.device)
                return planes.permute(1, 2, 0)
        return torch.from_numpy(decode_rgb(picture, scale)).to(self.device)

    def resize(self, image_rgb: Picture, scale: float) -> Tensor:
        planes = torch.as_tensor(image_rgb, device=self.device).permute(2, 0, 1)
        width, height = scaled_size(planes.shape[2], planes.shape[1], scale)
        means = torch.stack([functional.adaptive_avg_pool2d(plane[None].float(), (height, width)) for plane in planes])
        return means[:, 0].round().byte().permute(1, 2, 0)

    def __call__(self, tiles_rgb: Sequence[Picture]) -> list[Boxes]:
        found = []
        for (height, width, _), alike in itertools.groupby(tiles_rgb, lambda tile: tuple(tile.shape)):
            waiting = list(alike)
            while batch := waiting[: max(1, self.batch_pixels // (width * height))]:
                try:
                    places, sides, logits = self._candidates(batch)
                except RuntimeError as error:  # a traced network does not raise OutOfMemoryError itself
                    if "out of memory" not in str(error):
                        raise
                    if len(batch) == 1:
                        raise InputError(
                            f"{self.name}: too little memory is free; stop what else uses it, or use --device cpu"
                        ) from None
                    self.batch_pixels = len(batch) // 2 * width * height
                    continue
                for own in (places[:, 0] == number for number in range(len(batch))):
                    found.append(decode(places[own, 1:], sides[own], logits[own]))
                del waiting[: len(batch)]
        return found

    def _candidates(self, tiles_rgb: Sequence[Picture]) -> list[NDArray[Any]]:
        """The tile, level, row and column of each likely fruit, its sides and its logits. Only these leave the card."""
        # Without optimisation, TorchScript calls the ordinary kernels, and compiles none for each new shape.
        plain = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
        with self.turn, torch.inference_mode(), plain, self._in_network():
            batch = torch.stack([torch.as_tensor(tile, device=self.device) for tile in tiles_rgb])
            padding = (0, 0, 0, -batch.shape[2] % STEP_PX, 0, -batch.shape[1] % STEP_PX)
            outputs, parts = self.network(functional.pad(batch, padding, value=PADDING).contiguous()), []
            for level, (sides, logits) in enumerate(zip(outputs[::2], outputs[1::2], strict=True)):
                places = (logits.amax(1) >= LOWEST_LOGIT).nonzero()
                tile, y, x = places.T
                rows = (part[tile, :, y, x].float().cpu().numpy() for part in (sides, logits))
                parts.append((np.insert(places.cpu().numpy(), 1, level, axis=1), *rows))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

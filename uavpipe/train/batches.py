"""The trainer's batches. They are made on its own device, since a host's cores cannot keep a card busy."""

import math
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from ultralytics.data import YOLODataset

from uavpipe.flight.pixels import read_rgb
from uavpipe.train.augmentation import vary
from uavpipe.train.mosaic import cut_windows, mix_up
from uavpipe.train.slicing import SLICING_THREADS, TILE_PX


class Batches:
    """Stands in for a DataLoader. The tiles are decoded once, into the file `store`, which need not fit in memory."""

    drop_last, num_workers = True, 0

    def __init__(self, dataset: YOLODataset, store: Path, batch_size: int, mixup: float, device: torch.device) -> None:
        self.dataset, self.batch_size, self.mixup, self.device = dataset, batch_size, mixup, device
        self.sampler = range(len(dataset))
        self.labels = [np.hstack([label["cls"], label["bboxes"]]) for label in dataset.labels]
        with store.open("wb") as file, ThreadPoolExecutor(SLICING_THREADS) as pool:
            for start in self.sampler[::batch_size]:
                paths = map(Path, dataset.im_files[start : start + batch_size])
                file.writelines(tile.tobytes() for tile in pool.map(read_rgb, paths))
        self.tiles_rgb = np.memmap(store, np.uint8, "r", shape=(len(dataset), TILE_PX, TILE_PX, 3))

    def __len__(self) -> int:
        return math.ceil(len(self.sampler) / self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        """An epoch lays every tile in a mosaic, and some twice to fill the squares."""
        square = math.ceil(math.sqrt(self.batch_size)) ** 2
        mosaics = np.resize(torch.randperm(len(self.sampler)).numpy(), (len(self), square))
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, mosaics[0])
            for following in mosaics[1:]:
                ready, coming = coming, reader.submit(self._read, following)
                yield self._batch(*ready.result())
            yield self._batch(*coming.result())

    def _read(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        shape = (len(indices), *self.tiles_rgb.shape[1:])
        tiles_rgb = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        self.tiles_rgb.take(indices, axis=0, out=tiles_rgb.numpy(), mode="clip")  # the default mode copies twice
        labels = [self.labels[index] for index in indices]
        places = np.repeat(np.arange(len(labels)), list(map(len, labels)))
        return tiles_rgb, torch.from_numpy(np.column_stack([places, np.vstack(labels)])).float()

    def _batch(self, tiles_rgb: Tensor, labels: Tensor) -> dict[str, Tensor]:
        count = self.batch_size + sum(random.random() < self.mixup for _ in range(self.batch_size))
        labels = labels.to(self.device)
        windows_rgb, labels = cut_windows(tiles_rgb.to(self.device, non_blocking=True), labels, count)
        images_rgb, labels = mix_up(windows_rgb, labels, self.batch_size)
        vary(images_rgb, colours=len(self.dataset.data["names"]) == 1)
        return {
            "img": images_rgb.contiguous(memory_format=torch.channels_last),
            "batch_idx": labels[:, 0],
            "cls": labels[:, 1:2],
            "bboxes": labels[:, 2:],
        }

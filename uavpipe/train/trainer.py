"""Ultralytics' trainer, made to train uavpipe's networks offline and to write no pickle."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from ultralytics.data import YOLODataset
from ultralytics.data.augment import RandomPerspective
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils.callbacks import get_default_callbacks

from uavpipe.errors import InputError
from uavpipe.networks.zoo import Network
from uavpipe.settings import TrainSettings
from uavpipe.train.augmentation import Warp, vary_tile
from uavpipe.train.slicing import TILE_PX
from uavpipe.weights import Card, write_model

VALIDATION_SHARE = 0.05  # of the time at most; short epochs are not each followed by a validation
RECIPE = {
    "cos_lr": True,
    "momentum": 0.937,
    "warmup_momentum": 0.8,
    "hsv_h": 0.03,
    "close_mosaic": 0,
    "patience": 0,
}
OPTIMIZERS = {
    "adamw": {"optimizer": "AdamW", "weight_decay": 0.05, "warmup_bias_lr": 0.0},
    "sgd": {"optimizer": "SGD", "weight_decay": 0.0005, "warmup_bias_lr": 0.02},
}


class Trainer(DetectionTrainer):
    """Trains on `folder`/{images,labels}/{train,val}, and writes the weights to `model_path` at each validation.

    The last are kept, not the best: the learning rate has decayed by then, and a few photos would choose by chance.
    """

    model: Any
    loss: Any

    def __init__(
        self,
        network: Network,
        card: Card,
        folder: Path,
        model_path: Path,
        settings: TrainSettings,
        device: str,
        cores: int,
    ) -> None:
        self.card, self.folder, self.model_path = card, folder, model_path
        self.validation_due = 0.0
        # Ultralytics' check for float16 downloads a model, so only bfloat16 is used.
        halved = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
        options = {
            "model": card.architecture,
            "data": str(folder),
            "save_dir": str(folder / "log"),
            "device": device,
            "amp": "bf16" if halved else False,
            "workers": cores - 1,
            "imgsz": TILE_PX,
            "epochs": settings.epochs,
            "time": settings.minutes and settings.minutes / 60,
            "batch": settings.batch,
            "nbs": settings.batch,
            "lr0": settings.learning_rate,
            "lrf": settings.final_rate,
            "mixup": settings.mixup,
            "seed": settings.seed,
            "deterministic": device == "cpu",
            "plots": False,
        }
        super().__init__(overrides=RECIPE | OPTIMIZERS[settings.optimizer] | options)
        self.callbacks = get_default_callbacks()  # the validator would share the reporting ones
        self.model = network.to(memory_format=torch.channels_last)
        torch.set_num_threads(cores if device == "cpu" else 1)

    def run_callbacks(self, event: str) -> None:
        """Ultralytics' callbacks report to outside services, so none is run."""

    def get_dataset(self) -> dict[str, Any]:
        splits = {split: str(self.folder / "images" / split) for split in ("train", "val")}
        return splits | {"names": dict(enumerate(self.card.classes)), "nc": len(self.card.classes), "channels": 3}

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> YOLODataset:
        dataset: YOLODataset = super().build_dataset(img_path, mode, batch)
        if mode == "train":
            geometry = dataset.transforms[0].transforms  # mixup shares this list
            assert isinstance(geometry[-1], RandomPerspective)
            geometry[-1] = Warp(size=(TILE_PX, TILE_PX))
            dataset.transforms.insert(-1, partial(vary_tile, colours=len(self.card.classes) == 1))
        return dataset

    def validate(self) -> tuple[Any, Any]:
        start = time.monotonic()
        if start < self.validation_due and not self.stop and self.epoch + 1 < self.epochs:
            return self.metrics, None
        metrics, fitness = super().validate()
        self.validation_due = start + (time.monotonic() - start) / VALIDATION_SHARE
        return metrics, fitness

    def _handle_nan_recovery(self, epoch: int) -> bool:
        if not self.loss.isfinite():
            raise InputError(f"training diverged in epoch {epoch + 1}; lower --learning-rate")
        return False

    def save_model(self) -> bool:
        if self.fitness is not None:
            state = self.ema.ema.state_dict()
            # Kernels are nearly all of the file. Variances stay in 32 bits, since they can pass float16's range.
            stored = {name: value.half() if value.ndim == 4 else value for name, value in state.items()}
            arrays = {name: value.cpu().contiguous().numpy() for name, value in stored.items()}
            write_model(self.model_path, arrays, self.card)
        return True

    def final_eval(self) -> None:
        """Ultralytics would load its pickled checkpoint here."""

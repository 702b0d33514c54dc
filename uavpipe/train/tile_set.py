"""A folder of training tiles as an ultralytics dataset."""

from functools import partial
from pathlib import Path
from typing import Any

from ultralytics.cfg import get_cfg
from ultralytics.data import YOLODataset, build_yolo_dataset
from ultralytics.data.augment import RandomPerspective

from uavpipe.train.augmentation import Warp, vary_tile
from uavpipe.train.slicing import TILE_PX
from uavpipe.weights import Card

HUE_SHIFT = 0.03  # of the colour circle, twice ultralytics' own
MOSAIC_BATCH = 128  # ultralytics draws a mosaic's other tiles from the last eight batches, and 1,000 at most


def describe_tiles(folder: Path, card: Card) -> dict[str, Any]:
    """What ultralytics would read from a DATA.yaml of `folder`/{images,labels}/{train,val}."""
    splits = {split: str(folder / "images" / split) for split in ("train", "val")}
    return splits | {"names": dict(enumerate(card.classes)), "nc": len(card.classes), "channels": 3}


def training_tiles(folder: Path, card: Card, mixup: float) -> YOLODataset:
    """Each item is a new mosaic of the training tiles, warped and varied."""
    options: Any = get_cfg(overrides={"imgsz": TILE_PX, "hsv_h": HUE_SHIFT, "mixup": mixup})
    data = describe_tiles(folder, card)
    dataset = build_yolo_dataset(options, data["train"], MOSAIC_BATCH, data)
    assert isinstance(dataset, YOLODataset)
    geometry = dataset.transforms[0].transforms  # mixup shares this list
    assert isinstance(geometry[-1], RandomPerspective)
    geometry[-1] = Warp(size=(TILE_PX, TILE_PX))
    dataset.transforms.insert(-1, partial(vary_tile, colours=len(card.classes) == 1))
    return dataset

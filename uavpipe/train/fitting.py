"""One training, from DATA.yaml to model.safetensors."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.numpy import load_file

from uavpipe.detect.detector import Detector
from uavpipe.detect.devices import torch_device
from uavpipe.detect.photos import detect_at
from uavpipe.detect.torch_runtime import TorchRuntime
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.photo import Skipped
from uavpipe.networks.zoo import ARCHITECTURES, Network
from uavpipe.settings import TrainSettings
from uavpipe.storage import set_aside
from uavpipe.train.datasets import Example, read_dataset, separate
from uavpipe.train.metrics import Scores, score_boxes, unbiased_threshold
from uavpipe.train.progress import showing_progress
from uavpipe.train.slicing import choose_scales, write_tiles
from uavpipe.train.trainer import Trainer
from uavpipe.weights import Card, Model, find_model, shipped_models, write_model

FRUIT_PX = 24.0  # for a new model: twice the NWD's scale, and three cells of the finest output
SLICING_THREADS = 4  # each holds one decoded photo
INTERIM_SCORE = 0.3  # stands in the card until the threshold is measured, so that a stopped training leaves a model


@dataclass(frozen=True)
class Trained:
    model: Model
    validation: Scores
    skipped: list[Skipped]
    notes: list[str]


def train(data: Path, settings: TrainSettings, cores: int) -> Trained:
    device = torch_device(settings.device)
    dataset = read_dataset(data)
    splits = [dataset.read(name) for name in ("train", "val") if name == "train" or name in dataset.sources]
    training, validation = separate(splits[0].examples, splits[1].examples if splits[1:] else [], data)
    skipped = [photo for split in splits for photo in split.skipped]
    notes = [note for split in splits for note in split.notes]

    untrained = settings.model in ARCHITECTURES and settings.model not in shipped_models()
    start = (
        None if untrained or (settings.from_scratch and settings.model in ARCHITECTURES) else find_model(settings.model)
    )
    card = Card(
        architecture=start.card.architecture if start else settings.model,
        classes=dataset.classes,
        fruit_px=start.card.fruit_px if start else FRUIT_PX,
        score=INTERIM_SCORE,
        trained_on=settings.trained_on
        or f"{len(training)} labelled photos from {data.resolve().parent.name}/{data.name}",
    )
    torch.manual_seed(settings.seed)
    network = Network(card.architecture, len(card.classes))
    if start and not settings.from_scratch:
        notes.append(f"Started from {start.source}: {network.inherit(start):.1%} of the weights were transferred.")

    path = settings.out / "model.safetensors"
    settings.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tiles-", dir=settings.out) as folder:
        _slice(training, card, Path(folder), "train", skipped)
        checks = _slice(validation, card, Path(folder), "val", skipped)
        if path.exists():
            notes.append(f"The earlier model was kept as {set_aside(path)}.")
        trainer = Trainer(network, card, Path(folder), path, settings, device, cores)
        with showing_progress():
            trainer.train()
        trainer.csv.replace(settings.out / "training.csv")

    detector = Detector(TorchRuntime(find_model(str(path)), device), card)
    found = [detect_at(example.photo, detector, scale) for example, scale in checks]
    labelled = [example.labels for example, _ in checks]
    score = unbiased_threshold(found, labelled)
    write_model(path, load_file(path), card.model_copy(update={"score": score}))
    return Trained(find_model(str(path)), score_boxes(found, labelled, score), skipped, notes)


def _slice(
    examples: list[Example], card: Card, folder: Path, split: str, skipped: list[Skipped]
) -> list[tuple[Example, float]]:
    """Write a split's tiles, and return the examples that could be read with their scales. The rest join `skipped`."""
    usable = []
    with ThreadPoolExecutor(SLICING_THREADS) as pool:
        jobs = list(zip(examples, choose_scales(examples, card.fruit_px), strict=True))
        for job, done in zip(jobs, [pool.submit(write_tiles, *job, folder, split) for job in jobs], strict=True):
            try:
                done.result()
                usable.append(job)
            except PhotoError as error:
                skipped.append(Skipped(job[0].photo.name, str(error)))
    if not any(len(example.labels) for example, _ in usable):
        raise InputError(f"{skipped[-1].name}: {skipped[-1].reason} (no labelled photo is left in `{split}`)")
    return usable

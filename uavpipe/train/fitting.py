"""One training, from DATA.yaml to model.safetensors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.numpy import load_file

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector
from uavpipe.detect.devices import torch_device
from uavpipe.detect.photos import detect_at
from uavpipe.detect.torch_runtime import TorchRuntime
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.photo import Skipped
from uavpipe.networks.zoo import ARCHITECTURES, Network
from uavpipe.settings import TrainSettings
from uavpipe.storage import claiming, drafting, free_name, set_aside
from uavpipe.train.datasets import Example, read_dataset, separate
from uavpipe.train.metrics import Scores, score_boxes, unbiased_threshold
from uavpipe.train.progress import showing_progress
from uavpipe.train.slicing import choose_scales, write_tiles
from uavpipe.train.teaching import teach
from uavpipe.train.trainer import Trainer
from uavpipe.weights import Card, Model, find_model, shipped_models, write_model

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

    bare = settings.model in ARCHITECTURES and (settings.from_scratch or settings.model not in shipped_models())
    start = None if bare else find_model(settings.model)
    parent = None if settings.from_scratch else start
    teacher = find_model(settings.teacher) if settings.teacher else None
    if teacher and len(teacher.card.classes) != len(dataset.classes):
        raise InputError(
            f"{teacher.source}: it knows {', '.join(teacher.card.classes)}, and {data} names "
            f"{', '.join(dataset.classes)}; train a teacher on these classes first"
        )
    source = teacher or parent
    photos = f"{len(training)} labelled photo{'s' * (len(training) > 1)} from {data.resolve().parent.name}/{data.name}"
    card = Card(
        architecture=start.card.architecture if start else settings.model,
        classes=dataset.classes,
        fruit_px=start.card.fruit_px if start else ARCHITECTURES[settings.model].fruit_px,
        score=INTERIM_SCORE,
        trained_on=settings.trained_on or photos + (f", and before that on {source.card.trained_on}" if source else ""),
    )
    torch.manual_seed(settings.seed)
    network = Network(card.architecture, len(card.classes))
    if parent:
        notes.append(f"Started from {parent.source}: {network.inherit(parent):.1%} of the weights were transferred.")

    path = settings.out / "model.safetensors"
    with claiming(settings.out), drafting(settings.out) as folder:
        _slice(training, teacher.card if teacher else card, folder, "train", skipped)
        checks = _slice(validation, card, folder, "val", skipped)
        # A stopped training leaves this file, and the earlier model as it was.
        unfinished = free_name(path, "unfinished")
        if teacher:
            losses = teach(network, card, teacher, folder, unfinished, settings, device, cores, blank=not parent)
        else:
            trainer = Trainer(network, card, folder, unfinished, settings, device, cores)
            with showing_progress():
                trainer.train()
            losses = trainer.csv

        found, labelled = _find(find_model(str(unfinished)), checks, device), [example.labels for example, _ in checks]
        score = unbiased_threshold(found, labelled)
        scores = score_boxes(found, labelled, score)
        if parent and (parent.card.classes == card.classes or len(parent.card.classes) == len(card.classes) == 1):
            before = score_boxes(_find(parent, checks, device), labelled, parent.card.score).map50
            advice = (
                "" if scores.map50 > before else " Training did not help: keep to that model, or label more photos."
            )
            notes.append(f"On the same photos, the model that it started from has mAP50 {before:.3f}.{advice}")
        write_model(unfinished, load_file(unfinished), card.model_copy(update={"score": score}))
        if path.exists():
            notes.append(f"The earlier model was kept as {set_aside(path)}.")
        unfinished.rename(path)
        losses.replace(settings.out / "training.csv")
    return Trained(find_model(str(path)), scores, skipped, notes)


def _find(model: Model, checks: list[tuple[Example, float]], device: str) -> list[Boxes]:
    detector = Detector(TorchRuntime(model, device), model.card)
    return [detect_at(example.photo, detector, scale) for example, scale in checks]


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

"""`uavpipe evaluate`: a model against labelled photos, through the same detection as `run`."""

import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from uavpipe.detect.models import open_model
from uavpipe.errors import InputError
from uavpipe.pipeline import evaluation_text as text
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.folds import Folds, cross_validate
from uavpipe.pipeline.gap import Gap, compare_with_train
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.scoring import Scored, Scorer, Timing
from uavpipe.pipeline.trust import remember_evaluation
from uavpipe.settings import settle
from uavpipe.settings.evaluation import EvaluateSettings
from uavpipe.storage import claiming
from uavpipe.train import breakdown
from uavpipe.train.datasets import Dataset, read_dataset
from uavpipe.train.metrics import Comparison, Part, Scores
from uavpipe.weights import Model
from uavpipe.wording import counted

FRUITLESS = "No photo has a label, so every box is false. The labels of images/a.jpg would be in labels/a.txt."


@dataclass(frozen=True, kw_only=True)
class Evaluation(Outcome):
    scores: Scores
    by_size: dict[str, Part]
    by_coco_size: dict[str, Part]
    by_class: dict[str, Part]
    timing: Timing | None
    gap: Gap | None
    folds: Folds | None


@dataclass(frozen=True)
class _Subject:
    """What was scored: one model, or the folds' models together."""

    title: str
    about: dict[str, Any]  # the first keys of evaluation.json
    scored: Scored
    comparison: Comparison
    scores: Scores
    gap: Gap | None = None
    folds: Folds | None = None
    in_train: list[str] = field(default_factory=list)


def evaluate_model(data: str | Path, *, config: str | Path | None = None, **options: Any) -> Evaluation:
    """Score a model on one split of a DATA.yaml, or cross-validate. Options are those of EvaluateSettings."""
    settings, dataset = settle(EvaluateSettings, config, options), read_dataset(Path(data))
    model = None if settings.folds else open_model(settings)
    names = _split_names(dataset, settings)
    with tempfile.TemporaryDirectory() as scratch, claiming(out := settings.out or Path(scratch)):
        with Cluster(settings) as cluster:
            scorer = Scorer(dataset, settings, cluster, Cache(out / "cache"))
            subject = _one_model(scorer, model, names[0]) if model else _folds(scorer, names, out)
        scored, comparison = subject.scored, subject.comparison
        parts: dict[str, Any] = {
            "by_size": breakdown.by_size(comparison),
            "by_coco_size": breakdown.by_coco_size(comparison),
            "by_class": breakdown.by_class(comparison, scored.classes),
        }
        notes = list(scored.notes)
        if settings.out:
            from uavpipe.pipeline.evaluation_files import write_files  # it loads matplotlib

            report = {"data": str(data), "split": "+".join(names)} | subject.about | {"iou": settings.iou}
            report |= asdict(subject.scores) | parts | {"timing": scored.timing, "gap": subject.gap}
            report |= {"folds": subject.folds, "also_in_train": subject.in_train}
            notes += write_files(out, scorer.cache, report, scored, comparison, subject.folds)
    return Evaluation(
        headline=_headline(subject, parts),
        skipped=scored.skipped,
        notes=notes,
        files=f"The figures are in {out / 'evaluation.json'}, beside the curves and the mistakes." * bool(settings.out),
        scores=subject.scores,
        timing=scored.timing,
        gap=subject.gap,
        folds=subject.folds,
        **parts,
    )


def describe_scores(scores: Scores, iou: float = 0.5) -> str:
    if not scores.labels:
        photos = counted(scores.photos, "photo")
        return f"{scores.false_per_photo:.2f} false fruit a photo: {scores.found:,} in {photos} without fruit."
    return (
        f"{scores.found:,} boxes for {counted(scores.labels, 'label')} in {counted(scores.photos, 'photo')}.\n"
        f"  At IoU {iou:g}: precision {scores.precision:.3f}, recall {scores.recall:.3f}, F1 {scores.f1:.3f}\n"
        f"  mAP50 {scores.map50:.3f}, mAP50-95 {scores.map50_95:.3f}\n"
        f"  Count error a photo {scores.count_error:.1%}, bias {scores.count_bias:+.1%}"
    )


def _split_names(dataset: Dataset, settings: EvaluateSettings) -> list[str]:
    if settings.split:
        return [settings.split]
    if settings.folds:
        return [name for name in ("train", "val") if name in dataset.sources] or ["train"]
    return ["test" if "test" in dataset.sources else "val"]


def _one_model(scorer: Scorer, model: Model, name: str) -> _Subject:
    dataset = scorer.dataset
    split = dataset.read(name, fruitless=True)
    if not split.examples:
        why = f" ({split.skipped[0].name}: {split.skipped[0].reason})" if split.skipped else "; list some"
        raise InputError(f"{dataset.path}: `{name}` has no photo that can be used{why}")
    scored = scorer(model, split.examples)
    comparison = scored.compare(scorer.settings.iou)
    scores, threshold, notes = comparison.scores(), scored.thresholds[0], split.notes + scored.notes
    gap, in_train = None, []
    if name != "train" and "train" in dataset.sources:
        beside = compare_with_train(scorer, model, scored.photos, scores)
        gap, in_train, notes = beside.gap, beside.in_train, beside.notes + notes
    if not scores.labels:
        notes.append(FRUITLESS)
    elif name != "train" and not in_train:
        notes += remember_evaluation(model, dataset.path, scores)
    return _Subject(
        title=f"{model.source} on `{name}`, at score {threshold:g}",
        about={"model": model.source, "sha256": model.digest, "threshold": threshold},
        scored=replace(scored, skipped=split.skipped + scored.skipped, notes=notes),
        comparison=comparison,
        scores=scores,
        gap=gap,
        in_train=in_train,
    )


def _folds(scorer: Scorer, names: list[str], out: Path) -> _Subject:
    count = scorer.settings.folds
    assert count
    done = cross_validate(scorer, names, count, out)
    comparison = done.pooled.compare(scorer.settings.iou)
    return _Subject(
        title=f"{count} folds of `{'` and `'.join(names)}`, trained from {done.start}, together",
        about={"model": done.start, "sha256": None, "threshold": None},
        scored=done.pooled,
        comparison=comparison,
        scores=comparison.scores(),
        folds=done.folds,
    )


def _headline(subject: _Subject, parts: dict[str, dict[str, Part]]) -> str:
    scores = subject.scores
    lines = [f"{subject.title}: {describe_scores(scores, subject.comparison.iou)}"]
    if scores.labels:
        lines.append(text.describe_counts(scores))
    if subject.gap:
        lines.append(text.describe_gap(subject.gap))
    if not subject.folds:
        lines.append(text.describe_timing(subject.scored.timing, scores.photos))
    if scores.labels:
        lines += text.describe_parts("Size", parts["by_size"]) + text.describe_parts("Class", parts["by_class"])
    return "\n".join(lines + (text.describe_folds(subject.folds) if subject.folds else []))

"""How well boxes agree with labels. Matching and average precision follow COCO, with no cap on boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes

COCO_IOUS = np.linspace(0.5, 0.95, 10)
RECALL_STEPS = np.linspace(0, 1, 101)
THRESHOLD_RANGE = (0.05, 0.9)  # a threshold outside it would come from too few labels or an untrained model


@dataclass(frozen=True)
class Scores:
    photos: int
    labels: int
    found: int
    precision: float
    recall: float
    f1: float
    map50: float
    map50_95: float
    count_error: float  # the sum over photos of |found - labelled|, over the number of labels
    count_bias: float  # found / labelled - 1


def score_boxes(found: Sequence[Boxes], labelled: Sequence[Boxes], threshold: float, iou: float = 0.5) -> Scores:
    """Scores over photos, which must hold at least one label. The mAP figures use every box, whatever its score."""
    hits = np.hstack([match(boxes, labels, [iou, *COCO_IOUS]) for boxes, labels in zip(found, labelled, strict=True)])
    boxes, labels = Boxes.join(found), Boxes.join(labelled)
    kept = boxes.score >= threshold
    right, count = int(hits[0, kept].sum()), int(kept.sum())
    order = np.argsort(-boxes.score, kind="stable")
    precisions = np.array(
        [
            [_average_precision(row[order][boxes.class_id[order] == class_id], total) for row in hits[1:]]
            for class_id, total in zip(*np.unique(labels.class_id, return_counts=True), strict=True)
        ]
    )
    misses = sum(abs(len(a.above(threshold)) - len(b)) for a, b in zip(found, labelled, strict=True))
    return Scores(
        photos=len(found),
        labels=len(labels),
        found=count,
        precision=right / max(count, 1),
        recall=right / len(labels),
        f1=2 * right / (count + len(labels)),
        map50=float(precisions[:, 0].mean()),
        map50_95=float(precisions.mean()),
        count_error=misses / len(labels),
        count_bias=count / len(labels) - 1,
    )


def match(boxes: Boxes, labels: Boxes, ious: Sequence[float]) -> NDArray[np.bool_]:
    """For each IoU and box, whether it takes a label: best score first, each the closest free label of its class."""
    rows, columns, overlap = boxes.overlaps(labels)
    order = np.lexsort((-overlap, rows, -boxes.score[rows]))
    order = order[(boxes.class_id[rows] == labels.class_id[columns])[order]]
    hits = np.zeros((len(ious), len(boxes)), bool)
    for hit, iou in zip(hits, ious, strict=True):
        taken = np.zeros(len(labels), bool)
        for pair in order[overlap[order] >= iou]:
            if not (hit[rows[pair]] or taken[columns[pair]]):
                hit[rows[pair]] = taken[columns[pair]] = True
    return hits


def unbiased_threshold(found: Sequence[Boxes], labelled: Sequence[Boxes]) -> float:
    """The score at which as many boxes are kept as there are labels."""
    scores = np.append(np.sort(Boxes.join(found).score)[::-1], 0)
    last = min(max(sum(map(len, labelled)), 1), len(scores)) - 1
    rounded_down = np.floor(np.float32(scores[last]) * 1000)  # rounding up would lose the last box
    return float(np.clip(float(rounded_down) / 1000, *THRESHOLD_RANGE))


def _average_precision(hits_best_first: NDArray[np.bool_], labels: int) -> float:
    right = np.cumsum(hits_best_first)
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(right / labels, RECALL_STEPS)].mean())

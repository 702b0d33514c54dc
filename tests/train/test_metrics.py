import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster

from uavpipe.boxes import Boxes
from uavpipe.train.metrics import match, score_boxes, unbiased_threshold


def row(lefts, score=1.0, class_id=0):
    return Boxes.of([[left, 0, left + 10, 10] for left in lefts], score, class_id)


def test_scores_by_hand():
    found = [row([0, 500, 20, 40], [0.9, 0.8, 0.7, 0.1]), row([0], 0.6)]
    scores = score_boxes(found, [row([0, 20, 40, 60, 80]), row([])], 0.5)
    assert (scores.photos, scores.labels, scores.found) == (2, 5, 4)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((2 / 4, 2 / 5, 4 / 9))
    assert (scores.count_error, scores.count_bias) == pytest.approx((3 / 5, -1 / 5))
    assert scores.map50 == scores.map50_95 == pytest.approx((21 + 20 * 2 / 3 + 20 * 3 / 5) / 101)


def test_a_label_is_taken_once_by_the_best_box_of_its_class():
    hits = match(row([0, 2, 0], [0.5, 0.8, 0.9], [0, 0, 1]), row([0]), [0.5, 0.9])
    assert hits.tolist() == [[False, True, False], [True, False, False]]


def test_nothing_found():
    scores = score_boxes([row([])], [row([0])], 0.5)
    assert (scores.precision, scores.f1, scores.map50, scores.count_bias) == (0, 0, 0, -1)


def test_there_is_no_cap_on_boxes():
    boxes = row(range(0, 600_000, 12))
    scores = score_boxes([boxes], [boxes], 0.5)
    assert (scores.found, scores.f1, scores.map50_95) == (50_000, 1, 1)


@pytest.mark.parametrize(("second", "threshold"), [(0.7, 0.7), (0.6668, 0.666)])
def test_the_threshold_keeps_as_many_boxes_as_labels(second, threshold):
    found = row([0, 20, 40], [0.2, 0.9, second])
    assert unbiased_threshold([found], [row([0, 20])]) == threshold
    assert len(found.above(threshold)) == 2
    assert unbiased_threshold([row([])], [row([0])]) == 0.05


def annotations(photos):
    every = [
        {"image_id": photo, "category_id": int(class_id), "bbox": [*xyxy[:2], *size], "score": float(score)}
        | {"area": size[0] * size[1], "iscrowd": 0}
        for photo, boxes in enumerate(photos)
        for xyxy, size, score, class_id in zip(
            boxes.xyxy.tolist(), boxes.extent_xy.tolist(), boxes.score, boxes.class_id, strict=True
        )
    ]
    return [annotation | {"id": number} for number, annotation in enumerate(every, 1)]


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_cocos(seed):
    rng, found, labelled = np.random.default_rng(seed), [], []
    for _ in range(4):
        corner = rng.uniform(0, 150, (30, 2))
        labelled.append(Boxes.of(np.hstack([corner, corner + 25]), 1, rng.integers(2, size=30)))
        seen = labelled[-1][rng.integers(30, size=45)]
        found.append(Boxes.of(seen.xyxy + rng.normal(0, 2.5, (45, 4)), rng.random(45), seen.class_id))
    ids = [{"id": number} for number in range(4)]
    truth = COCO({"images": ids, "categories": ids[:2], "annotations": annotations(labelled)})
    coco = COCOeval_faster(truth, truth.loadRes(annotations(found)), "bbox")
    coco.run()
    scores = score_boxes(found, labelled, 0.5)
    assert [scores.map50_95, scores.map50] == pytest.approx(list(coco.stats[:2]), abs=1e-6)

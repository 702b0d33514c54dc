"""An imperfect detector, which works from the truth and not from the pixels."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Floats
from uavpipe.simulate.raster import Sightings

# Scores are normal in their logit. A fruit or a leaf keeps part of its deviation from photo to photo.
# They follow the shipped model on real photos, whose median score is 0.74 for true boxes and 0.38 for false ones.
WHOLE_FRUIT_LOGIT, HIDDEN_LOGIT, FALSE_LOGIT = 1.4, -1.6, -0.5
OWN_LOGIT, PHOTO_LOGIT = 0.35, 0.45
SMALL_PX, SMALL_LOGIT = 14.0, -1.5  # the logit falls by this much for each halving of a box below that size
MIN_SCORE = 0.25  # fruit that scores less is missed
MISSED = (0.03, 0.2)  # the chance of a miss whatever the score: of a whole fruit, and what being hidden adds
JITTER, JITTER_PX = 0.04, 0.4  # deviation of each side of a box: a share of its size, plus pixels
FALSE_PER_FRUIT, FALSE_PER_PHOTO = 0.03, 1.0  # boxes at random


def detect(seen: Sightings, foliage_xy: Floats, seed: int, rng: np.random.Generator) -> Boxes:
    """Scored boxes, best first. `foliage_xy` is N by 2 pixels, where random false boxes may fall."""
    is_fruit, hidden = seen.fruit_id > 0, 1 - seen.share
    halvings = np.log2(SMALL_PX / seen.boxes.size_px).clip(0)
    logit = np.where(is_fruit, WHOLE_FRUIT_LOGIT + HIDDEN_LOGIT * hidden + SMALL_LOGIT * halvings, FALSE_LOGIT)
    score = expit(rng.normal(logit + _own_logit(seen.fruit_id, seed), PHOTO_LOGIT))
    found = ~is_fruit | ((score > MIN_SCORE) & (rng.random(len(score)) > MISSED[0] + MISSED[1] * hidden))
    # A detector that takes a leaf for a fruit draws a box of a fruit's shape.
    extent_xy = np.where(is_fruit[:, None], seen.boxes.extent_xy, seen.boxes.size_px[:, None])
    real = _boxes(seen.boxes.centre_xy[found], extent_xy[found], score[found], rng)

    count = rng.poisson(FALSE_PER_PHOTO + FALSE_PER_FRUIT * is_fruit.sum()) if len(foliage_xy) else 0
    sizes_px = rng.choice(seen.boxes.size_px if len(score) else [SMALL_PX], (count, 1))
    false_score = expit(rng.normal(FALSE_LOGIT, np.hypot(OWN_LOGIT, PHOTO_LOGIT), count))
    boxes = Boxes.join([real, _boxes(rng.choice(foliage_xy, count), sizes_px, false_score, rng)])
    return boxes[np.argsort(-boxes.score, kind="stable")]


def _own_logit(ids: NDArray[np.int64], seed: int) -> Floats:
    return np.array([np.random.default_rng([seed, abs(each), int(each < 0)]).normal(0, OWN_LOGIT) for each in ids])


def _boxes(
    centre_xy: NDArray[np.floating], extent_xy: NDArray[np.floating], score: Floats, rng: np.random.Generator
) -> Boxes:
    xyxy = np.hstack([centre_xy - extent_xy / 2, centre_xy + extent_xy / 2])
    xyxy = rng.normal(xyxy, JITTER * extent_xy.mean(axis=1, keepdims=True) + JITTER_PX)
    return Boxes.of(xyxy, MIN_SCORE + np.abs(score - MIN_SCORE))  # folded, since a detector reports nothing lower

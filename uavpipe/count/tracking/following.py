"""The default tracker: one id for each fruit, from boxes alone. docs/trackers.md gives the method."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from uavpipe.count.tracking.joining import join
from uavpipe.count.tracking.linking import link
from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings, typical_length
from uavpipe.count.tracking.view import View
from uavpipe.flight.camera import Floats

# A detector that often loses true fruit also holds on to false ones for a while. So a fruit needs this many boxes for
# each time after the first that a typical fruit is lost and found, up to a share of the typical length, and a limit.
BOXES_A_BREAK, MOST_SHARE, MOST_NEEDED = 2.5, 0.2, 30
# Tracks of up to this many boxes are flicker, where they are this many times as common as slightly longer ones.
BRIEF, EXCESS = 3, 3.0
LEAST_SHARE = 0.01  # of the typical length: a shorter track is a stray box of some other fruit
INSIDE = 0.6  # of the smaller box: touching fruit share less


def follow(sightings: Sightings) -> Ints:
    """An id for each box, from 1 in the order of first sight, or UNCOUNTED. An id has at most one box in a frame.

    The order of the rows makes no difference.
    """
    ids = np.full(len(sightings), UNCOUNTED, np.int64)
    if len(sightings):
        order = np.lexsort((*sightings.boxes.xyxy.T[::-1], sightings.frame))
        ordered = sightings[order]
        view = View.of(ordered)
        tracklets = link(ordered, view)
        ids[order] = number_fruit(ordered, join(ordered, tracklets, view)[tracklets])
    return ids


def number_fruit(sightings: Sightings, fruit: Ints) -> Ints:
    """Ids from 1 in the order of `fruit`, but UNCOUNTED for false boxes and for parts of another fruit."""
    fruit = np.unique(fruit, return_inverse=True)[1]
    boxes, score = np.bincount(fruit), sightings.boxes.score.clip(1e-6).astype(float)
    evidence = np.bincount(fruit, score / np.median(score)).astype(float)  # in boxes of the usual score
    counted = evidence > _doubtful_evidence(sightings, fruit, boxes, evidence)
    counted &= np.bincount(fruit, _covered(sightings, boxes[fruit])) <= boxes / 2
    return np.where(counted, counted.cumsum(), UNCOUNTED)[fruit]


def _doubtful_evidence(sightings: Sightings, fruit: Ints, boxes: Ints, evidence: Floats) -> float:
    """Up to how many boxes a track is likelier false than true. Under 1 for clean boxes in a short clip."""
    order, typical = np.lexsort((sightings.frame, fruit)), typical_length(boxes)
    breaks = ((np.diff(fruit[order]) == 0) & (np.diff(sightings.frame[order]) > sightings.step)).sum()
    lengths, brief = np.bincount(boxes, minlength=BRIEF + 4), 0
    while brief < BRIEF and lengths[brief + 1] > EXCESS * lengths[brief + 2 : brief + 5].mean():
        brief += 1
    flicker = np.quantile(evidence[boxes == brief], 0.95, method="higher") if brief else 0
    ragged = BOXES_A_BREAK * (typical * breaks / len(fruit) - 1)
    return float(min(max(flicker, ragged, LEAST_SHARE * typical), MOST_SHARE * typical, MOST_NEEDED))


def _covered(sightings: Sightings, length: Ints) -> NDArray[np.bool_]:
    """Whether each box lies within, or around, that of a longer track: the detector saw one fruit twice."""
    covered = np.zeros(len(sightings), bool)
    for _, rows in sightings.by_frame():
        rows = rows[sightings.boxes[rows].extent_xy.min(axis=1) > 0]
        boxes = sightings.boxes[rows]
        own, theirs, iou = boxes.overlaps(boxes)
        area = boxes.size_px**2
        shared = iou * (area[own] + area[theirs]) / (1 + iou)
        within = shared > INSIDE * np.minimum(area[own], area[theirs])
        covered[rows[own[within & (length[rows[own]] < length[rows[theirs]])]]] = True
    return covered


def vote_classes(sightings: Sightings, ids: Ints) -> NDArray[np.int32]:
    """A class for each box: for all boxes of one id, the class whose scores add up to the most."""
    boxes, counted = sightings.boxes, ids != UNCOUNTED
    voted = boxes.class_id.copy()
    if counted.any():
        classes, column = np.unique(voted[counted], return_inverse=True)
        row = np.unique(ids[counted], return_inverse=True)[1]
        votes = csr_array((boxes.score[counted].clip(1e-6), (row, column)))
        voted[counted] = classes[votes.argmax(axis=1)][row]
    return voted

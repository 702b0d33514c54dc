"""The default tracker: one id for each fruit, from boxes alone. docs/trackers.md gives the method."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from uavpipe.count.tracking.joining import join
from uavpipe.count.tracking.linking import link
from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings, typical_length
from uavpipe.count.tracking.view import View

BOXES_A_BREAK = 1.0
MOST_NEEDED = 30
BRIEF = 3
EXCESS = 3.0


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
    """Ids from 1 in the order of `fruit`, and UNCOUNTED for those too brief to be told from false boxes."""
    fruit = np.unique(fruit, return_inverse=True)[1]
    boxes, score = np.bincount(fruit), sightings.boxes.score.clip(1e-6)
    order = np.lexsort((sightings.frame, fruit))
    breaks = (np.diff(fruit[order]) == 0) & (np.diff(sightings.frame[order]) > sightings.step)
    typical = typical_length(boxes)
    needed = min(BOXES_A_BREAK * typical * breaks.mean(), MOST_NEEDED, typical / 4)
    lengths = np.bincount(boxes, minlength=2 * BRIEF + 1)
    brief = 0
    while brief < min(BRIEF, typical // 5) and lengths[brief + 1] > EXCESS * lengths[brief + 2 : brief + 5].mean():
        brief += 1
    counted = (np.bincount(fruit, score / np.median(score)) >= needed) & (boxes > brief)
    LOG.append((typical, round(breaks.mean(), 3), brief))
    return np.where(counted, counted.cumsum(), UNCOUNTED)[fruit]


LOG = []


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

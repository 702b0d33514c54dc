"""The default tracker: one id for each fruit, from boxes alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings


def follow(sightings: Sightings) -> Ints:
    """An id for each box, from 1 in the order of first sight, or UNCOUNTED. An id has at most one box in a frame."""
    ids = np.full(len(sightings), UNCOUNTED, np.int64)
    last, count = np.empty(0, np.int64), 0
    for _, rows in sightings.by_frame():
        own, theirs, iou = sightings.boxes[rows].overlaps(sightings.boxes[last])
        for pair in np.argsort(-iou):
            if ids[rows[own[pair]]] == UNCOUNTED and ids[last[theirs[pair]]] not in ids[rows]:
                ids[rows[own[pair]]] = ids[last[theirs[pair]]]
        new = rows[ids[rows] == UNCOUNTED]
        ids[new] = count + 1 + np.arange(len(new))
        last, count = rows, count + len(new)
    return ids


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

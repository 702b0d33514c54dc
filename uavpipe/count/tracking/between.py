"""Boxes for the frames that were not searched."""

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.sightings import Ints, Sightings


def fill_between(sightings: Sightings, ids: Ints, every: int) -> tuple[Sightings, Ints]:
    """These boxes and ids, and boxes on a straight line wherever an id is in two frames that are `every` apart."""
    order = np.lexsort((sightings.frame, ids))
    joined = (np.diff(ids[order]) == 0) & (np.diff(sightings.frame[order]) == every)
    before, after = sightings[order[:-1][joined]], sightings[order[1:][joined]]
    frames, boxes = [sightings.frame], [sightings.boxes]
    for step in range(1, every):
        xyxy = before.boxes.xyxy + (after.boxes.xyxy - before.boxes.xyxy) * (step / every)
        frames.append(before.frame + step)
        boxes.append(Boxes.of(xyxy, np.minimum(before.boxes.score, after.boxes.score), before.boxes.class_id))
    filled = Sightings(np.concatenate(frames), Boxes.join(boxes))
    return filled, np.concatenate([ids, np.tile(ids[order[:-1][joined]], every - 1)])

"""From the network's rows to boxes."""

import math

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.detect.seams import suppress

STRIDES_PX = np.array([8, 16, 32])
LOWEST_SCORE = 0.01  # boxes are kept down to this, so that another threshold needs no new detection
LOWEST_LOGIT = math.log(LOWEST_SCORE / (1 - LOWEST_SCORE))


def decode(anchors: NDArray[np.int64], rows: NDArray[np.float32], width: int, height: int) -> Boxes:
    """A tile's boxes from the K anchors that pass LOWEST_LOGIT, and their K rows of an InferenceNetwork's output."""
    starts = np.cumsum([0, *((width // STRIDES_PX) * (height // STRIDES_PX))])
    level = np.searchsorted(starts, anchors, side="right") - 1
    stride = STRIDES_PX[level]
    y, x = np.divmod(anchors - starts[level], width // stride)
    xyxy = (np.column_stack([x, y, x, y]) + 0.5 + rows[:, :4] * (-1, -1, 1, 1)) * stride[:, None]
    logits = rows[:, 4:]
    return suppress(Boxes.of(xyxy, 1 / (1 + np.exp(-logits.max(axis=1))), logits.argmax(axis=1)))

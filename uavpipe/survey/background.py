"""From the side, a crown is seen against the trees behind it, and through its gaps. Their fruit looks smaller."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera

OVERHEAD_PITCH_DEG = -70.0  # behind a crown, a steeper photo shows only the ground
PATCH = 5  # boxes. One small box may be a small or half-hidden fruit; a patch of them is far away
FRONT_QUANTILE = 0.9  # of the patches' sizes: that of the near side, even if most boxes are of trees behind
BEHIND_SIZE = 0.65  # of that size. In rendered close-ups this takes 1% of a crown's own boxes, and 90% of the others


def in_front(fruit: Boxes, camera: Camera) -> NDArray[np.bool_]:
    """Which of the boxes in the direction of one crown are on it."""
    if len(fruit) < PATCH or camera.attitude.pitch_deg < OVERHEAD_PITCH_DEG:
        return np.ones(len(fruit), bool)
    sizes_px = fruit.extent_xy.max(axis=1)
    patches_px = np.median(sizes_px[KDTree(fruit.centre_xy).query(fruit.centre_xy, PATCH)[1]], axis=1)
    return np.asarray(np.maximum(sizes_px, patches_px) >= BEHIND_SIZE * np.quantile(patches_px, FRONT_QUANTILE))

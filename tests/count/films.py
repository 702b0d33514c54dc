"""Boxes as a moving camera would see fruit, with their true ids. No picture is drawn."""

import numpy as np
from scipy.spatial.transform import Rotation

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.sightings import UNCOUNTED, Sightings

FRAME_PX = np.array([1920, 1080])
FRUIT_M = 0.04


def hedge(rng, fruit, length_m, depth_m=1.0):
    """Places along x about 0, 1.2 m from top to bottom."""
    return rng.uniform(-0.5, 0.5, (fruit, 3)) * (length_m, 1.2, depth_m)


def passing(along_m, range_m=2.5):
    """Cameras that face the hedge: their places, and their yaw in radians."""
    return np.column_stack([along_m, 0 * along_m, 0 * along_m - range_m]), 0 * along_m


def swinging(yaw, range_m=2.5):
    return passing(0 * yaw, range_m)[0], yaw


def orbiting(angle, range_m=2.5):
    return range_m * np.column_stack([-np.sin(angle), 0 * angle, -np.cos(angle)]), angle


def film(rng, fruit_m, cameras, *, focal_px=1400, jitter=0.03, hidden=0.0, spell=20, missed=0.0, false=0.0):
    """Sightings in no order, and their true ids.

    Each fruit is hidden for a share `hidden` of the time, in spells of about `spell` frames, and a share `missed` of
    the rest is lost at random. `false` boxes a frame have the id UNCOUNTED. `jitter` is a share of the box.
    """
    diameter_m = FRUIT_M * rng.lognormal(0, 0.15, len(fruit_m))
    shown, frames, ids = rng.random(len(fruit_m)) >= hidden, [], []
    for number, (centre_m, yaw) in enumerate(zip(*cameras, strict=True), 1):
        shown ^= rng.random(len(shown)) < np.where(shown, hidden / (1 - hidden), 1) / spell
        seen_m = (fruit_m - centre_m) @ Rotation.from_rotvec(np.array([0, yaw, 0]) + rng.normal(0, 3e-4, 3)).as_matrix()
        xy, size = FRAME_PX / 2 + focal_px * seen_m[:, :2] / seen_m[:, 2:], focal_px * diameter_m / seen_m[:, 2]
        inside = (size > 0) & ((xy > 0) & (xy < FRAME_PX)).all(axis=1)
        found, extra = np.flatnonzero(shown & inside & (rng.random(len(shown)) >= missed)), rng.poisson(false)
        xy = np.vstack([xy[found], rng.uniform(0, FRAME_PX, (extra, 2))])
        size = np.append(size[found], np.full(extra, focal_px * FRUIT_M / abs(np.median(seen_m[:, 2]))))[:, None]
        corners = np.hstack([xy - size / 2, xy + size / 2]) + rng.normal(0, jitter, (len(xy), 4)) * size
        frames.append((number, Boxes.of(corners.clip(0, np.tile(FRAME_PX, 2)))))
        ids.append(np.append(found, np.full(extra, UNCOUNTED)))
    order = rng.permutation(sum(map(len, ids)))
    return Sightings.of(frames)[order], np.concatenate(ids)[order]

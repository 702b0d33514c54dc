"""Which photos see the same things from near enough to be matched pixel by pixel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.bundle import Bundle

CANDIDATES = 40  # the nearest photos, by place and direction, that are tried as partners
PROBES_ACROSS = 7  # a photo is sampled by a square of rays
# Each ray is sampled at the depth of the tie points, which lie mostly on the soil, and nearer, where crowns are: by a
# height, or by a share of that depth if it is less.
CROWN_M, CROWN_SHARE = 2.5, 0.35
DOWNWARD = -0.95  # the rise of a camera's axis, below which the soil in mid-picture is not its subject
# The chance that a point is measured well, by the angle between its two rays. Small angles give no depth, and across
# large ones foliage no longer looks the same.
PARALLAX_DEG, PARALLAX_WORTH = (1.0, 4.0, 8.0, 15.0, 30.0, 50.0), (0.0, 0.5, 0.8, 0.8, 0.3, 0.0)
MAX_PARTNERS = 5
MIN_GAIN = 0.05  # share of a photo that a further partner must add
SUBJECT_SPAN = 0.5  # of the picture's width and height, around its middle
MIN_SUBJECT_SHARE = 0.5
MAX_SUBJECT_PARALLAX_DEG = 40.0


@dataclass(frozen=True, eq=False)
class _Overlap:
    """One photo's probes, as its candidate partners see them."""

    partners: NDArray[np.intp]
    parallax_deg: Floats  # partners by probes; 0 where the partner does not show the probe
    subject: NDArray[np.bool_]  # by probe


def overlapped(bundle: Bundle) -> Bundle | None:
    """The part of a bundle whose photos show their subject in stereo, or None.

    Photos taken one to a tree can be solved together by the soil at their edges, but no two of them show one crown.
    """
    bundle = with_ties(bundle)
    kept = np.zeros(len(bundle.shots), bool)
    for number, overlap in enumerate(_overlaps(bundle)):
        angles = overlap.parallax_deg[:, overlap.subject]
        stereo = (angles > PARALLAX_DEG[0]) & (angles < MAX_SUBJECT_PARALLAX_DEG)
        if stereo.any(axis=0).mean() >= MIN_SUBJECT_SHARE:
            kept[number] = True
            kept[overlap.partners[stereo.mean(axis=1) >= MIN_SUBJECT_SHARE / 2]] = True
    shots = [shot for shot, keep in zip(bundle.shots, kept, strict=True) if keep]
    return Bundle(shots, {shot.photo.name: bundle.ties_m[shot.photo.name] for shot in shots}) if shots else None


def with_ties(bundle: Bundle) -> Bundle:
    """Without the shots that have no tie point, and so no known range."""
    return Bundle([shot for shot in bundle.shots if len(bundle.ties_m.get(shot.photo.name, ()))], bundle.ties_m)


def choose_pairs(bundle: Bundle) -> list[tuple[int, int]]:
    """Few pairs of shots, by number and in order, that between them measure all that can be measured."""
    chosen: list[set[int]] = [set() for _ in bundle.shots]
    for number, overlap in enumerate(_overlaps(bundle)):
        worth = np.interp(overlap.parallax_deg, PARALLAX_DEG, PARALLAX_WORTH)
        wanting = np.prod(1 - worth[np.isin(overlap.partners, list(chosen[number]))], axis=0)
        # Photos flown one after the other have the same light, and are decoded by the same task.
        preference = np.where(np.abs(overlap.partners - number) <= 2, 1.0, 0.8)
        while len(chosen[number]) < MAX_PARTNERS:
            gains = (worth * wanting).mean(axis=1) * preference
            if gains.max() < MIN_GAIN:
                break
            partner = int(overlap.partners[gains.argmax()])
            chosen[number].add(partner)
            chosen[partner].add(number)
            wanting = wanting * (1 - worth[gains.argmax()])
    return sorted((first, second) for first, partners in enumerate(chosen) for second in partners if first < second)


def _overlaps(bundle: Bundle) -> Iterator[_Overlap]:
    """For each shot. Lens distortion is left out: it moves a picture's edge by a few percent."""
    if not bundle.shots:
        return
    cameras = [shot.camera for shot in bundle.shots]
    positions_m = np.array([camera.position_m for camera in cameras])
    rotations = np.array([camera.attitude.camera_to_world for camera in cameras])
    half_views = np.array([(c.lens.width, c.lens.height) for c in cameras]) / [[2 * c.lens.focal_px] for c in cameras]
    steps = (np.arange(PROBES_ACROSS) + 0.5) / PROBES_ACROSS * 2 - 1
    spots = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    central = (np.abs(spots) <= SUBJECT_SPAN).all(axis=1)
    depths_m = np.array([np.median(bundle.depths_m(shot)) for shot in bundle.shots])
    places = np.hstack([positions_m, positions_m + rotations[:, :, 2] * depths_m[:, None]])
    nearest = KDTree(places).query(places, range(1, min(CANDIDATES, len(places)) + 1))[1]
    for number, partners in enumerate(nearest):
        rays = np.column_stack([spots * half_views[number], np.ones(len(spots))]) @ rotations[number].T
        depth_m = depths_m[number]
        mine = np.concatenate([rays * (depth_m - min(CROWN_M, CROWN_SHARE * depth_m)), rays * depth_m])
        theirs = mine + (positions_m[number] - positions_m[partners])[:, None]
        local = theirs @ rotations[partners]
        shown = (np.abs(local[..., :2]) < local[..., 2:] * half_views[partners, None]).all(axis=2)
        parallax = np.arctan2(np.linalg.norm(np.cross(mine, theirs), axis=2), (mine * theirs).sum(axis=2))
        subject = np.append(central, central & (rotations[number, 2, 2] > DOWNWARD))
        yield _Overlap(partners, np.degrees(parallax) * shown, subject)

"""Whether a flight is one folder of close-ups for each tree: by the names, the cameras' places and the pictures."""

from collections.abc import Collection, Sequence

import numpy as np

from uavpipe.count.folders.naming import TreeFolder, name_folders
from uavpipe.count.folders.pixels import find_subjects
from uavpipe.flight.camera import Floats
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.survey.frame import Placement, place
from uavpipe.survey.review.evidence import sample
from uavpipe.survey.work import Work

MAX_PHOTOS = 200  # of one tree
FEW_PHOTOS = 8  # no folder of a survey is so small, but for its last
MAX_SPREAD_M = 12.0  # of the cameras from their middle: a lap of a large tree, and plain GPS
ONE_TREE_M = 2.5  # cameras that stay so near their middle may all show one crown, wherever they point
STRAIGHT = 0.2  # the width of a track over its length. Half a lap has twice this
MEETING = 0.3  # of their range: by so much may lines of sight miss the place where they meet
LEAST_SWING = 0.05  # mean squared sine between those lines and their common direction, for them to meet at all
LEAST_OF_PASS, SAME_WAY, PASS_SHARE = 5, np.cos(np.radians(6.0)), 0.4  # photos, and the share of them that look alike
JUDGED_PHOTOS = 12
CENTRED, LEAST_SINE = 0.6, 0.15  # a close-up's crown is within so many radii of its middle, and no smaller than this
AIM_SINE = 0.15  # a small crown may be so far from the middle all the same
AIMED_SHARE = 0.6  # of the photos. Passes over an orchard have a crown so placed in one photo of five


def find_tree_folders(
    photos: Sequence[Photo], skipped: Sequence[Skipped], map_ids: Collection[str], told: bool | None, work: Work
) -> list[TreeFolder]:
    """Empty for an ordinary flight. `told` is the user's word on it, if any."""
    names = [photo.name for photo in photos] + [photo.name for photo in skipped]
    if told is False or not (folders := name_folders(names, map_ids, any_name=bool(told))):
        # The flight folder itself is one tree's.
        own = (photos[0].filmed or photos[0]).path.parent.name if told and photos else None
        whole = name_folders([f"{own}/"], map_ids, any_name=True) if own else []
        return [TreeFolder(folder.tree_id, None, sorted(names), folder.named) for folder in whole]
    if told:
        return folders
    by_name, kept, sure, unsure = {photo.name: photo for photo in photos}, [], 0, []
    for folder in folders:
        own_photos = [by_name[name] for name in folder.photos if name in by_name]
        placement = place(own_photos)
        if len(folder.photos) > MAX_PHOTOS or _travels(placement):
            continue
        if not (placement.frame or folder.named) and _keeps_course(own_photos):
            continue
        kept.append(folder)
        by_name_alone = folder.named or (len(folders) > 1 and not placement.frame)
        if (by_name_alone and len(own_photos) <= FEW_PHOTOS) or _circles(placement):
            sure += len(own_photos)
        else:
            unsure += own_photos
    if 2 * sure <= len(photos) < 2 * (sure + len(unsure)) and _are_aimed(sample(unsure, JUDGED_PHOTOS), work):
        sure += len(unsure)
    return kept if 2 * sure > len(photos) else []


def _travels(placement: Placement) -> bool:
    """Whether the cameras go past several trees: far, or along a line, or often and with no one aim."""
    places_m = np.reshape(list(placement.positions_m.values()), (-1, 3))[:, :2]
    if not len(places_m):
        return False
    offsets_m = places_m - np.median(places_m, axis=0)
    if (spread_m := np.quantile(np.linalg.norm(offsets_m, axis=1), 0.8)) > MAX_SPREAD_M:
        return True
    if spread_m < ONE_TREE_M or len(places_m) < 3 or _circles(placement):
        return False
    along, across = np.linalg.svd(offsets_m, compute_uv=False)
    return bool(across < STRAIGHT * along or len(placement.shots) > FEW_PHOTOS)


def _keeps_course(photos: Sequence[Photo]) -> bool:
    """Whether the gimbal looks one way, or two, as on a pass out and back."""
    ahead = np.array([photo.attitude.camera_to_world[:, 2] for photo in photos if photo.attitude])
    return len(ahead) >= LEAST_OF_PASS and bool(np.median((ahead @ ahead.T > SAME_WAY).mean(axis=1)) > PASS_SHARE)


def _circles(placement: Placement) -> bool:
    """Whether the lines of sight meet in one place before the cameras."""
    if len(placement.shots) < 3:
        return False
    places_m = np.array([shot.camera.position_m for shot in placement.shots])
    ahead = np.array([shot.camera.attitude.camera_to_world[:, 2] for shot in placement.shots])
    across: Floats = np.eye(3) - ahead[:, :, None] * ahead[:, None]
    if np.linalg.eigvalsh(across.mean(axis=0))[0] < LEAST_SWING:
        return False
    to_middle_m = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, places_m)) - places_m
    misses_m = np.linalg.norm(np.einsum("nij,nj->ni", across, to_middle_m), axis=1)
    return bool(np.mean(misses_m < MEETING * (to_middle_m * ahead).sum(axis=1)) > AIMED_SHARE)


def _are_aimed(photos: Sequence[Photo], work: Work) -> bool:
    subjects = find_subjects(photos, {}, work)[0].values()
    aimed = sum(s.sine >= LEAST_SINE and np.hypot(*s.axis[:2]) <= max(CENTRED * s.sine, AIM_SINE) for s in subjects)
    return bool(aimed > AIMED_SHARE * len(photos))

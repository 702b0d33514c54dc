"""Which parts of each crown the photos show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.count.solids import Solids
from uavpipe.flight.camera import Floats
from uavpipe.survey.views import View

MAX_RANGES = 2.0  # a tree this many times farther than the photo's subject is background: its fruit may be too small
PAST_THE_RIM = 0.4  # foliage is open, so a photo shows parts that face away from it by up to this cosine
SQUARELY = 0.6  # cosine with a crown's surface: rays within 0.8 radii of its middle

Scene = tuple[NDArray[np.intp], Solids]  # the trees within a view's reach, and their solids


def _spiral(count: int, lowest: float) -> Floats:
    """Points spread evenly over the ball above the height `lowest`."""
    up = 1 - (1 - lowest) * (np.arange(count) + 0.5) / count
    around = np.sqrt(1 - up**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(count))
    return np.column_stack([around.real, around.imag, up])


PARTS = _spiral(96, lowest=-0.5)  # the middles of a crown's parts, each about 0.3 radii across
# How much of the crown's outline each part covers. Parts below the rim count for a little, so that any glimpse shows.
PLAN_SHARES = PARTS[:, 2].clip(0.05) / PARTS[:, 2].clip(0.05).sum()


@dataclass(frozen=True, eq=False)
class Exposure:
    """For each tree. Only `photos` takes in those that are too high to show fruit."""

    photos: NDArray[np.intp]  # that show any of it
    aimed_at: NDArray[np.bool_]
    clarity: list[dict[int, NDArray[np.float16]]]  # by view: how squarely and how large it shows each part

    def coverage(self, times: int) -> Floats:
        """The share of each crown, as seen from above, that so many photos show."""
        shown = [sum((view > 0 for view in views.values()), np.zeros(len(PARTS))) >= times for views in self.clarity]
        return np.asarray(np.reshape(shown, (-1, len(PARTS))) @ PLAN_SHARES).clip(0, 1)


def expose(views: Sequence[View], searched: Sequence[bool], scenes: Sequence[Scene], trees: int) -> Exposure:
    """`searched` is False for a view that could not show fruit."""
    exposure = Exposure(np.zeros(trees, np.intp), np.zeros(trees, bool), [{} for _ in range(trees)])
    for number, (view, (near, solids)) in enumerate(zip(views, scenes, strict=True)):
        if not searched[number]:
            framed = view.frames(solids.to_world(PARTS).reshape(-1, 3))
            exposure.photos[near] += framed.reshape(-1, len(PARTS)).any(axis=1)
            continue
        for tree, clarity in zip(near, _clarity(view, solids), strict=True):
            if clarity.any():
                exposure.photos[tree] += 1
                exposure.clarity[tree][number] = clarity
        exposure.aimed_at[near[aim(view, solids)]] = True
    return exposure


def facing(solids: Solids, solid: NDArray[np.intp], on_ball: Floats, rays: Floats) -> Floats:
    """The cosine at which each ray strikes the solid that it met; 0 for a miss, near or far."""
    met, cosines = solid >= 0, np.zeros(len(rays))
    along = solids[solid[met]].to_ball(rays[met, None])[:, 0]
    cosines[met] = -(along * on_ball[met]).sum(axis=1) / np.linalg.norm(along, axis=1)
    return cosines


def aim(view: View, solids: Solids, least: float = SQUARELY) -> NDArray[np.intp]:
    """The solid, if any, that is in the middle of the photo, and faces it by more than a cosine."""
    forward = view.camera.attitude.camera_to_world[None, :, 2]
    solid, on_ball = solids.meet(view.camera.position_m, forward)
    return solid[facing(solids, solid, on_ball, forward) > least]


def _clarity(view: View, solids: Solids) -> NDArray[np.float16]:
    """Solids by parts; 0 where the photo does not show a part."""
    camera, shape = view.camera, (len(solids), len(PARTS))
    points_m = solids.to_world(PARTS)
    rays_m = points_m - camera.position_m
    distances_m = np.linalg.norm(rays_m, axis=2).clip(0.1)
    back = solids.to_ball(-rays_m)
    cosines = (back * PARTS).sum(axis=2) / np.linalg.norm(back, axis=2).clip(1e-9)
    shown = view.frames(points_m.reshape(-1, 3)).reshape(shape)
    shown &= (cosines > -PAST_THE_RIM) & (distances_m < MAX_RANGES * view.range_m)
    first, _ = solids.meet(camera.position_m, (rays_m / distances_m[..., None])[shown])
    shown[shown] = (first == np.nonzero(shown)[0]) | (first < 0)
    px_per_mm = camera.lens.focal_px / (1000 * distances_m)
    return np.asarray(shown * (cosines.clip(0) + 0.05) * px_per_mm, np.float16)

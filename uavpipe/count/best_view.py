"""Count each part of a crown from one photo only: the one that shows it best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.solids import Solids
from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.views import View, looks_down

METHOD = "best_view"
MAX_RANGES = 2.0  # a tree this many times farther than the photo's subject is background: its fruit may be too small
PAST_THE_RIM = 0.4  # foliage is open, so a photo shows parts that face away from it by up to this cosine
MIN_GAIN = 0.02  # a further photo is used only if it improves the view of a crown by this share
MIN_COVERAGE = 0.6  # below this a tree has no count, unless a photo is aimed at it
SQUARELY, GRAZING = 0.6, 0.1  # cosines with a crown's surface: rays within 0.8 radii of its middle, and at its rim
BACKGROUND_SIZE = 0.5  # of the usual box: a smaller one at the rim of a crown is on a tree behind it
FRUIT_RADII = 0.9  # fruit that can be seen hangs just inside the crown's surface


def _spiral(count: int, lowest: float) -> Floats:
    """Points spread evenly over the ball above the height `lowest`."""
    up = 1 - (1 - lowest) * (np.arange(count) + 0.5) / count
    around = np.sqrt(1 - up**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(count))
    return np.column_stack([around.real, around.imag, up])


PARTS = _spiral(96, lowest=-0.5)  # the middles of a crown's parts, each about 0.3 radii across
# How much of the crown's outline each part covers. Parts below the rim count for a little, so that any glimpse shows.
PLAN_SHARES = PARTS[:, 2].clip(0.05) / PARTS[:, 2].clip(0.05).sum()


@dataclass(frozen=True, eq=False)
class Hits:
    """Where the boxes of one photo meet the crowns."""

    tree: NDArray[np.intp]  # -1 for none
    points_m: Floats  # N by 3 in the views' frame; NaN for none
    counted: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Tally:
    """`hits` has an entry for each view, and the arrays one for each tree."""

    hits: list[Hits]
    photos: NDArray[np.intp]  # that show any of the tree
    coverage: Floats  # share of the crown's outline that photos with boxes show
    has_count: NDArray[np.bool_]


def count_best_views(
    views: Sequence[View], boxes: Sequence[Boxes | None], crowns: Geometries, heights_m: Floats
) -> Tally:
    """`boxes` go with `views`, None for a photo that could not show fruit. `heights_m` go with `crowns`, or are NaN."""
    scenes = _scenes(views, crowns, heights_m)
    photos, aimed_at = np.zeros(len(crowns), np.intp), np.zeros(len(crowns), bool)
    shown = np.zeros((len(crowns), len(PARTS)), bool)
    offers: list[dict[int, NDArray[np.float16]]] = [{} for _ in crowns]
    for number, (view, fruit, (near, solids)) in enumerate(zip(views, boxes, scenes, strict=True)):
        if fruit is None:
            photos[near] += view.frames(solids.to_world(PARTS).reshape(-1, 3)).reshape(-1, len(PARTS)).any(axis=1)
            continue
        for tree, clarity in zip(near, _clarity(view, solids), strict=True):
            if clarity.any():
                photos[tree] += 1
                shown[tree] |= clarity > 0
                offers[tree][number] = clarity
        aimed_at[near[_aim(view, solids)]] = True
    owners = np.array([_share_out(offer) for offer in offers], np.intp).reshape(-1, len(PARTS))
    coverage = shown @ PLAN_SHARES
    has_count = (coverage >= MIN_COVERAGE) | (aimed_at & (coverage > 0))
    owners[~has_count] = -1
    hits = [
        _hits(number, view, fruit or Boxes.of(), *scene, owners)
        for number, (view, fruit, scene) in enumerate(zip(views, boxes, scenes, strict=True))
    ]
    return Tally(hits, photos, coverage.clip(0, 1), has_count)


def _scenes(views: Sequence[View], crowns: Geometries, heights_m: Floats) -> list[tuple[NDArray[np.intp], Solids]]:
    """For each view, the trees within its reach, and their solids at the levels where it sees them."""
    solids, index = Solids.of(crowns, heights_m), shapely.STRtree(crowns)
    nearest = KDTree([view.aim_m for view in views]).query(solids.centres_m[:, :2])[1]
    scenes = []
    for view in views:
        near = np.sort(index.query(view.reach(), "intersects"))
        levels_m = np.array([view.level_of(views[other]) for other in nearest[near]])
        scenes.append((near, solids[near].raised(levels_m).clear_of(view.camera.position_m)))
    return scenes


def _facing(solids: Solids, solid: NDArray[np.intp], on_ball: Floats, rays: Floats) -> Floats:
    """The cosine at which each ray strikes the solid that it met; 0 for a miss, near or far."""
    met, cosines = solid >= 0, np.zeros(len(rays))
    along = solids[solid[met]].to_ball(rays[met, None])[:, 0]
    cosines[met] = -(along * on_ball[met]).sum(axis=1) / np.linalg.norm(along, axis=1)
    return cosines


def _aim(view: View, solids: Solids) -> NDArray[np.intp]:
    """The solid, if any, that is squarely in the middle of the photo."""
    forward = view.camera.attitude.camera_to_world[None, :, 2]
    solid, on_ball = solids.meet(view.camera.position_m, forward)
    return solid[_facing(solids, solid, on_ball, forward) > SQUARELY]


def _clarity(view: View, solids: Solids) -> NDArray[np.float16]:
    """Solids by parts: how squarely and how large the photo shows each part; 0 where it does not."""
    camera, shape = view.camera, (len(solids), len(PARTS))
    points_m = solids.to_world(PARTS)
    rays_m = points_m - camera.position_m
    distances_m = np.linalg.norm(rays_m, axis=2).clip(0.1)
    back = solids.to_ball(-rays_m)
    facing = (back * PARTS).sum(axis=2) / np.linalg.norm(back, axis=2).clip(1e-9)
    shown = view.frames(points_m.reshape(-1, 3)).reshape(shape)
    shown &= (facing > -PAST_THE_RIM) & (distances_m < MAX_RANGES * view.range_m)
    first, _ = solids.meet(camera.position_m, (rays_m / distances_m[..., None])[shown])
    shown[shown] = (first == np.nonzero(shown)[0]) | (first < 0)
    px_per_mm = camera.lens.focal_px / (1000 * distances_m)
    return np.asarray(shown * (facing.clip(0) + 0.05) * px_per_mm, np.float16)


def _share_out(offers: dict[int, NDArray[np.float16]]) -> NDArray[np.intp]:
    """The view that counts each part of one crown. Few views share it, since every border between two adds error."""
    if not offers:
        return np.full(len(PARTS), -1)
    numbers, clarity = np.array(list(offers)), np.array(list(offers.values()), np.float64)
    # The best view also takes the parts that none should show: if it has boxes there, it does show them.
    owners, best = np.full(len(PARTS), numbers[clarity.sum(axis=1).argmax()]), np.zeros(len(PARTS))
    while True:
        gains = (clarity - best).clip(0).sum(axis=1)
        choice = gains.argmax()
        if gains[choice] <= MIN_GAIN * best.sum():
            return owners
        owners[clarity[choice] > best] = numbers[choice]
        best = np.maximum(best, clarity[choice])


def _hits(
    number: int, view: View, fruit: Boxes, near: NDArray[np.intp], solids: Solids, owners: NDArray[np.intp]
) -> Hits:
    rays = view.camera.pixel_to_ray(fruit.centre_xy)
    solid, on_ball = solids.meet(view.camera.position_m, rays)
    hits = Hits(np.full(len(fruit), -1, np.intp), np.full((len(fruit), 3), np.nan), np.zeros(len(fruit), bool))
    met = solid >= 0
    # From the side, the rim of a crown is seen against the trees behind it.
    sure = _facing(solids, solid, on_ball, rays) > (GRAZING if looks_down(view.camera) else SQUARELY)
    for crown in np.unique(solid[sure]):
        usual_px = np.median(fruit.size_px[sure & (solid == crown)])
        met &= (solid != crown) | sure | (fruit.size_px >= BACKGROUND_SIZE * usual_px)
    on_ball /= np.linalg.norm(on_ball, axis=1, keepdims=True).clip(1e-9)
    trees = hits.tree[met] = near[solid[met]]
    hits.points_m[met] = solids[solid[met]].to_world(FRUIT_RADII * on_ball[met, None])[:, 0]
    hits.counted[met] = owners[trees, KDTree(PARTS).query(on_ball[met])[1]] == number
    return hits

"""Where fruit cannot be matched: count each part of a crown from one photo only, the one that shows it best."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.exposure import PARTS, Scene, expose
from uavpipe.count.solids import Solids
from uavpipe.count.tally import BEST_VIEW, Tally, Verdict
from uavpipe.flight.camera import Floats
from uavpipe.survey.background import in_front
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.views import View

MIN_GAIN = 0.02  # a further photo is used only if it improves the view of a crown by this share
MIN_COVERAGE = 0.6  # below this a tree has no count, unless a photo is aimed at it
FRUIT_RADII = 0.9  # fruit that can be seen hangs just inside the crown's surface


def count_best_views(
    views: Sequence[View], boxes: Mapping[str, Boxes], crowns: Geometries, heights_m: Floats, trees: NDArray[np.intp]
) -> Tally:
    """`heights_m` (or NaN) and `trees` (rows of the orchard's, or -1) go with `crowns`. There is one view or more.

    There are no diameters: a photo's depth is partly taken from the size of its fruit, so they would be circular.
    """
    names, scenes = [view.shot.photo.name for view in views], scenes_of(views, crowns, heights_m)
    exposure = expose(views, [name in boxes for name in names], scenes, len(crowns))
    coverage = exposure.coverage(1)
    has_count = (coverage >= MIN_COVERAGE) | (exposure.aimed_at & (coverage > 0))
    owners = np.array([*map(_share_out, exposure.clarity), np.full(len(PARTS), -1)], np.intp)
    hits = [
        _hits(view, boxes.get(name, Boxes.of()), scene) for view, name, scene in zip(views, names, scenes, strict=True)
    ]
    crown, part, points_m = (np.concatenate(column) for column in zip(*hits, strict=True))
    counts = [len(column) for column, _, _ in hits]
    tree, owner = np.append(trees, -1)[crown], owners[crown, part]
    own = (owner == np.repeat(np.arange(len(views)), counts)) | ~np.append(has_count, False)[crown]
    verdict = np.select([tree < 0, own], [Verdict.NO_TREE, Verdict.COUNTED], Verdict.OTHER_PHOTOS)
    fruit = pd.DataFrame(points_m, columns=["x", "y", "z"]).assign(tree=tree, views=1, diameter_mm=np.nan)
    offers = {"tree": trees, "photos": exposure.photos, "coverage": coverage, "has_count": has_count}
    return Tally(
        pd.DataFrame(offers).assign(method=BEST_VIEW, fallen=np.nan),
        fruit.assign(verdict=verdict),
        dict(zip(names, np.split(np.arange(len(fruit)), np.cumsum(counts)), strict=False)),
    )


def scenes_of(views: Sequence[View], crowns: Geometries, heights_m: Floats) -> list[Scene]:
    """For each view, the trees within its reach, and their solids at the levels where it sees them."""
    solids, index = Solids.of(crowns, heights_m), shapely.STRtree(crowns)
    nearest = KDTree([view.aim_m for view in views]).query(solids.centres_m[:, :2])[1]
    scenes = []
    for view in views:
        near = np.sort(index.query(view.reach(), "intersects"))
        levels_m = np.array([view.level_of(views[other]) for other in nearest[near]])
        # A view's height is measured from its subject: the tags could only add their error.
        levels_m[shapely.contains_xy(crowns[near], *view.subject_m)] = 0
        scenes.append((near, solids[near].raised(levels_m).clear_of(view.camera.position_m)))
    return scenes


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


def _hits(view: View, fruit: Boxes, scene: Scene) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """For each box, the crown that it meets (-1 for none), the part of that, and N by 3 the point."""
    (near, solids), rays = scene, view.camera.pixel_to_ray(fruit.centre_xy)
    solid, on_ball = solids.meet(view.camera.position_m, rays)
    met = solid >= 0
    for crown in np.unique(solid[met]):
        met[solid == crown] &= in_front(fruit[solid == crown], view.camera)
    on_ball /= np.linalg.norm(on_ball, axis=1, keepdims=True).clip(1e-9)
    points_m = np.full((len(fruit), 3), np.nan)
    points_m[met] = solids[solid[met]].to_world(FRUIT_RADII * on_ball[met, None])[:, 0]
    points_m[:, 2] += view.shot.camera.position_m[2] - view.camera.position_m[2]
    return np.append(near, -1)[np.where(met, solid, -1)], KDTree(PARTS).query(on_ball)[1], points_m

"""Where photos overlap and their poses are solved: every fruit that any of them shows, given to its tree."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.count.exposure import Scene, expose
from uavpipe.count.solids import Solids
from uavpipe.count.stereo.credible import by_tree, likeliest
from uavpipe.count.stereo.fruit import Fruit
from uavpipe.count.tally import TRIANGULATED, Tally, Verdict
from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres, radii
from uavpipe.survey.views import View

MIN_COVERAGE = 0.4  # below this a tree has no count, unless a photo is aimed at it
# Fruit this far outside a crown is still its own: shoots stand out, and a map may be older than the growth.
RIM_M, RIM_RADII = 0.15, 0.3
# A crown that the edge of the survey cuts: the share of its outline on that edge, and the share of it that is left.
_HALF_ANGLES = np.linspace(0, 3, 16)
CUT_SHARES = np.sin(_HALF_ANGLES) / (np.sin(_HALF_ANGLES) + np.pi - _HALF_ANGLES)
LEFT_SHARES = 1 - (_HALF_ANGLES - np.sin(2 * _HALF_ANGLES) / 2) / np.pi
EDGE_M = 0.2  # an outline this near the edge of the survey was cut by it


def count_triangulated(
    views: Sequence[View],
    boxes: Mapping[str, Boxes],
    fruit: Fruit,
    crowns: Geometries,
    solids: Solids,
    whole: Floats,
    trees: NDArray[np.intp],
) -> Tally:
    """`fruit` is from the views that have boxes, in their order. All the rest go with `crowns`.

    `whole` is the share of each crown that its outline holds. `trees` are rows of the orchard's, or -1.
    """
    names = [view.shot.photo.name for view in views]
    exposure = expose(views, [name in boxes for name in names], scenes_of(views, crowns, solids), len(crowns))
    coverage = exposure.coverage(2) * whole
    has_count = (coverage >= MIN_COVERAGE) | (exposure.aimed_at & (coverage > 0))
    crown = crowns_of(fruit.points_m, crowns)
    tree, lone = np.append(trees, -1)[crown], fruit.views == 1
    credible = ~lone
    credible[lone] = likeliest(by_tree(fruit.chance, fruit.views, fruit.framed, crown)[lone], crown[lone])
    verdict = np.select(
        [fruit.fallen & ~lone, ~credible, tree < 0],
        [Verdict.FALLEN, Verdict.DOUBTFUL, Verdict.NO_TREE],
        Verdict.COUNTED,
    )
    fallen = np.bincount(crown[(verdict == Verdict.FALLEN) & (crown >= 0)], minlength=len(crowns))
    offers = {"tree": trees, "photos": exposure.photos, "coverage": coverage, "has_count": has_count, "fallen": fallen}
    columns = {"tree": tree, "views": fruit.views, "diameter_mm": 1000 * fruit.diameters_m, "verdict": verdict}
    searched = [name for name in names if name in boxes]
    return Tally(
        pd.DataFrame(offers).assign(method=TRIANGULATED),
        pd.DataFrame(fruit.points_m, columns=["x", "y", "z"]).assign(**columns),
        dict(zip(searched, np.split(fruit.fruit_of, np.cumsum([len(boxes[n]) for n in searched])), strict=False)),
    )


def scenes_of(views: Sequence[View], crowns: Geometries, solids: Solids) -> list[Scene]:
    index = shapely.STRtree(crowns)
    nears = [np.sort(index.query(view.reach(), "intersects")) for view in views]
    return [(near, solids[near].clear_of(view.camera.position_m)) for view, near in zip(views, nears, strict=True)]


def whole_shares(crowns: Geometries, seen: shapely.Geometry, edge_m: float = EDGE_M) -> Floats:
    """For crowns that were found within `seen`: how much of a round crown each is, if the edge of that cut it."""
    inside = seen.buffer(-edge_m)
    shapely.prepare(inside)
    rims = shapely.line_interpolate_point(shapely.boundary(crowns)[:, None], np.arange(48) / 48, normalized=True)
    return np.asarray(np.interp(1 - shapely.contains(inside, rims).mean(axis=1), CUT_SHARES, LEFT_SHARES))


def crowns_of(points_m: Floats, crowns: Geometries) -> NDArray[np.intp]:
    """The nearest crown to each point, or -1. Where two crowns hold it, the one that it is deeper in."""
    points, sizes_m = shapely.points(points_m[:, :2]), radii(crowns)
    crown, point = shapely.STRtree(points).query(crowns, "dwithin", RIM_M + RIM_RADII * sizes_m)
    outward = np.linalg.norm(points_m[point, :2] - centres(crowns)[crown], axis=1) / sizes_m[crown]
    order = np.lexsort((outward, shapely.distance(points[point], crowns[crown]), point))
    first = order[np.unique(point[order], return_index=True)[1]]
    result = np.full(len(points), -1, np.intp)
    result[point[first]] = crown[first]
    return result

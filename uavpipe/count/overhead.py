"""Counting in an orthomosaic, which shows each place once and from straight above: a box is a fruit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.count.best_view import MIN_COVERAGE
from uavpipe.count.tally import ORTHOMOSAIC, Tally, Verdict
from uavpipe.count.triangulated import crowns_of, whole_shares
from uavpipe.flight.camera import Floats
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.orchard import Orchard
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.outlines import TYPICAL_RADIUS_M

EDGE_M = 0.08  # an outline this near the edge was cut by it: about a cell of those that crowns are traced in
ALL_INSIDE = 0.95  # of a crown that was cut at the edge: its smoothed outline spills over a little
# A cut that would leave less than this of a round crown may as well go round a corner, or cross a narrow mosaic twice.
LEAST_BY_CUT = 0.1


def count_overhead(
    ground: Ground,
    boxes: Mapping[str, Boxes],
    orchard: Orchard,
    seen: shapely.Geometry,
    surface: Surface | None,
    drawn: NDArray[np.intp],
) -> Tally:
    """The mosaic is the orchard's one group, and `seen` is the ground that it shows, where the group has it.

    It has no entry in `boxes` if it is too coarse to show fruit. `drawn` are the trees whose outlines a map gives.
    """
    mosaic, fit, rows = ground.mosaic, orchard.fits[0], orchard.claims[0]
    crowns, seen = orchard.trees.geometry.to_numpy()[rows], shapely.make_valid(fit.moved(np.array([seen]))[0])
    coverage = _shares_in(crowns, seen, np.isin(rows, drawn))
    # A found crown is just what the picture shows, and the tree in the middle is the one that it was made of.
    is_meant = ~orchard.trees.from_map.to_numpy()[rows] | shapely.intersects(crowns, seen.centroid)
    has_count = (coverage >= MIN_COVERAGE) | (is_meant & (coverage > 0))
    is_searched, fruit = mosaic.name in boxes, boxes.get(mosaic.name, Boxes.of())
    points_m = ground.to_metres(fruit.centre_xy)
    heights_m = np.nan_to_num(surface.top_m(points_m)) if surface else 0.0
    points_m = points_m + fit.shift_m(points_m)
    crown = crowns_of(points_m, np.append(crowns, orchard.others))
    tree = np.concatenate([rows, np.full(len(orchard.others) + 1, -1)])[crown]
    # Leaves may hide a side of a fruit, but seldom shorten it both ways.
    diameters_mm = 1000 * (fruit.extent_xy * mosaic.sides_m).max(axis=1)
    table = pd.DataFrame(points_m, columns=["x", "y"]).assign(z=heights_m, tree=tree, views=1, diameter_mm=diameters_mm)
    offers = {"tree": rows, "photos": (coverage > 0).astype(int), "coverage": coverage * is_searched}
    return Tally(
        pd.DataFrame(offers).assign(has_count=has_count & is_searched, method=ORTHOMOSAIC, fallen=np.nan),
        table.assign(verdict=np.where(tree < 0, Verdict.NO_TREE, Verdict.COUNTED)),
        {mosaic.name: np.arange(len(fruit))} if is_searched else {},
    )


def _shares_in(crowns: Geometries, seen: shapely.Geometry, is_drawn: NDArray[np.bool_]) -> Floats:
    """A crown that was found, and not drawn, may end at the edge only because the picture or the heights do."""
    edge = seen.boundary
    shapely.prepare([seen, edge])
    shares, near = shapely.intersects(seen, crowns).astype(float), shapely.dwithin(edge, crowns, EDGE_M)
    shares[near] = shapely.area(shapely.intersection(crowns[near], seen)) / shapely.area(crowns[near])
    if (cut := near & ~is_drawn & (shares > ALL_INSIDE)).any():
        areas_m2, by_cut = shapely.area(crowns), whole_shares(crowns[cut], seen, EDGE_M)
        usual_m2 = np.median(areas_m2[~near]) if not near.all() else np.pi * TYPICAL_RADIUS_M**2
        shares[cut] = np.where(by_cut < LEAST_BY_CUT, np.minimum(areas_m2[cut] / usual_m2, MIN_COVERAGE), by_cut)
    return np.asarray(shares)

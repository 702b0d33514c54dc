"""Counting in an orthomosaic, which shows each place once and from straight above: a box is a fruit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.best_view import MIN_COVERAGE
from uavpipe.count.tally import ORTHOMOSAIC, Tally, Verdict
from uavpipe.count.triangulated import crowns_of, whole_shares
from uavpipe.flight.camera import Floats
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.orchard import Orchard
from uavpipe.survey.orthomosaic.ground import Ground


def count_overhead(
    ground: Ground, boxes: Mapping[str, Boxes], orchard: Orchard, seen: shapely.Geometry, surface: Surface | None
) -> Tally:
    """The mosaic is the orchard's one group, and `seen` is the ground that it shows, where the group has it.

    It has no entry in `boxes` if it is too coarse to show fruit.
    """
    mosaic, fit, rows = ground.mosaic, orchard.fits[0], orchard.claims[0]
    trees, seen = orchard.trees.iloc[rows], shapely.make_valid(fit.moved(np.array([seen]))[0])
    crowns = trees.geometry.to_numpy()
    # A crown from the picture ends where the picture does. Heights and maps go on beyond it.
    coverage = _shares_in(crowns, seen, is_cut_off=(~trees.from_map & trees.height_m.isna()).to_numpy())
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
        pd.DataFrame(offers).assign(
            has_count=(coverage >= MIN_COVERAGE) & is_searched, method=ORTHOMOSAIC, fallen=np.nan
        ),
        table.assign(verdict=np.where(tree < 0, Verdict.NO_TREE, Verdict.COUNTED)),
        {mosaic.name: np.arange(len(fruit))} if is_searched else {},
    )


def _shares_in(crowns: Geometries, seen: shapely.Geometry, is_cut_off: Floats) -> Floats:
    shapely.prepare(seen)
    shares = shapely.contains(seen, crowns).astype(float)
    for row in np.flatnonzero((shares == 0) & shapely.intersects(seen, crowns)):
        shares[row] = crowns[row].intersection(seen).area / crowns[row].area
    if len(cut := np.flatnonzero(is_cut_off)):
        shares[cut] = np.minimum(shares[cut], whole_shares(crowns[cut], seen))
    return np.asarray(shares)

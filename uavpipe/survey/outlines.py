"""Crowns for the trees that a map gives as points."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres, radii, spacings, trimmed
from uavpipe.survey.fitting.shift import Indices

TYPICAL_RADIUS_M = 1.5  # of an orchard tree, for a point with no neighbours when no crown was found at all
# As shares of the distance to the next tree: the crown of a point when none was found, and the widest.
TYPICAL_RADIUS, MAX_RADIUS = 0.4, 0.65
MIN_RADIUS_M = 0.2  # for two points of a tree map that all but coincide
CIRCLE_CORNERS = 28  # no GIS draws circles so by default, which tells them apart when a result is read again
SHARED_SPACINGS = 0.6  # a point nearer than this to a crown's own is a stray one, and no second tree in that crown
WHOLE = 0.7  # of the usual area: a smaller crown at the edge of the photos goes on beyond it


def share_out(
    crowns: Geometries, trees: Indices, mapped: Geometries, index: shapely.STRtree
) -> dict[int, tuple[int, shapely.Geometry]]:
    """By row of the map, the crown found at that tree and its part of it. `trees` has each crown's own row, or -1.

    A crown that holds several trees is cut halfway between them. `index` holds the middles of `mapped`.
    """
    parts = {row: (crown, crowns[crown]) for crown, row in enumerate(trees.tolist()) if row >= 0}
    holders, held = index.query(crowns, "contains")
    holders, held = holders[~np.isin(held, trees)], held[~np.isin(held, trees)]
    least_m = SHARED_SPACINGS * 2 * float(np.median(radii(crowns))) if len(crowns) else 0.0
    for crown in np.unique(holders).tolist():
        rows = ([trees[crown]] if trees[crown] >= 0 else []) + sorted(held[holders == crown].tolist())
        rows = _well_apart(rows, centres(mapped[rows]), least_m)
        points = shapely.multipoints(centres(mapped[rows]))
        cells = shapely.get_parts(shapely.voronoi_polygons(points, extend_to=crowns[crown], ordered=True))
        for row, part in zip(
            rows, shapely.intersection(cells, crowns[crown]) if len(rows) > 1 else [crowns[crown]], strict=True
        ):
            parts[row] = crown, _largest(part)
    return {row: found for row, found in parts.items() if found[1].area > 0}


def completed(crowns: Geometries, points_m: Floats, seen: shapely.Geometry) -> Geometries:
    """Crowns that the edge of the photos cuts short get the rest of a usual one, so that their coverage is true."""
    if not len(crowns):
        return crowns
    shapely.prepare(seen)
    usual_m, crowns = float(np.median(radii(crowns))), crowns.copy()
    is_cut = (radii(crowns) ** 2 < WHOLE * usual_m**2) & ~shapely.contains_properly(seen, shapely.buffer(crowns, 0.1))
    for row in np.flatnonzero(is_cut & ~shapely.contains_xy(seen.buffer(-usual_m / 2), *points_m.T)):
        crowns[row] = _largest(crowns[row].union(shapely.Point(points_m[row]).buffer(usual_m).difference(seen)))
    return crowns


def crowns_for_points(mapped: Geometries, found: Geometries, found_radii_m: Floats) -> Geometries:
    """A point takes its outline in `found` or, where that is None, a circle of the usual size. Polygons stay."""
    crowns, is_point = mapped.copy(), shapely.area(mapped) == 0
    has_outline = is_point & ~shapely.is_missing(found)
    outlines = trimmed(found[has_outline])
    crowns[has_outline] = outlines
    has_outline[has_outline] = ~shapely.is_missing(outlines)
    bare, outlines = np.flatnonzero(is_point & ~has_outline), crowns[has_outline]
    gaps_m = spacings(centres(mapped))[bare]
    usual_m = np.median(found_radii_m) if len(found_radii_m) else np.minimum(TYPICAL_RADIUS * gaps_m, TYPICAL_RADIUS_M)
    radii_m = np.minimum(usual_m, MAX_RADIUS * gaps_m).clip(MIN_RADIUS_M)
    crowns[bare] = shapely.buffer(mapped[bare], radii_m, quad_segs=CIRCLE_CORNERS // 4)
    for circle, outline in shapely.STRtree(outlines).query(crowns[bare], "intersects").T:
        if (rest := _largest(crowns[bare[circle]].difference(outlines[outline]))).area > 0:
            crowns[bare[circle]] = rest
    return crowns


def _well_apart(rows: list[int], points_m: Floats, least_m: float) -> list[int]:
    too_near = {later for _, later in KDTree(points_m).query_pairs(least_m)}
    return [row for rank, row in enumerate(rows) if rank not in too_near]


def _largest(shape: shapely.Geometry) -> shapely.Geometry:
    return max(shapely.get_parts(shape), key=shapely.area, default=shape)

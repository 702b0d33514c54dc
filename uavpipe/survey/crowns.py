"""Trees from sightings: each tree once, however many photos show it, numbered along the rows."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.numbering import row_order
from uavpipe.survey.views import MAX_CUT, View, depth_axis, looks_down, subject

Geometries = NDArray[np.object_]

# Sightings from two photos are one tree within the first of these many radii. Within the second they are one tree
# if the better photo shows the place and has no other crown nearer to it.
SAME_TREE_RADII = (1.0, 2.0)
PLAIN_VIEW_MARGIN = 0.2  # a crown whose middle is this far inside a picture should have been found in it
MIN_SUPPORT = 0.34  # share of such pictures that must have found it
MIN_SIZE = 0.25  # of the flight's usual crown radius: anything smaller is a tuft of weeds
MIN_SHARED = 0.3  # of the smaller of two pieces of one crown; GPS error makes neighbours overlap by less
GLIMPSE_GAP = 0.5  # in its radii: foliage closer to a crown is that crown, seen from the side


def find_crowns(views: Sequence[View]) -> Geometries:
    """Crown polygons that do not overlap, in the order of the rows. There may be none."""
    owners = np.repeat(np.arange(len(views)), [len(view.sightings) for view in views])
    if not len(owners):
        return np.empty(0, object)
    centres_m = np.vstack([view.centres_m for view in views])
    radii_m = np.concatenate([view.radii_m for view in views])
    merits = np.concatenate([_merits(view) for view in views])
    outlines = _outlines(views)
    is_piece = np.array([s.cut > MAX_CUT and looks_down(view.camera) for view in views for s in view.sightings])
    index, free = KDTree(centres_m), np.ones(len(owners), bool)
    founders, support = [], []
    for best in np.argsort(-merits, kind="stable")[: np.count_nonzero(merits)]:
        if not free[best]:
            continue
        near = np.array(index.query_ball_point(centres_m[best], SAME_TREE_RADII[1] * radii_m[best]), int)
        near = near[owners[near] != owners[best]]
        same = near[_same_tree(views[owners[best]], centres_m[best], radii_m[best], centres_m[near])]
        if is_piece[best]:
            outlines[best] = _pieced_together(outlines[best], outlines[near[is_piece[near] & free[near]]])
            same = np.union1d(same, near[shapely.contains_xy(outlines[best], *centres_m[near].T)])
        founders.append(best)
        support.append(1 + len(set(owners[same[free[same]]])))
        free[[best, *same]] = False
    kept = np.array(founders, int)[np.array(support) >= MIN_SUPPORT * _plain_views(views, centres_m[founders])]
    crowns = without_overlaps(outlines[kept[is_no_tuft(radii_m[kept])]])
    return crowns[row_order(centres(crowns))]


def find_glimpses(views: Sequence[View], crowns: Geometries) -> Geometries:
    """The edges of other trees than `crowns`, cut off by the sides of photos. Their fruit is no neighbour's."""
    glimpses = _outlines(views)[np.array([s.cut > MAX_CUT for view in views for s in view.sightings], bool)]
    glimpses = glimpses[np.argsort(-shapely.area(glimpses), kind="stable")]
    _, known = shapely.STRtree(shapely.centroid(glimpses)).query(crowns, "dwithin", GLIMPSE_GAP * radii(crowns))
    return without_overlaps(np.delete(glimpses, known))


def is_no_tuft(radii_m: Floats) -> NDArray[np.bool_]:
    return radii_m >= (MIN_SIZE * np.average(radii_m, weights=radii_m**2) if len(radii_m) else 0)


def centres(crowns: Geometries) -> Floats:
    """N by 2."""
    return np.asarray(shapely.get_coordinates(shapely.centroid(crowns)))


def radii(crowns: Geometries) -> Floats:
    """Of the circles with the same areas."""
    return np.asarray(np.sqrt(shapely.area(crowns) / np.pi))


def spacings(points_m: Floats) -> Floats:
    """Each point's distance to the nearest other; infinite for a lone point."""
    return np.asarray(KDTree(points_m).query(points_m, k=2)[0][:, 1])


def _outlines(views: Sequence[View]) -> Geometries:
    """Every sighting of every view, laid on the map."""
    outlines = [
        shapely.Polygon(centre_m + sighting.ring * distance_m)
        for view in views
        for sighting, centre_m, distance_m in zip(view.sightings, view.centres_m, view.distances_m, strict=True)
    ]
    return np.asarray(shapely.make_valid(np.array(outlines, object), method="structure"))


def _pieced_together(piece: shapely.Geometry, others: Geometries) -> shapely.Geometry:
    """A crown too large for any one photo: a piece of it, with the other pieces that cover much of that one."""
    shared = shapely.area(shapely.intersection(piece, others))
    return shapely.union_all([piece, *others[shared > MIN_SHARED * np.minimum(piece.area, shapely.area(others))]])


def _merits(view: View) -> Floats:
    """How well each sighting places and outlines its crown; 0 for a glimpse, which founds no tree."""
    main, axis = subject(view.sightings, view.camera), depth_axis(view.camera)
    forward = view.camera.attitude.camera_to_world[:, 2]
    merits = [
        (1.01 - s.cut) ** 4 * (s.axis @ axis) ** 2 * (1.5 - s.axis[2]) / view.range_m
        if s.cut <= MAX_CUT or (s is main and np.linalg.norm(s.axis - forward) < s.radius)
        else 0.0
        for s in view.sightings
    ]
    return np.array(merits)


def _same_tree(view: View, centre_m: Floats, radius_m: float, others_m: Floats) -> NDArray[np.bool_]:
    apart_m = np.linalg.norm(others_m - centre_m, axis=1)
    nearest_m = np.linalg.norm(others_m[:, None] - view.centres_m, axis=2).min(axis=1)
    shown = view.frames(np.pad(others_m, ((0, 0), (0, 1))))
    return np.asarray((apart_m <= nearest_m + 1e-9) & (shown | (apart_m <= SAME_TREE_RADII[0] * radius_m)))


def _plain_views(views: Sequence[View], points_m: Floats) -> NDArray[np.intp]:
    """How many photos that could have placed a crown at each point show the point well."""
    index, counts = shapely.STRtree(shapely.points(points_m)), np.zeros(len(points_m), np.intp)
    for view in views:
        near = index.query(view.reach())
        places_m = np.pad(points_m[near], ((0, 0), (0, 1)))
        close = np.linalg.norm(places_m - view.camera.position_m, axis=1) < 1.3 * view.range_m
        counts[near[close & view.frames(places_m, PLAIN_VIEW_MARGIN)]] += 1
    return counts


def without_overlaps(shapes: Geometries) -> Geometries:
    """Shared ground goes to the earlier outline, and an outline that loses half of itself was the same tree."""
    rests = trimmed(shapes)
    return np.asarray(rests[~shapely.is_missing(rests)])


def trimmed(shapes: Geometries) -> Geometries:
    """`without_overlaps`, with None for each outline that is dropped."""
    kept = shapes.copy()
    later, earlier = shapely.STRtree(shapes).query(shapes, "intersects")
    later, earlier = later[earlier < later], earlier[earlier < later]
    for row in np.union1d(later, np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON)):
        others = np.sort(earlier[slice(*np.searchsorted(later, [row, row + 1]))])
        rest = shapes[row].difference(shapely.union_all(kept[others]))
        largest = max(shapely.get_parts(rest), key=shapely.area, default=rest)
        kept[row] = largest if largest.area > shapes[row].area / 2 else None
    return kept

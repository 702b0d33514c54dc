"""Lay the views onto the trees, so that GPS and compass error do not move fruit off its crown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres, radii, spacings
from uavpipe.survey.views import MAX_CUT, View, looks_down

MAX_OFFSET_M = 4.0  # plain GPS is 1 to 3 m off, and so is a map made with a phone or from a satellite picture
SURVEYED_M = 0.5  # a map that RTK photos fit within this was itself surveyed: crowns lean no farther from their trunks
LONE_OFFSET_M = 1.5  # the most that one or two crowns can justify
PROBES = 7  # crowns whose steps to the trees around them are tried as the shift
MIN_MATCHED = 0.4  # share of the crowns that a shift must lay on trees
CLEAR_LEAD = 2  # trees: one more match may be luck
SNAP_RADII = 1.6  # one photo is moved at most this far: at 2, the crown in it could be a neighbour that the map lacks
FAR_SNAP_RADII = 2.5  # the same where the photo shows the place of the tree, and no crown there
MAX_SIZE_RATIO = 1.5  # a sighting that differs more from its tree is a part of it, or two trees
TYPICAL_RADIUS_M = 1.5  # of an orchard tree, for a point with no neighbours when no crown was found at all
# As shares of the distance to the next tree: the crown of a point when none was found, and the widest.
TYPICAL_RADIUS, MAX_RADIUS = 0.4, 0.65
MIN_RADIUS_M = 0.2  # for two points of a tree map that all but coincide


@dataclass(frozen=True, eq=False)
class Fit:
    """How the photos lie on a tree map."""

    offset_m: Floats  # (east, north), to add to the photos' positions
    ambiguous: bool = False  # the pattern does not settle the ids, and the positions are too rough to


def fit_to_map(found: Geometries, mapped: Geometries, *, rtk: bool) -> Fit:
    """The least shift that lays the crowns found on the trees of the map, or none if no shift does.

    A longer shift wins only where the pattern, such as the ends of the rows, clearly speaks for it, and never
    over RTK photos that lie on the map as they are.
    """
    unmoved = Fit(np.zeros(2), ambiguous=not rtk)
    if not len(found):
        return unmoved
    found_m, mapped_m = centres(found), centres(mapped)
    index = KDTree(mapped_m)
    # As loose as `snap`: two batteries have two errors, and the right shift must match the trees of both.
    close_m = float(min(SNAP_RADII * np.median(radii(found)), np.median(spacings(mapped_m)) / 2))
    in_reach = np.flatnonzero(index.query(found_m)[0] < MAX_OFFSET_M)
    if not len(in_reach):
        return unmoved
    probes = in_reach[np.unique(np.linspace(0, len(in_reach) - 1, PROBES).astype(int))]
    trials_m = np.vstack([mapped_m[index.query_ball_point(at_m, MAX_OFFSET_M)] - at_m for at_m in found_m[probes]])
    settled = [_settle(found_m, index, trial_m, close_m) for trial_m in trials_m]
    offsets_m, matches = np.array([offset for offset, _ in settled]), np.array([count for _, count in settled])
    possible = matches >= MIN_MATCHED * min(len(in_reach), len(mapped))
    if not possible.any():
        return unmoved
    lengths_m = np.where(possible, np.linalg.norm(offsets_m, axis=1), np.inf)
    good = possible & (matches > matches.max() - CLEAR_LEAD)
    surveyed = rtk and lengths_m.min() <= SURVEYED_M
    best = np.where(good | surveyed, lengths_m, np.inf).argmin()
    elsewhere = np.linalg.norm(offsets_m - offsets_m[best], axis=1) > 1.5 * close_m  # trees are two or more apart
    # With too few trees to make a pattern, a crown a whole tree away is a neighbour that the map lacks.
    if matches.max() <= CLEAR_LEAD and lengths_m[best] > LONE_OFFSET_M:
        return Fit(np.zeros(2), ambiguous=True)
    if surveyed:
        return Fit(offsets_m[best], ambiguous=bool(elsewhere[good].all()))
    return Fit(offsets_m[best], ambiguous=bool(elsewhere[good].any() or (rtk and elsewhere[lengths_m.argmin()])))


def _settle(found_m: Floats, index: KDTree, offset_m: Floats, close_m: float) -> tuple[Floats, int]:
    """A trial shift, improved by the crowns that it brings close to trees, and how many trees those are."""
    for _ in range(3):
        distances_m, tree = index.query(found_m + offset_m)
        if (close := distances_m < close_m).any():
            offset_m = np.median(index.data[tree[close]] - found_m[close], axis=0)
    return offset_m, len(np.unique(tree[close]))


def crowns_for_points(mapped: Geometries, found: Geometries) -> Geometries:
    """Each point becomes a circle as large as the crown found there, or as is usual. Polygons stay as they are."""
    points_m = centres(mapped)
    gaps_m = spacings(points_m)
    radii_m = np.minimum(TYPICAL_RADIUS * gaps_m, TYPICAL_RADIUS_M)
    if len(found):
        distances_m, nearest = KDTree(centres(found)).query(points_m)
        seen_m = radii(found)[nearest]
        radii_m = np.where(distances_m < seen_m, seen_m, np.median(radii(found)))
    circles = shapely.buffer(shapely.points(points_m), np.minimum(radii_m, MAX_RADIUS * gaps_m).clip(MIN_RADIUS_M))
    return np.where(shapely.area(mapped) > 0, mapped, circles)


def unmapped(found: Geometries, mapped: Geometries) -> Geometries:
    """The crowns found that are clear of every tree of the map. Their fruit must not go to a neighbour."""
    on_map, _ = shapely.STRtree(mapped).query(shapely.centroid(found), "dwithin", 0.5 * radii(found))
    return np.delete(found, on_map)


def snap(views: Sequence[View], crowns: Geometries) -> list[View]:
    """Shift each view so that the whole crowns that it shows fall on their trees."""
    if not len(crowns):
        return list(views)
    trees_m, sizes_m = centres(crowns), radii(crowns)
    gaps_m = spacings(trees_m)
    index, snapped = KDTree(trees_m), []
    for view in views:
        distances_m, tree = index.query(view.centres_m)
        # Were the crown a neighbour of a tree whose place is in the picture, that tree would show as a nearer one.
        nearest = distances_m <= np.where(tree == tree[:, None], distances_m, np.inf).min(axis=1, initial=np.inf)
        missing = nearest & view.frames(np.pad(trees_m[tree], ((0, 0), (0, 1))))
        radii_away = np.where(missing, FAR_SNAP_RADII, SNAP_RADII)
        matched = distances_m < np.clip(gaps_m[tree] / 2, sizes_m[tree], radii_away * sizes_m[tree])
        if looks_down(view.camera):  # the subject of a level close-up is rarely whole, and is all there is to go by
            matched &= np.array([sighting.cut <= MAX_CUT for sighting in view.sightings], bool)
            matched &= np.abs(np.log(view.radii_m / sizes_m[tree])) < np.log(MAX_SIZE_RATIO)
        steps_m = (trees_m[tree] - view.centres_m)[matched]
        snapped.append(view.shifted(np.median(steps_m, axis=0)) if matched.any() else view)
    return snapped

"""Lay the views onto the trees, so that GPS and compass error do not move fruit off its crown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres, radii, spacings
from uavpipe.survey.views import MAX_CUT, View, looks_down

MAX_OFFSET_M = {False: 4.0, True: 1.5}  # by whether the photos are RTK: plain GPS is 1 to 3 m off, and so may a map be
PROBES = 7  # crowns whose steps to the trees around them are tried as the shift
MIN_MATCHED = 0.4  # share of the crowns that a shift must lay on trees
CLEAR_LEAD = 2  # trees: one more match may be luck
SNAP_RADII = 1.6  # one photo is moved at most this far: at 2, the crown in it could be a neighbour that the map lacks
MAX_SIZE_RATIO = 1.5  # a sighting that differs more from its tree is a part of it, or two trees
TYPICAL_RADIUS_M = 1.5  # of an orchard tree, for a point with no neighbours when no crown was found at all
# As shares of the distance to the next tree: the crown of a point when none was found, and the widest.
TYPICAL_RADIUS, MAX_RADIUS = 0.4, 0.65
MIN_RADIUS_M = 0.2  # for two points of a tree map that all but coincide


@dataclass(frozen=True, eq=False)
class Fit:
    """How the photos lie on a tree map."""

    offset_m: Floats  # (east, north), to add to the photos' positions
    ambiguous: bool = False  # a shift by a whole tree fits as well, so only the GPS chose the ids


def fit_to_map(found: Geometries, mapped: Geometries, *, rtk: bool) -> Fit:
    """The least shift that lays the crowns found on the trees of the map, or none if no shift does.

    A longer shift wins only where the pattern, such as the ends of the rows, clearly speaks for it.
    """
    if not len(found):
        return Fit(np.zeros(2))
    found_m, mapped_m = centres(found), centres(mapped)
    index = KDTree(mapped_m)
    # As loose as `snap`: two batteries have two errors, and the right shift must match the trees of both.
    close_m = float(min(SNAP_RADII * np.median(radii(found)), np.median(spacings(mapped_m)) / 2))
    reach_m = MAX_OFFSET_M[rtk]
    in_reach = np.flatnonzero(index.query(found_m)[0] < reach_m)
    if not len(in_reach):
        return Fit(np.zeros(2))
    probes = in_reach[np.unique(np.linspace(0, len(in_reach) - 1, PROBES).astype(int))]
    trials_m = np.vstack([mapped_m[index.query_ball_point(found_m[row], reach_m)] - found_m[row] for row in probes])
    settled = [_settle(found_m, index, trial_m, close_m) for trial_m in trials_m]
    offsets_m, matches = np.array([offset for offset, _ in settled]), np.array([count for _, count in settled])
    if matches.max() < MIN_MATCHED * min(len(in_reach), len(mapped)):
        return Fit(np.zeros(2))
    good_m = offsets_m[matches > matches.max() - CLEAR_LEAD]
    offset_m = good_m[np.linalg.norm(good_m, axis=1).argmin()]
    rivals = np.linalg.norm(good_m - offset_m, axis=1) > 1.5 * close_m  # trees are two or more apart
    # With too few trees to make a pattern, a crown a whole tree away is a neighbour that the map lacks.
    if matches.max() <= CLEAR_LEAD and np.linalg.norm(offset_m) > MAX_OFFSET_M[True]:
        return Fit(np.zeros(2))
    return Fit(offset_m, bool(rivals.any()) and not rtk)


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
    reaches_m = np.clip(spacings(trees_m) / 2, sizes_m, SNAP_RADII * sizes_m)
    index, snapped = KDTree(trees_m), []
    for view in views:
        distances_m, tree = index.query(view.centres_m)
        matched = distances_m < reaches_m[tree]
        if looks_down(view.camera):  # the subject of a level close-up is rarely whole, and is all there is to go by
            matched &= np.array([sighting.cut <= MAX_CUT for sighting in view.sightings], bool)
            matched &= np.abs(np.log(view.radii_m / sizes_m[tree])) < np.log(MAX_SIZE_RATIO)
        steps_m = (trees_m[tree] - view.centres_m)[matched]
        snapped.append(view.shifted(np.median(steps_m, axis=0)) if matched.any() else view)
    return snapped

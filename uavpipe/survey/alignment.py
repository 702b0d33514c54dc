"""Lay each loose view onto its trees, so that GPS and compass error do not move fruit off its crown."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from uavpipe.survey.crowns import Geometries, centres, radii, spacings
from uavpipe.survey.views import MAX_CUT, View, looks_down

SNAP_RADII = 1.6  # one photo is moved at most this far: at 2, the crown in it could be a neighbour that the map lacks
FAR_SNAP_RADII = 2.5  # the same where the photo shows the place of the tree, and no crown there
MAX_SIZE_RATIO = 1.5  # a sighting that differs more from its tree is a part of it, or two trees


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

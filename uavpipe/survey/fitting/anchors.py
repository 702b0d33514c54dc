"""Trees that the user has named in photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import centres
from uavpipe.survey.fitting.shift import DRIFT_M2_PER_M
from uavpipe.survey.group import Group

MAX_AWAY_M = 15.0  # a named tree farther from its photo is a slip of the pen, and no error of GPS and map
ON_CROWN_M = 0.5  # the middle of a photo may miss the crown that it is of by this
AIM_M = 0.5  # standard deviation of the middle of a photo about its tree, where no crown was found
HEDGE_AIM_M = 1.0  # the same for a length of hedge, which is named from anywhere above it


@dataclass(frozen=True, eq=False)
class Anchor:
    tree_id: str
    row: int  # of the tree map
    place_m: Floats  # in the group's coordinates: the middle of the crown there, if one was found
    step_m: Floats  # from there to the tree on the map
    spread_m: float  # of that step, beyond the noise of any crown


def anchors_of(group: Group, inventory: gpd.GeoDataFrame, is_hedge: NDArray[np.bool_]) -> list[Anchor]:
    """Raises InputError for an id that the map lacks, or has far from the photo."""
    source, anchors = inventory.attrs.get("source", "the tree map"), []
    for tree_id, place_m in sorted(group.pointed.items()):
        rows = np.flatnonzero((inventory.tree_id == tree_id).to_numpy(bool))
        if not len(rows):
            raise InputError(
                f"{source}: has no tree {tree_id!r}, which --anchor names; "
                f"write the id as the map does, such as {inventory.tree_id.iloc[0]!r}"
            )
        shape, named = inventory.geometry.iloc[rows[0]], shapely.Point(place_m)
        if is_hedge[rows[0]]:
            # The middle of a piece of foliage says nothing of where along it the photo was aimed.
            named = next(iter(group.crowns[(group.centres_m == place_m).all(axis=1)]), named)
        if (away_m := shape.distance(named)) > MAX_AWAY_M:
            raise InputError(
                f"{source}: the tree {tree_id!r} is {away_m:,.0f} m from the photo that --anchor names it in; "
                "name the tree in the middle of that photo"
            )
        if is_hedge[rows[0]]:
            start_m, end_m = shapely.get_coordinates(shapely.shortest_line(named, shape))
            anchors.append(Anchor(tree_id, int(rows[0]), place_m, end_m - start_m, HEDGE_AIM_M))
            continue
        misses_m, spread_m = shapely.distance(group.crowns, named), AIM_M
        if misses_m.min(initial=np.inf) <= ON_CROWN_M:
            place_m, spread_m = group.centres_m[misses_m.argmin()], 0.0
        anchors.append(Anchor(tree_id, int(rows[0]), place_m, centres(np.array([shape]))[0] - place_m, spread_m))
    return anchors


def check_agreement(anchors: Sequence[Anchor], noise_m: float) -> None:
    """Raise InputError if two anchors of one group ask for different shifts."""
    for first, second in combinations(anchors, 2):
        drift = DRIFT_M2_PER_M * np.hypot(*(first.place_m - second.place_m))
        spread_m = np.sqrt(2 * noise_m**2 + first.spread_m**2 + second.spread_m**2 + drift)
        if (differ_m := np.hypot(*(first.step_m - second.step_m))) > ON_CROWN_M + 3 * spread_m:
            raise InputError(
                f"--anchor: the trees {first.tree_id!r} and {second.tree_id!r} put the same photos in places "
                f"{differ_m:.1f} m apart; check both, or name only one"
            )

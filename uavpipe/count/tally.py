"""What one group of photos counts, and the choice of one group for each tree, so that no fruit is counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TRIANGULATED, BEST_VIEW, CLOSE_UP, ORTHOMOSAIC = "triangulated", "best_view", "close_up", "orthomosaic"
ESTIMATED = "estimated"  # the `method` of a tree that was not photographed, and the `estimate` of its totals
# Coverage that a group of unmatched photos needs over a matched one: they miss a third of the fruit on what they show.
MATCHED_LEAD = 0.3


class Verdict(StrEnum):
    """What became of a box."""

    COUNTED = "counted"
    OTHER_PHOTOS = "counted from other photos"
    DOUBTFUL = "doubtful"
    FALLEN = "on the ground"
    NO_TREE = "on no tree"
    OTHER_TREE = "on another tree"
    NO_COUNT = "on a tree without a count"
    UNMAPPED = "photo not on the map"


@dataclass(frozen=True, eq=False)
class Tally:
    """`tree` is a row of the orchard's trees, or -1 for none. Positions are in the flight's frame."""

    trees: pd.DataFrame  # tree, method, photos, coverage, has_count, fallen
    # tree, x, y, z, views, diameter_mm, verdict (COUNTED if it would be, were its tree counted by this group)
    fruit: pd.DataFrame
    fruit_of: dict[str, NDArray[np.intp]]  # by photo: each box's row of `fruit`, or -1


def combine(tallies: Sequence[Tally], trees: int) -> Tally:
    """One row for each tree, from the group that shows most of it. Of equals, the earlier. Needs one tally."""
    offers = pd.concat([tally.trees.assign(group=number) for number, tally in enumerate(tallies)], ignore_index=True)
    offers = offers[offers.tree >= 0]
    merits = offers.coverage.round(1) + MATCHED_LEAD * (offers.method == TRIANGULATED) + 2 * offers.has_count
    best = offers.loc[merits.groupby(offers.tree).idxmax()].set_index("tree").reindex(range(trees))
    counted = best.has_count.eq(True)
    best = best.assign(
        has_count=counted,
        photos=offers.groupby("tree").photos.sum().reindex(best.index, fill_value=0),
        coverage=best.coverage.fillna(0),
    )
    fruit = pd.concat([tally.fruit.assign(group=number) for number, tally in enumerate(tallies)], ignore_index=True)
    winners = np.append(best.group.where(counted, -1), -1)[fruit.tree]
    lost = (fruit.verdict == Verdict.COUNTED) & (fruit.tree >= 0) & (winners != fruit.group)
    fruit.loc[lost, "verdict"] = np.where(winners < 0, Verdict.NO_COUNT, Verdict.OTHER_PHOTOS)[lost]
    starts = np.cumsum([0, *(len(tally.fruit) for tally in tallies)])
    fruit_of = {
        name: np.where(rows < 0, -1, rows + start)
        for tally, start in zip(tallies, starts, strict=False)
        for name, rows in tally.fruit_of.items()
    }
    return Tally(best.reset_index(), fruit, fruit_of)

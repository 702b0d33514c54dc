"""Which lone boxes each tree keeps. The flight says how many are fruit, and the trees' own evidence says where."""

import numpy as np
from numpy.typing import NDArray

from uavpipe.count.stereo.rays import Rows
from uavpipe.count.stereo.singles import WELL_FRAMED
from uavpipe.flight.camera import Floats

TREE_SPREAD = 0.5  # deviation between trees of the log odds that a lone box is a fruit
SELDOM_VIEWS = 4  # a tree has fruit seen once in proportion to its fruit seen up to this often...
SELDOM_WEIGHT = 0.35  # ...which has this much say, and the scores of its lone boxes the rest
MOST_LONE = 1.2  # for each such fruit; it is usually 0.3 to 0.8. More are of something else, such as a tree behind


def by_tree(chance: Floats, views: Rows, framed: Rows, tree: Rows) -> Floats:
    """The chances, with those of the lone boxes that many photos could have matched shared out between the trees."""
    lone, group = (views == 1) & (framed >= WELL_FRAMED) & (chance > 0), np.unique(tree, return_inverse=True)[1]
    if not lone.any():
        return chance
    seldom = np.bincount(group, (views > 1) & (views <= SELDOM_VIEWS))
    wanted = have = np.bincount(group, chance * lone)
    if chance[lone].min() < 1 and seldom.any():
        by_scores = np.bincount(group[lone], _retuned(chance[lone], group[lone], len(have)), len(have))
        wanted = have.sum() * (
            (1 - SELDOM_WEIGHT) * by_scores / by_scores.sum() + SELDOM_WEIGHT * seldom / seldom.sum()
        )
    scale = np.minimum(wanted, MOST_LONE * (seldom + 0.3)) / have.clip(1e-9)
    return np.where(lone, chance * scale[group], chance)


def _retuned(chance: Floats, group: Rows, trees: int) -> Floats:
    """Each chance, with the odds of its tree moved to fit the mix of good and poor boxes there."""
    chance, shifts = chance.clip(0.001, 0.97), np.linspace(-4, 4, 33) * TREE_SPREAD
    fits = [
        np.bincount(group, np.log((1 + chance * np.expm1(shift)) / (1 + chance.mean() * np.expm1(shift))), trees)
        - (shift / TREE_SPREAD) ** 2 / 2
        for shift in shifts
    ]
    odds = chance / (1 - chance) * np.exp(shifts[np.argmax(fits, axis=0)])[group]
    return np.asarray(odds / (1 + odds))


def likeliest(chance: Floats, tree: Rows) -> NDArray[np.bool_]:
    """On each tree, the likeliest boxes, as many as their chances add up to. A threshold would count too few."""
    order = np.lexsort((-chance, tree))
    _, starts, group = np.unique(tree[order], return_index=True, return_inverse=True)
    kept = np.zeros(len(tree), bool)
    kept[order] = np.arange(len(tree)) - starts[group] < np.rint(np.bincount(group, chance[order]))[group]
    return kept

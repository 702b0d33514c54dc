"""Where the picture has jumped to, before any box is matched: the shift that puts most fruit on a box."""

import numpy as np
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats

VOTERS = 64  # fruit enough to tell one shift from another
NEIGHBOURS = 40  # boxes that each may have gone to
SHIFTS_TRIED = 6
# The camera goes on as it went, turns back, or a frame is repeated or dropped; and what each costs, as a log of odds.
PACES = {1.0: 0.0, -1.0: 2.0, 0.0: 3.0, 2.0: 3.0}
MISS_COST = 8.0
SHIFT_COST = 1.5
SIZE_SPREAD = 0.35  # of the log of a box's size, from frame to frame


def find_jolt(
    last_xy: Floats, move_xy: Floats, last_size: Floats, xy: Floats, size: Floats, slack: float
) -> tuple[float, Floats]:
    """Fruit at `last_xy`, expected to move by `move_xy`, are now near `last_xy + pace * move_xy + shift`: gives both.

    `slack` is the size of an ordinary shift.
    """
    tree = KDTree(xy)
    blur = 0.3 * np.median(last_size) + 0.05 * np.median(np.hypot(*move_xy.T))
    some = slice(None, None, -(-len(last_xy) // VOTERS))
    _, near = tree.query((last_xy + move_xy)[some], np.arange(min(NEIGHBOURS, len(xy))) + 1)
    alike = abs(np.log(size[near] / last_size[some, None])) < 2 * SIZE_SPREAD
    shifts = _commonest((xy[near] - (last_xy + move_xy)[some, None])[alike], blur)

    paces = np.array([*PACES, *[1.0] * len(shifts)])
    costs = np.array([*PACES.values(), *SHIFT_COST * np.log1p((shifts**2).sum(axis=1) / slack**2)])
    shifts = np.vstack([np.zeros((len(PACES), 2)), shifts])
    some = slice(None, None, -(-len(last_xy) // (4 * VOTERS)))
    apart, nearest = tree.query(last_xy[some] + paces[:, None, None] * move_xy[some] + shifts[:, None])
    unlike = (apart / blur) ** 2 + (np.log(size[nearest] / last_size[some]) / SIZE_SPREAD) ** 2
    misses = (1 - np.exp(-unlike / 2)).sum(axis=1).clip(unlike.shape[1] - len(xy))  # a box stands for one fruit
    # Under the root, one miss tells where all else fits, as in a grid moved by one place, but not among many misses.
    best = np.argmin(costs + MISS_COST * min(1, len(last_xy) / 4) ** 0.5 * np.sqrt(misses))
    return float(paces[best]), shifts[best]


def _commonest(shifts: Floats, blur: float) -> Floats:
    """The middles of the densest few clumps."""
    votes = KDTree(shifts).query_ball_point(shifts, blur, return_length=True) - 1e-3 * np.hypot(*shifts.T)
    found: list[Floats] = []
    while len(found) < SHIFTS_TRIED and (votes > 0).any():
        apart = np.hypot(*(shifts - shifts[np.argmax(votes)]).T)
        found.append(shifts[apart <= blur].mean(axis=0))
        votes[apart <= 2 * blur] = 0
    return np.reshape(found, (-1, 2))

"""Match the rays of one patch into tracks: sure fruit first, so that the doubtful is chosen among few rays."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.count.stereo.odds import FEW, Odds
from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.search import gather, partners, propose, times_framed
from uavpipe.count.stereo.tracks import Tracks, best_of_each
from uavpipe.flight.camera import Floats

SURE = 6.0  # log odds
DOUBTFUL = -2.0  # about evens: the odds take every box left over as stray, and some of those are fruit yet to be found
# Partners of each photo, and the log odds that a track needs, in each round.
ROUNDS = ((2, SURE), (6, SURE), (40, 2.0), (40, -1.0), (40, DOUBTFUL))
TRIAL_PAIRS = 3000  # proposals from which the tolerances are first measured
TRIALS, SETTLED = 5, 0.15  # that is repeated until the tolerance changes by less than this share
PAIRS_AT_ONCE = 30_000  # proposals, to bound memory
SWAY_NEIGHBOURS = 6  # fruit around a box in its photo, which share its branch and its camera's error
TWIN_DIAMETERS = 5.0  # two tracks this close are tried as one


def match(rays: Rays, own: NDArray[np.bool_]) -> tuple[Tracks, Floats]:
    """The tracks and their log odds. Rays that are not `own` may be of fruit outside the patch."""
    odds = _first_odds(rays)
    tracks = Tracks(rays, np.empty(0, np.intp), np.empty(0, np.intp))
    for count, needed in ROUNDS:
        free = np.setdiff1d(np.arange(len(rays)), tracks.ray)
        proposals = propose(tracks.rays, free, partners(tracks.rays, count), odds)
        tracks = Tracks.join([tracks, _choose(_grown(proposals, free, odds), odds, needed)])
        if needed == SURE:
            tracks = _steadied(tracks)
        tracks = _reshuffled(_merged(tracks, odds), odds)
        tracks = tracks.only(_log_odds(tracks, odds) > DOUBTFUL)
        odds = odds.with_fruit_of(tracks, own)
    return tracks, _log_odds(tracks, odds)


def _first_odds(rays: Rays) -> Odds:
    odds, every, pairs = Odds.guessed(rays), np.arange(len(rays)), partners(rays, 1)
    for _ in range(TRIALS):
        proposals = propose(rays, every, pairs, odds)
        sample = proposals.only(np.arange(len(proposals)) % (len(proposals) // TRIAL_PAIRS + 1) == 0)
        before, odds = odds, odds.with_errors_of(_choose(_grown(sample, every, odds), odds, 0.0))
        if abs(np.log(odds.miss_m / before.miss_m)) < SETTLED:
            break
    return odds


def _log_odds(tracks: Tracks, odds: Odds) -> Floats:
    return odds.of_tracks(tracks, times_framed(tracks.rays, tracks.points_m))


def _grown(proposals: Tracks, free: Rows, odds: Odds) -> Tracks:
    """Each proposal with the best ray of every photo. Twice, since two rays alone place a point poorly."""
    parts = []
    for start in range(0, len(proposals) + 1, PAIRS_AT_ONCE):
        tracks = proposals.where((proposals.track >= start) & (proposals.track < start + PAIRS_AT_ONCE))
        for _ in range(2):
            track, ray, merits = gather(tracks, free, odds)
            best = best_of_each(_slots(tracks.rays, track, ray), merits)
            tracks = _distinct(Tracks.of(tracks.rays, track[best], ray[best]))
        parts.append(tracks.only(_log_odds(tracks, odds) > DOUBTFUL))
    return Tracks.join(parts)


def _slots(rays: Rays, track: Rows, ray: Rows) -> Rows:
    """A number for each track and photo: a fruit has one box in a photo at most."""
    return track * len(rays.cameras) + rays.photo[ray]


def _distinct(tracks: Tracks) -> Tracks:
    marks = np.random.default_rng(0).integers(2**40, size=len(tracks.rays)).astype(np.float64)
    first = np.zeros(len(tracks), bool)
    first[np.unique(tracks.sum(marks[tracks.ray]), return_index=True)[1]] = True
    return tracks.only(first)


def _choose(rivals: Tracks, odds: Odds, needed: float) -> Tracks:
    """The best tracks, each ray once. A track that loses rays to a better one competes again with the rest."""
    chosen, taken = [rivals.only(np.zeros(len(rivals), bool))], np.zeros(len(rivals.rays), bool)
    while len(rivals):
        merits = _log_odds(rivals, odds)
        rivals, merits = rivals.only(merits > needed), merits[merits > needed]
        rank = np.argsort(np.argsort(merits, kind="stable")).astype(np.float64)
        won = rivals.sum(best_of_each(rivals.ray, rank[rivals.track]).astype(np.float64)) == rivals.views
        chosen.append(rivals.only(won))
        taken[chosen[-1].ray] = True
        rivals = rivals.where(~taken[rivals.ray])
    return Tracks.join(chosen)


def _reshuffled(tracks: Tracks, odds: Odds) -> Tracks:
    """Every ray given afresh to the fruit that explains it best, which parts fruit that hang side by side."""
    rays = tracks.rays
    track, ray, merits = gather(tracks, np.arange(len(rays)), odds)
    merits += np.log(tracks.views[track])  # a fruit that is often seen is the likelier one to be seen here
    slots, given, open_ = _slots(rays, track, ray), np.zeros(len(ray), bool), np.arange(len(ray))
    while len(open_):
        given[open_] = best_of_each(slots[open_], merits[open_]) & best_of_each(ray[open_], merits[open_])
        open_ = open_[~np.isin(slots[open_], slots[given]) & ~np.isin(ray[open_], ray[given])]
    return Tracks.of(rays, track[given], ray[given])


def _merged(tracks: Tracks, odds: Odds) -> Tracks:
    """Two tracks from different photos become one where one fruit is likelier than two."""
    if len(tracks) < 2:
        return tracks
    apart_m = TWIN_DIAMETERS * np.exp(odds.log_diameter)
    twins = KDTree(tracks.points_m).query_pairs(apart_m, output_type="ndarray")
    table = np.full((len(tracks), len(tracks.rays.cameras)), -1, np.int32)
    table[tracks.track, tracks.rays.photo[tracks.ray]] = tracks.ray
    twins = twins[(table[twins].min(axis=1) < 0).all(axis=1)]
    together = table[twins].max(axis=1)
    union = Tracks(tracks.rays, np.nonzero(together >= 0)[0], together[together >= 0].astype(np.intp))
    gains = _log_odds(union, odds) - _log_odds(tracks, odds)[twins].sum(axis=1)
    rank = np.argsort(np.argsort(gains, kind="stable")).astype(np.float64)
    best = best_of_each(twins.ravel(), rank.repeat(2)).reshape(-1, 2).all(axis=1) & (gains > 0)
    numbers = np.arange(len(tracks))
    numbers[twins[best, 1]] = twins[best, 0]
    return Tracks.of(tracks.rays, numbers[tracks.track], tracks.ray)


def _steadied(tracks: Tracks) -> Tracks:
    """The same tracks, with every ray turned by what its neighbours in the photo miss their fruit by.

    That takes out the sway of whole branches, and what is left of the camera's error.
    """
    rays, turns = tracks.rays, np.zeros((len(tracks.rays), 3))
    matched = np.zeros(len(rays), bool)
    matched[tracks.ray], turns[tracks.ray] = True, tracks.misses_m / tracks.ranges_m[:, None]
    around = np.zeros((len(rays), 3, SWAY_NEIGHBOURS + 1))  # nearest first, then the whole photo's mean
    for rows in rays.by_photo(np.arange(len(rays))):
        if len(known := rows[matched[rows]]) > SWAY_NEIGHBOURS:
            nearest = known[KDTree(rays.direction[known]).query(rays.direction[rows], SWAY_NEIGHBOURS + 1)[1]]
            others = np.where(matched[rows, None], nearest[:, 1:], nearest[:, :-1])
            around[rows, :, :-1] = turns[others].transpose(0, 2, 1)
            around[rows, :, -1] = (turns[known].sum(axis=0) - turns[rows]) / (len(known) - matched[rows, None])
    if len(tracks) < FEW:
        return tracks
    # Each ray is left out of its own neighbours, so the weights are 0 where errors have nothing in common.
    weights = np.linalg.lstsq(around[matched].reshape(-1, SWAY_NEIGHBOURS + 1), turns[matched].ravel())[0]
    directions = rays.direction + around @ weights
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return replace(tracks, rays=replace(rays, direction=directions))

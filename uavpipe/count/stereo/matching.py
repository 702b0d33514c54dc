"""Match the rays of one patch into tracks: sure fruit first, so that the doubtful is chosen among few rays."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from uavpipe.count.stereo.corrections import steadied, weighed
from uavpipe.count.stereo.odds import Odds
from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.search import gather, partners, propose, times_framed
from uavpipe.count.stereo.tracks import Tracks, best_of_each, ranks
from uavpipe.flight.camera import Floats

SURE, LIKELY = 6.0, 2.0  # log odds
# Partners of each photo, and the log odds that a track needs, in each round but the last.
ROUNDS = ((2, SURE), (6, SURE), (40, LIKELY))
HOPELESS = -6.0  # log odds
DECOY_DIAMETERS = 3.0  # a ray that is moved this far meets others only by chance, and is still in the same crowd
TRIAL_PAIRS = 3000  # proposals from which the tolerances are first measured
TRIALS, SETTLED = 5, 0.15  # that is repeated until the tolerance changes by less than this share
PAIRS_AT_ONCE = 30_000  # proposals, to bound memory
TWIN_DIAMETERS = 5.0  # two tracks this close are tried as one


def match(rays: Rays, own: NDArray[np.bool_]) -> tuple[Tracks, Floats]:
    """The tracks and their log odds. Rays that are not `own` may be of fruit outside the patch."""
    odds = _first_odds(rays)
    tracks = Tracks(rays, np.empty(0, np.intp), np.empty(0, np.intp))
    for count, needed in ROUNDS:
        pairs = partners(tracks.rays, count)
        search = _search if needed == SURE else _above_chance
        tracks = Tracks.join([tracks, search(tracks.rays, _free(tracks), pairs, odds, needed)])
        if needed == SURE:
            tracks = steadied(tracks)
        tracks = weighed(_reshuffled(_merged(tracks, odds), odds))
        tracks = tracks.only(_log_odds(tracks, odds) > 0)
        odds = odds.with_fruit_of(tracks, own)
    tracks = _merged(Tracks.join([tracks, _above_chance(tracks.rays, _free(tracks), pairs, odds, HOPELESS)]), odds)
    return tracks, _log_odds(tracks, odds)


def _free(tracks: Tracks) -> Rows:
    return np.setdiff1d(np.arange(len(tracks.rays)), tracks.ray)


def _search(rays: Rays, free: Rows, pairs: list[Rows], odds: Odds, needed: float) -> Tracks:
    return _choose(_grown(propose(rays, free, pairs, odds), free, odds, min(needed, 0)), odds, needed)


def _above_chance(rays: Rays, free: Rows, pairs: list[Rows], odds: Odds, needed: float) -> Tracks:
    """Tracks down to the odds at which half are ghosts. Rays moved at random show where that is."""
    steps = np.cross(rays.direction, np.random.default_rng(0).normal(size=(len(rays), 3)))
    moved = rays.direction + steps * (DECOY_DIAMETERS * rays.size_rad / np.linalg.norm(steps, axis=1))[:, None]
    decoys = replace(rays, direction=moved / np.linalg.norm(moved, axis=1, keepdims=True))
    found, ghosts = (_search(each, free, pairs, odds, needed) for each in (rays, decoys))
    merits, levels = _log_odds(found, odds), np.linspace(SURE, needed, 49)[:, None]
    # Both kinds compete for the rays, so that a decoy has the same chance as a ghost.
    both = np.append(merits, _log_odds(ghosts, odds))
    votes = np.where(np.arange(len(both)) < len(found), 1, -2) * _unbeaten(Tracks.join([found, ghosts]), both)
    return found.only(merits > levels[first_near_peak((both > levels) @ votes, (both > levels) @ votes**2)])


def first_near_peak(sums: Floats, variances: Floats) -> int:
    """Where a running sum first comes within one deviation of its peak. On a long plateau the peak itself is luck."""
    best = sums.argmax()
    return int((sums[best] - sums <= np.sqrt((variances[best] - variances).clip(0))).argmax())


def _first_odds(rays: Rays) -> Odds:
    odds, every, pairs = Odds.guessed(rays), np.arange(len(rays)), partners(rays, 1)
    for _ in range(TRIALS):
        proposals = propose(rays, every, pairs, odds)
        sample = proposals.only(np.arange(len(proposals)) % (len(proposals) // TRIAL_PAIRS + 1) == 0)
        before, odds = odds, odds.with_errors_of(_choose(_grown(sample, every, odds, 0.0), odds, LIKELY))
        if abs(np.log(odds.miss_m / before.miss_m)) < SETTLED:
            break
    return odds


def _log_odds(tracks: Tracks, odds: Odds) -> Floats:
    return odds.of_tracks(tracks, times_framed(tracks.rays, tracks.points_m))


def _grown(proposals: Tracks, free: Rows, odds: Odds, needed: float) -> Tracks:
    """Each proposal with the best ray of every photo. Twice, since two rays alone place a point poorly."""
    parts = []
    for start in range(0, len(proposals) + 1, PAIRS_AT_ONCE):
        tracks = proposals.where((proposals.track >= start) & (proposals.track < start + PAIRS_AT_ONCE))
        for _ in range(2):
            track, ray, merits = gather(tracks, free, odds)
            best = best_of_each(_slots(tracks.rays, track, ray), merits)
            tracks = _distinct(Tracks.of(tracks.rays, track[best], ray[best]))
        parts.append(tracks.only(_log_odds(tracks, odds) > needed))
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
        chosen.append(rivals.only(_unbeaten(rivals, merits)))
        taken[chosen[-1].ray] = True
        rivals = rivals.where(~taken[rivals.ray])
    return Tracks.join(chosen)


def _unbeaten(rivals: Tracks, merits: Floats) -> NDArray[np.bool_]:
    """The tracks that are the best for every one of their rays."""
    rank = ranks(merits)
    return np.asarray(rivals.sum(best_of_each(rivals.ray, rank[rivals.track]).astype(np.float64)) == rivals.views)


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
    rank = ranks(gains)
    best = best_of_each(twins.ravel(), rank.repeat(2)).reshape(-1, 2).all(axis=1) & (gains > 0)
    numbers = np.arange(len(tracks))
    numbers[twins[best, 1]] = twins[best, 0]
    return Tracks.of(tracks.rays, numbers[tracks.track], tracks.ray)

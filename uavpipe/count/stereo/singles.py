"""The boxes that no track explains: stray sightings of known fruit, false boxes, and fruit that was seen once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, logit

from uavpipe.count.stereo.odds import SCORE_BINS
from uavpipe.count.stereo.patches import Matches
from uavpipe.count.stereo.rays import Rays, Rows
from uavpipe.count.stereo.search import frame_points
from uavpipe.flight.camera import Floats

# A box this near a known fruit, in usual misses or in its diameters, is of that fruit: a leaf can cut one in two.
STRAY_MISSES, STRAY_DIAMETERS = 3.0, 0.33
SAME_BOUGH = 8.0  # diameters: a fruit hangs as far away as one that is this close to it in the picture
HIDDEN_SIZE = 0.75  # of the smallest fruit: a box that would be smaller still is of something farther away
WELL_FRAMED = 4  # photos that frame a place, from which the numbers of views foretell the fruit seen once
FEW_VIEWS = 5  # fruit with more is in plain view, and says nothing of fruit seen once
STEEPEST_FALL = (
    0.45  # logits for each e-fold of views: beyond it, real scores would be taken to be as low as false ones
)
TREND_VIEWS = np.arange(3, 9)  # fruit seen this often is nearly all found
LEAST_TREND = 40  # fruit with those views, below which their numbers foretell nothing
TREND_SLACK = 2.0  # boxes whose scores are all good are doubted only if they exceed the forecast this many times
TREND_WEIGHT = 0.35  # in a geometric mean with the estimate from the scores; set on rendered flights
GOOD_SHARE, FALSE_GOOD = 0.4, 0.025  # the best of the fruit's scores, and the share of false boxes that reach them
MOST_SWALLOWED = 0.15  # more are not by chance: they are of fruit that swayed far
EVEN_SCORE = 0.5  # at which a box is as likely real as false, until the flight says otherwise
ALL_GOOD = 0.85  # share of real boxes, by their scores, from which there is no sign of false ones


@dataclass(frozen=True, eq=False)
class Leftovers:
    """For each ray."""

    fruit_of: Rows  # as matched, and with the stray sightings
    ranges_m: Floats  # of a ray without fruit: where its fruit would be; NaN if it meets nothing
    framed: Rows  # of such a ray: the photos that have that place in the picture
    swallowed: float  # lone boxes that lay on another fruit by chance and went to it, for each that is left


def place_leftovers(rays: Rays, matches: Matches) -> Leftovers:
    fruit_of, matched = matches.fruit_of.copy(), matches.fruit_of >= 0
    ranges_m = np.full(len(rays), np.nan)
    offsets_m = matches.points_m[fruit_of[matched]] - rays.positions_m[rays.photo[matched]]
    ranges_m[matched] = np.linalg.norm(offsets_m, axis=1)
    depths_m = (ranges_m - rays.entry_m)[np.isfinite(ranges_m - rays.entry_m)]
    ranges_m[~matched] = np.fmin(rays.entry_m + (np.median(depths_m) if len(depths_m) else 0), rays.far_m)[~matched]
    ranges_m[~matched & np.isnan(rays.entry_m)] = np.nan
    rows_of, swallowed = rays.by_photo(np.arange(len(rays))), 0
    for photo, fruit, offsets_m in frame_points(rays, matches.points_m):
        seen, left = rows_of[photo][matched[rows_of[photo]]], rows_of[photo][~matched[rows_of[photo]]]
        if len(fruit) and len(left):
            away_m = np.linalg.norm(offsets_m, axis=1)
            apart, nearest = KDTree(offsets_m / away_m[:, None]).query(rays.direction[left])
            within_m = np.maximum(STRAY_DIAMETERS * matches.diameters_m[fruit[nearest]], STRAY_MISSES * matches.miss_m)
            same = apart * away_m[nearest] < within_m
            fruit_of[left[same]] = fruit[nearest[same]]
            # A ring of the same area catches as many by chance.
            swallowed += min(int((~same & (apart * away_m[nearest] < np.sqrt(2) * within_m)).sum()), int(same.sum()))
        if len(seen) and len(left):
            apart, nearest = KDTree(rays.direction[seen]).query(rays.direction[left])
            near = apart < SAME_BOUGH * rays.size_rad[seen[nearest]]
            ranges_m[left[near]] = ranges_m[seen[nearest[near]]]
    if len(matches.diameters_m):
        least_m, usual_m = np.quantile(matches.diameters_m, [0.02, 0.5])
        behind = ~matched & ~(ranges_m * rays.size_rad >= HIDDEN_SIZE * least_m)  # or where heights are not known
        by_size_m = usual_m / rays.size_rad
        ranges_m[behind] = np.where(by_size_m < rays.far_m, by_size_m, np.nan)[behind]
    placed = np.flatnonzero((fruit_of < 0) & np.isfinite(ranges_m))
    framed = np.zeros(len(rays), np.intp)
    for _, rows, _ in frame_points(rays, rays.at(ranges_m[placed], placed)):
        framed[placed[rows]] += 1
    return Leftovers(fruit_of, ranges_m, framed, swallowed / max(len(placed), 1))


def chances(scores: Floats, framed: Rows, fruit_scores: Floats, fruit_views: Rows, swallowed: float = 0) -> Floats:
    """How likely each lone box in the canopy is to be a fruit. The `fruit_` arrays describe the matched boxes.

    The number with good scores tells how many boxes are real. That is too many fruit, since some were seen twice and
    not matched. Where many photos frame a place, the trend of fruit seen 8, 7... 3 times foretells those seen less.
    That is too few, since the trend steepens. The estimate lies between.
    """
    result = np.ones(len(scores))
    if len(fruit_scores) < LEAST_TREND:  # too few to learn from, and perhaps ghosts
        return result * (framed < WELL_FRAMED) * (scores > EVEN_SCORE)
    like = _scores_if_seen_once(fruit_scores, fruit_views)
    for well in (True, False):
        rows = (framed >= WELL_FRAMED) == well
        real = _real(scores[rows], like) * (1 + min(swallowed, MOST_SWALLOWED))
        foretold = _foretold(fruit_views) if well else np.inf
        if _real(scores[rows], fruit_scores) < ALL_GOOD * rows.sum() or real > TREND_SLACK * foretold:
            between = real ** (1 - TREND_WEIGHT) * min(foretold, real) ** TREND_WEIGHT
            result[rows] = _spread(min(between, TREND_SLACK * foretold), scores[rows], like)
    return result


def _real(scores: Floats, like: Floats) -> float:
    """How many of some boxes are real, if real ones score `like` those, and false ones seldom well."""
    good = np.quantile(like, 1 - GOOD_SHARE)
    share = ((scores >= good).sum() - FALSE_GOOD * len(scores)) / ((like >= good).mean() - FALSE_GOOD)
    return float(np.clip(share, 0, len(scores)))


def _scores_if_seen_once(scores: Floats, views: Rows) -> Floats:
    """Fruit that is seldom seen is often half hidden, and scores lower. That fall is carried on to one view."""
    few = views <= FEW_VIEWS
    if few.sum() < LEAST_TREND or np.ptp(views[few]) == 0 or np.ptp(scores) == 0:
        return scores
    logits, log_views = logit(scores[few].clip(0.01, 0.99)), np.log(views[few])
    slope = np.clip(np.polyfit(log_views, logits, 1)[0], 0, STEEPEST_FALL)
    return np.asarray(expit(logits - slope * log_views))


def _foretold(sighting_views: Rows) -> float:
    sightings = np.bincount(sighting_views, minlength=TREND_VIEWS[-1] + 1)
    fruit = sightings[TREND_VIEWS] / TREND_VIEWS
    twice = sightings[2] / 2
    if fruit.sum() < LEAST_TREND or (fruit[:3] == 0).any():
        return float(max(twice, fruit[0]))
    trend = np.polynomial.Polynomial.fit(TREND_VIEWS, np.log(fruit.clip(0.5)), 1, w=np.sqrt(fruit))
    # Where most fruit is in plain view the numbers have a hump, and no line follows them.
    return float(max(min(np.exp(trend(1)) + max(np.exp(trend(2)) - twice, 0), 2 * fruit[0]), min(twice, fruit[0])))


def _spread(total: float, scores: Floats, like: Floats) -> Floats:
    """Chances that add up to `total`, each by how much more usual its score is among fruit than among these boxes."""
    both = pd.Series(np.concatenate([scores, like])).rank(pct=True).to_numpy()
    bins = np.minimum(both * SCORE_BINS, SCORE_BINS - 1).astype(int)
    own, fruit = bins[: len(scores)], bins[len(scores) :]
    ratios = (np.bincount(fruit, minlength=SCORE_BINS) + 1) / (np.bincount(own, minlength=SCORE_BINS) + 1)
    weights = np.interp(both[: len(scores)] * SCORE_BINS - 0.5, range(SCORE_BINS), np.maximum.accumulate(ratios))
    for _ in range(10 if len(scores) else 0):  # what is cut off above 1 goes to the others
        weights = np.minimum(weights * total / max(weights.sum(), 1e-9), 1)
    return np.asarray(weights)

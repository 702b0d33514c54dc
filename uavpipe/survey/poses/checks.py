"""What must be true of a solution before it is believed. A wrong pose is far worse than a photo left to its tags."""

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.links import Links
from uavpipe.survey.poses.model import Model
from uavpipe.survey.poses.pairs import NEXT
from uavpipe.survey.poses.priors import BATTERY_M, LEVEL_RAD, RTK_M, STEP_M, Ints, Mask, groups
from uavpipe.survey.poses.tracks import Tracks

MIN_TIES = 10  # matches of a link that must fit the solved cameras
MIN_TIE_SHARE = 0.4
MIN_PARALLAX_RAD = np.radians(1.0)
MAX_TAG_SIGMAS = 5.0  # farther from its tags, a photo has a false tag or shows a place that only looks alike
MAX_LAG_M = 1.0  # even an RTK fix can be this far from where the shutter opened
# Standard deviations. A bundle whose tags give its size or its vertical less well has no place on the map.
MAX_SCALE_ERROR = 0.15
MAX_TILT_ERROR_RAD = np.radians(5.0)


def holding_links(model: Model, links: Links, tracks: Tracks, fits: Mask, tried: Ints) -> Mask:
    """The links that the cameras bear out, between photos that can be believed.

    `fits` marks sightings, and `tried` counts the matches that each link brought to the adjustment.
    """

    def matches(sightings: Mask) -> Ints:
        return links.with_matches(tracks.matches_within(sightings)).sizes

    def per_photo(wanted: Mask) -> Ints:
        return np.bincount(links.photos[wanted].ravel(), minlength=len(model.priors))

    fails = matches(fits) < MIN_TIE_SHARE * tried
    holds = (matches(fits & in_stereo(model, tracks)) >= MIN_TIES) & ~fails
    fixes, _, tilts, *_ = (np.linalg.norm(term.misses, axis=1) for term in model.tag_terms())
    in_turn = np.diff(model.priors.number[links.photos])[:, 0] <= max(NEXT)
    astray = (np.maximum(fixes, tilts) > MAX_TAG_SIGMAS) & (per_photo(holds & in_turn) == 0)
    believed = model.priors.given | ((per_photo(holds) > per_photo(fails)) & ~astray)
    return np.asarray(holds & believed[links.photos].all(axis=1))


def in_stereo(model: Model, tracks: Tracks) -> Mask:
    """The sightings of points whose rays spread enough to give a range."""
    rays = model.points_m[tracks.point] - model.positions_m[tracks.photo]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    apart = np.linalg.norm(rays - rays[tracks.starts][tracks.point], axis=1)
    return np.asarray(np.maximum.reduceat(apart, tracks.starts)[tracks.point] > MIN_PARALLAX_RAD)


def on_the_map(model: Model, bundle: Ints) -> Mask:
    """From each photo's label: those in bundles that the tags bear out, and give a place, a size and a vertical."""
    kept, fix_misses = np.zeros(len(bundle), bool), np.linalg.norm(model.tag_terms()[0].misses, axis=1)
    for rows in groups(bundle):
        kept[rows] = len(rows) > 1 and _is_placed(model, rows, fix_misses[rows])
    return kept


def _is_placed(model: Model, rows: Ints, fix_misses: Floats) -> bool:
    """`fix_misses` go with `rows`, and are in standard deviations."""
    priors = model.priors.take(rows)
    located = np.flatnonzero(priors.located)
    if not len(located):
        return False
    sigmas_m = priors.position_sigma_m[located]
    misses_m = fix_misses[located] * sigmas_m
    if (misses_m > np.maximum(MAX_TAG_SIGMAS * sigmas_m, MAX_LAG_M)).mean() > 0.5:
        return False
    offsets_m = model.positions_m[rows[located]] - model.positions_m[rows[located]].mean(axis=0)
    hold, spread = 0.0, offsets_m.T @ offsets_m
    for own in groups(np.where(priors.exact, -1, priors.battery)[located]):
        middle_m, sigma_m = offsets_m[own].mean(axis=0), RTK_M if priors.exact[located[own[0]]] else STEP_M
        hold += (((offsets_m[own] - middle_m) / sigma_m) ** 2).sum() + ((middle_m / BATTERY_M) ** 2).sum()
    if hold < MAX_SCALE_ERROR**-2:
        return False
    # Without a gimbal, a bundle can roll about a straight track, unless that would tip its photos' horizons.
    right = model.rotations[rows, :, 0]
    levers = spread / STEP_M**2 + right.T @ right / LEVEL_RAD**2
    return bool(priors.aimed.any() or np.linalg.eigvalsh(levers[:2, :2])[0] > MAX_TILT_ERROR_RAD**-2)

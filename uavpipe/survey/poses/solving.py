"""From links to cameras that can be believed. A patch and the whole flight are solved alike."""

from dataclasses import dataclass, replace

import numpy as np

from uavpipe.survey.poses.adjustment import adjust
from uavpipe.survey.poses.averaging import components, rough_cameras
from uavpipe.survey.poses.checks import holding_links, in_stereo, on_the_map
from uavpipe.survey.poses.links import NO_LINKS, Links
from uavpipe.survey.poses.model import Model
from uavpipe.survey.poses.priors import Mask, Priors, groups
from uavpipe.survey.poses.rigidity import firm_links
from uavpipe.survey.poses.tracks import Tracks
from uavpipe.survey.work import Arrays

# Misses are in long sides of the picture: 0.00025 is one pixel of 4000.
COARSE_SIGMAS = (0.01, 0.002)  # rough cameras miss by far more than the features do, so belief is tightened in steps
MIN_SIGMA = 0.0002
MAX_MISS = 0.006  # leaves 2 m away that sway by 2 cm
MISS_SIGMAS = 10.0  # wide, since leaves sway by several times what the ground misses by
STEPS = 10  # of each adjustment, at most
CELLS, LEAST = 8, 60  # see Tracks.thinned: enough for cameras several times better than any one feature
JOIN_CELLS, JOIN_LEAST = 3, 16  # fewer will do once the false ones are gone
MAX_RANGE_FACTOR = 5.0  # rough cameras can put a point at any range; it starts within this factor of its photo's
MAX_PASSES = 4  # of adjusting, and leaving out what then fails
TIES_A_PHOTO = 300
GIVEN_BUNDLE = -1  # the one label of all given cameras: they agree, whether or not links join them


@dataclass(frozen=True, eq=False)
class _Solution:
    model: Model
    links: Links  # those that hold
    tracks: Tracks


def pose_patch(task: tuple[Priors, Links, Mask]) -> Arrays:
    """From a patch's photos, links and core: the core's `Links` that hold, exact and thinned, by flight numbers."""
    priors, links, core = task
    if (solution := _solve(priors, links, False)) is None:
        return vars(NO_LINKS)
    model, links = solution.model, solution.links
    links = links.with_matches(solution.tracks.thinned(model.priors, links, JOIN_CELLS, JOIN_LEAST).whole)
    first, second = model.rotations[links.photos.T]
    links = replace(links, photos=model.priors.number[links.photos], turn=first.swapaxes(1, 2) @ second)
    return vars(links.where(np.isin(links.photos[:, 0], priors.number[core])))


def pose_bundles(task: tuple[Priors, Links, bool]) -> Arrays:
    """From photos, their links, and whether patches have thinned those: a row for each photo in a bundle.

    The arrays are `number`, `bundle`, `rotation`, `position_m` and `lens_change`, then `tie_number` and `tie_m` with a
    row for each tie point of each photo. With no bundle, there are no arrays.
    """
    priors, links, thinned = task
    if (solution := _solve(priors, links, thinned)) is None:
        return {}
    model, tracks = solution.model, solution.tracks
    bundle = components(len(model.priors), solution.links.photos)
    kept = on_the_map(model, bundle)
    bundle[np.isin(bundle, bundle[model.priors.given])] = GIVEN_BUNDLE
    sound = np.flatnonzero(kept[tracks.photo] & in_stereo(model, tracks))
    ties = [sound[own[:: -(-len(own) // TIES_A_PHOTO)]] for own in groups(tracks.photo[sound])]
    tied = np.concatenate([np.empty(0, np.intp), *ties])
    return {
        "number": model.priors.number[kept],
        "bundle": bundle[kept],
        "rotation": model.rotations[kept],
        "position_m": model.positions_m[kept],
        "lens_change": model.lens_changes[model.lens_of[kept]],
        "tie_number": model.priors.number[tracks.photo[tied]],
        "tie_m": model.points_m[tracks.point[tied]],
    }


def _solve(priors: Priors, links: Links, thinned: bool) -> _Solution | None:
    """`links` are between flight numbers. Those of the solution are between rows of its own priors."""
    if not len(links):
        return None
    numbers, rows = np.unique(links.photos, return_inverse=True)
    priors, links = priors.take(np.searchsorted(priors.number, numbers)), replace(links, photos=rows.reshape(-1, 2))
    rotations, positions_m, agreeing = rough_cameras(priors, links)
    links = links.where(agreeing | priors.given[links.photos].all(axis=1))
    tracks = Tracks.of(links) if thinned else Tracks.of(links).thinned(priors, links, CELLS, LEAST)
    if not len(tracks):
        return None
    model = Model.rough(priors, rotations, positions_m)
    for sigma in COARSE_SIGMAS:
        model = replace(adjust(_triangulated(model, tracks), tracks, sigma, STEPS), lenses_free=True)
    tried = links.with_matches(tracks.whole).sizes
    for number in range(MAX_PASSES):
        misses = np.nan_to_num(np.linalg.norm(model.project(tracks), axis=1), nan=np.inf)
        sigma = float(np.clip(np.median(misses), MIN_SIGMA, COARSE_SIGMAS[-1]))
        model = adjust(model, tracks, sigma, STEPS)
        fits = np.linalg.norm(model.project(tracks), axis=1) < min(MISS_SIGMAS * sigma, MAX_MISS)
        holding = holding_links(model, links, tracks, fits, tried)
        if number and not thinned:
            holding[holding] = firm_links(model, links.where(holding), tracks, sigma)
        # A sighting stays only through a link that holds, so that no track joins two bundles.
        links = links.with_matches(tracks.matches_within(fits)).where(holding)
        if not len(links):
            return None
        model, tracks, tried = *_retracked(model, tracks, links), tried[holding]
        if number and holding.all():
            break
    return _Solution(model, links, tracks)


def _retracked(model: Model, old: Tracks, links: Links) -> tuple[Model, Tracks]:
    """The tracks of what is left of some links, each at the point that it was part of."""
    tracks = Tracks.of(links)
    order = np.argsort(old.names)
    rows = order[np.searchsorted(old.names[order], tracks.names[tracks.starts])]
    return replace(model, points_m=model.points_m[old.point[rows]]), tracks


def _triangulated(model: Model, tracks: Tracks) -> Model:
    """Each point on its first ray, where the others pass nearest."""
    rays = np.einsum("nij,nj->ni", model.rotations[tracks.photo], model.priors.rays(tracks.photo, tracks.pixels_xy))
    starts, origins_m = tracks.starts, model.positions_m[tracks.photo]
    normals = np.cross(rays[starts][tracks.point], rays)
    across_m = np.cross(origins_m - origins_m[starts][tracks.point], rays)
    spread = np.add.reduceat((normals**2).sum(axis=1), starts)
    ranges_m = np.add.reduceat((normals * across_m).sum(axis=1), starts) / (spread + 1e-12)
    usual_m = model.priors.range_m[tracks.photo[starts]]
    ranges_m = np.where(
        ranges_m > usual_m / MAX_RANGE_FACTOR, np.minimum(ranges_m, usual_m * MAX_RANGE_FACTOR), usual_m
    )
    return replace(model, points_m=origins_m[starts] + rays[starts] * ranges_m[:, None])

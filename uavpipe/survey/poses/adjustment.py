"""Bundle adjustment: Levenberg-Marquardt, with the points eliminated.

pycolmap's adjuster takes a position for each photo as its only prior. It has no place for a gimbal, a battery's GPS
error or a lens held near its tags, and those are what keep a single line, a close-up or a flat field in shape.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg, splu

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.model import Model, Term
from uavpipe.survey.poses.patches import cut
from uavpipe.survey.poses.priors import Ints
from uavpipe.survey.poses.tracks import Tracks

CAUCHY = 2.0  # standard deviations at which a miss has half its weight
LEAVING_VIEW = 10.0  # the cost of moving a point out of a photo that shows it: that of a miss of seven sigmas
DAMPING = 1e-10  # at first. The tags are far weaker than the pixels, and more would keep them from moving the whole
POINT_DAMPING = 1e-8  # holds a point that is seen from one spot only, and so has no range
FLOOR = 1e-6  # keeps still what nothing at all holds, such as the yaw of a photo with no tag and no tie
ROUNDING = 1e-8  # damping that outweighs rounding, so that the normal matrix is positive
REFIT_DAMPING = 1e-5
STEP_SHARES = (1.0, 0.3, 0.1)  # tried in turn. A shorter step keeps its direction, as a damped one does not
MAX_DAMPING = 1.0
SETTLED = 0.01  # what a step must save, for each photo, for another to follow
CHUNK_SIGHTINGS = 40_000  # handled at once, which bounds the memory
DIRECT_PHOTOS = 200  # up to here the equations are solved outright; the cost of that grows faster than the photos
CLUSTER_PHOTOS = 24
MAX_CG_STEPS = 300


def adjust(model: Model, tracks: Tracks, sigma: float, steps: int) -> Model:
    """At most `steps` steps. `sigma` is a sighting's standard deviation, in long sides of its picture."""
    misses, damping = model.project(tracks) / sigma, DAMPING
    for _ in range(steps):
        blocks, moves_m = _step(model, tracks, misses, sigma, damping)
        for share in STEP_SHARES:
            trial, trial_misses = _followed(model.moved(share * blocks, share * moves_m), tracks, sigma)
            if (saving := _saving(model, misses, trial, trial_misses)) > -SETTLED * len(model.priors):
                break
        if saving > 0:
            model, misses = trial, trial_misses
        damping = max(damping / 30, DAMPING) if saving > 0 else damping * 1000
        if abs(saving) < SETTLED * len(model.priors) or damping > MAX_DAMPING:
            break
    return model


def likely_errors(model: Model, tracks: Tracks, sigma: float, draws: int) -> Floats:
    """`draws` by N by 6 errors that the photos' blocks may well have, if the lenses are right. For a patch at most."""
    size = 6 * len(model.priors)
    normal = _equations(model, tracks, model.project(tracks) / sigma, sigma, ROUNDING)[0].toarray()[:size, :size]
    errors = solve_triangular(cholesky(normal), np.random.default_rng(0).standard_normal((size, draws)))
    return np.asarray(errors.T.reshape(draws, -1, 6) * ~model.priors.given[:, None])


def _saving(model: Model, misses: Floats, trial: Model, trial_misses: Floats) -> float:
    """How much less the trial costs. A sighting that is out of view steers nothing, and so is left out."""
    before, after = _losses(misses), _losses(trial_misses)
    pixels = np.nansum(np.where(np.isnan(after), before * 0 - LEAVING_VIEW, before - after))
    tags_before, tags_after = (
        sum(_losses(term.misses).sum() for term in each.tag_terms()) + (each.shared_term().misses ** 2).sum()
        for each in (model, trial)
    )
    return float(pixels + tags_before - tags_after)


def _losses(misses: Floats) -> Floats:
    return np.asarray(CAUCHY**2 * np.log1p((misses**2).sum(axis=1) / CAUCHY**2))


def _doubted(term: Term) -> Term:
    roots = 1 / np.sqrt(1 + (term.misses**2).sum(axis=1) / CAUCHY**2)
    return Term(term.misses * roots[:, None], term.blocks, term.slopes * roots[:, None, None, None])


def _step(model: Model, tracks: Tracks, misses: Floats, sigma: float, damping: float) -> tuple[Floats, Floats]:
    normal, gradient, eliminated = _equations(model, tracks, misses, sigma, damping)
    change = _solve(model, normal, -gradient)
    moves_m = np.concatenate([-alone - response @ change for response, alone in eliminated])
    return change.reshape(-1, 6) * model.free[:, None], moves_m.reshape(-1, 3)


def _equations(
    model: Model, tracks: Tracks, misses: Floats, sigma: float, damping: float
) -> tuple[sparse.bsr_array, Floats, list[tuple[sparse.bsr_array, Floats]]]:
    """The blocks' normal matrix and gradient; and how each chunk of points follows them, and moves alone."""
    free = model.free
    # A block that is not free has no slopes, and this gives it an equation that keeps it still.
    parts = [_diagonal(np.eye(6) * ~free[:, None, None])]
    gradient = np.zeros(6 * len(free))

    def add(term: Term) -> sparse.bsr_array:
        nonlocal gradient
        slopes = _rows(term.slopes * free[term.blocks][:, :, None, None], term.blocks, len(free))
        across = slopes.T
        parts.append(across @ slopes)
        gradient = gradient + across @ term.misses.ravel()
        return across

    for term in [*map(_doubted, model.tag_terms()), model.shared_term()]:
        add(term)
    eliminated = []
    for term, of_points, inverse in _sighting_terms(model, tracks, misses, sigma, damping):
        coupling = add(term) @ of_points
        response, alone = inverse @ coupling.T, inverse @ (of_points.T @ term.misses.ravel())
        parts[-1], gradient = parts[-1] - coupling @ response, gradient - coupling @ alone
        eliminated.append((response, alone))
    while len(parts) > 1:  # in pairs: adding each chunk to the whole would be quadratic
        parts.append(parts.pop(0) + parts.pop(0))
    normal = parts.pop()
    normal = normal + _diagonal(np.eye(6) * (damping * normal.diagonal() + FLOOR).reshape(-1, 1, 6))
    return normal, gradient, eliminated


def _followed(model: Model, tracks: Tracks, sigma: float) -> tuple[Model, Floats]:
    """The model with its points fitted again, and its misses.

    Along a weak direction the true path curves, and a straight step looks bad until the points have followed it.
    """
    chunks = _sighting_terms(model, tracks, model.project(tracks) / sigma, sigma, REFIT_DAMPING)
    moves_m = np.concatenate([inverse @ (of_points.T @ term.misses.ravel()) for term, of_points, inverse in chunks])
    model = replace(model, points_m=model.points_m - moves_m.reshape(-1, 3))
    return model, model.project(tracks) / sigma


def _sighting_terms(
    model: Model, tracks: Tracks, misses: Floats, sigma: float, damping: float
) -> Iterator[tuple[Term, sparse.bsr_array, sparse.bsr_array]]:
    """For each chunk of points: its sightings' term, their slopes along the points, and the points' inverse normals."""
    starts = np.append(tracks.starts, len(tracks))
    for low, high in pairwise([*np.unique(tracks.point[::CHUNK_SIGHTINGS]), len(starts) - 1]):
        rows = starts[low] + np.flatnonzero(np.isfinite(misses[starts[low] : starts[high], 0]))
        blocks, slopes = model.slopes(tracks.photo[rows], tracks.point[rows])
        term = _doubted(Term(misses[rows], blocks, slopes / sigma))
        of_points = _rows(-term.slopes[:, :1, :, 3:], tracks.point[rows, None] - low, high - low)
        yield term, of_points, _diagonal(_point_inverses(of_points, high - low, damping))


def _point_inverses(slopes: sparse.bsr_array, count: int, damping: float) -> Floats:
    normals = np.zeros((count, 3, 3))
    product = slopes.T @ slopes
    normals[product.indices] = product.data
    floor = (POINT_DAMPING + damping) * np.trace(normals, axis1=1, axis2=2) + FLOOR
    return np.asarray(np.linalg.inv(normals + floor[:, None, None] * np.eye(3)))


def _rows(slopes: Floats, blocks: Ints, count: int) -> sparse.bsr_array:
    """N by B by K by W slopes along N by B of `count` blocks, as one matrix."""
    rows, each, height, width = slopes.shape
    layout = slopes.reshape(-1, height, width), blocks.ravel(), np.arange(rows + 1) * each
    return sparse.bsr_array(layout, shape=(rows * height, count * width), blocksize=(height, width))


def _diagonal(blocks: Floats) -> sparse.bsr_array:
    return _rows(blocks[:, None], np.arange(len(blocks))[:, None], len(blocks))


def _solve(model: Model, normal: sparse.bsr_array, wanted: Floats) -> Floats:
    if len(model.priors) <= DIRECT_PHOTOS:
        return _inverse(normal)(wanted)
    # Conjugate gradients, guided at two levels so that their number does not grow with the flight: each cluster of
    # photos is solved by itself, and the clusters are moved, turned and scaled against each other.
    clusters = cut(model.positions_m[:, :2], CLUSTER_PHOTOS)
    cluster = np.arange(len(model.free)) - len(model.priors) + len(clusters)  # a lens or a battery is one by itself
    motions = np.tile(np.eye(6, 7), (len(cluster), 1, 1))
    for number, rows in enumerate(clusters):
        offsets_m = model.positions_m[rows] - model.positions_m[rows].mean(axis=0)
        cluster[rows], motions[rows, 3:, 6] = number, offsets_m
        motions[rows, 3:, :3] = np.cross(offsets_m[:, None], np.eye(3))
    coarse = _rows((motions * model.free[:, None, None])[:, None], cluster[:, None], cluster.max() + 1)
    back = coarse.T
    inside = np.repeat(cluster, np.diff(normal.indptr)) == cluster[normal.indices]
    layout = normal.data[inside], normal.indices[inside], np.append(0, np.cumsum(inside))[normal.indptr]
    within = _inverse(sparse.bsr_array(layout, shape=normal.shape))
    between = _inverse((back @ (normal @ coarse)).tocsc() + sparse.eye(coarse.shape[1]) * FLOOR)
    guide = LinearOperator(normal.shape, lambda misses: within(misses) + coarse @ between(back @ misses))
    return np.asarray(cg(normal, wanted, rtol=1e-6, maxiter=MAX_CG_STEPS, M=guide)[0])


def _inverse(matrix: sparse.sparray) -> Callable[[Floats], Floats]:
    """Of a symmetric positive definite matrix."""
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return lambda wanted: np.asarray(factors.solve(wanted))

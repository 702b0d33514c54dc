"""Rough cameras from links and tags, all at once: first every rotation, then every position."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.links import Links, best_rotation, step_between
from uavpipe.survey.poses.priors import (
    BATTERY_M,
    COMPASS_RAD,
    LEVEL_RAD,
    TILT_RAD,
    WANDER_M,
    YAW_RAD,
    Ints,
    Mask,
    Priors,
    groups,
)

TURN_RAD = np.radians(0.7)  # standard deviation of a link's turn, with 100 matches through a wide lens
MAX_TURN_MISS_RAD = np.radians(25.0)  # flat ground can mislead a true link by less than this
STEP_SHARE, STEP_RANGES = 0.03, 0.005  # standard deviation of a link's step: of its length, and of the range
MAX_STEP_MISS = 0.4  # in ranges: a link that misses by more joins two places that only look alike
LENGTH_TRUST = 0.3  # a step's direction is good and its length rough, so each round goes only this far back to it
GIVEN = 1e-5  # standard deviation of a given camera, in radians or metres
UNKNOWN_RAD = 100.0  # only so that the equations have one solution
ROUNDS = 12
UP = np.array([0.0, 0.0, 1.0])
ORIGIN = -1  # the node that stays at zero


def components(count: int, pairs: Ints) -> Ints:
    """A label for each of `count` nodes, shared by those that N by 2 pairs connect."""
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def rough_cameras(priors: Priors, links: Links) -> tuple[Floats, Floats, Mask]:
    """Rotations (camera to world), positions, and which links agree with them."""
    first, second = links.photos.T
    rotations = linked_rotations(priors, links)
    links = with_steps(priors, links, rotations)
    rotations = _upright(priors, links, rotations)
    rotations = _averaged(priors, links, rotations, _tagged(priors, rotations))
    links = with_steps(priors, links, rotations)
    steps_m = _in_world(rotations[first], links.step) * priors.range_m[first, None]
    turned_well = np.linalg.norm(_turn_misses(links, rotations), axis=1) < MAX_TURN_MISS_RAD
    positions_m = _positions_m(priors, links.where(turned_well), steps_m[turned_well])
    misses_m = np.linalg.norm(positions_m[second] - positions_m[first] - steps_m, axis=1)
    rotations[priors.given], positions_m[priors.given] = priors.rotation[priors.given], priors.position_m[priors.given]
    return rotations, positions_m, turned_well & (misses_m < MAX_STEP_MISS * priors.range_m[first])


def linked_rotations(priors: Priors, links: Links) -> Floats:
    """By the links alone: each group of linked photos in a frame of its own."""
    return _averaged(priors, links, _chained(priors, links), None)


def yaw_misses_rad(tagged: Floats, rotations: Floats) -> Floats:
    """How far each rotation is turned anticlockwise, seen from above, from its tag."""
    miss = rotations @ tagged.swapaxes(1, 2)
    return np.asarray(np.arctan2(miss[:, 1, 0] - miss[:, 0, 1], miss[:, 0, 0] + miss[:, 1, 1]))


def unreversed(angles_rad: Floats) -> Floats:
    """Angles less any half turn, since a yaw tag may be reversed."""
    return np.asarray((angles_rad + np.pi / 2) % np.pi - np.pi / 2)


def _chained(priors: Priors, links: Links) -> Floats:
    """Rotations along the strongest links, each group of linked photos in a frame of its own."""
    count, (first, second) = len(priors), links.photos.T
    ups = priors.rotation[:, 2]
    tilt_miss = np.linalg.norm(ups[first] - _in_world(links.turn, ups[second]), axis=1)
    doubt = (1 + priors.aimed[links.photos].all(axis=1) * (tilt_miss / TILT_RAD) ** 2) / links.sizes
    tree = minimum_spanning_tree(sparse.csr_array((doubt, (first, second)), shape=(count, count)))
    turns = {(a, b): turn for (a, b), turn in zip(links.photos.tolist(), links.turn, strict=True)}
    rotations = priors.rotation.copy()
    for rows in groups(components(count, links.photos)):
        order, parents = breadth_first_order(tree, rows[0], directed=False)
        for row in order[1:]:
            parent = parents[row]
            rotations[row] = rotations[parent] @ (turns[parent, row] if parent < row else turns[row, parent].T)
    return rotations


def _averaged(priors: Priors, links: Links, rotations: Floats, tagged: Floats | None) -> Floats:
    """Spread the links' disagreement over all of them, and lean on the `tagged` rotations if there are any."""
    rows = np.arange(len(priors))
    # The narrower the lens, the more a turn looks like a step sideways.
    narrowness = np.maximum(priors.focal_px / priors.long_px, 1)[links.photos].max(axis=1) ** 2
    turn_rad = TURN_RAD * narrowness * np.sqrt(100 / links.sizes)
    leaning = np.array([priors.given, priors.aimed]) & (tagged is not None)
    tag_rad = np.select(list(leaning), [GIVEN, YAW_RAD], UNKNOWN_RAD)
    ends = np.vstack([links.photos, np.column_stack([np.full(len(rows), ORIGIN), rows])])
    sigmas = np.concatenate([turn_rad, tag_rad])
    firm = np.concatenate([np.zeros(len(links), bool), priors.given])
    for _ in range(ROUNDS):
        to_tags = Rotation.from_matrix((rotations if tagged is None else tagged) @ rotations.swapaxes(1, 2)).as_rotvec()
        misses = np.vstack([_turn_misses(links, rotations), to_tags])
        moves = spread(len(rows), ends, misses, _weights(misses * ~firm[:, None], sigmas))
        rotations = Rotation.from_rotvec(moves).as_matrix() @ rotations
    return rotations


def _turn_misses(links: Links, rotations: Floats) -> Floats:
    first, second = rotations[links.photos.T]
    return np.asarray(Rotation.from_matrix(first @ links.turn @ second.swapaxes(1, 2)).as_rotvec())


def with_steps(priors: Priors, links: Links, rotations: Floats) -> Links:
    """Steps measured again, with turns that all the links agree on."""
    a, b = (priors.rays(links.photos[links.link, side], links.pixels_xy[:, side]) for side in (0, 1))
    turns = rotations[links.photos[:, 0]].swapaxes(1, 2) @ rotations[links.photos[:, 1]]
    steps = [step_between(a[rows], b[rows] @ turn.T) for rows, turn in zip(groups(links.link), turns, strict=True)]
    return replace(links, step=np.array(steps))


def _upright(priors: Priors, links: Links, rotations: Floats) -> Floats:
    """Turn each group of linked photos into the world: by the gimbals, the GPS track and, least, the compass."""
    labels, (first, second) = components(len(priors), links.photos), links.photos.T
    seen_m = _in_world(rotations[first], links.step) * priors.range_m[first, None]
    flown_m = priors.position_m[second] - priors.position_m[first]
    # Cut to the length that the pixels show, so that one false fix cannot turn the group.
    shares = np.minimum(np.linalg.norm(seen_m, axis=1) / (np.linalg.norm(flown_m, axis=1) + 1e-9), 1)
    flown_m *= (shares * priors.comparable(first, second) / WANDER_M**2)[:, None]
    tagged_axes = priors.rotation @ rotations.swapaxes(1, 2)  # rows: the tags' east, north and up, in the group's frame
    upright = rotations.copy()
    for rows, within in zip(groups(labels), groups(labels[first]), strict=True):
        aimed, given = rows[priors.aimed[rows]], rows[priors.given[rows]]
        up = tagged_axes[aimed, 2].sum(axis=0) / TILT_RAD**2 if len(aimed) else _level_up(rotations[rows])
        compass = tagged_axes[aimed].sum(axis=0) / max(len(aimed), 1) / COMPASS_RAD**2
        targets = np.vstack([flown_m[within], UP, np.eye(3)])
        sources = np.vstack([seen_m[within], up, compass + tagged_axes[given].sum(axis=0) / GIVEN])
        upright[rows] = best_rotation(targets, sources) @ rotations[rows]
    return upright


def _level_up(rotations: Floats) -> Floats:
    """The vertical of photos without attitude: square to their horizons, and else away from what they look at."""
    right, down, forward = rotations.transpose(2, 0, 1)
    levers = right.T @ right / len(right) / LEVEL_RAD**2 + np.eye(3)
    up = np.linalg.solve(levers, -(forward + down / 2).mean(axis=0))
    return np.asarray(up / (np.linalg.norm(up) + 1e-9))


def _tagged(priors: Priors, rotations: Floats) -> Floats:
    """The tags' rotations, less each battery's compass error and any reversal; `rotations` where there are no tags."""
    misses_rad = yaw_misses_rad(priors.rotation, rotations)
    for rows in groups(np.where(priors.aimed & ~priors.given, priors.battery, -1)):
        compass_rad = np.angle(np.exp(2j * misses_rad[rows]).sum()) / 2
        misses_rad[rows] -= unreversed(misses_rad[rows] - compass_rad)
    corrected = Rotation.from_rotvec(np.outer(misses_rad * ~priors.given, UP)).as_matrix() @ priors.rotation
    return np.where(priors.aimed[:, None, None], corrected, rotations)


def _positions_m(priors: Priors, links: Links, steps_m: Floats) -> Floats:
    """Each battery's GPS error is one more node, from which its photos' tags are measured."""
    count, (first, second) = len(priors), links.photos.T
    battery = count + np.unique(priors.battery, return_inverse=True)[1]
    batteries = np.unique(battery)
    ends = np.vstack(
        [
            links.photos,
            np.column_stack([np.where(priors.exact, ORIGIN, battery), np.arange(count)]),
            np.column_stack([np.full(len(batteries), ORIGIN), batteries]),
        ]
    )
    lengths_m = np.linalg.norm(steps_m, axis=1)
    directions = steps_m / (lengths_m[:, None] + 1e-12)
    tags_m = np.where(priors.given, GIVEN, np.maximum(priors.position_sigma_m, WANDER_M / 2))
    step_sigmas_m = STEP_SHARE * lengths_m + STEP_RANGES * priors.range_m[first]
    sigmas_m = np.concatenate([step_sigmas_m, tags_m, np.full(len(batteries), BATTERY_M.max())])
    wanted_m = np.vstack([steps_m, priors.position_m, np.zeros((len(batteries), 3))])
    # The tags come first, so that a false link is found out before it has drawn its photos together.
    weights = np.concatenate([priors.range_m[first], sigmas_m[len(links) :]]) ** -2.0
    for _ in range(2 * ROUNDS):
        nodes_m = np.vstack([spread(count + len(batteries), ends, wanted_m, weights), np.zeros(3)])
        along_m = np.maximum(((nodes_m[second] - nodes_m[first]) * directions).sum(axis=1), 0)
        wanted_m[: len(links)] = directions * (along_m + LENGTH_TRUST * (lengths_m - along_m))[:, None]
        weights = _weights(nodes_m[ends[:, 1]] - nodes_m[ends[:, 0]] - wanted_m, sigmas_m)
    return nodes_m[:count]


def _weights(misses: Floats, sigmas: Floats) -> Floats:
    """Cauchy's: what misses by many standard deviations counts for next to nothing."""
    return np.asarray(1 / (sigmas**2 + (misses**2).sum(axis=1) / 4))


def spread(count: int, ends: Ints, differences: Floats, weights: Floats) -> Floats:
    """`count` by 3 values such that, by weighted least squares, each second end less its first is the difference."""
    rows, signs = np.repeat(np.arange(len(ends)), 2), np.tile([-1.0, 1.0], len(ends))
    incidence = sparse.csc_array((signs, (rows, ends.ravel() % (count + 1))), shape=(len(ends), count + 1))[:, :count]
    weighted = incidence.T * weights
    return np.asarray(splu((weighted @ incidence).tocsc(), "MMD_AT_PLUS_A").solve(weighted @ differences))


def _in_world(rotations: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("nij,nj->ni", rotations, vectors))

"""The tags that a video lacks, from the links between each keyframe and the next.

A gimbal holds the horizon level, so the vertical of a picture is one angle: its pitch. That is found anew all along the
video, from the ground and from the way flown, since turns that are added up drift.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Attitude, Floats
from uavpipe.survey.poses.averaging import ORIGIN, components, linked_rotations, spread, with_steps
from uavpipe.survey.poses.checks import MIN_PARALLAX_RAD
from uavpipe.survey.poses.links import Links
from uavpipe.survey.poses.priors import Ints, Priors, groups

STEP_RAD = np.radians(2.0)
PITCHES_RAD = np.arange(-np.pi, np.pi, STEP_RAD)  # the whole circle, so that a tilt of the gimbal only rolls the table
POSSIBLE = (np.radians(-91) < PITCHES_RAD) & (np.radians(31) > PITCHES_RAD)
GROUND_QUANTILE, GROUND_BAND = 0.9, 0.03  # of the points' drops below the camera: the lowest, and those level with them
LEAST_POINTS = 10
AHEAD = 0.4  # a step with less of its length square to the picture's right says nothing of the pitch
LEVEL_SLOPE = 0.1  # how far a step's rise may be from what the heights say
NEIGHBOURS = 12.0  # keyframes over which evidence is pooled, as a standard deviation
NADIR_RAD = np.radians(10.0)  # ground that is this nearly square to the lens is likelier to slope than the gimbal is
UNLINKED = 1e-4  # the weight that keeps a keyframe without links beside the one before it


def aimed_by_links(priors: Priors, links: Links) -> Priors:
    """With an attitude for the linked keyframes that have none. `links` are between rows, and have their matches."""
    wanted = priors.filmed & ~priors.aimed
    if not len(links := links.where(wanted[links.photos[:, 0]] & wanted[links.photos[:, 1]])):
        return priors
    rows, pairs = np.unique(links.photos, return_inverse=True)
    own, links = priors.take(rows), replace(links, photos=pairs.reshape(-1, 2))
    rotations = linked_rotations(own, links)
    links = with_steps(own, links, rotations)
    merits = _pitch_merits(own, links, rotations)
    chains, yaw_rad = groups(components(len(own), links.photos)), 0.0
    for chain in chains:
        rotations[chain], yaw_rad = _levelled(rotations[chain], merits[chain], yaw_rad)
    rotation, sketched = priors.rotation.copy(), priors.sketched.copy()
    rotation[rows], sketched[rows] = _along_track(own, links, rotations, chains), True
    return replace(priors, rotation=rotation, sketched=sketched, aimed=priors.aimed | sketched)


def reckoned(priors: Priors, links: Links, has_heights: bool) -> Priors:
    """With positions from the links' steps alone, in a frame whose scale is that of the guessed ranges."""
    first, rows = links.photos[:, 0], np.arange(len(priors))
    steps_m = np.einsum("nij,nj->ni", priors.rotation[first], links.step) * priors.range_m[first, None]
    ends = np.vstack([links.photos, np.column_stack([np.append(ORIGIN, rows[:-1]), rows])])
    weights = np.append(np.ones(len(links)), np.full(len(rows), UNLINKED))
    positions_m = spread(len(rows), ends, np.vstack([steps_m, np.zeros((len(rows), 3))]), weights)
    if has_heights:
        positions_m[:, 2] = priors.position_m[:, 2]
    return replace(priors, position_m=positions_m, located=np.ones(len(rows), bool))


def _ups(pitches_rad: Floats) -> Floats:
    """N by 3: the vertical in the frame of a camera with a level horizon."""
    return np.column_stack([np.zeros(len(pitches_rad)), -np.cos(pitches_rad), np.sin(pitches_rad)])


def _pitch_merits(priors: Priors, links: Links, rotations: Floats) -> Floats:
    """For each photo, how well each of PITCHES_RAD suits the links that start from it."""
    a, b = (priors.rays(links.photos[links.link, side], links.pixels_xy[:, side]) for side in (0, 1))
    merits, ups = np.zeros((len(priors), len(PITCHES_RAD))), _ups(PITCHES_RAD[POSSIBLE])
    for (first, second), step, rows in zip(links.photos, links.step, groups(links.link), strict=True):
        other = b[rows] @ rotations[second].T @ rotations[first]
        normals = np.cross(a[rows], other)
        stereo = (squares := (normals**2).sum(axis=1)) > MIN_PARALLAX_RAD**2
        if stereo.sum() < LEAST_POINTS:
            continue
        ranges = (normals * np.cross(step, other)).sum(axis=1)[stereo] / squares[stereo]
        merit = _flatness(-(a[rows][stereo] * ranges[:, None]) @ ups.T)
        if np.hypot(*step[1:]) > AHEAD * (length := np.linalg.norm(step)):
            rise = (priors.position_m[second, 2] - priors.position_m[first, 2]) / priors.range_m[first]
            merit += 1 / (1 + ((ups @ step - rise) / length / LEVEL_SLOPE) ** 2)
        merits[first, POSSIBLE] += merit
    return merits


def _flatness(drops: Floats) -> Floats:
    """From N points' drops below the camera for each of K verticals: the share that lies level with the lowest."""
    lowest = np.quantile(drops, GROUND_QUANTILE, axis=0).clip(1e-3)
    return np.asarray(np.exp(-(((drops / lowest - 1) / GROUND_BAND) ** 2)).mean(axis=0))


def _levelled(rotations: Floats, merits: Floats, yaw_rad: float) -> tuple[Floats, float]:
    """From a chain's rotations in a frame of its own: those in a level one, from a first yaw; and the last yaw."""
    turns = Rotation.from_matrix(rotations[:-1].swapaxes(1, 2) @ rotations[1:]).as_rotvec()
    tilted_rad = np.append(0, np.cumsum(turns[:, 0]))
    # Each row is shifted by what the gimbal has tilted so far, so that neighbours speak of one angle.
    columns = (np.arange(len(PITCHES_RAD)) + np.rint(tilted_rad / STEP_RAD).astype(int)[:, None]) % len(PITCHES_RAD)
    pooled = gaussian_filter1d(np.take_along_axis(merits, columns, axis=1), NEIGHBOURS, axis=0, mode="constant")
    pitches_rad = PITCHES_RAD[columns[np.arange(len(columns)), pooled.argmax(axis=1)]]
    pitches_rad[(pitches_rad < NADIR_RAD - np.pi / 2) | ~pooled.any(axis=1)] = -np.pi / 2
    yaws_rad = yaw_rad - np.append(0, np.cumsum((turns * _ups(pitches_rad[:-1])).sum(axis=1)))
    angles_deg = np.degrees(np.column_stack([yaws_rad, pitches_rad]))
    return np.array([Attitude(*angles).camera_to_world for angles in angles_deg]), float(yaws_rad[-1])


def _along_track(priors: Priors, links: Links, rotations: Floats, chains: list[Ints]) -> Floats:
    """Turned about the vertical, so that the steps that the pixels show go the way that GPS does."""
    first, second = links.photos.T
    seen = np.einsum("nij,nj->ni", rotations[first], links.step)[:, :2] @ (1, 1j)
    flown = (priors.position_m[second] - priors.position_m[first])[:, :2] @ (1, 1j)
    votes = np.zeros(len(priors), complex)
    np.add.at(votes, first, flown * seen.conj() * priors.comparable(first, second))
    for chain in chains:
        votes[chain] = gaussian_filter1d(votes[chain], NEIGHBOURS, mode="constant")
    return np.asarray(Rotation.from_rotvec(np.outer(np.angle(votes), [0, 0, 1])).as_matrix() @ rotations)

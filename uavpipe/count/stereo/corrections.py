"""What the fruit found so far teaches about all the rays. Each step gives the same tracks, of corrected rays."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from uavpipe.count.stereo.odds import FEW
from uavpipe.count.stereo.tracks import Tracks

SWAY_NEIGHBOURS = 6  # fruit around a box in its photo, which share its branch and its camera's error
GRADES = np.array([0, 0.04, 0.12, 0.25, 0.45, 0.7, 1])  # quantiles of the scores; the low ones differ most
LEAST_SIGHTINGS = 300  # for some in every grade


def steadied(tracks: Tracks) -> Tracks:
    """Every ray is turned by what its neighbours in the photo miss their fruit by.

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


def weighed(tracks: Tracks) -> Tracks:
    """A box with a low score is often of a half-hidden fruit: off its middle, and too small. Both are measured."""
    rays, known = tracks.rays, tracks.only(tracks.views > 2)
    scores = rays.score[known.ray]
    if len(scores) < LEAST_SIGHTINGS:
        return tracks
    grades = [(scores >= low) & (scores <= high) for low, high in pairwise(np.quantile(scores, GRADES))]
    middles = [np.median(scores[grade]) for grade in grades]
    errors_m, shortfalls = known.errors_m / known.looseness, known.log_diameters[known.track] - known.log_sizes
    # A ray with much weight draws the point to itself, so its miss understates its error.
    errors_m /= np.sqrt(1 - known.looseness**-2 / known.sum(known.looseness**-2)[known.track])
    looser = np.interp(rays.score, middles, [np.sqrt(np.mean(errors_m[grade] ** 2)) + 1e-9 for grade in grades])
    short = np.interp(rays.score, middles, [shortfalls[grade].mean() for grade in grades])
    best = rays.score.argmax()
    looseness, size_rad = rays.looseness * looser / looser[best], rays.size_rad * np.exp(short - short[best])
    return replace(tracks, rays=replace(rays, looseness=looseness, size_rad=size_rad))

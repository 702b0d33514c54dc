"""Boxes linked from frame to frame into tracklets, with the camera's motion taken from the boxes themselves.

A fruit moves by the flow, a smooth field that all share, plus its own parallax, which a Kalman filter follows.
Lengths are in focal lengths (see `View.measure`), and times in steps.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from uavpipe.count.tracking.jolts import find_jolt
from uavpipe.count.tracking.sightings import Ints, Sightings
from uavpipe.count.tracking.view import View
from uavpipe.flight.camera import Floats

LOST_FRAMES = 3  # with boxes of others; a fruit lost for longer is found more surely by its place in space
LOST_STEPS = 30  # with no boxes at all
CANDIDATES = 4  # the nearest boxes to each track
# The error in a box's middle, as a share of its size: at first, at least, and where the frame's edge cuts it.
JITTER, LEAST_JITTER, CUT_JITTER = 0.1, 0.04, 0.4
SIZE_SPREAD = 0.25  # of the log of its size
# Logs of odds: against a new tracklet; a track of one box, which may be false; each e-fold of frames missed.
NEW_COST, YOUNG_COST, MISS_COST = 8.0, 1.5, 2.0
PARALLAX = 0.2  # of the flow: a crown's depth, over its range
WANDER, WANDER_SHARE = 0.025, 0.15  # how parallax changes in a step: in box sizes, and as a share of its spread
FIRST_MOVE = 2.0  # box sizes: the usual motion, before any is known
BEND = 0.5  # how far the flow changes across a focal length, as a share of its change in the middle
BEND_KEPT = 0.98  # at each frame, so that a bend fitted to a few boxes fades
EYE = np.eye(2)


@dataclass(eq=False)
class _Tracks:
    tracklet: Ints
    state: Floats  # N by 4: place and parallax
    covariance: Floats  # N by 4 by 4
    size: Floats
    boxes: Ints  # how many it has had
    missed: Ints  # frames since the last

    @classmethod
    def start(cls, first: int, xy: Floats, size: Floats, noise: Floats) -> _Tracks:
        covariance, ones = np.zeros((len(xy), 4, 4)), np.ones(len(xy), np.int64)
        covariance[:, :2, :2] = noise
        return cls(first + np.arange(len(xy)), np.hstack([xy, 0 * xy]), covariance, size, ones, ones - 1)

    def renewed(self, kept: NDArray[np.bool_], new: _Tracks) -> _Tracks:
        return _Tracks(*(np.concatenate([getattr(self, f.name)[kept], getattr(new, f.name)]) for f in fields(self)))


def link(sightings: Sightings, view: View) -> Ints:
    """A tracklet for each box, numbered from 0 in the order of first sight."""
    tracklets, linker, last = np.empty(len(sightings), np.int64), _Linker(), None
    for number, rows in sightings.by_frame():
        boxes = sightings.boxes[rows]
        steps = 1 if last is None else (number - last) // view.step
        tracklets[rows], last = linker.take(*view.measure(boxes), view.cuts(boxes), steps), number
    return tracklets


class _Linker:
    def __init__(self) -> None:
        self.tracks = _Tracks.start(0, np.empty((0, 2)), np.empty(0), EYE)
        self.flow = np.zeros((5, 2))
        self.pace, self.jitter, self.started = 1.0, JITTER, 0

    def take(self, xy: Floats, size: Floats, cut: NDArray[np.bool_], steps: int) -> Ints:
        """The tracklets of one frame's boxes."""
        noise = ((size[:, None] * np.where(cut, CUT_JITTER, self.jitter)) ** 2)[:, None] * EYE
        tracks, tracklets = self.tracks, np.full(len(xy), -1)
        tracks.missed += 1 if steps <= LOST_STEPS else LOST_FRAMES + 1
        if (tracks.missed <= LOST_FRAMES).any():
            own, theirs = self._advance(xy, size, noise, steps)
            self._correct(own, xy[theirs], size[theirs], noise[theirs])
            tracklets[theirs] = tracks.tracklet[own]
        new = tracklets < 0
        born = _Tracks.start(self.started, xy[new], size[new], noise[new])
        self.tracks = tracks.renewed(tracks.missed < np.minimum(LOST_FRAMES, 1 + 2 * tracks.boxes), born)
        tracklets[new], self.started = born.tracklet, self.started + int(new.sum())
        return tracklets

    def _advance(self, xy: Floats, size: Floats, noise: Floats, steps: int) -> tuple[Ints, Ints]:
        """Moves the tracks on to this frame, and gives those that match, with their boxes."""
        tracks = self.tracks
        place, parallax = tracks.state[:, :2], tracks.state[:, 2:]
        terms = _terms(place)
        move = steps * (terms @ self.flow + parallax)
        fresh = tracks.missed <= tracks.missed.min() + (len(xy) < 10)
        typical, distance = np.median(tracks.size), np.hypot(*np.median(move[fresh], axis=0))
        slack = 0.3 * typical * steps + 0.2 * distance
        unknown = FIRST_MOVE * typical * (tracks.boxes.max() == 1)
        pace, shift = find_jolt(place[fresh], move[fresh], tracks.size[fresh], xy, size, slack + unknown)
        place += pace * move + shift
        self._spread(np.median(pace * move[fresh], axis=0) + shift, steps)
        if pace < 0 or pace == self.pace:  # one repeated or dropped frame says nothing of the next
            self.flow *= pace
            parallax *= pace
            tracks.covariance[:, :2, 2:] *= np.sign(pace)
            tracks.covariance[:, 2:, :2] *= np.sign(pace)
        self.pace = pace

        # What is left: a change in each term of the flow, and in the scale of the parallax.
        slopes = np.concatenate(
            [(terms[:, None, :, None] * EYE[:, None]).reshape(-1, 2, 10), steps * parallax[..., None]], axis=2
        )
        bend = min(BEND * (slack + np.hypot(*shift)), typical)  # a vaguer prediction would match nothing
        prior = np.diag(np.array([*np.repeat([slack, bend, bend, bend, bend], 2), 0.2]) ** -2.0)
        change, doubt = np.zeros(11), np.linalg.inv(prior)
        doubt[:2, :2] = EYE * (0.3 * typical) ** 2
        for _ in range(2):
            spread = tracks.covariance[:, :2, :2] + slopes @ doubt @ slopes.mT
            own, theirs = _match(tracks, place + slopes @ change, spread, xy, size, noise)
            off, weight = xy[theirs] - place[own], np.linalg.inv(tracks.covariance[own, :2, :2] + noise[theirs])
            for turn in range(3):
                left = off - slopes[own] @ change
                trust = 1 / (1 + squared(left, weight) / (4 if turn else 16))
                weighted = (trust[:, None, None] * weight @ slopes[own]).reshape(-1, 11)
                doubt = np.linalg.inv(prior + weighted.T @ slopes[own].reshape(-1, 11))
                change = doubt @ weighted.T @ off.ravel()
        place += slopes @ change
        parallax *= 1 + change[10]
        self.flow[1:] *= BEND_KEPT
        self.flow += change[:10].reshape(5, 2) / steps
        self.flow[0] += shift / steps
        tracks.covariance[:, :2, :2] += slopes @ doubt @ slopes.mT * (tracks.missed > 1)[:, None, None]
        return _match(tracks, place, tracks.covariance[:, :2, :2] + slopes @ doubt @ slopes.mT, xy, size, noise)

    def _spread(self, move: Floats, steps: int) -> None:
        """The filter's prediction of its own error."""
        tracks, velocity = self.tracks, move / steps
        known = tracks.state[tracks.boxes > 2, 2:]
        along = np.outer(velocity, velocity) + 0.03 * (velocity @ velocity) * EYE
        parallaxes = PARALLAX**2 * along + known.T @ known / max(len(known), 1)
        tracks.covariance[(tracks.boxes == 1) & (tracks.missed == 1), 2:, 2:] = parallaxes
        wander = (WANDER * tracks.size[:, None, None]) ** 2 * EYE + WANDER_SHARE**2 * parallaxes
        tracks.covariance[:, 2:, 2:] += steps * wander * min(self.jitter / JITTER, 1) ** 2
        onward = np.eye(4) + steps * np.eye(4, k=2)
        tracks.covariance = onward @ tracks.covariance @ onward.T

    def _correct(self, own: Ints, xy: Floats, size: Floats, noise: Floats) -> None:
        tracks = self.tracks
        covariance, off = tracks.covariance[own], xy - tracks.state[own, :2]
        gain = covariance[:, :, :2] @ np.linalg.inv(covariance[:, :2, :2] + noise)
        tracks.state[own] += np.matvec(gain, off)
        tracks.covariance[own] -= gain @ covariance[:, :2]
        if (steady := tracks.boxes[own] > 2).sum() > 3:
            seen = 1.5 * np.quantile(np.hypot(*off.T)[steady] / size[steady], 0.75)
            self.jitter += 0.1 * (max(seen, LEAST_JITTER) - self.jitter)
        tracks.size[own] = np.sqrt(tracks.size[own] * size)
        tracks.boxes[own] += 1
        tracks.missed[own] = 0


def squared(off: Floats, weight: NDArray[np.floating]) -> Floats:
    """The squared Mahalanobis length of each row, given the inverse of its covariance."""
    return np.asarray(np.einsum("ni,nij,nj->n", off, weight, off))


def surprise(squared_off: Floats, dimensions: int, freedom: int = 4) -> Floats:
    """Minus the log of Student's t, from its peak: a leaf over half a fruit moves its box far beyond the usual."""
    return (freedom + dimensions) / 2 * np.log1p(squared_off / freedom)


def _terms(xy: Floats) -> Floats:
    """Those of the flow of a plane in perspective, but for y squared, which is small in a wide frame."""
    x, y = xy.clip(-1, 1).T
    return np.column_stack([np.ones_like(x), x, y, x * x, x * y])


def _match(
    tracks: _Tracks, place: Floats, spread: Floats, xy: Floats, size: Floats, noise: Floats
) -> tuple[Ints, Ints]:
    """The likeliest pairs of tracks and boxes, each at most once."""
    nearest = min(CANDIDATES, len(xy))
    own, theirs = np.arange(len(place)).repeat(nearest), KDTree(xy).query(place, nearest)[1].ravel()
    covariance = spread[own] + noise[theirs]
    cost = surprise(squared(xy[theirs] - place[own], np.linalg.inv(covariance)), 2)
    cost += np.linalg.slogdet(covariance)[1] / 2 - 2 * np.log(JITTER * size[theirs])
    cost += surprise((np.log(size[theirs] / tracks.size[own]) / SIZE_SPREAD) ** 2, 1)
    cost += MISS_COST * np.log(tracks.missed[own]) + YOUNG_COST / tracks.boxes[own] - NEW_COST
    likely, each = cost < 0, np.arange(len(place))
    # Each track also has a column of its own, for no box. The solver reads a weight of 0 as no edge.
    rows, columns = np.append(own[likely], each), np.append(theirs[likely], len(xy) + each)
    own, theirs = min_weight_full_bipartite_matching(
        csr_array((np.append(cost[likely], 0 * each) - 1, (rows, columns)))
    )
    return own[theirs < len(xy)], theirs[theirs < len(xy)]

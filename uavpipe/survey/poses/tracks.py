"""Matches chained into tracks: each is one point of the scene, and the pixels that show it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uavpipe.survey.poses.averaging import components
from uavpipe.survey.poses.links import Links
from uavpipe.survey.poses.priors import Ints, Mask, Priors

SPOTS = 2**16  # in a photo, at most


@dataclass(frozen=True, eq=False)
class Tracks:
    """One row a sighting, sorted by point. Every point from 0 to the last has at least two."""

    point: Ints
    photo: Ints
    names: Ints  # the same for a sighting in any tracks of the same photos
    pixels_xy: NDArray[np.float32]
    of_match: Ints  # M by 2: the sightings of each of the links' matches, or -1

    @classmethod
    def of(cls, links: Links) -> Tracks:
        """A chain that passes through one photo twice holds a false match, and is left out."""
        ends = links.photos[links.link] * SPOTS + links.spots
        spots, firsts, of_match = np.unique(ends.ravel(), return_index=True, return_inverse=True)
        point, photo = components(len(spots), of_match.reshape(-1, 2)), spots // SPOTS
        order = np.lexsort([photo, point])
        point, photo, pixels_xy = point[order], photo[order], links.pixels_xy.reshape(-1, 2)[firsts[order]]
        twice = point[1:][(np.diff(point) == 0) & (np.diff(photo) == 0)]
        tracks = cls(point, photo, spots[order], pixels_xy, np.argsort(order)[of_match].reshape(-1, 2))
        return tracks.where(~np.isin(point, twice))

    def __len__(self) -> int:
        return len(self.point)

    @property
    def starts(self) -> Ints:
        """Each point's first row."""
        return np.flatnonzero(np.diff(self.point, prepend=-1))

    @property
    def whole(self) -> Mask:
        """The matches that are still part of a track."""
        return self.matches_within(np.ones(len(self), bool))

    def matches_within(self, sightings: Mask) -> Mask:
        """The matches whose sightings are both among the marked ones."""
        return np.asarray(np.append(sightings, False)[self.of_match].all(axis=1))

    def where(self, kept: Mask) -> Tracks:
        """`kept` marks all of a point's sightings or none."""
        rows = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        point = np.unique(self.point[kept], return_inverse=True)[1]
        return Tracks(point, self.photo[kept], self.names[kept], self.pixels_xy[kept], rows[self.of_match])

    def thinned(self, priors: Priors, links: Links, cells: int, least: int) -> Tracks:
        """For each link, the longest track in each square of a grid `cells` wide, and its `least` longest anywhere.

        Long tracks tie most photos for their cost, and lie on what does not sway.
        """
        link, sighting = links.link[self.whole], self.of_match[self.whole, 0]
        point = self.point[sighting]
        # Equal tracks are ranked alike in every link, so that links choose the same ones.
        merit = (np.bincount(self.point) + np.random.default_rng(0).random(len(self.starts)))[point]
        column, row = (self.pixels_xy[sighting] * cells / priors.long_px[self.photo[sighting], None]).astype(int).T
        chosen = (_ranks((link * (cells + 1) + row) * (cells + 1) + column, merit) == 0) | (_ranks(link, merit) < least)
        return self.where(np.isin(self.point, point[chosen]))


def _ranks(labels: Ints, merit: NDArray[np.floating]) -> Ints:
    """Each row's place among those with its label, from 0 for the most merit."""
    order = np.lexsort([-merit, labels])
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return ranks

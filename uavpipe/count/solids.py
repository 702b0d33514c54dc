"""Crowns as ellipsoids, and the rays that meet them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries

# In the crown's radii. A ray that meets no crown goes to one that it passes this closely: real crowns have corners
# and stray branches, and poses are a little off.
NEAR_MISS = 1.45
CLEARANCE = 1.2  # in radii from a crown's middle: no drone flies closer
CROWN_SHARE = 0.8  # of a tree's height, above its bare trunk
PAIRS_AT_ONCE = 500_000  # rays times crowns, to bound memory


@dataclass(frozen=True, eq=False)
class Solids:
    """N ellipsoids in the views' frame. The unit sphere is called the ball."""

    centres_m: Floats  # N by 3
    axes_m: Floats  # N by 3 by 3; the rows are the semi-axes

    @classmethod
    def of(cls, crowns: Geometries, heights_m: Floats) -> Solids:
        """Fitted to crown outlines. A crown is as tall as it is wide, unless the tree's height (or NaN) says more."""
        corners = shapely.get_coordinates(shapely.oriented_envelope(crowns)).reshape(-1, 5, 2)[:, :4]
        axes_m = np.zeros((len(crowns), 3, 3))
        axes_m[:, :2, :2] = (corners[:, [1, 3]] - corners[:, :1]) / 2
        axes_m[:, 2, 2] = np.fmax(np.linalg.norm(axes_m[:, :2], axis=2).min(axis=1), CROWN_SHARE * heights_m / 2)
        return cls(np.pad(corners.mean(axis=1), ((0, 0), (0, 1))), axes_m)

    def standing(self, ground_m: Floats, heights_m: Floats) -> Solids:
        """The same solids with their tops at the trees' heights above the ground, or on it if those are NaN."""
        half_m = self.axes_m[:, 2, 2]
        return self.raised(ground_m + np.fmax(heights_m - half_m, np.where(np.isnan(heights_m), half_m, 0)))

    def __len__(self) -> int:
        return len(self.centres_m)

    def __getitem__(self, rows: NDArray[np.intp]) -> Solids:
        return Solids(self.centres_m[rows], self.axes_m[rows])

    def raised(self, levels_m: Floats) -> Solids:
        return Solids(np.column_stack([self.centres_m[:, :2], levels_m]), self.axes_m)

    def clear_of(self, camera_m: Floats) -> Solids:
        """Shrunk where they would enclose the camera, as an error of its position can make them do."""
        radii_away = np.linalg.norm(self.to_ball((camera_m - self.centres_m)[:, None]), axis=2, keepdims=True)
        return Solids(self.centres_m, self.axes_m * (radii_away / CLEARANCE).clip(0.05, 1))

    def to_world(self, on_ball: Floats) -> Floats:
        """N by K by 3 points of each solid, from K by 3 (or N by K by 3) points of the ball."""
        return np.asarray(self.centres_m[:, None] + on_ball @ self.axes_m)

    def to_ball(self, vectors_m: Floats) -> Floats:
        """N by K by 3 vectors in each solid's own axes and radii, from K by 3 (or N by K by 3) in the world."""
        return np.asarray(vectors_m @ (self.axes_m / (self.axes_m**2).sum(axis=2, keepdims=True)).transpose(0, 2, 1))

    def meet(self, origin_m: Floats, rays: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For each of K rays, the first solid that it meets (-1 for none), and K by 3 where on the ball.

        For a near miss, that is the ray's closest point, which lies outside the ball.
        """
        solid, on_ball = np.full(len(rays), -1, np.intp), np.zeros((len(rays), 3))
        step = max(PAIRS_AT_ONCE // max(len(self), 1), 1)
        for start in range(0, len(rays) if len(self) else 0, step):
            rows = slice(start, start + step)
            solid[rows], on_ball[rows] = self._meet(origin_m, rays[rows])
        return solid, on_ball

    def _meet(self, origin_m: Floats, rays: Floats) -> tuple[NDArray[np.intp], Floats]:
        start, along = self.to_ball((origin_m - self.centres_m)[:, None]), self.to_ball(rays)
        speed2 = (along**2).sum(axis=2)
        closest_m = -(start * along).sum(axis=2) / speed2
        miss2 = np.where(closest_m > 0, (start**2).sum(axis=2) - closest_m**2 * speed2, np.inf)
        entry_m = np.maximum(closest_m - np.sqrt(np.maximum(1 - miss2, 0) / speed2), 0)
        first = np.where(miss2 <= 1, entry_m, np.inf).argmin(axis=0)
        solid, ray = np.where(miss2.min(axis=0) <= 1, first, miss2.argmin(axis=0)), np.arange(len(rays))
        points = start[solid, 0] + along[solid, ray] * entry_m[solid, ray, None]
        return np.where(miss2[solid, ray] <= NEAR_MISS**2, solid, -1), points

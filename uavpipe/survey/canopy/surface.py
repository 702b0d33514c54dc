"""The heights of the ground and of what stands on it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from rasterio import Affine, features

from uavpipe.flight.camera import Floats
from uavpipe.survey.canopy.grid import TILE_CELLS, Bounds, Grid

BANDS = range(3)  # the last is leafiness, which runs from 0 to 1, and is NaN where colour is not known
GROUND, TOP = BANDS[:2]


@dataclass(frozen=True, eq=False)
class Surface:
    """Heights are the frame's z. Both are known in the same places, and the top is never below the ground."""

    grid: Grid
    supplied: bool = False  # whether the canopy comes from the user's raster

    @property
    def cell_m(self) -> float:
        return self.grid.cell_m

    def ground_m(self, points_xy: Floats) -> Floats:
        """N heights of the ground at N by 2 points, under crowns too; NaN where unknown."""
        return self.grid.at(GROUND, points_xy)

    def top_m(self, points_xy: Floats) -> Floats:
        """N heights of the canopy, or of the ground where it is open; NaN where unknown."""
        return self.grid.at(TOP, points_xy)

    def within(self, bounds: Bounds) -> Surface:
        """A copy of the part inside (west, south, east, north), and of up to a tile more on each side."""
        return Surface(self.grid.within(bounds), self.supplied)

    @cached_property
    def seen(self) -> shapely.Geometry:
        """Where heights are known."""
        pieces = [
            shapely.geometry.shape(shape)
            for corner_ij, known in zip(
                self.grid.tiles_ij * TILE_CELLS, np.isfinite(self.grid.tiles[:, TOP]), strict=True
            )
            for shape, _ in features.shapes(known.view(np.uint8), known, transform=Affine.translation(*corner_ij))
        ]
        outline = shapely.simplify(shapely.union_all(pieces or [shapely.Polygon()]), 1)
        return shapely.transform(outline, lambda cells: cells * self.cell_m)

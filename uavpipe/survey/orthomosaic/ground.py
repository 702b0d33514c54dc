"""Between an orthomosaic's pixels and the metres of its frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer

from uavpipe.flight.camera import Floats
from uavpipe.flight.orthomosaic.image import Orthomosaic
from uavpipe.survey.frame import Frame

STRAIGHT_M = 50.0  # over this length, a straight line of one map is straight in another


@dataclass(frozen=True, eq=False)
class Ground:
    """Points are N by 2, and `map` is the mosaic's own CRS."""

    mosaic: Orthomosaic

    @cached_property
    def frame(self) -> Frame:
        assert self.mosaic.lon_lat
        return Frame(*self.mosaic.lon_lat)

    @cached_property
    def matrix(self) -> Floats:
        """2 by 3, from pixels to the map."""
        return np.reshape(self.mosaic.transform, (2, 3))

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The file's rectangle, in metres."""
        return self.laid(shapely.box(0, 0, self.mosaic.width, self.mosaic.height))

    def map_to_metres(self, points_xy: Floats) -> Floats:
        return np.column_stack(self._to_frame.transform(*points_xy.T))

    def metres_to_map(self, points_m: Floats) -> Floats:
        return np.column_stack(self._to_frame.transform(points_m[:, 0], points_m[:, 1], direction="INVERSE"))

    def to_metres(self, pixels_xy: Any) -> Floats:
        return self.map_to_metres(pixels_xy @ self.matrix[:, :2].T + self.matrix[:, 2])

    def to_pixels(self, points_m: Floats) -> Floats:
        return np.asarray((self.metres_to_map(points_m) - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T)

    def laid(self, shapes_px: Any) -> Any:
        """One shape or many, from pixels to metres."""
        shapes_m = shapely.transform(shapely.segmentize(shapes_px, STRAIGHT_M / self.mosaic.pixel_m), self.to_metres)
        return shapely.make_valid(shapes_m, method="structure", keep_collapsed=False)

    @cached_property
    def _to_frame(self) -> Transformer:
        return Transformer.from_crs(self.mosaic.crs_wkt, self.frame.crs, always_xy=True)

"""What a group is laid on, and one way of laying it there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries, centres
from uavpipe.survey.fitting.shift import Indices


@dataclass(frozen=True, eq=False)
class Known:
    """The trees within reach of one group: those of the tree map, or the crowns of earlier groups. At least one."""

    shapes: Geometries  # points or polygons
    seen: shapely.Geometry | None = None  # where the earlier groups looked; None for a tree map

    @cached_property
    def centres_m(self) -> Floats:
        return centres(self.shapes)

    @cached_property
    def index(self) -> KDTree:
        return KDTree(self.centres_m)

    @cached_property
    def outlines(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)


@dataclass(frozen=True, eq=False)
class Laying:
    """One answer to which tree is which."""

    shifts_m: Floats  # N by 2, for each place that the group found
    trees: Indices  # the known tree (or hedge) on which each falls, or -1
    evidence: float = 0.0  # log likelihood, up to a constant, from the pattern of places alone
    blur_m: float = 0.0  # standard error of the shift

    def agrees_with(self, other: "Laying") -> bool:
        """Whether the two give most places the same tree."""
        both = (self.trees >= 0) & (other.trees >= 0)
        if not both.any():
            return not (self.trees >= 0).any() and not (other.trees >= 0).any()
        return bool(np.mean(self.trees[both] == other.trees[both]) > 0.5)

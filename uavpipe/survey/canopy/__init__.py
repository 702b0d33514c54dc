"""Ground and canopy heights from overlapping photos or a supplied raster, and the crowns in them."""

from uavpipe.survey.canopy.heights import Heights, read_heights
from uavpipe.survey.canopy.measure import measure_surface
from uavpipe.survey.canopy.pairs import overlapped
from uavpipe.survey.canopy.supplied import trees_in
from uavpipe.survey.canopy.surface import Surface
from uavpipe.survey.canopy.trees import find_trees

__all__ = ["Heights", "Surface", "find_trees", "measure_surface", "overlapped", "read_heights", "trees_in"]

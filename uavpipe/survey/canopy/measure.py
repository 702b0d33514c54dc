"""From bundles of photos to their surfaces."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from uavpipe.errors import PhotoError
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.blocks import without_fail
from uavpipe.survey.canopy.clouds import measure_clouds, resolution
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Grid
from uavpipe.survey.canopy.ground import surfaces_over
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.canopy.pairs import with_ties
from uavpipe.survey.canopy.supplied import with_supplied
from uavpipe.survey.canopy.surface import BANDS, Surface
from uavpipe.survey.canopy.voxels import VERSION, Voxels, canopy_heights
from uavpipe.survey.frame import Frame
from uavpipe.survey.work import Arrays, Task, Work, cached_together, digest

JOINING = "Joining heights"


def measure_surfaces(
    bundles: Sequence[Bundle], work: Work, heights: Heights | None = None, frame: Frame | None = None
) -> list[Surface]:
    """For each bundle, the ground and the canopy that its photos show; empty if they show nothing in stereo.

    Supplied `heights` replace the canopy, if they cover and resemble it: see `Surface.supplied`. They need the
    bundles' `frame`.
    """
    bundles = [with_ties(bundle) for bundle in bundles]
    cells_m = [resolution(bundle)[1] for bundle in bundles]
    tasks = [_by_block(*own) for own in zip(measure_clouds(bundles, work), cells_m, strict=True)]
    measured = [
        Grid.joined(cell_m, len(BANDS), without_fail(JOINING, blocks))
        for cell_m, blocks in zip(cells_m, cached_together(work, JOINING, canopy_heights, tasks), strict=True)
    ]
    surfaces = surfaces_over(measured, work)
    return [with_supplied(surface, heights, frame, work) for surface in surfaces] if heights and frame else surfaces


def _by_block(clouds: list[Sequence[Arrays | PhotoError]], cell_m: float) -> list[Task[tuple[Voxels, Cells, float]]]:
    """The voxels near each block. Clouds are read again for each, so that they need not all be in memory."""
    sources, digests = defaultdict(list), defaultdict(list)
    for results in clouds:
        for number, cloud in enumerate(results):
            if not isinstance(cloud, PhotoError):
                (i, j), content = cloud["ijk"][:, :2].T // BLOCK_CELLS, digest(*cloud.values())
                for place in np.unique(i + 1j * j):
                    block = int(place.real), int(place.imag)
                    sources[block].append((results, number))
                    digests[block].append(content)

    def near(block: tuple[int, int]) -> tuple[Voxels, Cells, float]:
        block_ij = np.array(block) * BLOCK_CELLS
        read = (results[number] for results, number in sources[block])
        parts = [Voxels(**cloud).near(block_ij) for cloud in read if not isinstance(cloud, PhotoError)]
        return Voxels.joined(parts), block_ij, cell_m

    return [((VERSION, cell_m, block, digests[block]), partial(near, block)) for block in sorted(sources)]

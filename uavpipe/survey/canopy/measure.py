"""From a bundle of photos to its surface."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from uavpipe.errors import PhotoError
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.blocks import in_batches
from uavpipe.survey.canopy.clouds import measure_clouds, resolution
from uavpipe.survey.canopy.grid import BLOCK_CELLS, CELLS_M, Cells, Grid
from uavpipe.survey.canopy.ground import surface_over
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.canopy.pairs import with_ties
from uavpipe.survey.canopy.supplied import with_supplied
from uavpipe.survey.canopy.surface import BANDS, Surface
from uavpipe.survey.canopy.voxels import Voxels
from uavpipe.survey.frame import Frame
from uavpipe.survey.work import Arrays, Work


def measure_surface(bundle: Bundle, work: Work, heights: Heights | None = None, frame: Frame | None = None) -> Surface:
    """The ground and the canopy that the photos show; empty if they show nothing in stereo.

    Supplied `heights` replace the canopy, if they cover and resemble it: see `Surface.supplied`. They need the
    bundle's `frame`.
    """
    bundle = with_ties(bundle)
    if not bundle.shots:
        return Surface(Grid.of(CELLS_M[0], len(BANDS), []))
    picture_px, cell_m = resolution(bundle)
    clouds = measure_clouds(bundle, picture_px, cell_m, work)
    blocks = ((voxels, block_ij, cell_m) for voxels, block_ij in _by_block(clouds))
    measured = Grid.of(cell_m, len(BANDS), in_batches("Joining heights", Voxels.flattened, blocks, work))
    surface = surface_over(measured, work)
    return with_supplied(surface, heights, frame, work) if heights and frame else surface


def _by_block(clouds: list[Sequence[Arrays | PhotoError]]) -> Iterator[tuple[Voxels, Cells]]:
    """The voxels near each block. Clouds are read again for each, so that they need not all be in memory."""
    sources = defaultdict(list)
    for results in clouds:
        for number, cloud in enumerate(results):
            if not isinstance(cloud, PhotoError):
                i, j = cloud["ijk"][:, :2].T // BLOCK_CELLS
                for block in np.unique(i + 1j * j):
                    sources[int(block.real), int(block.imag)].append((results, number))
    for block, places in sorted(sources.items()):
        block_ij = np.array(block) * BLOCK_CELLS
        read = (results[number] for results, number in places)
        yield Voxels.joined([Voxels(**c).near(block_ij) for c in read if not isinstance(c, PhotoError)]), block_ij

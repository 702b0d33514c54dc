"""From a bundle of photos to its surface."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from uavpipe.errors import PhotoError
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.blocks import in_batches, over_blocks
from uavpipe.survey.canopy.clouds import measure_clouds, resolution
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Grid, Sheet
from uavpipe.survey.canopy.ground import ground_and_top
from uavpipe.survey.canopy.pairs import with_ties
from uavpipe.survey.canopy.surface import BANDS, Surface
from uavpipe.survey.canopy.voxels import Voxels
from uavpipe.survey.work import Arrays, Work


def measure_surface(bundle: Bundle, work: Work, heights: None = None) -> Surface:
    """The ground and the canopy that the photos show."""
    bundle = with_ties(bundle)
    picture_px, cell_m = resolution(bundle)
    clouds = measure_clouds(bundle, picture_px, cell_m, work)
    blocks = ((voxels, block_ij, cell_m) for voxels, block_ij in _by_block(clouds))
    measured = Grid.of(cell_m, len(BANDS), in_batches("Joining heights", Voxels.flattened, blocks, work))
    return Surface(Grid.of(cell_m, len(BANDS), over_blocks("Finding the ground", _grounded, measured, work)))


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


def _grounded(sheet: Sheet, block_ij: Cells, cell_m: float) -> Sheet:
    low_m, high_m, leafiness = sheet.bands
    return Sheet(sheet.corner_ij, np.stack([*ground_and_top(low_m, high_m, leafiness, cell_m), leafiness])).block(
        block_ij
    )

"""Work on grids, a block at a time. No photo is to blame if one of these tasks fails, so that ends the run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from uavpipe.errors import PhotoError, WorkerError
from uavpipe.survey.canopy.grid import Cells, Grid, Sheet
from uavpipe.survey.work import Arrays, Result, Task, Work, cached_together, digest

Block = tuple[Sheet, Cells, float]  # with its margin; its first cell; and the cells' side in metres

BLOCKS_AT_ONCE = 16  # each is a few megabytes while it waits for a worker


def over_blocks(
    activity: str, function: Callable[[Block], Arrays], version: int, grids: Sequence[Grid], work: Work
) -> list[Iterator[Arrays]]:
    """For each grid, the results for its blocks. They are cached by the function's `version` and what it is given."""

    def task(grid: Grid, block_ij: Cells) -> Task[Block]:
        sheet = grid.around(block_ij)
        key = version, grid.cell_m, digest(block_ij, sheet.corner_ij, sheet.bands)
        return key, lambda: (grid.around(block_ij), block_ij, grid.cell_m)

    tasks = [[task(grid, block_ij) for block_ij in grid.blocks()] for grid in grids]
    return [without_fail(activity, results) for results in cached_together(work, activity, function, tasks)]


def in_batches(
    activity: str, function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], work: Work
) -> Iterator[Result]:
    """The results in order, which are not cached."""
    waiting = iter(arguments)
    while batch := list(islice(waiting, BLOCKS_AT_ONCE)):
        yield from without_fail(activity, work.map(activity, partial(_call, function), batch))


def without_fail(activity: str, results: Iterable[Result | PhotoError]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, PhotoError):
            raise WorkerError(f"{activity} failed: {result}")
        yield result


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)

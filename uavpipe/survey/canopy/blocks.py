"""Work on a grid, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from uavpipe.errors import PhotoError
from uavpipe.survey.canopy.grid import Cells, Grid, Sheet
from uavpipe.survey.work import Result, Work

BLOCKS_AT_ONCE = 16  # each is a few megabytes while it waits for a worker


def over_blocks(
    activity: str, function: Callable[[Sheet, Cells, float], Result], grid: Grid, work: Work
) -> Iterator[Result]:
    """`function(sheet, block_ij, cell_m)` for each block, given with its margin."""
    return in_batches(activity, function, ((grid.around(ij), ij, grid.cell_m) for ij in grid.blocks()), work)


def in_batches(
    activity: str, function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], work: Work
) -> Iterator[Result]:
    """The results in order. No photo is to blame if one of these tasks fails, so that ends the run."""
    waiting = iter(arguments)
    while batch := list(islice(waiting, BLOCKS_AT_ONCE)):
        for result in work.map(activity, partial(_call, function), batch):
            if isinstance(result, PhotoError):
                raise RuntimeError(f"{activity} failed: {result}")
            yield result


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)

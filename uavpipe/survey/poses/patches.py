"""Cutting a flight into compact pieces of nearly equal size."""

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.survey.poses.priors import Ints


def cut(places_xy: Floats, most: int) -> list[Ints]:
    """The rows of N by 2 places, in rising order within pieces of at most `most`."""

    def split(rows: Ints, pieces: int) -> list[Ints]:
        if pieces <= 1:
            return [np.sort(rows)]
        along = rows[np.argsort(places_xy[rows, np.ptp(places_xy[rows], axis=0).argmax()], kind="stable")]
        middle = len(rows) * (pieces // 2) // pieces
        return split(along[:middle], pieces // 2) + split(along[middle:], pieces - pieces // 2)

    return split(np.arange(len(places_xy)), -(-len(places_xy) // most))

"""The distinct fruit of a video that has no place on the map, and so no trees."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.sources import Matched
from uavpipe.count.tally import Tally, Verdict
from uavpipe.survey.orchard import settle_orchard


def count_placeless(sources: Sequence[Matched], boxes: Mapping[str, Boxes]) -> list[Tally]:
    """From the bundles of one video, the largest first. Each counts only where none before it looked."""
    orchard = settle_orchard([source.group for source in sources], None) if sources else None
    tallies, seen = [], shapely.Polygon()
    for number, source in enumerate(sources):
        assert orchard
        tally = source.count(boxes, orchard, number)
        fruit = tally.fruit
        hanging = fruit.verdict.isin([Verdict.COUNTED, Verdict.NO_TREE])
        verdicts = np.where(shapely.contains_xy(seen, fruit.x, fruit.y), Verdict.OTHER_PHOTOS, Verdict.COUNTED)
        fruit = fruit.assign(tree=-1, x=np.nan, y=np.nan, z=np.nan, verdict=fruit.verdict.mask(hanging, verdicts))
        tallies.append(replace(tally, trees=tally.trees.assign(tree=-1), fruit=fruit))
        seen = seen.union(shapely.make_valid(orchard.fits[number].moved(np.array([source.surface.seen]))[0]))
    return tallies

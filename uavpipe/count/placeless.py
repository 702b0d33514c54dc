"""The distinct fruit of a video that has no place on the map, and so no trees."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.sources import Matched
from uavpipe.count.tally import BEST_VIEW, Tally, Verdict
from uavpipe.survey.orchard import settle_orchard


def count_placeless(sources: Sequence[Matched], boxes: Mapping[str, Boxes]) -> list[Tally]:
    """From the bundles of one video, the largest first. Each counts only where none before it looked."""
    if not sources:
        return []
    orchard = settle_orchard([source.group for source in sources], None)
    tallies, seen = [], shapely.Polygon()
    for number, source in enumerate(sources):
        tally = _off_the_ground(source).count(boxes, orchard, number)
        fruit = tally.fruit
        hanging = fruit.verdict.isin([Verdict.COUNTED, Verdict.NO_TREE])
        verdicts = np.where(shapely.contains_xy(seen, fruit.x, fruit.y), Verdict.OTHER_PHOTOS, Verdict.COUNTED)
        fruit = fruit.assign(tree=-1, x=np.nan, y=np.nan, z=np.nan, verdict=fruit.verdict.mask(hanging, verdicts))
        tallies.append(replace(tally, trees=tally.trees.assign(tree=-1), fruit=fruit))
        seen = seen.union(shapely.make_valid(orchard.fits[number].moved(np.array([source.surface.seen]))[0]))
    return tallies


def count_still(boxes: Mapping[str, Boxes]) -> Tally:
    """From at least one keyframe of a view that hardly moves: the boxes of the one that has most."""
    sizes = [len(own) for own in boxes.values()]
    is_best = np.repeat(np.arange(len(sizes)) == np.argmax(sizes), sizes)
    fruit = pd.DataFrame({"verdict": np.where(is_best, Verdict.COUNTED, Verdict.OTHER_PHOTOS)})
    fruit = fruit.assign(tree=-1, x=np.nan, y=np.nan, z=np.nan, views=1, diameter_mm=np.nan)
    offer = {"tree": -1, "method": BEST_VIEW, "photos": 0, "coverage": 0.0, "has_count": False, "fallen": np.nan}
    rows = np.split(np.arange(len(fruit)), np.cumsum(sizes))
    return Tally(pd.DataFrame([offer]), fruit, dict(zip(boxes, rows, strict=False)))


def _off_the_ground(source: Matched) -> Matched:
    """If most of the fruit seems to lie on the ground, that is a wall of foliage or a closed canopy, and not soil."""
    fruit = source.fruit
    if 2 * (fruit.fallen & (fruit.views > 1)).sum() <= (fruit.views > 1).sum():
        return source
    return replace(source, fruit=replace(fruit, fallen=np.zeros_like(fruit.fallen)))

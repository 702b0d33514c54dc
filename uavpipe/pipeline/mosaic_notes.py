"""What the summary and the report say about an orthomosaic."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.columns import WHOLE_COVERAGE
from uavpipe.count.tally import Verdict
from uavpipe.flight.orthomosaic.image import Corners, Orthomosaic
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.map_notes import NOTABLE_OFFSET_M
from uavpipe.settings import SMALLEST_FRUIT_PX, TYPICAL_FRUIT_MM, RunSettings
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.flaws import Flaw
from uavpipe.survey.orchard import Orchard
from uavpipe.survey.orthomosaic.crowns import Crowns
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.orthomosaic.spots import spot_of
from uavpipe.survey.review.evidence import GOOD_FRUIT_PX
from uavpipe.survey.review.words import flaw, listed
from uavpipe.wording import counted

SMALL_FRUIT_PX = GOOD_FRUIT_PX / 2  # below this, enlarging no longer makes up for the lack of detail
FROM_ABOVE = "An orthomosaic shows only the fruit that is in plain view from above: calibrate it apart from photos."


def on_losses(mosaic: Orthomosaic, unsearched: Mapping[Corners, str]) -> list[Skipped]:
    """The mosaic with the reason, if any part of it could not be used."""
    reasons = []
    if mosaic.damaged:
        corners = np.array([mosaic.corners_of(block) for block in sorted(mosaic.damaged)])
        area_m2 = (corners[:, 2:] - corners[:, :2]).prod(axis=1).sum() * mosaic.pixel_m**2
        reasons.append(
            f"cut off or damaged in {counted(len(corners), 'block')} ({area_m2:,.2f} square metres, the first at "
            f"pixel {corners[0, 0]}, {corners[0, 1]}); copy or export it again"
        )
    if unsearched:
        (x, y, _, _), why = min(unsearched.items())
        reasons.append(f"not searched in {counted(len(unsearched), 'window')} (the first at pixel {x}, {y}): {why}")
    return [Skipped(mosaic.name, f"it is {'; and '.join(reasons)}")] if reasons else []


def flaws_of(
    mosaic: Orthomosaic, fruit: Boxes | None, trees: pd.DataFrame, lost: Sequence[Skipped], settings: RunSettings
) -> list[Flaw]:
    """The fatal ones first. `fruit` is None if it was not searched."""
    flaws, crop, fruit_mm = [], trees[trees.exclude != 1], settings.fruit_mm or TYPICAL_FRUIT_MM
    fruit_px = settings.fruit_px or fruit_mm / 1000 / mosaic.pixel_m
    sizes: dict[str, Any] = {
        "pixel": 1000 * mosaic.pixel_m,
        "mm": fruit_mm,
        "px": fruit_px,
        "wanted": fruit_mm / GOOD_FRUIT_PX,
    }
    if trees.empty:
        flaws.append(flaw("mosaic_no_trees", fatal=True))
    if fruit is None:
        flaws.append(flaw("mosaic_coarse", fatal=True, least=SMALLEST_FRUIT_PX, **sizes))
    elif fruit_px < SMALL_FRUIT_PX and not settings.detections:
        flaws.append(flaw("mosaic_fruit_small", **sizes))
    if lost:
        flaws.append(flaw("mosaic_damaged"))
    if fruit is not None and (ids := crop.tree_id[(crop.photos > 0) & (crop.coverage < WHOLE_COVERAGE)].tolist()):
        flaws.append(flaw("mosaic_partial", trees=len(ids), ids=listed(ids)))
    return flaws


def on_crowns(mosaic: Orthomosaic, crowns: Crowns, heights: Heights | None) -> list[str]:
    seen = int(np.isnan(crowns.heights_m).sum())
    if heights is None:
        return [
            "Crowns were found by colour and texture, and those that touch may be joined; --heights is surer."
        ] * bool(seen)
    if crowns.surface is None:
        return [
            f"{heights.path.name} was not used: no tree stands on it. It must show the canopy, not the bare ground."
        ]
    others = f", and {seen:,} beyond it from the picture" * bool(seen)
    return [f"Crowns are from the heights in {heights.path.name}{others}."]


def on_fit(ground: Ground, orchard: Orchard, is_trusted: bool) -> list[str]:
    fit, found = orchard.fits[0], orchard.trees[~orchard.trees.from_map]
    if fit.ambiguous:
        spot = spot_of(ground, max(found.geometry, key=shapely.area, default=ground.outline))
        return [
            "Cannot tell which tree is which: the fit of the mosaic to the tree map is ambiguous. The map's trees "
            f"have no count, and new ids were given to {counted(len(found), 'tree')}. Name the tree at a place in "
            f'the mosaic, and run again: --anchor "{spot}=TREE_ID"'
        ]
    if is_trusted:
        return [
            "The mosaic was left where it lies on the tree map, as its crowns alone cannot place it. If it may be a "
            'tree or more off, name the tree at a place in it: --anchor "X,Y=TREE_ID"'
        ]
    moved_m = float(np.hypot(*fit.offset_m))
    return [f"The mosaic was moved {moved_m:.1f} m to fit the tree map."] * (moved_m >= NOTABLE_OFFSET_M)


def on_counts(flaws: Sequence[Flaw], trees: pd.DataFrame, detections: pd.DataFrame) -> list[str]:
    notes = [f"{each.what.en} {each.remedy.en}" for each in flaws if each.kind != "mosaic_damaged"]
    if unseen := int(((trees.exclude != 1) & (trees.photos == 0)).sum()):
        notes.append(f"No count for {counted(unseen, 'tree')} that the mosaic is not known to show.")
    if strays := int((detections.verdict == Verdict.NO_TREE).sum()):
        notes.append(f"Not counted: {counted(strays, 'detection')} on no tree of the crop.")
    if cut := int((detections.verdict == Verdict.NO_COUNT).sum()):
        notes.append(f"Not counted: {counted(cut, 'detection')} on trees that lie mostly outside the picture.")
    return notes + [FROM_ABOVE] * bool(trees.fruit_count.notna().any())

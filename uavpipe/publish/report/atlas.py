"""What the page's script knows of the trees: their outlines, their colours and the figures on their cards."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uavpipe.count.layers import Layers
from uavpipe.publish.report.colouring import Colouring
from uavpipe.publish.report.figures import is_partial
from uavpipe.publish.report.outlines import (
    BLOCK_SLACK,
    CROWN_SLACK,
    UNITS_A_METRE,
    backdrop_image,
    map_frame,
    middles,
    outlines,
)
from uavpipe.publish.report.pictures import TREES_A_BATCH
from uavpipe.publish.styles.legend import is_estimated

# The rows of a card, in order. Numbers have their decimals, and text has None.
CARD: dict[str, int | None] = {
    "yield_kg": 2,
    "fruit_total": 0,
    "fruit_visible": 0,
    "fruit_count": 0,
    "estimate": None,
    "method": None,
    "coverage": 2,
    "photos": 0,
    "mean_diameter_mm": 1,
    "fallen_fruit": 0,
    "crown_area_m2": 1,
    "height_m": 1,
    "block": None,
    "zone": None,
    "flight": None,
    "date": None,
}
WITH_INTERVALS = ("yield_kg", "fruit_total", "fruit_visible")
FINE_TREES = 2000  # so few can have outlines five times as exact


def card_columns(trees: pd.DataFrame) -> list[str]:
    """Those that say something of some tree. A coverage of 0 throughout is of pictures too coarse to be searched."""
    known = [name for name in CARD if name == "fruit_count" or (name in trees and trees[name].notna().any())]
    return [name for name in known if name != "coverage" or trees.coverage.gt(0).any()]


def atlas(
    layers: Layers, trees: pd.DataFrame, blocks: pd.DataFrame, colourings: list[Colouring], backdrop: Path | None
) -> dict[str, Any]:
    """`trees` and `blocks` are the layers' typed attributes. Lists have an item for each tree."""
    decimals = {name: CARD[name] for name in card_columns(trees)}
    decimals |= {f"{name}_{end}": CARD[name] for name in WITH_INTERVALS if name in decimals for end in ("low", "high")}
    data: dict[str, Any] = {
        "ids": trees.tree_id.fillna("").tolist(),
        "columns": {name: _column(trees[name], places) for name, places in decimals.items()},
        "treesABatch": TREES_A_BATCH,
        "map": None,
    }
    if frame := map_frame(layers.trees.geometry):
        data["map"] = {
            "unitsAMetre": UNITS_A_METRE,
            "crowns": outlines(layers.trees.geometry, frame, CROWN_SLACK / (5 if len(trees) <= FINE_TREES else 1)),
            "estimated": np.flatnonzero(is_estimated(trees)).tolist(),
            "partial": np.flatnonzero(is_partial(trees)).tolist(),
            "blocks": outlines(layers.blocks.geometry, frame, BLOCK_SLACK),
            "blockMiddles": middles(layers.blocks.geometry, frame),
            "blockNames": blocks.block.fillna("").tolist(),
            "colourings": {
                each.column: {"swatches": each.swatches, "classes": each.classes.tolist()} for each in colourings
            },
            "backdrop": backdrop and backdrop_image(backdrop, frame),
        }
    return data


def _column(values: pd.Series, decimals: int | None) -> dict[str, Any]:
    if decimals is None:
        codes, texts = values.astype("string").factorize()
        return {"texts": texts.tolist(), "values": codes.tolist()}
    rounded = values.round(decimals).astype(object)
    return {"decimals": decimals, "values": rounded.where(values.notna(), None).tolist()}

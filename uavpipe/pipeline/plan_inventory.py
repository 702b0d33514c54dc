"""The farm that a plan is for: its trees, their blocks, and its area."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd

from uavpipe.count.ground import check_blocks, lay_out_blocks
from uavpipe.count.ground.plots import M2_PER_HA, ground_crs
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.publish.exports.shapefile import SHORT_NAMES
from uavpipe.publish.record import GEOPACKAGE
from uavpipe.publish.result import TREES_CSV
from uavpipe.settings.plan import PlanSettings
from uavpipe.survey.block_map import read_blocks
from uavpipe.survey.inventory import read_trees
from uavpipe.survey.table import column_key

MEASURES = ("fruit_count", "coverage", "crown_area_m2")


@dataclass(frozen=True, eq=False)
class Inventory:
    """What is not known is None."""

    crop: gpd.GeoDataFrame | None = None
    excluded: int = 0
    area_ha: float | None = None


def read_inventory(settings: PlanSettings) -> Inventory:
    outlines = None
    if settings.blocks:
        outlines = read_blocks(settings.blocks, crs=settings.blocks_crs, encoding=settings.encoding)
    if settings.trees is None:
        if outlines is None:
            return Inventory()
        return Inventory(area_ha=float(outlines.to_crs(ground_crs(outlines.geometry)).area.sum()) / M2_PER_HA)
    path = settings.trees / GEOPACKAGE if settings.trees.is_dir() else settings.trees
    if settings.trees.is_dir() and not path.is_file():
        raise InputError(f"{settings.trees}: holds no {GEOPACKAGE}; give --trees a result folder, or a tree map's file")
    trees = read_trees(path, crs=settings.trees_crs, encoding=settings.encoding, row_length_m=settings.row_length_m)
    if trees.exclude.all():
        raise InputError(f"{path}: every tree is excluded; clear `exclude` for those that are the crop")
    if outlines is not None:
        check_blocks(outlines, trees.geometry)
    crop = trees.assign(**{name: _measure(trees, name) for name in MEASURES})[~trees.exclude].reset_index(drop=True)
    nothing = gpd.GeoDataFrame(geometry=[], crs=crop.crs)
    layers = lay_out_blocks(Layers(crop, nothing, nothing, nothing, pd.DataFrame()), outlines)
    return Inventory(layers.trees, len(trees) - len(crop), float(layers.blocks.area_ha[layers.blocks.trees > 0].sum()))


def farm_name(trees: Path) -> str:
    """A result's files are named alike everywhere, so it goes by its folder."""
    trees = trees.resolve()
    return trees.name if trees.is_dir() else trees.parent.name if trees.name in (GEOPACKAGE, TREES_CSV) else trees.stem


def _measure(trees: gpd.GeoDataFrame, name: str) -> pd.Series:
    """A column of a result, however the map spells it. NaN where it holds no amount."""
    keys = {column_key(name), column_key(SHORT_NAMES.get(name, name))}
    column = next((each for each in trees.attrs["extras"] if column_key(each.removeprefix("map_")) in keys), name)
    texts = trees.reindex(columns=[column])[column].astype("string").str.replace(",", ".")
    values = pd.to_numeric(texts, errors="coerce").astype(float)
    return values.where(values.between(0, float("inf"), inclusive="left"))

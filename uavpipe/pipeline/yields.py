"""What is made of the counts: blocks, totals and kilograms, estimates, zones, and the trees to harvest next."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.count.calibration import (
    Calibration,
    Conditions,
    differences,
    fit_calibration,
    read_calibration,
    suggest_harvest,
)
from uavpipe.count.calibration.summary import Summary
from uavpipe.count.calibration.trees import MIN_TREES, fingerprint
from uavpipe.count.estimation import Estimation, estimate_farm
from uavpipe.count.ground import Density, check_blocks, lay_out_blocks, map_crop, places_m
from uavpipe.count.harvest import read_harvest, with_ids_of
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.flight.photo import Photo
from uavpipe.publish.schema import SCHEMA
from uavpipe.settings import YieldSettings
from uavpipe.survey.block_map import read_blocks
from uavpipe.survey.features import LONLAT
from uavpipe.survey.table import column_key

SETUP = "setup"
_GROUPINGS = ("block", "hedge", "method", "flight", "date", SETUP)  # a result's other columns follow from the crop


@dataclass(frozen=True, eq=False)
class FieldData:
    """What the grower knows beside the trees. It is read before the long stages."""

    outlines: gpd.GeoDataFrame | None
    harvest: pd.DataFrame | Calibration | None


@dataclass(frozen=True, eq=False)
class Yields:
    layers: Layers
    density: Density
    calibration: Calibration | None = None
    summary: Summary | None = None
    notes: list[str] = field(default_factory=list)
    estimation: Estimation | None = None  # if any tree was estimated


def read_field_data(settings: YieldSettings, harvest: Path | None) -> FieldData:
    outlines = settings.blocks and read_blocks(settings.blocks, crs=settings.blocks_crs, encoding=settings.encoding)
    if harvest is None:
        return FieldData(outlines, None)
    if harvest.suffix.lower() != ".json":
        # Where a map is read too, --encoding would be taken for that as well.
        beside_a_map = settings.harvest_encoding or settings.blocks or getattr(settings, "trees", None)
        flag = "--harvest-encoding" if beside_a_map else "--encoding"
        table = read_harvest(harvest, encoding=settings.harvest_encoding or settings.encoding, encoding_flag=flag)
        return FieldData(outlines, table)
    saved = read_calibration(harvest)
    if settings.by and column_key(settings.by) != column_key(saved.by or ""):
        raise InputError(f"{harvest}: it was not made by {settings.by}; leave out --by, or give the harvest table")
    return FieldData(outlines, saved)


def check_field_data(given: FieldData, photos: list[Photo], inventory: gpd.GeoDataFrame | None, by: str | None) -> None:
    """Raise now the errors that would otherwise come after the counting."""
    if given.outlines is not None:
        places = shapely.points(np.reshape([photo.lon_lat for photo in photos if photo.lon_lat], (-1, 2)))
        check_blocks(given.outlines, gpd.GeoSeries(places, crs=LONLAT), "photos")
    if by:
        own = [column for column in SCHEMA["trees"].fields if column not in ("flight", SETUP)]  # those are a farm's
        _column_named(by, [*own, *([] if inventory is None else inventory.attrs["extras"])])
    if isinstance(harvest := given.harvest, pd.DataFrame):
        if inventory is not None:
            with_ids_of(harvest, inventory.tree_id)
        if len(harvest) < MIN_TREES:
            raise InputError(
                f"{harvest.attrs['source']} has too few trees: {len(harvest)}, where a calibration needs {MIN_TREES}; "
                "run without --harvest, and the summary says which to harvest"
            )


def _groupings(columns: Iterable[str]) -> list[str]:
    return [column for column in columns if column in _GROUPINGS or column not in SCHEMA["trees"].fields]


def _columns_meant(name: str, columns: Iterable[str]) -> list[str]:
    """The columns of the trees that `--by` may mean, in whatever letter case, or as a tree map's was renamed."""
    columns, keys = _groupings(columns), {column_key(name), column_key(f"map_{name}")}
    return [name] if name in columns else [column for column in columns if column_key(column) in keys]


def _column_named(name: str, columns: Collection[str]) -> str:
    if len(found := _columns_meant(name, columns)) != 1:
        raise InputError(
            f"--by {name}: the trees can be grouped only by {', '.join(_groupings(columns))}; "
            "add such a column to the tree map, and give that to `uavpipe run --trees`"
        )
    return found[0]


def _still_fitting(path: Path, layers: Layers, by: str | None) -> pd.DataFrame | Calibration | None:
    """An earlier calibration of these very counts, or its harvest if the trees are now grouped otherwise."""
    try:
        saved = read_calibration(path)
    except InputError:
        return None
    if saved.counts_sha256 != fingerprint(layers):
        return None
    if by in (None, saved.by):
        return saved if saved.by is None or saved.by in layers.trees else None
    harvest = pd.DataFrame([row.model_dump() for row in saved.harvest]).assign(place=path.name)
    harvest.attrs["source"] = saved.source
    return harvest


def apart_by_setup(layers: Layers, given: FieldData, settings: YieldSettings) -> tuple[YieldSettings, list[str]]:
    """Settings under which a farm's counts share no calibration if they were not made alike, and a note on that."""
    trees, saved = layers.trees, given.harvest if isinstance(given.harvest, Calibration) else None
    by = saved.by if saved else settings.by
    columns = _columns_meant(by, trees.columns) if by else []
    groups = trees[trees.setup.notna()].groupby(["method", *columns[:1]], dropna=False).setup
    if not (mixed := [own for own in groups.unique() if len(own) > 1]):
        return settings, []
    unlike = f"counts were not all made alike ({'; '.join(sorted(mixed[0]))})"
    if settings.force_reuse:
        return settings, [f"The {unlike}. One calibration is forced onto them, so the totals may be far off."]
    if given.harvest is not None and (saved or by):
        raise InputError(
            f"the farm's {unlike}, so they cannot share a calibration; give a harvest table without --by, "
            "run the flights with the same model, or give --force-reuse to calibrate them together all the same"
        )
    note = f"The {unlike}, so each `{SETUP}` is calibrated by its own trees. --force-reuse calibrates them together."
    return settings.model_copy(update={"by": by or SETUP}), [note]


def work_out_yields(
    layers: Layers, given: FieldData, conditions: Conditions, settings: YieldSettings, earlier: Path | None = None
) -> Yields:
    """Without outlines, the layers' own blocks stay. Without a harvest, so does an `earlier` calibration that fits."""
    if given.outlines is not None:
        check_blocks(given.outlines, layers.trees.geometry)
    # Names typed into the trees' `block` ask for other blocks than the stored ones.
    is_renamed = set(layers.trees.get("block", pd.Series()).dropna()) - set(layers.blocks.get("block", []))
    layers = lay_out_blocks(layers, layers.blocks if given.outlines is None and not is_renamed else given.outlines)
    columns = layers.trees.columns.drop(layers.trees.geometry.name)
    by = _column_named(settings.by, columns) if settings.by and len(layers.trees) else None
    if given.harvest is None and earlier:
        given = replace(given, harvest=_still_fitting(earlier, layers, by))
    calibration, notes = None, list[str]()
    if isinstance(given.harvest, Calibration):
        calibration, notes = given.harvest, _on_reuse(given.harvest, layers, conditions, settings.force_reuse)
    elif given.harvest is not None:
        harvest = with_ids_of(given.harvest, layers.trees.get("tree_id", []))
        calibration = fit_calibration(layers, harvest, conditions, by)
    by = calibration.by if calibration else by
    done = estimate_farm(layers, places_m(layers.trees.geometry), calibration, by)
    picked = (
        [row.tree_id for row in calibration.harvest] if calibration and done.summary and not done.summary.reused else []
    )
    layers, density = map_crop(suggest_harvest(done.layers, by, picked, done.stands_for))
    return Yields(layers, density, calibration, done.summary, notes + done.notes, done.estimation)


def _on_reuse(calibration: Calibration, layers: Layers, conditions: Conditions, force: bool) -> list[str]:
    if not (unlike := "; ".join(differences(calibration, layers, conditions))):
        return []
    if not force:
        raise InputError(
            f"the calibration from {calibration.source} does not hold here: {unlike}. "
            "Harvest a few trees of this flight, or give --force-reuse to use it all the same"
        )
    return [f"The calibration was forced onto unlike counts, so the totals may be far off: {unlike}."]

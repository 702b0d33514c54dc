"""A result's ledger of ids, as `tree_ids.json` holds it. Every later release must open what this one writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pydantic import BaseModel, Field

from uavpipe.errors import InputError
from uavpipe.publish import schema
from uavpipe.publish.record import GEOPACKAGE, LEDGER
from uavpipe.storage import replacing
from uavpipe.survey.features import LONLAT, copied_geopackage, reporting_damage
from uavpipe.survey.ledger import CAMERA_COLUMNS, Ledger, entered, fingerprint
from uavpipe.survey.pairing import Flown

FORMAT_VERSION = 1
DEGREE_DECIMALS = 7  # About a centimetre.


class _Versioned(BaseModel):
    format_version: int = Field(ge=1)


class _Stored(_Versioned):
    origin: str
    result: str
    trees: dict[str, str | None]  # WKT, by id
    cameras: dict[str, tuple[str | None, int, str]]  # pose_source, rtk and WKT, by the photo's digest


def read_ledger(folder: Path, *, strict: bool = True) -> Ledger:
    """A result's ledger, with the ids that its trees have now: a user may have typed them, or it may have no ledger.

    Unless `strict`, a GeoPackage that is missing or is no result is passed over. A damaged ledger never is.
    """
    ledger = _read_stored(folder / LEDGER) if (folder / LEDGER).exists() else Ledger()
    try:
        trees, flown = _read_places(folder / GEOPACKAGE)
    except InputError:
        if strict:
            raise
        return ledger
    if not trees.tree_id.hasnans and fingerprint(trees) == ledger.result:
        return ledger
    # A GIS leaves a drawn crown without an id, and gives all parts of a split one the same.
    trees = trees.iloc[np.argsort(-np.nan_to_num(shapely.area(trees.geometry.to_numpy())), kind="stable")]
    trees = trees.assign(tree_id=trees.tree_id.fillna("").str.strip())
    return entered(ledger, trees[trees.tree_id != ""].drop_duplicates("tree_id").sort_index(), flown)


def issued_ids(folder: Path) -> set[str]:
    """All those in a result's `tree_ids.json`, if it has one."""
    return set(_read_stored(folder / LEDGER).trees.tree_id) if (folder / LEDGER).exists() else set()


def write_ledger(folder: Path, ledger: Ledger) -> None:
    """`folder` holds the drafts of the result that has these ids, so that both are published together."""
    cameras = ledger.cameras
    poses = zip(cameras.pose_source.where(cameras.pose_source.notna(), None), cameras.rtk, _wkt(cameras), strict=True)
    stored = _Stored(
        format_version=FORMAT_VERSION,
        origin=ledger.origin,
        result=ledger.result,
        trees=dict(zip(ledger.trees.tree_id, _wkt(ledger.trees), strict=True)),
        cameras=dict(zip(cameras.digest, poses, strict=True)),
    )
    with replacing(folder / LEDGER) as draft:
        text = json.dumps(stored.model_dump(), indent=1, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _wkt(table: gpd.GeoDataFrame) -> list[Any]:
    """None for a missing shape."""
    return list(shapely.to_wkt(table.geometry.to_numpy(), DEGREE_DECIMALS))


def _read_stored(path: Path) -> Ledger:
    try:
        content = json.loads(path.read_bytes())
        if _Versioned.model_validate(content).format_version <= FORMAT_VERSION:
            stored = _Stored.model_validate(content)
            cameras = [(digest, *pose) for digest, pose in stored.cameras.items()]
            tables = _located(list(stored.trees.items()), ["tree_id"]), _located(cameras, CAMERA_COLUMNS)
            return Ledger(*tables, stored.origin, stored.result)
    except (ValueError, RecursionError, shapely.errors.GEOSException):
        raise InputError(
            f"{path}: damaged, so the ids that were issued are not known; restore it from a copy, or delete it, "
            "and then the numbers of trees that are gone may be issued again"
        ) from None
    raise InputError(f"{path}: a later release of uavpipe wrote it; upgrade uavpipe")


def _located(rows: Sequence[tuple[object, ...]], columns: list[str]) -> gpd.GeoDataFrame:
    table = pd.DataFrame(rows, columns=[*columns, "wkt"], dtype=object)
    return gpd.GeoDataFrame(table[columns], geometry=shapely.from_wkt(table.wkt.to_numpy()), crs=LONLAT)


def _read_places(path: Path) -> tuple[gpd.GeoDataFrame, Flown]:
    """Not `read_layers`: that reads millions of fruit, and refuses the ids that editing leaves."""
    with reporting_damage(path), copied_geopackage(path) as (copy, stored):
        frames = [
            pyogrio.read_dataframe(copy, layer=name, use_arrow=False) for name in ("trees", "photos") if name in stored
        ]
    if "trees" not in stored or not {"tree_id", "geometry"} <= set(frames[0]) or not frames[0].crs:
        raise InputError(f"{path}: not a result of uavpipe; give the folder that `uavpipe run` wrote")
    return frames[0].astype({"tree_id": schema.TEXT}), Flown(*frames[1:])

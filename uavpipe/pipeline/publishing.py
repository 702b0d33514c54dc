"""The end of `run`, `calibrate` and `merge`: every file of the result folder, and the closing summary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uavpipe.count.calibration.summary import Interval, Summary
from uavpipe.count.layers import Layers
from uavpipe.pipeline.yields import Yields
from uavpipe.publish.exports import write_exports
from uavpipe.publish.ledger_file import write_ledger
from uavpipe.publish.mosaic import Mosaic, write_mosaic
from uavpipe.publish.portraits import Portrait, read_portraits, write_portraits
from uavpipe.publish.raster import write_density, write_density_style
from uavpipe.publish.record import GEOPACKAGE, REPORT
from uavpipe.publish.report import write_report
from uavpipe.publish.result import is_edited, write_result
from uavpipe.publish.sample import TABLE
from uavpipe.publish.tables import block_table, tree_table, write_csv
from uavpipe.settings import YieldSettings
from uavpipe.survey.ledger import Ledger
from uavpipe.wording import counted

CALIBRATION, TO_HARVEST = "calibration.json", "to_harvest.csv"
MOSAIC, PORTRAITS, RASTER, BLOCKS_CSV = "mosaic.tif", "tree_photos.zip", "yield.tif", "blocks.csv"
TONNES_FROM_KG = 1000


@dataclass(frozen=True, eq=False)
class Pictures:
    mosaic: Mosaic | None  # None where there is no map, or no photo looks down
    portraits: dict[str, Portrait]  # by tree id


@dataclass(frozen=True)
class Told:
    """Parts of the closing summary."""

    totals: str
    notes: list[str]
    files: str
    geopackage: Path


def publish(
    out: Path,
    yields: Yields,
    record: dict[str, Any],
    settings: YieldSettings,
    pictures: Pictures | None,
    *,
    ledger: Ledger | None = None,
    by_folder: bool = False,
) -> Told:
    """Without `pictures`, the counts are those already in `out`, and its pictures and large layers stay."""
    layers, calibration = yields.layers, yields.calibration
    summary = yields.summary and yields.summary.model_dump(mode="json")
    estimation = yields.estimation and yields.estimation.model_dump(mode="json")
    record = record | {"calibration": summary, "estimation": estimation, "calibration_notes": yields.notes}
    suggested = _suggested(layers)
    # A list that has been filled in is the user's harvest table, and stays where they know it to be.
    keep = [CALIBRATION, *[TO_HARVEST] * is_edited(out, TO_HARVEST), *[MOSAIC, PORTRAITS] * (pictures is None)]

    def add_files(drafts: Path) -> None:
        write_csv(drafts / BLOCKS_CSV, block_table(layers.blocks))
        write_density(drafts / RASTER, yields.density)
        write_density_style((drafts / RASTER).with_suffix(".qml"), yields.density)
        write_exports(drafts, layers, settings.formats)
        if ledger is not None:
            write_ledger(drafts, ledger)
        if calibration:
            (drafts / CALIBRATION).write_text(calibration.model_dump_json(indent=1) + "\n", encoding="utf-8")
        if len(suggested) and TO_HARVEST not in keep:
            write_csv(drafts / TO_HARVEST, suggested)
        if pictures:
            write_portraits(drafts / PORTRAITS, pictures.portraits)
        if pictures and pictures.mosaic:
            write_mosaic(drafts / MOSAIC, pictures.mosaic)
        holder = drafts if pictures else out
        write_report(
            drafts / REPORT,
            layers,
            record,
            portraits=read_portraits(holder / PORTRAITS),
            backdrop=holder / MOSAIC if (holder / MOSAIC).is_file() else None,
            language=settings.language,
        )

    source = None if pictures else out / GEOPACKAGE
    published = write_result(out, layers, record, add_files=add_files, keep=keep, source=source)
    merging = f'uavpipe merge INVENTORY "{out}" --harvest {TABLE} --out FARM'
    if_planned = merging if by_folder else f'uavpipe calibrate "{out}" {TABLE}' if yields.estimation else None
    notes = yields.notes + ([] if calibration else _next_step(out, suggested, if_planned)) + list(published.notes)
    files = f"Open {out / REPORT} in a browser, or {published.geopackage} in QGIS."
    return Told(_totals(yields.summary) if yields.summary else "", notes, files, published.geopackage)


def _suggested(layers: Layers) -> pd.DataFrame:
    """The trees to harvest, with empty columns for what they bear. Their counts would sway whoever counts them."""
    trees = layers.trees[layers.trees.harvest_rank.notna()] if "harvest_rank" in layers.trees else layers.trees[:0]
    table = tree_table(trees).sort_values("harvest_rank")
    return table.reindex(columns=["tree_id", "fruit", "kg", "block", "lon", "lat"])


def _next_step(out: Path, suggested: pd.DataFrame, if_planned: str | None) -> list[str]:
    """`if_planned` is the command that comes next, where the counted trees may be those that `plan` drew."""
    if (out / CALIBRATION).exists():
        return [
            f"{CALIBRATION} was not used, since it was made on other counts or columns. "
            "Give --harvest this season's table, or that file."
        ]
    if suggested.empty:
        return []
    first = ", ".join(suggested.tree_id[:3])
    step = (
        f"harvest the {counted(len(suggested), 'tree')} in {TO_HARVEST} ({first} first), fill it in, and run: "
        f'uavpipe calibrate "{out}" "{out / TO_HARVEST}"'
    )
    if not if_planned:
        return [f"A count is not a yield. For kilograms, {step}"]
    return [
        f"A count is not a yield. For kilograms, harvest the trees marked in the plan's {TABLE}, fill it in, and run: "
        + if_planned,
        f"If the trees are not from `uavpipe plan`, {step}",
    ]


def _totals(summary: Summary) -> str:
    amounts = []
    if fruit := summary.fruit_total:
        amounts.append(_with_interval(fruit, 1, 0, "fruit"))
    if kg := summary.yield_kg:
        amounts.append(
            _with_interval(kg, 1000, 2, "t") if kg.value >= TONNES_FROM_KG else _with_interval(kg, 1, 1, "kg")
        )
    return f"In all, on {counted(summary.trees, 'tree')}: {' and '.join(amounts)}." if amounts else ""


def _with_interval(amount: Interval, per: float, decimals: int, unit: str) -> str:
    value, low, high = (f"{each / per:,.{decimals}f}" for each in (amount.value, amount.low, amount.high))
    return f"{value} {unit}" + ("" if low == high else f" (90%: {low} to {high})")

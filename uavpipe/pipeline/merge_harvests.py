"""The harvests that results were calibrated with, under the farm's ids, so that nobody has to give them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uavpipe.count.calibration import Calibration, read_calibration
from uavpipe.count.calibration.trees import fingerprint
from uavpipe.count.farm.flights import Flight
from uavpipe.count.farm.joining import Farm
from uavpipe.count.harvest import with_ids_of
from uavpipe.pipeline.merge_inputs import Input
from uavpipe.pipeline.publishing import CALIBRATION
from uavpipe.publish.record import read_record

COLUMNS = ["tree_id", "fruit", "kg", "place"]
SOURCES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Harvests:
    table: pd.DataFrame | None  # as from `read_harvest`
    by: str | None  # if all were calibrated by one column
    carried: list[list[Any]]  # id, fruit and kilograms of the rows from the inputs, for the record
    taken: int  # trees whose harvest is that of an input, since no table has them
    unused: list[str]  # the results whose calibration was from elsewhere, and has no harvest of their trees


def gather_harvests(inputs: Sequence[Input], farm: Farm, given: pd.DataFrame | None, out: Path) -> Harvests:
    """Each tree once: from the table that is given or else that `out` was calibrated with, and then from the inputs."""
    saved, rows, unused = [], [], []
    offers, earlier = (
        farm.offers.groupby("result").indices,
        {each.name for each in farm.flights if each.role == "earlier"},
    )
    for number, each in enumerate(inputs):
        if not each.record.get("calibration"):
            continue
        calibration = read_calibration(each.folder / CALIBRATION) if (each.folder / CALIBRATION).exists() else None
        if not calibration or calibration.counts_sha256 != fingerprint(each.result.layers):
            unused.append(each.result.name)
            continue
        own = farm.offers.iloc[offers[number]]
        ids = own[own.tree_id.notna() & ~own.flight.isin(earlier)].set_index("own_id").tree_id
        rows += [[ids[row.tree_id], row.fruit, row.kg] for row in calibration.harvest if row.tree_id in ids]
        saved.append(calibration)
    tables, sources = [_table(rows)], [calibration.source for calibration in saved]
    if given is not None:
        tables.insert(0, with_ids_of(given, farm.layers.trees.tree_id))
        sources.insert(0, given.attrs["source"])
    elif calibration := _of_this_crop(out, farm):
        # What it had from the inputs is theirs to change.
        carried = read_record(out).get("harvests_carried", [])
        own_rows = [[row.tree_id, row.fruit, row.kg] for row in calibration.harvest]
        tables.insert(0, _table([row for row in own_rows if row not in carried]))
        sources, saved = [calibration.source] if len(tables[0]) else sources, [calibration]
    table = pd.concat(tables, ignore_index=True).drop_duplicates("tree_id", ignore_index=True)
    taken = len(table) - sum(len(each) for each in tables[:-1])
    names = list(dict.fromkeys(sources))
    table.attrs["source"] = ", ".join(names[:SOURCES_SHOWN]) + ", ..." * (len(names) > SOURCES_SHOWN)
    columns = {calibration.by for calibration in saved}
    return Harvests(table if len(table) else None, columns.pop() if len(columns) == 1 else None, rows, taken, unused)


def _table(rows: list[list[Any]]) -> pd.DataFrame:
    table = pd.DataFrame([[*row, f"tree {row[0]}"] for row in rows], columns=COLUMNS)
    return table.astype({"tree_id": "string", "fruit": float, "kg": float})


def _of_this_crop(out: Path, farm: Farm) -> Calibration | None:
    """The calibration of an earlier merge into `out`, if it was made there, on counts of one of the same days."""
    record = read_record(out)
    if (record.get("calibration") or {}).get("reused", True) or not (out / CALIBRATION).exists():
        return None
    then, now = (
        {flight.day or flight.first_photo for flight in flights if flight.role == "counts"}
        for flights in (map(Flight.model_validate, record.get("flights", [])), farm.flights)
    )
    return read_calibration(out / CALIBRATION) if then & now else None

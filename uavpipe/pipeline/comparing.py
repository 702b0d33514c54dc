"""`uavpipe compare`: the same trees on two dates."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from uavpipe.count.calibration.reuse import conditions_of
from uavpipe.count.change.comparability import unlike
from uavpipe.count.change.matching import Match, Status, match_trees
from uavpipe.count.change.table import change_table
from uavpipe.errors import InputError
from uavpipe.pipeline.map_notes import NOTABLE_OFFSET_M
from uavpipe.pipeline.outcome import Outcome
from uavpipe.publish.comparison import CHANGE_CSV, CHANGE_GEOPACKAGE, write_comparison
from uavpipe.publish.ledger_file import read_ledger
from uavpipe.publish.reading import read_layers
from uavpipe.publish.record import GEOPACKAGE, read_record
from uavpipe.publish.result import result_folder
from uavpipe.settings import settle
from uavpipe.settings.compare import CompareSettings
from uavpipe.storage import claiming
from uavpipe.survey.numbering import is_generated
from uavpipe.wording import counted

COMMAND = "compare"


@dataclass(frozen=True, kw_only=True)
class Comparison(Outcome):
    trees: gpd.GeoDataFrame
    differences: list[str]  # why the counts are not comparable; none if nothing known differs
    out: Path
    geopackage: Path


def compare(
    result_a: str | Path, result_b: str | Path, *, config: str | Path | None = None, **options: Any
) -> Comparison:
    """Write each tree's change from one result to a later one. Options are those of CompareSettings."""
    settings, folders = settle(CompareSettings, config, options), [result_folder(Path(p)) for p in (result_a, result_b)]
    sources = [str(folder.resolve()) for folder in folders]
    out = settings.out or _default_out(sources)
    if (out / GEOPACKAGE).exists() or read_record(out).get("command", COMMAND) != COMMAND:
        raise InputError(f"--out {out}: that folder holds another command's result; choose a new one")
    (a, b), records = (read_layers(folder / GEOPACKAGE) for folder in folders), [read_record(f) for f in folders]
    origins = {read_ledger(folder).origin for folder in folders}
    match = match_trees(a, b, related=len(origins) == 1 and "" not in origins)
    _check_match(match, *folders)
    table = change_table(a.trees, b.trees, match)
    differences = unlike(a, b, (conditions_of(records[0], a), conditions_of(records[1], b)), table)
    notes = _on_comparability(table, differences) + _on_trees(table, match) + _on_dates(records)
    with claiming(out):
        record = {"command": COMMAND, "results": sources, "differences": differences, "notes": notes}
        notes = notes + list(write_comparison(out, table, record))
    return Comparison(
        headline=_headline(table),
        skipped=[],
        notes=notes,
        files=f"Open {out / CHANGE_GEOPACKAGE} in QGIS, or {out / CHANGE_CSV} in a spreadsheet.",
        trees=table,
        differences=differences,
        out=out,
        geopackage=out / CHANGE_GEOPACKAGE,
    )


def _default_out(sources: list[str]) -> Path:
    """Beside B, but inside neither result, and never the comparison of two others of the same names."""
    a, b = map(Path, sources)
    parent, name = a.parent if b.is_relative_to(a) else b.parent, f"{COMMAND}-{a.name}-{b.name}"
    folders = (parent / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(out for out in folders if not out.exists() or read_record(out).get("results") == sources)


def _check_match(match: Match, a: Path, b: Path) -> None:
    paired = int(((match.a >= 0) & (match.b >= 0)).sum())
    if match.in_doubt > paired:
        raise InputError(
            f"{b}: cannot tell which tree is which, as its fit to {a} is ambiguous; run its flight again with "
            f'--earlier "{a}" and an --anchor, or run both flights with one tree map'
        )
    if not paired:
        raise InputError(
            f"{b}: none of its trees is one of {a}, by place or by id; give two results of the same orchard"
        )


def _headline(table: pd.DataFrame) -> str:
    both = int(table.fruit_count_change.count())
    if not both:
        return f"No tree was counted both times; {counted(int(table.status.eq(Status.BOTH).sum()), 'tree')} in both."
    lines = [f"Fruit seen on {counted(both, 'tree')} counted both times: {_change(table, 'fruit_count', 0)}."]
    for name, words, decimals in (("fruit_total", "Fruit in all", 0), ("yield_kg", "Kilograms", 1)):
        if trees := int(table[f"{name}_change"].count()):
            lines.append(
                f"{words}{'' if trees == both else f' on {trees:,} of them'}: {_change(table, name, decimals)}."
            )
    return " ".join(lines)


def _change(table: pd.DataFrame, name: str, decimals: int, how: str = "sum") -> str:
    """Over the trees that have the measure on both dates."""
    then, now = table.loc[table[f"{name}_change"].notna(), [f"{name}_a", f"{name}_b"]].astype(float).agg(how)
    return f"{then:,.{decimals}f} to {now:,.{decimals}f}" + (f" ({now / then - 1:+.1%})" if then else "")


def _on_comparability(table: pd.DataFrame, differences: list[str]) -> list[str]:
    notes, alike = [], table[table.like_for_like.isin([1])]
    if differences:
        is_calibrated = table.fruit_total_change.count() or table.yield_kg_change.count()
        remedy = "go by the calibrated figures" if is_calibrated else "calibrate each with a harvest of its own"
        notes.append(f"The counts are not comparable: {'; '.join(differences)}. Fly and run both alike, or {remedy}.")
    if len(alike) and (others := int(table.like_for_like.eq(0).sum())):
        notes.append(
            f"Without {counted(others, 'tree')} seen in part, or not in the same way: "
            f"{_change(alike, 'fruit_count', 0)}."
        )
    return notes


def _on_trees(table: pd.DataFrame, match: Match) -> list[str]:
    statuses = table.status.value_counts()
    notes = [f"Trees: {', '.join(f'{statuses[status]:,} {status}' for status in Status if status in statuses)}."]
    means = (
        ("crown_area_m2", "crown area in m2", 2),
        ("height_m", "height in m", 2),
        ("mean_diameter_mm", "fruit in mm", 1),
    )
    if sizes := [
        f"{words} {_change(table, name, n, 'mean')}" for name, words, n in means if table[f"{name}_change"].count()
    ]:
        notes.append(f"On average: {', '.join(sizes)}.")
    if match.offset_m >= NOTABLE_OFFSET_M:
        notes.append(f"The two results lie {match.offset_m:.1f} m apart, which was allowed for.")
    renamed = table[table.tree_id_a.ne(table.tree_id_b).fillna(False)]
    if len(renamed):
        remedy = "; --earlier keeps ids from one run to the next" if is_generated(renamed.tree_id_b).any() else ""
        notes.append(f"The ids of {counted(len(renamed), 'tree')} differ, so they were matched by position{remedy}.")
    return notes


def _on_dates(records: list[dict[str, Any]]) -> list[str]:
    first, second = (str((record.get("taken") or [""])[0])[:10] for record in records)
    return [f"B was flown before A ({second} and {first}), so changes run backwards in time."] * ("" < second < first)

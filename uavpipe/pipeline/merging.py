"""`uavpipe merge`: one farm from many results."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uavpipe.count.calibration import Calibration
from uavpipe.count.calibration.reuse import conditions_of
from uavpipe.count.calibration.summary import Summary
from uavpipe.count.farm.flights import Flight, in_season
from uavpipe.count.farm.joining import Farm, join_results
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.pipeline import merge_notes
from uavpipe.pipeline.merge_harvests import gather_harvests
from uavpipe.pipeline.merge_inputs import MERGE, Input, input_folders, read_earlier, read_results, retired_ids
from uavpipe.pipeline.merge_pictures import join_pictures
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.publishing import CALIBRATION, publish
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.yields import FieldData, Yields, apart_by_setup, read_field_data, work_out_yields
from uavpipe.publish.ledger_file import read_ledger
from uavpipe.settings import settle
from uavpipe.settings.merge import MergeSettings
from uavpipe.storage import claiming
from uavpipe.survey.ledger import entered, reserved
from uavpipe.survey.pairing import Flown
from uavpipe.wording import counted


@dataclass(frozen=True, kw_only=True)
class Merged(Outcome):
    layers: Layers
    totals: Summary | None  # once calibrated
    flights: list[Flight]
    out: Path
    geopackage: Path


def merge(results: Iterable[str | Path] | str | Path, *, config: str | Path | None = None, **options: Any) -> Merged:
    """Join result folders into one, in which each tree is once. Options are those of MergeSettings."""
    settings = settle(MergeSettings, config, options)
    out, paths = settings.out, [results] if isinstance(results, str | Path) else results
    record = Record(MERGE, out, settings, None)
    with record.timing("reading"):
        given = read_field_data(settings, settings.harvest)
        inputs, repeats = read_results(input_folders([Path(path) for path in paths], out))
    flights = iter(
        in_season(
            [f for each in inputs for f in each.result.flights], settings.since, settings.picked, settings.season_days
        )
    )
    dated = [replace(each.result, flights=[next(flights) for _ in each.result.flights]) for each in inputs]
    with claiming(out):
        with record.timing("joining"):
            ledger = read_ledger(out, strict=False)
            farm = join_results(dated, ledger, read_earlier(out))
            ledger = entered(ledger, farm.layers.trees, Flown(farm.layers.photos))
            ledger = reserved(ledger, retired_ids(inputs) | set(farm.gone))
        with record.timing("picturing"):
            pictures = join_pictures(inputs, farm)
        notes = [f"Left out, as the same result was given already: {merge_notes.some(repeats)}."] * bool(repeats)
        notes += merge_notes.on_farm(farm)
        with record.timing("estimating"):
            yields, about, more = _yields(inputs, farm, given, settings)
        notes += more
        told = publish(out, yields, record.ended(about, notes), settings, pictures, ledger=ledger)
    return Merged(
        headline=f"{merge_notes.headline(farm)} {told.totals}".strip(),
        skipped=[],
        notes=notes + told.notes,
        files=told.files,
        layers=yields.layers,
        totals=yields.summary,
        flights=farm.flights,
        out=out,
        geopackage=told.geopackage,
    )


def _yields(
    inputs: Sequence[Input], farm: Farm, given: FieldData, settings: MergeSettings
) -> tuple[Yields, dict[str, Any], list[str]]:
    """With the farm's part of the record, and notes. Harvests that the user did not give now never stop a merge."""
    about, notes = _about(inputs, farm), list[str]()
    conditions, earlier = conditions_of(about, farm.layers), settings.out / CALIBRATION

    def worked_out(data: FieldData, by: str | None) -> Yields:
        used, apart = apart_by_setup(farm.layers, data, settings.model_copy(update={"by": by}))
        yields = work_out_yields(farm.layers, data, conditions, used, earlier)
        notes.extend(apart)
        return yields

    if isinstance(given.harvest, Calibration):
        return worked_out(given, settings.by), about, notes
    harvests = gather_harvests(inputs, farm, given.harvest, settings.out)
    about["harvests_carried"] = harvests.carried
    if harvests.unused:
        notes.append(
            f"The calibration of {merge_notes.some(harvests.unused)} was not made from a harvest of its own counts, "
            f"and is not used. To use it on the farm, give its {CALIBRATION} to --harvest."
        )
    try:
        yields = worked_out(replace(given, harvest=harvests.table), settings.by or harvests.by)
        if harvests.taken:
            notes.append(f"Calibrated anew, with the results' own harvests of {counted(harvests.taken, 'tree')}.")
    except InputError as error:
        if given.harvest is not None and (renamed := " ".join(merge_notes.on_ids(farm))):
            raise InputError(f"{str(error).rstrip('.')}. {renamed}") from error  # which may be why its ids are unknown
        if given.harvest is not None or harvests.table is None:
            raise
        yields = worked_out(given, settings.by)
        notes.append(f"The harvests given before do not calibrate the farm: {error}")
    return yields, about, notes


def _about(inputs: Sequence[Input], farm: Farm) -> dict[str, Any]:
    """What a flight's record has, for all of them together, and the flights one by one."""
    counting = [flight for flight in farm.flights if flight.role == "counts" and flight.trees]
    models = {flight.conditions.model_sha256 or "": flight.conditions.model or "--detections" for flight in counting}
    digest = "".join(sorted(models))
    model = {
        "source": " + ".join(sorted(models.values())),
        "sha256": digest if len(models) == 1 else hashlib.sha256(digest.encode()).hexdigest(),
    }
    thresholds = {flight.conditions.threshold for flight in counting}
    times = sorted(time.isoformat() for flight in counting or farm.flights for time in flight.taken or ())
    checked = [flight.model_checked for flight in counting if flight.model_checked is not None]
    is_reviewed = any(flight.flaws is not None for flight in farm.flights)
    return {
        "model": model if digest else None,
        "model_checked": all(checked) if checked else None,
        "detection": {"threshold": thresholds.pop() if len(thresholds) == 1 else None},
        "taken": [times[0], times[-1]] if times else None,
        "inputs": [{"path": str(each.folder), "sha256": each.sha256} for each in inputs],
        "flights": [flight.model_dump(mode="json") for flight in farm.flights],
        "excluded_by_results": farm.excluded_by_results,
        "has_outlines": bool(len(farm.layers.blocks)),
        "flaws": [flaw.model_dump(mode="json") for flaw in merge_notes.flaws_of(farm.flights)] if is_reviewed else None,
    }

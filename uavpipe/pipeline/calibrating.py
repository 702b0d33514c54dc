"""`uavpipe calibrate`: totals and kilograms for a finished result, without its photos."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uavpipe.count.calibration.reuse import conditions_of
from uavpipe.count.calibration.summary import Summary
from uavpipe.count.layers import Layers
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.publishing import publish
from uavpipe.pipeline.yields import apart_by_setup, read_field_data, work_out_yields
from uavpipe.publish.reading import read_layers
from uavpipe.publish.record import GEOPACKAGE, read_record
from uavpipe.publish.result import result_folder
from uavpipe.settings import YieldSettings, settle
from uavpipe.storage import claiming

INHERITED = ("formats", "language")  # from the result, unless given


@dataclass(frozen=True, kw_only=True)
class Calibrated(Outcome):
    layers: Layers
    totals: Summary | None
    out: Path
    geopackage: Path


def calibrate(
    result: str | Path, harvest: str | Path, *, config: str | Path | None = None, **options: Any
) -> Calibrated:
    """Add totals and kilograms to a result folder, from a harvest table or a saved calibration.

    Options are those of YieldSettings.
    """
    settings, out = settle(YieldSettings, config, options), result_folder(Path(result))
    given = read_field_data(settings, Path(harvest))
    with claiming(out):
        layers, record = read_layers(out / GEOPACKAGE), read_record(out)
        earlier = record.get("settings", {})
        inherited = {name: earlier.get(name) for name in INHERITED}
        settings = settle(YieldSettings, None, inherited | settings.model_dump(exclude_unset=True))
        settings, notes = apart_by_setup(layers, given, settings)
        yields = work_out_yields(layers, given, conditions_of(record, layers), settings)
        used = settings.model_dump(mode="json", exclude_unset=True) | {"by": settings.by, "harvest": str(harvest)}
        told = publish(out, yields, record | {"settings": earlier | used}, settings, pictures=None)
    return Calibrated(
        headline=told.totals,
        skipped=[],
        notes=notes + told.notes,
        files=told.files,
        layers=yields.layers,
        totals=yields.summary,
        out=out,
        geopackage=told.geopackage,
    )

"""`uavpipe run`: from a flight to fruit counts for each tree."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyproj import CRS
from pyproj.exceptions import CRSError

from uavpipe.detect.models import open_model
from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.orthomosaic.files import mosaic_in
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.intake import default_out
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.trust import describe_model, is_evaluated
from uavpipe.pipeline.work import ClusterWork, ThreadWork
from uavpipe.publish.record import read_record
from uavpipe.settings import RunSettings, settle
from uavpipe.storage import claiming
from uavpipe.wording import counted

if TYPE_CHECKING:
    from uavpipe.count.calibration.summary import Summary
    from uavpipe.count.layers import Layers


@dataclass(frozen=True, kw_only=True)
class Census(Outcome):
    layers: "Layers"
    totals: "Summary | None"  # once calibrated
    out: Path
    geopackage: Path


def run(flight: str | Path, *, config: str | Path | None = None, **options: Any) -> Census:
    """Count the fruit on each tree of a flight, and write the result folder. Options are those of RunSettings."""
    settings = settle(RunSettings, config, options)
    with Cluster(settings, geometry=True) as cluster:
        return count_flight(Path(flight), settings, cluster, last=True)


def count_flight(folder: Path, settings: RunSettings, cluster: Cluster, *, last: bool = False) -> Census:
    """`run`, on a cluster that may serve other flights too. After the `last`, it closes while the result is written."""
    out = settings.out or default_out(folder)
    if read_record(out).get("command") == "track":
        raise InputError(f"{out}: it holds the result of `uavpipe track`, which would be lost; choose another --out")
    model = None if settings.detections else open_model(settings)
    record = Record("run", folder, settings, model)
    _check_crs(settings.crs)
    cache = Cache(out / "cache")
    with ExitStack() as held:
        cluster.start_ahead(folder, cache, model)
        # Here, so that the workers start while these load.
        from uavpipe.count.calibration.reuse import conditions_of
        from uavpipe.pipeline.identities import inherit_ids, read_history
        from uavpipe.pipeline.known import read_inputs, with_extras
        from uavpipe.pipeline.mosaic_census import count_mosaic
        from uavpipe.pipeline.mosaic_intake import read_mosaic_inputs
        from uavpipe.pipeline.mosaic_mapping import MappedMosaic
        from uavpipe.pipeline.mosaic_pictures import picture_mosaic
        from uavpipe.pipeline.photo_census import count_photos
        from uavpipe.pipeline.pictures import take_pictures
        from uavpipe.pipeline.publishing import CALIBRATION, publish
        from uavpipe.pipeline.review import flaws_of_run
        from uavpipe.pipeline.tree_folders import folders_of
        from uavpipe.pipeline.yields import check_field_data, read_field_data, work_out_yields

        with record.timing("reading"):
            given = read_field_data(settings, settings.harvest)
            if mosaic := mosaic_in(list_footage(folder)):
                flown, known, notes = read_mosaic_inputs(mosaic, out, settings)
            else:
                flown, known, notes = read_inputs(folder, out, settings, cluster)
            check_field_data(given, flown.photos, known.inventory, settings.by)
        held.enter_context(claiming(out))
        history = read_history(out, flown.photos, settings)
        cluster.shared = [known.heights.path] if known.heights else []
        work = ClusterWork(cluster, cache)
        folders = [] if mosaic else folders_of(flown.photos, flown.skipped, known, settings.tree_folders, work)
        count = count_mosaic if mosaic else partial(count_photos, folders)
        found, mapped = count(flown, known, model, settings, work, record)
        skipped = flown.skipped + found.skipped
        # A photo that has ended a worker is not to be decoded in this process.
        threads = work if work.crashed else ThreadWork(cache, settings.workers)
        if last and not work.crashed:
            cluster.dismiss()
        mapped, ledger = inherit_ids(mapped, history, by_folder=bool(folders))
        layers = with_extras(mapped.layers, known.inventory)
        is_inventory = not found.boxes and not layers.trees.empty  # every photo is too high to show fruit
        notes += found.notes + mapped.notes + ([describe_model(model)] if model and found.boxes else [])
        with record.timing("picturing"):
            if isinstance(mapped, MappedMosaic):
                pictures, flaws = picture_mosaic(mapped, threads), mapped.flaws
            else:
                pictures, fruit_mm = take_pictures(mapped, threads), settings.fruit_mm
                flaws = flaws_of_run(
                    flown.photos, skipped, layers, work=threads, model=model, fruit_mm=fruit_mm, folders=folders
                )
        stored: dict[str, Any] = record.closed(flown, found, notes) | {
            "flaws": [flaw.model_dump(mode="json") for flaw in flaws],
            "fruit_seen": len(layers.fruit),
            "model_checked": model and is_evaluated(model),
            "outputs": read_record(out).get("outputs", {}),  # by these, `detect` knows its own files in this folder
        }
        layers = _dated(layers, stored["taken"])
        yields = work_out_yields(layers, given, conditions_of(stored, layers), settings, earlier=out / CALIBRATION)
        told = publish(out, yields, stored, settings, pictures, ledger=ledger, by_folder=bool(folders))
    used = len(flown.photos) - len(found.skipped)
    source = "the orthomosaic" if mosaic else counted(used, "video keyframe" if flown.videos else "photo")
    headline = (_inventory_headline if is_inventory else _headline)(layers, f"from {source}")
    sampling = f'For a yield, photograph a sample of the trees closely. To draw it, run: uavpipe plan --trees "{out}"'
    return Census(
        headline=f"{headline} {told.totals}".strip(),
        skipped=skipped,
        skips="a part of the orthomosaic" if mosaic else None,
        notes=notes + told.notes + [sampling] * is_inventory,
        files=told.files,
        layers=yields.layers,
        totals=yields.summary,
        out=out,
        geopackage=told.geopackage,
    )


def _dated(layers: "Layers", taken: list[str] | None) -> "Layers":
    """With the flight's first day on the trees that it shows."""
    if not taken or layers.trees.empty:
        return layers
    days = layers.trees.photos.gt(0).map({True: taken[0].partition("T")[0]}).astype("string")
    return replace(layers, trees=layers.trees.assign(date=days))


def _check_crs(name: str | None) -> None:
    try:
        crs = CRS(name or "EPSG:4326")
    except CRSError:
        raise InputError(f"--crs {name}: not a known CRS; give a code such as EPSG:4547") from None
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"--crs {name}: not a CRS for maps; give a projected or geographic one, such as EPSG:4547")


def _inventory_headline(layers: "Layers", source: str) -> str:
    areas_m2 = layers.trees.crown_area_m2.dropna()
    size = f" A typical crown covers {areas_m2.median():.1f} square metres." if len(areas_m2) else ""
    return f"An inventory of {counted(len(layers.trees), 'tree')}, {source}.{size}"


def _headline(layers: "Layers", source: str) -> str:
    treeless = int(layers.fruit.tree_id.isna().sum()) if len(layers.fruit) else 0
    if layers.trees.empty and treeless:
        return f"{treeless:,} fruit seen, each counted once, {source}. There is no map."
    if layers.trees.empty:
        return f"No trees mapped, and {len(layers.detections):,} sightings of fruit, {source}."
    counts = layers.trees["fruit_count"].dropna()
    if counts.empty:
        return f"No fruit counted: {counted(len(layers.trees), 'tree')} mapped {source}, none with a count."
    others = len(layers.trees) - len(counts)
    uncounted = f" No count for {counted(others, 'other tree')}." if others else ""
    uncounted += f" Another {treeless:,} fruit in video that is not on the map." if treeless else ""
    return f"{int(counts.sum()):,} fruit seen on {counted(len(counts), 'tree')}, {source}.{uncounted}"

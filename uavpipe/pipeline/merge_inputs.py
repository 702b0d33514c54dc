"""The result folders that `merge` is given, read and put in an order that does not depend on theirs."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from itertools import chain, count
from pathlib import Path
from typing import Any

from uavpipe.count.calibration.reuse import conditions_of
from uavpipe.count.columns import is_crop
from uavpipe.count.farm.flights import Flight
from uavpipe.count.farm.joining import Earlier
from uavpipe.count.farm.stacking import Result
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.publish.ledger_file import issued_ids
from uavpipe.publish.reading import read_layers
from uavpipe.publish.record import GEOPACKAGE, RECORD, read_record
from uavpipe.publish.result import result_folder
from uavpipe.survey.block_map import NO_BLOCK

MERGE = "merge"  # the `command` in a farm's record


@dataclass(frozen=True, eq=False)
class Input:
    folder: Path
    sha256: str  # of its GeoPackage
    record: dict[str, Any]
    result: Result


def input_folders(paths: Sequence[Path], out: Path) -> list[Path]:
    """Resolved. Raises InputError if one is no result, or if the farm would be written over a result."""
    if not paths:
        raise InputError("no result to merge; give the folders that `uavpipe run` wrote")
    folders = [result_folder(path).resolve() for path in paths]
    if out.resolve() in folders:
        raise InputError(
            f"--out {out}: that is one of the results, which are never changed; choose another folder, "
            "or leave it out of the results: a farm keeps its ids and harvests when it is merged anew"
        )
    if read_record(out).get("command", MERGE) != MERGE:
        raise InputError(f"--out {out}: it holds the result of a flight, which the farm would replace; choose another")
    return folders


def read_results(folders: Sequence[Path]) -> tuple[list[Input], list[str]]:
    """Farms first, then flights without counts, each kind from the earliest; and the names of repeats, left out."""
    distinct, repeats = dict[str, Path](), []
    for folder in sorted(folders):
        with (folder / GEOPACKAGE).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        repeats += [folder.name] * (digest in distinct)
        distinct.setdefault(digest, folder)
    names = Counter(folder.name for folder in distinct.values())
    inputs = [
        _read(folder, digest, folder.name if names[folder.name] == 1 else f"{folder.parent.name}-{folder.name}")
        for digest, folder in distinct.items()
    ]
    return _with_distinct_flights(sorted(inputs, key=_rank)), repeats


def read_earlier(out: Path) -> Earlier:
    """A farm that can no longer be read has no exclusions to give. It is kept, as an edited file."""
    record, excluded = read_record(out), set[str]()
    with suppress(InputError):
        if record:
            trees = read_layers(out / GEOPACKAGE, skip={each.name for each in fields(Layers)} - {"trees"}).trees
            excluded = set(trees.tree_id[~is_crop(trees)]) - set(record.get("excluded_by_results", []))
    return Earlier([Flight.model_validate(flight) for flight in record.get("flights", [])], excluded)


def retired_ids(inputs: Sequence[Input]) -> set[str]:
    """Those that a result once issued, to trees that it no longer has."""
    return set().union(*(issued_ids(each.folder) - set(each.result.layers.trees.tree_id) for each in inputs))


def _read(folder: Path, digest: str, name: str) -> Input:
    record = read_record(folder)
    is_farm, settings = record.get("command") == MERGE, record.get("settings") or {}
    has_outlines = bool(settings.get("blocks") or record.get("has_outlines"))
    layers = read_layers(folder / GEOPACKAGE, skip=["zones"] if has_outlines else ["zones", "blocks"])
    try:
        flights = list(map(Flight.model_validate, record["flights"])) if is_farm else [_flight(name, layers, record)]
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{folder / RECORD}: not as uavpipe wrote it; make that result again") from None
    layers = replace(layers, blocks=layers.blocks[layers.blocks.block != NO_BLOCK]) if has_outlines else layers
    # The record of an early release does not say, and its ids must speak for themselves.
    has_map = bool(settings["trees"]) if "trees" in settings else None
    return Input(folder, digest, record, Result(name, layers, flights, is_farm, has_map, has_outlines))


def _flight(name: str, layers: Layers, record: dict[str, Any]) -> Flight:
    return Flight(
        name=name,
        role="counts" if layers.trees.fruit_count.count() else "crowns",
        taken=record.get("taken"),
        first_photo=(record.get("first_photo") or {}).get("digest"),
        conditions=conditions_of(record, layers),
        mean_views=round(layers.fruit.views.mean(), 2) if layers.fruit.views.count() else None,
        model_checked=record.get("model_checked"),
        flaws=record.get("flaws"),
        photos=len(layers.photos),
    )


def _rank(each: Input) -> tuple[object, ...]:
    result = each.result
    day = min((flight.day for flight in result.flights if flight.day), default=date.min)
    return not result.is_farm, result.flights[0].role != "crowns", day, -len(result.layers.trees), result.name


def _with_distinct_flights(inputs: Sequence[Input]) -> list[Input]:
    """Only a flight that a farm has already, and that is given again, keeps the name that they share."""
    taken, in_farms, renamed = set[str](), dict[str, Flight](), []
    for each in inputs:
        result, names = each.result, {}
        for flight in result.flights:
            earlier = None if result.is_farm else in_farms.pop(flight.name, None)
            is_again = earlier and earlier.identity == flight.identity
            choices = chain([flight.name], (f"{flight.name}-{number}" for number in count(2)))
            names[flight.name] = flight.name if is_again else next(name for name in choices if name not in taken)
            taken.add(names[flight.name])
        if any(old != new for old, new in names.items()):
            tables = {name: getattr(result.layers, name) for name in ("trees", "photos", "footprints", "detections")}
            tables = {name: table.assign(flight=table.flight.map(names)) for name, table in tables.items()}
            flights = [flight.model_copy(update={"name": names[flight.name]}) for flight in result.flights]
            result = replace(result, layers=replace(result.layers, **tables), flights=flights)
        in_farms |= {flight.name: flight for flight in result.flights if result.is_farm}
        renamed.append(replace(each, result=result))
    return renamed

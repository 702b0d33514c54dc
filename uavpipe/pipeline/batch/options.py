"""A flight's settings: the batch's, under the config, maps and table that the flight carries."""

import os
import typing
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

from uavpipe.errors import InputError
from uavpipe.pipeline.batch.contents import Contents, Stamp, digest, read_contents
from uavpipe.pipeline.batch.inbox import Entry
from uavpipe.publish.record import read_record
from uavpipe.settings import RIVALS, RunSettings, flag, settle
from uavpipe.settings.batch import BatchSettings
from uavpipe.settings.config import MODEL_ENDINGS, read_config
from uavpipe.wording import listed

MACHINE = {"device", "workers", "scheduler"}  # they choose the cluster, and not the result
# A flight's config comes from a card or a pilot. These would let it run a command, or send data elsewhere.
NOT_A_FLIGHTS = {"out", *MACHINE, *BatchSettings.model_fields.keys() - RunSettings.model_fields.keys()}
# With kinds that are not read, so that their readers say so, where the file would else be passed over in silence.
_TABLES = ("csv", "tsv", "txt", "xlsx", "xlsm", "xls", "ods", "et", "numbers", "csv.txt", "csv.csv", "xlsx.xlsx")
_MAPS = ("gpkg", "shp", "zip", "geojson", "json", "kml", "kmz", "gpx", "dxf", *_TABLES)
_YAML = ("yaml", "yml", "yaml.txt", "yml.txt")  # Notepad adds .txt
PLAIN_NAMES = {
    "config": {f"{stem}.{ending}" for stem in ("uavpipe", "config") for ending in _YAML},
    "trees": {f"trees.{ending}" for ending in _MAPS},
    "blocks": {f"blocks.{ending}" for ending in _MAPS},
    "harvest": {f"harvest.{ending}" for ending in _TABLES},
}
_PATHS = [name for name, field in RunSettings.model_fields.items() if Path in typing.get_args(field.annotation)]


@dataclass(frozen=True)
class Order:
    """A flight as it would be counted now. It has either settings or the reason why it has none."""

    contents: Contents
    settings: RunSettings | None
    refusal: str | None
    signature: str  # of all that the result depends on. Copying the inbox with its times leaves it as it is
    exact: str  # changes too with permissions, with a file rewritten under its old time, and with the release
    touched_s: float

    @property
    def carried_harvest(self) -> Path | None:
        """The harvest table, if it is one that lies with the flight under a plain name."""
        table = self.settings.harvest if self.settings else None
        is_plain = table and table.name.lower().endswith(tuple(PLAIN_NAMES["harvest"]))
        return table if table and is_plain and table.parent == self.contents.root else None


def read_order(entry: Entry, batch: BatchSettings) -> Order:
    contents, settings, refusal = Contents(entry.source, [], [], 0.0), None, None
    chosen: dict[str, Any] = {}
    named: dict[str, Contents] = {}
    try:
        contents = read_contents(entry.source)
        settings = _settings(entry, contents, batch)
        chosen = settings.model_dump(mode="json", exclude_defaults=True, exclude={"out", *MACHINE})
        named = {name: read_contents(path) for name, path in _paths(settings).items() if _is_input(name, path, entry)}
    except InputError as error:
        settings, refusal = None, str(error)
    stamps: dict[str, list[Stamp]] = {name: each.files for name, each in named.items()} | {"": contents.read}
    chosen |= {name: Path(chosen[name]).name for name in named}
    signature = digest([chosen, refusal, {name: [stamp[:3] for stamp in each] for name, each in stamps.items()}])
    exact = digest([signature, stamps, metadata.version("uavpipe")])
    touched_s = max(each.touched_s for each in (contents, *named.values()))
    return Order(contents, settings, refusal, signature, exact, touched_s)


def check_defaults(batch: BatchSettings) -> None:
    """A slip in the batch's own flags is bad usage, and no fault of each flight."""
    for name, path in _paths(batch).items():
        if not os.path.lexists(path):
            raise InputError(f"{flag(name)} {path}: no such file or folder; check the path")


def _is_input(name: str, path: Path, entry: Entry) -> bool:
    """A result is named only for its ids. Of the flight's own, each count rewrites all but a filled-in table."""
    if name == "detections":
        return True
    is_table = name == "harvest" and path.suffix.lower() != ".json"
    return not read_record(path) and (is_table or os.path.realpath(path.parent) != os.path.realpath(entry.out))


def _paths(settings: RunSettings) -> dict[str, Path]:
    paths = {name: path for name in _PATHS if name != "out" and (path := getattr(settings, name))}
    return paths | ({"model": Path(settings.model)} if settings.model.lower().endswith(MODEL_ENDINGS) else {})


def _settings(entry: Entry, contents: Contents, batch: BatchSettings) -> RunSettings:
    config = _carried("config", entry, contents)
    own = read_config(config, RunSettings) if config else {}
    for name, value in own.items():
        if name in NOT_A_FLIGHTS:
            raise InputError(f"{config}: a flight cannot set {name}; remove that line, and give it to the batch")
        # Windows would connect to that machine, and log in.
        drive = PureWindowsPath(str(value)).drive
        if drive.startswith("\\\\") and drive != PureWindowsPath(entry.source).drive:
            raise InputError(f"{config}: {name} is on another machine; copy the file into the flight's folder")
    options = batch.model_dump(include=set(RunSettings.model_fields), exclude_unset=True) | {"out": entry.out}
    options = {name: value for name, value in options.items() if name not in own and RIVALS.get(name) not in own}
    for name in ("trees", "blocks", "harvest"):
        if name not in own and (path := _carried(name, entry, contents)):
            options[name] = path
    return settle(RunSettings, config, options)


def _carried(kind: str, entry: Entry, contents: Contents) -> Path | None:
    """A loose video's or mosaic's files lie beside it, with its name in front: north.trees.gpkg."""
    prefix = "" if contents.root == entry.source else f"{entry.source.stem.lower()}."
    wanted = {prefix + name for name in PLAIN_NAMES[kind]}
    names = [file.name for file in contents.files if file.name.lower() in wanted]
    if len(names) > 1:
        remedy = "keep one" if kind == "config" else f"keep one, or name it as `{kind}:` in uavpipe.yaml"
        raise InputError(f"{entry.source}: {listed(names)} could each be its {kind} file; {remedy}")
    return contents.root / names[0] if names else None

"""The ids of a run's trees: those that they had before, and new numbers for the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uavpipe.count.anchors import read_anchors
from uavpipe.count.exposure import aim
from uavpipe.count.vantages import Vantage
from uavpipe.errors import InputError
from uavpipe.flight.orthomosaic.image import Orthomosaic
from uavpipe.flight.photo import Photo
from uavpipe.pipeline.mapping import Mapped
from uavpipe.pipeline.mosaic_mapping import MappedMosaic
from uavpipe.publish.ledger_file import read_ledger
from uavpipe.publish.result import result_folder
from uavpipe.settings import RunSettings
from uavpipe.survey.fitting.shift import Indices
from uavpipe.survey.ledger import Issued, Ledger, entered, fingerprint, issue_ids, joined
from uavpipe.survey.orthomosaic.spots import spot_of, spots_in, tree_at
from uavpipe.survey.pairing import Flown
from uavpipe.wording import counted


@dataclass(frozen=True, eq=False)
class History:
    """The ids that a run may inherit."""

    ledger: Ledger
    anchors: Mapping[str, str]  # an id of the ledger, by the name of the photo that has its tree in the middle
    settings: RunSettings


def read_history(out: Path, photos: Sequence[Photo], settings: RunSettings) -> History:
    """From the result in `out`, and from --earlier, which overrules it."""
    ledger = read_ledger(out, strict=False)
    if settings.earlier:
        earlier = read_ledger(result_folder(settings.earlier))
        ledger = joined(earlier, ledger) if ledger.origin == earlier.origin else earlier
    if settings.trees or not settings.anchor:
        return History(ledger, {}, settings)
    if not ledger.placed_ids:
        raise InputError("--anchor names a tree of a tree map or an earlier result; give --trees or --earlier")
    names = spots_in(settings.anchor) if isinstance(photos[0], Orthomosaic) else {photo.name for photo in photos}
    return History(ledger, read_anchors(settings.anchor, names, ledger.placed_ids, "the earlier result"), settings)


def inherit_ids(mapped: Mapped, history: History, *, by_folder: bool = False) -> tuple[Mapped, Ledger]:
    """`mapped` with its lasting ids and a note on them, and the ledger to write once it is published.

    The ids of a tree map, and the names of folders of close-ups, stay as they are.
    """
    layers, settings = mapped.layers, history.settings
    if layers.trees.empty:
        return mapped, history.ledger
    if by_folder and not settings.trees:
        # Its circle is only where GPS put the photos, which may be over a neighbour.
        nowhere = layers.trees.set_geometry([None] * len(layers.trees), crs=layers.trees.crs)
        return mapped, replace(entered(history.ledger, nowhere, Flown()), result=fingerprint(layers.trees))
    issued = issue_ids(
        history.ledger,
        layers.trees,
        Flown(layers.photos, layers.footprints),
        keep=np.full(len(layers.trees), bool(settings.trees)),
        named=_named_rows(mapped, history.anchors),
        same_plot=bool(settings.earlier),
    )
    ids = pd.Series(issued.ids, layers.trees.tree_id.to_numpy(), "string")
    fruit = layers.fruit.assign(tree_id=ids.reindex(layers.fruit.get("tree_id", [])).array)
    layers = replace(layers, trees=layers.trees.assign(tree_id=ids.array), fruit=fruit)
    notes = _notes(issued, settings.earlier, mapped) if history.ledger.placed_ids else []
    return replace(mapped, layers=layers, notes=mapped.notes + notes), issued.ledger


def _middle_tree(vantage: Vantage) -> int:
    """The row of the tree in the middle of a photo, or -1."""
    return int(next(iter(vantage.trees[aim(vantage.view, vantage.solids, 0.0)]), -1))


def _named_rows(mapped: Mapped, anchors: Mapping[str, str]) -> dict[int, str]:
    rows = {vantage.photo.name: _middle_tree(vantage) for vantage in mapped.vantages if vantage.photo.name in anchors}
    if isinstance(mapped, MappedMosaic):
        rows = {spot: tree_at(mapped.ground, mapped.layers.trees, spot) for spot in anchors}
    named: dict[int, str] = {}
    for name, tree_id in anchors.items():
        if rows.get(name, -1) < 0:
            raise InputError(
                f"--anchor {name}={tree_id}: that photo has no pose, or no crown in its middle; choose another"
            )
        if named.setdefault(rows[name], tree_id) != tree_id:
            raise InputError(f"--anchor {name}={tree_id}: that tree is also named {named[rows[name]]}; keep one")
    return named


def _notes(issued: Issued, earlier: Path | None, mapped: Mapped) -> list[str]:
    source, told, notes = earlier or "the earlier result in this folder", [], []
    if len(issued.inherited) and (earlier or len(issued.new)):
        told.append(f"{counted(len(issued.inherited), 'tree')} with ids from {source}")
    elif len(issued.new):
        told.append(f"no tree is one of {source}")
    if len(issued.new):
        told.append(f"new numbers for {counted(len(issued.new), 'tree')}, from {issued.ids[issued.new[0]]}")
    if told:
        notes.append(f"Ids: {'; '.join(told)}.")
    if len(issued.unsure):
        where, place = "in the middle of a photo", _photo_of_one(mapped.vantages, issued.unsure)
        if isinstance(mapped, MappedMosaic):
            crown = mapped.layers.trees.geometry.iloc[issued.unsure[:1]].to_crs(mapped.ground.frame.crs).iloc[0]
            where, place = "at a place in the mosaic", spot_of(mapped.ground, crown)
        notes.append(
            f"Cannot tell which tree is which: the fit to {source} is ambiguous, and ids such as "
            f"{issued.ids[issued.unsure[0]]} stand in for those of {counted(len(issued.unsure), 'tree')}. Give the "
            f'earlier id of the tree {where}, and run again: --anchor "{place}=TREE_ID"'
        )
    return notes


def _photo_of_one(vantages: Sequence[Vantage], rows: Indices) -> str:
    """The photo that is aimed most squarely at one of these trees."""
    misses, wanted = {"PHOTO": np.inf}, set(rows.tolist())
    for vantage in vantages:
        if (row := _middle_tree(vantage)) in wanted:
            camera = vantage.view.camera
            ray_m = vantage.solids.centres_m[vantage.trees == row][0] - camera.position_m
            misses[vantage.photo.name] = float(np.linalg.norm(np.cross(ray_m, camera.attitude.camera_to_world[:, 2])))
    return min(misses, key=misses.__getitem__)

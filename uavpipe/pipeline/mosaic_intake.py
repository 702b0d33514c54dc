"""An orthomosaic and what the user gives beside it, read and checked before the long stages."""

from pathlib import Path

from uavpipe.count.anchors import read_anchors
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight
from uavpipe.flight.orthomosaic.files import MosaicFiles
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.pipeline.known import Known, read_inventory
from uavpipe.settings import RunSettings, flag
from uavpipe.survey.canopy.heights import read_heights
from uavpipe.survey.fitting.shift import REACH_M
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.orthomosaic.spots import spot_m, spots_in
from uavpipe.wording import listed

FOR_PHOTOS = ("poses", "tree_folders", "videos")


def read_mosaic_inputs(files: MosaicFiles, out: Path, settings: RunSettings) -> tuple[Flight, Known, list[str]]:
    """As `read_inputs`. The flight's one photo is the mosaic."""
    for name in (name for name in FOR_PHOTOS if getattr(settings, name)):
        raise InputError(f"{flag(name)} is about photos, and {files.path} is an orthomosaic; leave it out")
    if out.resolve() in (files.path.parent.resolve(), files.path.resolve().parent):
        raise InputError(f"--out {out}: that is the orthomosaic's folder, which is never written to; choose another")
    inventory, surface = read_inventory(settings), settings.heights or files.surface
    heights = read_heights(surface.absolute()) if surface else None
    ground = Ground(read_orthomosaic(files.path, files.name))
    spots, anchors = spots_in(settings.anchor), {}
    for spot in spots:
        spot_m(ground, spot)
    if inventory is not None:
        if (apart_m := inventory.geometry.to_crs(ground.frame.crs).distance(ground.outline).min()) > REACH_M:
            raise InputError(
                f"{inventory.attrs.get('source', 'the tree map')}: its nearest tree is {apart_m:,.0f} m from "
                f"{files.name}; check that it is this orchard's map, that its CRS is right, and that x and y are not "
                "swapped"
            )
        anchors = read_anchors(settings.anchor, spots, set(inventory.tree_id))
    if heights and not heights.outline(ground.frame).intersects(ground.outline):
        raise InputError(f"{heights.path}: it covers no part of {files.name}; give this orchard's heights")
    notes = []
    if files.others and not heights:
        notes.append(
            f"Not used: {listed(files.others)}. If one holds the heights of the trees, give it with --heights."
        )
    return Flight([ground.mosaic], [], {}, files.others), Known(inventory, anchors, heights=heights), notes

"""From an orthomosaic and its boxes to the layers of a result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.layers import Layers
from uavpipe.count.overhead import EDGE_M, count_overhead
from uavpipe.count.photo_table import photo_table
from uavpipe.count.tables import detection_table, fruit_tables, tree_table
from uavpipe.count.tally import combine
from uavpipe.flight.orthomosaic.image import Corners
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline import mosaic_notes
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.mapping import Mapped, published
from uavpipe.settings import RunSettings
from uavpipe.survey.crowns import centres, radii, spacings
from uavpipe.survey.flaws import Flaw
from uavpipe.survey.frame import Placement
from uavpipe.survey.group import SOLVED_ERROR_M, Group
from uavpipe.survey.orchard import Fit, Orchard, settle_orchard
from uavpipe.survey.orthomosaic.crowns import find_mosaic_crowns
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.orthomosaic.overview import Overview
from uavpipe.survey.orthomosaic.spots import spot_m
from uavpipe.survey.outlines import crowns_for_points
from uavpipe.survey.work import Work

IN_PLACE_M = 0.3  # crowns that lie this near their trees as they are have seldom come there by chance
FEWEST_CROWNS = 4  # fewer say nothing of where their trees stand, if they are cut or joined
CLOSED_COVER = 0.6  # of the picture: in more foliage, its crowns are pieces of a canopy, and need not be trees


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedMosaic(Mapped):
    """It has no vantages."""

    overview: Overview
    ground: Ground
    fit: Fit  # from the mosaic to the map
    skipped: list[Skipped]  # the mosaic, if a part of it was lost
    flaws: list[Flaw]


def map_mosaic(
    overview: Overview,
    boxes: Mapping[str, Boxes],
    unsearched: Mapping[Corners, str],
    *,
    classes: list[str],
    known: Known,
    settings: RunSettings,
    work: Work,
) -> MappedMosaic:
    """`boxes` lacks the mosaic if that is too coarse to show fruit."""
    mosaic, ground = overview.mosaic, Ground(overview.mosaic)
    lost_px = shapely.union_all([shapely.box(*corners) for corners in unsearched])
    seen = ground.laid(overview.shown_px.difference(lost_px) if unsearched else overview.shown_px)
    inventory = None if known.inventory is None else known.inventory.to_crs(ground.frame.crs)
    crowns = find_mosaic_crowns(overview, ground, known.heights, boxes.get(mosaic.name, Boxes.of()), work)
    pointed = {tree_id: spot_m(ground, spot) for spot, tree_id in known.anchors.items()}
    group = Group({}, crowns.outlines, crowns.heights_m, seen, rtk=False, error_m=SOLVED_ERROR_M, pointed=pointed)
    orchard, is_trusted = _settled(group, inventory)
    drawn = np.flatnonzero([] if inventory is None else inventory.area > 0)
    tally = combine([count_overhead(ground, boxes, orchard, seen, crowns.surface, drawn)], len(orchard.trees))
    fruit, detections = fruit_tables(tally, orchard.trees.tree_id, detection_table(boxes, classes), ())
    trees, fit = tree_table(orchard.trees, tally, fruit, classes), orchard.fits[0]

    skipped = mosaic_notes.on_losses(mosaic, unsearched)
    placement = Placement(ground.frame, {mosaic.name: np.append(fit.shift_m(np.zeros(2)), 0.0)}, [], {}, {})
    photos = photo_table([mosaic], [], boxes, placement, {}, {each.name: each.reason for each in skipped})
    photos.loc[:, "pose_source"] = "imported"
    footprints = gpd.GeoDataFrame({"photo": photos.photo}, geometry=fit.moved(np.array([seen])))
    flaws = mosaic_notes.flaws_of(mosaic, boxes.get(mosaic.name), trees, skipped, settings)
    notes = mosaic_notes.on_crowns(mosaic, crowns, known.heights) + mosaic_notes.on_fit(ground, orchard, is_trusted)
    notes += mosaic_notes.on_counts(flaws, trees, detections)
    layers = published(
        Layers(trees, fruit, photos, footprints, detections), ground.frame, settings.crs, known.inventory
    )
    return MappedMosaic(
        layers, notes, [], ground.frame, overview=overview, ground=ground, fit=fit, skipped=skipped, flaws=flaws
    )


def _settled(group: Group, inventory: gpd.GeoDataFrame | None) -> tuple[Orchard, bool]:
    """The trees, and whether their ids rest on the mosaic's own position.

    A file does not say how good that is, so the crowns decide. If they fit the map in several ways, and one is to
    leave them where they are, the two share a survey or the map was drawn on the mosaic. Where they
    are no evidence, the two files are taken at their word.
    """
    if inventory is None or group.pointed or not inventory.intersects(group.seen).any():
        return settle_orchard([group], inventory), False
    if len(group.crowns) < FEWEST_CROWNS and shapely.dwithin(group.crowns, group.seen.boundary, EDGE_M).all():
        return _in_place(group, inventory), True
    orchard = settle_orchard([group], inventory)
    is_closed = shapely.area(group.crowns[np.isnan(group.heights_m)]).sum() >= CLOSED_COVER * group.seen.area
    if is_closed and not _meets_trees(group, orchard.fits[0], inventory):
        return _in_place(group, inventory), True
    if orchard.fits[0].ambiguous:
        trusted = settle_orchard([replace(group, rtk=True)], inventory)
        if not trusted.fits[0].ambiguous and np.hypot(*trusted.fits[0].offset_m) <= IN_PLACE_M:
            return trusted, True
    return orchard, False


def _meets_trees(group: Group, fit: Fit, inventory: gpd.GeoDataFrame) -> bool:
    """Whether the fit puts most crowns right on a tree. Some shift puts any one piece of a canopy on one."""
    apart_m, _ = KDTree(centres(inventory.geometry.to_numpy())).query(centres(fit.moved(group.crowns)))
    return len(apart_m) >= FEWEST_CROWNS and bool(np.median(apart_m) <= IN_PLACE_M)


def _in_place(group: Group, inventory: gpd.GeoDataFrame) -> Orchard:
    """The map's own trees, since the group's crowns need not be theirs. Those only give the size of a point's."""
    mapped = inventory.geometry.to_numpy()
    radii_m = np.minimum(radii(group.crowns), np.median(spacings(centres(mapped))) / 2)
    crowns = crowns_for_points(mapped, np.full(len(mapped), None), radii_m)
    blind = replace(group, crowns=group.crowns[:0], heights_m=group.heights_m[:0], rtk=True)
    return settle_orchard([blind], inventory.set_geometry(list(crowns), crs=inventory.crs))

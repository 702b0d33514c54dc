"""From photos and their boxes to the layers of a result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from uavpipe.boxes import Boxes
from uavpipe.count.anchors import anchored
from uavpipe.count.bundles import match_bundles
from uavpipe.count.layers import Layers
from uavpipe.count.photo_table import Posed, photo_table
from uavpipe.count.sources import Matched, Unmatched, count_unmatched, moved_views
from uavpipe.count.tables import detection_table, footprint_table, fruit_tables, in_crs, tree_table
from uavpipe.count.tally import combine
from uavpipe.count.vantages import Vantage, vantages_of
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.pipeline import map_notes
from uavpipe.pipeline.adrift import Adrift, match_adrift, videos_adrift, well_placed
from uavpipe.pipeline.known import Known
from uavpipe.publish.framing import Sitting
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.heights import Heights
from uavpipe.survey.canopy.measure import measure_surfaces
from uavpipe.survey.canopy.supplied import trees_in
from uavpipe.survey.frame import Frame, Placement, place
from uavpipe.survey.group import SOLVED_ERROR_M, Group, group_of_views
from uavpipe.survey.looks import Looks, look_at
from uavpipe.survey.orchard import settle_orchard
from uavpipe.survey.parallax import reversed_yaws
from uavpipe.survey.poses import Poses, solve_poses
from uavpipe.survey.ranges import Scale, make_views
from uavpipe.survey.views import View
from uavpipe.survey.work import Work

SAME_AIM_RANGES = 0.6  # of a solved photo's range: about half its picture, and less than the next tree in a close-up
TURNED = "its yaw tag is 180 degrees from what its pixels show, so the photo was turned round"


@dataclass(frozen=True, eq=False)
class Mapped:
    layers: Layers
    notes: list[str]  # one line each, for the closing summary
    vantages: list[Vantage]  # of the photos that the trees were found in or counted from
    frame: Frame | None  # of the vantages; None when no photo has a position
    sittings: Mapping[str, list[Sitting]] = field(default_factory=dict)  # of trees without vantages, the best first


@dataclass(frozen=True, eq=False)
class _Loose:
    """The photos that are in no matched bundle."""

    views: list[View] = field(default_factory=list)
    looks: Looks = field(default_factory=Looks)
    scale: Scale | None = None


def map_flight(
    photos: list[Photo],
    boxes: dict[str, Boxes],
    *,
    skipped: list[Skipped],
    classes: list[str],
    known: Known,
    crs: str | None,
    work: Work,
) -> Mapped:
    """The layers, and how the photos lie on them.

    A photo with no entry in `boxes` could not show fruit: it is mapped, and counts nothing. `crs` None is the flight's
    UTM zone.
    """
    boxes = {name: boxes[name] for name in sorted(photo.name for photo in photos) if name in boxes}
    placement = place(photos)
    frame = placement.frame
    given = known.imported.cameras(frame) if known.imported and frame else {}
    inventory = known.inventory.to_crs(frame.crs) if frame and known.inventory is not None else None
    unplaced = videos_adrift(photos, placement, well_placed(photos, placement).union(given))
    adrift = {photo.name for own in unplaced.values() for photo in own}
    poses = solve_poses([photo for photo in photos if photo.name not in adrift], placement, given, work)
    unposed = videos_adrift(photos, placement, {shot.photo.name for shot in poses.shots})
    videos = [
        match_adrift(*video, boxes, placement=placement, inventory=inventory, fruit_mm=known.fruit_mm, work=work)
        for video in (unplaced | unposed).items()
    ]
    adrift = {photo.name for video in videos for photo in video.photos}
    measure = partial(measure_surfaces, work=work, heights=known.heights, frame=frame)
    matched = match_bundles(poses, boxes, placement.batteries, measure, work)
    matched += [source for video in videos if video.placed for source in video.matched]
    placeless = [tally for video in videos for tally in video.placeless_fruit(boxes)]
    poses = _with_videos(poses, videos)
    loose = _loose_views(poses, matched, placement, boxes, inventory, known.fruit_mm, work)
    unmatched = _unmatched(loose.views, matched, placement, boxes, known.anchors)
    posed = _posed(poses, matched, loose, known)
    turned = poses.turned | reversed_yaws(loose.looks.ties)
    unreadable = poses.unreadable | loose.looks.unreadable
    notes = map_notes.on_poses(placement, posed, turned, unreadable, bool(matched), adrift)
    notes += map_notes.on_videos(videos, bool(posed))
    nothing = gpd.GeoDataFrame(geometry=[])
    trees, fruit, footprints, detections = nothing, nothing, nothing, detection_table(boxes, classes)
    vantages: list[Vantage] = []
    if matched or unmatched:
        sources: list[Matched | Unmatched] = [*matched, *unmatched]
        groups = anchored(sources, known.anchors)
        if frame and known.heights and unmatched and inventory is None:
            groups.insert(len(matched), _crowns_in(known.heights, frame, unmatched, work))
        orchard = settle_orchard(groups, inventory)
        tallies = [source.count(boxes, orchard, number) for number, source in enumerate(matched)]
        tallies += count_unmatched(dict(enumerate(unmatched, len(groups) - len(unmatched))), boxes, orchard)
        spare = {view.shot.photo.name for view in loose.views} - {name for u in unmatched for name in u.group.cameras}
        tally = combine(tallies + placeless, len(orchard.trees))
        fruit, detections = fruit_tables(tally, orchard.trees.tree_id, detections, spare)
        trees = tree_table(orchard.trees, tally, fruit, classes)
        numbers = [*range(len(matched)), *range(len(groups) - len(unmatched), len(groups))]
        moved: list[View] = []
        for number, source in zip(numbers, sources, strict=True):
            moved += moved_views(source.views, orchard.fits[number])
            vantages += vantages_of(source, orchard, number)
        posed |= {view.shot.photo.name: posed[view.shot.photo.name].above(view.camera) for view in moved}
        footprints = footprint_table([*moved, *(view for view in loose.views if view.shot.photo.name in spare)])
        notes += map_notes.on_counts(trees, detections, loose.scale if unmatched else None)
        notes += map_notes.on_fits(orchard, groups)
        if known.heights:
            notes += map_notes.on_heights(known.heights.path.name, matched, len(groups) > len(sources))
    elif placeless:
        fruit, detections = fruit_tables(combine(placeless, 0), pd.Series(dtype="string"), detections, ())
    unsolved = {name: why for name, why in poses.reasons.items() if name not in posed or posed[name].source == "tags"}
    reasons = unsolved | unreadable | dict.fromkeys(turned, TURNED)
    layers = Layers(
        trees, fruit, photo_table(photos, skipped, boxes, placement, posed, reasons), footprints, detections
    )
    return Mapped(published(layers, frame, crs, known.inventory), notes, vantages, frame)


def _with_videos(poses: Poses, videos: Sequence[Adrift]) -> Poses:
    """With those of the keyframes that are matched and on the map. Their tags are too poor to place the others."""
    bundles, reasons, unreadable = list(poses.bundles), dict(poses.reasons), dict(poses.unreadable)
    for video in videos:
        if video.placed:
            bundles += [Bundle([view.shot for view in source.views], {}) for source in video.matched]
        reasons |= {photo.name: video.reason for photo in video.photos}
        unreadable |= video.poses.unreadable
    return replace(poses, bundles=bundles, reasons=reasons, unreadable=unreadable)


def _loose_views(
    poses: Poses,
    matched: Sequence[Matched],
    placement: Placement,
    boxes: Mapping[str, Boxes],
    inventory: gpd.GeoDataFrame | None,
    fruit_mm: float | None,
    work: Work,
) -> _Loose:
    taken = {name for source in matched for name in source.group.cameras}
    by_name = {shot.photo.name: shot for shot in poses.shots if shot.photo.name not in taken}
    if not (shots := [by_name[name] for name in placement.batteries if name in by_name]):
        return _Loose()
    diameters_m = np.concatenate([np.empty(0), *(source.fruit.diameters_m for source in matched)])
    if np.isfinite(diameters_m).any():
        fruit_mm = 1000 * float(np.nanmedian(diameters_m))
    looks = look_at(shots, boxes, work)
    drawn = np.empty(0, object) if inventory is None else inventory.geometry[inventory.hedge.isna()].to_numpy()
    views, scale = make_views(shots, boxes, looks, drawn, fruit_mm)
    return _Loose(views, looks, scale)


def _unmatched(
    views: Sequence[View],
    matched: Sequence[Matched],
    placement: Placement,
    boxes: Mapping[str, Boxes],
    anchors: Collection[str],
) -> list[Unmatched]:
    """The loose views by battery, less those aimed where a bundle's photos are: they could only count that again."""
    solved = [view for source in matched for view in source.views]
    aims = [shapely.points(np.reshape([view.aim_m for view in side], (-1, 2))) for side in (solved, views)]
    spare = np.zeros(len(views), bool)
    reaches_m = np.array([SAME_AIM_RANGES * view.range_m for view in solved])
    for near, own in shapely.STRtree(aims[1]).query(aims[0], "dwithin", reaches_m).T:
        name = views[own].shot.photo.name
        spare[own] |= name not in anchors and (solved[near].shot.photo.name in boxes or name not in boxes)
    useful = [view for view, is_spare in zip(views, spare, strict=True) if not is_spare]
    batteries = {n: list(own) for n, own in groupby(useful, lambda view: placement.batteries[view.shot.photo.name])}
    return [Unmatched(own, group_of_views(own, battery=number)) for number, own in batteries.items()]


def _crowns_in(heights: Heights, frame: Frame, unmatched: Sequence[Unmatched], work: Work) -> Group:
    """The raster's trees below the loose views, as a group without photos, on which those are then laid."""
    area = shapely.union_all([view.reach() for source in unmatched for view in source.views])
    found = trees_in(heights, frame, area, work)
    seen = area.intersection(heights.outline(frame))
    return Group({}, found.geometry.to_numpy(), found.height_m.to_numpy(), seen, rtk=True, error_m=SOLVED_ERROR_M)


def _posed(poses: Poses, matched: Sequence[Matched], loose: _Loose, known: Known) -> dict[str, Posed]:
    imported = known.imported.names if known.imported else set()
    tagged = {shot.photo.name for shot in poses.loose} - {name for source in matched for name in source.group.cameras}
    cameras = {shot.photo.name: shot.camera for shot in [*poses.shots, *(view.shot for view in loose.views)]}
    return {
        name: Posed(camera, "imported" if name in imported else "tags" if name in tagged else "refined")
        for name, camera in cameras.items()
    }


def published(layers: Layers, frame: Frame | None, crs: str | None, inventory: gpd.GeoDataFrame | None) -> Layers:
    """From the flight's frame to the result's CRS. `inventory` is as it was read, and gives the first trees."""
    source, output = (frame.crs, CRS(crs) if crs else frame.utm) if frame else (CRS(4326), CRS(4326))
    spatial = (layers.trees, layers.fruit, layers.photos, layers.footprints)
    trees, fruit, photos, footprints = (in_crs(table, source, output) for table in spatial)
    if inventory is not None and len(trees):
        # Straight from the map, so that a crown's corners are not moved by a round trip.
        drawn = np.flatnonzero(shapely.get_dimensions(inventory.geometry.to_numpy()) == 2)
        trees.loc[drawn, "geometry"] = inventory.geometry.to_crs(trees.crs).to_numpy()[drawn]
    return Layers(trees, fruit, photos, footprints, layers.detections)

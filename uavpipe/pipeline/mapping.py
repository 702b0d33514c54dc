"""From photos and their boxes to the layers of a result."""

from collections import Counter
from dataclasses import replace

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from uavpipe.boxes import Boxes
from uavpipe.count.best_view import Tally, count_best_views
from uavpipe.count.layers import Layers
from uavpipe.count.tables import detection_table, footprint_table, fruit_table, in_crs, photo_table, tree_table
from uavpipe.errors import InputError
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.pipeline.outcome import counted
from uavpipe.survey.frame import Placement, place
from uavpipe.survey.looks import Map, look_at
from uavpipe.survey.orchard import Orchard, orchard_from_map, orchard_from_photos
from uavpipe.survey.parallax import reversed_yaws
from uavpipe.survey.ranges import Scale, make_views

MAX_TREE_DISTANCE_M = 100.0  # from the nearest photo, plus its height: beyond this no tree of the map can be in view
WHOLE_COVERAGE = 0.8  # one close photo from straight above gives 0.85 to 1
OVERLAP_SIGHTINGS = 2  # boxes for each fruit counted: one photo a tree gives under 1.3, and overlapping passes 3 to 20
NOTABLE_OFFSET_M = 0.3  # less is within what the middle of a crown is known to


def check_inventory(photos: list[Photo], inventory: gpd.GeoDataFrame) -> None:
    """Raise InputError if the tree map lies nowhere near the photos. Photos without positions pass."""
    placement = place(photos)
    if placement.frame is None:
        return
    cameras = shapely.points([position[:2] for position in placement.positions_m.values()])
    trees = inventory.geometry.to_crs(placement.frame.crs).to_numpy()
    nearest_m = shapely.STRtree(cameras).query_nearest(trees, return_distance=True)[1].min(initial=np.inf)
    if nearest_m > MAX_TREE_DISTANCE_M + max(0.0, *(photo.height_m or 0.0 for photo in photos)):
        raise InputError(
            f"{inventory.attrs.get('source', 'the tree map')}: its nearest tree is {nearest_m / 1000:,.1f} km from the "
            "photos; check that it is this orchard's map, that its CRS is right, and that x and y are not swapped"
        )


def map_flight(
    photos: list[Photo],
    boxes: dict[str, Boxes],
    *,
    skipped: list[Skipped],
    classes: list[str],
    inventory: gpd.GeoDataFrame | None,
    fruit_mm: float | None,
    crs: str | None,
    map: Map,
) -> tuple[Layers, list[str]]:
    """The layers, and one-line notes for the closing summary.

    A photo with no entry in `boxes` could not show fruit: it is mapped, and counts nothing. `crs` None is the flight's
    UTM zone.
    """
    if inventory is not None:
        check_inventory(photos, inventory)
    placement = place(photos)
    looks = look_at(placement.shots, boxes, map)
    boxes = {name: boxes[name] for name in sorted(photo.name for photo in photos) if name in boxes}
    turned = reversed_yaws(looks.ties)
    nothing = gpd.GeoDataFrame(geometry=[])
    layers = Layers(
        trees=nothing,
        fruit=nothing,
        photos=photo_table(photos, skipped, boxes, placement, turned, looks.unreadable),
        footprints=nothing,
        detections=detection_table(boxes, classes),
    )
    notes = _placement_notes(placement, turned)
    if looks.unreadable:
        name, reason = min(looks.unreadable.items())
        photos_lost = counted(len(looks.unreadable), "photo")
        notes.append(f"Crowns were not looked for in {photos_lost} that could not be decoded. {name}: {reason}.")
    frame = placement.frame
    if frame is None:
        return _reprojected(layers, CRS(4326), CRS(4326)), notes
    output = CRS(crs) if crs else frame.utm
    if not placement.shots:
        return _reprojected(layers, frame.crs, output), notes

    mapped = None if inventory is None else inventory.to_crs(frame.crs)
    drawn = np.empty(0, object) if mapped is None else mapped.geometry.to_numpy()
    views, scale = make_views(placement.shots, boxes, looks, drawn, fruit_mm)
    orchard = orchard_from_photos(views) if mapped is None else orchard_from_map(views, mapped)
    tally = count_best_views(
        orchard.views,
        [boxes.get(view.shot.photo.name) for view in views],
        np.concatenate([orchard.trees.geometry.to_numpy(), orchard.others]),
        np.concatenate([orchard.trees.height_m.to_numpy(float, na_value=np.nan), np.full(len(orchard.others), np.nan)]),
    )
    fruit = fruit_table(orchard.views, tally, orchard.trees.tree_id, layers.detections)
    layers = replace(
        layers,
        trees=tree_table(orchard.trees, tally, fruit, classes),
        fruit=fruit,
        footprints=footprint_table(views),
        detections=layers.detections.assign(fruit_id=fruit.fruit_id.astype("Int64")),
    )
    layers = _reprojected(layers, frame.crs, output)
    if inventory is not None:
        # Straight from the map, so that a crown's corners are not moved by a round trip.
        given = inventory.geometry.to_crs(layers.trees.crs).to_numpy()
        layers.trees.geometry = np.where(shapely.area(drawn) > 0, given, layers.trees.geometry.to_numpy())
    return layers, notes + _count_notes(orchard, tally, scale)


def _reprojected(layers: Layers, frame: CRS, output: CRS) -> Layers:
    spatial = (layers.trees, layers.fruit, layers.photos, layers.footprints)
    trees, fruit, photos, footprints = (in_crs(table, frame, output) for table in spatial)
    return Layers(trees, fruit, photos, footprints, layers.detections)


def _placement_notes(placement: Placement, turned: set[str]) -> list[str]:
    lead = "Left off the map" if placement.shots else "There is no map, only counts per photo"
    notes = [
        f"{lead}: {counted(count, 'photo')} with {reason}."
        for reason, count in Counter(placement.reasons.values()).items()
    ]
    if turned:
        notes.append(f"Turned {counted(len(turned), 'photo')} round: the pixels show that the yaw tag is reversed.")
    return notes


def _count_notes(orchard: Orchard, tally: Tally, scale: Scale) -> list[str]:
    trees = len(orchard.trees)
    uncounted = ~tally.has_count[:trees]
    glimpsed = int(np.sum(uncounted & (tally.coverage[:trees] > 0)))
    unseen = int(np.sum(uncounted & (tally.photos[:trees] == 0)))
    partial = int(np.sum(~uncounted & (tally.coverage[:trees] < WHOLE_COVERAGE)))
    tree_of = np.concatenate([hits.tree for hits in tally.hits])
    astray = int(np.sum((tree_of < 0) | (tree_of >= trees)))
    sightings = np.isin(tree_of, np.flatnonzero(~uncounted)).sum()
    fruit = np.sum(np.concatenate([hits.counted for hits in tally.hits]) & (tree_of < trees))
    notes = []
    if sightings > OVERLAP_SIGHTINGS * fruit:
        notes.append(
            "Expect the counts to be about a third too low: the photos overlap, and each part of a crown is "
            "counted from one photo only, so fruit that only the other photos show is left out."
        )
    if not trees:
        notes.append("No crowns were found in the photos; if there are trees, give their map with --trees.")
    if unseen:
        notes.append(f"No count for {counted(unseen, 'tree')} that no photo shows.")
    if glimpsed:
        notes.append(f"No count for {counted(glimpsed, 'tree')} of which the photos show too little.")
    if partial:
        notes.append(f"The photos show only a part of {counted(partial, 'counted tree')}; see the coverage column.")
    if astray:
        notes.append(
            f"Not counted: {counted(astray, 'detection')} on no tree{' of the tree map' if orchard.fit else ''}."
        )
    if scale in (Scale.TAKE_OFF, Scale.TYPICAL_FRUIT, Scale.NOTHING):
        remedy = "; --fruit-mm gives a better scale" if len(tree_of) else ""
        notes.append(f"The sizes of crowns and footprints rest on {scale.value}{remedy}.")
    if orchard.fit and (offset_m := np.hypot(*orchard.fit.offset_m)) >= NOTABLE_OFFSET_M:
        notes.append(f"The photos were moved {offset_m:.1f} m to fit the tree map.")
    if orchard.fit and orchard.fit.ambiguous:
        notes.append("The ids may be one tree off: the photos could lie on the tree map in another way. Check one.")
    elif not all(view.shot.photo.rtk for view in orchard.views):
        notes.append("The photos' positions are from plain GPS, and may be 1 to 3 m off.")
    return notes

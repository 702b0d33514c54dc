"""From one folder of close-ups for each tree to the layers of a result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.boxes import Boxes
from uavpipe.count.columns import WHOLE_COVERAGE
from uavpipe.count.folders.bearings import find_attitudes
from uavpipe.count.folders.counting import count_laps
from uavpipe.count.folders.lap import Lap
from uavpipe.count.folders.naming import TreeFolder
from uavpipe.count.folders.pixels import find_subjects, find_turns
from uavpipe.count.folders.recognising import find_tree_folders
from uavpipe.count.layers import Layers
from uavpipe.count.photo_table import Posed, photo_table
from uavpipe.count.tables import detection_table, fruit_tables, tree_table
from uavpipe.count.tally import CLOSE_UP, Tally, combine
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.mapping import Mapped, published
from uavpipe.publish.framing import Sitting, sitting_of
from uavpipe.settings import TYPICAL_FRUIT_MM
from uavpipe.survey.crowns import centres, radii
from uavpipe.survey.frame import Frame, Placement, place
from uavpipe.survey.orchard import COLUMNS
from uavpipe.survey.outlines import crowns_for_points
from uavpipe.survey.review.words import listed
from uavpipe.survey.work import Work
from uavpipe.wording import counted

NO_FOLDER = "in no folder of a tree of the crop; move it into one, or run it apart and merge the results"
MIDDLE_RADII = 1.3  # from the ground up to the middle of a crown, where no photo gives an altitude
NO_TALLY = Tally(
    pd.DataFrame(
        [{"tree": -1, "method": CLOSE_UP, "photos": 0, "coverage": 0.0, "has_count": False, "fallen": np.nan}]
    ),
    pd.DataFrame(columns=["tree", "x", "y", "z", "views", "diameter_mm", "verdict"]).astype({"tree": int}),
    {},
)


def folders_of(
    photos: Sequence[Photo], skipped: Sequence[Skipped], known: Known, told: bool | None, work: Work
) -> list[TreeFolder]:
    """Empty for an ordinary flight. Whoever gives poses, heights or anchors wants the photos mapped."""
    if told is None and (known.imported or known.heights or known.anchors):
        return []
    return find_tree_folders(photos, skipped, [] if known.inventory is None else known.inventory.tree_id, told, work)


def map_folders(
    folders: Sequence[TreeFolder],
    photos: list[Photo],
    boxes: dict[str, Boxes],
    *,
    skipped: list[Skipped],
    classes: list[str],
    known: Known,
    crs: str | None,
    work: Work,
) -> Mapped:
    """As `map_flight`. A tree has the map's crown, or else a circle where GPS puts it, or else no geometry."""
    boxes = {name: boxes[name] for name in sorted(photo.name for photo in photos) if name in boxes}
    placement = place(photos)
    frame = placement.frame or _frame_of(known.inventory)
    inventory = known.inventory.to_crs(frame.crs) if frame and known.inventory is not None else None
    excluded = set() if inventory is None else set(inventory.tree_id[inventory.exclude])
    crop = [folder for folder in folders if folder.tree_id not in excluded]
    laps, unreadable = _laps(crop, photos, boxes, known.fruit_mm or TYPICAL_FRUIT_MM, work)
    trees = _trees(folders, laps, placement, inventory)
    rows = dict(zip(trees.tree_id, trees.index, strict=True))
    by_row = {rows[tree_id]: lap for tree_id, lap in laps.items()}
    tallies = [
        _sited(tally, lap, trees.geometry[row], placement)
        for (row, lap), tally in zip(by_row.items(), count_laps(by_row, placement, work), strict=True)
    ]
    tally = combine(tallies or [NO_TALLY], len(trees))
    spare = {photo.name for lap in laps.values() for photo in lap.photos} - tally.fruit_of.keys()
    fruit, detections = fruit_tables(tally, trees.tree_id, detection_table(boxes, classes), spare)
    trees = tree_table(trees, tally, fruit, classes)
    strays = {photo.name for photo in photos} - {name for folder in crop for name in folder.photos}
    posed = {shot.photo.name: Posed(shot.camera, "tags") for shot in placement.shots}
    table = photo_table(photos, skipped, boxes, placement, posed, unreadable | dict.fromkeys(strays, NO_FOLDER))
    layers = Layers(trees, fruit, table, gpd.GeoDataFrame(geometry=[]), detections)
    notes = _notes(trees.iloc[[rows[folder.tree_id] for folder in crop]], inventory, len(strays), unreadable)
    sittings = {tree_id: _sittings(lap) for tree_id, lap in laps.items()}
    return Mapped(published(layers, frame, crs, known.inventory), notes, [], frame, sittings)


def _frame_of(inventory: gpd.GeoDataFrame | None) -> Frame | None:
    return None if inventory is None else Frame.around(centres(inventory.geometry.to_numpy()))


def _laps(
    folders: Sequence[TreeFolder], photos: Sequence[Photo], boxes: Mapping[str, Boxes], fruit_mm: float, work: Work
) -> tuple[dict[str, Lap], dict[str, str]]:
    """By tree id, for the folders with a photo that could show fruit; and why each unreadable photo is so."""
    searched = {photo.name: photo for photo in photos if photo.name in boxes}
    subjects, unreadable = find_subjects([searched[n] for f in folders for n in f.photos if n in searched], boxes, work)
    usable = {
        folder.tree_id: sorted(own, key=lambda photo: (str(photo.taken), photo.name))
        for folder in folders
        if (own := [searched[name] for name in folder.photos if name in subjects])
    }
    laps = {}
    for (tree_id, own), links in zip(usable.items(), find_turns(list(usable.values()), work), strict=True):
        seen = [subjects[photo.name] for photo in own]
        laps[tree_id] = Lap(own, [boxes[photo.name] for photo in own], seen, find_attitudes(own, seen, links), fruit_mm)
    return laps, unreadable


def _trees(
    folders: Sequence[TreeFolder], laps: Mapping[str, Lap], placement: Placement, inventory: gpd.GeoDataFrame | None
) -> gpd.GeoDataFrame:
    """The map's rows in order, then the folders that it lacks."""
    on_map = set() if inventory is None else set(inventory.tree_id)
    others = [folder for folder in folders if folder.tree_id not in on_map]
    sites = [laps[folder.tree_id].site(placement) if folder.tree_id in laps else None for folder in others]
    table = pd.DataFrame({"tree_id": [f.tree_id for f in others], "block": [f.block for f in others], "exclude": False})
    table = table.reindex(columns=list(COLUMNS)).astype(COLUMNS)
    crowns = np.array([site and shapely.Point(site[0][:2]).buffer(site[1]) for site in sites], object)
    if inventory is not None:
        mapped = crowns_for_points(inventory.geometry.to_numpy(), np.full(len(inventory), None), np.empty(0))
        table = pd.concat([inventory[list(COLUMNS)].astype(COLUMNS), table], ignore_index=True)
        crowns = np.append(mapped, crowns)
    return gpd.GeoDataFrame(table, geometry=crowns)


def _sited(tally: Tally, lap: Lap, crown: shapely.Geometry | None, placement: Placement) -> Tally:
    """With its points moved from the lap's frame into the crown; NaN if there is none."""
    points = tally.fruit[["x", "y", "z"]].to_numpy(float)
    if crown is None:
        points_m = points * np.nan
    else:
        crowns, site = np.array([crown]), lap.site(placement)
        radius_m = float(radii(crowns)[0])
        points_m = np.append(centres(crowns), site[0][2] if site else MIDDLE_RADII * radius_m) + radius_m * points
    return replace(tally, fruit=tally.fruit.assign(**dict(zip("xyz", points_m.T, strict=True))))


def _sittings(lap: Lap) -> list[Sitting]:
    """The photo with most of the tree's fruit first."""
    sittings = []
    for row in np.argsort([-subject.own.sum() for subject in lap.subjects], kind="stable"):
        photo, own = lap.photos[row], lap.boxes[row][lap.subjects[row].own]
        corners = np.vstack([own.xyxy.reshape(-1, 2), lap.subjects[row].outline_xy(lap.stands[row].camera.lens)])
        corners = corners.clip(0, (photo.width, photo.height))
        fruit_px = float(np.median(own.size_px)) if len(own) else np.nan
        sittings.append(sitting_of(photo, [*np.nanmin(corners, axis=0), *np.nanmax(corners, axis=0)], fruit_px))
    return sittings


def _notes(
    trees: gpd.GeoDataFrame, inventory: gpd.GeoDataFrame | None, strays: int, unreadable: Mapping[str, str]
) -> list[str]:
    """`trees` are those with a folder."""

    def named(rows: pd.Series) -> str:
        return f"{counted(int(rows.sum()), 'tree')} ({listed(trees.tree_id[rows].tolist()).en})"

    notes = [
        f"Taken as close-ups with one folder for each tree: {named(trees.tree_id.notna())}. "
        "If these folders are not trees, give --no-tree-folders."
    ]
    if unmatched := Counter(trees.method.dropna())[CLOSE_UP]:
        notes.append(
            f"On {counted(unmatched, 'tree')} the photos are too far apart to match, so the fruit that they have in "
            "common is estimated from their directions and its pattern; see the method column."
        )
    if (failed := trees.fruit_count.isna()).any():
        notes.append(f"No count for {named(failed)}: no photo in the folder could be searched for fruit.")
    if (partial := ~failed & (trees.coverage < WHOLE_COVERAGE)).any():
        notes.append(f"The photos show only a part of {named(partial)}; see the coverage column.")
    if inventory is not None and (unknown := ~trees.tree_id.isin(inventory.tree_id)).any():
        notes.append(f"Not in the tree map: {named(unknown)}; name each folder by the map's id.")
    if (nowhere := trees.geometry.isna()).any():
        notes.append(
            f"No place on the map for {counted(int(nowhere.sum()), 'tree')}; give --trees, or merge with a map."
        )
    if strays:
        notes.append(f"Not counted: {counted(strays, 'photo')} {NO_FOLDER}.")
    if unreadable:
        name, reason = min(unreadable.items())
        notes.append(f"Not counted: {counted(len(unreadable), 'photo')} that could not be decoded. {name}: {reason}.")
    return notes

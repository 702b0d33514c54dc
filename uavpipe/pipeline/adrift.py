"""Videos whose positions are rounded or missing: each is solved and matched in a frame of its own."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import geopandas as gpd
import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.count.bundles import match_bundles
from uavpipe.count.placeless import count_placeless, count_still
from uavpipe.count.sources import Matched
from uavpipe.count.tally import Tally
from uavpipe.flight.photo import Photo
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.measure import measure_surfaces
from uavpipe.survey.crowns import centres
from uavpipe.survey.fitting.trueing import ASKEW_M, trued
from uavpipe.survey.frame import NO_TELEMETRY, Placement, is_roughly_placed
from uavpipe.survey.poses import Poses, solve_adrift
from uavpipe.survey.poses.result import UNREGISTERED
from uavpipe.survey.poses.siting import Siting, site
from uavpipe.survey.work import Work

# One change of a digit gives less, and none gives 104 degrees: such a video is left off the map.
MAX_TURN_ERROR_RAD = np.radians(60.0)
MAX_SCALE_ERROR = 0.1  # with its scale less sure, it gives no diameters
STILL_KEYFRAMES = 2  # a video with no more shows little that one of them does not
NO_HEADING = "positions that are rounded to 11 m, and change too seldom to give a heading; film 30 m or more in one go"
NO_TRAVEL = "no gimbal angles, and positions that do not move with the picture; fly along the row, and use its own .SRT"


@dataclass(frozen=True, eq=False)
class Adrift:
    """One video. If it is `placed`, its poses and its fruit are in the flight's frame."""

    name: str
    photos: list[Photo]
    poses: Poses
    matched: list[Matched]
    siting: Siting | None  # None if no keyframes could be solved

    @property
    def placed(self) -> bool:
        return self.siting is not None and self.siting.turn_error_rad <= MAX_TURN_ERROR_RAD

    @property
    def still(self) -> bool:
        return not self.matched and len(self.photos) <= STILL_KEYFRAMES

    def placeless_fruit(self, boxes: Mapping[str, Boxes]) -> list[Tally]:
        if self.still and (own := {photo.name: boxes[photo.name] for photo in self.photos if photo.name in boxes}):
            return [count_still(own)]
        return [] if self.placed else count_placeless(self.matched, boxes)

    @property
    def reason(self) -> str:
        """Why a keyframe is not on the map."""
        if not any(photo.lon_lat for photo in self.photos):
            return NO_TELEMETRY
        if self.placed or not (self.siting or self.still):
            return UNREGISTERED
        return NO_HEADING if any(map(is_roughly_placed, self.photos)) else NO_TRAVEL

    @property
    def askew(self) -> bool:
        return self.siting is not None and self.siting.swing_m > ASKEW_M / 2


def videos_adrift(photos: Sequence[Photo], placement: Placement, posed: Collection[str]) -> dict[str, list[Photo]]:
    """The keyframes, in order, of each recording of which none is `posed`."""
    by_name, videos = {photo.name: photo for photo in photos}, defaultdict(list)
    for photo in map(by_name.__getitem__, placement.batteries):
        if photo.filmed:
            videos[photo.filmed.recording].append(photo)
    return {name: own for name, own in videos.items() if not any(photo.name in posed for photo in own)}


def well_placed(photos: Sequence[Photo], placement: Placement) -> set[str]:
    return {photo.name for photo in photos if photo.name in placement.positions_m and not is_roughly_placed(photo)}


def match_adrift(
    name: str,
    photos: list[Photo],
    boxes: Mapping[str, Boxes],
    *,
    placement: Placement,
    inventory: gpd.GeoDataFrame | None,
    fruit_mm: float | None,
    work: Work,
) -> Adrift:
    """`inventory` is in the flight's frame."""
    poses = solve_adrift(photos, placement, work)
    if not poses.bundles:
        return Adrift(name, photos, poses, [], None)
    # Good positions that gave no pose do not go with the picture, and so cannot site it either.
    is_rounded = any(photo.name in placement.positions_m and is_roughly_placed(photo) for photo in photos)
    frame = placement.frame if is_rounded else None
    measure = partial(measure_surfaces, work=work)

    def sited(bundles: list[Bundle], siting: Siting) -> Adrift:
        moved = replace(poses, bundles=siting.moved(bundles))
        return Adrift(name, photos, moved, match_bundles(moved, boxes, placement.batteries, measure, work), siting)

    video = sited(poses.bundles, siting := site(poses.bundles, frame, boxes, fruit_mm))
    if inventory is not None and video.placed and video.askew and video.matched:
        group, trees = video.matched[0].group, inventory.geometry[inventory.hedge.isna()].to_numpy()
        if len(group.crowns) and (step := trued(siting, group.centres_m[group.is_whole], centres(trees))):
            video = sited(video.poses.bundles, siting := step)
    return replace(video, matched=[_with_doubts(source, siting, video.askew) for source in video.matched])


def _with_doubts(source: Matched, siting: Siting, askew: bool) -> Matched:
    fruit = source.fruit
    if siting.scale_error > MAX_SCALE_ERROR:
        fruit = replace(fruit, diameters_m=fruit.diameters_m * np.nan)
    return replace(source, fruit=fruit, group=replace(source.group, rounding_m=siting.place_error_m, askew=askew))

"""How far each photo is from its crowns. Height above take-off is only the last of several witnesses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera, Floats
from uavpipe.survey.background import in_front
from uavpipe.survey.crowns import Geometries, centres
from uavpipe.survey.frame import Shot
from uavpipe.survey.laps import Lap, find_laps
from uavpipe.survey.looks import Looks
from uavpipe.survey.parallax import baseline, far_enough_apart, reversed_yaws
from uavpipe.survey.views import DOWN, MAX_CUT, Sighting, View, depth_axis, locatable, looks_down, subject

TYPICAL_FRUIT_M = 0.030  # Camellia oleifera
FRUIT_RANGE_M = (0.012, 0.110)  # from small cherries to large apples
TYPICAL_DEPTH_M = 4.0  # of a low flight, when nothing at all tells
MIN_POINTS = 5  # fruit or tie points for a median
MIN_FOLIAGE_POINTS = 10  # leaves look alike, so a few false matches fit any two cameras
MIN_WITNESSED = 0.2  # share of the photos with fruit that a witness must cover to set the flight's scale
SURFACE_RADII = 0.8  # the leaves and fruit in the middle of a photo lie about this far in front of the crown's middle
TYPICAL_SPREAD, MAX_SPREAD = 0.2, 0.7  # a crown's radius over its depth: when none is seen, and at most
OVERHEAD_COSINE = np.cos(np.radians(15.0))  # a crown this nearly below the camera is matched without knowing its depth
MAP_REACH_M = 2.0  # how far plain GPS puts a camera from the tree below it
MAX_FOLIAGE_DEPTH = 0.9  # of the ground's
AHEAD_M, AHEAD_COSINE = 10.0, np.cos(np.radians(25.0))  # the subject of a level photo is this near, and this central
AGREEMENT = 0.15  # two witnesses of a depth agree within this share
PLAIN_GPS_AGREEMENT = 0.4  # the same where one rests on a single step of plain GPS


class Scale(Enum):
    """What set the flight's scale, best first."""

    LAPS = "the photos that circle a tree"
    PARALLAX = "the parallax between photos"
    TREE_MAP = "the tree map"
    GIVEN_FRUIT = "the given fruit size"
    GROUND = "the parallax of the ground between photos"
    TAKE_OFF = "the height above take-off"
    TYPICAL_FRUIT = f"an assumed fruit size of {TYPICAL_FRUIT_M * 1000:.0f} mm"
    NOTHING = f"an assumed distance of {TYPICAL_DEPTH_M:.0f} m"


@dataclass(frozen=True, eq=False)
class _Evidence:
    """One photo's witnesses. Each gives the depth of the crowns' middle, or NaN."""

    shot: Shot
    sightings: list[Sighting]
    foliage_m: Floats  # N by 3 tie points on foliage, from the camera
    ground_m: float  # the depth of the ground itself, by parallax
    fruit_diameters: float  # the depth of the fruit, in their own diameters

    @property
    def spread(self) -> float:
        """The subject's radius as a share of its depth."""
        if (main := subject(self.sightings, self.shot.camera)) is None:
            return TYPICAL_SPREAD
        return min(main.radius / float(main.axis @ depth_axis(self.shot.camera)), MAX_SPREAD)

    @property
    def whole_spread(self) -> float:
        """The same, or NaN unless the picture holds the subject."""
        main = subject(self.sightings, self.shot.camera)
        return self.spread if main and main.cut <= MAX_CUT else np.nan

    @property
    def aim(self) -> Floats:
        """The direction to the subject, or else of the middle of the picture."""
        main = subject(self.sightings, self.shot.camera)
        return main.axis if main else self.shot.camera.attitude.camera_to_world[:, 2]

    @property
    def by_parallax(self) -> float:
        """Tie points on "foliage" that is as far as the ground are on weeds or shadows, and tell nothing."""
        surface_m = _depth(self.foliage_m, self.shot)
        if len(self.foliage_m) < MIN_FOLIAGE_POINTS or surface_m > MAX_FOLIAGE_DEPTH * self.ground_m:
            return np.nan
        return float(np.minimum(self.behind(surface_m), np.nan_to_num(self.ground_m, nan=np.inf)))

    def behind(self, surface: float) -> float:
        camera = self.shot.camera
        squareness = float(camera.attitude.camera_to_world[:, 2] @ depth_axis(camera))
        return surface / (1 - SURFACE_RADII * self.spread * squareness)

    def above(self, ground_m: float | None) -> float:
        """A crown's middle is about one radius above the ground."""
        known = ground_m is not None and ground_m > 0 and looks_down(self.shot.camera)
        return (ground_m or 0) / (1 + self.spread) if known else np.nan


def make_views(
    shots: Sequence[Shot], boxes: Mapping[str, Boxes], looks: Looks, crowns: Geometries, fruit_mm: float | None
) -> tuple[list[View], Scale]:
    """A view for each of at least one shot. `crowns` are the tree map's geometries in the flight's frame, if any."""
    evidence = _gather(shots, boxes, looks)
    in_fruit = np.array([e.behind(e.fruit_diameters) for e in evidence])
    laps, by_laps = _by_laps(evidence, in_fruit)
    witnesses = {
        Scale.LAPS: by_laps,
        Scale.PARALLAX: np.array([e.by_parallax for e in evidence]),
        Scale.TREE_MAP: _by_tree_map(evidence, crowns),
        Scale.GIVEN_FRUIT: in_fruit * (np.nan if fruit_mm is None else fruit_mm / 1000),
        Scale.GROUND: np.array([e.above(e.ground_m) for e in evidence]),
    }
    take_off = np.array([e.above(e.shot.photo.height_m) for e in evidence])
    scale, diameter_m = _fruit_diameter(witnesses, take_off, in_fruit, shots)
    # Fruit size is steady from photo to photo, but trees differ: a measured depth has the last word.
    depths_m = in_fruit * diameter_m
    measured = _first_known(by_laps, witnesses[Scale.PARALLAX], witnesses[Scale.TREE_MAP])
    slack = np.where([shot.photo.rtk for shot in shots], 1 + AGREEMENT, 1 + PLAIN_GPS_AGREEMENT)
    depths_m = _first_known(depths_m.clip(measured / slack, measured * slack), measured, depths_m)
    depths_m = _first_known(depths_m, witnesses[Scale.GROUND])
    if np.isnan(depths_m).all():
        scale, depths_m = Scale.TAKE_OFF, take_off
    if np.isnan(depths_m).all():
        scale, depths_m = Scale.NOTHING, np.full(len(shots), TYPICAL_DEPTH_M)
    views = [_view(e, depth_m) for e, depth_m in zip(evidence, _borrow(depths_m, shots), strict=True)]
    for lap in laps:
        views[lap.rows] = _on_one_tree(evidence[lap.rows], depths_m[lap.rows])
    return views, scale


def _gather(shots: Sequence[Shot], boxes: Mapping[str, Boxes], looks: Looks) -> list[_Evidence]:
    turned = reversed_yaws(looks.ties)
    foliage, ground = (defaultdict[str, list[Floats]](lambda: [np.empty((0, 3))]) for _ in range(2))
    for pair in looks.ties:
        if pair.turned == tuple(name in turned for name in pair.names):
            for name, offsets_m in zip(pair.names, pair.offsets_m, strict=True):
                foliage[name].append(offsets_m[pair.on_foliage])
                ground[name].append(offsets_m[~pair.on_foliage])
    evidence = []
    for tagged in shots:
        name = tagged.photo.name
        shot = tagged.turned() if name in turned else tagged
        sightings = locatable([Sighting.of(o, shot.camera) for o in looks.outlines.get(name, [])], shot.camera)
        ground_m = _depth(np.vstack(ground[name]), shot) if looks_down(shot.camera) else np.nan
        fruit = _depth(_fruit_offsets(_on_crowns(boxes.get(name, Boxes.of()), sightings, shot.camera), shot), shot)
        evidence.append(_Evidence(shot, sightings, np.vstack(foliage[name]), ground_m, fruit))
    return evidence


def _fruit_offsets(fruit: Boxes, shot: Shot) -> Floats:
    """N by 3 from the camera, in fruit diameters. A half-hidden fruit still shows its diameter on its longer side."""
    rays = shot.camera.pixel_to_ray(fruit.centre_xy)
    depths = shot.camera.lens.focal_px / np.maximum(fruit.extent_xy.max(axis=1), 1)
    return np.asarray(rays * (depths / (rays @ shot.camera.attitude.camera_to_world[:, 2]))[:, None])


def _on_crowns(fruit: Boxes, sightings: Sequence[Sighting], camera: Camera) -> Boxes:
    """The boxes on the subject or on whole crowns. The side of a neighbour tells nothing of a barren tree's depth."""
    main, rays = subject(sightings, camera), camera.pixel_to_ray(fruit.centre_xy)
    crowns = [fruit[s.holds(rays)] for s in sightings if s is main or s.cut <= MAX_CUT] or [fruit]
    return Boxes.join(own[in_front(own, camera)] for own in crowns)


def _depth(offsets: Floats, shot: Shot) -> float:
    """The median depth of the more central half of some points, since the next terrace may fill the edges."""
    if len(offsets) < MIN_POINTS:
        return np.nan
    centrality = offsets @ shot.camera.attitude.camera_to_world[:, 2] / np.linalg.norm(offsets, axis=1)
    central = np.argsort(-centrality, kind="stable")[: max(len(offsets) // 2, MIN_POINTS)]
    depth = float(np.median(offsets[central] @ depth_axis(shot.camera)))
    return depth if depth > 0 else np.nan


def _by_laps(evidence: Sequence[_Evidence], in_fruit: Floats) -> tuple[list[Lap], Floats]:
    """The laps, and their photos' depths. Round a barren tree, the crown's width tells which photos are nearer."""
    steepness = np.array([photo.aim @ depth_axis(photo.shot.camera) for photo in evidence])
    sizes = np.column_stack([in_fruit, [1 / photo.whole_spread for photo in evidence]]) / steepness[:, None]
    laps = find_laps([photo.shot for photo in evidence], np.array([photo.aim for photo in evidence]), sizes)
    ranges_m = np.full(len(evidence), np.nan)
    for lap in laps:
        ranges_m[lap.rows] = lap.ranges_m
    return laps, ranges_m * steepness


def _on_one_tree(lap: Sequence[_Evidence], depths_m: Floats) -> list[View]:
    """The views of a lap, moved so that their subjects have one width and one place, whatever the jitter of GPS."""
    spreads = np.array([photo.whole_spread for photo in lap])
    if np.isfinite(spreads).any():
        depths_m = _first_known(np.nanmedian(depths_m * spreads) / spreads, depths_m)
    views = [_view(photo, depth_m) for photo, depth_m in zip(lap, depths_m, strict=True)]
    places_m = np.array([view.subject_m for view in views])
    return [view.shifted(step_m) for view, step_m in zip(views, places_m.mean(axis=0) - places_m, strict=True)]


def _by_tree_map(evidence: Sequence[_Evidence], crowns: Geometries) -> Floats:
    index = KDTree(centres(crowns))
    return np.array(
        [
            _by_crown_size(photo, index, crowns) if looks_down(photo.shot.camera) else _by_tree_ahead(photo, index)
            for photo in evidence
        ]
    )


def _by_crown_size(photo: _Evidence, index: KDTree, crowns: Geometries) -> float:
    """The depth at which a whole crown below the camera is as wide as the map draws it."""
    main = subject(photo.sightings, photo.shot.camera)
    # In a picture of many small crowns, the one in the middle need not be the one nearest the GPS position.
    if not (main and main.cut <= MAX_CUT and main.axis @ DOWN >= OVERHEAD_COSINE and main.radius >= TYPICAL_SPREAD):
        return np.nan
    distance_m, tree = index.query(photo.shot.camera.position_m[:2])
    if distance_m > MAP_REACH_M or not crowns[tree].area:
        return np.nan
    return float(np.sqrt(crowns[tree].area / np.pi) / photo.spread)


def _by_tree_ahead(photo: _Evidence, index: KDTree) -> float:
    """The distance to the first tree of the map in front of a camera that looks across."""
    camera = photo.shot.camera
    heading = camera.attitude.camera_to_world[:2, 2]
    steps_m = index.data[index.query_ball_point(camera.position_m[:2], AHEAD_M)] - camera.position_m[:2]
    ahead = steps_m @ heading > AHEAD_COSINE * np.linalg.norm(steps_m, axis=1) * np.linalg.norm(heading)
    return float(min(steps_m[ahead] @ heading / (heading @ heading), default=np.nan))


def _fruit_diameter(
    witnesses: Mapping[Scale, Floats], take_off: Floats, in_fruit: Floats, shots: Sequence[Shot]
) -> tuple[Scale, float]:
    """The best witness of the scale, and the crop's diameter in metres by it (NaN for a flight without fruit)."""
    if np.isnan(in_fruit).all():
        return next((s for s, depths in witnesses.items() if np.isfinite(depths).any()), Scale.NOTHING), np.nan
    enough = MIN_WITNESSED * np.isfinite(in_fruit).sum()
    for scale, depths_m in witnesses.items():
        if np.isfinite(depths_m / in_fruit).sum() >= enough:
            return scale, float(np.nanmedian(depths_m / in_fruit))
    diameters_m = (take_off / in_fruit)[np.isfinite(take_off / in_fruit)]
    if len(diameters_m) >= enough:
        typical_m = float(np.median(diameters_m))
        steady = np.median(np.abs(diameters_m / typical_m - 1)) <= AGREEMENT
        if steady and FRUIT_RANGE_M[0] <= typical_m <= FRUIT_RANGE_M[1] and not _would_overlap(shots, take_off):
            return Scale.TAKE_OFF, typical_m
    return Scale.TYPICAL_FRUIT, TYPICAL_FRUIT_M


def _would_overlap(shots: Sequence[Shot], depths_m: Floats) -> bool:
    """Whether most photos would share half their picture with the next. They would then have shown parallax."""
    steps = [
        np.linalg.norm(baseline(shot, after)) / (depth_m * shot.photo.height / shot.camera.lens.focal_px)
        for shot, after, depth_m in zip(shots, shots[1:], depths_m, strict=False)
        if np.isfinite(depth_m) and far_enough_apart(shot, after)
    ]
    return bool(steps and np.median(steps) < 0.5)


def _first_known(*choices: Floats) -> Floats:
    table = np.array(choices)
    return np.asarray(table[np.isfinite(table).argmax(axis=0), np.arange(table.shape[1])])


def _borrow(depths_m: Floats, shots: Sequence[Shot]) -> Floats:
    """Give each photo without a depth that of the nearest photo with one, allowing for a climb between them."""
    known = np.flatnonzero(np.isfinite(depths_m))
    places_m = np.array([shot.camera.position_m[:2] for shot in shots])
    index, filled = KDTree(places_m[known]), depths_m.copy()
    for row in np.flatnonzero(np.isnan(depths_m)).tolist():
        lender = known[index.query(places_m[row])[1]]
        depth_m, rise_m = depths_m[lender], shots[lender].rise_to(shots[row])
        # A small rise is the drone following the ground or the tree tops.
        climbed = looks_down(shots[row].camera) and abs(rise_m) > depth_m / 2
        filled[row] = max(depth_m + rise_m, min(depth_m, TYPICAL_DEPTH_M)) if climbed else depth_m
    return filled


def _view(photo: _Evidence, depth_m: float) -> View:
    camera, axis = photo.shot.camera, depth_axis(photo.shot.camera)
    forward = camera.attitude.camera_to_world[:, 2]
    distances_m = np.array([depth_m * _own_depth(s, photo) / (s.axis @ axis) for s in photo.sightings])
    aim = photo.sightings[0].axis if photo.sightings and not looks_down(camera) else forward
    height_m = float(depth_m * (aim @ DOWN) / (aim @ axis))
    ground_m = (
        photo.ground_m if photo.ground_m > (1 - AGREEMENT) * height_m else max(height_m, 0) + photo.spread * depth_m
    )
    placed = replace(camera, position_m=np.append(camera.position_m[:2], height_m))
    return View(photo.shot, placed, float(depth_m / (forward @ axis)), ground_m, photo.sightings, distances_m)


def _own_depth(sighting: Sighting, photo: _Evidence) -> float:
    """A crown's depth as a share of the photo's, where tie points fall on it: it may stand a terrace lower."""
    share = _depth(photo.foliage_m[sighting.holds(photo.foliage_m)], photo.shot) / _depth(photo.foliage_m, photo.shot)
    return share if np.isfinite(share) else 1.0

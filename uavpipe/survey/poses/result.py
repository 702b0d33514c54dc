"""A flight's poses: bundles of solved photos, and the rest by their tags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uavpipe.errors import PhotoError
from uavpipe.flight.camera import Attitude, Camera, Floats
from uavpipe.flight.photo import Photo
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.frame import Placement, Shot
from uavpipe.survey.poses.averaging import unreversed, yaw_misses_rad
from uavpipe.survey.poses.model import changed_lens
from uavpipe.survey.poses.priors import Priors, groups, read_priors
from uavpipe.survey.poses.solving import GIVEN_BUNDLE
from uavpipe.survey.poses.stages import solve_flight
from uavpipe.survey.work import Arrays, Work

NEIGHBOURS = 3  # solved photos on each side, in the order flown, that correct a loose photo's tags
UNREGISTERED = "too little in common with other photos to refine its pose; fly with more overlap"


@dataclass(frozen=True, eq=False)
class Poses:
    """Each photo is in one bundle, or loose, or has no pose."""

    bundles: list[Bundle] = field(default_factory=list)  # the largest first
    loose: list[Shot] = field(default_factory=list)  # by their tags, corrected by their solved neighbours; as flown
    reasons: dict[str, str] = field(default_factory=dict)  # why each photo outside the bundles is so
    turned: set[str] = field(default_factory=set)  # whose yaw tag is reversed; their shots are the right way round
    unreadable: dict[str, str] = field(default_factory=dict)  # with the reason. They keep a tagged or given pose

    @property
    def shots(self) -> list[Shot]:
        """Of every photo that has a pose."""
        return [*(shot for bundle in self.bundles for shot in bundle.shots), *self.loose]


def solve_poses(photos: Sequence[Photo], placement: Placement, given: Mapping[str, Camera], work: Work) -> Poses:
    """Refine the poses of `photos` from their pixels. `given` cameras, in the placement's frame, are not changed."""
    by_name = {photo.name: photo for photo in photos}
    flown = [by_name[name] for name in placement.batteries if name in by_name]
    if not any(photo.name in given or photo.name in placement.positions_m for photo in flown):
        return Poses(reasons={photo.name: placement.reasons[photo.name] for photo in flown})
    return _solve(flown, read_priors(flown, placement, given), placement, given, work)


def solve_adrift(flown: Sequence[Photo], placement: Placement, work: Work) -> Poses:
    """One video's keyframes, in order, in a level frame of their own that has no true scale. None is loose."""
    altitudes_m = {p.name: placement.positions_m[p.name][2] for p in flown if p.name in placement.positions_m}
    altitudes_m = altitudes_m or {p.name: p.height_m for p in flown if p.height_m is not None} or {flown[0].name: 0.0}
    positions_m = {name: np.array([0.0, 0.0, altitude_m]) for name, altitude_m in altitudes_m.items()}
    own = Placement(None, positions_m, [], {}, dict.fromkeys((photo.name for photo in flown), 0))
    priors = read_priors(flown, own, {})
    priors = replace(priors, located=priors.located & False, range_m=np.full(len(flown), np.median(priors.range_m)))
    return _solve(flown, priors, own, {}, work)


def _solve(
    flown: Sequence[Photo], priors: Priors, placement: Placement, given: Mapping[str, Camera], work: Work
) -> Poses:
    solved, unreadable = solve_flight(flown, priors, work)
    shots, labels, ties_m = _solved_shots(flown, priors, {} if isinstance(solved, PhotoError) else solved)
    for number in np.flatnonzero(priors.given).tolist():
        shots[number], labels[number] = Shot(flown[number], given[flown[number].name]), GIVEN_BUNDLE
    numbers = np.array(sorted(shots), np.intp)
    members = sorted(groups(np.array([labels[number] for number in numbers], np.intp)), key=len, reverse=True)
    bundles = [
        Bundle(
            [shots[n] for n in numbers[rows]], {flown[n].name: ties_m.get(n, np.empty((0, 3))) for n in numbers[rows]}
        )
        for rows in members
    ]
    loose, turned = _corrected(flown, placement, shots)
    left = [photo.name for number, photo in enumerate(flown) if number not in shots]
    cause = f"the flight could not be solved: {solved}" if isinstance(solved, PhotoError) else UNREGISTERED
    reasons = {name: unreadable.get(name) or placement.reasons.get(name, cause) for name in left}
    return Poses(bundles, loose, reasons, turned, unreadable)


def _solved_shots(
    flown: Sequence[Photo], priors: Priors, solved: Arrays
) -> tuple[dict[int, Shot], dict[int, int], dict[int, Floats]]:
    """Shots, bundle labels and tie points, by flight number."""
    if not solved:
        return {}, {}, {}
    numbers, shots = solved["number"].tolist(), {}
    for row, number in enumerate(numbers):
        lens = changed_lens(priors.lenses[number], solved["lens_change"][row])
        camera = Camera(lens, solved["position_m"][row], Attitude.from_matrix(solved["rotation"][row]))
        shots[number] = Shot(flown[number], camera)
    ties_m = {int(solved["tie_number"][rows[0]]): solved["tie_m"][rows] for rows in groups(solved["tie_number"])}
    return shots, dict(zip(numbers, solved["bundle"].tolist(), strict=True)), ties_m


def _corrected(flown: Sequence[Photo], placement: Placement, solved: Mapping[int, Shot]) -> tuple[list[Shot], set[str]]:
    """The loose shots, and the names of all photos whose yaw tag is reversed."""
    by_name = {shot.photo.name: shot for shot in placement.shots}
    tagged = {number: by_name[photo.name] for number, photo in enumerate(flown) if photo.name in by_name}
    known = np.array([number for number in tagged if number in solved], np.intp)
    before, after = (
        np.array([shots[number].camera.attitude.camera_to_world for number in known]).reshape(-1, 3, 3)
        for shots in (tagged, solved)
    )
    misses_rad = yaw_misses_rad(before, after)
    is_reversed = np.abs(misses_rad) > np.pi / 2
    turned = {flown[number].name for number in known[is_reversed]}
    moves_m = np.array([solved[number].camera.position_m - tagged[number].camera.position_m for number in known])
    lenses = {(flown[number].camera_model, flown[number].lens): solved[number].camera.lens for number in known}
    batteries = np.array([placement.batteries[flown[number].name] for number in known])
    loose = []
    for number, shot in tagged.items():
        if number in solved:
            continue
        photo, camera, place = shot.photo, shot.camera, int(np.searchsorted(known, number))
        camera = replace(camera, lens=lenses.get((photo.camera_model, photo.lens), camera.lens))
        near = np.arange(max(place - NEIGHBOURS, 0), min(place + NEIGHBOURS, len(known)))
        if len(near := near[batteries[near] == placement.batteries[photo.name]]):
            # Yaw tags are reversed for a whole pass at a time.
            if {place - 1, place} <= set(near[is_reversed[near]].tolist()):
                turned.add(photo.name)
            yaw_deg = camera.attitude.yaw_deg - float(np.degrees(np.median(unreversed(misses_rad[near]))))
            attitude = replace(camera.attitude, yaw_deg=yaw_deg + 180 * (photo.name in turned))
            camera = Camera(camera.lens, camera.position_m + np.median(moves_m[near], axis=0), attitude)
        loose.append(Shot(photo, camera))
    return loose, turned

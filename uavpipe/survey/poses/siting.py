"""The size, heading and place of a video that was solved in a frame of its own, and how sure those are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from uavpipe.boxes import Boxes
from uavpipe.flight.camera import Camera, Floats
from uavpipe.settings import TYPICAL_FRUIT_MM
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.frame import Frame, Shot
from uavpipe.survey.poses.priors import COMPASS_RAD, groups

# Standard deviations of the logarithm of the scale, by its source.
BY_SPEED, BY_HEIGHT, BY_FRUIT, BY_ANY_FRUIT, BY_NOTHING = 0.04, 0.12, 0.12, 0.4, 0.7
BY_FAR_TIES = 0.25  # added where few tie points lie on fruit: those beside it may be on the soil behind
TAKE_OFF_M = 0.7  # between the level of the take-off point and that of the trees' feet
LEAST_HEIGHT_M, LEAST_FLOWN_M, LEAST_BOXES = 1.5, 3.0, 20
TAILS = 4  # Student's degrees of freedom: any one source may be far off, as height is on a hill
MAX_STEP_S = 2.0  # between keyframes whose mean speed gives the way between them
GROUND_QUANTILE = 0.15  # of the heights of the tie points, many of which lie on the soil
SLACK_M, SLACK_SHARE = 0.4, 0.01  # a digit changes early or late by GPS's wander, and by the solved track's own drift
FALSE_COMPASS = 1e-4  # the weight of any other heading: a yaw tag may be reversed
LOG_SCALES = np.arange(-1.6, 1.6, 0.01)
TURNS_RAD = np.radians(np.arange(-180, 180, 0.5))


@dataclass(frozen=True)
class Siting:
    """(east + i north) becomes `factor` times that, plus `shift_m`. Errors are standard deviations."""

    factor: complex
    scale_error: float  # as a share
    shift_m: complex = 0j
    turn_error_rad: float = np.inf
    place_error_m: float = np.inf  # of the middle of the track
    swing_m: float = np.inf  # what the errors of scale and turn add to that at its ends

    def of_points(self, points_m: Floats, level_m: float) -> Floats:
        """N by 3 points, moved. Heights are scaled about `level_m`."""
        places = points_m[:, :2] @ (1, 1j) * self.factor + self.shift_m
        return np.column_stack([places.real, places.imag, level_m + (points_m[:, 2] - level_m) * abs(self.factor)])

    def moved(self, bundles: Sequence[Bundle]) -> list[Bundle]:
        """The cameras keep their usual altitude."""
        level_m = float(np.median([shot.camera.position_m[2] for bundle in bundles for shot in bundle.shots]))

        def of_shot(shot: Shot) -> Shot:
            camera, turn_deg = shot.camera, float(np.angle(self.factor, deg=True))
            attitude = replace(camera.attitude, yaw_deg=camera.attitude.yaw_deg - turn_deg)
            return Shot(shot.photo, Camera(camera.lens, self.of_points(camera.position_m[None], level_m)[0], attitude))

        return [
            Bundle(
                [*map(of_shot, own.shots)], {name: self.of_points(ties, level_m) for name, ties in own.ties_m.items()}
            )
            for own in bundles
        ]


def site(bundles: Sequence[Bundle], frame: Frame | None, boxes: Mapping[str, Boxes], fruit_mm: float | None) -> Siting:
    """For at least one bundle of one video. Without positions, it has only a scale.

    A rounded position says that the camera was somewhere in a cell. Every scale and turn of the solved track is weighed
    by the room that it leaves for a shift with which each keyframe is in its cell.
    """
    sources = [*_by_speed(bundles), *_by_height(bundles), *_by_fruit(bundles, boxes, fruit_mm), (1.0, BY_NOTHING)]
    beliefs = sum(np.log1p(((LOG_SCALES - np.log(scale)) / error) ** 2 / TAILS) for scale, error in sources)
    of_scale = np.exp(-(TAILS + 1) / 2 * (beliefs - np.min(beliefs)))
    shots = [shot for bundle in bundles for shot in bundle.shots if shot.photo.lon_lat]
    if frame is None or not shots:
        log_scale, scale_error = _moments(LOG_SCALES, of_scale)
        return Siting(complex(np.exp(log_scale)), scale_error)
    places = np.array([shot.camera.position_m[:2] for shot in shots]) @ (1, 1j)
    middle = places.mean()
    weights, shifts_m, squares_m2 = _in_cells(places - middle, *_cells_m(shots, frame))
    weights = weights * of_scale
    if all(shot.photo.attitude for shot in shots):
        weights *= _bell(TURNS_RAD / COMPASS_RAD)[:, None] + FALSE_COMPASS
    log_scale, scale_error = _moments(LOG_SCALES, weights.sum(axis=0) + 1e-300)
    if not weights.sum() > 0:  # no such track fits the cells
        return Siting(complex(np.exp(_moments(LOG_SCALES, of_scale)[0])), BY_NOTHING)
    weights /= weights.sum()
    turn_rad = float(np.angle(weights.sum(axis=1) @ np.exp(1j * TURNS_RAD)))
    turn_error_rad = np.sqrt(weights.sum(axis=1) @ np.angle(np.exp(1j * (TURNS_RAD - turn_rad))) ** 2)
    factor, shift_m = np.exp(log_scale + 1j * turn_rad), (weights * shifts_m).sum()
    swings_m = np.abs(np.exp(LOG_SCALES + 1j * TURNS_RAD[:, None]) - factor) * np.abs(places - middle).max()
    errors_m = (np.sqrt((weights * each).sum()) for each in (np.abs(shifts_m - shift_m) ** 2 + squares_m2, swings_m**2))
    return Siting(complex(factor), scale_error, complex(shift_m - factor * middle), turn_error_rad, *errors_m)


def _bell(sigmas: Floats) -> Floats:
    return np.asarray(np.exp(-(sigmas**2) / 2) / np.sqrt(2 * np.pi))


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def _cells_m(shots: Sequence[Shot], frame: Frame) -> tuple[Floats, Floats]:
    """N by 2 middles of the cells that the shots' positions were rounded to, and a cell's two sides."""
    step_deg = max(shot.photo.rounding_deg for shot in shots)
    middles = np.rint(np.array([shot.photo.lon_lat for shot in shots]) / step_deg) * step_deg
    sides_m = frame.to_metres(*middles[0] + step_deg / 2) - frame.to_metres(*middles[0] - step_deg / 2)
    return np.array([frame.to_metres(*middle) for middle in middles]), np.abs(sides_m)


def _in_cells(places: Floats, middles_m: Floats, sides_m: Floats) -> tuple[Floats, Floats, Floats]:
    """For each turn and scale of N complex places: the area of the shifts that fit, their mean and their variance."""
    slack_m = SLACK_M + SLACK_SHARE * float(np.hypot(*np.ptp(middles_m, axis=0)))
    scales, turned = np.exp(LOG_SCALES), np.exp(1j * TURNS_RAD)[:, None] * places
    areas, shifts_m, squares_m2 = np.ones((3, len(TURNS_RAD), len(scales))) * [[[1]], [[0]], [[0]]]
    for unit, along, middle_m, side_m in zip((1, 1j), (turned.real, turned.imag), middles_m.T, sides_m, strict=True):
        least_m, most_m = np.full(areas.shape, -np.inf), np.full(areas.shape, np.inf)
        for rows in groups(np.rint((middle_m - middle_m[0]) / side_m).astype(np.intp)):
            centre_m = middle_m[rows].mean()
            least_m = np.maximum(least_m, centre_m - side_m / 2 - np.outer(along[:, rows].min(axis=1), scales))
            most_m = np.minimum(most_m, centre_m + side_m / 2 - np.outer(along[:, rows].max(axis=1), scales))
        room = (most_m - least_m) / slack_m
        areas = areas * (room * ndtr(room) + _bell(room)).clip(0)  # what is left of it on average, with the slack
        shifts_m = shifts_m + unit * (least_m + most_m) / 2
        squares_m2 = squares_m2 + slack_m**2 * (1 + room.clip(0) ** 2 / 12)
    return areas, shifts_m, squares_m2


def _by_speed(bundles: Sequence[Bundle]) -> list[tuple[float, float]]:
    """Here and below: the scale and its error, if this source gives one."""
    flown_m = solved_m = 0.0
    for bundle in bundles:
        shots = bundle.shots
        times_s = np.diff([shot.photo.filmed.time_s if shot.photo.filmed else np.nan for shot in shots])
        speeds_m_s = np.array([shot.photo.speed_m_s for shot in shots], float)
        steps_m = times_s * (speeds_m_s[:-1] + speeds_m_s[1:]) / 2
        usable = np.isfinite(steps_m) & (times_s < MAX_STEP_S)
        flown_m += steps_m[usable].sum()
        solved_m += np.hypot(*np.diff([shot.camera.position_m[:2] for shot in shots], axis=0)[usable].T).sum()
    return [(flown_m / solved_m, BY_SPEED)] if flown_m > LEAST_FLOWN_M else []


def _by_height(bundles: Sequence[Bundle]) -> list[tuple[float, float]]:
    pairs = [
        (shot.photo.height_m, shot.camera.position_m[2] - np.quantile(ties_m[:, 2], GROUND_QUANTILE))
        for bundle in bundles
        for shot in bundle.shots
        if shot.photo.height_m is not None and len(ties_m := bundle.ties_m[shot.photo.name])
    ]
    tagged_m, solved_m = np.median(pairs or [(0.0, 0.0)], axis=0)
    usable = tagged_m > LEAST_HEIGHT_M and solved_m > 0
    return [(tagged_m / solved_m, float(np.hypot(BY_HEIGHT, TAKE_OFF_M / tagged_m)))] if usable else []


def _by_fruit(
    bundles: Sequence[Bundle], boxes: Mapping[str, Boxes], fruit_mm: float | None
) -> list[tuple[float, float]]:
    """A fruit is about as far away as a tie point that lies on it or next to it in the picture."""
    pairs = [np.empty((0, 2))]
    for bundle in bundles:
        for shot in bundle.shots:
            own, camera = boxes.get(shot.photo.name), shot.camera
            ties_xy = camera.world_to_pixel(bundle.ties_m[shot.photo.name])
            if own and (shown := np.isfinite(ties_xy[:, 0])).any():
                apart_px, tie = KDTree(ties_xy[shown]).query(own.centre_xy)
                sizes_m = own.size_px * bundle.depths_m(shot)[shown][tie] / camera.lens.focal_px
                pairs.append(np.column_stack([apart_px / own.size_px.clip(1), sizes_m]))
    apart, diameters_m = np.vstack(pairs).T
    if len(apart) < LEAST_BOXES:
        return []
    reach = max(np.sort(apart)[LEAST_BOXES - 1], 1)
    scale = (fruit_mm or TYPICAL_FRUIT_MM) / 1000 / float(np.median(diameters_m[apart <= reach]))
    return [(scale, float(np.hypot(BY_FRUIT if fruit_mm else BY_ANY_FRUIT, BY_FAR_TIES * (reach > 1))))]

"""A solved block's photos, upright and on the Earth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera, Floats, Lens
from uavpipe.flight.earth import EARTH_RADIUS_M, local_to_ecef, to_ecef, to_geographic
from uavpipe.flight.photo import MIRRORED, QUARTER_TURNS, Photo
from uavpipe.survey.frame import Frame, Placement
from uavpipe.survey.imported.agreement import MAX_TILT_DEG, check_place, tilt_deg
from uavpipe.survey.imported.fitting import INDEPENDENT_FIXES, fit_to_tags
from uavpipe.survey.imported.grids import utm_zones, whole_grid
from uavpipe.survey.imported.names import SAME_PLACE_M
from uavpipe.survey.imported.optics import Optics
from uavpipe.survey.imported.solution import Georeference, Solved

MAX_LENS_ERROR = 0.003  # of the longer side: 12 px in 4000, which is a whole fruit
MAX_SCATTER_M = 5.0  # the median distance from the tags, their common error apart. Plain GPS gives under 2
COMMON_ERROR_M = 0.3  # a solution is fitted to its fixes, and is seldom farther off unless ground control moved it
CLEARLY_LIKELIER = 4.0  # in twice the log likelihood: two standard errors
QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1.0]])  # right and down once a picture is turned clockwise

Lenses = dict[tuple[Optics, int, int], tuple[Lens, float] | None]  # by the size that they were fitted at


@dataclass(frozen=True, eq=False)
class Placed:
    """Photos that are one rigid block, with their solved lenses and poses in place of their tags."""

    photos: list[Photo]
    ecef_m: Floats  # N by 3
    cameras_to_ecef: Floats  # N by 3 by 3
    lens_error_px: float

    def cameras(self, frame: Frame) -> dict[str, Camera]:
        """Moved as one body, so that they agree exactly as they did. The block's middle is where its tags say."""
        centre_m = np.median(self.ecef_m, axis=0)
        lon, lat, altitude_m = to_geographic(centre_m[None])[0]
        right, down, _ = Attitude(frame.north_deg(lon, lat), -90).camera_to_world.T
        rotation = np.column_stack([right, -down, (0, 0, 1)]) @ local_to_ecef(lon, lat).T
        scale = EARTH_RADIUS_M / (EARTH_RADIUS_M + altitude_m)  # the frame's metres are those of the ellipsoid
        positions_m = scale * (self.ecef_m - centre_m) @ rotation.T + (*frame.to_metres(lon, lat), altitude_m)
        return {
            photo.name: Camera(photo.lens, position_m, Attitude.from_matrix(rotation @ to_earth))
            for photo, position_m, to_earth in zip(self.photos, positions_m, self.cameras_to_ecef, strict=True)
            if photo.lens
        }


def place_block(
    path: Path, pairs: Sequence[tuple[Solved, Photo]], georeferences: list[Georeference], tags: Placement
) -> Placed | str:
    """The placed block, or why it cannot be placed. Raises InputError if it cannot be these photos' solution."""
    photos, fits = [photo for _, photo in pairs], Lenses()
    lenses, upright, errors_px = zip(*(_upright(path, solved, photo, fits) for solved, photo in pairs), strict=True)
    positions, rotations = np.array([solved.position for solved, _ in pairs]), np.array(upright)
    fixes = [photo.lon_lat if photo.name in tags.positions_m else solved.lon_lat for solved, photo in pairs]
    given = _likeliest(georeferences, positions, fixes) if georeferences else _in_utm(positions, fixes)
    georeference = given or fit_to_tags(photos, positions, rotations, tags)
    if georeference is None:
        return "the solution is not georeferenced, and the photos' GPS positions are too few, close or much in line"

    ecef_m, cameras_to_ecef = georeference.to_ecef(positions), georeference.rotation @ rotations
    solved = []
    for photo, lens, place, to_earth in zip(photos, lenses, to_geographic(ecef_m), cameras_to_ecef, strict=True):
        lon, lat, altitude_m = place.tolist()
        attitude = Attitude.from_matrix(local_to_ecef(lon, lat).T @ to_earth)
        solved.append(replace(photo, lens=lens, lon_lat=(lon, lat), altitude_m=altitude_m, attitude=attitude))
    if given:
        check_place(path, photos, solved)
    if (scatter_m := _misses_m(ecef_m, fixes)[1]) > MAX_SCATTER_M:
        return f"the cameras lie {scatter_m:.0f} m from the pattern of the photos' GPS positions"
    if (tilt := tilt_deg(photos, [photo.attitude for photo in solved]) or 0) > MAX_TILT_DEG:
        return f"the cameras are tilted {tilt:.0f}° from the photos' gimbal angles"
    return Placed(solved, ecef_m, cameras_to_ecef, max(errors_px))


def _upright(path: Path, solved: Solved, photo: Photo, fits: Lenses) -> tuple[Lens, Floats, float]:
    """The lens and rotation of the upright, full-size photo, and the lens's error in pixels."""
    optics, turns = solved.optics, QUARTER_TURNS[photo.orientation]
    remedy = "or run without --poses"
    if photo.orientation in MIRRORED:
        raise InputError(f"{path}: {photo.name} is stored mirrored; solve the camera's own files, {remedy}")
    size = (photo.height, photo.width) if turns % 2 else (photo.width, photo.height)
    if optics.project and not optics.has_shape(*size):  # copies that were resized may also have been turned upright
        size, turns = (photo.width, photo.height), 0
        if not optics.has_shape(*size):
            raise InputError(
                f"{path}: {photo.name} is {size[0]} x {size[1]} pixels but was solved at {optics.width} x "
                f"{optics.height}; give poses of the whole photos, neither cropped nor undistorted, {remedy}"
            )
    if (optics, *size) not in fits:
        fits[optics, *size] = optics.nearest_lens(*size)
    fit = fits[optics, *size]
    if fit is None or fit[1] > MAX_LENS_ERROR * max(size):
        raise InputError(
            f"{path}: the {optics.model} lens of {photo.name} is not a pinhole with square pixels and Brown's "
            f"distortion, the only kind that is supported; solve again with such a lens, {remedy}"
        )
    return fit[0].turned(turns), solved.camera_to_block @ np.linalg.matrix_power(QUARTER_TURN, turns), fit[1]


def _misses_m(ecef_m: Floats, fixes: Sequence[tuple[float, float] | None]) -> tuple[float, float, int]:
    """The level distance that positions lie from their fixes in common, the median beyond that, and their number."""
    has_fix = [fix is not None for fix in fixes]
    if not any(has_fix):
        return 0.0, 0.0, 0
    misses_m = to_ecef(to_geographic(ecef_m[has_fix])[:, :2]) - to_ecef([fix for fix in fixes if fix])
    common_m = np.median(misses_m, axis=0)
    return float(np.linalg.norm(common_m)), float(np.median(np.linalg.norm(misses_m - common_m, axis=1))), len(misses_m)


def _likeliest(
    georeferences: list[Georeference], positions: Floats, fixes: Sequence[tuple[float, float] | None]
) -> Georeference:
    """The first, unless another is clearly nearer the fixes. Frames that the fixes cannot tell apart are much alike.

    The cost is twice the negative log likelihood: of a normal scatter of unknown size, and a Cauchy common error.
    """
    costs = []
    for rank, georeference in enumerate(georeferences):
        common_m, scatter_m, count = _misses_m(georeference.to_ecef(positions), fixes)
        shape = 2 * np.clip(count - 1, 0, INDEPENDENT_FIXES) * np.log(scatter_m**2 + 1e-6)
        costs.append(shape + 3 * np.log1p((common_m / COMMON_ERROR_M) ** 2) + rank * CLEARLY_LIKELIER)
    return georeferences[int(np.argmin(costs))]


def _in_utm(positions: Floats, fixes: Sequence[tuple[float, float] | None]) -> Georeference | None:
    """If the block's coordinates, read as UTM, are where its photos were taken."""
    known = np.array([fix for fix in fixes if fix])
    if not len(known):
        return None
    middle = Frame.around(known)
    for zone in utm_zones(middle.lon, middle.lat):
        georeference = whole_grid(zone, np.median(positions, axis=0))
        if georeference and _misses_m(georeference.to_ecef(positions), fixes)[0] < SAME_PLACE_M:
            return georeference
    return None

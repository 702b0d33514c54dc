"""Placing a block of unknown frame by its photos' tags.

One least-squares problem weighs GPS against the gimbal. A wide block is turned by its GPS; a line of photos, or a ring
round one tree, gets from the gimbal what GPS cannot give.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its slower parts load when they are first used
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Floats
from uavpipe.flight.earth import to_ecef
from uavpipe.flight.photo import Photo
from uavpipe.survey.frame import Frame, Placement
from uavpipe.survey.imported.grids import topocentric
from uavpipe.survey.imported.solution import Georeference

# Standard errors. Those of the angles are of a whole block's mean, since a gimbal errs alike in every photo.
WANDER_M, RTK_M = 0.2, 0.02  # the least error of one position against the rest of its battery, without and with RTK
BATTERY_M = (2.0, 2.0, 15.0)  # east, north and up, of a battery as a whole without RTK
TILT_RAD, YAW_RAD, LEVEL_RAD = np.radians([0.5, 5.0, 3.0])
INDEPENDENT_FIXES = 10  # GPS drifts slowly, so the photos of a battery are worth no more than this many
OUTLIER = 4.0  # times the median error, at which a tag has a quarter of its weight
ROUNDS = 6
MAX_TURN_ERROR_RAD, MAX_SCALE_ERROR = np.radians(15.0), 0.25  # beyond these the tags do not place a block


def fit_to_tags(photos: Sequence[Photo], positions: Floats, rotations: Floats, tags: Placement) -> Georeference | None:
    """From N photos' positions and upright N by 3 by 3 rotations in the block. None if the tags leave it undecided."""
    has_fix = np.array([photo.name in tags.positions_m for photo in photos])
    if has_fix.sum() < 2:
        return None
    fixed = [photo for photo in photos if photo.name in tags.positions_m]
    places = np.array([(*photo.lon_lat, tags.positions_m[photo.name][2]) for photo in fixed if photo.lon_lat])
    middle = Frame.around(places[:, :2])
    local, centre = topocentric(middle.lon, middle.lat, 0.0), np.median(positions[has_fix], axis=0)
    batteries = np.unique([2 * tags.batteries[photo.name] + photo.rtk for photo in fixed], return_inverse=True)
    gimbals = np.array([photo.attitude.camera_to_world for photo in photos if photo.attitude]).reshape(-1, 3, 3)
    aimed = rotations[[photo.attitude is not None for photo in photos]]
    problem = _Problem(
        positions[has_fix] - centre,
        (to_ecef(places) - local.origin_m) @ local.matrix,
        batteries[1],
        batteries[0] % 2 == 1,
        rotations,
        *(_consensus(np.einsum("nij,nj->ni", aimed, gimbals[:, axis])) for axis in (2, 1)),
    )
    found = problem.solve()
    if found is None:
        return None
    matrix, shift_m = found
    return Georeference(local.matrix @ matrix, local.to_ecef(shift_m - matrix @ centre))


def _trust(errors: Floats, least: float | Floats) -> Floats:
    """Weights that fall to nothing for outliers."""
    return np.asarray((1 + (errors / (OUTLIER * np.maximum(np.median(errors), least))) ** 2) ** -2)


def _consensus(directions: Floats) -> Floats | None:
    """The direction that most of N by 3 agree on. None without a clear majority, as when half the yaws are reversed."""
    if not len(directions):
        return None
    mean = _trust(np.linalg.norm(directions - np.median(directions, axis=0), axis=1), TILT_RAD)
    agreed = np.average(directions, axis=0, weights=mean)
    return agreed / np.linalg.norm(agreed) if np.linalg.norm(agreed) > 0.8 else None


@dataclass(frozen=True, eq=False)
class _Problem:
    positions: Floats  # N by 3, in the block
    fixes_m: Floats  # N by 3: east, north and up
    batteries: NDArray[np.intp]  # of each fix, from 0
    rtk: NDArray[np.bool_]  # of each battery
    rotations: Floats
    up: Floats | None  # in the block, by the gimbal
    north: Floats | None

    def solve(self) -> tuple[Floats, Floats] | None:
        """The matrix and shift from the block to east, north and up."""
        spreads = [np.linalg.norm(p - np.median(p, axis=0), axis=1) for p in (self.positions, self.fixes_m[:, :2])]
        if not min(map(np.median, spreads)) > 0:
            return None
        trust = _trust(spreads[0], 0.0) * _trust(spreads[1], 0.0)
        start = np.median(spreads[1]) / np.median(spreads[0]) * self._first_rotation(trust)
        least_m = np.where(self.rtk, RTK_M, WANDER_M)[self.batteries]
        error_m, step = least_m, np.array([0, 0, 0, 0, *np.median(self.fixes_m, axis=0)])
        for _ in range(ROUNDS):
            fit = scipy.optimize.least_squares(self._residuals, step, args=(start, trust, error_m), method="lm")
            step = fit.x
            misses_m = self._misses_m(step, start)
            wander_m = np.linalg.norm(misses_m - self._medians(misses_m)[self.batteries], axis=1)
            astray_m = np.linalg.norm((misses_m - np.median(misses_m, axis=0))[:, :2], axis=1)
            trust = _trust(wander_m, least_m) * _trust(astray_m, BATTERY_M[0])
            error_m = np.maximum(least_m, np.median(wander_m) / np.sqrt(3))
        errors = np.sqrt(np.abs(np.diag(np.linalg.inv(fit.jac.T @ fit.jac + 1e-6 * np.eye(7)))))
        if not (errors[:3].max() < MAX_TURN_ERROR_RAD and errors[3] < MAX_SCALE_ERROR):
            return None
        return self._matrix(step, start), step[4:]

    def _first_rotation(self, trust: Floats) -> Floats:
        """By the plan of the flight and the direction of up. Without a gimbal, cameras look down or stand upright."""
        up = self.up if self.up is not None else -self.rotations[:, :, 1:].sum(axis=(0, 2)) / len(self.rotations)
        pairs = []
        for points in (self.fixes_m * (1, 1, 0), self.positions):
            centred = points - np.average(points, axis=0, weights=trust)
            pairs.append(centred * np.sqrt(trust / (trust @ (centred**2).sum(axis=1)))[:, None])
        agreement = pairs[0].T @ pairs[1] + np.outer((0, 0, 1.0 if self.up is not None else 0.1), up)
        left, _, right = np.linalg.svd(agreement)
        return np.asarray(left * (1, 1, np.linalg.det(left @ right)) @ right)

    @staticmethod
    def _matrix(step: Floats, start: Floats) -> Floats:
        """A step is a rotation vector, the logarithm of a scale, and a shift."""
        return np.asarray(np.exp(step[3]) * Rotation.from_rotvec(step[:3]).as_matrix() @ start)

    def _misses_m(self, step: Floats, start: Floats) -> Floats:
        return np.asarray(self.fixes_m - self.positions @ self._matrix(step, start).T - step[4:])

    def _medians(self, values: Floats) -> Floats:
        order = np.argsort(self.batteries, kind="stable")
        parts = np.split(values[order], np.cumsum(np.bincount(self.batteries))[:-1])
        return np.array([np.median(part, axis=0) for part in parts])

    def _residuals(self, step: Floats, start: Floats, trust: Floats, error_m: Floats) -> Floats:
        """Each battery has an error of its own, so its shape and its place are weighed apart."""
        misses_m, counts = self._misses_m(step, start), np.bincount(self.batteries, trust)
        offsets_m = np.column_stack([np.bincount(self.batteries, trust * axis) / counts for axis in misses_m.T])
        weights = np.sqrt(trust * np.minimum(1, INDEPENDENT_FIXES / counts)[self.batteries]) / error_m
        shapes = (misses_m - offsets_m[self.batteries]) * weights[:, None]
        places = offsets_m / np.where(self.rtk[:, None], RTK_M, BATTERY_M) * np.sqrt(np.minimum(1, counts))[:, None]
        rotation = Georeference(self._matrix(step, start)).rotation
        if self.up is not None:
            tilt = (rotation @ self.up - (0, 0, 1)) / TILT_RAD
        else:  # a drone keeps the horizon level
            tilt = self.rotations[:, :, 0] @ rotation[2] / (LEVEL_RAD * np.sqrt(len(self.rotations)))
        # Only the sine of the yaw counts, so that reversed tags do no harm.
        yaw = [] if self.north is None else [rotation[0] @ self.north / YAW_RAD]
        return np.concatenate([shapes.ravel(), places.ravel(), tilt, yaw])

"""The unknowns of an adjustment, and how well they fit the pixels and the tags.

Unknowns other than points come in blocks of six, numbered in this order:

    photo     turn about the world's axes (radians), move (metres)
    lens      focal length and centre (in long sides of the picture), k1, k2, k3
    battery   GPS error (metres), compass error (radians), two spare
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Floats, Lens
from uavpipe.survey.poses import priors as belief
from uavpipe.survey.poses.averaging import UP, unreversed, yaw_misses_rad
from uavpipe.survey.poses.priors import Ints, Mask, Priors, groups
from uavpipe.survey.poses.tracks import Tracks

# Standard deviations of a lens block about its tags. Straight down, a longer lens and a deeper scene look the same,
# and slight errors of the model would decide between them: so the focal length is held firmer than its tag deserves.
LENS = np.array([0.003, 0.01, 0.01, 0.05, 0.05, 0.02])
UNTAGGED_FOCAL_SIGMA = 0.15  # in place of the first of those, where the focal length is a guess
FILMED_FOCAL_SIGMA = 0.05  # and for a video, which may be of any part of the sensor
CENTRE = 0.0002  # a shifted centre mimics a tilt, so it stays this near its tag unless the pixels insist
MAX_OFF_AXIS = 1.0  # long sides from the picture's centre: the lens model says nothing of what lies farther out


@dataclass(frozen=True, eq=False)
class Term:
    """N misses of K numbers each, in standard deviations, and their N by B by K by 6 slopes along N by B blocks."""

    misses: Floats
    blocks: Ints
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Model:
    priors: Priors
    rotations: Floats  # camera to world
    positions_m: Floats
    lens_changes: Floats  # a block for each lens group
    battery_errors: Floats  # a block for each battery
    points_m: Floats
    lenses_free: bool = False  # while the cameras are rough, a lens would bend to fit their errors

    @classmethod
    def rough(cls, priors: Priors, rotations: Floats, positions_m: Floats) -> Model:
        errors = np.zeros((len(np.unique(priors.battery)), 6))
        yaw_misses = unreversed(yaw_misses_rad(priors.rotation, rotations))
        for error, rows in zip(errors, groups(priors.battery), strict=True):
            if len(plain := rows[(priors.located & ~priors.exact)[rows]]):
                error[:3] = np.median(positions_m[plain] - priors.position_m[plain], axis=0)
            if len(aimed := rows[(priors.aimed & ~priors.given)[rows]]):
                error[3] = np.median(yaw_misses[aimed])
        changes = np.zeros((len(np.unique(priors.lens_group)), 6))
        return cls(priors, rotations, positions_m, changes, errors, np.empty((0, 3)))

    @cached_property
    def lens_of(self) -> Ints:
        """Each photo's row of `lens_changes`."""
        return np.unique(self.priors.lens_group, return_inverse=True)[1]

    @cached_property
    def lens_photos(self) -> Ints:
        """One photo for each row of `lens_changes`."""
        return np.unique(self.priors.lens_group, return_index=True)[1]

    @property
    def free(self) -> Mask:
        """The blocks that may change."""
        given = self.priors.given
        return ~np.concatenate(
            [given, given[self.lens_photos] | (not self.lenses_free), np.zeros(len(self.battery_errors), bool)]
        )

    def moved(self, blocks: Floats, points_m: Floats) -> Model:
        photos, lenses, batteries = np.split(blocks, np.cumsum([len(self.priors), len(self.lens_changes)]))
        rotations = Rotation.from_rotvec(photos[:, :3]).as_matrix() @ self.rotations
        return replace(
            self,
            rotations=rotations,
            positions_m=self.positions_m + photos[:, 3:],
            lens_changes=self.lens_changes + lenses,
            battery_errors=self.battery_errors + batteries,
            points_m=self.points_m + points_m,
        )

    def project(self, tracks: Tracks) -> Floats:
        """Each sighting's point less its pixel, in long sides of the picture; NaN if the point is out of view."""
        local = self._local(tracks.photo, tracks.point)
        misses = np.empty((len(tracks), 2))
        for rows in groups(self.lens_of[tracks.photo]):
            lens = self._lenses[self.lens_of[tracks.photo[rows[0]]]]
            pixels_xy, long_px = lens.ray_to_pixel(local[rows]), max(lens.width, lens.height)
            pixels_xy[np.hypot(*(pixels_xy - lens.centre_xy).T) > MAX_OFF_AXIS * long_px] = np.nan
            misses[rows] = (pixels_xy - tracks.pixels_xy[rows]) / long_px
        return misses

    def slopes(self, photo: Ints, point: Ints) -> tuple[Ints, Floats]:
        """Of `project`, for points in view: the `Term`'s blocks and slopes. A point's slope is minus its camera's move.

        Tangential distortion is too slight to matter here.
        """
        local = self._local(photo, point)
        table = np.array([(e.focal_px / max(e.width, e.height), *e.distortion) for e in self._lenses])
        focal, k1, k2, _, _, k3 = table[self.lens_of[photo]].T[:, :, None]
        flat = local[:, :2] / local[:, 2:]
        r2 = (flat**2).sum(axis=1, keepdims=True)
        radial, rise = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), k1 + r2 * (2 * k2 + 3 * r2 * k3)
        axes = self.rotations[photo].swapaxes(1, 2)
        of_flat = (axes[:, :2] - flat[:, :, None] * axes[:, 2:]) * (focal / local[:, 2:])[:, :, None]
        of_point = radial[:, :, None] * of_flat + (2 * rise * flat)[:, :, None] * (flat[:, None] @ of_flat)
        slopes = np.zeros((len(photo), 2, 2, 6))
        slopes[:, 0, :, :3] = np.cross(of_point, (self.points_m[point] - self.positions_m[photo])[:, None])
        slopes[:, 0, :, 3:] = -of_point
        slopes[:, 1, :, 0], slopes[:, 1, :, 1:3] = flat * radial, np.eye(2)
        slopes[:, 1, :, 3:] = (focal * flat)[:, :, None] * np.hstack([r2, r2 * r2, r2 * r2 * r2])[:, None]
        return np.column_stack([photo, len(self.priors) + self.lens_of[photo]]), slopes

    def tag_terms(self) -> list[Term]:
        """What the tags say: first of each photo's fix, step, tilt and yaw. Any one of them may be false."""
        return [self._fixes(), self._steps(), self._tilts(), self._yaws(), self._centres(), self._pitches()]

    def shared_term(self) -> Term:
        """What is believed of lenses and batteries."""
        lenses = np.tile(LENS, (len(self.lens_changes), 1))
        lenses[self.priors.filmed[self.lens_photos], 0] = FILMED_FOCAL_SIGMA
        lenses[~self.priors.focal_known[self.lens_photos], 0] = UNTAGGED_FOCAL_SIGMA
        batteries = np.tile([*belief.BATTERY_M, belief.COMPASS_RAD, 1, 1], (len(self.battery_errors), 1))
        sigmas = np.vstack([lenses, batteries])
        blocks = len(self.priors) + np.arange(len(sigmas))
        misses = np.vstack([self.lens_changes, self.battery_errors]) / sigmas
        return Term(misses, blocks[:, None], np.eye(6) / sigmas[:, None, :, None])

    @cached_property
    def _lenses(self) -> list[Lens]:
        tagged = self.priors.lenses[self.lens_photos]
        return [changed_lens(lens, change) for lens, change in zip(tagged, self.lens_changes, strict=True)]

    @cached_property
    def _battery_of(self) -> Ints:
        return np.unique(self.priors.battery, return_inverse=True)[1]

    @property
    def _with_batteries(self) -> Ints:
        count = len(self.priors)
        return np.column_stack([np.arange(count), count + len(self.lens_changes) + self._battery_of])

    def _local(self, photo: Ints, point: Ints) -> Floats:
        return np.asarray(
            np.einsum("ni,nij->nj", self.points_m[point] - self.positions_m[photo], self.rotations[photo])
        )

    def _fixes(self) -> Term:
        shared = ~self.priors.exact[:, None]
        misses_m = self.positions_m - self.priors.position_m - shared * self.battery_errors[self._battery_of, :3]
        slopes = np.zeros((len(misses_m), 2, 3, 6))
        slopes[:, 0, :, 3:], slopes[:, 1, :, :3] = np.eye(3), -np.eye(3) * shared[:, :, None]
        return _scaled(Term(misses_m, self._with_batteries, slopes), self.priors.position_sigma_m)

    def _steps(self) -> Term:
        priors, rows = self.priors, np.arange(len(self.priors))
        first = rows[:-1][priors.comparable(rows[:-1], rows[1:]) & (np.diff(priors.number) == 1) & ~priors.exact[1:]]
        flown_m = np.diff(priors.position_m, axis=0)[first]
        slopes = np.zeros((len(first), 2, 3, 6))
        slopes[:, 0, :, 3:], slopes[:, 1, :, 3:] = -np.eye(3), np.eye(3)
        term = Term(np.diff(self.positions_m, axis=0)[first] - flown_m, np.column_stack([first, first + 1]), slopes)
        return _scaled(term, belief.STEP_M + belief.STEP_SHARE * np.linalg.norm(flown_m, axis=1))

    def _tilts(self) -> Term:
        """The gimbal's vertical should point up; without one, the picture's right should be level."""
        priors = self.priors
        aimed = (priors.aimed & ~priors.sketched)[:, None]
        pointer = np.where(
            aimed, np.einsum("nij,nj->ni", self.rotations, self.priors.rotation[:, 2]), self.rotations[..., 0]
        )
        sigmas = np.select([priors.sketched, priors.aimed], [belief.HORIZON_RAD, belief.TILT_RAD], belief.LEVEL_RAD)
        return _scaled(_pointing(np.arange(len(priors)), pointer, np.where(aimed, [1.0, 1.0, 0.0], UP)), sigmas)

    def _pitches(self) -> Term:
        """What a sketch takes to be level and straight ahead should be level."""
        rows = np.flatnonzero(self.priors.sketched)
        ahead = np.einsum("nij,nj->ni", self.rotations[rows], np.cross(self.priors.rotation[rows, 2], [1, 0, 0]))
        return _scaled(_pointing(rows, ahead, np.tile(UP, (len(rows), 1))), np.full(len(rows), belief.SKETCH_RAD))

    def _centres(self) -> Term:
        count = len(self.lens_changes)
        slopes = np.tile(np.eye(6)[1:3], (count, 1, 1, 1))
        term = Term(self.lens_changes[:, 1:3], len(self.priors) + np.arange(count)[:, None], slopes)
        return _scaled(term, np.full(count, CENTRE))

    def _yaws(self) -> Term:
        misses_rad = unreversed(
            yaw_misses_rad(self.priors.rotation, self.rotations) - self.battery_errors[self._battery_of, 3]
        )
        slopes = np.zeros((len(misses_rad), 2, 1, 6))
        slopes[:, 0, 0, 2], slopes[:, 1, 0, 3] = 1, -1
        term = Term(misses_rad[:, None], self._with_batteries, slopes)
        tagged = self.priors.aimed & ~self.priors.given & ~self.priors.sketched
        return _scaled(term, np.where(tagged, belief.YAW_RAD, np.inf))


def changed_lens(lens: Lens, change: Floats) -> Lens:
    focal_px, x, y = (change[:3] * max(lens.width, lens.height)).tolist()
    distortion = np.array(lens.distortion) + np.insert(change[3:], 2, [0, 0])
    centre_xy = lens.centre_xy[0] + x, lens.centre_xy[1] + y
    return replace(lens, focal_px=lens.focal_px + focal_px, centre_xy=centre_xy, distortion=tuple(distortion.tolist()))


def _pointing(rows: Ints, pointers: Floats, measured: Floats) -> Term:
    """The `measured` parts of N by 3 directions, which turn with their photos, should be zero."""
    slopes = np.zeros((len(rows), 1, 3, 6))
    slopes[:, 0, :, :3] = np.cross(pointers[:, None], np.eye(3)) * measured[:, :, None]
    return Term(pointers * measured, rows[:, None], slopes)


def _scaled(term: Term, sigmas: Floats) -> Term:
    return Term(term.misses / sigmas[:, None], term.blocks, term.slopes / sigmas[:, None, None, None])

"""What is known of each photo before its pixels are compared, and how far it is believed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera, Floats, Lens
from uavpipe.flight.photo import Photo
from uavpipe.survey.frame import Placement

Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Standard deviations. Plain GPS is metres off for a whole battery, wanders about that, and is best over one step.
BATTERY_M = np.array([2.0, 2.0, 15.0])
WANDER_M = 0.6
STEP_M = 0.15
STEP_SHARE = 0.03  # of a step's length, for the lag between a fix and the shutter
RTK_M = 0.04
UNLOCATED_M = 100.0  # a photo without GPS is only somewhere near those before and after it
TILT_RAD = math.radians(1.0)  # a gimbal's pitch and roll
LEVEL_RAD = math.radians(5.0)  # the horizon of a photo without attitude: gimbals, wings and hands all hold it level
HORIZON_RAD = math.radians(1.5)  # the same in a video, whose gimbal is only not recorded
SKETCH_RAD = math.radians(20.0)  # a guessed pitch: weak, so that a turn or a track that shows the vertical overrules it
YAW_RAD = math.radians(3.0)
COMPASS_RAD = math.radians(15.0)  # common to a battery

UNTAGGED_FOCAL = 0.7  # of the long side: the middle of what drones' wide lenses have
TYPICAL_RANGE_M = 5.0


@dataclass(frozen=True, eq=False)
class Priors:
    """One row a photo, in the order flown."""

    number: Ints  # in the whole flight
    battery: Ints
    position_m: Floats  # a guess unless `located`
    located: Mask
    rtk: Mask
    given: Mask  # the camera is exact, and is not moved
    rotation: Floats  # N by 3 by 3, camera to world; looking straight down unless `aimed`
    aimed: Mask
    filmed: Mask  # a video's keyframe
    sketched: Mask  # aimed, but only by a guess from the pixels
    lenses: NDArray[np.object_]  # of Lens
    focal_known: Mask
    lens_group: Ints  # photos of one group share their lens
    range_m: Floats  # to what the photo shows, roughly

    def __len__(self) -> int:
        return len(self.number)

    def take(self, rows: Ints) -> Priors:
        return Priors(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def exact(self) -> Mask:
        """Positions that do not share their battery's error."""
        return self.rtk | self.given

    @property
    def position_sigma_m(self) -> Floats:
        return np.select([self.exact, self.located], [RTK_M, WANDER_M], UNLOCATED_M)

    @property
    def focal_px(self) -> Floats:
        return np.array([lens.focal_px for lens in self.lenses])

    @property
    def long_px(self) -> Floats:
        return np.array([max(lens.width, lens.height) for lens in self.lenses], float)

    @property
    def skyward(self) -> Mask:
        """The photos that reach above the horizon."""
        half_view_rad = np.arctan(np.array([lens.height for lens in self.lenses]) / 2 / self.focal_px)
        return np.asarray(self.rotation[:, 2, 2] > -np.sin(half_view_rad))

    def comparable(self, first: Ints, second: Ints) -> Mask:
        """Whether the tags measure the way from one photo to the other."""
        same_error = (self.battery[first] == self.battery[second]) & (self.exact[first] == self.exact[second])
        return np.asarray(
            self.located[first] & self.located[second] & (same_error | (self.exact[first] & self.exact[second]))
        )

    def rays(self, photo: Ints, pixels_xy: NDArray[np.floating]) -> Floats:
        """N by 3 unit directions, each in the frame of its own photo."""
        rays = np.empty((len(photo), 3))
        for rows in groups(self.lens_group[photo]):
            rays[rows] = self.lenses[photo[rows[0]]].pixel_to_ray(pixels_xy[rows])
        return rays

    def digest(self) -> str:
        arrays = (getattr(self, field.name).tobytes() for field in fields(self) if field.name != "lenses")
        return sha256(b"".join(arrays) + repr([astuple(lens) for lens in self.lenses]).encode()).hexdigest()


def groups(labels: Ints) -> list[Ints]:
    """The rows that share each label, by rising label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def read_priors(flown: Sequence[Photo], placement: Placement, given: Mapping[str, Camera]) -> Priors:
    """At least one of the photos has a position or a given camera."""
    known = [given[p.name].position_m if p.name in given else placement.positions_m.get(p.name) for p in flown]
    number, located = np.arange(len(flown)), np.array([position is not None for position in known])
    fixes_m = np.array([position for position in known if position is not None])
    attitudes = {photo.name: photo.attitude for photo in flown}
    attitudes |= {shot.photo.name: shot.camera.attitude for shot in placement.shots}
    attitudes |= {name: camera.attitude for name, camera in given.items()}
    aims = [attitudes[photo.name] for photo in flown]
    lenses = [given[photo.name].lens if photo.name in given else lens_of(photo) for photo in flown]
    kinds = [(photo.camera_model, photo.name in given, lens) for photo, lens in zip(flown, lenses, strict=True)]
    group_of = {kind: group for group, kind in enumerate(dict.fromkeys(kinds))}
    return Priors(
        number=number,
        battery=np.array([placement.batteries[photo.name] for photo in flown]),
        position_m=np.column_stack([np.interp(number, number[located], axis) for axis in fixes_m.T]),
        located=located,
        rtk=np.array([photo.rtk for photo in flown]) & located,
        given=np.array([photo.name in given for photo in flown]),
        rotation=np.array([aim.camera_to_world if aim else np.diag([1.0, -1.0, -1.0]) for aim in aims]),
        aimed=np.array([aim is not None for aim in aims]),
        filmed=np.array([photo.filmed is not None for photo in flown]),
        sketched=np.zeros(len(flown), bool),
        lenses=np.array(lenses, object),
        focal_known=np.array([photo.name in given or photo.lens is not None for photo in flown]),
        lens_group=np.array([group_of[kind] for kind in kinds]),
        range_m=np.array([max(photo.height_m or 0.0, TYPICAL_RANGE_M) for photo in flown]),
    )


def lens_of(photo: Photo) -> Lens:
    """The tagged one, or else a guess."""
    focal_px = UNTAGGED_FOCAL * max(photo.width, photo.height)
    return photo.lens or Lens(photo.width, photo.height, focal_px, (photo.width / 2, photo.height / 2))

"""Photos whose poses were solved together."""

from dataclasses import dataclass

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.survey.frame import Shot


@dataclass(frozen=True, eq=False)
class Bundle:
    """Shots that agree with each other to a pixel or two, in the flight's frame.

    A bundle as a whole is only as well placed as its photos' GPS, so two bundles may show one tree metres apart.
    """

    shots: list[Shot]  # in the order flown, each with its solved lens and pose
    ties_m: dict[str, Floats]  # by photo: N by 3 tie points that it shows, a few hundred at most

    def depths_m(self, shot: Shot) -> Floats:
        """Of one shot's tie points, along its axis."""
        camera = shot.camera
        return np.asarray((self.ties_m[shot.photo.name] - camera.position_m) @ camera.attitude.camera_to_world[:, 2])

    def range_m(self, shot: Shot) -> float:
        """The depth of its nearer tie points, since far trees lie behind a close-up. It must have some."""
        return float(np.quantile(self.depths_m(shot), 0.3))

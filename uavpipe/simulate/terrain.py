"""The shape of the land, and where the rows run on it: straight on a slope, or along the bends of terraces."""

from dataclasses import replace

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.simulate.parts import UP, Parts
from uavpipe.simulate.scene import Scene

FARTHEST_M = 200.0  # a ray that has met no ground by then shows the sky
HEADLAND_PLOTS = 2  # of weeds and stones round the trees; bare soil lies beyond
RISER = (0.4, 0.65)  # where a riser starts and ends, as shares of the way from one row up to the next
BEND_M, BEND_PERIOD_M = 2.2, 30.0  # terraces wind round spurs and hollows, on a radius of 10 m at the tightest
FIRST_SPUR_M = 3.0  # along the row, so that even a small orchard lies on a bend
MIN_STEP_M, MIN_STEP_SHARE = 0.08, 0.02  # of a ray's march: a length, plus a share of the way so far
BISECTIONS = 5


class Slope:
    """A plane that rises across straight rows."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        heading = np.radians(scene.heading_deg)
        self.along_row = np.array([np.sin(heading), np.cos(heading), 0])
        self.across_rows = np.cross(UP, self.along_row)  # level, to the left of `along_row`, and uphill
        rise = scene.riser_m / scene.spacing_m or np.tan(np.radians(scene.slope_deg))
        self.gradient = self.across_rows * rise  # on average, where there are steps

    def course_m(self, row: float, place: float) -> Floats:
        """A place in the orchard, at the height of a smooth surface through the rows."""
        stretch = self.scene.plot_length_m / self.scene.spacing_m
        level_m = self.scene.spacing_m * (row * self.across_rows + place * stretch * self.along_row)
        return np.asarray(level_m + UP * (level_m @ self.gradient))

    def ground_m(self, row: float, place: float) -> Floats:
        return self.course_m(row, place)

    def above_m(self, points_m: Floats) -> Floats:
        """The heights of N by 3 points above the ground."""
        return np.asarray(points_m @ (UP - self.gradient))

    def range_m(self, origin_m: Floats, rays: Floats) -> Floats:
        """How far N by 3 unit rays run to the ground, up to FARTHEST_M."""
        above_m = self.above_m(origin_m)
        return np.asarray(above_m / np.maximum(-rays @ (UP - self.gradient), above_m / FARTHEST_M))

    def drape(self, level: Parts, row: int, place: int) -> Parts:
        """Lay parts on a plot. They are given as (along the row, across it, up) from its middle."""
        axes = np.array([self.along_row, self.across_rows + UP * (self.across_rows @ self.gradient), UP])
        centre_m = self.ground_m(row, place) + level.centre_m @ axes
        return replace(level, centre_m=centre_m, along_m=level.along_m @ axes, across_m=level.across_m @ axes)


class Terraces(Slope):
    """One level bench for each row, with a steep riser up to the next. The land is level beyond the headland."""

    def course_m(self, row: float, place: float) -> Floats:
        bend_m = _bend_m(np.asarray(place * self.scene.plot_length_m))
        return np.asarray(super().course_m(row, place) + bend_m * self.across_rows)

    def ground_m(self, row: float, place: float) -> Floats:
        return self._on_ground(self.course_m(row, place))

    def above_m(self, points_m: Floats) -> Floats:
        rows = (points_m @ self.across_rows - _bend_m(points_m @ self.along_row)) / self.scene.spacing_m
        rows = np.clip(rows, -HEADLAND_PLOTS, self.scene.rows - 1 + HEADLAND_PLOTS)
        bench = np.floor(rows)
        climbed = np.clip((rows - bench - RISER[0]) / (RISER[1] - RISER[0]), 0, 1)
        return np.asarray(points_m[..., 2] - self.scene.riser_m * (bench + climbed * climbed * (3 - 2 * climbed)))

    def range_m(self, origin_m: Floats, rays: Floats) -> Floats:
        def gap_m(rays: Floats, range_m: Floats) -> Floats:
            return self.above_m(origin_m + rays * range_m[:, None])

        # Each step is too short to pass through a riser, whose middle is half as steep again as the whole.
        steepest = 1.5 * self.scene.riser_m / self.scene.spacing_m / (RISER[1] - RISER[0])
        closing = np.maximum(steepest * np.hypot(rays[:, 0], rays[:, 1]) - rays[:, 2], 0.1)
        near_m, far_m = np.zeros((2, len(rays)))
        flying, left_m = np.arange(len(rays)), np.full(len(rays), self.above_m(origin_m))
        while len(flying):
            near_m[flying] = so_far_m = far_m[flying]
            far_m[flying] = so_far_m = so_far_m * (1 + MIN_STEP_SHARE) + MIN_STEP_M + left_m / closing[flying]
            left_m = gap_m(rays[flying], so_far_m)
            still = (left_m > 0) & (so_far_m < FARTHEST_M)
            flying, left_m = flying[still], left_m[still]
        for _ in range(BISECTIONS):
            middle_m = (near_m + far_m) / 2
            clear = gap_m(rays, middle_m) > 0
            near_m, far_m = np.where(clear, middle_m, near_m), np.where(clear, far_m, middle_m)
        over_m, under_m = gap_m(rays, near_m), gap_m(rays, far_m)
        met_m = near_m + (far_m - near_m) * over_m / np.maximum(over_m - under_m, 1e-12)
        return np.asarray(np.where(under_m > 0, FARTHEST_M, np.minimum(met_m, FARTHEST_M)))

    def drape(self, level: Parts, row: int, place: int) -> Parts:
        def lay(points_m: Floats) -> Floats:
            along_m, across_m, up_m = points_m.T
            along_m = along_m + place * self.scene.plot_length_m
            across_m = across_m + row * self.scene.spacing_m + _bend_m(along_m)
            plan_m = np.outer(along_m, self.along_row) + np.outer(across_m, self.across_rows)
            return np.asarray(self._on_ground(plan_m) + np.outer(up_m, UP))

        def tilt(axis_m: Floats) -> Floats:
            tilted_m = lay(level.centre_m + axis_m) - centre_m
            lengths_m = np.linalg.norm([axis_m, tilted_m], axis=2, keepdims=True)
            return np.asarray(tilted_m * lengths_m[0] / lengths_m[1])

        centre_m = lay(level.centre_m)
        return replace(level, centre_m=centre_m, along_m=tilt(level.along_m), across_m=tilt(level.across_m))

    def _on_ground(self, points_m: Floats) -> Floats:
        return np.asarray(points_m - self.above_m(points_m)[..., None] * UP)


def _bend_m(along_m: Floats) -> Floats:
    """How far uphill of a straight line the rows run. It is zero at the first tree."""
    per_m = 2 * np.pi / BEND_PERIOD_M
    return np.asarray(BEND_M * (np.cos(per_m * FIRST_SPUR_M) - np.cos(per_m * (along_m - FIRST_SPUR_M))))

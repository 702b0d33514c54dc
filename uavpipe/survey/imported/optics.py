"""Another program's lens, and the `Lens` that is nearest to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uavpipe.flight.camera import Floats, Lens

GRID = np.stack(np.meshgrid(np.linspace(0, 1, 17), np.linspace(0, 1, 13)), axis=-1).reshape(-1, 2)  # of the picture
INVERSION_STEPS = 50  # a Phantom 4 RTK's corners take 20
REACHED = 0.002  # of the picture: a ray that lands this near its grid point stands for it
LEAST_REACHED = 0.8  # of the grid. A polynomial may turn back short of the corners


@dataclass(frozen=True, eq=False)
class Optics:
    """`project` takes N by 2 (X / Z, Y / Z) to pixels from the top left corner. It is None for a fisheye or sphere."""

    model: str
    width: int
    height: int
    project: Callable[[Floats], Floats] | None

    def has_shape(self, width: int, height: int) -> bool:
        """Whether a picture of this size can be the same one resized, to within the rounding of each side."""
        if min(self.width, self.height) <= 0:
            return False
        rounding = 1 / min(self.width, width) + 1 / min(self.height, height)
        return abs(width * self.height / (height * self.width) - 1) <= rounding

    def nearest_lens(self, width: int, height: int) -> tuple[Lens, float] | None:
        """The lens of the picture at this size, and its largest error in pixels. None if the model is not a pinhole.

        Brown's model is linear in the centre, the focal length, and its products with the coefficients. So one least
        squares solution recovers a lens that `Lens` can express, and gives the nearest to one that it cannot.
        """
        if self.project is None:
            return None
        rays_xy = _rays_across(self.project, np.array([self.width, self.height]))
        if len(rays_xy) < LEAST_REACHED * len(GRID):
            return None
        pixels = (self.project(rays_xy) * (width / self.width, height / self.height)).T.ravel()
        x, y = rays_xy.T
        r2, one = x * x + y * y, np.ones(len(x))
        across = [one, 0 * one, x, x * r2, x * r2**2, 2 * x * y, r2 + 2 * x * x, x * r2**3]
        down = [0 * one, one, y, y * r2, y * r2**2, r2 + 2 * y * y, 2 * x * y, y * r2**3]
        terms = np.hstack([across, down]).T
        # A tele lens cannot tell the higher powers from zero, and they must not be fitted to rounding errors.
        fitted = np.linalg.lstsq(terms, pixels, rcond=1e-9)[0]
        cx, cy, focal_px = fitted[:3].round(6).tolist()
        lens = Lens(width, height, focal_px, (cx, cy), tuple((fitted[3:] / focal_px).round(9).tolist()))
        return lens, float(np.hypot(*(terms @ fitted - pixels).reshape(2, -1)).max())


def brown(rays_xy: Floats, radial: list[float], p1: float, p2: float, growth: tuple[float, float] = (0, 0)) -> Floats:
    """Distort N by 2 rays, with p1 and p2 as OpenCV names them. `growth` scales their effect by r² and r⁴."""
    x, y = rays_xy.T
    r2 = x * x + y * y
    tangential = np.array([2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y])
    series = np.polynomial.polynomial.polyval
    return np.asarray((rays_xy.T * series(r2, [1, *radial]) + tangential * series(r2, [1, *growth])).T)


def _rays_across(project: Callable[[Floats], Floats], size: Floats) -> Floats:
    """Rays that land on a grid over the picture. Those that cannot be found are left out."""
    with np.errstate(all="ignore"):
        centre, aside = project(np.array([[0.0, 0.0], [1e-3, 1e-3]]))
        focal_px = (aside - centre) / 1e-3
        if not (focal_px > 0).all():
            return np.empty((0, 2))
        rays_xy = (GRID * size - centre) / focal_px
        for _ in range(INVERSION_STEPS):
            misses = GRID * size - project(rays_xy)
            reached = (np.abs(misses) < REACHED * size).all(axis=1)
            if reached.all():
                break
            rays_xy[~reached] += misses[~reached] / focal_px
    return np.asarray(rays_xy[reached])

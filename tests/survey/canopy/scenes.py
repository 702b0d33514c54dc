"""Orchards of balls on known ground, as heights and as ray-traced photos."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely
from scipy import ndimage

from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.flight.photo import Photo
from uavpipe.survey.bundle import Bundle
from uavpipe.survey.canopy.grid import Grid, Sheet
from uavpipe.survey.canopy.ground import surfaces_over
from uavpipe.survey.canopy.measure import measure_surfaces
from uavpipe.survey.canopy.trees import find_trees
from uavpipe.survey.frame import Frame, Shot
from uavpipe.survey.work import InProcess

FRAME = Frame(113.1, 27.4)
DATUM_M = 1200.0
NOISE = np.random.default_rng(0).normal(size=(48, 48, 48)).astype(np.float32)
SOIL, LEAF, SKY = (140, 105, 80), (55, 105, 45), (150, 180, 235)


@dataclass
class Scene:
    trees: list  # x, y, radius and height in metres
    rise: Callable = field(default=lambda x, y: 0 * x)

    def ground_m(self, x, y):
        return DATUM_M + self.rise(np.asarray(x, float), np.asarray(y, float))

    def top_m(self, x, y):
        top_m = self.ground_m(x, y)
        for east, north, radius, height in self.trees:
            inside = radius**2 - (x - east) ** 2 - (y - north) ** 2
            dome_m = self.ground_m(east, north) + height - radius + np.sqrt(np.maximum(inside, 0))
            top_m = np.where(inside > 0, np.maximum(top_m, dome_m), top_m)
        return top_m

    def assert_found(self, trees, within_m=0.15):
        assert len(trees) == len(self.trees)
        assert trees.is_valid.all()
        assert abs(shapely.union_all(trees.geometry).area - trees.area.sum()) < 1e-6
        for east, north, radius, height in self.trees:
            distances_m = trees.centroid.distance(shapely.Point(east, north))
            tree = trees.loc[distances_m.idxmin()]
            assert distances_m.min() < within_m
            assert abs(np.sqrt(tree.geometry.area / np.pi) - radius) < within_m + 0.1 * radius
            assert abs(tree.height_m - height) < 2 * within_m


def surface_of(top_m, cells=256, leafiness=np.nan):
    """From a function of x and y, measured with noise over a square north-east of the origin."""
    y, x = (np.indices((cells, cells)) + 0.5) * 0.1
    heights_m = top_m(x, y) + np.random.default_rng(1).normal(0, 0.015, x.shape)
    colour = leafiness(x, y) if callable(leafiness) else np.full(x.shape, leafiness)
    sheet = Sheet(np.zeros(2, np.int64), np.stack([heights_m, heights_m, colour]).astype(np.float32))
    return surfaces_over([Grid.of(0.1, 3, [sheet])], InProcess())[0]


def measured(bundle, heights=None, frame=None):
    return measure_surfaces([bundle], InProcess(), heights, frame)[0]


def trees_on(surface):
    return find_trees([surface], InProcess())[0]


def camera(x, y, height_m, yaw_deg=0.0, pitch_deg=-90.0, focal_px=270.0):
    lens = Lens(400, 300, focal_px, (200, 150), (-0.05, 0.0, 0.0, 0.0, 0.0))
    return Camera(lens, np.array([x, y, DATUM_M + height_m]), Attitude(yaw_deg, pitch_deg))


def photograph(scene, cameras, folder=None):
    """A bundle whose tie points all lie on the soil, which must be a plane. Without a folder, no files are written."""
    shots, ties_m = [], {}
    for number, view in enumerate(cameras):
        name, step = f"{number}.png", 1 if folder else 10
        points_m, on_tree = _trace(scene, view, step)
        ranges_m = np.linalg.norm(points_m - view.position_m, axis=1)
        soil_m = points_m[~on_tree & (ranges_m < 30)]
        ties_m[name] = soil_m[:: len(soil_m) // 50 + 1]
        if folder:
            cv2.imwrite(str(folder / name), _paint(points_m, on_tree).reshape(300, 400, 3)[..., ::-1])
        shots.append(Shot(Photo(name, folder and folder / name, name, 400, 300), view))
    return Bundle(shots, ties_m)


def _trace(scene, view, step):
    rays = view.pixel_to_ray(np.mgrid[0:300:step, 0:400:step][::-1].reshape(2, -1).T + 0.5)
    normal = np.array([-scene.rise(1.0, 0.0), -scene.rise(0.0, 1.0), 1])
    ranges_m = (DATUM_M - view.position_m @ normal) / (rays @ normal - 1e-12)
    ranges_m[(ranges_m < 0) | (ranges_m > 200)] = np.nan
    on_tree = np.zeros(len(rays), bool)
    for east, north, radius, height in scene.trees:
        centre = np.array([east, north, scene.ground_m(east, north) + height - radius]) - view.position_m
        along = rays @ centre
        chord = radius**2 - centre @ centre + along**2
        near_m = along - np.sqrt(np.abs(chord))
        hit = (chord > 0) & (near_m > 0) & ~(ranges_m < near_m)
        ranges_m[hit], on_tree[hit] = near_m[hit], True
    return view.position_m + rays * ranges_m[:, None], on_tree


def _paint(points_m, on_tree):
    """Patches of the soil are as green as the leaves."""
    places = np.nan_to_num(points_m).T
    fine, coarse, weeds = (ndimage.map_coordinates(NOISE, places / s % 47, order=1) for s in (0.05, 0.17, 1.1))
    colours = np.where((on_tree | (weeds > 0.3))[:, None], LEAF, SOIL) * np.exp(0.25 * fine + 0.2 * coarse)[:, None]
    return np.where(np.isnan(points_m), SKY, colours).clip(0, 255).astype(np.uint8)

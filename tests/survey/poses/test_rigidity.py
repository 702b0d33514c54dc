from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from tests.survey.poses.scenes import TAGGED, Scene, passes
from uavpipe.survey.frame import place
from uavpipe.survey.poses.links import Links
from uavpipe.survey.poses.model import Model
from uavpipe.survey.poses.priors import read_priors
from uavpipe.survey.poses.rigidity import firm_links
from uavpipe.survey.poses.tracks import SPOTS, Tracks


@pytest.mark.parametrize(("hinge_m", "firm"), [(0.01, False), (0.5, True)])
def test_passes_that_share_one_small_clump_could_swing_about_it(hinge_m, firm):
    scene, rng = Scene(passes(2, 3, lens=TAGGED)), np.random.default_rng(0)
    hinge, own = rng.normal([1.5, 1.2, 0], hinge_m, (20, 3)), rng.uniform([0, 0, 0], [3, 2.4, 1], (120, 3))
    points_m = np.vstack([hinge, own])
    shown = [np.r_[0:80] if number < 3 else np.r_[0:20, 80:140] for number in range(6)]

    def link(pair):
        rows = np.intersect1d(*(shown[number] for number in pair))
        pixels_xy = np.stack([scene.cameras[number].world_to_pixel(points_m[rows]) for number in pair], axis=1)
        return Links(np.array([pair]), np.eye(3)[None], np.zeros((1, 3)), 0 * rows, np.c_[rows, rows], pixels_xy)

    links = Links.joined([link(pair) for pair in combinations(range(6), 2)])
    tracks = Tracks.of(links)
    rotations = np.array([camera.attitude.camera_to_world for camera in scene.cameras])
    positions_m = np.array([camera.position_m for camera in scene.cameras])
    model = Model.rough(read_priors(scene.photos, place(scene.photos), {}), rotations, positions_m)
    kept = firm_links(replace(model, points_m=points_m[tracks.names[tracks.starts] % SPOTS]), links, tracks, 0.0005)
    across = (links.photos < 3).sum(axis=1) == 1
    assert kept[~across].all()
    assert (kept[across] == firm).all()

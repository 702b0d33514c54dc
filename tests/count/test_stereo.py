"""Matching and triangulation on boxes alone, with exact cameras and a known canopy."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from scipy.spatial import KDTree

from uavpipe.boxes import Boxes
from uavpipe.count.stereo import patches
from uavpipe.count.stereo.credible import by_tree, likeliest
from uavpipe.count.stereo.fruit import Searched, locate_fruit
from uavpipe.count.stereo.matching import first_near_peak
from uavpipe.count.stereo.resection import Sought, resect
from uavpipe.count.stereo.singles import chances
from uavpipe.errors import PhotoError
from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.survey.work import InProcess

LENS = Lens(2000, 1500, 1400.0, (1003.0, 747.0), (-0.08, 0.02, 0, 0, 0))


class Hedge:
    """2 m high and wide, along the east axis."""

    def ground_m(self, xy):
        return np.zeros(len(xy))

    def top_m(self, xy):
        return np.where(np.abs(xy[:, 1]) < 1, 2.0, 0.0)


@dataclass
class Sighted:
    fruit_m: np.ndarray
    diameters_m: np.ndarray
    cameras: list
    boxes: list
    fruit_of: np.ndarray  # of each box; -1 for a false one

    @property
    def views(self):
        return np.bincount(self.fruit_of[self.fruit_of >= 0], minlength=len(self.fruit_m))

    def locate(self, work=None):
        searched = Searched(self.cameras, self.boxes, np.full(len(self.cameras), 4.0), Hedge())
        return locate_fruit([searched], work or InProcess())[0]

    def scores(self, found, within_m=0.05):
        """Precision and recall of the fruit with two or more views."""
        apart_m, nearest = KDTree(self.fruit_m).query(found.points_m[found.views > 1])
        hit = np.unique(nearest[apart_m < within_m])
        return len(hit) / len(nearest), (self.views[hit] > 1).sum() / (self.views > 1).sum()


def sight(seed=0, count=400, *, error_m=0.002, false=0.0, sizes=(0.03, 0.04), fallen=0, cut=False, sway_m=0.0):
    """Each fruit has its own chance of showing in a photo that frames it."""
    rng = np.random.default_rng(seed)
    fruit_m = rng.uniform((0, -0.9, 1.3), (5, 0.9, 1.9), (count, 3))
    diameters_m = np.exp(rng.uniform(*np.log(sizes), count))
    fruit_m[:fallen, 2] = 0.02
    open_ = rng.beta(1, 1.5, count)
    cameras, boxes, fruit_of = [], [], []
    for x, y in product(np.arange(-0.5, 6, 0.8), (-0.8, 0.8)):
        camera = Camera(LENS, rng.normal((x, y, 5.5), 0.05), Attitude(rng.normal(90, 2), rng.normal(-89, 1)))
        moved_m = (
            fruit_m + rng.normal(0, error_m, fruit_m.shape) + sway_m * np.sin(fruit_m[:, :1] + rng.uniform(0, 6, 3))
        )
        # The outline of each ball, so that boxes are drawn out towards the edges as real ones are.
        rim = rng.normal(size=(300, 3))
        rim_m = moved_m[:, None] + rim / np.linalg.norm(rim, axis=1, keepdims=True) * diameters_m[:, None, None] / 2
        pixels = camera.world_to_pixel(rim_m.reshape(-1, 3)).reshape(count, -1, 2)
        xyxy = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
        if cut:
            xyxy[:, 0] += (xyxy[:, 2] - xyxy[:, 0]) * rng.uniform(-0.5, 0.5, count).clip(0)
        seen = np.flatnonzero(((xyxy > 0) & (xyxy < (2000, 1500) * 2)).all(axis=1) & (rng.random(count) < open_))
        strays = xyxy[seen[rng.random(len(seen)) < false]]
        strays = strays + np.tile(rng.normal(0, 60, (len(strays), 2)), 2)
        score = np.append(rng.normal(0.75, 0.1, len(seen)), rng.normal(0.4, 0.08, len(strays))).clip(0.25, 1)
        cameras.append(camera)
        boxes.append(Boxes.of(np.vstack([xyxy[seen], strays]), score))
        fruit_of += [*seen, *[-1] * len(strays)]
    return Sighted(fruit_m, diameters_m, cameras, boxes, np.array(fruit_of, int))


def hanging(found):
    return found.chance[~found.fallen].sum()


@pytest.mark.parametrize("seed", range(3))
def test_each_fruit_is_found_once_among_false_boxes(seed):
    flight = sight(seed, false=0.1)
    found = flight.locate()
    assert min(flight.scores(found)) > 0.93
    assert hanging(found) == pytest.approx(np.count_nonzero(flight.views), rel=0.06)


def test_every_box_points_to_its_own_fruit():
    flight = sight()
    found = flight.locate()
    often = flight.views[flight.fruit_of] >= 3
    apart_m = np.linalg.norm(found.points_m[found.fruit_of] - flight.fruit_m[flight.fruit_of], axis=1)
    assert (apart_m[often] < 0.05).mean() > 0.98
    assert found.views.sum() == pytest.approx(len(flight.fruit_of), rel=0.01)


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "half hidden"])
def test_diameters_that_vary_threefold_are_measured(cut):
    flight = sight(sizes=(0.02, 0.06), cut=cut)
    found = flight.locate()
    often = found.views >= 3
    errors = found.diameters_m[often] / flight.diameters_m[KDTree(flight.fruit_m).query(found.points_m[often])[1]] - 1
    assert abs(np.median(errors)) < 0.02
    assert np.quantile(np.abs(errors), 0.9) < 0.05
    assert min(flight.scores(found)) > 0.9
    assert np.isnan(found.diameters_m[found.views == 1]).all()


@pytest.mark.parametrize("error_m", [0.001, 0.012])
def test_tolerances_follow_the_flight(error_m):
    flight = sight(count=200, error_m=error_m)
    found = flight.locate()
    assert found.miss_m == pytest.approx(error_m, rel=0.3)
    assert min(flight.scores(found, 0.12)) > 0.88


def test_branches_that_sway_together_are_followed():
    flight = sight(sway_m=0.03)
    assert min(flight.scores(flight.locate(), 0.12)) > 0.9


def test_fruit_on_the_ground_is_told_from_fruit_on_the_tree():
    flight = sight(fallen=80)
    found = flight.locate()
    assert (found.fallen & (found.views > 1)).sum() == pytest.approx((flight.views[:80] > 1).sum(), rel=0.15)
    assert hanging(found) == pytest.approx(np.count_nonzero(flight.views[80:]), rel=0.06)


def test_fruit_on_the_borders_of_patches_is_counted_once(monkeypatch):
    flight = sight()
    whole = flight.locate()
    monkeypatch.setattr(patches, "PATCH_RAYS", len(flight.fruit_of) // 3)
    monkeypatch.setattr(patches, "LEAST_SIDE_M", 0.3)
    parts = flight.locate()
    assert (parts.views > 1).sum() == pytest.approx((whole.views > 1).sum(), rel=0.02)
    assert min(flight.scores(parts)) > 0.95


def test_false_boxes_alone_make_little_fruit():
    flight, rng = sight(), np.random.default_rng(0)
    corners = [rng.uniform((300, 300), (1700, 1200), (8, 2)) for _ in flight.cameras]
    flight.boxes = [Boxes.of(np.hstack([xy, xy + 12]), 0.4) for xy in corners]
    assert (flight.locate().views > 1).sum() < 0.1 * 8 * len(corners)


@pytest.mark.parametrize("boxes", [0, 1])
def test_next_to_no_boxes(boxes):
    flight = sight()
    flight.boxes = [Boxes.of([994, 744, 1006, 756] * boxes * (n == 6)) for n in range(len(flight.cameras))]
    found = flight.locate()
    assert found.views.tolist() == [1] * boxes
    assert found.fruit_of.tolist() == [0] * boxes


def test_a_patch_that_is_lost_is_never_taken_for_barren_trees():
    class Crashing(InProcess):
        def cached(self, activity, function, keys, item):
            return [PhotoError("it stopped its worker")] * len(keys)

    with pytest.raises(RuntimeError, match="fewer --workers"):
        sight().locate(Crashing())


def test_lone_labels_are_all_kept():
    views = np.repeat(np.arange(2, 9), 60 * np.arange(2, 9))
    assert chances(np.ones(70), np.full(70, 9), np.ones(len(views)), views).tolist() == [1] * 70


def test_a_tree_keeps_as_many_lone_boxes_as_their_chances_add_up_to():
    chance, tree = np.array([0.4, 0.45, 0.3, 0.1, 0.2, 0.9, 0.9]), np.array([3, 3, 3, 1, 1, -1, -1])
    assert likeliest(chance, tree).tolist() == [False, True, False, False, False, True, True]


def test_a_barren_tree_is_not_given_its_share_of_the_lone_boxes():
    views, tree = np.array([1] * 20 + [2] * 20 + [1] * 20), np.repeat([0, 0, 1], 20)
    chance = by_tree(np.where(views == 1, 0.5, 1), views, np.full(60, 9), tree)
    assert np.bincount(tree, chance).tolist() == pytest.approx([33.5, 0.36])


@pytest.mark.parametrize("same_tree", [True, False])
def test_a_photo_is_placed_by_its_fruit_and_only_by_its_own(same_tree):
    flight, other = sight(false=0.2), sight(0 if same_tree else 1)
    true = flight.cameras[7]
    attitude = Attitude(true.attitude.yaw_deg + 2, true.attitude.pitch_deg + 1)
    rough = Camera(LENS, true.position_m + np.array([0.8, -0.5, 0.3]), attitude)
    found = resect(Sought(rough, flight.boxes[7], 1.5, other.fruit_m, other.diameters_m, 0.003))
    assert (found is not None) == same_tree
    if found:
        assert np.abs(found[0].world_to_pixel(found[1]) - true.world_to_pixel(found[1])).max() < 1.5


def test_the_line_between_fruit_and_ghosts_is_drawn_where_a_plateau_starts():
    variances = np.arange(7) * 100
    assert first_near_peak(np.array([0, 100, 195, 200, 198, 206, 203]), variances) == 2
    assert first_near_peak(np.array([0, 100, 200, 300, 200, 100, 0]), variances) == 3

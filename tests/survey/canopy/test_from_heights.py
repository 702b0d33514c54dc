import numpy as np
import pytest
import shapely

from tests.survey.canopy.scenes import Scene, surface_of, trees_on

MIXED = [(4, 4, 0.4, 1.0), (7, 4, 1.0, 2.2), (15, 8, 2.8, 6.0), (6, 15, 1.3, 3.0), (21, 20, 0.5, 1.1)]


def trees_of(top_m, **options):
    return trees_on(surface_of(top_m, **options))


def terraces(x, y):
    """Curved steps 3.6 m apart, with risers of 1.5 m at the multiples of that distance from (12.8, -20)."""
    step, across_m = np.divmod(np.hypot(x - 12.8, y + 20), 3.6)
    return 1.5 * (step + np.minimum(across_m / 0.6, 1))


@pytest.mark.parametrize("rise", [lambda x, y: 0 * x, lambda x, y: 0.3 * x - 0.1 * y], ids=["level", "slope"])
def test_young_and_large_trees_and_the_ground_under_them(rise):
    scene = Scene(MIXED, rise)
    surface = surface_of(scene.top_m)
    scene.assert_found(trees_on(surface))
    points_xy = np.random.default_rng(0).uniform(0, 25, (3000, 2))
    assert surface.ground_m(points_xy) == pytest.approx(scene.ground_m(*points_xy.T), abs=0.15)


@pytest.mark.parametrize("sign", [1, -1], ids=["hollow", "hill"])
def test_weedy_risers_are_ground(sign):
    places = [(3.6 * step + 2.1, angle) for step in (7, 8, 10) for angle in (-0.2, -0.1, 0, 0.1)]
    trees = [(12.8 + r * np.sin(a), r * np.cos(a) - 20, 0.9, 2.2) for r, a in places]
    scene = Scene(trees, lambda x, y: sign * terraces(x, y))

    def weedy_m(x, y):
        weeds_m = (np.hypot(x - 12.8, y + 20) % 3.6 < 0.7) * np.random.default_rng(0).uniform(0, 0.4, x.shape)
        return np.maximum(scene.top_m(x, y), scene.ground_m(x, y) + weeds_m)

    scene.assert_found(trees_of(weedy_m, leafiness=1.0), within_m=0.2)


def test_a_rounded_hill_and_patches_of_weeds_are_not_trees():
    def top_m(x, y):
        return 3 * np.exp(-((x - 12) ** 2 + (y - 12) ** 2) / 80) + 0.45 * (np.sin(x) * np.sin(y) > 0.7)

    assert trees_of(top_m, leafiness=1.0).empty


@pytest.mark.parametrize("rows_m", [(12,), (8, 9.9, 11.8, 13.7)], ids=["row", "closed canopy"])
def test_touching_crowns_are_split(rows_m):
    scene = Scene([(5 + 1.9 * n, y, 1.1, 2.4 + 0.1 * (n % 3)) for n in range(7) for y in rows_m])
    scene.assert_found(trees_of(scene.top_m), within_m=0.2)


@pytest.mark.parametrize("size", [1.0, 2.5])
def test_a_lumpy_crown_is_one_tree(size):
    lumps = [(12 + 0.55 * size * np.cos(a), 12 + 0.55 * size * np.sin(a), 0.6 * size, 2.3 * size) for a in range(5)]
    (crown,) = trees_of(Scene([*lumps, (12, 12, 0.8 * size, 2.2 * size)]).top_m).geometry
    assert crown.centroid.distance(shapely.Point(12, 12)) < 0.15 * size


def test_a_round_crown_with_a_cleft_is_one_tree():
    scene = Scene([(12, 12, 1.5, 3.0)])

    def top_m(x, y):
        return np.maximum(scene.top_m(x, y) - 0.9 * (np.abs(x - 12) < 0.35), scene.ground_m(x, y))

    assert len(trees_of(top_m)) == 1


def test_trees_cut_off_by_the_edge_are_returned():
    scene = Scene([(0, 8, 1.2, 2.5), (25.6, 8, 1.2, 2.5), (12, 25.8, 1.2, 2.5)], lambda x, y: 0.3 * x)
    trees = trees_of(scene.top_m)
    assert trees.height_m.tolist() == pytest.approx([2.5] * 3, abs=0.4)


def test_holes_and_pits_in_a_crown_are_filled():
    scene = Scene([(12, 12, 1.5, 3.0)])

    def top_m(x, y):
        heights_m = np.where(np.hypot(x - 12.7, y - 12) < 0.2, scene.ground_m(x, y), scene.top_m(x, y))
        return np.where(np.hypot(x - 11.6, y - 12) < 0.6, np.nan, heights_m)

    points_xy = np.array([[12.7, 12], [11.6, 12]])
    assert surface_of(top_m).top_m(points_xy) == pytest.approx(scene.top_m(*points_xy.T), abs=0.4)


def test_trees_on_the_borders_of_blocks_are_found_once():
    scene = Scene([(25.6 + 2.0 * i, 25.6 + 3.1 * j, 1.1, 2.4) for i in range(-3, 4) for j in range(-2, 3)])
    scene.assert_found(trees_of(scene.top_m, cells=384))


@pytest.mark.parametrize("leafiness", [0.0, 0.5, np.nan], ids=["grey", "reddish", "no colour"])
def test_a_shed_is_not_a_tree_but_reddish_foliage_is(leafiness):
    scene = Scene([(5, 5, 1.2, 2.5)])

    def top_m(x, y):
        return scene.top_m(x, y) + (np.abs(x - 16) < 2.5) * (np.abs(y - 16) < 4) * (3 + 0.2 * (x - 16))

    scene.assert_found(trees_of(top_m, leafiness=lambda x, y: np.where(x > 10, leafiness, 0.5)))

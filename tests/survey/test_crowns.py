import numpy as np
import pytest
import shapely

from uavpipe.survey.alignment import crowns_for_points, fit_to_map
from uavpipe.survey.crowns import radii, row_order


def lattice(rows, trees):
    return np.array([(2.8 * tree, 4.0 * row) for row in range(rows) for tree in range(trees)])


def discs(points_m):
    return shapely.buffer(shapely.points(points_m), 1.0)


@pytest.mark.parametrize("angle_deg", [0, 25, 90, 140])
def test_ids_run_along_the_rows(angle_deg):
    rng = np.random.default_rng(angle_deg)
    spots = (lattice(4, 9) + rng.normal(0, 0.12, (36, 2))) @ (1, 1j) * np.exp(1j * np.radians(angle_deg))
    shuffle = rng.permutation(36)
    row, tree = np.divmod(shuffle[row_order(np.column_stack([spots.real, spots.imag])[shuffle])].reshape(4, 9), 9)
    assert (np.diff(row, axis=1) == 0).all()
    assert (np.abs(np.diff(row, axis=0)) == 1).all()
    assert (np.abs(np.diff(tree, axis=1)) == 1).all()


def test_the_ends_of_the_rows_settle_a_shift_of_a_whole_tree():
    fit = fit_to_map(discs(lattice(3, 4) + np.array([2.6, 0.5])), discs(lattice(3, 4)), rtk=False)
    assert fit.offset_m == pytest.approx([-2.6, -0.5])
    assert not fit.ambiguous


@pytest.mark.parametrize("rtk", [False, True])
def test_inside_a_regular_orchard_only_rtk_is_sure(rtk):
    found = discs(lattice(2, 3) + np.array([4 * 2.8 + 0.4, 4 * 4.0]))
    fit = fit_to_map(found, discs(lattice(10, 10)), rtk=rtk)
    assert fit.offset_m == pytest.approx([-0.4, 0], abs=1e-6)
    assert fit.ambiguous != rtk


def test_two_batteries_with_different_errors_do_not_shift_the_ids():
    errors_m = np.repeat([(0, 0), (1.1, 0.4)], 6, axis=0)
    fit = fit_to_map(discs(lattice(3, 4) + errors_m), discs(lattice(3, 4)), rtk=False)
    assert np.linalg.norm(fit.offset_m) < 1.2


def test_a_lone_crown_is_not_dragged_onto_the_next_tree():
    assert not fit_to_map(discs([(2.8, 0)]), discs([(0, 0)]), rtk=False).offset_m.any()


def test_points_get_crowns_even_where_none_was_found():
    points = shapely.points([(0, 0), (3, 0), (3, 0), (50, 0)])
    assert radii(crowns_for_points(points, np.empty(0, object))) == pytest.approx([1.2, 0.2, 0.2, 1.5], rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_in_a_square_planting_ids_run_along_the_longer_rows(seed):
    spots_m = lattice(2, 4) * (1, 0.66) + np.random.default_rng(seed).normal(0, 0.1, (8, 2))
    assert (np.diff(row_order(spots_m).reshape(2, 4) // 4, axis=1) == 0).all()


@pytest.mark.parametrize("error_m", [1.6, 2.0, 3.5])
def test_rtk_photos_find_their_place_on_a_map_made_with_a_phone(error_m):
    fit = fit_to_map(discs(lattice(3, 4)), discs(lattice(3, 4) + np.array([error_m, 0])), rtk=True)
    assert fit.offset_m == pytest.approx([error_m, 0])


def test_rtk_photos_that_run_past_the_end_of_a_surveyed_map_stay_where_they_are():
    fit = fit_to_map(discs(lattice(3, 4) + np.array([2.8, 0])), discs(lattice(3, 4)), rtk=True)
    assert fit.offset_m == pytest.approx([0, 0], abs=1e-6)
    assert fit.ambiguous


def test_ids_are_in_doubt_when_plain_gps_and_no_pattern_chose_them():
    assert fit_to_map(discs([(1.8, 0)]), discs([(0, 0)]), rtk=False).ambiguous
    assert fit_to_map(np.empty(0, object), discs(lattice(3, 4)), rtk=False).ambiguous

import numpy as np
import pytest

from uavpipe.survey.numbering import row_order


def lattice(rows, trees):
    return np.array([(2.8 * tree, 4.0 * row) for row in range(rows) for tree in range(trees)])


@pytest.mark.parametrize("angle_deg", [0, 25, 90, 140])
def test_ids_run_along_the_rows(angle_deg):
    rng = np.random.default_rng(angle_deg)
    spots = (lattice(4, 9) + rng.normal(0, 0.12, (36, 2))) @ (1, 1j) * np.exp(1j * np.radians(angle_deg))
    shuffle = rng.permutation(36)
    row, tree = np.divmod(shuffle[row_order(np.column_stack([spots.real, spots.imag])[shuffle])].reshape(4, 9), 9)
    assert (np.diff(row, axis=1) == 0).all()
    assert (np.abs(np.diff(row, axis=0)) == 1).all()
    assert (np.abs(np.diff(tree, axis=1)) == 1).all()


@pytest.mark.parametrize("seed", range(6))
def test_in_a_square_planting_ids_run_along_the_longer_rows(seed):
    spots_m = lattice(2, 4) * (1, 0.66) + np.random.default_rng(seed).normal(0, 0.1, (8, 2))
    assert (np.diff(row_order(spots_m).reshape(2, 4) // 4, axis=1) == 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_ids_follow_curved_terraces_across_gaps(seed):
    rng = np.random.default_rng(seed)
    cells = np.array([(row, tree) for row in range(5) for tree in range(20 + 4 * row) if rng.random() > 0.08])
    radii_m = 20 + 4.0 * cells[:, 0]
    spots = radii_m * np.exp(1j * (2.8 * cells[:, 1] / radii_m + seed))
    spots_m = np.column_stack([spots.real, spots.imag]) + rng.normal(0, 0.12, cells.shape)
    steps = np.diff(cells[row_order(spots_m)], axis=0)
    assert np.abs(steps[steps[:, 0] != 0, 0]).tolist() == [1] * 4
    assert np.abs(steps[steps[:, 0] == 0, 1]).max() <= 4

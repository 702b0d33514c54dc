from dataclasses import replace

import numpy as np
import pytest
import shapely

from tests.survey.plantings import CASES, MAPS, Planting, discs, group_of, inventory_of, outcomes_of, share_right
from uavpipe.errors import InputError
from uavpipe.survey.crowns import centres, radii
from uavpipe.survey.orchard import settle_orchard


def outcomes(case, kind, draws=5):
    return outcomes_of(CASES[case].share_right(kind, seed) for seed in range(draws))


def row_of(count, gap_m=2.8):
    return np.arange(count)[:, None] * (gap_m, 0.0)


def ids(orchard, number):
    return orchard.trees.tree_id[orchard.claims[number]]


@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.parametrize("case", ["12 trees amid 1,000", "60 trees amid 1,000"])
def test_amid_a_large_orchard_ids_are_right_or_withheld(case, kind):
    assert "wrong" not in outcomes(case, kind)


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("12 trees amid 1,000", "outlines"),
        ("60 trees amid 1,000", "surveyed"),
        ("60 trees amid 1,000, a tenth of the places empty", "regular"),
        ("A whole plot of 12", "regular"),
        ("A whole plot of 8, loose", "surveyed"),
        ("A whole row of 5, loose", "regular"),
        ("RTK, 12 trees amid 1,000", "regular"),
        ("RTK, one photo amid 1,000", "surveyed"),
    ],
)
def test_enough_evidence_settles_the_ids(case, kind):
    assert outcomes(case, kind) == {"right": 5}


def test_heights_tell_the_trees_of_a_regular_map_apart():
    planting = Planting.of(0, 12, 14)
    group, truth = planting.fly((4, 4), (4, 5), (3.0, 1.0))
    inventory = planting.tree_map("regular")
    assert settle_orchard([group], inventory).fits[0].ambiguous
    orchard = settle_orchard([group], inventory.assign(height_m=2 * planting.radii_m))
    assert share_right(orchard, group, truth) == 1
    assert orchard.trees.height_m.tolist() == (2 * planting.radii_m).tolist()


@pytest.fixture
def lost():
    planting = Planting.of(1, 14, 20)
    return planting, *planting.fly((5, 6), (3, 4), (3.0, -1.5), battery=0), planting.tree_map("regular")


def test_an_ambiguous_group_gets_ids_of_its_own_and_no_mapped_tree(lost):
    _, group, _, inventory = lost
    inventory.loc[:1, "tree_id"] = ["auto-001", "unsure-007"]
    orchard = settle_orchard([group], inventory)
    assert orchard.fits[0].ambiguous
    assert orchard.fits[0].photo in group.cameras
    assert not orchard.fits[0].offset_m.any()
    assert ids(orchard, 0).tolist() == [f"unsure-{number:03d}" for number in range(8, 20)]
    assert orchard.trees.from_map.tolist() == [True] * len(inventory) + [False] * 12
    assert not len(orchard.others)


@pytest.mark.parametrize("kind", ["regular", "phone"])
def test_one_named_tree_settles_it(lost, kind):
    planting, group, truth, _ = lost
    named = replace(group, pointed={f"T{truth[5]}": group.centres_m[5] + 0.4})
    orchard = settle_orchard([named], planting.tree_map(kind))
    assert orchard.trees.from_map.all()
    assert share_right(orchard, group, truth) > 0.8


def test_a_named_tree_places_a_group_that_found_no_crown(lost):
    *_, inventory = lost
    blind = group_of(np.empty(0, object), shapely.Point(1, 2).buffer(1))
    assert settle_orchard([blind], inventory).fits[0].ambiguous
    (fit,) = settle_orchard([replace(blind, pointed={"T0": np.array([1.0, 2.0])})], inventory).fits
    assert fit.offset_m == pytest.approx([-1, -2])


def test_trees_named_wrongly(lost):
    _, group, truth, inventory = lost
    first_m, second_m = group.centres_m[:2]
    for pointed, cause in [
        ({"T9999": first_m}, "has no tree 'T9999'"),
        ({"T279": first_m}, r"'T279' is \d+ m from the photo"),
        ({f"T{truth[0]}": first_m, f"T{truth[2]}": second_m}, "name only one"),
    ]:
        with pytest.raises(InputError, match=cause):
            settle_orchard([replace(group, pointed=pointed)], inventory)
    with pytest.raises(InputError, match="--trees"):
        settle_orchard([replace(group, pointed={"T0": first_m})], None)


@pytest.mark.parametrize("link", ["battery", "overlap", "nothing"])
def test_a_settled_group_settles_its_neighbour(lost, link):
    planting, group, truth, inventory = lost
    if link == "overlap":
        named, named_truth = planting.fly((3, 3), (7, 9), (-1.0, 1.0), battery=1)
    else:
        named, named_truth = planting.fly((9, 14), (2, 2), (3.2, -1.4), battery=int(link == "nothing"))
    named = replace(named, pointed={f"T{named_truth[0]}": named.centres_m[0]})
    orchard = settle_orchard([group, named], inventory)
    assert [fit.ambiguous for fit in orchard.fits] == [link == "nothing", False]
    assert link == "nothing" or share_right(orchard, group, truth) == 1


def test_a_long_flight_follows_its_drift_and_a_short_one_keeps_its_shape():
    planting = Planting.of(2, 8, 70)
    inventory = planting.tree_map("outlines")
    group, truth = planting.fly((1, 0), (5, 70), (2.0, 0.5), drift=0.015)
    (fit,) = settle_orchard([group], inventory).fits
    assert np.abs(group.centres_m + fit.shift_m(group.centres_m) - planting.crowns_m[truth]).max() < 0.7
    assert np.abs(fit.shift_m(group.centres_m + 1) - fit.shift_m(group.centres_m)).max() < 0.025
    group, _ = planting.fly((1, 9), (5, 10), (2.0, 0.5), drift=0.015)
    assert not np.ptp(settle_orchard([group], inventory).fits[0].shift_m(group.centres_m), axis=0).any()


def test_rtk_photos_of_a_closed_canopy_stay_on_their_map():
    planting = Planting.of(3, 10, 14)
    seen = shapely.Point(planting.crowns_m.mean(axis=0)).buffer(8)
    seeds = shapely.multipoints(planting.crowns_m.mean(axis=0) + planting.rng.uniform(-5.5, 5.5, (16, 2)))
    pieces = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=seen)), seen)
    (fit,) = settle_orchard([group_of(pieces, seen, rtk=True)], planting.tree_map("outlines")).fits
    assert not fit.ambiguous
    assert np.hypot(*fit.offset_m) < 0.3


def test_a_lone_crown_is_not_dragged_onto_the_next_tree():
    inventory = inventory_of(discs(row_of(1), 1.0))
    fits = [settle_orchard([group_of(discs([(off_m, 0)], 1.0))], inventory).fits[0] for off_m in (1.5, 4.0)]
    assert [fit.ambiguous for fit in fits] == [False, True]


def test_a_group_far_from_the_map_counts_nothing():
    orchard = settle_orchard([group_of(discs(row_of(3) + 60, 1.0))], inventory_of(discs(row_of(3), 1.0)))
    assert (len(orchard.trees), len(orchard.others), len(orchard.claims[0])) == (3, 3, 0)


def test_excluded_and_unmapped_crowns_keep_their_fruit():
    mapped = discs(row_of(4), 1.0)
    orchard = settle_orchard(
        [group_of(discs(row_of(5), 1.1), rtk=True)], inventory_of(mapped, exclude=[False, True, False, False])
    )
    assert ids(orchard, 0).tolist() == ["T0", "T2", "T3"]
    assert orchard.trees.exclude.tolist() == [False, True, False, False]
    assert centres(orchard.others) == pytest.approx(row_of(5)[[1, 4]], abs=1e-6)
    assert shapely.equals_exact(orchard.trees.geometry.to_numpy(), mapped, 0).all()


def test_points_take_the_crowns_found_and_share_one_that_holds_two():
    crowns = np.array([*discs(row_of(3), [0.8, 1.0, 1.2]), shapely.box(7.4, -1, 12.2, 1)])
    group = group_of(crowns, rtk=True, heights_m=np.array([2, 3, np.nan, 4]))
    trees = settle_orchard([group], inventory_of(shapely.points(row_of(6)))).trees
    assert trees.area[:3].tolist() == pytest.approx(shapely.area(crowns[:3]))
    assert trees.area[3:5].tolist() == pytest.approx([4.8, 4.8], rel=0.05)
    assert trees.area[5] == pytest.approx(np.median(radii(crowns)) ** 2 * np.pi, rel=0.02)
    assert trees.height_m.fillna(0).tolist() == [2, 3, 0, 4, 4, 0]


def test_a_point_whose_crown_is_half_photographed_gets_a_whole_one():
    seen = shapely.box(-2, -2, 11.2, 2)
    group = group_of(shapely.intersection(discs(row_of(5), 1.0), seen), seen, rtk=True)
    trees = settle_orchard([group], inventory_of(shapely.points(row_of(5)))).trees
    assert trees.area[4] == pytest.approx(trees.area[0], rel=0.1)


def test_points_get_crowns_even_where_none_was_found():
    trees = settle_orchard([], inventory_of(shapely.points([(0, 0), (3, 0), (3, 0), (50, 0)]))).trees
    assert radii(trees.geometry.to_numpy()) == pytest.approx([1.2, 0.2, 0.2, 1.5], rel=0.01)


@pytest.mark.parametrize("shared_rows", [0, 1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_without_a_map_two_batteries_make_each_tree_once(seed, shared_rows):
    planting = Planting.of(seed, 6, 8)
    first, _ = planting.fly((0, 0), (3, 8), (0.0, 0.0))
    second, _ = planting.fly((3 - shared_rows, 0), (3 + shared_rows, 8), planting.error_m(2, 2))
    orchard = settle_orchard([first, second], None)
    assert orchard.trees.tree_id.tolist() == [f"auto-{number:03d}" for number in range(1, 49)]
    assert orchard.trees.height_m.notna().all()
    assert not any(fit.ambiguous for fit in orchard.fits)


def test_no_groups_and_no_crowns_make_no_trees():
    assert settle_orchard([], None).trees.empty
    assert settle_orchard([group_of(np.empty(0, object))], None).trees.empty

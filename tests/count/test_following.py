"""The default tracker, on boxes whose true ids are known."""

from dataclasses import replace

import numpy as np
import pytest

from tests.count.films import film, hedge, orbiting, passing, swinging
from uavpipe.boxes import Boxes
from uavpipe.count.tracking.following import follow, vote_classes
from uavpipe.count.tracking.sightings import UNCOUNTED, Sightings

SCATTERED = np.random.default_rng(0).uniform(0, (600, 400), (20, 2))
GRID = np.mgrid[:5, :4].reshape(2, -1).T * 40.0
LINE = np.mgrid[:20, :1].reshape(2, -1).T * 60.0
OUT_AND_BACK = 30 * np.r_[:15, 13:-1:-1]


def pan(places, offsets, shown=lambda frame, fruit: fruit >= 0, step=1):
    """Fruit of 12 px, moved in x by each offset in turn."""
    frame, fruit = np.divmod(np.arange(len(offsets) * len(places)), len(places))
    corner = 50 + places[fruit] + np.outer(np.asarray(offsets)[frame], (1, 0))
    seen = shown(frame, fruit) & (corner[:, 0] >= 0)
    return Sightings(1 + step * frame, Boxes.of(np.hstack([corner, corner + 12])))[seen], fruit[seen]


def assert_same(ids, true):
    assert set(ids) == set(range(1, len(set(true)) + 1))
    assert len(set(zip(ids, true, strict=True))) == len(set(true))


def assert_close(sightings, true, within):
    ids = follow(sightings)
    counted = ids != UNCOUNTED
    assert ids.max() == pytest.approx(len(set(true) - {UNCOUNTED}), rel=within)
    assert len(set(zip(ids[counted], sightings.frame[counted], strict=True))) == counted.sum()
    assert sum(np.bincount(true[ids == one] + 1).max() for one in range(1, ids.max() + 1)) > 0.95 * (true >= 0).sum()


@pytest.mark.parametrize("places", [SCATTERED, GRID, LINE], ids=["scattered", "grid", "line"])
@pytest.mark.parametrize(
    "shown",
    [
        lambda frame, fruit: (frame < 5) | (frame >= 10) | (fruit % 3 > 0),
        lambda frame, fruit: (frame < 5) | (frame >= 10),
        lambda frame, fruit: (frame < 12) | (frame >= 17),
        lambda frame, fruit: abs(frame - 4 - 7 * fruit % 20) > 2,
    ],
    ids=["some", "all", "all at the turn", "one by one"],
)
def test_twenty_small_fruit_hidden_for_five_frames_while_the_camera_pans_and_turns_back(places, shown):
    sightings, true = pan(places, OUT_AND_BACK, shown)
    assert_same(follow(sightings), true)


@pytest.mark.parametrize(
    "offsets",
    [[0], [0, 30], [0] * 30, -OUT_AND_BACK, 30 * np.array([0, 1, 2, 2, 3, 4, 6, 7, 7, 7, 7, 8, 9])],
    ids=["one frame", "two", "still", "leaving the frame", "frames repeated and dropped"],
)
def test_other_moves(offsets):
    sightings, true = pan(SCATTERED, offsets)
    assert_same(follow(sightings), true)


@pytest.mark.parametrize("fruit", [1, 2, 3])
def test_very_few_fruit(fruit):
    sightings, true = pan(SCATTERED[:fruit], OUT_AND_BACK, lambda frame, _: (frame < 5) | (frame >= 10))
    assert_same(follow(sightings), true)


def test_boxes_in_every_tenth_frame():
    sightings, true = pan(SCATTERED, OUT_AND_BACK, step=10)
    assert_same(follow(sightings), true)


def test_a_still_camera_knows_its_fruit_after_a_long_blank():
    sightings, true = pan(SCATTERED, [0] * 400, lambda frame, _: (frame < 10) | (frame >= 390))
    assert_same(follow(sightings), true)


def test_fruit_first_seen_late_are_new():
    sightings, true = pan(
        SCATTERED, OUT_AND_BACK, lambda frame, fruit: np.where(fruit < 5, frame < 9, frame > fruit - 9)
    )
    assert_same(follow(sightings), true)


def test_the_next_tree_after_a_stretch_with_no_fruit_is_new():
    places = np.vstack([SCATTERED, np.random.default_rng(1).uniform((1600, 0), (2200, 400), (20, 2))])
    sightings, true = pan(places, -30 * np.arange(70))
    seen = sightings.boxes.xyxy[:, 2] < 640
    assert_same(follow(sightings[seen]), true[seen])


def test_no_boxes_and_odd_boxes():
    assert len(follow(Sightings.of([]))) == len(vote_classes(Sightings.of([]), np.empty(0, int))) == 0
    odd = Boxes.of([[0, 0, 0, 0], [-90, -90, -50, -50], [5, 5, 9, 9], [5, 5, 9, 9], [0, 0, 1e6, 1e6]], 0)
    ids = follow(Sightings.of([(number, odd) for number in (0, 1, 2, 10**9)])).reshape(4, -1)
    assert all(len(set(row[row > 0])) == (row > 0).sum() > 0 for row in ids)


def test_a_pass_with_parallax_hidden_fruit_and_false_boxes():
    rng = np.random.default_rng(1)
    cameras = passing(np.linspace(-2, 2, 70))
    assert_close(*film(rng, hedge(rng, 200, 4), cameras, hidden=0.4, missed=0.05, false=2), 0.05)


def test_fruit_far_behind_the_camera_are_known_on_the_way_back():
    rng = np.random.default_rng(2)
    assert_close(*film(rng, hedge(rng, 80, 8), passing(4 - abs(np.linspace(-8, 8, 130))), hidden=0.2), 0.03)


def test_a_camera_that_swings_with_a_lens_wider_than_assumed():
    rng = np.random.default_rng(3)
    cameras = swinging(0.7 * np.sin(np.linspace(0, 6.5, 130)))
    assert_close(*film(rng, hedge(rng, 50, 6), cameras, hidden=0.2, focal_px=1100), 0.05)


def test_ragged_boxes_that_leave_the_frame_and_return_from_one_new_side_after_another():
    rng, time = np.random.default_rng(2), np.linspace(0, 1, 170)
    cameras = passing(2 * time - 1)[0], 0.75 * np.sin(16 * time)
    sightings, _ = film(rng, hedge(rng, 50, 6), cameras, jitter=0.1)
    assert follow(sightings).max() == pytest.approx(50, rel=0.2)  # 110 if each return is judged by itself


def test_a_camera_that_circles_a_tree():
    rng = np.random.default_rng(4)
    assert_close(*film(rng, hedge(rng, 60, 1.5), orbiting(np.linspace(0, 2, 100), 1.8), hidden=0.3), 0.05)


def test_the_order_of_the_rows_makes_no_difference():
    rng = np.random.default_rng(5)
    sightings, _ = film(rng, hedge(rng, 40, 3), passing(np.linspace(0, 1, 20)), missed=0.2, false=1)
    order = rng.permutation(len(sightings))
    assert (follow(sightings)[order] == follow(sightings[order])).all()


def test_a_second_box_on_part_of_a_fruit_is_not_counted():
    sightings, true = pan(SCATTERED, OUT_AND_BACK)
    parts = sightings[(true == 0) & (sightings.frame < 20)]
    boxes = Boxes.join([sightings.boxes, Boxes.of(parts.boxes.xyxy - (0, 0, 5, 5))])
    ids = follow(Sightings(np.append(sightings.frame, parts.frame), boxes))
    assert_same(ids[: len(true)], true)
    assert set(ids[len(true) :]) == {UNCOUNTED}


def test_a_fruit_whose_class_flickers_is_counted_once_in_its_commonest():
    sightings, true = pan(SCATTERED, OUT_AND_BACK)
    seen_as = np.where(sightings.frame % 4, true % 2, 7).astype(np.int32)
    sightings = replace(sightings, boxes=replace(sightings.boxes, class_id=seen_as))
    assert_same(ids := follow(sightings), true)
    assert (vote_classes(sightings, ids) == true % 2).all()

import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.count.tracking.between import fill_between
from uavpipe.count.tracking.published import byte_track, deep_sort, looks_of
from uavpipe.count.tracking.sightings import Sightings

FRUIT = Boxes.of([[x, 50, x + 40, 90] for x in (0, 100, 200)])


def pan(numbers, step=1):
    return Sightings.of((number, FRUIT.shifted(3 * number / step, 0)) for number in numbers)


@pytest.mark.parametrize(("tracker", "unconfirmed"), [(byte_track, 1), (deep_sort, 2)])
@pytest.mark.parametrize("step", [1, 5])
def test_a_slow_pan_keeps_its_ids_through_a_short_gap(tracker, unconfirmed, step):
    sightings = pan([step * number for number in [*range(1, 12), *range(16, 20)]], step)
    order = np.random.default_rng(0).permutation(len(sightings))
    ids = tracker(sightings[order])[np.argsort(order)].reshape(-1, 3)
    assert (ids[:unconfirmed] == -1).all()
    assert sorted(ids[-1]) == [1, 2, 3] and (ids[unconfirmed:] == ids[-1]).all()


@pytest.mark.parametrize("tracker", [byte_track, deep_sort])
def test_frames_without_boxes_age_a_track(tracker):
    assert tracker(Sightings.of((n, FRUIT) for n in [1, 2, 3, 4, *range(9_000_000, 9_000_004)])).max() == 6
    assert len(tracker(Sightings.of([]))) == 0


def test_faint_boxes_carry_a_track_on_but_start_none():
    frames = [(n, Boxes.of(FRUIT.xyxy[:2], [0.9 if n < 3 else 0.15, 0.15])) for n in range(1, 7)]
    assert byte_track(Sightings.of(frames), 0.3).reshape(-1, 2)[1:].tolist() == [[1, -1]] * 5


@pytest.mark.parametrize(("later_rgb", "count"), [((200, 30, 30), 1), ((30, 30, 200), 2)])
def test_deepsort_tells_a_newcomer_by_its_looks(later_rgb, count):
    def looks(number, boxes):
        return looks_of(np.full((100, 100, 3), (200, 30, 30) if number < 8 else later_rgb, np.uint8), boxes)

    assert deep_sort(Sightings.of((n, FRUIT[:1]) for n in [1, 2, 3, 4, 8, 9, 10]), looks).max() == count


def test_a_box_outside_the_picture_still_has_looks():
    looks = looks_of(np.zeros((20, 20, 3), np.uint8), Boxes.of([[-50, -50, -40, -40], [90, 90, 99, 99]]))
    np.testing.assert_allclose(np.linalg.norm(looks, axis=1), 1, rtol=1e-5)


def test_frames_between_those_searched_are_filled_but_not_those_where_a_fruit_was_missed():
    sightings = Sightings.of((number, FRUIT[:1].shifted(10 * number, 0)) for number in (1, 4, 10))
    filled, ids = fill_between(sightings, np.array([7, 7, 7]), 3)
    assert sorted(filled.frame) == [1, 2, 3, 4, 10] and (ids == 7).all()
    np.testing.assert_allclose(filled.boxes.xyxy[:, 0], 10 * filled.frame)

import pytest

from uavpipe.boxes import Boxes


def test_sizes_and_centres():
    boxes = Boxes.of([[10, 20, 14, 29]])
    assert boxes.centre_xy.tolist() == [[12, 24.5]]
    assert boxes.extent_xy.tolist() == [[4, 9]]
    assert boxes.size_px.tolist() == [6]
    assert boxes.scaled(2, 3).shifted(1, -1).xyxy.tolist() == [[21, 59, 29, 86]]


def test_clipping_drops_what_has_no_area_left():
    boxes = Boxes.of([[-5, -5, 5, 5], [100, 0, 110, 10], [3, 3, 3, 9], [95, 45, 105, 55]], class_id=[0, 1, 2, 3])
    inside = boxes.clipped(100, 50)
    assert inside.xyxy.tolist() == [[0, 0, 5, 5], [95, 45, 100, 50]]
    assert inside.class_id.tolist() == [0, 3]


def test_a_box_at_the_threshold_is_kept():
    assert Boxes.of([[0, 0, 1, 1]] * 3, [0.6, 0.7, 0.8], [0, 1, 2]).above(0.7).class_id.tolist() == [1, 2]


def test_overlaps():
    own, theirs, iou = Boxes.of([[50, 50, 60, 60], [0, 0, 10, 10]]).overlaps(Boxes.of([[5, 0, 15, 10]]))
    assert (own.tolist(), theirs.tolist()) == ([1], [0])
    assert iou == pytest.approx([1 / 3])


def test_no_boxes():
    none, one = Boxes.join([]), Boxes.of([[0, 0, 1, 1]])
    assert none.scaled(2, 2).clipped(5, 5).above(0.5).xyxy.shape == (0, 4)
    assert len(none.overlaps(one)[2]) == len(one.overlaps(none)[2]) == 0

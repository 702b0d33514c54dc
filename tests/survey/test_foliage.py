import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.survey.foliage import crown_outlines, foliage_mask

SOIL, LAWN = (135, 110, 85), (70, 115, 50)
Y, X = np.mgrid[:480, :640]


def picture(ground, crowns, leaves=(60, 105, 45)):
    rng = np.random.default_rng(0)
    image = rng.uniform(0.9, 1.1, (480, 640, 1)) * ground
    light = rng.uniform(0.3, 1.6, (80, 107, 1))[Y // 6, X // 6]
    for x, y, radius in crowns:
        image = np.where((np.hypot(X - x, Y - y) < radius)[..., None], light * leaves, image)
    return image.astype(np.uint8)


def outlines(image, fruit=None):
    found = crown_outlines(image, foliage_mask(image, fruit or Boxes.of(), np.inf), np.inf)
    return sorted(found, key=lambda outline: outline.pixels_xy[:, 0].mean())


@pytest.mark.parametrize("ground", [SOIL, LAWN])
def test_touching_crowns_are_split_and_lawn_is_no_crown(ground):
    found = outlines(picture(ground, [(200, 240, 100), (370, 240, 85)]))
    middles = np.array([outline.pixels_xy.mean(axis=0) for outline in found])
    assert middles == pytest.approx(np.array([(200, 240), (370, 240)]), abs=10)


def test_a_crown_at_the_edge_says_that_it_is_cut():
    cut, whole = outlines(picture(SOIL, [(0, 240, 120), (400, 240, 120)]))
    assert cut.on_edge.mean() > 0.25
    assert not whole.on_edge.any()


def test_fruit_marks_a_crown_that_is_not_green():
    image = picture(SOIL, [(320, 240, 120)], leaves=(120, 60, 50))
    spots = np.random.default_rng(1).uniform((200, 120), (440, 360), (150, 2))
    spots = spots[np.hypot(*(spots - (320, 240)).T) < 120]
    assert outlines(image) == []
    (crown,) = outlines(image, Boxes.of(np.hstack([spots - 3, spots + 3])))
    assert np.hypot(*(crown.pixels_xy - (320, 240)).T).mean() == pytest.approx(120, rel=0.2)


def test_a_close_up_full_of_leaves_is_one_crown():
    assert len(outlines(picture(SOIL, [(320, 240, 900)]))) == 1

import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.detect.discs import DETECTOR, OVERLAP_PX, corners, draw
from uavpipe.boxes import Boxes
from uavpipe.detect.anchors import decode
from uavpipe.detect.photos import detect_at, detect_from
from uavpipe.detect.seams import diou, merge_tiles, suppress
from uavpipe.detect.tiles import MAX_SIDE_PX, cut_tile, pad_tile, plan_tiles
from uavpipe.flight.folder import read_photo
from uavpipe.settings.design import Design

TWO_TILES_PX = MAX_SIDE_PX + 12


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(0, 366))
@example(300, 200, OVERLAP_PX)
@example(640, 640, OVERLAP_PX)
@example(641, 641, OVERLAP_PX)
@example(MAX_SIDE_PX + 1, MAX_SIDE_PX, OVERLAP_PX)
@example(8000, 6000, OVERLAP_PX)
@example(1, 1, OVERLAP_PX)
def test_equal_tiles_cover_the_picture_and_none_is_spare(width, height, overlap_px):
    tiles = plan_tiles(width, height, overlap_px)
    spans = [np.unique(tiles[:, axis::2], axis=0) for axis in (0, 1)]
    assert len(np.unique(tiles, axis=0)) == len(tiles) == len(spans[0]) * len(spans[1])
    for (starts, ends), length in zip((span.T for span in spans), (width, height), strict=True):
        assert (starts[0], ends[-1]) == (0, length)
        assert len(set(ends - starts)) == 1 and ends[0] <= MAX_SIDE_PX
        assert (ends[:-1] - starts[1:] >= overlap_px).all()
        assert len(starts) == 1 or (len(starts) - 1) * (MAX_SIDE_PX - overlap_px) + overlap_px < length


def test_a_tile_is_padded_at_the_right_and_bottom():
    tile = pad_tile(cut_tile(np.ones((50, 50, 3), np.uint8), np.array([10, 5, 50, 25])))
    assert tile.shape == (32, 64, 3)
    assert (tile[:20, :40] == 1).all() and (tile[20:] == 114).all() and (tile[:, 40:] == 114).all()


@pytest.mark.parametrize(
    ("height", "radius"), [(96, 12), (96, 32), (TWO_TILES_PX, 12)], ids=["seam", "largest", "corner"]
)
def test_a_sliding_fruit_is_always_one_whole_box(height, radius):
    tiles = plan_tiles(TWO_TILES_PX, height, OVERLAP_PX)
    assert len(tiles) == (4 if height == TWO_TILES_PX else 2)
    for x in range(int(tiles[-1, 0]) - radius - 2, int(tiles[0, 2]) + radius + 2):
        image_rgb, expected = draw(TWO_TILES_PX, height, [(x, x if height == TWO_TILES_PX else 48)], radius)
        assert corners(DETECTOR(image_rgb)) == expected, x


@pytest.mark.parametrize("radius", [33, 34, 36, 45, 70, 120])
def test_a_fruit_too_large_for_the_overlap(radius):
    for x in range(MAX_SIDE_PX - 188, MAX_SIDE_PX + 112, 3):  # these two tiles overlap by no more than they must
        image_rgb, expected = draw(2 * MAX_SIDE_PX - OVERLAP_PX, 256, [(x, 128)], radius)
        np.testing.assert_allclose(corners(DETECTOR(image_rgb)), expected, atol=4, err_msg=str(x))


@given(st.integers(70, 5000), st.integers(70, 5000))
def test_seams_neither_lose_nor_double_a_fruit(width, height):
    rng = np.random.default_rng([width, height])
    origins = np.mgrid[0 : width - 66 : 67, 0 : height - 66 : 67].reshape(2, -1).T
    sides = rng.integers(6, 67, origins.shape)
    origins = origins + rng.integers(0, 67 - sides)
    fruit = Boxes.of(np.hstack([origins, origins + sides]))
    tiles = rng.permutation(plan_tiles(width, height, OVERLAP_PX))
    found = [fruit.shifted(*-tile[:2]).clipped(*tile[2:] - tile[:2]) for tile in tiles]
    assert corners(merge_tiles(found, tiles, width, height)) == corners(fruit)


@given(st.integers(-60, 60), st.integers(-60, 60), st.randoms(use_true_random=False))
def test_touching_fruit_stay_apart_across_seams_though_each_tile_sees_them_a_little_differently(x, y, random):
    pair, chain = [[0, 0, 30, 30], [18, 4, 36, 22]], [[left, 32, left + 30, 62] for left in range(-40, 60, 20)]
    fruit = Boxes.of(pair + chain).shifted(TWO_TILES_PX // 2 + x, TWO_TILES_PX // 2 + y)
    tiles = plan_tiles(TWO_TILES_PX, TWO_TILES_PX, OVERLAP_PX)
    errors_px = [random.choice([-1, 0, 1]) for _ in tiles]
    found = [
        fruit.shifted(*e - tile[:2]).clipped(*tile[2:] - tile[:2]) for tile, e in zip(tiles, errors_px, strict=True)
    ]
    merged = merge_tiles(found, tiles, TWO_TILES_PX, TWO_TILES_PX)
    assert len(merged) == 7 and (np.abs(fruit.xyxy[:, None] - merged.xyxy).max(axis=2).min(axis=1) <= 1).all()
    assert sorted(merged.extent_xy.tolist()) == sorted(fruit.extent_xy.tolist())


@given(st.integers(0, 400), st.integers(1, 300))
def test_suppression_is_opencvs(count, spread_px):
    rng = np.random.default_rng([count, spread_px])
    xywh = np.hstack([rng.integers(0, spread_px, (count, 2)), rng.integers(1, 60, (count, 2))])
    boxes = Boxes.of(np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), rng.integers(1, 50, count) / 50)
    expected = np.asarray(cv2.dnn.NMSBoxes(xywh.tolist(), boxes.score.tolist(), 0, 0.5), int)
    assert suppress(boxes).xyxy.tolist() == boxes[expected].xyxy.tolist()


def test_neighbours_stay_apart_and_no_box_grows():
    pair = Boxes.of([[100, 100, 130, 130], [118, 104, 136, 122]], [0.9, 0.8])
    chain = Boxes.of([[x, 0, x + 30, 30] for x in range(0, 100, 20)], 0.9)
    for boxes in (pair, chain):
        assert corners(suppress(boxes)) == corners(boxes)
    twice = Boxes.of([[0, 0, 30, 30], [1, 1, 31, 31]], [0.6, 0.9], [0, 1])
    assert corners(suppress(twice)) == [[1, 1, 31, 31]]


@pytest.mark.parametrize(("width", "height"), [(300, 200), (640, 640), (641, 641)])
def test_fruit_in_the_corners_of_a_picture(width, height):
    image_rgb, expected = draw(width, height, [(x, y) for x in (12, width - 13) for y in (12, height - 13)])
    assert corners(DETECTOR(image_rgb)) == expected


def test_50000_fruit_in_a_48_mp_photo():
    image_rgb, expected = draw(8000, 6000, [(16 + 32 * x, 15 + 30 * y) for x in range(250) for y in range(200)])
    assert corners(DETECTOR(image_rgb)) == expected


def test_50000_boxes_are_not_compared_pair_by_pair():
    boxes = Boxes.of([[32 * x, 30 * y, 32 * x + 24, 30 * y + 24] for x in range(250) for y in range(200)])
    tracemalloc.start()
    try:
        assert len(suppress(boxes)) == len(boxes.overlaps(boxes)[0]) == 50_000
        assert tracemalloc.get_traced_memory()[1] < 300e6  # a byte for each pair would be 2,500 MB
    finally:
        tracemalloc.stop()


def sure_of(distances):
    """Logits for K by 4 distances in whole or half strides."""
    gaps = np.abs(np.arange(16) - np.array(distances)[..., None])
    return np.where(gaps < 1, 30, -30).reshape(-1, 64).astype(np.float32)


def test_900_fruit_in_one_tile():
    anchors = np.array([(0, y, x) for y in range(0, 120, 4) for x in range(0, 120, 4)])
    assert len(decode(anchors, sure_of(np.ones((900, 4))), np.ones((900, 1), np.float32), Design())) == 900


def test_decoding_by_hand():
    logits = np.array([[0, -1], [-2, np.log(3)]], np.float32)
    boxes = decode(np.array([(0, 1, 1), (2, 0, 1)]), sure_of([[1, 0.5, 1, 1.5], [0.5] * 4]), logits, Design())
    assert boxes.xyxy.tolist() == [[32, 0, 64, 32], [4, 8, 20, 24]]
    assert (boxes.score.tolist(), boxes.class_id.tolist()) == (pytest.approx([0.75, 0.5]), [1, 0])


@pytest.mark.parametrize("lead", [-1e-3, 1e-3])
def test_a_box_does_not_jump_when_another_anchor_wins_and_a_neighbour_does_not_pull_it(lead):
    anchors = np.array([(0, 5, 5), (0, 5, 6), (0, 5, 7)])
    sides = sure_of([[2, 2, 2, 2], [2.5, 2, 1.5, 2], [1, 1, 1, 1]])
    boxes = decode(anchors, sides, np.array([[lead], [0], [-1]], np.float32), Design())
    np.testing.assert_allclose(boxes.xyxy, [[30, 28, 62, 60], [52, 36, 68, 52]], atol=0.3)


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2), (31, 33)])
@pytest.mark.parametrize("scale", [1 / 32, 2])
def test_tiny_pictures_have_no_fruit(tmp_path, size, scale):
    Image.new("RGB", size).save(tmp_path / "a.png")
    boxes, used = detect_from(read_photo(tmp_path / "a.png", "a"), DETECTOR, scale)
    assert (len(boxes), used) == (0, scale)


@pytest.mark.parametrize(("orientation", "undo"), [(1, 0), (3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("scale", [0.5, 1])
def test_boxes_are_in_the_upright_photo(tmp_path, orientation, undo, scale):
    upright_rgb, expected = draw(300, 200, [(50, 40)], 20)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(upright_rgb, undo)).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    assert ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).getpixel((50, 40))[0] > 200
    boxes = detect_at(read_photo(tmp_path / "a.jpg", "a"), DETECTOR, scale)
    np.testing.assert_allclose(corners(boxes), expected, atol=2)


def test_a_p2_head_starts_at_stride_4():
    boxes = decode(np.array([(0, 2, 1), (3, 1, 1)]), sure_of(np.ones((2, 4))), np.ones((2, 1)), Design(p2=True))
    assert boxes.xyxy == pytest.approx(np.array([[2, 6, 10, 14], [16, 16, 80, 80]]), abs=1e-3)


def test_diou_keeps_a_neighbour_that_iou_would_drop():
    # Both others overlap the first by 0.52. The second's centre is 24 px away, and the third's the same.
    boxes = Boxes.of([[0, 0, 76, 20], [24, 0, 100, 20], [0, 4.8, 76, 15.2]], [0.9, 0.8, 0.7])
    assert diou(boxes[[0, 0]], boxes[1:]) == pytest.approx([0.52 - 24**2 / (100**2 + 20**2), 0.52])
    assert [len(suppress(boxes, nms)) for nms in ("iou", "diou")] == [1, 2]
    anchors, sides = np.array([(0, 1, 4), (0, 1, 7)]), sure_of([[4.5, 1.5, 5, 1]] * 2)  # the first two again
    found = [decode(anchors, sides, np.ones((2, 1)), Design(nms=nms)) for nms in ("iou", "diou")]
    assert list(map(len, found)) == [1, 2]

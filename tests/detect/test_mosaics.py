import cv2
import numpy as np
import pytest
from rasterio import Affine

from tests.detect.discs import DETECTOR, corners, draw
from tests.flight.mosaics import TILED, mosaic_of
from uavpipe.detect import mosaics
from uavpipe.detect.mosaics import detect_tiles, group_tiles, merge_mosaic, mosaic_tiles


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(mosaics, "PHOTO_PX", 512)
    monkeypatch.setattr(mosaics, "MAX_SIDE_PX", 256)


def search(mosaic, window_px, scale=1.0):
    tiles, found = mosaic_tiles(mosaic, scale, 24), {}
    for rows in group_tiles(mosaic, tiles, window_px):
        found |= zip(rows, detect_tiles(mosaic, tiles[rows], DETECTOR, scale, False), strict=True)
    return merge_mosaic(mosaic, [found[row] for row in range(len(tiles))], tiles, scale, "iou")


def test_a_fruit_slid_across_the_corner_of_four_windows_is_always_one_whole_box(tmp_path):
    mosaic = mosaic_of(tmp_path / "a.tif", draw(530, 400, [])[0], **TILED)
    tiles = mosaic_tiles(mosaic, 1.0, 24)
    assert len(group_tiles(mosaic, tiles, 256)) == len(tiles) == 6
    for place in range(145, 275):
        image_rgb, expected = draw(530, 400, [(place, place)])
        found = [DETECTOR(image_rgb[y1:y2, x1:x2]) for x1, y1, x2, y2 in tiles]
        assert corners(merge_mosaic(mosaic, found, tiles, 1.0, "iou")) == expected


@pytest.mark.parametrize("layout", [{}, TILED])
@pytest.mark.parametrize(("scale", "radius"), [(1.0, 12), (0.595, 20), (2.0, 6)])
def test_boxes_do_not_depend_on_the_window(tmp_path, layout, scale, radius):
    centres = [(30 + 61 * column + row, 30 + 59 * row + column) for column in range(10) for row in range(9)]
    image_rgb, expected = draw(640, 560, centres, radius)
    mosaic = mosaic_of(tmp_path / "a.tif", image_rgb, **layout)
    first, *others = (search(mosaic, window_px, scale) for window_px in (1, 520, 4096))
    assert len(first) == len(centres)
    assert np.abs(first.xyxy[:, None] - expected).max(axis=2).min(axis=0).max() < 2
    assert all(np.array_equal(boxes.xyxy, first.xyxy) for boxes in others)


def test_the_detector_sees_round_fruit_where_pixels_are_not_square(tmp_path):
    image_rgb = cv2.resize(draw(300, 400, [(150, 200)])[0], (600, 400))
    mosaic = mosaic_of(tmp_path / "a.tif", image_rgb, crs=4326, transform=Affine(2e-8, 0, 10, 0, -2e-8, 60))
    assert mosaic.squaring == pytest.approx((0.5**0.5, 2**0.5), rel=0.01)
    assert (search(mosaic, 4096).extent_xy * mosaic.sides_m).tolist() == [pytest.approx([0.056, 0.056], abs=0.004)]

"""Soil and sky are left out, and fruit is not."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.detect.discs import DETECTOR, OVERLAP_PX, corners, draw
from uavpipe.detect.bare import Bare
from uavpipe.detect.detector import Detector, load_detector
from uavpipe.detect.tiles import plan_tiles
from uavpipe.flight.pixels import read_rgb, resize_rgb
from uavpipe.labels import read_labels
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.weights import find_model

ORCHARD = Path(__file__).parents[2] / "sample_flights/orchard"


def in_shade(image_rgb):
    crown = cv2.blur((image_rgb[..., 1] > image_rgb[..., 0]).astype(np.float32), (31, 31)) > 0.3
    return np.where(crown[..., None], image_rgb * 0.15, image_rgb)


LOOKS = {
    "plain": lambda image_rgb: image_rgb,
    "dark crowns on lit soil": in_shade,
    "red leaves": lambda image_rgb: image_rgb[..., [1, 0, 2]],
    "leaves the colour of soil": lambda image_rgb: image_rgb.mean(axis=2, keepdims=True) * (1, 0.75, 0.5),
    "underexposed": lambda image_rgb: image_rgb * 0.15,
    "hazy": lambda image_rgb: image_rgb * 0.4 + 130,
    "grey": lambda image_rgb: image_rgb[..., [1, 1, 1]],
}


def area(tiles):
    return (tiles[:, 2:] - tiles[:, :2]).prod(axis=1).sum()


@pytest.mark.parametrize("look", LOOKS)
def test_every_fruit_of_the_sample_flight_stays_whole_in_a_tile(look):
    whole, searched = plan_tiles(2000, 1500, OVERLAP_PX), []
    for photo in sorted(ORCHARD.glob("photos/*/*.JPG")):
        fruit = read_labels(ORCHARD / f"truth/labels/100MEDIA/{photo.stem}.txt", 2000, 1500).xyxy[:, None]
        small_rgb = np.ascontiguousarray(LOOKS[look](read_rgb(photo, 1 / 8)), np.uint8)
        fewer = Bare(small_rgb, 2000, 1500).tiles_without(whole, OVERLAP_PX)
        tiles = whole if fewer is None else fewer
        assert ((fruit[..., :2] >= tiles[:, :2]) & (fruit[..., 2:] <= tiles[:, 2:])).all(axis=2).any(axis=1).all()
        searched.append(area(tiles) / area(whole))
    assert np.mean(searched) <= (0.8 if look == "plain" else 1)


@given(
    st.integers(30, 3400), st.integers(30, 1800), st.integers(0, 4), st.sampled_from([(150, 110, 90), (120, 170, 250)])
)
def test_lone_fruit_against_soil_or_sky_is_found_wherever_it_is(width, height, count, ground_rgb):
    rng = np.random.default_rng([width, height])
    centres = np.unique(rng.integers(0, (width // 30, height // 30), (count, 2)), axis=0) * 30 + 15
    image_rgb, expected = draw(width, height, [tuple(centre) for centre in centres.tolist()], ground_rgb=ground_rgb)
    assert corners(DETECTOR(image_rgb, skip_bare=True)) == expected


def test_a_fruit_in_a_wide_overlap_is_not_left_in_two_equal_tiles():
    for x in range(6560, 6820, 10):
        image_rgb, expected = draw(8064, 96, [(x, 48)], 6)
        assert corners(DETECTOR(image_rgb, skip_bare=True)) == expected


def test_a_clear_sky_is_not_searched_at_all():
    sky_rgb = np.full((750, 1000, 3), (120, 170, 250), np.uint8)
    assert not len(Bare(sky_rgb, 4000, 3000).tiles_without(plan_tiles(4000, 3000, OVERLAP_PX), OVERLAP_PX))


def test_foliage_under_a_veil_the_colour_of_soil_loses_no_fruit():
    crown_rgb = read_rgb(ORCHARD / "photos/100MEDIA/DJI_0005.JPG", 0.5)[550:1000, 750:1200]
    veil = np.linspace(0, 1.2, 1800).clip(max=0.75)[:, None]
    image_rgb = (np.tile(crown_rgb, (1, 4, 1)) * (1 - veil) + veil * (200, 160, 120)).astype(np.uint8)
    bare = Bare(resize_rgb(image_rgb, 0.25), 1800, 450)
    assert bare.tiles_without(plan_tiles(1800, 450, OVERLAP_PX), OVERLAP_PX) is not None  # it is misjudged at first
    detector = load_detector(find_model(DEFAULT_MODEL), "cpu", 1)
    assert corners(detector(image_rgb, skip_bare=True)) == corners(detector(image_rgb))


def test_a_clear_photo_is_not_searched_twice(monkeypatch):
    detector, searched = load_detector(find_model(DEFAULT_MODEL), "cpu", 1), []
    search = Detector.search
    monkeypatch.setattr(Detector, "search", lambda *given: searched.append(area(given[2])) or search(*given))
    for photo in sorted(ORCHARD.glob("photos/*/*.JPG"))[:4]:
        searched.clear()
        detector(read_rgb(photo, 0.5), skip_bare=True)
        assert sum(searched) < 2000 * 1500

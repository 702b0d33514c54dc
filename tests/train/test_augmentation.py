import random

import cv2
import numpy as np
import pytest
import torch

from uavpipe.train import augmentation
from uavpipe.train.mosaic import cut_windows, mix_up

SIDE_PX = 160
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card"))]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


@pytest.mark.parametrize("device", DEVICES)
def test_labels_stay_tight_on_their_own_fruit_and_none_is_lost(device):
    """Each of nine tiles has one oval, whose class is its red channel's rank."""
    tiles_rgb = np.full((9, SIDE_PX, SIDE_PX, 3), 114, np.uint8)
    for number, tile in enumerate(tiles_rgb):
        cv2.ellipse(tile, (50 + 5 * number, 100), (24, 16), 0, 0, 360, (25 * number, 255, 0), -1)
    labels = torch.tensor([[n, n, *(np.array([50.5 + 5 * n, 100.5, 49, 33]) / SIDE_PX)] for n in range(9)]).float()
    images_rgb, labels = cut_windows(torch.from_numpy(tiles_rgb).to(device), labels.to(device), 60)
    shapes = []
    for number, image in enumerate(images_rgb.cpu().numpy() * 255):
        own = labels[labels[:, 0] == number, 1:].cpu().numpy()
        _, _, blobs, centres = cv2.connectedComponentsWithStats((image[1] > 185).astype(np.uint8))
        assert len(own) <= len(blobs) - 1
        for (left, top, width, height, _), (x, y) in zip(blobs[1:], centres[1:], strict=True):
            if min(left, top) > 0 and max(left + width, top + height) < SIDE_PX:
                (box,) = own[own[:, 0] == round(image[0, int(y), int(x)] / 25), 1:] * SIDE_PX
                assert box == pytest.approx([left + width / 2, top + height / 2, width, height], abs=3)
                shapes.append(width / height)
    assert len(shapes) > 30 and min(shapes) < 0.6 and max(shapes) > 1.7


def test_tiles_without_fruit_give_no_labels():
    images_rgb, labels = cut_windows(torch.zeros((4, 32, 32, 3), dtype=torch.uint8), torch.zeros(0, 6), 3)
    assert (images_rgb.shape, labels.shape) == ((3, 3, 32, 32), (0, 6))


def test_a_blend_has_the_labels_of_both_pictures():
    images, labels = mix_up(torch.tensor([0.0, 0.2, 1]), torch.tensor([[0.0, 7], [1, 8], [2, 9]]), 2)
    assert images.tolist() == pytest.approx([0.5, 0.2])
    assert labels.tolist() == [[0, 7], [0, 9], [1, 8]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("colours", [False, True])
def test_red_fruit_stays_red_where_colour_may_be_the_class(colours, device):
    red = torch.tensor([0.8, 0.1, 0.1], device=device).view(1, 3, 1, 1).repeat(100, 1, 16, 16)
    varied = augmentation.vary(red, colours=colours)
    assert 0 <= varied.min() < varied.max() <= 1
    assert set(varied.mean((2, 3)).argmax(1).tolist()) == ({0, 1, 2} if colours else {0})


def test_compression_loses_about_as_much_as_a_real_jpeg():
    image_rgb = cv2.resize(np.random.default_rng(0).integers(40, 215, (16, 16, 3), np.uint8), (64, 64))
    best, worst = (
        np.abs(
            cv2.imdecode(cv2.imencode(".jpg", image_rgb, [cv2.IMWRITE_JPEG_QUALITY, q])[1], 1) - 1.0 * image_rgb
        ).mean()
        for q in (60, 10)
    )
    images_rgb = torch.from_numpy(image_rgb).permute(2, 0, 1).repeat(20, 1, 1, 1) / 255
    assert best < 255 * (augmentation._compress(images_rgb) - images_rgb).abs().mean() < worst

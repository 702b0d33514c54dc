"""The shipped weights inside SAHI, on a part of a rendered photo."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sahi.predict import get_prediction, get_sliced_prediction

from uavpipe.boxes import Boxes
from uavpipe.detect.sahi_model import UavpipeDetectionModel
from uavpipe.detect.seams import suppress
from uavpipe.detect.torch_runtime import TorchRuntime
from uavpipe.errors import InputError
from uavpipe.flight.pixels import read_rgb
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.train.metrics import match
from uavpipe.weights import find_model, write_model

PHOTO = Path(__file__).parents[2] / "sample_flights/orchard/photos/100MEDIA/DJI_0005.JPG"
SIDE_PX = 320


@pytest.fixture(scope="module", autouse=True)
def process_settings():
    """SAHI hides the cards from a process that asks for the CPU, and ultralytics changes torch's threads."""
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def model():
    return find_model(DEFAULT_MODEL)


@pytest.fixture(scope="module")
def sahi_model():
    return UavpipeDetectionModel(device="cpu", image_size=SIDE_PX)


@pytest.fixture(scope="module")
def crown_rgb():
    return read_rgb(PHOTO, 0.5)[500:980, 700:1276].copy()


def boxes_of(prediction):
    found = prediction.object_prediction_list
    return Boxes.of([item.bbox.to_xyxy() for item in found], [item.score.value for item in found])


def test_a_tile_gives_the_boxes_of_uavpipes_own_network(model, sahi_model, crown_rgb):
    def own(tile_rgb):
        return TorchRuntime(model, "cpu")([tile_rgb.copy()])[0].above(model.card.score).clipped(SIDE_PX, SIDE_PX)

    tile_rgb = crown_rgb[:SIDE_PX, :SIDE_PX]
    found, expected = suppress(boxes_of(get_prediction(tile_rgb, sahi_model))), own(tile_rgb)
    assert len(expected) > 5
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=1)  # uavpipe averages neighbouring anchors' boxes
    np.testing.assert_allclose(found.score, expected.score, atol=1e-4)
    assert abs(own(tile_rgb[..., ::-1]).score.sum() - found.score.sum()) > 0.1  # so a swap of red and blue would show


def test_slices_cover_the_picture_whatever_the_batch(model, sahi_model, crown_rgb):
    single, batched = (
        get_sliced_prediction(crown_rgb, sahi_model, SIDE_PX, SIDE_PX, batch_size=batch, verbose=0) for batch in (1, 3)
    )
    assert {item.category.name for item in batched.object_prediction_list} == set(model.card.classes)
    np.testing.assert_allclose(boxes_of(batched).xyxy, boxes_of(single).xyxy, atol=0.01)
    whole = TorchRuntime(model, "cpu")([crown_rgb])[0].above(0.5)
    assert len(whole) > 10
    assert match(whole, boxes_of(batched), [0.5]).mean() > 0.9


def test_a_slice_may_hold_more_than_300_fruit(sahi_model, crown_rgb):
    best = boxes_of(get_prediction(crown_rgb[:SIDE_PX, :SIDE_PX], sahi_model))
    x, y = next(place for place in best.centre_xy.astype(int) if place.min() >= 16)
    crowd_rgb = np.tile(crown_rgb[y - 16 : y + 16, x - 16 : x + 16], (20, 20, 1))
    found = boxes_of(get_prediction(crowd_rgb, UavpipeDetectionModel(device="cpu")))
    assert len(suppress(found)) > 350


def test_a_file_gives_its_own_classes_and_threshold(model, tmp_path):
    path = tmp_path / "pears.safetensors"
    write_model(path, load_file(model.path), model.card.model_copy(update={"classes": ("pear",), "score": 0.6}))
    pears = UavpipeDetectionModel(path, device="cpu")
    assert (pears.category_mapping, pears.confidence_threshold) == ({"0": "pear"}, 0.6)
    assert UavpipeDetectionModel(path, confidence_threshold=0.3, load_at_init=False).confidence_threshold == 0.3


def test_outputs_that_a_model_does_not_use_give_no_boxes(model, crown_rgb, tmp_path):
    tensors = load_file(model.path)
    (coarsest_bias,) = (name for name in tensors if name.endswith("cv3.2.2.bias"))
    tensors[coarsest_bias] += 100
    counts = []
    for levels in (1, 3):
        write_model(tmp_path / "m.safetensors", tensors, model.card.model_copy(update={"levels": levels}))
        changed = UavpipeDetectionModel(tmp_path / "m.safetensors", device="cpu", image_size=SIDE_PX)
        counts.append(len(boxes_of(get_prediction(crown_rgb[:SIDE_PX, :SIDE_PX], changed)).above(0.999)))
    assert counts[0] == 0 < counts[1]


def test_a_bad_model_is_refused(model, tmp_path):
    (tmp_path / "yolo.pt").write_bytes(b"not tensors")
    write_model(tmp_path / "odd.safetensors", {"weight": np.ones(3, np.float32)}, model.card)
    for name, cause in (("absent", "no such model"), ("yolo.pt", "not a uavpipe"), ("odd.safetensors", "do not fit")):
        with pytest.raises(InputError, match=cause):
            UavpipeDetectionModel(tmp_path / name, device="cpu")

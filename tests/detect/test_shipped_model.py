"""The shipped weights on a rendered photo of the sample flight."""

import itertools
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from ultralytics.utils.ops import xywh2xyxy

from uavpipe.boxes import Boxes
from uavpipe.detect.anchors import LOWEST_SCORE
from uavpipe.detect.detector import load_detector
from uavpipe.detect.photos import detect_at, detect_from
from uavpipe.detect.pictures import write_picture
from uavpipe.detect.scale import probe_fruit_px, reads_well, scale_for
from uavpipe.detect.seams import suppress
from uavpipe.detect.torch_runtime import TorchRuntime
from uavpipe.errors import InputError
from uavpipe.flight.folder import read_photo
from uavpipe.flight.pixels import read_rgb, resize_rgb
from uavpipe.labels import read_labels
from uavpipe.networks.zoo import load_network
from uavpipe.pipeline.worker import own_copy
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.train.metrics import match, score_boxes
from uavpipe.weights import find_model, write_model

ORCHARD = Path(__file__).parents[2] / "sample_flights/orchard"


@pytest.fixture(scope="module")
def model():
    return find_model(DEFAULT_MODEL)


@pytest.fixture(scope="module")
def detector(model):
    return load_detector(model, "cpu", 2)


@pytest.fixture(scope="module")
def view():
    """The square with the most fruit, and its labels, resized to give fruit of a chosen size."""
    image_rgb = read_rgb(ORCHARD / "photos/100MEDIA/DJI_0005.JPG")
    height, width = image_rgb.shape[:2]
    labels = read_labels(ORCHARD / "truth/labels/100MEDIA/DJI_0005.txt", width, height)

    def cut(fruit_px, side_px):
        scale = fruit_px / float(np.median(labels.size_px))
        side = min(round(side_px / scale), height)
        places = (labels.centre_xy - side / 2).clip(0, (width - side, height - side)).astype(int)
        left, top = max(places, key=lambda place: len(labels.shifted(*-place).clipped(side, side)))
        inside = labels.shifted(-left, -top).clipped(side, side).scaled(scale, scale)
        return resize_rgb(image_rgb[top : top + side, left : left + side], scale), inside

    return cut


@pytest.fixture(scope="module")
def tiles_rgb(view):
    image_rgb, _ = view(24, 800)
    return [np.ascontiguousarray(image_rgb[top : top + 384, :768]) for top in (0, 200, 400)]


def share_matched(first, second, score=0.1):
    """Each confident box is looked for among all of the other's, since a score may fall either side of a threshold."""
    pairs = [*zip(first, second, strict=True), *zip(second, first, strict=True)]
    hits = np.hstack([match(own.above(score), other, [0.9])[0] for own, other in pairs])
    assert len(hits) > 30
    return hits.mean()


def test_the_folded_network_gives_the_boxes_of_ultralytics_own_head(model, tiles_rgb):
    whole = replace(model, card=model.card.model_copy(update={"levels": 3}))
    with torch.inference_mode():
        rows = load_network(whole)(torch.from_numpy(tiles_rgb[1]).permute(2, 0, 1)[None] / 255)[0][0].T
    expected = suppress(Boxes.of(xywh2xyxy(rows[:, :4]).numpy(), rows[:, 4].numpy()).above(LOWEST_SCORE)).above(0.3)
    found = TorchRuntime(whole, "cpu")(tiles_rgb[1:2])[0].above(0.3)
    assert len(expected) > 5
    np.testing.assert_allclose(found.score, expected.score, atol=1e-4)
    assert found.iou(expected).min() > 0.8 and np.median(found.iou(expected)) > 0.95


def test_openvino_and_torch_agree(model, detector, tiles_rgb):
    assert share_matched(detector.runtime(tiles_rgb), TorchRuntime(model, "cpu")(tiles_rgb)) >= 0.99


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
def test_a_card_and_the_cpu_agree(model, detector, tiles_rgb):
    assert share_matched(detector.runtime(tiles_rgb), TorchRuntime(model, "cuda")(tiles_rgb)) >= 0.99


def test_threads_and_batches_change_nothing(model, detector, tiles_rgb):
    single = load_detector(model, "cpu", 1).runtime
    for tile, together in zip(tiles_rgb, detector.runtime(tiles_rgb), strict=True):
        np.testing.assert_array_equal(single([tile])[0].xyxy, together.xyxy)


@pytest.mark.parametrize("in_torch", [False, True])
def test_900_fruit_in_a_tile_are_all_kept_on_a_machine_that_stalls(model, detector, view, monkeypatch, in_torch):
    """Ultralytics keeps 300 boxes, and gives up by the wall clock."""
    runtime = TorchRuntime(model, "cpu") if in_torch else detector.runtime
    tile_rgb, hours = np.tile(view(24, 32)[0][:32, :32], (30, 30, 1)), itertools.count()
    for clock in ("time", "monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: 3600.0 * next(hours))
    (found,) = runtime([tile_rgb])
    monkeypatch.undo()
    assert len(np.unique(found.centre_xy // 32, axis=0)) == 900


def test_the_cpu_path_loads_neither_torch_nor_ultralytics(detector):
    code = (
        "import sys, numpy, uavpipe.detect.photos; from uavpipe.detect.detector import load_detector;"
        f"from uavpipe.weights import find_model; detector = load_detector(find_model('{DEFAULT_MODEL}'), 'cpu', 1);"
        "detector(numpy.zeros((1, 1, 3), 'uint8')); print({'torch', 'ultralytics'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_a_worker_does_not_take_another_file_for_the_model(model):
    assert own_copy(model) == model and own_copy(replace(model, digest="0")) is None


def test_tensors_that_do_not_fit_are_refused(model, tmp_path):
    write_model(tmp_path / "m.safetensors", {"weight": np.ones(3, np.float32)}, model.card)
    with pytest.raises(InputError, match="do not fit"):
        load_network(find_model(str(tmp_path / "m.safetensors")))


def test_damaged_tensors_are_refused_and_not_taken_for_no_fruit(model, tmp_path):
    tensors = load_file(model.path)
    tensors["model.0.conv.conv.weight"][0] = np.nan
    write_model(tmp_path / "m.safetensors", tensors, model.card)
    with pytest.raises(InputError, match=r"m\.safetensors: its tensors are damaged; copy or train it again$"):
        load_detector(find_model(str(tmp_path / "m.safetensors")), "cpu", 1)


def test_png_and_tiff_give_the_boxes_of_their_pixels(detector, tiles_rgb, tmp_path):
    expected = detector(tiles_rgb[1]).xyxy
    for name in ("a.png", "a.tif"):
        Image.fromarray(tiles_rgb[1]).save(tmp_path / name)
        np.testing.assert_array_equal(detect_at(read_photo(tmp_path / name, name), detector, 1).xyxy, expected)


def test_a_picture_shows_the_boxes(tmp_path):
    Image.new("RGB", (2400, 200)).save(tmp_path / "a.png")
    write_picture(tmp_path / "b.jpg", read_photo(tmp_path / "a.png", "a"), Boxes.of([[500, 50, 560, 110]]))
    drawn = read_rgb(tmp_path / "b.jpg")
    assert drawn[80, 500, 0] > 120 and drawn[80, 530].max() < 20


@pytest.mark.parametrize("classes", [("fruit",), ("hidden", "clear")])
def test_a_picture_counts_each_of_several_classes_in_its_colour(tmp_path, classes):
    Image.new("RGB", (2400, 200)).save(tmp_path / "a.png")
    write_picture(tmp_path / "b.jpg", read_photo(tmp_path / "a.png", "a"), Boxes.of([[500, 50, 560, 110]]), classes)
    red, green, _ = read_rgb(tmp_path / "b.jpg")[70:130, :400].astype(int).transpose(2, 0, 1)
    assert (red - green > 150).any() == (len(classes) > 1)


@pytest.mark.parametrize(
    ("fruit_px", "scale"),
    [(19, 1), (16, 2**0.5), (26, 1), (27, 2**-0.25), (34, 2**-0.5), (96, 0.25), (6, 2), (2000, 1 / 32)],
)
def test_scales_by_hand(fruit_px, scale):
    assert scale_for(fruit_px, 24) == pytest.approx(scale)


@pytest.mark.parametrize("fruit_px", [14, 24, 50, 110, 250])
def test_the_probe_finds_the_size_of_the_fruit(detector, view, fruit_px):
    image_rgb, _ = view(fruit_px, 3000)
    assert probe_fruit_px(image_rgb, detector) == pytest.approx(fruit_px, rel=0.3)


def test_the_probe_finds_nothing_in_a_blank_photo(detector):
    assert probe_fruit_px(np.full((600, 800, 3), 90, np.uint8), detector) is None


@pytest.mark.parametrize(("fruit_px", "flight_scale"), [(14, 0.25), (14, 0.707), (24, 1), (60, 1), (250, 0.25)])
def test_a_photo_unlike_its_flight_gets_its_own_scale(detector, view, tmp_path, fruit_px, flight_scale):
    image_rgb, labels = view(fruit_px, min(24 * fruit_px, 3000))
    Image.fromarray(image_rgb).save(tmp_path / "a.jpg", quality=95)
    boxes, scale = detect_from(read_photo(tmp_path / "a.jpg", "a"), detector, flight_scale)
    assert 0.65 < fruit_px * scale / detector.card.fruit_px < 1.7
    assert fruit_px != 24 or scale == flight_scale
    assert score_boxes([boxes], [labels], detector.card.score).f1 > 0.6


def test_small_fruit_is_worth_a_finer_decoding_but_not_an_enlargement():
    assert not reads_well(32, 0.5, 24)
    assert reads_well(16, 1, 24)
    assert not reads_well(13, 1, 24)


FIRST_TILES_AT_ONCE = f"""
import sys, threading, numpy
from uavpipe.detect.detector import load_detector
from uavpipe.weights import find_model

sys.setswitchinterval(1e-6)
runtime, gate = load_detector(find_model("{DEFAULT_MODEL}"), "cpu", 2).runtime, threading.Barrier(8)

def search():
    gate.wait()
    assert len(runtime([numpy.zeros((32, 32, 3), "uint8")])) == 1

for _ in range(8):
    threading.Thread(target=search).start()
"""


def test_threads_that_start_together_do_not_deadlock(detector):
    for _ in range(5):
        done = subprocess.run([sys.executable, "-c", FIRST_TILES_AT_ONCE], capture_output=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, b"")

"""The path for cards, run on the CPU."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from uavpipe.detect import torch_runtime
from uavpipe.detect.torch_runtime import TorchRuntime
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.pixels import read_rgb, resize_rgb
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.weights import find_model

PHOTO = Path(__file__).parents[2] / "sample_flights/orchard/photos/100MEDIA/DJI_0005.JPG"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card"))]


@pytest.fixture(scope="module", params=DEVICES)
def runtime(request):
    return TorchRuntime(find_model(DEFAULT_MODEL), request.param)


@pytest.fixture(scope="module")
def crown_rgb():
    return read_rgb(PHOTO, 0.5)[600:900, 800:1200].copy()


def difference(tensor, array):
    assert tuple(tensor.shape) == array.shape
    return np.abs(tensor.cpu().numpy().astype(int) - array).mean()


@pytest.mark.parametrize(("orientation", "mode", "scale"), [(1, "RGB", 1), (6, "RGB", 1), (1, "L", 1), (1, "RGB", 0.5)])
def test_photos_are_read_and_resized_as_on_a_cpu(runtime, crown_rgb, tmp_path, orientation, mode, scale):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(crown_rgb).convert(mode).save(tmp_path / "a.jpg", exif=exif, quality=95)
    found, expected = runtime.read(tmp_path / "a.jpg", scale), read_rgb(tmp_path / "a.jpg", scale)
    assert difference(found, expected) < 2
    assert difference(runtime.resize(found, 0.25), resize_rgb(expected, 0.25)) < 3


def test_a_damaged_jpeg_is_refused_and_one_that_only_libjpeg_reads_is_read(runtime, tmp_path, monkeypatch):
    data = PHOTO.read_bytes()
    (tmp_path / "a.jpg").write_bytes(data[:500_000] + data[-2:])
    with pytest.raises(PhotoError, match="damaged"):
        runtime.read(tmp_path / "a.jpg", 1)

    def unsupported(*_):
        raise RuntimeError("nvjpegDecode failed")

    monkeypatch.setattr(torch_runtime, "decode_jpeg", unsupported)
    assert difference(runtime.read(PHOTO, 1), read_rgb(PHOTO)) == 0


def test_batches_are_halved_until_they_fit(runtime, crown_rgb, monkeypatch):
    tiles_rgb = [crown_rgb[top : top + 100, :150] for top in range(0, 200, 25)] + [crown_rgb[:70]]
    expected, network, sizes = [runtime([tile])[0].above(0.3) for tile in tiles_rgb], runtime.network, []

    def cramped(batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return network(batch)

    monkeypatch.setattr(runtime, "network", cramped)
    monkeypatch.setattr(runtime, "batch_pixels", 10**7)
    room = 3
    found = [boxes.above(0.3) for boxes in runtime(tiles_rgb)]
    assert sizes == [8, 4, 2, 2, 2, 2, 1] and sum(map(len, found)) > 5
    for boxes, alone in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.sort(boxes.xyxy, axis=0), np.sort(alone.xyxy, axis=0), atol=0.2)
    room = 0
    with pytest.raises(InputError, match=r"too little memory.*--device cpu"):
        runtime(tiles_rgb)

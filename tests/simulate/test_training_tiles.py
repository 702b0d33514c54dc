import numpy as np
import pytest
from PIL import Image

from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.labels import read_labels
from uavpipe.simulate import tiles
from uavpipe.simulate.scene import Scene


def written_labels(out):
    images = sorted(out.glob("images/train/*"))
    assert {Image.open(path).size for path in images} == {(320, 320)}
    return [read_labels(out / "labels/train" / f"{path.stem}.txt", 320, 320) for path in images]


def test_tiles_hold_fruit_of_the_size_that_a_detector_reads(tmp_path):
    tiles.write_training_tiles(tmp_path, 6, seed=3)
    labels = written_labels(tmp_path)
    assert len(labels) == 6
    assert 16 < np.median(Boxes.join(labels).size_px) < 32


@pytest.mark.parametrize("subject", ["ground", "barren", "distant"])
def test_negative_tiles_have_empty_labels(tmp_path, monkeypatch, subject):
    monkeypatch.setattr(tiles, "SUBJECTS", {subject: 1.0})
    tiles.write_training_tiles(tmp_path, 1, seed=3)
    assert [len(boxes) for boxes in written_labels(tmp_path)] == [0]


def test_the_samples_seed_is_refused(tmp_path):
    with pytest.raises(InputError, match="sample flight"):
        tiles.write_training_tiles(tmp_path, 1, seed=Scene().seed)
    assert not list(tmp_path.iterdir())

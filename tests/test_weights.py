import hashlib
import pickle

import numpy as np
import pytest
from safetensors.numpy import save

from uavpipe.errors import InputError
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.storage import replacing, set_aside
from uavpipe.weights import find_model, write_model

TENSORS = {"weight": np.ones(100, np.float32)}
# Users keep files with this card. Every later release must read it, so it is never edited.
FORMAT_1 = (
    '{"format_version":1,"architecture":"yolov5n-spd-ca-nwd","classes":["fruit","油茶"],'
    '"fruit_px":24.0,"score":0.35,"trained_on":"a hillside"}'
)


def with_card(text):
    return save(TENSORS, {"uavpipe": text})


def test_format_1_is_read_and_a_card_survives_writing(tmp_path):
    path = tmp_path / "old.safetensors"
    path.write_bytes(with_card(FORMAT_1))
    model = find_model(str(path))
    card = model.card
    assert (card.architecture, card.classes) == ("yolov5n-spd-ca-nwd", ("fruit", "油茶"))
    assert (card.fruit_px, card.score, card.trained_on) == (24, 0.35, "a hillside")
    assert (model.path, model.digest) == (path.resolve(), hashlib.sha256(path.read_bytes()).hexdigest())
    write_model(tmp_path / "new.safetensors", TENSORS, card)
    assert find_model(str(tmp_path / "new.safetensors")).card == card


def test_the_shipped_model_is_found_by_name():
    assert find_model(DEFAULT_MODEL).source == DEFAULT_MODEL


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(None, f"no such model.*{DEFAULT_MODEL}", id="missing"),
        pytest.param(b"", "damaged", id="empty"),
        pytest.param(with_card(FORMAT_1)[:-9], "damaged", id="cut off"),
        pytest.param(pickle.dumps(TENSORS), "not a uavpipe model", id="pickle"),
        pytest.param(save(TENSORS), "not a uavpipe model", id="no card"),
        pytest.param(with_card("{"), "card is damaged", id="broken card"),
        pytest.param(with_card(FORMAT_1.replace('version":1', 'version":99')), "later release", id="later"),
    ],
)
def test_files_that_are_refused(tmp_path, content, cause):
    path = tmp_path / "best.pt"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"best\.pt: .*{cause}"):
        find_model(str(path))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_setting_aside_overwrites_nothing(tmp_path):
    for text in "12":
        (tmp_path / "a.txt").write_text(text)
        set_aside(tmp_path / "a.txt")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "a.earlier-1.txt": "1",
        "a.earlier-2.txt": "2",
    }

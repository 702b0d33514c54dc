import pytest
from PIL import Image

from tests.train.painting import paint
from uavpipe.boxes import Boxes
from uavpipe.labels import write_labels


@pytest.fixture
def data(tmp_path):
    data = tmp_path / "data"
    (data / "images").mkdir(parents=True)
    for number in range(5):
        labels = Boxes.of([[x, 20 + 30 * number, x + 24, 44 + 30 * number] for x in (30, 130, 230)])
        path = data / f"images/{number}.jpg"
        Image.fromarray(paint(300, 200, labels)).save(path)
        path.write_bytes(path.read_bytes() + b"\0")  # ultralytics would save such a file again, without its tags
        write_labels(data / f"labels/{number}.txt", labels, 300, 200, scores=False)
    (data / "data.yaml").write_text("train: images\nnames: [apple]")
    return data

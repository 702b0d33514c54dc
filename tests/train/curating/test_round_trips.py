"""Any boxes, as any tool writes them for a photo in any EXIF orientation, come in and go out on the same pixels."""

import json
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from tests.train.curating.tools import NAMES, coco, labelme, put, studio, voc
from uavpipe.boxes import Boxes
from uavpipe.flight.folder import read_photo
from uavpipe.settings.dataset import DatasetSettings
from uavpipe.train.curating.collection import collect
from uavpipe.train.curating.copies import DATA, write_copies
from uavpipe.train.curating.handing_over import CVAT_ZIP, TASKS, write_crops
from uavpipe.train.curating.sources import find_source
from uavpipe.train.datasets import read_dataset
from uavpipe.train.findings import Findings

ORIENTATION = 0x0112


def as_yolo(boxes, size):
    w, h = size
    return "\n".join(
        f"{NAMES.index(name)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}"
        for name, x1, y1, x2, y2 in boxes
    )


def as_cvat(boxes, size):
    shapes = "".join('<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*box) for box in boxes)
    return f'<annotations><image name="a.png" width="{size[0]}" height="{size[1]}">{shapes}</image></annotations>'


def as_labelme(boxes, size):
    shapes = ((name, "rectangle", [[x2, y1], [x1, y2]]) for name, x1, y1, x2, y2 in boxes)
    return labelme(*shapes) | {"imagePath": "a.png", "imageWidth": size[0], "imageHeight": size[1]}


def as_studio(boxes, size):
    w, h = (side / 100 for side in size)
    regions = (
        {"x": x1 / w, "y": y1 / h, "width": (x2 - x1) / w, "height": (y2 - y1) / h, "rectanglelabels": [name]}
        for name, x1, y1, x2, y2 in boxes
    )
    return [studio("/data/upload/1/a.png", *regions, size=size)]


WRITERS = {
    "yolo": ("a.txt", as_yolo),
    "voc": ("a.xml", lambda boxes, size: voc("a.png", boxes, size)),
    "coco": ("all.json", lambda boxes, size: coco("a.png", boxes=boxes, size=size)),
    "cvat": ("annotations.xml", as_cvat),
    "labelme": ("a.json", as_labelme),
    "label-studio": ("project.json", as_studio),
}


@st.composite
def drawings(draw):
    """The size of a stored picture that is wider than high, and boxes in it."""
    height = draw(st.integers(20, 90))
    size = height + draw(st.integers(8, 90)), height
    spans = (st.lists(st.integers(0, side // 4), min_size=2, max_size=2, unique=True).map(sorted) for side in size)
    corners = st.tuples(*spans).map(lambda xy: tuple(4 * xy[axis][end] for end in (0, 1) for axis in (0, 1)))
    return size, [
        (draw(st.sampled_from(NAMES)), *box) for box in draw(st.sets(corners, min_size=1, max_size=2).map(sorted))
    ]


def upright(size, box, orientation):
    """Where Pillow shows the pixels of a box."""
    mask = Image.new("1", size)
    ImageDraw.Draw(mask).rectangle([*box[1:3], box[3] - 1, box[4] - 1], 1)
    mask.getexif()[ORIENTATION] = orientation
    return box[0], *ImageOps.exif_transpose(mask).getbbox()


def photographed(folder, size, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    Image.new("RGB", size, "green").save(folder / "a.png", exif=exif)
    return read_photo(folder / "a.png", "a.png")


def collected(source, scratch=None, **options):
    chosen, findings = DatasetSettings(**options), Findings()
    return collect(source, find_source(source, chosen, scratch, findings), chosen, findings)


def assert_labels(examples, classes, expected):
    (labels,) = (example.labels for example in examples)
    assert [classes[index] for index in labels.class_id] == [box[0] for box in expected]
    np.testing.assert_allclose(labels.xyxy, [box[1:] for box in expected], atol=0.01)


# Only a stated size that lies the other way can show that a tool ignored the orientation.
@pytest.mark.parametrize(
    ("orientation", "ignores_exif"), [*product(range(1, 9), [False]), *product(range(5, 9), [True])]
)
@settings(max_examples=12)
@given(drawing=drawings(), tool=st.sampled_from(list(WRITERS)), shown=st.sampled_from([1, 0.5, 3]))
def test_labels_come_in_and_are_copied_out_as_yolo(tmp_path_factory, tool, drawing, orientation, ignores_exif, shown):
    (size, stored), folder = drawing, tmp_path_factory.mktemp("in")
    photo, expected = photographed(folder, size, orientation), [upright(size, box, orientation) for box in stored]
    if not ignores_exif or tool == "yolo":
        size, stored = (photo.width, photo.height), expected
    name, write = WRITERS[tool]
    drawn = [(box[0], *(shown * value for value in box[1:])) for box in stored]
    put(folder / name, write(drawn, [shown * side for side in size]))
    if tool == "yolo":
        put(folder / "classes.txt", "\n".join(NAMES))
    collection = collected(folder)
    assert_labels(collection.examples, collection.classes, expected)

    write_copies(collection, np.array([0]), out := tmp_path_factory.mktemp("out"))
    dataset = read_dataset(out / DATA)
    assert_labels(dataset.read("train").examples, dataset.classes, expected)


@settings(max_examples=20)
@given(drawings(), st.integers(1, 8))
def test_boxes_go_out_to_cvat_and_label_studio_and_come_back(tmp_path_factory, drawing, orientation):
    (size, stored), (folder, out, scratch) = drawing, (tmp_path_factory.mktemp("crops") for _ in range(3))
    photo, expected = photographed(folder, size, orientation), [upright(size, box, orientation) for box in stored]
    boxes = Boxes.of([box[1:] for box in expected], 0.5, [NAMES.index(box[0]) for box in expected])
    window = np.array([0, 0, photo.width, photo.height])
    write_crops([SimpleNamespace(photo=photo, window=window, boxes=boxes, name="a.jpg", reason=None)], NAMES, "m", out)
    tasks = [task | {"annotations": task["predictions"]} for task in json.loads((out / TASKS).read_text())]
    submitted = put(tmp_path_factory.mktemp("export") / "export.json", tasks)
    for collection in (collected(out / CVAT_ZIP, scratch), collected(submitted, photos=out / "images")):
        assert_labels(collection.examples, collection.classes, expected)

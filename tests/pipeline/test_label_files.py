from pathlib import Path

import pytest

from uavpipe import InputError
from uavpipe.flight.folder import Flight
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.pipeline.label_files import import_detections, stems

BOX = "0 0.5 0.5 0.1 0.1\n"
TWINS = ["100MEDIA/a.JPG", "101MEDIA/a.JPG"]


def flight(names, unread=()):
    return Flight([Photo(name, Path(name), name, 400, 300) for name in names], [Skipped(n, "") for n in unread], {}, [])


def imported(folder, files, names, unread=(), score=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return import_detections(folder, flight(names, unread), score)


def test_no_two_photos_share_a_label_file():
    photos = flight([*TWINS, "a.jpg", "a.tif", "classes.jpg"]).photos
    assert list(stems(photos).values()) == ["100MEDIA/a", "101MEDIA/a", "a.jpg", "a.tif", "classes.jpg"]


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (TWINS, ["100MEDIA/a.txt", "101MEDIA/a.txt"]),
        (TWINS, ["labels/100media/A.TXT", "labels/101MEDIA/a.txt"]),
        (["100MEDIA/a.JPG", "101MEDIA/b.JPG"], ["a.txt", "b.JPG.txt"]),
        (["a.jpg", "a.tif"], ["a.jpg.txt", "a.tif.txt"]),
    ],
)
def test_each_photo_gets_its_own_file(tmp_path, names, files):
    found = imported(tmp_path, dict(zip(files, [BOX, BOX * 2], strict=True)), names)
    assert [len(found.fruit[name]) for name in names] == [1, 2]


@pytest.mark.parametrize("readable", [1, 2])
def test_a_flat_file_is_not_guessed_between_twins(tmp_path, readable):
    with pytest.raises(InputError, match=r"a\.txt is missing"):
        imported(tmp_path, {"a.txt": BOX}, TWINS[:readable], TWINS[readable:])


def test_an_empty_file_is_no_fruit_but_a_missing_or_malformed_one_is_skipped(tmp_path):
    files = {"a.txt": "", "b.txt": BOX + "fruit here\n", "d.txt/folder": ""}
    found = imported(tmp_path, files, ["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    assert {name: len(boxes) for name, boxes in found.fruit.items()} == {"a.jpg": 0}
    for photo, cause in zip(found.skipped, ["b.txt, line 2", "c.txt is missing", "d.txt"], strict=True):
        assert cause in photo.reason


def test_score_filters_imported_boxes(tmp_path):
    assert len(imported(tmp_path, {"a.txt": BOX + "0 .2 .2 .1 .1 .3"}, ["a.jpg"], score=0.5).fruit["a.jpg"]) == 1


@pytest.mark.parametrize("place", ["classes.txt", "labels/classes.txt"])
def test_classes_are_named_by_their_file(tmp_path, place):
    assert imported(tmp_path, {"labels/a.txt": "1 .5 .5 .1 .1"}, ["a.jpg"]).classes == ("class_0", "class_1")
    assert imported(tmp_path, {place: "green\nripe\n"}, ["a.jpg"]).classes == ("green", "ripe")
    with pytest.raises(InputError, match="use 2 classes"):
        imported(tmp_path, {place: "green\n"}, ["a.jpg"])


def test_one_fruit_with_a_box_of_each_class_is_one_fruit(tmp_path):
    lines = "0 0.5 0.5 0.1 0.1 0.6\n1 0.501 0.5 0.1 0.1 0.8\n0 0.55 0.5 0.1 0.1 0.4\n"
    boxes = imported(tmp_path, {"a.txt": lines}, ["a.jpg"]).fruit["a.jpg"]
    assert boxes.class_id.tolist() == [1, 0]
    assert boxes.score.tolist() == pytest.approx([0.8, 0.4])

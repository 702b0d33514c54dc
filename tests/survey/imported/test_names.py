from pathlib import Path

import pytest

from tests.survey.imported import solutions as s
from uavpipe.errors import InputError
from uavpipe.flight.photo import Photo
from uavpipe.survey.imported import import_poses
from uavpipe.survey.imported.names import match_names


def match(theirs, ours):
    photos = [Photo(name, Path(name), name, 4, 3) for name in ours]
    matched = match_names(Path("poses"), [(name, None) for name in theirs], photos)
    return [matched[at].name if at in matched else None for at in range(len(theirs))]


@pytest.mark.parametrize(
    "name", ["dji_0001.jpg", "DJI_0001", r"D:\Card\100media\DJI_0001.JPG", "images/DJI_0001.png", "./DJI_0001.JPG.tif"]
)
def test_spellings(name):
    assert match([name], ["100MEDIA/DJI_0001.JPG", "100MEDIA/DJI_0002.JPG"]) == ["100MEDIA/DJI_0001.JPG"]


def test_folders_suffixes_and_accents():
    ours = ["a/100MEDIA/1.JPG", "a/101MEDIA/1.JPG", "1.JPG", "2.jpg", "2.tif", "é.3.jpg", "é.4.jpg"]
    theirs = ["101MEDIA/1", "100MEDIA/1", "1", "2.TIF", "2.JPG", "e\u0301.4", "5"]
    assert match(theirs, ours) == [ours[1], ours[0], ours[2], ours[4], ours[3], ours[6], None]


def test_another_folders_photo_is_not_taken():
    assert match(["100MEDIA/1", "101MEDIA/2"], ["100MEDIA/1.JPG", "102MEDIA/2.JPG"]) == ["100MEDIA/1.JPG", None]
    assert match(["east/1", "west/2"], ["east/1.JPG", "east/2.JPG"]) == ["east/1.JPG", None]


@pytest.mark.parametrize(
    ("theirs", "ours", "message"),
    [
        (["1"], ["100MEDIA/1.JPG", "101MEDIA/1.JPG"], "'1' could be 100MEDIA/1.JPG or 101MEDIA/1.JPG"),
        (["100MEDIA/1", "101MEDIA/1"], ["1.JPG"], "both '100MEDIA/1' and '101MEDIA/1'"),
        (["IMG_1.JPG"], ["DJI_1.JPG"], "matches no photo: it names 'IMG_1.JPG' where the flight has 'DJI_1.JPG'"),
    ],
)
def test_refusals(theirs, ours, message):
    with pytest.raises(InputError, match=message):
        match(theirs, ours)


def test_namesakes_are_settled_by_group_or_by_position(tmp_path):
    parts = [s.fly(s.GRID_XY[at : at + 8], names=f"{100 + at}MEDIA/DJI_{{:04d}}.JPG") for at in (0, 16)]
    flown = s.Flown(parts[0].photos + parts[1].photos, parts[0].cameras | parts[1].cameras)
    second, first = s.metashape_cameras(parts[1]), s.metashape_cameras(parts[0])
    grouped = f'<group label="116MEDIA">{second}</group><group label="100MEDIA">{first}</group>'
    for cameras, rest in ((grouped, ""), (second + first, s.metashape_transform())):
        imported = import_poses(s.write_metashape(tmp_path / "a.xml", cameras, rest), flown.photos)
        assert len(imported.names) == 16
        assert flown.errors(imported)[0] < 0.5


def test_namesakes_at_one_place_are_refused(tmp_path):
    first, second = (s.fly(names=f"{folder}MEDIA/DJI_{{:04d}}.JPG", seed=folder) for folder in (100, 101))
    path = s.write_metashape(tmp_path / "a.xml", s.metashape_cameras(first), s.metashape_transform())
    with pytest.raises(InputError, match="could be"):
        import_poses(path, first.photos + second.photos)

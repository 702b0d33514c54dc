import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.count.tracking import mot
from uavpipe.count.tracking.mot import read_mot, write_mot
from uavpipe.count.tracking.sightings import Sightings
from uavpipe.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "det.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_mot(tmp_path / "det.txt")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "2,-1,10.5,20,30,40\n1,-1,-5,6,7,8",
        "2,7,10.5,20,30,40,1,1,0.4\n1,7,-5,6,7,8,1,1,1\n",
        "2,-1,10.5,20,30,40,-1,-1,-1,-1\n1,-1,-5,6,7,8,-1,-1,-1,-1\n",
        "2,1,10.5,20,30,40,1,3,4,0\n1,2,-5,6,7,8,1,5,6,0\n",  # a place in the world is no class
        "2,,10.5,20,30,40,0\n1,,-5,6,7,8,0\n",
        "2, a, 10.5, 20, 30, 40,\n1, b, -5, 6, 7, 8,\n",
        "2 -1  10.5 20 30 40\n 1 -1 -5 6 7 8\n",
        "2.0e+00\t-1\t10.5\t20\t30\t40\n1\t-1\t-5\t6\t7\t8\n",
        "\ufeffRow 3\r\n\r\nFrame;ID;bb_left;bb_top;bb_width;bb_height\r\n2;;10,5;20;30;40\r\n;;;;;\r\n1;;-5;6;7;8",
        '# made by hand\n"2","-1","10.5","20","30","40"\n# more\n"1","-1","-5","6","7","8"\n',
        "w,h,x,y,frame\n30,40,10.5,20,2\nw,h,x,y,frame\n7,8,-5,6,1\n",
        "帧,号,左,上,宽,高\n2,-1,１０．５,20,30,40\n1,-1,-5,6,7,8",
    ],
)
def test_files_as_people_have_them_read_alike(read, text):
    found = read(text)
    assert found.sightings.frame.tolist() == [2, 1]
    assert found.sightings.boxes.xyxy.tolist() == [[10.5, 20, 40.5, 60], [-5, 6, 2, 14]]
    assert found.sightings.boxes.score.tolist() == [1, 1]
    assert (found.classes(), found.notes) == (("fruit",), [])


@pytest.mark.parametrize("text", ["", "\n\n", "frame,id,left,top,width,height\n"])
def test_a_file_may_have_no_boxes(read, text):
    assert len(read(text).from_one()) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,-1,1,2,30,40\n2,-1,1,2,30", "line 2: 5 values"),
        ("1,-1,1,5,2,5,30,5,40,5,0,9", "line 1: 12 values"),
        ("1,-1,1,2,30,40\n\n2,-1,,2,30,40", "line 3: .* lacks a number"),
        ("1,-1,nan,2,30,40", "line 1: .* lacks a number"),
        ('1,-1,"1,467.0",2,30,40', "line 1: .* lacks a number"),
        ("x1,-1,1,2,30,40\n1,-1,1,2,30,40", "line 1: .* lacks a number"),
        ("1.5,-1,1,2,30,40", "line 1: the frame is not a whole number"),
        ("1,-1,1,2,30,40\n1e9,-1,1,2,30,40", "line 2: the frame is not"),
        ("1,-1,1,2,-30,40", "line 1: the box's size is negative"),
        ("1,-1,1e30,2,30,40", "line 1: the box lies beyond"),
        ("1,-1,0.1,0.2,0.03,0.04", "line 1: .* shares of the picture"),
        ("1,100,200,30,40,0.9", "line 1: .* like scores"),
        ("frame,id,x1,y1,x2,y2\n1,-1,1,2,30,40", "line 1: .* corners"),
        ("1,-1,100,20,130,60\n1,-1,500,300,540,330\n2,-1,900,50,925,80", "line 1: .* two corners"),
        ("some words\nand more", "line 1: not MOT text"),
        ("1,-1,1,2,30,40".encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_name_the_file_and_the_line(read, text, cause):
    with pytest.raises(InputError, match=rf"det\.txt.* {cause}"):
        read(text)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_FILE_MB", "larger than"), ("MAX_BOXES_A_FRAME", "its frame has")])
def test_limits(read, monkeypatch, limit, cause):
    monkeypatch.setattr(mot, limit, 0)
    with pytest.raises(InputError, match=cause):
        read("1,-1,1,2,30,40")


def test_boxes_that_are_ignored_empty_or_repeated_are_left_out_with_a_note(read):
    found = read("1,1,1,2,30,40,1,1,1\n1,2,90,2,30,40,0,7,1\n1,3,50,2,0,40,1,1,1\n1,4,1,2,30,40,1,1,1\n")
    assert (found.ids.tolist(), found.classes(), len(found.notes)) == ([1], ("fruit",), 3)


def test_scores_on_another_scale_are_not_used(read):
    found = read("1,-1,1,2,30,40,87\n1,-1,90,2,30,40,-0.3\n")
    assert found.sightings.boxes.score.tolist() == [1, 1] and "from 0 to 1" in found.notes[0]


def test_frames_and_classes_may_count_from_zero(read):
    found = read("0,-1,1,2,30,40,0.5,0\n3,-1,1,2,30,40,0.5,1\n")
    assert found.from_one().frame.tolist() == [1, 4]
    assert (found.classes(), found.first_class) == (("class 0", "class 1"), 0)


def test_what_is_written_is_read_back(tmp_path):
    boxes = Boxes.of([[3800.25, 2, 3830, 42.5], [1, 2, 11, 12]], [0.5, 0.25], [1, 0])
    write_mot(path := tmp_path / "tracks.txt", Sightings(np.array([9, 2]), boxes), np.array([4, 5]))
    assert path.read_text() == "2,5,1.00,2.00,10.00,10.00,0.2500,1,-1,-1\n9,4,3800.25,2.00,29.75,40.50,0.5000,2,-1,-1\n"
    back = read_mot(path)
    assert back.ids.tolist() == [5, 4] and back.sightings.boxes.class_id.tolist() == [0, 1]
    np.testing.assert_array_equal(back.sightings.boxes.xyxy, boxes.xyxy[::-1])

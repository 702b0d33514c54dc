import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.labels import read_labels, write_labels


def read(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    return read_labels(tmp_path / "a.txt", 200, 100)


@pytest.mark.parametrize(
    "content", [b"2 0.5 0.25 0.1 0.3", b"\xef\xbb\xbf2 .5 .25 .1 .3\r\n\r\n", b" 2.0\t5e-1  0.25 0.1 0.3 1 \n"]
)
def test_a_line_as_people_save_it(tmp_path, content):
    boxes = read(tmp_path, content)
    assert boxes.xyxy.tolist() == [[90, 10, 110, 40]]
    assert (boxes.class_id.tolist(), boxes.score.tolist()) == ([2], [1])


def test_edges_no_area_and_no_lines(tmp_path):
    assert read(tmp_path, b"0 1 0 0.1 0.2\n0 0.5 0.5 0 0.1").xyxy.tolist() == [[190, 0, 200, 10]]
    assert len(read(tmp_path, b"")) == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 100 50 20 20", "pixels"),
        ("0 0.5 0.5 0.1", "five or six"),
        ("0 0,5 0,5 0,1 0,1", "five or six"),
        ("0 nan 0.5 0.1 0.1", "five or six"),
        ("0 0.1 0.1 0.2 0.1 0.2 0.2", "five or six"),
        ("-1 0.5 0.5 0.1 0.1", "class -1"),
        ("0.5 0.5 0.5 0.1 0.1", "class 0.5"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 0.5 0.5 0.1 0.1 87", "score 87"),
    ],
)
def test_a_bad_line_is_refused_with_file_and_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 3: .*{cause}"):
        read(tmp_path, f"0 0.5 0.5 0.1 0.1\n\n{line}".encode())


def test_utf16_is_refused(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path, "0 0.5 0.5 0.1 0.1".encode("utf-16"))


@given(st.integers(20, 8000), st.integers(20, 8000), st.integers(0, 20), st.booleans())
def test_round_trip(tmp_path_factory, width, height, count, scores):
    rng = np.random.default_rng([width, height])
    corner = rng.random((count, 2)) * (width - 10, height - 10)
    xyxy = np.hstack([corner, corner + rng.uniform(1, 10, (count, 2))])
    boxes = Boxes.of(xyxy, rng.random(count), rng.integers(5, size=count))
    path = tmp_path_factory.getbasetemp() / "round_trip.txt"
    write_labels(path, boxes, width, height, scores=scores)
    back = read_labels(path, width, height)
    np.testing.assert_allclose(back.xyxy, boxes.xyxy, atol=0.01)
    np.testing.assert_allclose(back.score, boxes.score if scores else 1, atol=1e-4)
    assert back.class_id.tolist() == boxes.class_id.tolist()

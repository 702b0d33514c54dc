import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

from tests.flight.tagged import gps, scene, write, xmp
from uavpipe.errors import InputError
from uavpipe.flight.folder import find_photos, read_flight
from uavpipe.flight.photo import Photo

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names of any bytes")
SHOT = {"DateTimeOriginal": "2024:10:05 09:30:01", **gps(113, 28)}


def card(folder, *names):
    for name in names:
        write(folder / name)


def kept(folder):
    return [photo.name for photo in read_flight(folder).photos]


def test_names_stay_apart_and_sorted(tmp_path):
    names = ["100MEDIA/DJI_0001.JPG", "101MEDIA/DJI_0001.JPG", "a.JPEG", "a.png", "a.tif", "油茶 园/第 1 张.jpg"]
    card(tmp_path, *names)
    before = sorted(tmp_path.rglob("*"))
    assert kept(tmp_path) == names
    assert find_photos(tmp_path) == [tmp_path / name for name in names]
    assert sorted(tmp_path.rglob("*")) == before


def test_one_photo_without_tags_by_a_relative_path(tmp_path, monkeypatch):
    card(tmp_path, "a.png", "b.png")
    monkeypatch.chdir(tmp_path)
    (photo,) = read_flight(Path("a.png")).photos
    assert photo == Photo("a.png", tmp_path / "a.png", photo.digest, 64, 48)
    assert len(bytes.fromhex(photo.digest)) == 16


def test_a_map_that_pickles(tmp_path):
    def distant(function, items):
        function, items = pickle.loads(pickle.dumps((function, items)))
        return pickle.loads(pickle.dumps([function(item) for item in items]))

    card(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "c.jpg").touch()
    assert read_flight(tmp_path, distant) == read_flight(tmp_path)


def test_copies_count_once_under_the_plainest_name(tmp_path):
    card(tmp_path, "DJI_0001.JPG", "A/other.jpg")
    for name in ("A/DJI_0001.JPG", "DJI_0001 (1).JPG"):
        shutil.copy(tmp_path / "DJI_0001.JPG", tmp_path / name)
    assert kept(tmp_path) == ["A/other.jpg", "DJI_0001.JPG"]
    assert read_flight(tmp_path).duplicates == {"A/DJI_0001.JPG": "DJI_0001.JPG", "DJI_0001 (1).JPG": "DJI_0001.JPG"}


def test_smaller_and_converted_copies_count_once(tmp_path):
    write(tmp_path / "DJI_0001.JPG", **SHOT)
    write(tmp_path / "DJI_0001.tif", **SHOT)
    write(tmp_path / "small/DJI_0001.JPG", size=(32, 24), **SHOT)
    write(tmp_path / "DJI_0002.JPG", **SHOT)
    assert kept(tmp_path) == ["DJI_0001.JPG", "DJI_0002.JPG"]


def test_litter_previews_and_earlier_results(tmp_path):
    card(tmp_path, "DJI_0001.JPG", "._DJI_0001.JPG", ".Trashes/a.jpg", "$RECYCLE.BIN/a.jpg", "@eaDir/a.jpg")
    card(tmp_path, "MISC/THM/100/a.jpg", "results/pictures/a.jpg")
    twins = ["DJI_0001.DNG", "DJI_0001.LRF", "DJI_0001.THM", "raw/DJI_0001.dng"]
    (tmp_path / "raw").mkdir()
    for name in [*twins, "Thumbs.db", "results/run.json", "DJI_0002.MP4", "run.json"]:
        (tmp_path / name).write_text("x")
    flight = read_flight(tmp_path)
    assert (kept(tmp_path), flight.skipped, flight.ignored) == (["DJI_0001.JPG"], [], twins)


@pytest.mark.parametrize(
    "names",
    [
        ["DJI_0001_W.JPG", "DJI_0001_T.JPG", "DJI_0001_Z.JPG", "DJI_0001_S.JPG"],
        ["DJI_20241005093059_0001_V.JPG", "DJI_20241005093100_0001_T.JPG"],
        ["DJI_20241005093001_0001_W_point3.JPG", "DJI_20241005093001_0001_Z_point3.JPG"],
        ["DJI_20241005093001_0001_D.JPG", "DJI_20241005093001_0001_MS_NIR.TIF", "DJI_20241005093001_0001_F.JPG"],
        ["IMG_161122_163234_0001_RGB.JPG", "IMG_161122_163234_0001_GRE.TIF"],
    ],
)
def test_one_photo_of_each_set(tmp_path, names):
    card(tmp_path, *names)
    assert (kept(tmp_path), read_flight(tmp_path).ignored) == (names[:1], sorted(names[1:]))


def test_a_zoom_photo_stands_alone_or_in_for_a_damaged_wide_one(tmp_path):
    names = ["DJI_0001_Z.JPG", "DJI_20241005093001_0001_W.JPG", "DJI_20241005101500_0001_Z.JPG"]
    card(tmp_path, *names)
    (tmp_path / "DJI_0001_W.JPG").touch()
    assert (kept(tmp_path), [item.name for item in read_flight(tmp_path).skipped]) == (names, ["DJI_0001_W.JPG"])


def test_other_bands_are_ignored_beside_a_twin_and_skipped_alone(tmp_path):
    write(tmp_path / "DJI_0010.JPG", xmp=xmp(CaptureUUID="27b1"), **SHOT)
    write(tmp_path / "DJI_0011.TIF", scene(seed=1)[..., 0], **SHOT)
    write(tmp_path / "band.jpg", scene(seed=2)[..., 0], xmp=xmp(CaptureUUID="27b1"))
    write(tmp_path / "IRX_0001.JPG", size=(640, 512), Make="Autel Robotics", **SHOT)
    write(tmp_path / "elsewhere.tif", scene(seed=3)[..., 0], **SHOT | gps(113.001, 28))
    write(tmp_path / "hot.jpg", xmp=xmp(ImageSource="InfraredCamera"))
    flight = read_flight(tmp_path)
    assert (kept(tmp_path), flight.ignored) == (["DJI_0010.JPG"], ["DJI_0011.TIF", "IRX_0001.JPG", "band.jpg"])
    assert [(item.name, item.reason.split()[1]) for item in flight.skipped] == [
        ("elsewhere.tif", "single-band"),
        ("hot.jpg", "thermal"),
    ]


def test_bad_files_are_skipped_with_their_reasons(tmp_path):
    card(tmp_path, "good.jpg", "101/other.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:-200])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "101/good.dng").touch()
    reasons = {item.name: item.reason for item in read_flight(tmp_path).skipped}
    causes = {"101/good.dng": "raw", "cut.jpg": "cut off", "empty.jpg": "empty"}
    assert list(reasons) == list(causes)
    assert all(cause in reasons[name] for name, cause in causes.items())


@posix_only
def test_links_pipes_and_names_that_are_not_utf8(tmp_path):
    card(tmp_path, "flight/real/a.jpg", "disk/b.jpg", "neighbour/c.jpg", "flight/" + os.fsdecode(b"\xd3\xcd.jpg"))
    flight = tmp_path / "flight"
    links = {"alias": "real", "real/loop": "..", "up": "..", "more": "../disk", "gone.jpg": "nowhere", "self": "self"}
    for name, target in links.items():
        (flight / name).symlink_to(target)
    os.mkfifo(flight / "pipe.jpg")
    assert kept(flight) == ["\\xd3\\xcd.jpg", "more/b.jpg", "real/a.jpg"]
    assert [item.name for item in read_flight(flight).skipped] == ["gone.jpg", "pipe.jpg"]


def test_a_closed_folder_is_reported(tmp_path, monkeypatch):
    def iterdir(folder, real=Path.iterdir):
        if folder.name == "closed":
            raise PermissionError
        return real(folder)

    card(tmp_path, "a.jpg", "closed/b.jpg")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert [item.name for item in read_flight(tmp_path).skipped] == ["closed"]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.MP4", "only video"), ("a.DNG", "only raw"), ("a.txt", "no JPEG"), ("a.jpg", "is empty")]
)
def test_nothing_to_read(tmp_path, name, cause):
    (tmp_path / name).touch()
    for flight in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=cause):
            read_flight(flight)
    with pytest.raises(InputError, match="missing: no such folder"):
        read_flight(tmp_path / "missing")

import shutil

import pytest
from PIL import Image

from tests.flight.video.films import cues, footage, pan, write, write_srt
from uavpipe.errors import InputError
from uavpipe.flight.folder import Flight
from uavpipe.flight.source import read_source
from uavpipe.flight.video.recordings import Footage


def names(found):
    return [[part.name for part in recording.parts] for recording in found.recordings]


@pytest.mark.parametrize(
    "files",
    [
        ("DJI_9.MP4", "DJI_10.MP4", "DJI_11.MP4"),
        ("a.mov", "a_001.mov", "b.mov"),
        ("GX010001.MP4", "GX020001.MP4", "GX010002.MP4"),
    ],
)
def test_files_are_joined_where_the_picture_goes_on(tmp_path, files):
    for name, start in zip(files, (0, 12, 200), strict=True):
        write(tmp_path / name, pan(12, start))
    found = footage(tmp_path)
    assert names(found) == [list(files[:2]), [files[2]]]
    frames = [(frame.number, round(frame.time_s, 3)) for frame in found.recordings[0].read_frames()]
    assert frames == [(number + 1, number / 10) for number in range(24)]


def test_the_aircrafts_clock_overrules_the_pictures(tmp_path):
    for number, (start, start_s) in enumerate([(0, 0), (100, 1), (110, 30)]):
        write(tmp_path / f"{number}.MP4", pan(10, start))
        write_srt(tmp_path / f"{number}.{('SRT', 'srt', 'MP4.Srt')[number]}", cues(10, start_s))
    assert names(footage(tmp_path)) == [["0.MP4", "1.MP4"], ["2.MP4"]]
    assert footage(tmp_path / "2.MP4").recordings[0].parts[0].telemetry.has_position


@pytest.mark.parametrize("count", [40, 10])  # for both files, or the second's are lost
def test_subtitles_in_local_time_run_on_into_a_file_that_is_stamped_in_utc(tmp_path, count):
    write(tmp_path / "1.MP4", pan(10), created="2026-10-12T01:30:00Z")
    write(tmp_path / "2.MP4", pan(30, 10), created="2026-10-12T01:30:01Z")
    write_srt(tmp_path / "1.SRT", cues(count))
    assert names(footage(tmp_path)) == [["1.MP4", "2.MP4"]]


def test_copies_previews_twins_and_broken_files_are_left_out(tmp_path):
    kept = write(tmp_path / "卡/DJI_0001_V.MP4", pan(5))
    write_srt(kept.with_suffix(".SRT"), cues(5))
    write(tmp_path / "卡/DJI_0001_T.MP4", pan(5, 50))
    for name in ("copy.mp4", "卡/DJI_0001_V.LRF", "卡/._DJI_0001_V.MP4"):
        shutil.copy(kept, tmp_path / name)
    (tmp_path / "empty.mov").touch()
    found = footage(tmp_path)
    assert names(found) == [["卡/DJI_0001_V.MP4"]]
    assert found.duplicates == {"copy.mp4": "卡/DJI_0001_V.MP4"}
    assert found.ignored == ["卡/DJI_0001_T.MP4", "卡/DJI_0001_V.LRF"]
    assert [(item.name, "empty" in item.reason) for item in found.skipped] == [("empty.mov", True)]


def test_captions_beside_a_video_do_not_hide_the_telemetry_inside(tmp_path):
    write(tmp_path / "a.mp4", pan(5), subtitles=cues(5))
    write_srt(tmp_path / "a.srt", ["The north block"])
    assert footage(tmp_path).recordings[0].parts[0].telemetry.has_position


@pytest.mark.parametrize(
    ("stills", "seconds", "told", "kind"),
    [
        (4, 12, None, Flight),
        (3, 12, None, Footage),
        (1, 2, None, Flight),
        (4, 2, True, Footage),
        (1, 12, False, Flight),
    ],
)
def test_a_folder_with_both_is_one_or_the_other_and_says_so(tmp_path, stills, seconds, told, kind):
    write(tmp_path / "clip.mp4", pan(3), times_s=[0, seconds / 2, seconds])
    for number, image in enumerate(pan(stills)):
        Image.fromarray(image).save(tmp_path / f"{number}.jpg")
    source = read_source(tmp_path, told)
    assert isinstance(source, kind) and not source.skipped
    left_out, flag = ("clip.mp4", "--videos") if kind is Flight else ("0.jpg", "--no-videos")
    assert left_out in source.ignored and left_out in source.notes[0] and source.notes[0].endswith(f"give {flag}.")


def test_no_usable_video_is_an_error_with_the_reason(tmp_path):
    (tmp_path / "a.MP4").write_text("not a film")
    with pytest.raises(InputError, match=r"a\.MP4: it is not an MP4"):
        read_source(tmp_path, None)
    with pytest.raises(InputError, match="no photo was found"):
        read_source(tmp_path, False)

import struct

import numpy as np
import pytest

from tests.flight.video.films import FPS, HEIGHT, WIDTH, cues, damage, field, pan, write
from uavpipe.errors import PhotoError
from uavpipe.flight.telemetry import parse_srt
from uavpipe.flight.video.reading import open_video, read_frames


def numbers(video, *times_s, **options):
    return [frame.number for frame in read_frames(video, *times_s, **options)]


@pytest.mark.parametrize("colours", [("ITU709", "MPEG"), ("ITU709", "JPEG"), ("ITU601", "MPEG")])
@pytest.mark.parametrize(("codec", "layout"), [("libx264", "yuv420p"), ("libx265", "yuv420p10le")])
def test_colours_come_back(tmp_path, codec, layout, colours):
    patches = np.array([[[220, 30, 20], [30, 160, 40], [5, 5, 5], [250, 250, 250]]], np.uint8)
    path = write(tmp_path / "a.mov", [patches.repeat(64, 0).repeat(32, 1)], codec=codec, layout=layout, colours=colours)
    (frame,) = read_frames(open_video(path))
    assert frame.rgb()[32, 16::32] == pytest.approx(patches[0].astype(float), abs=2)
    assert frame.rgb(0.5)[16, 8::16] == pytest.approx(patches[0].astype(float), abs=2)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_frames_are_upright(tmp_path, turns):
    upright = np.rot90(pan(1)[0], turns)
    video = open_video(write(tmp_path / "a.mp4", pan(2), turn_deg=90 * turns))
    assert (video.height, video.width) == upright.shape[:2]
    assert np.abs(next(read_frames(video)).rgb().astype(int) - upright).mean() < 8


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_uneven_frames_keep_their_numbers_times_and_pixels_wherever_reading_starts(tmp_path, codec):
    times_s = np.cumsum([0, *np.random.default_rng(1).choice([0.03, 0.1, 0.4], 44)]).round(3).tolist()
    video = open_video(write(tmp_path / "果园 a:b.MP4", pan(45), codec=codec, times_s=times_s))
    whole = list(read_frames(video))
    assert [frame.time_s for frame in whole] == pytest.approx(times_s)
    for first in range(43):
        part = list(read_frames(video, whole[first].time_s, whole[first + 2].time_s))
        assert [frame.number for frame in part] == [first + 1, first + 2]
        assert (part[0].grey() == whole[first].grey()).all()
    assert 10 < len(numbers(video, referenced_only=True)) < 40


def test_a_cover_is_not_the_video_and_subtitles_are_read(tmp_path):
    video = open_video(write(tmp_path / "a.mp4", pan(20), cover=field()[:, :640], subtitles=cues(20)))
    assert (video.width, video.height, video.frames, video.rate_fps) == (WIDTH, HEIGHT, 20, pytest.approx(FPS))
    assert parse_srt(video.subtitles).at(1.0).lon_lat == pytest.approx((113.100001, 27.40001), abs=1e-7)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frames_built_on_a_damaged_one_are_left_out(tmp_path, codec):
    path = write(tmp_path / "a.mp4", pan(40), codec=codec)
    sound = {frame.number: frame.grey() for frame in read_frames(open_video(path))}
    damage(path, 14)
    damage_s = []
    kept = {frame.number: frame.grey() for frame in read_frames(open_video(path), damage_s=damage_s)}
    assert {*range(1, 8), *range(22, 41)} <= set(kept) and 18 not in kept
    assert all((grey == sound[number]).all() for number, grey in kept.items())
    assert damage_s == [pytest.approx(1.4, abs=0.4)]


def test_the_start_of_a_cut_off_file_is_read(tmp_path):
    path = write(tmp_path / "a.mp4", pan(40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = open_video(path)
    assert 10 < video.frames < 30 and video.frames + video.lost_frames == 40
    assert numbers(video) == list(range(1, video.frames + 1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\0\0\0\x14ftypisom\0\0\2\0isom\0\0\0\0mdat" + bytes(500), "cut off before its index"),
        (b"ffconcat version 1.0\nfile real.mp4\n", "not an MP4"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n#EXT-X-ENDLIST\n", "not an MP4"),
    ],
)
def test_what_is_no_video_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "real.mp4", pan(2))
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(PhotoError, match=cause):
        open_video(tmp_path / "a.mp4")


def test_huge_frames_are_refused_by_the_header(tmp_path):
    path = write(tmp_path / "a.mp4", pan(2))
    head = path.read_bytes().partition(b"mdat")[0] + b"mdat"
    path.write_bytes(head.replace(struct.pack(">HH", WIDTH, HEIGHT), struct.pack(">HH", 16000, 9000)))
    with pytest.raises(PhotoError, match="16000x9000 are over 36 megapixels"):
        open_video(path)

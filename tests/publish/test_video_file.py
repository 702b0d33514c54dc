import av
import numpy as np
import pytest

from uavpipe.publish.video_file import Encoding, writing_video

RED = np.full((65, 97, 3), (200, 40, 30), np.uint8)
RED_IN_BT709 = (79, 106, 199)  # Y, Cb and Cr by the standard's formula; BT.601 gives a Y of 90


@pytest.mark.parametrize(("codec", "name"), [("h264", "h264"), ("h265", "hevc")])
def test_frames_keep_their_times_and_colours(tmp_path, codec, name):
    path, times_s = tmp_path / "果园 1.mp4", [0, 0.04, 0.05, 0.3, 0.34]
    with writing_video(path, (97, 65), 12.5, Encoding(codec)) as add:
        for time_s in times_s:
            add(RED, time_s)
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == name
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(times_s)
    last = frames[-1]
    assert (last.width, last.height) == (98, 66)
    assert (last.colorspace, last.color_range, last.color_primaries, last.color_trc) == (1, 1, 1, 1)
    assert [bytes(plane)[0] for plane in last.planes] == pytest.approx(RED_IN_BT709, abs=2)


def test_a_repeated_time_loses_no_frame(tmp_path):
    with writing_video(tmp_path / "a.mp4", (97, 65), 30) as add:
        for time_s in (0, 0.1, 0.1, 0.05, 0.2):
            add(RED, time_s)
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert len(list(container.decode(video=0))) == 5


def test_a_failure_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"earlier")

    def interrupted():
        with writing_video(path, (97, 65), 30) as add:
            add(RED, 0)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]

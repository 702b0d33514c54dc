import json
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import uavpipe
from uavpipe.cli import main
from uavpipe.count.tracking.mot import read_mot
from uavpipe.flight.video.reading import open_video, read_frames
from uavpipe.publish.video_file import Encoding, writing_video

FAST = {"model": "fast", "workers": 1}


def boxes_file(path, frames=range(1, 9), classes=(1, 1, 1)):
    """Three fruit that drift to the right."""
    lines = [
        f"{n},-1,{x + 2 * n},150,30,30,0.9,{c}\n" for n in frames for x, c in zip((90, 150, 230), classes, strict=True)
    ]
    path.write_text("".join(lines))
    return path


def grey_video(path, frames=8):
    with writing_video(path, (320, 240), 10) as add:
        for number in range(frames):
            add(np.full((240, 320, 3), 100, np.uint8), number / 10)
    return path


def record_of(result):
    return json.loads((result.out / "run.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def slow_pass(film, tmp_path_factory):
    """A rendered frame slid by 2 px a frame, in two files of 36 frames, and the truth of its first frame."""
    folder = film()
    image_rgb = next(read_frames(open_video(next((folder / "video").glob("*.MP4"))), 1.0)).rgb()
    out = tmp_path_factory.mktemp("pass")
    for part in (0, 1):
        with writing_video(out / f"DJI_000{part + 1}.MP4", (320, 256), 30, Encoding(keyframe_s=1)) as add:
            for number in range(36):
                left = 80 + 2 * (36 * part + number)
                add(image_rgb[50:306, left : left + 320], number / 30)
    return out


@pytest.fixture(scope="module")
def tracked(slow_pass, tmp_path_factory):
    return uavpipe.track(slow_pass, out=tmp_path_factory.mktemp("tracked"), every=5, **FAST)


def test_a_split_recording_is_tracked_as_one(tracked):
    text, record = read_mot(tracked.tracks), record_of(tracked)
    assert sorted(set(text.ids)) == list(range(1, tracked.count + 1)) and tracked.count > 5
    assert set(text.sightings.frame) == set(range(1, 72))
    assert set(read_mot(tracked.out / "detections.txt").sightings.frame) == set(range(1, 72, 5))
    first, second = (text.sightings.frame == number for number in (36, 41))
    both, one, other = np.intersect1d(text.ids[first], text.ids[second], return_indices=True)
    moved = text.sightings.boxes[second][other].centre_xy - text.sightings.boxes[first][one].centre_xy
    assert len(both) >= 0.7 * first.sum()
    np.testing.assert_allclose(np.median(moved, axis=0), (-10, 0), atol=1)
    assert (record["command"], record["count"], record["detection"]["frames_searched"]) == ("track", tracked.count, 15)
    assert open_video(tracked.annotated).frames == 72 and "writing" in record["seconds"]


@pytest.mark.parametrize("tracker", ["deepsort", "ByteTrack"])
def test_another_tracker_detects_nothing_again(slow_pass, tracked, tmp_path, tracker):
    out = shutil.copytree(tracked.out, tmp_path / "out")
    again = uavpipe.track(slow_pass, out=out, every=5, tracker=tracker, annotate=False, **FAST)
    assert (record_of(again)["detection"]["frames_cached"], record_of(again)["detection"]["devices"]) == (15, [])
    assert again.count > 0 and not (out / "annotated.mp4").exists()


def test_its_own_detections_are_kept_and_its_own_tracks_refused(tracked, tmp_path):
    out = shutil.copytree(tracked.out, tmp_path / "out")
    with pytest.raises(uavpipe.InputError, match="would take its place"):
        uavpipe.track(out=out, detections=out / "tracks.txt")
    assert uavpipe.track(out=out, detections=out / "detections.txt").count == tracked.count
    assert (out / "detections.txt").read_bytes() == (tracked.out / "detections.txt").read_bytes()


@pytest.mark.parametrize("first", [0, 1, 500])
def test_boxes_alone_keep_their_frame_numbers_and_pixels(tmp_path, first):
    given = boxes_file(tmp_path / "det.txt", range(first, first + 8))
    result = CliRunner().invoke(main, ["track", "--detections", str(given), "--out", str(tmp_path)])
    assert result.exit_code == 0 and result.output.startswith("3 fruit counted.")
    before, after = read_mot(given).sightings, read_mot(tmp_path / "tracks.txt").sightings
    assert sorted(zip(after.frame, after.boxes.xyxy.tolist(), strict=True)) == list(
        zip(before.frame, before.boxes.xyxy.tolist(), strict=True)
    )


def test_classes_are_counted_and_drawn_apart(tmp_path):
    video, given = grey_video(tmp_path / "a.mp4"), boxes_file(tmp_path / "det.txt", range(3, 9), (1, 2, 2))
    result = uavpipe.track(video, out=tmp_path / "out", detections=given, class_names="=1+1,花苞")
    assert pd.read_csv(result.out / "counts.csv").to_numpy().tolist() == [["'=1+1", 1], ["花苞", 2]]
    assert result.summary.startswith("3 fruit counted in 8 frames: 1 =1+1, 2 花苞.")
    frames = [frame.rgb().astype(int) for frame in read_frames(open_video(result.annotated))]
    redder = [image[150:182, :, 0] - image[150:182, :, 1] for image in frames]
    assert abs(redder[1]).max() < 15 and redder[2][:, 90:130].max() > 50 and redder[2][:, 150:].min() < -50
    counts_changed = [abs(b[:100, :80] - a[:100, :80]).max() > 100 for a, b in pairwise(frames)]
    assert counts_changed == [False, True, False, False, False, False, False]


def test_no_boxes_count_zero(tmp_path):
    (tmp_path / "det.txt").touch()
    result = uavpipe.track(grey_video(tmp_path / "a.mp4"), out=tmp_path / "out", detections=tmp_path / "det.txt")
    assert (result.count, result.tracks.read_text(), open_video(result.annotated).frames) == (0, "", 8)


def test_a_users_own_files_are_kept(tmp_path):
    (tmp_path / "tracks.txt").write_text("mine")
    result = uavpipe.track(out=tmp_path, detections=boxes_file(tmp_path / "det.txt"))
    assert (tmp_path / "tracks.kept-1.txt").read_text() == "mine" and "tracks.kept-1.txt" in result.summary


def test_results_of_other_commands_and_of_this_one_do_not_replace_each_other(rendered, tmp_path):
    given = boxes_file(tmp_path / "det.txt")
    uavpipe.track(out=tmp_path / "out", detections=given)
    for command in (uavpipe.run, uavpipe.detect_photos):
        with pytest.raises(uavpipe.InputError, match="choose another"):
            command(rendered / "photos", out=tmp_path / "out", **FAST)
    (tmp_path / "out/run.json").write_text('{"command": "run"}')
    with pytest.raises(uavpipe.InputError, match="result of `uavpipe run`"):
        uavpipe.track(out=tmp_path / "out", detections=given)


def test_bad_input_is_refused_before_anything_is_written(tmp_path):
    video, given = grey_video(tmp_path / "a/a.mp4"), boxes_file(tmp_path / "det.txt", range(1, 10), (1, 2, 3))
    shutil.copy(given, tmp_path / "text.mp4")
    with writing_video(tmp_path / "a/b.mp4", (64, 64), 10) as add:
        add(np.zeros((64, 64, 3), np.uint8), 0)
    for source, options, cause in [
        (None, {}, "nothing to track"),
        (video, {"detections": given}, r"det\.txt, line 25: frame 9 is past the end of a\.mp4, which has 8 frames"),
        (video, {"out": video.parent}, "a folder of the videos"),
        (video.parent, {}, "2 recordings"),
        (tmp_path / "text.mp4", {}, r"text\.mp4: it is not an MP4"),
        (None, {"detections": tmp_path / "none.txt"}, r"none\.txt: cannot be read"),
        (None, {"detections": given, "class_names": "a,b"}, "has 3 classes"),
        (None, {"detections": given, "every": 2}, "give one of them"),
        (video, {"tracker": "sort"}, "--tracker cannot be"),
    ]:
        with pytest.raises(uavpipe.InputError, match=cause):
            uavpipe.track(source, **{"out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()

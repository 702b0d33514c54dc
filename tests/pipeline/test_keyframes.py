import shutil
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest

from tests.flight.video.films import HEIGHT, WIDTH, cues, damage, footage, pan, view, write, write_srt
from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.pixels import read_rgb
from uavpipe.flight.video import keyframes
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.keyframes import keyframe_flight
from uavpipe.pipeline.label_files import import_detections
from uavpipe.pipeline.work import ThreadWork


def flight_of(folder, threads=1, **options):
    cache = folder / "result/cache"
    return keyframe_flight(footage(folder), cache, ThreadWork(Cache(cache), threads), **options)


def chosen(folder, images, **options):
    write(folder / "a.mp4", images, **options)
    return np.array([photo.filmed.number for photo in flight_of(folder).photos])


@pytest.mark.parametrize("step_px", [1, 3, 6])
def test_keyframes_are_spaced_by_movement_whatever_the_speed(tmp_path, step_px):
    steps = np.diff(chosen(tmp_path, pan(130, step_px=step_px))) * step_px / WIDTH
    assert steps.mean() == pytest.approx(0.1, abs=0.02) and 0.045 < steps.min() <= steps.max() < 0.18


def test_hovering_adds_none_and_the_way_back_is_filmed_again(tmp_path):
    hover = 120 + np.random.default_rng(2).uniform(-2, 2, 120)
    numbers = chosen(tmp_path, [view(x) for x in [*range(0, 120, 4), *hover, *range(120, 0, -4)]])
    out, hovering, back = np.histogram(numbers, [1, 31, 151, 181])[0]
    assert out >= 4 and hovering <= 1 and back >= 3


def test_a_turn_on_the_spot_has_keyframes_all_the_way(tmp_path):
    turns_deg = np.diff(chosen(tmp_path, [view(0, turn_deg) for turn_deg in range(0, 180, 2)])) * 2
    assert turns_deg.sum() > 150 and turns_deg.max() <= 22


def test_blurred_frames_are_passed_over(tmp_path):
    smeared = [number for number in range(1, 121) if number % 12 in (1, 2, 3, 4) or 49 <= number < 58]
    images = [cv2.blur(image, (5, 1)) if n in smeared else image for n, image in enumerate(pan(120, step_px=2), 1)]
    numbers = chosen(tmp_path, images)
    assert len(numbers) >= 7 and not set(numbers) & set(smeared)


def test_every_frame_of_a_time_lapse_is_kept_and_one_of_a_covered_lens(tmp_path):
    assert chosen(tmp_path / "lapse", pan(12, step_px=90)).tolist() == list(range(1, 13))
    assert len(chosen(tmp_path / "dark", [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * 60)) == 1


def test_a_keyframe_is_its_frame_with_the_telemetry_of_that_moment(tmp_path):
    write(tmp_path / "行 1/DJI_0001.MP4", pan(30))
    write(tmp_path / "行 1/DJI_0002.MP4", pan(30, 30))
    write_srt(tmp_path / "行 1/DJI_0001.SRT", cues(60))
    flight = flight_of(tmp_path)
    assert "from 1 video in 2 files, 6 s" in flight.notes[0]
    for photo in flight.photos:
        index = photo.filmed.number - 1 + 30 * ("0002." in photo.name)
        assert photo.name == f"{photo.filmed.video}_{photo.filmed.number:06}.jpg"
        assert (photo.filmed.recording, photo.filmed.time_s) == ("行 1/DJI_0001.MP4", pytest.approx(index / 10))
        assert photo.lon_lat == pytest.approx((113.100001, 27.4 + index * 1e-6), abs=1e-7)
        assert abs(photo.taken - datetime(2026, 10, 12, 9, 30) - timedelta(seconds=index / 10)).total_seconds() < 0.01
        assert (photo.lens.focal_px, photo.lens_is_guess) == (pytest.approx(0.809 * WIDTH, rel=0.01), False)
        assert np.abs(read_rgb(photo.path).astype(int) - view(4 * index)).mean() < 8


def test_without_telemetry_the_lens_is_a_wide_guess(tmp_path):
    write(tmp_path / "a.mp4", pan(3), turn_deg=90)
    (photo,) = flight_of(tmp_path).photos
    assert (photo.width, photo.height, photo.lon_lat, photo.lens_is_guess) == (HEIGHT, WIDTH, None, True)
    assert photo.lens.focal_px == pytest.approx(0.693 * WIDTH, rel=0.01)


def test_only_spans_whose_keyframes_are_lost_are_decoded_again(tmp_path, monkeypatch):
    write(tmp_path / "a.mp4", pan(160))
    first, starts_s, read_frames = flight_of(tmp_path), [], keyframes.read_frames
    assert list_footage(tmp_path).photos == []  # though the cache is inside the flight, with no run.json

    def watched(video, start_s, *others, **options):
        starts_s.append(start_s)
        return read_frames(video, start_s, *others, **options)

    monkeypatch.setattr(keyframes, "read_frames", watched)
    (tmp_path / "a.mp4").rename(tmp_path / "b.mp4")
    assert [photo.digest for photo in flight_of(tmp_path).photos] == [photo.digest for photo in first.photos]
    assert starts_s == []
    (tmp_path / "b.mp4").rename(tmp_path / "a.mp4")
    first.photos[0].path.unlink()
    first.photos[-1].path.write_bytes(first.photos[-1].path.read_bytes()[:-9])
    assert flight_of(tmp_path) == first and set(starts_s) == {0, 12}
    assert read_rgb(first.photos[-1].path).any()
    shutil.rmtree(tmp_path / "result")
    assert flight_of(tmp_path, threads=3) == first


def test_damage_is_told_and_the_rest_is_used(tmp_path):
    damage(write(tmp_path / "a.mp4", pan(60)), 22)
    flight = flight_of(tmp_path)
    assert [(item.name, item.reason[:20]) for item in flight.skipped] == [("a.mp4", "it is damaged at 2.3")]
    numbers = [photo.filmed.number for photo in flight.photos]
    assert min(numbers) < 5 and max(numbers) > 50 and not set(numbers) & set(range(22, 31))


def test_a_look_at_a_long_video_takes_its_middle(tmp_path):
    write(tmp_path / "a.mp4", pan(200, step_px=2))
    times_s = [photo.filmed.time_s for photo in flight_of(tmp_path, longest_s=4).photos]
    assert 8 <= min(times_s) < max(times_s) < 12


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    for name, start in (("Row_1.mp4", 0), ("Row_2.mp4", 40)):
        write(folder / name, pan(40, start))
    return flight_of(folder)


@pytest.mark.parametrize("form", ["mot", "mot from 0", "mot for each file", "yolo"])
def test_boxes_of_every_frame_reach_their_keyframes(split, tmp_path, form):
    empty = split.photos[2].filmed.number
    for x in (x for x in range(1, 81) if x != empty):
        stem, number = ("Row_1", x) if x <= 40 else ("row_2", x - 40)
        name, line = {
            "mot": ("all.txt", f"{x},-1,{x},10,8,8,0.9"),
            "mot from 0": ("all.txt", f"{x - 1},-1,{x},10,8,8,0.9"),
            "mot for each file": (f"{stem}.txt", f"{number},-1,{x},10,8,8,0.9"),
            "yolo": (f"{stem}_{number}.txt", f"0 {(x + 4) / WIDTH} 0.5 {8 / WIDTH} 0.1"),
        }[form]
        with (tmp_path / name).open("a") as file:
            print(line, file=file)
    found = import_detections(tmp_path / name if name == "all.txt" else tmp_path, split, None)
    assert (found.classes, found.skipped) == (("fruit",), [])
    for photo in split.photos:
        x = round(photo.filmed.time_s * 10) + 1
        assert found.boxes[photo.name].xyxy[:, 0].tolist() == pytest.approx([x] * (x != empty))


@pytest.mark.parametrize(
    ("frames", "x", "cause"),
    [(range(1, 99), 9, "boxes in frame 98"), (range(1, 80, 3), 9, "one frame in 3"), (range(1, 80), 900, "outside")],
)
def test_boxes_that_cannot_be_this_videos_are_refused(split, tmp_path, frames, x, cause):
    (tmp_path / "det.txt").write_text("".join(f"{frame},-1,{x},10,8,8\n" for frame in frames))
    with pytest.raises(InputError, match=cause):
        import_detections(tmp_path / "det.txt", split, None)


def test_a_video_without_boxes_is_skipped_and_not_counted_as_bare(split, tmp_path):
    (tmp_path / "Row_1.txt").write_text("1,-1,9,10,8,8\n")
    skipped = import_detections(tmp_path, split, None).skipped
    assert [item.name for item in skipped] == [photo.name for photo in split.photos if "Row_2" in photo.name]

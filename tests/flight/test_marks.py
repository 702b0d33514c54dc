"""RTK positions from the .MRK files beside the photos."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from tests.flight import tagged
from uavpipe.flight.files import Listing
from uavpipe.flight.folder import read_flight
from uavpipe.flight.marks import read_marks
from uavpipe.flight.photo import Photo
from uavpipe.flight.rtk import with_marks

pytestmark = pytest.mark.filterwarnings("error")
SAMPLE = Path(__file__).resolve().parents[3] / "shared/data/telemetry/dji_mrk/sample.MRK"
WEEK_2435 = datetime(2026, 9, 6)
NUMBERS = range(1, 21)


def place(number, north=0):
    """Two strips, with a metre between photos."""
    along, across = (number, 0) if number <= 10 else (21 - number, 3)
    return round(115.8 + along * 1e-5, 8), round(28.7 + (across + north) * 1e-5, 8), 50.0


def line(number, *, at=None, status=50, start_s=1000, week=2435, north=0):
    lon, lat, height_m = place(at or number, north)
    return (
        f"{number}\t{start_s + 2.3 * (at or number):.6f}\t[{week}]\t    58,N\t  -118,E\t   149,V\t{lat:.8f},Lat\t"
        f"{lon:.8f},Lon\t{height_m:.3f},Ellh\t0.002, 0.003, 0.006\t{status},Q\n"
    )


def taken(number, start_s=1000):
    return WEEK_2435 + timedelta(hours=8, seconds=int(start_s + 2.3 * number - 18))


def photos_in(folder, *, off=1.7e-5, noise=1e-6, start_s=1000, north=0, names="DJI_{:04d}.JPG", **tags):
    rng, photos = np.random.default_rng(0), []
    for number in NUMBERS:
        lon, lat = place(number, north)[:2] + rng.normal(off, noise, 2)
        name = names.format(number)
        photo = Photo(name, folder / name, name, 4, 3, taken=taken(number, start_s), lon_lat=(lon, lat))
        photos.append(replace(replace(photo, altitude_m=80.0, height_m=5.0), **tags))
    return photos


def apply(folder, photos, *files):
    paths = [folder / f"{number}.MRK" for number in range(len(files))]
    for path, lines in zip(paths, files, strict=True):
        path.write_text("".join(lines))
    return with_marks(photos, Listing(folder, marks=paths))


def at_marks(photos, north=0):
    """The numbers of the photos with a fixed position, which must be their own."""
    fixed = {number: photo for number, photo in zip(NUMBERS, photos, strict=True) if photo.rtk}
    assert all((*photo.lon_lat, photo.altitude_m) == place(number, north) for number, photo in fixed.items())
    return set(fixed)


def test_a_flight_uses_the_marks_of_each_folder(tmp_path):
    for folder, north in (("100MEDIA", 0), ("101MEDIA", 6)):
        for number in (1, 2, 3):
            lon, lat, _ = place(number, north + 1)
            when = f"{taken(number):%Y:%m:%d %H:%M:%S}"
            tagged.write(tmp_path / folder / f"DJI_{number:04d}.JPG", DateTimeOriginal=when, **tagged.gps(lon, lat))
        (tmp_path / folder / "Timestamp.mrk").write_text("".join(line(number, north=north) for number in (1, 2, 3)))
    flight = read_flight(tmp_path)
    assert [(*p.lon_lat, p.altitude_m) for p in flight.photos] == [
        place(n, north) for north in (0, 6) for n in (1, 2, 3)
    ]
    assert flight.notes == ["MRK files give a fixed RTK position for 6 of 6 photos."]


@pytest.mark.parametrize("names", ["DJI_{:04d}.JPG", "100_0005_{:04d}.JPG", "DJI_20260912100000_{:04d}_V.JPG"])
@pytest.mark.parametrize("tags", [{}, {"lon_lat": None, "altitude_m": None}, {"taken": None}])
def test_numbers_that_skip_and_start_at_two(tmp_path, names, tags):
    numbers = set(NUMBERS) - {1, 7}
    photos, _ = apply(tmp_path, photos_in(tmp_path, names=names, **tags), map(line, sorted(numbers)))
    assert at_marks(photos) == numbers


def test_only_a_fixed_solution_is_rtk_and_the_rest_keep_with_it(tmp_path):
    photos, notes = apply(tmp_path, photos_in(tmp_path), [line(n, status={3: 34, 4: 16}.get(n, 50)) for n in NUMBERS])
    assert at_marks(photos) == set(NUMBERS) - {3, 4}
    assert (*photos[2].lon_lat, photos[2].altitude_m) == pytest.approx(place(3), abs=4e-6)
    assert ({photo.height_m for photo in photos}, "18 of 20" in notes[0]) == ({5.0}, True)
    photos, _ = apply(tmp_path, photos_in(tmp_path, lon_lat=None), [line(n, status=16) for n in NUMBERS])
    assert [(photo.lon_lat, photo.rtk) for photo in photos] == [(place(number)[:2], False) for number in NUMBERS]


def test_tags_that_were_corrected_afterwards_are_kept(tmp_path):
    photos = photos_in(tmp_path, rtk=True, noise=0)
    assert apply(tmp_path, photos, map(line, NUMBERS))[0] == photos


@pytest.mark.parametrize("tags", [{"off": 0, "noise": 0}, {}, {"lon_lat": None}])
def test_renamed_photos(tmp_path, tags):
    photos, _ = apply(tmp_path, photos_in(tmp_path, names="row-{}.jpg", **tags), map(line, NUMBERS))
    assert at_marks(photos) == set(NUMBERS)


@pytest.mark.parametrize(("tags", "found"), [({"off": 0, "noise": 0}, 19), ({}, 0), ({"lon_lat": None}, 0)])
def test_photos_that_were_numbered_anew_do_not_take_their_neighbours_marks(tmp_path, tags, found):
    photos = photos_in(tmp_path, **tags)
    if "lon_lat" in tags:  # only the clock can tell, so the photos must be taken unevenly
        photos = [replace(photo, taken=taken(number**2)) for number, photo in enumerate(photos, 1)]
    assert len(at_marks(apply(tmp_path, photos, [line(n + 1, at=n) for n in range(1, 20)])[0])) == found


@pytest.mark.parametrize(("north", "tags"), [(9, {}), (0, {}), (9, {"lon_lat": None})])
def test_two_flights_in_one_folder_with_the_same_numbers(tmp_path, north, tags):
    first = photos_in(tmp_path, names="DJI_1_{:04d}.JPG", **tags)
    second = photos_in(tmp_path, names="DJI_2_{:04d}.JPG", start_s=2300, north=north, **tags)
    later = [line(number, start_s=2300, north=north + 0.5) for number in NUMBERS]
    photos, _ = apply(tmp_path, first + second, later, map(line, NUMBERS), later)
    assert at_marks(photos[:20]) == at_marks(photos[20:], north + 0.5) == set(NUMBERS)


@pytest.mark.parametrize(
    ("marks", "tags"), [({"week": 2434}, {}), ({"north": 50}, {}), ({"start_s": 2300}, {"lon_lat": None})]
)
def test_another_flights_file_moves_nothing(tmp_path, marks, tags):
    photos = photos_in(tmp_path, **tags)
    found, notes = apply(tmp_path, photos, [line(number, **marks) for number in NUMBERS])
    assert (found, "0.MRK was not used" in notes[0]) == (photos, True)


@pytest.mark.parametrize("tags", [{}, {"lon_lat": None}])
def test_damaged_lines_move_nothing(tmp_path, tags):
    lines = list(map(line, NUMBERS))
    lines[2], lines[19] = lines[2][:70] + lines[3], lines[19][:-4]
    lines[5], lines[8] = lines[5].replace("28.70", "28.71"), lines[8].replace("50.000", "550.000")
    lines[11] = line(12).replace("28.70003", "0.00000").replace("115.80009", "0.00000")
    photos, notes = apply(tmp_path, photos_in(tmp_path, **tags), lines)
    assert at_marks(photos) == set(NUMBERS) - {3, 6, 9, 12, 20}
    assert notes[0] == "0.MRK is damaged, and 2 of its lines could not be used."


@pytest.mark.parametrize("data", [b"", b"\0" * 4096, bytes(range(256)), b"1\t2\t[3]\t" * 9999])
def test_a_ruined_file_does_not_stop_a_run(tmp_path, data):
    tagged.write(tmp_path / "DJI_0001.JPG")
    (tmp_path / "a.MRK").write_bytes(data)
    assert read_flight(tmp_path).notes[0].startswith("a.MRK was not used: no line")


@pytest.mark.skipif(not SAMPLE.is_file(), reason="no real data")
def test_a_real_file():
    marks, damaged = read_marks(SAMPLE)
    assert ([mark.number for mark in marks], damaged, marks[0].fixed) == ([1, 3, 4, 5, 6], 0, True)
    assert marks[0].place == (26.74558232, 58.40406298, 126.645)
    assert marks[0].gps_time == datetime(2026, 9, 12, 7, 5, 5, 155176)

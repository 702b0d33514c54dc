"""Subtitles written here, and those of real aircraft."""

from dataclasses import astuple
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uavpipe.errors import InputError
from uavpipe.flight.photo import Photo
from uavpipe.flight.telemetry import Reading, parse_srt, read_srt, srt

pytestmark = pytest.mark.filterwarnings("error")
DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "telemetry"


def cues(*bodies, every_s=1.0):
    def code(time_s):
        return f"00:{int(time_s // 60):02}:{time_s % 60:06.3f}".replace(".", ",")

    return "".join(
        f"{n + 1}\n{code(n * every_s)} --> {code((n + 1) * every_s)}\n{body}\n\n" for n, body in enumerate(bodies)
    )


def fix(lon, lat, decimals=6):
    return f"[latitude: {lat:.{decimals}f}] [longitude: {lon:.{decimals}f}]"


@pytest.mark.parametrize(
    ("body", "lon_lat"),
    [
        ("[latitude : 27.5] [longtitude : 13.25]", (13.25, 27.5)),
        ("HOME(1.0,2.0) GPS(13.25,27.5,16) BAROMETER:1.9", (13.25, 27.5)),
        ("F/2.8, RTK (13.25, -27.5, 25), D 2.1m", (13.25, -27.5)),
        ("GPS(27.5,13.25,0.0M) BAROMETER:0.3M", (13.25, 27.5)),
        ("GPS(27.5,113.25,16)", (113.25, 27.5)),
        ("GPS(-113.25,27.5,10.0M)", (-113.25, 27.5)),
        ("GPS(113.25,127.5,16)", None),
        ("GPS (0.0000, 0.0000, 0)", None),
        ("GPS (n/a, n/a, n/a), HOME (13.25, 27.5, 3.0m)", None),
        ("[latitude: 27.5]", None),
    ],
)
def test_the_order_of_coordinates_is_the_dialects_unless_their_range_forbids_it(body, lon_lat):
    assert parse_srt(cues(body)).at(0).lon_lat == lon_lat


def test_one_damaged_cue_does_not_swap_the_others():
    telemetry = parse_srt(cues("GPS(13.25,27.5,16)", "GPS(13.25,127.5,16)", "GPS(13.25,27.5,16)"))
    assert telemetry.at(1).lon_lat == (13.25, 27.5)


@pytest.mark.parametrize(
    ("body", "field", "value"),
    [
        ("[focal_len : 240]", "focal_35_mm", 24),
        ("[focal_len: 240.00]", "focal_35_mm", 240),
        ("[focal_len : 240] [dzoom_ratio: 20000, delta:0]", "focal_35_mm", 48),
        ("[focal_len: 24.00] [dzoom_ratio: 1.50]", "focal_35_mm", 36),
        ("[focal_len: 0.00]", "focal_35_mm", None),
        ("[shutter: 1/500.0]", "exposure_s", 0.002),
        ("[shutter: 1/0]", "exposure_s", None),
        ("F/2.8, SS 500, ISO 100", "exposure_s", 0.002),
        ("[rel_alt: -2.400 abs_alt: 80.5]", "height_m", -2.4),
        ("[rel_alt: -2.400 abs_alt: 80.5]", "altitude_m", 80.5),
        ("[altitude: 80.5]", "height_m", None),
        ("D 3.0m, H 4.50m, H.S 1.25m/s", "speed_m_s", 1.25),
        ("[gb_yaw: 0.0 gb_pitch: 0.0 gb_roll: 0.0]", "attitude", None),
        ("1970-01-01 00:00:03.000", "taken", None),
        ("2026-13-01 00:00:03.000", "taken", None),
    ],
)
def test_values_and_their_units(body, field, value):
    assert getattr(parse_srt(cues(body)).at(0), field) == (value and pytest.approx(value))


def test_a_file_as_saved_on_windows_reads_like_a_clean_one(tmp_path):
    text = cues(*(f"2026-10-01 09:00:0{n}.250\n{fix(113.000001 + n * 1e-5, 27)} [rel_alt: 5.0]" for n in range(3)))
    (tmp_path / "a.SRT").write_bytes(("\ufeff\n\n" + text.upper()).replace("\n", "\r\n").encode() + b"\xff")
    reading = read_srt(tmp_path / "a.SRT").at(1.5)
    assert reading == parse_srt(text).at(1.5)
    assert reading.taken == datetime(2026, 10, 1, 9, 0, 1, 750_000)
    assert reading.lon_lat == pytest.approx((113.000016, 27), abs=1e-9)


def test_a_receiver_that_is_slower_than_the_cues_gives_a_smooth_track():
    times_s = np.arange(180) / 30
    lons = 113.000001 + 1e-5 * np.clip(np.floor(times_s * 5 + 1e-9) / 5 - 2, 0, None)  # it hovers for 2 s
    telemetry = parse_srt(cues(*(fix(lon, 27) for lon in lons), every_s=1 / 30))
    found = [telemetry.at(time_s).lon_lat[0] for time_s in times_s[:170]]
    assert found == pytest.approx(113.000001 + 1e-5 * np.clip(times_s[:170] - 2, 0, None), abs=1e-7)
    assert telemetry.at(3).rounding_deg == 0


def test_rounded_positions_follow_the_moments_when_a_digit_changes():
    true = 113.00003 + 1e-5 * np.minimum(np.arange(80), 80 - np.arange(80))
    telemetry = parse_srt(cues(*(fix(round(lon, 4), 27.4361) for lon in true)))
    found = np.array([telemetry.at(time_s).lon_lat[0] for time_s in range(80)])
    assert telemetry.at(0).rounding_deg == 1e-4
    assert found[3:32] == pytest.approx(true[3:32], abs=0.6e-5)
    assert found == pytest.approx(true.round(4), abs=0.51e-4)


def test_nothing_is_known_far_from_a_fix():
    telemetry = parse_srt(cues(*[fix(0, 0)] * 5, fix(113.000001, 27), *[fix(0, 0)] * 9, fix(113.000101, 27)))
    assert [bool(telemetry.at(time_s).lon_lat) for time_s in (0, 4, 10, 15, 30)] == [False, True, False, True, False]


def test_angles_and_longitudes_pass_the_short_way_round():
    bodies = [f"{fix(side * 179.999991, 27)} [gb_yaw: {side * 170} gb_pitch: -45.0 gb_roll: 0.0]" for side in (1, -1)]
    reading = parse_srt(cues(*bodies)).at(0.75)
    assert astuple(reading.attitude) == pytest.approx((-175, -45, 0))
    assert reading.lon_lat[0] == pytest.approx(-179.9999955, abs=1e-8)


def test_a_frame_spans_the_width_of_a_4_by_3_sensor_whichever_way_up():
    reading = parse_srt(cues("[focal_len: 24.00] [rel_alt: 5.0]")).at(0)
    for size in ((3840, 2160), (2160, 3840)):
        photo = reading.describe(Photo("a", Path("a"), "", *size, altitude_m=7.0))
        assert (photo.lens.focal_px, photo.height_m, photo.altitude_m) == pytest.approx((2662.6, 5, 7), abs=0.1)


@pytest.mark.parametrize(
    "text", ["", cues("Hello, world"), "9" * 100_000, cues("gps(" * 50_000, "gps(1," + " " * 99_999)]
)
def test_other_text_gives_nothing(text):
    assert parse_srt(text).at(0) == Reading()


PIECES = [
    "00:00:01,000 -->",
    "999:99:99,9 -->",
    "2199-12-31 23:59:59",
    "gps(",
    "m)",
    ",",
    "[rel_alt:",
    "shutter:",
    "\n",
]


@given(
    st.lists(st.sampled_from([*PIECES, "-", "0", "27.5", "999999999", "İ", "٣", "gb_yaw:", "gb_pitch:"]), max_size=40)
)
def test_any_text_gives_finite_values(pieces):
    reading = parse_srt("".join(pieces)).at(1)
    assert np.isfinite([*(reading.lon_lat or ()), reading.height_m or 0, reading.exposure_s or 0]).all()


def test_too_much_is_refused_by_name(tmp_path, monkeypatch):
    (tmp_path / "long.srt").write_text(cues("a", "b", "c"))
    for limit in ("MAX_CUES", "MAX_CHARS"):
        with monkeypatch.context() as patch:
            patch.setattr(srt, limit, 2)
            with pytest.raises(InputError, match=r"long\.srt: the subtitles are over"):
                read_srt(tmp_path / "long.srt")
    with pytest.raises(InputError, match=r"gone\.srt: it cannot be read"):
        read_srt(tmp_path / "gone.srt")


# The first cue: longitude, latitude, altitude, height, focal length, one over the exposure, and the clock's day.
REAL = {
    "MAVIC3.srt": (-3.3744, 3.41531, 0.401, -2.4, 24, 8000, "2021-12-25"),
    "air2s.srt": (2.234156, 41.424724, 117, None, 24, 80, "2022-08-07"),
    "m2zoom.SRT": (74.398751, 31.452012, 213.983002, None, 24, 2500, "2020-04-02"),
    "matrice_300.srt": (-6.112, 36.6146, None, 0.3, None, None, "2022-06-21"),
    "mavic_2_style.SRT": (149.0251, -20.2533, None, None, None, 60, "2017-08-05"),
    "mavic_2pro_new.SRT": (-60.286702, -35.080155, None, None, 28, 1250, "2019-09-27"),
    "mavic_air.SRT": (None, None, None, None, None, 240, "2018-02-19"),
    "mavic_air2.srt": (2.162162, 41.420684, 27.3, None, 24, 500, "2022-05-01"),
    "mavic_mini.SRT": (-121.7458, 48.0771, None, 200.7, None, 30.15, None),
    "mavic_pro.SRT": (149.0251, -20.2533, None, 1.9, None, 60, "2017-08-05"),
    "old_format.SRT": (149.0251, -20.2533, None, 1.9, None, 60, "2017-08-05"),
    "p4_rtk.SRT": (-58.851745, -34.237922, None, 85.8, None, 400, None),
    "p4p_sample.SRT": (8.209, 47.4692, None, 45.6, None, 160, None),
    "Avata360.SRT": (6.460739, 53.36508, -124.744, 5.4, 28, 6400, "2026-05-27"),
    "Mini5PRO.SRT": (6.460719, 53.365108, -122.769, 6, 24, 6400, "2026-05-27"),
    "air3S.SRT": (-84.17616, 34.270373, 302.208, 0, 24, 640, "2026-05-17"),
    "neo2.SRT": (13.75386, 45.607181, 113.9, 0, None, 640, "2026-05-15"),
}
ANGLES = {"p4_rtk.SRT": (110.4, -24.4, 0), "Avata360.SRT": (-162.8, 0, 0)}
ROUNDED = ("matrice_300", "mavic_2_style", "mavic_mini", "mavic_pro", "old_format", "p4p_sample")


@pytest.mark.skipif(not DATA.is_dir(), reason="no real data")
@pytest.mark.parametrize("name", REAL)
def test_real_aircraft(name):
    (path,) = DATA.glob(f"*/{name}")
    first = read_srt(path).at(0)
    day, shutter = first.taken and str(first.taken.date()), first.exposure_s and 1 / first.exposure_s
    found = *(first.lon_lat or (None, None)), first.altitude_m, first.height_m, first.focal_35_mm, shutter, day
    assert found == pytest.approx(REAL[name], abs=1e-9)
    assert (first.attitude and astuple(first.attitude)) == ANGLES.get(name)
    assert (first.rounding_deg == 1e-4) == (path.stem in ROUNDED)

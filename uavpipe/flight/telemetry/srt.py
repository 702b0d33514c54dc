"""From the text of a drone's subtitles to its telemetry."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.flight.pose_tags import FIRST_YEAR, NO_FIX_DEG
from uavpipe.flight.telemetry import dialects
from uavpipe.flight.telemetry.dialects import Quantity, Spelling
from uavpipe.flight.telemetry.timeline import Series, Telemetry

MAX_CHARS = 128 << 20  # an hour of the wordiest dialect at 60 cues a second
MAX_CUES = 500_000
TOO_LONG = f"the subtitles are over {MAX_CHARS >> 20} MiB or {MAX_CUES:,} cues; cut the video into shorter ones"
LAST_YEAR = 2200
EPOCH = datetime(2000, 1, 1)  # clocks are handled as seconds from this
ROUNDINGS_DEG = (1e-4, 1e-5)  # 11 m and 1.1 m. A sixth decimal is finer than the receiver


@dataclass(frozen=True, eq=False)
class _Cues:
    """In the order of their times."""

    text: str
    spans: list[tuple[int, int]]

    def numbers(self, spelling: Spelling) -> Floats:
        """One a cue; NaN where it has none."""
        pattern = re.compile(spelling.pattern)
        found = (pattern.search(self.text, *span) for span in self.spans)
        return np.array([float(match[1]) * spelling.unit if match else np.nan for match in found])

    def read(self, quantity: Quantity) -> Floats:
        values = np.full(len(self.spans), np.nan)
        for spelling in quantity.spellings:
            if np.isfinite(values := self.numbers(spelling)).any():
                break
        return np.where((values >= quantity.within[0]) & (values <= quantity.within[1]), values, np.nan)


def read_srt(path: Path) -> Telemetry:
    """Raises InputError, which names the file."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return parse_srt(file.read(MAX_CHARS + 1))
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror}); copy it from the card again") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_srt(text: str) -> Telemetry:
    """Subtitles that are not a drone's give a telemetry that knows nothing. Raises InputError past the size limits."""
    if len(text) > MAX_CHARS:
        raise InputError(TOO_LONG)
    cues, times_s = _split(text.lower())
    if not len(times_s):
        return Telemetry()
    lon, lat = _positions(cues)
    rounding_deg = _rounding_deg(np.append(lon, lat))
    track = Series.rounded if rounding_deg else Series.sampled
    yaw, pitch, roll = map(cues.read, (dialects.YAW_DEG, dialects.PITCH_DEG, dialects.ROLL_DEG))
    if not np.nan_to_num([yaw, pitch, roll]).any():  # as in photos, angles that are not recorded are written as zero
        yaw = pitch = roll = yaw * np.nan
    focal_35_mm = cues.read(dialects.FOCAL_35_MM) * np.nan_to_num(cues.read(dialects.ZOOM), nan=1.0)
    return Telemetry(
        lon=track(times_s, lon, 360),
        lat=track(times_s, lat),
        rounding_deg=rounding_deg,
        altitude_m=Series.sampled(times_s, cues.read(dialects.ALTITUDE_M)),
        height_m=Series.sampled(times_s, cues.read(dialects.HEIGHT_M)),
        yaw_deg=Series.sampled(times_s, yaw, 360),
        pitch_deg=Series.sampled(times_s, pitch),
        roll_deg=Series.sampled(times_s, roll, 360),
        speed_m_s=Series.sampled(times_s, cues.read(dialects.SPEED_M_S)),
        exposure_s=Series.stepped(times_s, 1 / cues.read(dialects.SHUTTER_HZ)),
        focal_35_mm=Series.stepped(times_s, focal_35_mm),
        started=_started(cues, times_s),
        end_s=float(times_s[-1]),
    )


def _split(text: str) -> tuple[_Cues, Floats]:
    """The cues, and when each begins. Without timecodes, that is by the clock, from the first."""
    if marks := list(islice(dialects.TIMECODE.finditer(text), MAX_CUES + 1)):
        times_s = np.array([int(m[1]) * 3600 + int(m[2]) * 60 + float(f"{m[3]}.{m[4]}") for m in marks])
    else:
        marks = list(islice(dialects.CLOCK.finditer(text), MAX_CUES + 1))
        times_s = np.array([_clock_s(mark) for mark in marks])
        times_s -= next(iter(times_s[np.isfinite(times_s)]), 0.0)
    if len(marks) > MAX_CUES:
        raise InputError(TOO_LONG)
    starts = [*(mark.start() for mark in marks), len(text)]
    times_s, rows = np.unique(times_s, return_index=True)
    timed = np.isfinite(times_s)
    return _Cues(text, [(starts[row], starts[row + 1]) for row in rows[timed]]), times_s[timed]


def _clock_s(match: re.Match[str] | None) -> float:
    if match and FIRST_YEAR <= int(match[1]) <= LAST_YEAR:
        year, month, day, hour, minute, second, milliseconds = map(int, match.groups("0"))
        with suppress(ValueError):
            return (datetime(year, month, day, hour, minute, second, 1000 * milliseconds) - EPOCH).total_seconds()
    return np.nan


def _started(cues: _Cues, times_s: Floats) -> datetime | None:
    """One start for the whole video, so that frames keep their order even where the clock is set in flight."""
    starts_s = np.array([_clock_s(dialects.CLOCK.search(cues.text, *span)) for span in cues.spans]) - times_s
    known_s = starts_s[np.isfinite(starts_s)]
    return EPOCH + timedelta(seconds=round(float(known_s[0]), 3)) if len(known_s) else None


def _positions(cues: _Cues) -> tuple[Floats, Floats]:
    """Longitudes and latitudes; NaN without a fix."""
    for spellings in dialects.POSITIONS:
        lon, lat = map(cues.numbers, spellings)
        if np.isfinite(lon + lat).any():
            break
    fixed = np.maximum(np.abs(lon), np.abs(lat)) > NO_FIX_DEG
    # The range overrules the dialect, for the whole file: one damaged cue must not send the rest across the world.
    if (fixed & (np.abs(lat) > 90) & (np.abs(lat) <= 180) & (np.abs(lon) <= 90)).sum() > fixed.sum() / 2:
        lon, lat = lat, lon
    fixed &= (np.abs(lon) <= 180) & (np.abs(lat) <= 90)
    return np.where(fixed, lon, np.nan), np.where(fixed, lat, np.nan)


def _rounding_deg(degrees: Floats) -> float:
    """By the values and not their digits, since a converter may pad them with zeros."""
    known = degrees[np.isfinite(degrees)]
    fits = (step for step in ROUNDINGS_DEG if np.allclose(known / step, np.round(known / step), rtol=0, atol=1e-4))
    return next(fits, 0.0) if len(known) else 0.0

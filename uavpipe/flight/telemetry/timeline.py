"""Readings over time, and what lies between them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from uavpipe.flight.camera import Attitude, Floats
from uavpipe.flight.telemetry.reading import Reading

REACH_S = 2.0  # how far from a cue its values hold: the slowest come once a second, and may start a second late
SLOWEST_UPDATE_S = 1.0  # a value that stays longer than this has been measured again


@dataclass(frozen=True, eq=False)
class Series:
    """One quantity: straight lines between knots, believed only near the cues that gave it."""

    cues_s: Floats = field(default_factory=lambda: np.empty(0))
    knots_s: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def sampled(cls, times_s: Floats, values: Floats, period: float | None = None) -> Series:
        """From a sensor that may be read less often than cues are written, so that only a change is news.

        Here and below `times_s` rise, a cue without the quantity is NaN, and an angle has a `period`.
        """
        times_s, values = _known(times_s, values, period)
        if not len(changes := np.flatnonzero(np.diff(values)) + 1):
            return cls(times_s, times_s[:1], values[:1])
        fresh = np.append(0, changes)
        update_s = min(float(np.median(np.diff(times_s[fresh]))), SLOWEST_UPDATE_S)
        # After standing still, the move begins one update before it shows.
        still_s = np.minimum(times_s[changes] - update_s, times_s[changes - 1])
        stood = still_s > times_s[fresh[:-1]] + update_s / 2
        knots_s = np.append(times_s[fresh], still_s[stood])
        order = np.argsort(knots_s, kind="stable")
        return cls(times_s, knots_s[order], np.append(values[fresh], values[fresh[:-1]][stood])[order])

    @classmethod
    def rounded(cls, times_s: Floats, values: Floats, period: float | None = None) -> Series:
        """From values with too few digits. When the last digit changes, the truth is halfway between the two."""
        times_s, values = _known(times_s, values, period)
        if not len(before := np.flatnonzero(np.diff(values))):
            return cls(times_s, times_s[:1], values[:1])
        edges_s, edges = ((each[before] + each[before + 1]) / 2 for each in (times_s, values))
        # Where it leaves a value by the way that it came, it went in and turned; how far in is not known.
        turns = np.flatnonzero(np.diff(np.sign(np.diff(values)[before])))
        knots_s = np.concatenate([times_s[[0, -1]], edges_s, (edges_s[turns] + edges_s[turns + 1]) / 2])
        order = np.argsort(knots_s, kind="stable")
        return cls(times_s, knots_s[order], np.concatenate([values[[0, -1]], edges, values[before[turns] + 1]])[order])

    @classmethod
    def stepped(cls, times_s: Floats, values: Floats) -> Series:
        """From a setting, which holds until the next cue."""
        times_s, values = _known(times_s, values, None)
        return cls(times_s, np.repeat(times_s, 2)[1:], np.repeat(values, 2)[:-1])

    def at(self, time_s: float) -> float | None:
        after = int(np.searchsorted(self.cues_s, time_s))
        if not (np.abs(self.cues_s[max(after - 1, 0) : after + 1] - time_s) <= REACH_S).any():
            return None
        after = int(np.searchsorted(self.knots_s, time_s, "right"))
        near = slice(max(after - 1, 0), after + 1)
        return float(np.interp(time_s, self.knots_s[near], self.values[near]))


def _known(times_s: Floats, values: Floats, period: float | None) -> tuple[Floats, Floats]:
    known = np.isfinite(values)
    return times_s[known], np.unwrap(values[known], period=period) if period else values[known]


@dataclass(frozen=True, eq=False)
class Telemetry:
    """Times are seconds from the start of the video. `Telemetry()` knows nothing."""

    lon: Series = field(default_factory=Series)
    lat: Series = field(default_factory=Series)
    rounding_deg: float = 0.0
    altitude_m: Series = field(default_factory=Series)
    height_m: Series = field(default_factory=Series)
    yaw_deg: Series = field(default_factory=Series)
    pitch_deg: Series = field(default_factory=Series)
    roll_deg: Series = field(default_factory=Series)
    speed_m_s: Series = field(default_factory=Series)
    exposure_s: Series = field(default_factory=Series)
    focal_35_mm: Series = field(default_factory=Series)
    started: datetime | None = None  # by the aircraft's clock, at time 0
    end_s: float = 0.0  # when the last cue begins

    @property
    def has_position(self) -> bool:
        return len(self.lon.cues_s) > 0

    def at(self, time_s: float) -> Reading:
        lon, lat = self.lon.at(time_s), self.lat.at(time_s)
        lon_lat = None if lon is None or lat is None else (math.remainder(lon, 360), lat)
        yaw, pitch, roll = self.yaw_deg.at(time_s), self.pitch_deg.at(time_s), self.roll_deg.at(time_s) or 0.0
        aimed = yaw is not None and pitch is not None
        return Reading(
            lon_lat=lon_lat,
            rounding_deg=self.rounding_deg if lon_lat else 0.0,
            altitude_m=self.altitude_m.at(time_s),
            height_m=self.height_m.at(time_s),
            attitude=Attitude(*(math.remainder(angle or 0.0, 360) for angle in (yaw, pitch, roll))) if aimed else None,
            taken=self.started and self.started + timedelta(seconds=time_s),
            exposure_s=self.exposure_s.at(time_s),
            speed_m_s=self.speed_m_s.at(time_s),
            focal_35_mm=self.focal_35_mm.at(time_s),
        )

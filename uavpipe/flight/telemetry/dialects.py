"""How aircraft spell their subtitles, as data. In each list the first spelling that a file uses wins.

Patterns are matched against lower-case text. Every repeat is bounded, so a search takes linear time on any input.
"""

import re
from dataclasses import dataclass

from uavpipe.flight.pose_tags import ALTITUDES_M, ANGLES_DEG, HEIGHTS_M, SPEEDS_M_S

_ANY = r"[-+]?\d{1,9}(?:\.\d{1,20})?"
_NUMBER = rf"({_ANY})(?![\d.])"
_WHOLE = r"(\d{3,7})(?![\d.])"
_GAP = r"[ \t]{0,4}"
_IS, _COMMA = f"{_GAP}:{_GAP}", f"[°m]?{_GAP},{_GAP}"


@dataclass(frozen=True)
class Spelling:
    pattern: str  # whose one group is the number
    unit: float = 1.0


@dataclass(frozen=True)
class Quantity:
    within: tuple[float, float]  # anything else is no reading
    spellings: tuple[Spelling, ...]


def _labelled(label: str, number: str = _NUMBER, unit: float = 1.0) -> Spelling:
    """As in `[rel_alt: 6.000]` and `Hb:1.9`."""
    return Spelling(rf"\b{label}{_IS}{number}", unit)


def _listed(label: str) -> Spelling:
    """As in `, H 45.60m,`."""
    return Spelling(rf",{_GAP}{label} {_GAP}{_NUMBER}")


def _bracketed(label: str, place: int, last: str = "") -> Spelling:
    """One of the three numbers in `G.PRY (-24.4°, 0.0°, 110.4°)`. The third must be followed by `last`."""
    numbers = _COMMA.join(_NUMBER if own == place else _ANY for own in range(3))
    return Spelling(rf"\b{label}{_GAP}\({_GAP}{numbers}{last}")


_FIX, _GIMBAL = "(?:gps|rtk)", r"g\.pry"
# Longitude and latitude. A fix that ends in metres has latitude first; one that ends in satellites has it second.
POSITIONS = (
    (_labelled("longt?itude"), _labelled("latitude")),
    (_bracketed(_FIX, 1, f"{_GAP}m"), _bracketed(_FIX, 0, f"{_GAP}m")),
    (_bracketed(_FIX, 0), _bracketed(_FIX, 1)),
)
# A bare `altitude` is above the sea on a Mavic 2, and seems to be above take-off on an Air 2: it is never a height.
ALTITUDE_M = Quantity(ALTITUDES_M, (_labelled("abs_alt"), _labelled("altitude")))
HEIGHT_M = Quantity(HEIGHTS_M, (_labelled("rel_alt"), _labelled("barometer"), _labelled("hb"), _listed("h")))
SPEED_M_S = Quantity(SPEEDS_M_S, (_listed(r"h\.s"),))
YAW_DEG = Quantity(ANGLES_DEG, (_labelled("gb_yaw"), _bracketed(_GIMBAL, 2)))
PITCH_DEG = Quantity((-180, 180), (_labelled("gb_pitch"), _bracketed(_GIMBAL, 0)))
ROLL_DEG = Quantity(ANGLES_DEG, (_labelled("gb_roll"), _bracketed(_GIMBAL, 1)))
# One over the exposure, which is written `1/60.0` or `60`.
SHUTTER_HZ = Quantity((0.1, 1e5), (_labelled("(?:shutter|tv)", f"(?:1/)?{_NUMBER}(?!/)"), _listed("ss")))
# Older aircraft write whole numbers: 240 for 24 mm, and 10000 for no zoom.
FOCAL_35_MM = Quantity((8, 5000), (_labelled("focal_len", _WHOLE, 0.1), _labelled("focal_len")))
ZOOM = Quantity((1, 200), (_labelled("dzoom_ratio", _WHOLE, 1e-4), _labelled("dzoom_ratio"), _listed("dzoom")))

TIMECODE = re.compile(rf"(?<!\d)(\d{{1,3}}):(\d\d):(\d\d)[,.](\d{{1,3}}){_GAP}-->")
# The fraction is `.373`, or `,774,808` with the microseconds apart.
CLOCK = re.compile(r"(?<!\d)(\d{4})[-./](\d\d?)[-./](\d\d?)[ t](\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?")

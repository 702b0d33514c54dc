"""Which photo each mark belongs to. A number only proposes a pair: time and position must bear it out."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from uavpipe.flight.camera import Floats
from uavpipe.flight.earth import to_ecef
from uavpipe.flight.marks import Mark
from uavpipe.flight.photo import Photo

Pairs = list[tuple[Photo, Mark]]

NUMBER = re.compile(r"(?<!\d)(\d{4})(?:_[A-Za-z_]+)?$")  # DJI_0001, 100_0005_0018, DJI_20240512103015_0001_V
SAME_FIX_M = 0.02  # the tags repeat the mark, but for rounding
LEVER_M = 0.3  # from antenna to camera: tags and mark may be this far apart and still be one fix
PLAIN_GPS_M = 15.0  # the most that the tags of a whole flight are off
WANDER = 6.0  # times the median disagreement of positions, beyond which one of them is false
MAX_WANDER_M = 5.0
MAX_SPEED_M_S = 40.0
CLOCK_S = 1.5  # tags give whole seconds, and are written a little after the exposure
MAX_ZONE_S = 15 * 3600  # a camera's clock is local time
LEAP_S, ZONE_STEP_S, SET_CLOCK_S = 18, 900, 30.0  # GPS time is ahead of UTC; a drone sets its clock from the controller
MAX_NAMESAKES = 20  # photos or marks of one number in one folder


def pair_marks(photos: Sequence[Photo], marks: Sequence[Mark]) -> Pairs:
    """By number; or, for renamed photos, by position or by order. Empty if none of these bears checking."""
    marks = _reachable(marks)
    near = _by_position(photos, marks)
    near = near if near and _apart_m(near) <= SAME_FIX_M else _borne_out(near) if len(near) > 2 else []
    nearest = {photo.name: mark for photo, mark in near}
    for proposal in (_by_number(photos, marks), _by_order(photos, marks)):
        pairs = _borne_out(proposal)
        contradicted = sum(nearest.get(photo.name, mark) != mark for photo, mark in pairs)
        if len(pairs) > len(near) and 2 * contradicted < len(pairs) and not _slipped(pairs, marks):
            return pairs
    return near


def _reachable(marks: Sequence[Mark]) -> list[Mark]:
    """Without those that the drone could not have flown to from either neighbour, as when a digit is damaged."""
    timed = [mark for mark in marks if mark.gps_time]
    if len(timed) < 3:
        return list(marks)
    steps_m = np.linalg.norm(np.diff(to_ecef([mark.place for mark in timed]), axis=0), axis=1)
    steps_s = np.abs(np.diff(np.array([mark.gps_time for mark in timed], "datetime64[ms]")).astype(float)) / 1000
    leaps = np.pad(steps_m > MAX_SPEED_M_S * steps_s + MAX_WANDER_M, 1, constant_values=True)
    stranded = {mark for mark, both in zip(timed, leaps[:-1] & leaps[1:], strict=True) if both}
    return [mark for mark in marks if mark not in stranded]


def _by_position(photos: Sequence[Photo], marks: Sequence[Mark]) -> Pairs:
    """A photo and a mark that are one fix, with no other as near."""
    from scipy.spatial import KDTree  # slow to import, and few flights have marks

    placed = [photo for photo in photos if photo.lon_lat]
    if not placed or not marks:
        return []
    tree = KDTree(to_ecef([mark.place[:2] for mark in marks]))
    apart_m, nearest = tree.query(to_ecef([photo.lon_lat or () for photo in placed]), k=2)
    sure = (apart_m[:, 0] <= LEVER_M) & (apart_m[:, 1] > 2 * apart_m[:, 0] + SAME_FIX_M)
    return _one_to_one([(placed[at], marks[nearest[at, 0]]) for at in np.flatnonzero(sure)])


def _by_number(photos: Sequence[Photo], marks: Sequence[Mark]) -> Pairs:
    numbered = defaultdict(list)
    for mark in marks:
        numbered[mark.number].append(mark)
    numbers = [(photo, int(found[1])) for photo in photos if (found := NUMBER.search(photo.path.stem))]
    return [(photo, mark) for photo, number in numbers for mark in numbered[number][:MAX_NAMESAKES]]


def _by_order(photos: Sequence[Photo], marks: Sequence[Mark]) -> Pairs:
    in_order = sorted(photos, key=lambda photo: (str(photo.taken), photo.name))
    return list(zip(in_order, marks, strict=True)) if len(photos) == len(marks) else []


def _one_to_one(pairs: Pairs) -> Pairs:
    photos, marks = Counter(photo.name for photo, _ in pairs), Counter(mark for _, mark in pairs)
    return [(photo, mark) for photo, mark in pairs if photos[photo.name] == marks[mark] == 1]


def _borne_out(pairs: Pairs) -> Pairs:
    """Those whose time and position, as far as they have them, differ as the others' do. Empty unless most do."""
    if not pairs:
        return []
    ahead_s = np.array([_ahead_s(*pair) for pair in pairs])
    clock_s = _clock_s(ahead_s)
    in_time = np.abs(ahead_s - clock_s) <= CLOCK_S
    set_clock = _off_zone_s(clock_s) <= SET_CLOCK_S
    timely = [
        (photo, mark)
        for (photo, mark), agrees, unknown in zip(pairs, in_time, np.isnan(ahead_s), strict=True)
        if (agrees or unknown if photo.lon_lat else agrees and set_clock)
    ]
    kept = [pair for pair in timely if not pair[0].lon_lat]
    if placed := [pair for pair in timely if pair[0].lon_lat]:
        misses_m = _misses_m(placed)
        wander_m = np.linalg.norm(misses_m - np.median(misses_m, axis=0), axis=1)
        limit_m = np.clip(WANDER * np.median(wander_m), LEVER_M, MAX_WANDER_M)
        if _apart_m(placed) > PLAIN_GPS_M:
            return []
        kept += [pair for pair, agrees in zip(placed, wander_m <= limit_m, strict=True) if agrees]
    kept = _one_to_one(kept)
    return kept if 2 * len(kept) > len({mark.number for _, mark in pairs}) else []


def _ahead_s(photo: Photo, mark: Mark) -> float:
    return (photo.taken - mark.gps_time).total_seconds() if photo.taken and mark.gps_time else np.nan


def _off_zone_s(ahead_s: Floats | float) -> Floats:
    """How far a camera's clock is from that of any time zone."""
    return np.asarray(np.abs((ahead_s + LEAP_S + ZONE_STEP_S / 2) % ZONE_STEP_S - ZONE_STEP_S / 2))


def _clock_s(ahead_s: Floats) -> float:
    """How far the camera's clock is ahead of GPS time, by most pairs. NaN if they are days apart, as flights are.

    A mission that was flown twice gives two such crowds, and a clock that was set is believed before one that was not.
    """
    known = np.sort(ahead_s[np.abs(ahead_s) <= MAX_ZONE_S])
    if not len(known):
        return np.nan
    crowds = np.searchsorted(known, known + CLOCK_S) - np.searchsorted(known, known - CLOCK_S)
    crowded = known[crowds > crowds.max() / 2]
    best = crowded[_off_zone_s(crowded).argmin()]
    return float(np.median(known[np.abs(known - best) <= 2 * CLOCK_S]))


def _misses_m(pairs: Pairs) -> Floats:
    """N by 3, from each photo to its mark. Altitudes count, less their median: a barometer has a zero of its own."""
    rises_m = np.array([np.nan if p.altitude_m is None else mark.place[2] - p.altitude_m for p, mark in pairs])
    if not np.isnan(rises_m).all():
        rises_m -= np.nanmedian(rises_m)
    marked = [(*mark.place[:2], rise_m) for (_, mark), rise_m in zip(pairs, np.nan_to_num(rises_m), strict=True)]
    return to_ecef(marked) - to_ecef([photo.lon_lat or () for photo, _ in pairs])


def _apart_m(pairs: Pairs) -> float:
    return float(np.median(np.linalg.norm(_misses_m(pairs), axis=1)))


def _slipped(pairs: Pairs, marks: Sequence[Mark]) -> bool:
    """Whether the photos follow the marks just before or after theirs much better, as when they were numbered anew."""
    index = {mark: at for at, mark in enumerate(marks)}
    for lag in (-2, -1, 1, 2):
        placed = [(photo, mark) for photo, mark in pairs if photo.lon_lat and 0 <= index[mark] + lag < len(marks)]
        if len(placed) > 2:
            own, other = (_misses_m([(p, marks[index[m] + by]) for p, m in placed]).std(axis=0) for by in (0, lag))
            if np.linalg.norm(own) > 2 * np.linalg.norm(other) + SAME_FIX_M:
                return True
    return False

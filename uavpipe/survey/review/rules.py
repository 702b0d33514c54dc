"""The flaws of a flight, from the evidence."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from uavpipe.detect.scale import ENLARGE_BELOW
from uavpipe.detect.visibility import expected_px
from uavpipe.flight.photo import Photo
from uavpipe.settings import SMALLEST_FRUIT_PX
from uavpipe.survey.flaws import Flaw
from uavpipe.survey.review.evidence import OVERLAPPING_VIEWS, Evidence, Way
from uavpipe.survey.review.route import Gap, focal_px
from uavpipe.survey.review.words import flaw, listed, spans

NOTABLE_SHARE = 0.25  # of the photos that were measured: one odd photo of bare ground says nothing of the flight
# Where the default model's count on real photos is off by about a tenth: see benchmarks/flaws.py.
MAX_SOFTNESS = 1.55
MAX_SMEAR = 0.2  # of a fruit's diameter
LEAST_BRIGHTEST = 70.0
MAX_BURNT = 0.4
GOOD_SMEAR = 0.1
SHUTTERS = (250, 320, 400, 500, 640, 800, 1000, 1250, 1600, 2000, 2500, 3200, 4000, 5000, 6400, 8000)
FILMED_KINDS = {"no_attitude": "frames_unplaced", "no_gps": "no_telemetry"}  # such a video still has a total
ZOOM_RATIO = 1.15  # between focal lengths; focusing changes one by less

GOOD_ALONG, GOOD_ASIDE = 0.3, 0.4  # in pictures: overlaps of 70% and 60%
LEAST_VIEWS = 2.5  # with fewer, most fruit is in two photos or one, and counts are a quarter low
GAP_PICTURES = 0.7  # photos with less than 30% in common are seldom tied together
GAP_TIMES = 1.6  # the usual distance: one photo or pass left out doubles it
MAX_TURN_DEG = 45.0  # between close-ups; 16 a tree turn by about 30 degrees and match, and 4 do not


def find_flaws(evidence: Evidence, more: Iterable[Flaw] = ()) -> list[Flaw]:
    """With `more`, and the fatal ones first."""
    poor = [*_fruit_size(evidence), *_pictures(evidence)]
    blind = not evidence.fruit_px and len(evidence.too_high) < len(evidence.photos)
    if blind and not any(found.fatal for found in poor):
        poor.append(flaw("no_fruit"))
    flaws = [*_files(evidence), *_tags(evidence), *poor, *_smear(evidence), *_cameras(evidence), *_overlap(evidence)]
    return sorted([*flaws, *_gaps(evidence), *more], key=lambda found: not found.fatal)


def unseen_trees(evidence: Evidence, ids: Sequence[str], blocks: Sequence[object], seen: Sequence[bool]) -> list[Flaw]:
    """Close-ups are of chosen trees, and a block that no photo touches was not meant to be flown."""
    flown = {block for block, is_seen in zip(blocks, seen, strict=True) if is_seen}
    meant = [row for row, block in enumerate(blocks) if block in flown or not flown]
    missed = [ids[row] for row in meant if not seen[row]]
    if not missed or evidence.way == Way.PHOTOS or (evidence.way in (Way.CLOSE_UPS, Way.FOLDERS) and flown):
        return []
    return [flaw("trees_unseen", fatal=not flown, trees=len(missed), of=len(meant), ids=listed(missed))]


def _names(photos: Iterable[Photo]) -> list[str]:
    return [photo.name for photo in photos]


def _files(evidence: Evidence) -> Iterator[Flaw]:
    by_kind = defaultdict(list)
    for photo in evidence.skipped:
        causes = {"damaged": "from the card again", "raw": "raw and HEIF", "not_colour": "no colour twin"}
        by_kind[next((kind for kind, words in causes.items() if words in photo.reason), "skipped")].append(photo)
    for kind, photos in by_kind.items():
        yield flaw(kind, [photo.name for photo in photos], first=photos[0].name, reason=photos[0].reason)


def _tags(evidence: Evidence) -> Iterator[Flaw]:
    by_kind = defaultdict(list)
    for photo in evidence.photos:
        if photo.name in evidence.unmapped and not evidence.tree_folders:
            located = photo.name in evidence.placement.positions_m
            kind = "no_attitude" if located else "far_off" if photo.lon_lat else "no_gps"
            by_kind[FILMED_KINDS.get(kind, kind) if photo.filmed else kind].append(photo.name)
    for kind, names in by_kind.items():
        # The keyframes of a turn on the spot have no range, and lose no fruit.
        if kind != "frames_unplaced" or len(names) > NOTABLE_SHARE * len(evidence.photos):
            yield flaw(kind, names, fatal=evidence.way == Way.PHOTOS and kind not in FILMED_KINDS.values())


def good_range_m(focal: float, fruit_mm: float, wanted_px: float) -> float:
    return math.floor(10 * focal * fruit_mm / 1000 / wanted_px) / 10


def _good_range_m(evidence: Evidence, focal: float) -> float:
    return good_range_m(focal, evidence.fruit_mm, evidence.wanted_px)


def _fruit_size(evidence: Evidence) -> Iterator[Flaw]:
    sizes: dict[str, Any] = {"mm": evidence.fruit_mm, "wanted": evidence.wanted_px}
    if high := [photo for photo in evidence.photos if photo.name in evidence.too_high]:
        yield flaw(
            "too_high",
            _names(high),
            fatal=len(high) == len(evidence.photos),
            height=np.median([photo.height_m or 0 for photo in high]),
            px=np.median([expected_px(photo, evidence.fruit_mm) for photo in high]),
            least=SMALLEST_FRUIT_PX,
            range=_good_range_m(evidence, float(np.median([focal_px(photo) for photo in high]))),
            **sizes,
        )
        if len(high) == len(evidence.photos):
            return
    least_px, sizes["range"] = ENLARGE_BELOW * evidence.wanted_px, _good_range_m(evidence, evidence.focal_px)
    small = {name: px for name, px in evidence.fruit_px.items() if px < least_px}
    if small and len(small) >= max(NOTABLE_SHARE * len(evidence.fruit_px), min(2, len(evidence.fruit_px))):
        yield flaw("fruit_small", list(small), px=np.median(list(small.values())), **sizes)
    elif not evidence.fruit_px and evidence.usual_px and evidence.usual_px < least_px:
        yield flaw("fruit_unseen", fatal=True, px=evidence.usual_px, now=evidence.range_m, **sizes)


def _pictures(evidence: Evidence) -> Iterator[Flaw]:
    by_kind = defaultdict(list)
    for name, exposure in evidence.exposures.items():
        scale = evidence.wanted_px / (evidence.fruit_px.get(name) or evidence.usual_px or evidence.wanted_px)
        if exposure.brightest < LEAST_BRIGHTEST:
            by_kind["dark"].append(name)
        elif exposure.burnt > MAX_BURNT:
            by_kind["bright"].append(name)
        elif exposure.softness_at(scale) > MAX_SOFTNESS:
            by_kind["blur"].append(name)
    looked = len(evidence.exposures)
    for kind, names in by_kind.items():
        if len(names) >= NOTABLE_SHARE * looked or looked == len(evidence.counted):
            yield flaw(kind, names, fatal=not evidence.fruit_px and 2 * len(names) > looked, of=looked)


def _smear(evidence: Evidence) -> Iterator[Flaw]:
    """Range magnifies a fruit and its smear alike, so only the fruit's own size bears on it."""
    if evidence.way == Way.CROWNS:
        return
    speeds = evidence.route.speeds_m_s()
    shots = {p.name: (p.speed_m_s or speeds.get(p.name, 0.0), p.exposure_s or 0.0) for p in evidence.counted}
    fruit_m = evidence.fruit_mm / 1000
    if smeared := {name: shot for name, shot in shots.items() if shot[0] * shot[1] > MAX_SMEAR * fruit_m}:
        speed, exposure_s = np.median(list(smeared.values()), axis=0)
        yield flaw(
            "motion",
            list(smeared),
            speed=speed,
            shutter=1 / exposure_s,
            smear=1000 * speed * exposure_s,
            mm=evidence.fruit_mm,
            faster=float(next((n for n in SHUTTERS if speed / n <= GOOD_SMEAR * fruit_m), SHUTTERS[-1])),
            slower=max(math.floor(10 * GOOD_SMEAR * fruit_m / exposure_s) / 10, 0.1),
        )


def _cameras(evidence: Evidence) -> Iterator[Flaw]:
    groups: list[list[Photo]] = []
    for photo in sorted(evidence.counted, key=lambda photo: (photo.camera_model, focal_px(photo))):
        first = groups[-1][0] if groups else None
        if not first or first.camera_model != photo.camera_model or focal_px(photo) > ZOOM_RATIO * focal_px(first):
            groups.append([])
        groups[-1].append(photo)
    if len(groups) > 1:
        groups.sort(key=len, reverse=True)
        kinds = [f"{own[0].camera_model} {focal_px(own[0]):,.0f} px".strip() for own in groups]
        yield flaw("mixed", sorted(photo.name for own in groups[1:] for photo in own), cameras=listed(kinds))


def _overlap(evidence: Evidence) -> Iterator[Flaw]:
    route, spacing = evidence.route, evidence.spacing
    if evidence.way == Way.CLOSE_UPS and (turn_deg := np.degrees(np.median(route.turns_rad))) > MAX_TURN_DEG:
        yield flaw("turns", turn=turn_deg)
    # Without fruit, the range is too rough to tell thin overlap from one photo a tree.
    if evidence.way not in (Way.PASSES, Way.STATIONS) or evidence.views < OVERLAPPING_VIEWS or not evidence.fruit_px:
        return
    if evidence.views < LEAST_VIEWS or evidence.along > GAP_PICTURES:
        step_m = route.step_m * GOOD_ALONG / evidence.along
        yield flaw("overlap_along", overlap=max(1 - evidence.along, 0), now=route.step_m, step=step_m)
    elif not evidence.matched:
        yield flaw("unmatched")
    if spacing and GAP_PICTURES < evidence.aside < np.inf:
        step_m = spacing.metres * GOOD_ASIDE / evidence.aside
        yield flaw("overlap_aside", overlap=max(1 - evidence.aside, 0), now=spacing.metres, step=step_m)


def _gaps(evidence: Evidence) -> Iterator[Flaw]:
    route, usual = evidence.route, evidence.spacing
    if evidence.way in (Way.CLOSE_UPS, Way.FOLDERS, Way.PHOTOS) or not evidence.range_m:
        return
    # With one photo a tree, a long step may only pass over a missing tree.
    mapping = evidence.way != Way.STATIONS
    wide = [gap for gap in evidence.spacings if mapping and usual and gap.metres > GAP_TIMES * usual.metres]
    strips = {(min(g.first, g.second), max(g.first, g.second)): g for g in wide if g.pictures > GAP_PICTURES}
    across = [Gap(route.passes[a, 1], route.passes[b, 0], g.metres, g.pictures) for (a, b), g in sorted(strips.items())]
    turns = {row for a, b in strips if b == a + 1 for row in range(route.passes[a, 1], route.passes[b, 0])}
    steps = route.long_steps(evidence.range_m, GAP_TIMES, any_in_pass=mapping)
    along = [g for g in steps if g.pictures > GAP_PICTURES and g.first not in turns]
    for kind, gaps in (("gap", along), ("missing_pass", across)):
        if ends := [(route.photos[gap.first].name, route.photos[gap.second].name) for gap in gaps]:
            names = list(dict.fromkeys(name for pair in ends for name in pair))
            yield flaw(kind, names, gaps=len(gaps), metres=max(gap.metres for gap in gaps), between=spans(ends))

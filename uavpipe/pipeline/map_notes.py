"""What the closing summary says about the map, one line each."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from uavpipe.count.columns import WHOLE_COVERAGE
from uavpipe.count.photo_table import Posed
from uavpipe.count.sources import Matched
from uavpipe.count.tally import BEST_VIEW, TRIANGULATED, Verdict
from uavpipe.pipeline.adrift import Adrift
from uavpipe.survey.frame import Placement
from uavpipe.survey.group import Group
from uavpipe.survey.orchard import Orchard
from uavpipe.survey.ranges import Scale
from uavpipe.wording import counted

OVERLAP_SIGHTINGS = 2  # boxes for each fruit counted: one photo a tree gives under 1.3, and overlapping passes 3 to 20
NOTABLE_OFFSET_M = 0.3  # less is within what the middle of a crown is known to
ANCHORS_SHOWN = 3
SIGMAS = 2  # standard deviations in a stated error
MOSTLY_SOLVED = 0.7  # of a video's keyframes: those of a turn on the spot may be left out at no cost


def on_poses(
    placement: Placement,
    posed: Mapping[str, Posed],
    turned: Collection[str],
    unreadable: Mapping[str, str],
    any_matched: bool,
    adrift: Collection[str],
) -> list[str]:
    """The keyframes that are `adrift` are left to `on_videos`."""
    lead = "Left off the map" if posed else "There is no map, only counts per photo"
    reasons = Counter(why for name, why in placement.reasons.items() if name not in posed and name not in adrift)
    notes = [f"{lead}: {counted(count, 'photo')} with {reason}." for reason, count in reasons.items()]
    if any_matched and (loose := sum(pose.source == "tags" for pose in posed.values())):
        notes.append(f"Placed by the tags alone: {counted(loose, 'photo')} with too little overlap.")
    if turned:
        notes.append(f"Turned {counted(len(turned), 'photo')} round: the pixels show that the yaw tag is reversed.")
    if unreadable:
        name, reason = min(unreadable.items())
        photos = counted(len(unreadable), "photo")
        notes.append(f"Crowns were not looked for in {photos} that could not be decoded. {name}: {reason}.")
    return notes


def on_videos(videos: Sequence[Adrift], any_mapped: bool) -> list[str]:
    notes = []
    for video in videos:
        if not video.matched and not video.still:
            notes.append(
                f"No count from {video.name}: it has no good positions, and its frames could not be matched in 3D. "
                "The camera must travel, and not only turn. `uavpipe track` counts any video."
            )
        elif video.matched and video.placed and (siting := video.siting):
            notes.append(
                f"The positions of {video.name} are rounded to 11 m, so its trees may be "
                f"{SIGMAS * np.hypot(siting.place_error_m, siting.swing_m):.0f} m from where they are drawn, unless a "
                f"tree map has placed them. Its heading may be {SIGMAS * np.degrees(siting.turn_error_rad):.0f} "
                f"degrees off, and its sizes {SIGMAS * siting.scale_error:.0%}."
            )
        else:
            lead = f"{video.name} is not on the map" if any_mapped else f"There is no map of {video.name}"
            notes.append(f"{lead}, so its fruit is counted but given to no tree: it has {video.reason}.")
        solved = sum(len(source.views) for source in video.matched)
        if 0 < solved < MOSTLY_SOLVED * len(video.photos):
            notes.append(
                f"Only {solved} of the {len(video.photos)} keyframes of {video.name} could be matched, so its count "
                "may be low."
            )
    if len(videos) + any_mapped > 1 and any(video.still or (video.matched and not video.placed) for video in videos):
        notes.append("Fruit is counted again in each video without a place that shows it.")
    return notes


def on_counts(trees: pd.DataFrame, detections: pd.DataFrame, scale: Scale | None) -> list[str]:
    """`scale` is that of the loose views, if any were used."""
    crop = trees[trees.exclude != 1]
    has_count, methods, verdicts = crop.fruit_count.notna(), Counter(crop.method.dropna()), Counter(detections.verdict)
    notes = []
    if methods[BEST_VIEW] and methods[TRIANGULATED]:
        notes.append(
            f"On {counted(methods[BEST_VIEW], 'tree')} fruit could not be matched between photos, so the count is "
            "lower than on the others; see the method column."
        )
    elif methods[BEST_VIEW] and verdicts[Verdict.OTHER_PHOTOS] > (OVERLAP_SIGHTINGS - 1) * verdicts[Verdict.COUNTED]:
        notes.append(
            "The counts may be up to a third too low: the photos overlap but could not be matched, so each part of a "
            "crown is counted from one photo only. To match, they must overlap by 70% and turn by 20 degrees at most."
        )
    if trees.empty:
        notes.append("No crowns were found in the photos; if there are trees, give their map with --trees.")
    if unseen := int((~has_count & (crop.photos == 0)).sum()):
        notes.append(f"No count for {counted(unseen, 'tree')} that no photo is known to show.")
    if glimpsed := int((~has_count & ((crop.coverage > 0) | (has_count.any() & (crop.photos > 0)))).sum()):
        notes.append(f"No count for {counted(glimpsed, 'tree')} of which the photos show too little.")
    if partial := int((has_count & (crop.coverage < WHOLE_COVERAGE)).sum()):
        notes.append(f"The photos show only a part of {counted(partial, 'counted tree')}; see the coverage column.")
    left_out = {Verdict.NO_TREE: "on no tree of the crop", Verdict.FALLEN: "of fruit on the ground"}
    if parts := [f"{counted(verdicts[key], 'detection')} {text}" for key, text in left_out.items() if verdicts[key]]:
        notes.append(f"Not counted: {', and '.join(parts)}.")
    if scale in (Scale.TAKE_OFF, Scale.TYPICAL_FRUIT, Scale.NOTHING):
        remedy = "; --fruit-mm gives a better scale" if len(detections) else ""
        notes.append(f"The sizes of crowns and footprints rest on {scale.value}{remedy}.")
    return notes


def on_heights(name: str, matched: Sequence[Matched], gave_crowns: bool) -> list[str]:
    """`gave_crowns` says whether the loose photos were laid on the raster's trees."""
    if unlike := sum(len(source.views) for source in matched if not source.surface.supplied):
        return [f"{name} was not used for {counted(unlike, 'photo')}: it is unlike the heights that they show."]
    return (
        []
        if matched or gave_crowns
        else [f"{name} was not used: the photos do not overlap, and the map gives the trees."]
    )


def on_fits(orchard: Orchard, groups: Sequence[Group]) -> list[str]:
    if not orchard.trees.from_map.any():
        plain = not all(group.rtk or group.rounding_m for group in groups)
        return ["The photos' positions are from plain GPS, and may be 1 to 3 m off."] if plain else []
    notes = []
    moves_m = [float(np.hypot(*fit.offset_m)) for fit in orchard.fits if not fit.ambiguous]
    if max(moves_m, default=0) >= NOTABLE_OFFSET_M:
        notes.append(f"The photos were moved {'up to ' * (len(moves_m) > 1)}{max(moves_m):.1f} m to fit the tree map.")
    unsure = [(fit, g) for fit, g in zip(orchard.fits, groups, strict=True) if fit.ambiguous and len(g.crowns)]
    if any(group.askew for _, group in unsure):
        notes.append(
            "Cannot tell which tree is which: rounded positions leave the video's heading or scale in doubt, and the "
            "tree map does not settle it. The map's trees there have no count, and those found have new ids. "
            "Film more of the row in one go, or give --fruit-mm."
        )
    if photos := [fit.photo for fit, group in unsure if not group.askew]:
        anchors = " ".join(f'--anchor "{photo}=TREE_ID"' for photo in photos[:ANCHORS_SHOWN])
        notes.append(
            "Cannot tell which tree is which: the fit of the photos to the tree map is ambiguous. The map's trees "
            f"there have no count, and new ids were given to {counted(int((~orchard.trees.from_map).sum()), 'tree')}. "
            f"Name the tree in the middle of a photo, and run again: {anchors}"
        )
    return notes

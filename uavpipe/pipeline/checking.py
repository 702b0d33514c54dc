"""`uavpipe check`: whether a flight can be counted, while there is still time to fly it again."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from uavpipe.detect.detector import load_detector
from uavpipe.detect.models import open_model
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import VIDEO_SUFFIXES
from uavpipe.flight.folder import Flight
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.flight.source import read_source
from uavpipe.settings import DetectorSettings, settle
from uavpipe.settings.check import CheckSettings
from uavpipe.survey.flaws import Flaw, Verdict, Words
from uavpipe.survey.review.evidence import SAMPLED, Evidence, Way
from uavpipe.survey.review.glance import gather_evidence
from uavpipe.survey.review.rules import find_flaws, unseen_trees
from uavpipe.survey.review.words import FIGURES, KEYFRAMES, PHOTOS, REMEDY, UNUSED, VERDICTS, WAYS, listed, say
from uavpipe.survey.work import InProcess

if TYPE_CHECKING:
    import geopandas as gpd

JUDGED_S = 20.0  # of video. Decoding takes about as long as filming, and a battery is waiting


@dataclass(frozen=True, kw_only=True)
class Check:
    """What is unknown is None. Overlaps are shares of a picture, at the fruit."""

    verdict: Verdict
    way: Way
    flaws: list[Flaw]
    photos: int  # that can be used
    fruit_px: float | None
    overlap_along: float | None
    overlap_aside: float | None
    skipped: list[Skipped]
    settings: CheckSettings
    notes: list[Words] = field(default_factory=list)  # on what was judged

    @property
    def summary(self) -> str:
        """What the command line prints."""
        if self.settings.format == "json":
            facts = {name: value for name, value in vars(self).items() if name not in ("settings", "skipped")}
            facts |= {name: [each.model_dump() for each in facts[name]] for name in ("flaws", "notes")}
            return json.dumps(facts, indent=1)

        def text(*parts: Words) -> str:
            return "".join(getattr(part, self.settings.language) for part in parts)

        lines = [text(VERDICTS[self.verdict]), text(say(*WAYS[self.way], n=self.photos), *self._figures())]
        lines += map(text, self.notes)
        for flaw in self.flaws:
            lines += ["", f"{'!' if flaw.fatal else '-'} {text(flaw.what)}", f"  {text(REMEDY, flaw.remedy)}"]
            if 0 < len(flaw.photos) < self.photos and flaw.photos[0] not in flaw.remedy.en:
                lines.append(f"  {text(PHOTOS, listed(flaw.photos))}")
        return "\n".join(lines)

    def _figures(self) -> list[Words]:
        figures = zip(FIGURES, (self.fruit_px, self.overlap_along, self.overlap_aside), strict=True)
        return [say(*templates, x=value) for templates, value in figures if value is not None]


def check_flight(flight: str | Path, *, config: str | Path | None = None, **options: Any) -> Check:
    """Judge a flight by the tags of all its photos and the pixels of a few. Options are those of CheckSettings."""
    settings = settle(CheckSettings, config, options)
    model_options = settings.model_dump(include={"model", "only_classes", "model_fruit_px"})
    model = open_model(settle(DetectorSettings, None, model_options))
    threads = min(os.cpu_count() or 1, SAMPLED)
    with ThreadPoolExecutor(threads) as pool, ExitStack() as held:
        # On the CPU, since loading torch for a card takes longer than the whole check.
        loading = pool.submit(load_detector, model, "cpu", threads)
        flown, notes, is_whole = _read(Path(flight), settings, held)
        trees = _read_trees(settings, flown.photos)
        try:
            evidence = gather_evidence(flown.photos, flown.skipped, loading.result(), settings.fruit_mm, pool.map)
        except PhotoError as error:
            raise InputError(f"{flight}: no photo that was tried can be used. {error}") from None
        evidence = replace(evidence, tree_folders=_in_tree_folders(evidence, trees, settings.tree_folders))
    flaws = find_flaws(evidence, [] if trees is None or not is_whole else _unseen(evidence, trees))
    in_passes = evidence.matched and evidence.way in (Way.PASSES, Way.CROWNS)
    along, aside = (
        round(max(1 - apart, 0.0), 2) if in_passes and apart < float("inf") else None
        for apart in (evidence.along, evidence.aside)
    )
    return Check(
        verdict=Verdict.of(flaws),
        way=evidence.way,
        flaws=flaws,
        photos=len(evidence.photos),
        fruit_px=round(evidence.usual_px, 1) if evidence.fruit_px and evidence.usual_px else None,
        overlap_along=along,
        overlap_aside=aside,
        skipped=list(evidence.skipped),
        settings=settings,
        notes=notes,
    )


def _read(folder: Path, settings: CheckSettings, held: ExitStack) -> tuple[Flight, list[Words], bool]:
    """With notes, and whether it is the whole flight. Keyframes last until `held` is closed."""
    source = read_source(folder, settings.videos, skim=True)
    if isinstance(source, Flight):
        clips = [name for name in source.ignored if Path(name).suffix.lower() in VIDEO_SUFFIXES]
        return source, [say(*UNUSED, n=len(clips))] * bool(clips), True
    # Here, since photos do without them.
    from uavpipe.pipeline.cache import Cache
    from uavpipe.pipeline.keyframes import keyframe_flight
    from uavpipe.pipeline.work import ThreadWork

    scratch = Path(held.enter_context(TemporaryDirectory(prefix="uavpipe-")))
    flown = keyframe_flight(source, scratch, ThreadWork(Cache(scratch)), longest_s=JUDGED_S)
    whole_s = sum(video.seconds for video in flown.videos)
    return flown, [say(*KEYFRAMES, judged=min(whole_s, JUDGED_S), whole=whole_s)], whole_s <= JUDGED_S


def _read_trees(settings: CheckSettings, photos: list[Photo]) -> "gpd.GeoDataFrame | None":
    if not settings.trees:
        return None
    # Here, since they take a second to load.
    from uavpipe.pipeline.known import check_inventory
    from uavpipe.survey.inventory import read_trees

    trees = read_trees(
        settings.trees, crs=settings.trees_crs, encoding=settings.encoding, row_length_m=settings.row_length_m
    )
    check_inventory(photos, trees)
    return trees[~trees.exclude]


def _in_tree_folders(evidence: Evidence, trees: "gpd.GeoDataFrame | None", told: bool | None) -> bool:
    # Here, like `_read_trees`: the photos are read first.
    from uavpipe.count.folders.recognising import find_tree_folders

    ids = [] if trees is None else trees.tree_id
    return bool(find_tree_folders(evidence.photos, evidence.skipped, ids, told, InProcess()))


def _unseen(evidence: Evidence, trees: "gpd.GeoDataFrame") -> list[Flaw]:
    if evidence.tree_folders or not (evidence.placement.frame and evidence.range_m):
        return []
    seen = evidence.route.shows(trees.geometry.to_crs(evidence.placement.frame.crs).to_numpy(), evidence.range_m)
    return unseen_trees(evidence, trees.tree_id.tolist(), trees.block.fillna("").tolist(), seen.tolist())

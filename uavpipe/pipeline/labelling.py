"""`uavpipe detect`: the detection stage alone."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uavpipe.boxes import Boxes
from uavpipe.detect.models import open_model
from uavpipe.detect.pictures import write_picture
from uavpipe.flight.photo import Photo
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.pipeline.intake import take_in
from uavpipe.pipeline.label_files import stems
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.trust import describe_model
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings import DetectSettings, settle
from uavpipe.storage import claiming, drafting
from uavpipe.wording import counted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Labelled(Outcome):
    boxes: dict[str, Boxes]  # by photo
    counts: "pd.DataFrame"  # as in counts.csv


def detect_photos(photos: str | Path, *, config: str | Path | None = None, **options: Any) -> Labelled:
    """Write the boxes and the count of each photo. Options are those of DetectSettings."""
    settings, folder = settle(DetectSettings, config, options), Path(photos)
    out, model = settings.out, open_model(settings)
    record = Record("detect", folder, settings, model)
    cache = Cache(out / "cache")
    with ExitStack() as held, Cluster(settings) as cluster:
        cluster.start_ahead(folder, cache, model)
        from uavpipe.pipeline.label_folder import LabelFolder  # here, so that the workers start while pandas loads

        with record.timing("reading"):
            flight, notes = take_in(folder, out, cluster, videos=settings.videos)
        held.enter_context(claiming(out))
        files = LabelFolder(out, held.enter_context(drafting(out)))
        with record.timing("detecting"):
            found = DetectionStage(model, settings, cluster, cache).run(flight.photos)
            fruit = found.fruit
            if settings.pictures:
                cluster.shared.append(drafts := files.drafts.absolute())
                notes += _draw_all(
                    drafts / "pictures", flight.photos, fruit, found.classes, ClusterWork(cluster, cache)
                )
        cluster.dismiss()
        counts = files.draft(flight, found)
        notes += [*found.notes, describe_model(model)]
        outputs = files.install(lambda: record.closed(flight, found, notes), notes)
    total = f"{sum(map(len, fruit.values())):,} fruit found in {counted(len(fruit), 'photo')}."
    return Labelled(
        headline=total if fruit else "No fruit counted.",
        skipped=flight.skipped + found.skipped,
        notes=notes,
        files=f"In {out}: {', '.join(outputs)}.",
        boxes=fruit,
        counts=counts,
    )


def _draw_all(
    pictures: Path, photos: list[Photo], fruit: dict[str, Boxes], classes: tuple[str, ...], work: ClusterWork
) -> list[str]:
    """Notes on those that could not be drawn."""
    names, searched = stems(photos), [photo for photo in photos if photo.name in fruit]
    jobs = [(pictures / f"{names[p.name]}.jpg", p, fruit[p.name], classes) for p in searched]
    errors = work.map("Drawing", _draw, jobs)
    return [f"No picture of {photo.name}: {why}." for photo, why in zip(searched, errors, strict=True) if why]


def _draw(job: tuple[Path, Photo, Boxes, tuple[str, ...]]) -> None:
    write_picture(*job)

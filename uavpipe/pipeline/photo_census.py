"""The middle of `uavpipe run` for photos and keyframes: see `census`."""

from functools import partial

from uavpipe.count.folders.naming import TreeFolder
from uavpipe.flight.folder import Flight
from uavpipe.pipeline.detection import Detections, DetectionStage
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.label_files import import_detections
from uavpipe.pipeline.mapping import Mapped, map_flight
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.tree_folders import map_folders
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings import RunSettings
from uavpipe.weights import Model


def count_photos(
    folders: list[TreeFolder],
    flown: Flight,
    known: Known,
    model: Model | None,
    settings: RunSettings,
    work: ClusterWork,
    record: Record,
) -> tuple[Detections, Mapped]:
    with record.timing("detecting"):
        if model:
            found = DetectionStage(model, settings, work.cluster, work.cache).run(flown.photos)
        else:
            assert settings.detections
            found = import_detections(settings.detections, flown, settings.score)
    with record.timing("mapping"):
        failed = {photo.name for photo in found.skipped}
        return found, (partial(map_folders, folders) if folders else map_flight)(
            [photo for photo in flown.photos if photo.name not in failed],
            found.fruit,
            skipped=flown.skipped + found.skipped,
            classes=list(found.classes),
            known=known,
            crs=settings.crs,
            work=work,
        )

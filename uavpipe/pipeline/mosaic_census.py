"""The middle of `uavpipe run` for an orthomosaic. Its start and end are those of any flight: see `census`."""

from uavpipe.flight.folder import Flight
from uavpipe.flight.orthomosaic.image import Corners, Orthomosaic
from uavpipe.pipeline.detection import Detections
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.label_files import import_detections
from uavpipe.pipeline.mosaic_detection import MosaicStage
from uavpipe.pipeline.mosaic_mapping import MappedMosaic, map_mosaic
from uavpipe.pipeline.record import Record
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings import RunSettings
from uavpipe.survey.orthomosaic.overview import look_over
from uavpipe.weights import Model


def count_mosaic(
    flown: Flight, known: Known, model: Model | None, settings: RunSettings, work: ClusterWork, record: Record
) -> tuple[Detections, MappedMosaic]:
    (mosaic,) = flown.photos
    assert isinstance(mosaic, Orthomosaic)
    work.cluster.shared = [*work.cluster.shared, mosaic.path]
    found = import_detections(settings.detections, flown, settings.score) if settings.detections else None
    with record.timing("overview"):
        overview = look_over(mosaic, settings.window_px, work)
    unsearched: dict[Corners, str] = {}
    with record.timing("detecting"):
        if found is None:
            assert model
            stage = MosaicStage(model, settings, work.cluster, work.cache, overview)
            found, unsearched = stage.run(flown.photos), stage.unsearched
    with record.timing("mapping"):
        mapped = map_mosaic(
            overview, found.fruit, unsearched, classes=list(found.classes), known=known, settings=settings, work=work
        )
    found.skipped += mapped.skipped
    return found, mapped

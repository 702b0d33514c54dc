"""From a flight to the crops that are most worth labelling, through the detection stage."""

from pathlib import Path

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import NO_INT8, DetectionStage
from uavpipe.pipeline.intake import take_in
from uavpipe.settings.dataset import CROPS, DatasetSettings
from uavpipe.train.curating.picking import Crop, candidates, pick, spread_over
from uavpipe.weights import Model
from uavpipe.wording import counted


def pick_crops(
    folder: Path, labelled: set[Path], model: Model, settings: DatasetSettings, out: Path
) -> tuple[list[Crop], list[Skipped], list[str]]:
    """The crops, from photos that are not `labelled`; the photos that were skipped; and notes."""
    count, done = settings.crops or CROPS, {path.resolve() for path in labelled}
    with Cluster(settings) as cluster:
        flight, notes = take_in(folder, out, cluster, claimed=True)
        if not (photos := spread_over([photo for photo in flight.photos if photo.path.resolve() not in done], count)):
            raise InputError(f"{folder}: every photo has labels; leave out --crops, or give a flight")
        found = DetectionStage(model, settings, cluster, Cache(out / "cache")).run(photos)
    skipped, offered = flight.skipped + found.skipped, []
    card = model.card.model_copy(update={"fruit_px": found.measured_px or model.card.fruit_px})
    for photo in (photo for photo in photos if photo.name in found.boxes):
        try:
            scale = found.scales.most_common(1)[0][0]
            offered += candidates(photo, found.boxes[photo.name], found.threshold, scale, card)
        except PhotoError as error:
            skipped.append(Skipped(photo.name, str(error)))
    if not offered:
        raise InputError(f"{folder}: there is nothing to label. {' '.join(found.notes) or skipped[-1].reason}")
    crops, repeats = pick(offered, count)
    if len(photos) < len(flight.photos):
        notes.append(f"Searched {len(photos):,} of {counted(len(flight.photos), 'photo')}, spread over the flight.")
    if len(crops) < count:
        notes.append(f"The photos show no more than {counted(len(crops), 'separate spot')}.")
    if repeats:
        notes.append(f"The last {repeats:,} may repeat a tree: the tags do not say what their photos look at.")
    return crops, skipped, notes + [note for note in found.notes if note != NO_INT8]

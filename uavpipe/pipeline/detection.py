"""The detection stage for a whole flight: choosing the scale, the cache, and photos that cannot show fruit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.detect.runtime import CPU_FLOATS, runs_int8
from uavpipe.detect.scale import scale_for
from uavpipe.detect.visibility import expected_px, plain_fruit, seems_too_high, show_fruit
from uavpipe.detect.yolo.model import YoloModel, read_px_within
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.photo import Photo, Skipped
from uavpipe.pipeline import tasks
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import Detecting
from uavpipe.pipeline.model_notes import yolo_notes
from uavpipe.pipeline.work import ClusterWork
from uavpipe.settings import SMALLEST_FRUIT_PX, TYPICAL_FRUIT_MM, DetectorSettings
from uavpipe.survey.work import Arrays, Key
from uavpipe.weights import Model
from uavpipe.wording import counted

PROBED_FIRST, PROBED_AT_MOST = 3, 9  # more are probed only if fewer than two show fruit
NOTHING_PLAIN = (
    "No {} plainly shows fruit, so any that were counted may be leaves or stones. If there is fruit, it may be too "
    "small to see (fly lower, or give --fruit-px), or a crop that the model does not know (see `uavpipe train`)."
)
NO_INT8 = (
    "The model ran in floats, at about half the speed of int8. To add int8 where it costs no accuracy, run "
    "`uavpipe train DATA.yaml --model MODEL --epochs 0 --out DIR`."
)


@dataclass
class Detections:
    """A photo that is neither in `boxes` nor skipped was taken from too high to show fruit."""

    classes: tuple[str, ...]
    threshold: float = 0.0
    boxes: dict[str, Boxes] = field(default_factory=dict)  # by photo, whatever their score
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    scales: Counter[float] = field(default_factory=Counter)  # photos at each
    devices: set[str] = field(default_factory=set)  # those that did any work
    network_s: float = 0.0  # inside the network, summed over the workers' threads
    work_s: float = 0.0  # likewise, with the decoding and all else that the workers do
    cached: int = 0
    measured_px: float | None = None  # the size that a model without a card was found to read best

    @property
    def fruit(self) -> dict[str, Boxes]:
        return {name: boxes.above(self.threshold) for name, boxes in self.boxes.items()}


class DetectionStage:
    searched, unit = "photo", "photos"  # what the notes call a picture, and the progress bar its tasks

    def __init__(self, model: Model, settings: DetectorSettings, cluster: Cluster, cache: Cache) -> None:
        self.model, self.settings = model, settings
        self.found = Detections(model.card.classes, settings.score or model.card.score)
        self._detecting = Detecting(model, self.unit)
        self._work = ClusterWork(cluster, cache, self._detecting)
        self._sent: set[tuple[str, object]] = set()  # each photo and task that was not in the cache

    def run(self, photos: Sequence[Photo]) -> Detections:
        """Detect fruit in the photos. A stage runs once. Raises InputError if every photo fails."""
        self._search(photos)
        self.found.devices, self.found.network_s = self._detecting.devices, self._detecting.network_s
        self.found.work_s = self._detecting.work_s
        if len(skipped := self.found.skipped) == len(photos) > 0:
            raise InputError(f"no photo can be used. {skipped[0].name}: {skipped[0].reason}")
        if self.found.boxes and not any(plain_fruit(boxes.score) for boxes in self.found.boxes.values()):
            self.found.notes.append(NOTHING_PLAIN.format(self.searched))
        if CPU_FLOATS in self.found.devices and runs_int8():
            self.found.notes.append(NO_INT8)
        if isinstance(self.model, YoloModel):
            self.found.notes += yolo_notes(self.model, self.settings, self.found.measured_px)
        return self.found

    def _search(self, photos: Sequence[Photo]) -> None:
        settings = self.settings
        fruit_mm = settings.fruit_mm or TYPICAL_FRUIT_MM
        high = [photo for photo in photos if seems_too_high(photo, fruit_mm)]
        low = [photo for photo in photos if not seems_too_high(photo, fruit_mm)]
        if fixed := self._fixed_scale(low or high):
            self._detect(photos, fixed, fixed=True)
            if high:
                self.found.notes.append(
                    f"{_too_high(high, fruit_mm)} They were searched only because the scale is set."
                )
            return
        if low:
            self._detect(low, self._probe(low) or 1.0, fixed=False)
        # Height above take-off is not range: on a hillside the trees may be close. So the photos have the last word.
        if (scale := self._probe(high)) and self._show_fruit(high, scale):
            self._detect(high, scale, fixed=False)
            # A flight may mix close-ups with overviews, so each photo must speak for itself.
            boxes = self.found.boxes
            high = [photo for photo in high if photo.name in boxes and not plain_fruit(boxes[photo.name].score)]
            for photo in high:
                del boxes[photo.name]
        if high:
            self.found.notes.append(
                f"{_too_high(high, fruit_mm)} Their counts are left empty, not 0. "
                "To count fruit, fly lower or use a longer lens; if the fruit is larger, give --fruit-mm; "
                "if the trees were close to the camera, give --fruit-px."
            )

    def _fixed_scale(self, photos: Sequence[Photo]) -> float | None:
        """The scale that the settings give, if they do. A model without a card is first tried on the photos."""
        settings = self.settings
        if isinstance(self.model, YoloModel) and not (self.model.sized or settings.scale):
            self.found.measured_px = self._size_model(photos, self.model)
        return settings.scale or (settings.fruit_px and scale_for(settings.fruit_px, self._model_px))

    @property
    def _model_px(self) -> float:
        return self.found.measured_px or self.model.card.fruit_px

    def _size_model(self, photos: Sequence[Photo], model: YoloModel) -> float | None:
        sample, sizing = _sample(photos), partial(self._sizes, task=tasks.size_model, activity="Trying the model")
        sizes = sizing(sample[:PROBED_FIRST]) or sizing(sample[PROBED_FIRST:])
        return read_px_within(model.layout.window, round(float(np.median(sizes)))) if sizes else None

    def _probe(self, photos: Sequence[Photo]) -> float | None:
        """The scale that suits the median fruit size of a few photos, or None if none of them shows fruit."""
        sample, model_px = _sample(photos), self._model_px
        sizes = self._sizes(sample[:2])
        # If two agree, the median of three would too. On two cores, a third would leave one of them idle.
        if len(sizes) < 2 or scale_for(sizes[0], model_px) != scale_for(sizes[1], model_px):
            sizes += self._sizes(sample[2:PROBED_FIRST])
        if len(sizes) < 2:
            sizes += self._sizes(sample[PROBED_FIRST:])
        return scale_for(float(np.median(sizes)), model_px) if sizes else None

    def _sizes(
        self, photos: Sequence[Photo], task: Callable[..., Arrays] = tasks.probe, activity: str = "Sizing fruit"
    ) -> list[float]:
        results = self._each(activity, task, photos)
        return [float(result["fruit_px"]) for result in results if isinstance(result, dict) and result["fruit_px"] > 0]

    def _show_fruit(self, photos: Sequence[Photo], scale: float) -> bool:
        """Whether a few of the photos, searched in full, plainly show fruit."""
        results = self._boxes("Checking for fruit", _sample(photos), scale, fixed=False)
        return show_fruit([plain_fruit(result["score"]) for result in results if isinstance(result, dict)], len(photos))

    def _detect(self, photos: Sequence[Photo], scale: float, *, fixed: bool) -> None:
        for photo, result in zip(photos, self._boxes("Finding fruit", photos, scale, fixed=fixed), strict=True):
            if isinstance(result, PhotoError):
                self.found.skipped.append(Skipped(photo.name, str(result)))
            else:
                self.found.boxes[photo.name] = Boxes(result["xyxy"], result["score"], result["class_id"])
                self.found.scales[round(float(result["scale"]), 4)] += 1
                self.found.cached += (photo.name, tasks.detect) not in self._sent

    def _boxes(
        self, activity: str, photos: Sequence[Photo], scale: float, *, fixed: bool
    ) -> Sequence[Arrays | PhotoError]:
        return self._each(activity, tasks.detect, photos, scale=scale, fixed=fixed, skip_bare=self.settings.skip_bare)

    def _each(
        self, activity: str, task: Callable[..., Arrays], photos: Sequence[Photo], **options: object
    ) -> Sequence[Arrays | PhotoError]:
        def send(number: int) -> Photo:
            self._sent.add((photos[number].name, task))
            return photos[number]

        options = self._with_model_px(options)
        keys = [self._key(options, photo.digest) for photo in photos]
        return self._work.cached(activity, partial(task, **options), keys, send)

    def _with_model_px(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"model_px": self.found.measured_px} if self.found.measured_px else options

    def _key(self, options: dict[str, Any], pixels: object) -> Key:
        return tasks.VERSION, self.model.key, options, pixels


def _sample(photos: Sequence[Photo]) -> list[Photo]:
    """Digests give an order that is spread over the flight, and that added photos seldom change."""
    return sorted(photos, key=lambda photo: photo.digest)[:PROBED_AT_MOST]


def _too_high(photos: Sequence[Photo], fruit_mm: float) -> str:
    height_m = np.median([photo.height_m or 0 for photo in photos])
    size_px = np.median([expected_px(photo, fruit_mm) for photo in photos])
    return (
        f"At {height_m:.0f} m no fruit could be seen: in {counted(len(photos), 'photo')} a fruit of {fruit_mm:g} mm "
        f"would be {size_px:.1f} px wide, and at least {SMALLEST_FRUIT_PX:g} are needed."
    )

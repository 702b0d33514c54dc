"""From a photo on disk, or a frame of a video, to its boxes."""

from collections.abc import Callable
from dataclasses import dataclass

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector
from uavpipe.detect.scale import fruit_size_px, probe_fruit_px, reads_well, scale_for
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import Pixels, read_rgb


@dataclass(frozen=True)
class Unfiled:
    """A picture that has no file of its own. `rgb` gives it at a scale."""

    width: int
    height: int
    rgb: Callable[[float], Pixels]


def detect_at(photo: Photo | Unfiled, detector: Detector, scale: float, skip_bare: bool = False) -> Boxes:
    """Boxes in the photo's own pixels, down to the lowest score."""
    image_rgb = detector.runtime.read(photo.path, scale) if isinstance(photo, Photo) else photo.rgb(scale)
    boxes = detector(image_rgb, skip_bare).scaled(photo.width / image_rgb.shape[1], photo.height / image_rgb.shape[0])
    return boxes.clipped(photo.width, photo.height)


def detect_from(
    photo: Photo | Unfiled, detector: Detector, scale: float, skip_bare: bool = False
) -> tuple[Boxes, float]:
    """Boxes, and the scale that gave them: the flight's, unless this photo's fruit is much larger or smaller."""
    boxes = detect_at(photo, detector, scale, skip_bare)
    fruit_px = fruit_size_px(boxes, detector.card) or probe_photo(photo, detector)
    if fruit_px is None or reads_well(fruit_px, scale, detector.card.fruit_px):
        return boxes, scale
    own_scale = scale_for(fruit_px, detector.card.fruit_px)
    return (boxes if own_scale == scale else detect_at(photo, detector, own_scale, skip_bare)), own_scale


def probe_photo(photo: Photo | Unfiled, detector: Detector) -> float | None:
    return probe_fruit_px(read_rgb(photo.path) if isinstance(photo, Photo) else photo.rgb(1.0), detector)

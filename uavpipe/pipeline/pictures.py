"""The parts of a result that need the photos' pixels: the mosaic, and each tree's portrait."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import simplejpeg

from uavpipe.detect.mosaics import window_of
from uavpipe.errors import PhotoError
from uavpipe.flight.orthomosaic.image import Orthomosaic
from uavpipe.flight.orthomosaic.windows import read_rgba, squared_rgb
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import JPEG_REDUCTIONS, Pixels, read_rgb, resize_rgb
from uavpipe.pipeline.mapping import Mapped
from uavpipe.pipeline.publishing import Pictures
from uavpipe.publish.framing import Sitting, best_sittings, in_steps
from uavpipe.publish.mosaic import Mosaic
from uavpipe.publish.portraits import LEAST_BYTES, Portrait, share_budget, shrink_portraits, to_webp
from uavpipe.publish.stitching import Canvas
from uavpipe.survey.work import Arrays, Work

VERSION = 1  # part of every cache key: raise it when a task would give another answer
TRIES = 3  # where a photo cannot be read, the next best takes its place
# A crown of N pixels takes about 1.15 * N ** 0.84 bytes, from 50 to 800 px a side. One that takes more than its
# share is made again.
BYTES_FACTOR, BYTES_POWER = 1.15, 0.84
MAX_BYTES = 2_000_000  # for one picture: more than any needs, and so the same in the keys of every small flight
THUMBNAIL_QUALITY = 90
MOSAIC_PART_PX = 2048  # the trees whose pictures begin in one such square of an orthomosaic are read together


def take_pictures(mapped: Mapped, work: Work) -> Pictures:
    """`work` is best a ThreadWork: a new tree map moves the windows, and must not start a cluster for that."""
    choices = best_sittings(mapped.layers, mapped.vantages, TRIES) | dict(mapped.sittings)
    return Pictures(_mosaic(mapped, work), take_portraits(choices, work))


def _mosaic(mapped: Mapped, work: Work) -> Mosaic | None:
    if not (canvas := mapped.frame and Canvas.under(mapped.vantages, mapped.frame, mapped.layers.photos.crs)):
        return None
    usable = list(canvas.patches)
    for _ in range(TRIES):
        used = canvas.covering(usable)
        items = [(vantage.photo, canvas.scale_of(vantage)) for vantage in used]
        keys = [(VERSION, photo.digest, scale) for photo, scale in items]
        results = zip(used, work.cached("Making the mosaic", _thumbnail, keys, items.__getitem__), strict=True)
        jpegs = {vantage: result["jpeg"] for vantage, result in results if not isinstance(result, PhotoError)}
        if not (failed := set(used) - set(jpegs)):
            break
        usable = [vantage for vantage in usable if vantage not in failed]
    return canvas.painted((v, simplejpeg.decode_jpeg(jpeg)) for v, jpeg in jpegs.items()) if jpegs else None


def _thumbnail(item: tuple[Photo, float]) -> Arrays:
    """The whole photo, not its part of the mosaic, so that it serves wherever the photo is moved to."""
    photo, scale = item
    return {"jpeg": np.frombuffer(simplejpeg.encode_jpeg(read_rgb(photo.path, scale), THUMBNAIL_QUALITY), np.uint8)}


def take_portraits(choices: Mapping[str, Sequence[Sitting]], work: Work) -> dict[str, Portrait]:
    """From each tree's sittings, the best first."""
    wanted_bytes = {
        tree: round(BYTES_FACTOR * (best.area_px * best.scale**2) ** BYTES_POWER)
        for tree, (best, *_) in choices.items()
    }
    tree_ids, most_bytes = share_budget(wanted_bytes)
    most_bytes = min(max(int(in_steps(most_bytes)), LEAST_BYTES), MAX_BYTES)
    portraits: dict[str, Portrait] = {}
    for rank in range(TRIES):
        waiting = {
            tree: choices[tree][rank] for tree in tree_ids if tree not in portraits and rank < len(choices[tree])
        }
        portraits |= _taken(waiting, most_bytes, work)
    return shrink_portraits(portraits)


def _taken(sittings: Mapping[str, Sitting], most_bytes: int, work: Work) -> dict[str, Portrait]:
    """Less the trees whose photos cannot be read."""
    by_photo: dict[object, dict[str, Sitting]] = {}
    most_px = (most_bytes / BYTES_FACTOR) ** (1 / BYTES_POWER)
    for tree_id, sitting in sorted(sittings.items(), key=lambda pair: pair[1].window):
        scale = min(sitting.scale, math.sqrt(most_px / sitting.area_px))
        reduced = replace(sitting, scale=scale)
        by_photo.setdefault(_read_with(reduced), {})[tree_id] = reduced
    items = [(list(own.values()), most_bytes) for own in by_photo.values()]
    keys = [(VERSION, own[0].photo.digest, [(s.window, s.scale) for s in own], most_bytes) for own, _ in items]
    results = work.cached("Picturing the trees", _tree_pictures, keys, items.__getitem__)
    return {
        tree_id: Portrait(s.photo.name, (s.photo.width, s.photo.height), s.window, result[str(number)].tobytes())
        for own, result in zip(by_photo.values(), results, strict=True)
        if not isinstance(result, PhotoError)
        for number, (tree_id, s) in enumerate(own.items())
    }


def _read_with(sitting: Sitting) -> object:
    """The same for sittings whose pixels are decoded together: those of one photo, or of one part of a mosaic."""
    if not isinstance(sitting.photo, Orthomosaic):
        return sitting.photo.name
    return _mosaic_step(sitting), sitting.window[0] // MOSAIC_PART_PX, sitting.window[1] // MOSAIC_PART_PX


def _mosaic_step(sitting: Sitting) -> int:
    return max(int(1 / sitting.scale), 1)


def _tree_pictures(item: tuple[Sequence[Sitting], int]) -> Arrays:
    """The WebP of each sitting of one photo, by its number."""
    sittings, most_bytes = item
    photo = sittings[0].photo
    crops = _mosaic_crops(photo, sittings) if isinstance(photo, Orthomosaic) else _photo_crops(photo, sittings)
    return {str(number): np.frombuffer(to_webp(crop, most_bytes), np.uint8) for number, crop in enumerate(crops)}


def _photo_crops(photo: Photo, sittings: Sequence[Sitting]) -> Iterator[Pixels]:
    finest = max(sitting.scale for sitting in sittings)
    reduction = next(r for r in JPEG_REDUCTIONS if r * finest <= 1)
    image_rgb = read_rgb(photo.path, 1 / reduction)
    for sitting in sittings:
        x1, y1, x2, y2 = (round(edge / reduction) for edge in sitting.window)
        yield resize_rgb(image_rgb[y1:y2, x1:x2], sitting.scale * reduction)


def _mosaic_crops(mosaic: Orthomosaic, sittings: Sequence[Sitting]) -> Iterator[Pixels]:
    windows, step = np.array([sitting.window for sitting in sittings]), _mosaic_step(sittings[0])
    around = window_of(windows)
    image_rgba = read_rgba(mosaic, around, step)
    for sitting, (x1, y1, x2, y2) in zip(sittings, (windows - around[:2] * 2).tolist(), strict=True):
        part_rgba = image_rgba[y1 // step : -(-y2 // step), x1 // step : -(-x2 // step)]
        yield squared_rgb(mosaic, part_rgba, sitting.scale * step)

"""Filming a row into a folder, with its truth."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.count.tracking import sightings
from uavpipe.count.tracking.mot import write_mot
from uavpipe.flight.camera import Camera
from uavpipe.publish.video_file import Encoding, writing_video
from uavpipe.simulate.course import fly_row
from uavpipe.simulate.detector import detect
from uavpipe.simulate.folder import new_folder
from uavpipe.simulate.frames import Stretch, prepare, render_frame
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.raster import Sightings
from uavpipe.simulate.render import Pixels, render
from uavpipe.simulate.subtitles import subtitles
from uavpipe.simulate.truth import Truth, write_record, write_truth

VIDEO = "video/DJI_0001.MP4"
TRACKS, DETECTIONS = "truth/tracks.txt", "detections.txt"
BITS_A_PIXEL = 0.4  # 100 Mbit/s in 4K at 30 frames a second, as drones record
KEYFRAME_S = 1.0
PRESET = "superfast"  # the quickest that keeps CABAC and deblocking, so that decoding is not unduly cheap
STRETCH_VIEWS = 1.04  # frames share a picture of the ground for this many widths of their view of the treetops
GUSTS_PER_S = 2.0
FRAMES_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Shown:
    """What one frame shows, and what an imperfect detector makes of it."""

    fruit: Sightings
    detected: Boxes


def film_row(out: Path, orchard: Orchard, map: Callable[..., Iterable[Any]] = map) -> Truth:
    """Write `video/`, `detections.txt`, `trees.geojson`, `harvest.csv` and `truth/` into a new folder."""
    cameras = fly_row(orchard)
    with new_folder(out) as folder:
        return write_facts(folder, orchard, cameras, write_video(folder / VIDEO, orchard, cameras, map))


def write_video(path: Path, orchard: Orchard, cameras: list[Camera], map: Callable[..., Iterable[Any]]) -> list[Shown]:
    scene, shown = orchard.scene, []
    bits_per_s = round(BITS_A_PIXEL * math.prod(scene.size_px) * scene.fps)
    with writing_video(path, scene.size_px, scene.fps, Encoding(scene.codec, PRESET, bits_per_s, KEYFRAME_S)) as add:
        for index, (image_rgb, each) in enumerate(_frames(orchard, cameras, map)):
            add(image_rgb, index / scene.fps)
            shown.append(each)
    return shown


def write_facts(out: Path, orchard: Orchard, cameras: list[Camera], shown: list[Shown]) -> Truth:
    """Everything but the video."""
    if not orchard.scene.omit_gps:
        (out / VIDEO).with_suffix(".SRT").write_text(subtitles(orchard, cameras), "utf-8", newline="\n")
    ids = np.concatenate([each.fruit.fruit_id for each in shown])
    write_mot(out / TRACKS, sightings.Sightings.of(enumerate((each.fruit.boxes for each in shown), 1)), ids)
    write_mot(out / DETECTIONS, sightings.Sightings.of(enumerate((each.detected for each in shown), 1)))
    write_record(out, orchard, cameras[0].lens, {})
    named = {frame_name(number): camera for number, camera in enumerate(cameras, 1)}
    return write_truth(out, orchard, named, ids)


def frame_name(number: int) -> str:
    """As a result names a keyframe."""
    return f"{Path(VIDEO).name}_{number:06d}.jpg"


def _frames(
    orchard: Orchard, cameras: list[Camera], map: Callable[..., Iterable[Any]]
) -> Iterator[tuple[Pixels, Shown]]:
    scene = orchard.scene
    view_m = scene.height_m * scene.width_px / scene.focal_px
    step = math.ceil(STRETCH_VIEWS * view_m / scene.speed_m_s * scene.fps)
    for first in range(0, len(cameras), step):
        rng, shots = (
            np.random.default_rng([scene.seed, 1 + first, 1]),
            list(enumerate(cameras[first : first + step], first)),
        )
        # Terraces are no plane, so their frames are rendered as photos are.
        stretch = None if scene.riser_m else prepare(orchard, [camera for _, camera in shots], rng)
        for start in range(0, len(shots), FRAMES_AT_ONCE):
            yield from map(partial(_take, orchard, stretch), shots[start : start + FRAMES_AT_ONCE])


def _take(orchard: Orchard, stretch: Stretch | None, shot: tuple[int, Camera]) -> tuple[Pixels, Shown]:
    scene, (index, camera) = orchard.scene, shot
    rng, gust = np.random.default_rng([scene.seed, 1 + index]), index / scene.fps * GUSTS_PER_S
    picture = render_frame(orchard, stretch, camera, rng, gust) if stretch else render(orchard, camera, rng, gust)
    detected = detect(picture.seen, picture.foliage_xy, scene.seed, rng).clipped(*scene.size_px)
    return picture.image_rgb, Shown(picture.seen.fruit, detected)

"""Rendering a whole flight into a folder, with its truth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from uavpipe.flight.camera import Camera
from uavpipe.labels import write_labels
from uavpipe.simulate.detector import detect
from uavpipe.simulate.film import film_row
from uavpipe.simulate.folder import new_folder
from uavpipe.simulate.orchard import Orchard
from uavpipe.simulate.render import render
from uavpipe.simulate.route import fly
from uavpipe.simulate.sample import read_sample
from uavpipe.simulate.scene import Scene
from uavpipe.simulate.tags import Tags, record
from uavpipe.simulate.truth import Truth, write_record, write_truth

PHOTOS_PER_FOLDER = 999  # as on a DJI card


@dataclass(frozen=True)
class Shot:
    index: int
    camera: Camera
    tags: Tags
    folder: str | None = None  # the card's own if None

    @property
    def name(self) -> str:
        card, number = divmod(self.index, PHOTOS_PER_FOLDER)
        return f"{self.folder or f'{100 + card}MEDIA'}/DJI_{number + 1:04d}.JPG"


def simulate_flight(out: Path, scene: Scene, map: Callable[..., Iterable[Any]] = map) -> Truth:
    """Write `photos/` or `video/`, `trees.geojson`, `harvest.csv` and `truth/` into `out`, absent or empty so far."""
    orchard = Orchard(scene)
    if scene.sample:
        orchard = replace(orchard, sample=read_sample(scene.sample, orchard))
    if scene.filmed:
        return film_row(out, orchard, map)
    rng = np.random.default_rng(scene.seed)
    cameras = fly(orchard, rng)
    tags = record(orchard, cameras, rng)
    folders = dict(enumerate(tree.tree_id for tree in orchard.sample for _ in range(scene.photos_per_tree)))
    shots = [Shot(index, camera, tags[index], folders.get(index)) for index, camera in enumerate(cameras)]
    with new_folder(out) as folder:
        sightings = np.concatenate(list(map(partial(_take, folder, orchard), shots)))
        write_record(folder, orchard, cameras[0].lens, {shot.name: shot.tags for shot in shots})
        return write_truth(folder, orchard, {shot.name: shot.camera for shot in shots}, sightings)


def _take(out: Path, orchard: Orchard, shot: Shot) -> NDArray[np.int64]:
    """Write one photo and its labels, and return the ids of the fruit that it shows."""
    scene = orchard.scene
    rng = np.random.default_rng([scene.seed, 1 + shot.index])
    picture = render(orchard, shot.camera, rng, gust=shot.index)
    path = out / "photos" / shot.name
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(picture.image_rgb)
    image.save(path, quality=scene.jpeg_quality, exif=shot.tags.exif, xmp=shot.tags.xmp)
    labels, fruit = Path(shot.name).with_suffix(".txt"), picture.seen.fruit
    write_labels(out / "truth/labels" / labels, fruit.boxes, *image.size, scores=False)
    if scene.detections or scene.false_leaves:
        boxes = detect(picture.seen, picture.foliage_xy, scene.seed, rng).clipped(*image.size)
        write_labels(out / "detections" / labels, boxes, *image.size)
    return fruit.fruit_id

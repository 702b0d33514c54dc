"""Rendered tiles for training a detector."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.labels import write_labels
from uavpipe.simulate.folder import new_folder
from uavpipe.simulate.look import Look
from uavpipe.simulate.orchard import Orchard, tree_parts
from uavpipe.simulate.render import Picture, render
from uavpipe.simulate.scene import Scene
from uavpipe.train.slicing import TILE_PX

FRUIT_PX = (17, 30)  # typical size in a tile; single fruit differ from it by a tenth
TILES_PER_SCENE = 5
# Tiles that show fruit, and three kinds that teach what is not one. Some of the first kind miss the fruit too.
SUBJECTS = {"fruit": 0.86, "ground": 0.05, "barren": 0.04, "distant": 0.05}
DISTANT_FRUIT_PX = (0.5, 3.0)  # too small to resolve


def write_training_tiles(out: Path, count: int, seed: int, *, other_crops: bool = False) -> None:
    """Write `count` tiles and their labels to `out/images/train` and `out/labels/train`.

    They show Camellia, or with `other_crops` fruit of many shapes and colours.
    """
    if seed == Scene().seed:
        raise InputError(f"{out}: seed {seed} belongs to the sample flight, which is never trained on; choose another")
    with new_folder(out) as folder:
        (folder / "images/train").mkdir(parents=True)
        for number in range(count):
            rng = np.random.default_rng([seed, number, 1])
            subject = str(rng.choice(list(SUBJECTS), p=list(SUBJECTS.values())))
            orchard = _random_orchard(np.random.default_rng([seed, number // TILES_PER_SCENE, 2]), subject, other_crops)
            picture = _photograph(orchard, subject, rng)
            side_px = len(picture.image_rgb)
            tile = cv2.resize(picture.image_rgb, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA)
            name = f"rendered_{seed}_{number:05d}"
            Image.fromarray(tile).save(folder / f"images/train/{name}.jpg", quality=int(rng.integers(80, 96)))
            boxes = picture.seen.boxes[:0] if subject == "distant" else picture.seen.boxes
            write_labels(folder / f"labels/train/{name}.txt", boxes, side_px, side_px, scores=False)


def _random_orchard(rng: np.random.Generator, subject: str, other_crops: bool) -> Orchard:
    trees_a_side = 3 if subject == "distant" else 1
    scene = Scene(
        seed=int(rng.integers(Scene().seed + 1, 2**32)),
        rows=trees_a_side,
        trees_per_row=trees_a_side,
        spacing_m=rng.uniform(2.5, 4),
        fruit_load=int(rng.integers(200, 800)) * (subject != "barren"),
        fruit_mm=rng.uniform(26, 44),
        heading_deg=rng.uniform(0, 360),
        weeds=rng.random() ** 1.5,
    )
    look = Look.random(rng)
    return Orchard(scene, look.as_other_crop(rng) if other_crops else look)


def _photograph(orchard: Orchard, subject: str, rng: np.random.Generator) -> Picture:
    """A square crop of a photo, one to two times the tile's size, since a detector sees photos reduced."""
    side_px = int(TILE_PX * rng.choice([1, 1.5, 2, 2]))
    pitch_deg = -rng.uniform(70, 90) if subject != "fruit" or rng.random() < 0.7 else -rng.uniform(35, 70)
    attitude = Attitude(rng.uniform(0, 360), pitch_deg)
    forward = attitude.camera_to_world[:, 2]
    range_m, fruit_px = rng.uniform(2.5, 6), rng.uniform(*FRUIT_PX)
    if subject == "distant":
        range_m, fruit_px = 30, rng.uniform(*DISTANT_FRUIT_PX)
        target_m = orchard.ground_m(*rng.uniform(0.5, 1.5, 2))
    elif subject == "ground":
        target_m = orchard.ground_m(*rng.uniform(0.5, 1, 2) * rng.choice([-1, 1], 2))
        fruit_px *= rng.uniform(0.5, 1)
    else:
        centres_m = tree_parts(orchard, (0, 0)).centre_m
        depth_m = centres_m @ forward
        target_m = rng.choice(centres_m[depth_m < np.quantile(depth_m, 0.7)])
    focal_px = fruit_px * side_px / TILE_PX * range_m / (orchard.scene.fruit_mm / 1000)
    lens = Lens(side_px, side_px, focal_px, (side_px / 2, side_px / 2))
    return render(orchard, Camera(lens, target_m - range_m * forward, attitude), rng)

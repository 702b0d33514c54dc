"""Variations that drone photos show and that ultralytics' own augmentation lacks."""

import random
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from ultralytics.utils.instance import Instances

# Shares of the tiles. Hue is turned freely on some, since the next crop's fruit has another colour.
RECOLOUR, EXPOSE, BLUR, SHAKE, COMPRESS = 0.2, 0.5, 0.15, 0.08, 0.15


def vary_tile(sample: dict[str, Any]) -> dict[str, Any]:
    """An ultralytics transform for square tiles. With its two flips, the transpose gives all eight orientations."""
    image = sample["img"]
    if random.random() < 0.5:
        image = cv2.transpose(image)
        old = sample["instances"]
        old.convert_bbox("xywh")
        sample["instances"] = Instances(old.bboxes[:, [1, 0, 3, 2]], old.segments, normalized=old.normalized)
    for share, change in (
        (RECOLOUR, _recolour),
        (EXPOSE, _expose),
        (BLUR, _blur),
        (SHAKE, _shake),
        (COMPRESS, _compress),
    ):
        if random.random() < share:
            image = change(image)
    sample["img"] = image
    return sample


def _recolour(image_bgr: NDArray[np.uint8]) -> Any:
    hsv = cv2.cvtColor(image_bgr, cv2.COLOR_BGR2HSV_FULL)
    hsv[..., 0] += np.uint8(random.randrange(256))
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL)


def _expose(image_bgr: NDArray[np.uint8]) -> Any:
    """Deep shade or haze, and another white balance."""
    curve = np.linspace(0, 1, 256)[:, None, None] ** random.lognormvariate(0, 0.3)
    gains = [255 * random.uniform(0.88, 1.12) for _ in range(3)]
    return cv2.LUT(image_bgr, (curve * gains).clip(0, 255).astype(np.uint8))


def _blur(image_bgr: NDArray[np.uint8]) -> Any:
    return cv2.GaussianBlur(image_bgr, (0, 0), random.uniform(0.5, 1.3))


def _shake(image_bgr: NDArray[np.uint8]) -> Any:
    length_px = random.choice((3, 5))
    return cv2.blur(image_bgr, random.choice(((length_px, 1), (1, length_px))))


def _compress(image_bgr: NDArray[np.uint8]) -> Any:
    """A hard-pressed JPEG has blocks of false colour, just the size of a fruit."""
    _, jpeg = cv2.imencode(".jpg", image_bgr, [cv2.IMWRITE_JPEG_QUALITY, random.randint(10, 60)])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)

"""A finder of red discs in the network's place, so that each right answer is known to the pixel."""

import cv2
import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.detect.detector import Detector
from uavpipe.detect.runtime import Runtime
from uavpipe.detect.seams import overlap_for
from uavpipe.weights import Card


class Discs(Runtime):
    name = "discs"

    def __call__(self, tiles_rgb):
        masks = (cv2.inRange(tile, (128, 0, 0), (255, 80, 80)) for tile in tiles_rgb)
        found = (cv2.connectedComponentsWithStats(mask)[2][1:] for mask in masks)
        return [Boxes.of(np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:4]]), 0.9) for xywh in found]


DETECTOR = Detector(Discs(), Card(architecture="discs", classes=("fruit",), fruit_px=24, score=0.3, trained_on=""))
OVERLAP_PX = overlap_for(DETECTOR.largest_px)


def draw(width, height, centres, radius=12, ground_rgb=None):
    image_rgb = np.zeros((height, width, 3), np.uint8)
    if ground_rgb:
        cv2.rectangle(image_rgb, (0, 0), (width, height), ground_rgb, -1)
    for centre in centres:
        cv2.circle(image_rgb, centre, radius, (255, 0, 0), -1)
    return image_rgb, sorted([x - radius, y - radius, x + radius + 1, y + radius + 1] for x, y in centres)


def corners(boxes):
    return sorted(boxes.xyxy.tolist())

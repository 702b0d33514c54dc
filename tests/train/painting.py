import numpy as np


def paint(width, height, labels):
    image_rgb = np.zeros((height, width, 3), np.uint8)
    for left, top, right, bottom in labels.xyxy.astype(int):
        image_rgb[top:bottom, left:right] = (255, 0, 0)
    return image_rgb

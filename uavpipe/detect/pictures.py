"""Photos and frames with their boxes drawn."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFont

from uavpipe.boxes import Boxes
from uavpipe.flight.photo import Photo
from uavpipe.flight.pixels import Pixels, read_rgb
from uavpipe.storage import replacing

CLASS_COLOURS_RGB = [(255, 0, 255), (0, 255, 255), (255, 255, 0), (255, 255, 255), (40, 90, 255)]  # none is a leaf's
LINE_SHARE = 1 / 1200  # of the picture's longer side
COUNT_LINES, ID_LINES, SMALLEST_TEXT_PX = 24, 7, 11  # heights of text, the first two in widths of a line
BOLD = 600
# OpenCV's own font has no Chinese. These come with Windows, macOS and Linux desktops.
CHINESE_FONTS = ("msyh.ttc", "Hiragino Sans GB.ttc", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc")
FIRST_CHINESE = "\N{CJK RADICAL REPEAT}"


def write_picture(path: Path, photo: Photo, boxes: Boxes, classes: Sequence[str] = ()) -> None:
    """A full-size upright JPEG, with the number of boxes in its corner, and that of each class if there are several."""
    image_rgb = read_rgb(photo.path).copy()
    draw_boxes(image_rgb, boxes)
    draw_counts(image_rgb, dict(zip(*np.unique(boxes.class_id, return_counts=True), strict=True)), classes)
    with replacing(path) as draft:
        Image.fromarray(image_rgb).save(draft, quality=88)


def draw_boxes(image_rgb: Pixels, boxes: Boxes, ids: Sequence[int] = ()) -> None:
    """Each in its class's colour, under its id if there are any."""
    line_px, corners = _line_px(image_rgb), boxes.xyxy.round().astype(int).tolist()
    for (left, top, right, bottom), class_id in zip(corners, boxes.class_id, strict=True):
        cv2.rectangle(image_rgb, (left, top), (right, bottom), _colour(class_id), line_px)
    text_px = max(ID_LINES * line_px, SMALLEST_TEXT_PX)
    for (left, top, _, _), number in zip(corners, ids, strict=False):
        _write(image_rgb, str(number), (left, max(top - 2 * line_px, text_px)), (255, 255, 255), text_px)


def draw_counts(image_rgb: Pixels, counts: dict[int, int], classes: Sequence[str]) -> None:
    """In the corner: the sum of the counts, which are by class id, and each of them if there are several classes."""
    lines = [(str(sum(counts.values())), (255, 255, 255))]
    if len(classes) > 1:
        for class_id, count in counts.items():
            name = (
                f"class {class_id + 1}" if _is_chinese(classes[class_id]) and not _chinese_font() else classes[class_id]
            )
            lines.append((f"{count} {name}", _colour(class_id)))
    text_px = COUNT_LINES * _line_px(image_rgb)
    row_px, widths_px = text_px * 5 // 4, [_width_px(text, text_px) for text, _ in lines]
    image_rgb[: len(lines) * row_px + text_px // 3, : max(widths_px) + 2 * text_px // 3] //= 4  # boxes may lie there
    for row, (text, colour) in enumerate(lines, 1):
        _write(image_rgb, text, (text_px // 3, row * row_px), colour, text_px)


def _write(image_rgb: Pixels, text: str, corner: tuple[int, int], colour: tuple[int, int, int], text_px: int) -> None:
    """With a shadow, to be legible against both leaves and sky."""
    font = _font_for(text)
    for shade, offset_px in (((0, 0, 0), max(1, text_px // 20)), (colour, 0)):
        cv2.putText(image_rgb, text, (corner[0] + offset_px, corner[1] + offset_px), shade, font, text_px, BOLD)


def _width_px(text: str, text_px: int) -> int:
    return cv2.getTextSize((0, 0), text, (0, 0), _font_for(text), text_px, BOLD)[2]


def _font_for(text: str) -> cv2.FontFace:
    return (_is_chinese(text) and _chinese_font()) or _own_font()


def _is_chinese(text: str) -> bool:
    return max(text, default="") >= FIRST_CHINESE


@functools.cache
def _own_font() -> cv2.FontFace:
    return cv2.FontFace("sans")


@functools.cache
def _chinese_font() -> cv2.FontFace | None:
    for name in CHINESE_FONTS:
        with suppress(OSError):
            return cv2.FontFace(str(ImageFont.truetype(name).path))  # Pillow knows where each system keeps its fonts
    return None


def _line_px(image_rgb: Pixels) -> int:
    return max(1, round(max(image_rgb.shape[:2]) * LINE_SHARE))


def _colour(class_id: int) -> tuple[int, int, int]:
    return CLASS_COLOURS_RGB[class_id % len(CLASS_COLOURS_RGB)]

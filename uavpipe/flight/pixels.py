"""Decoding a photo, upright and at a chosen scale. The decoders and the resize release the GIL."""

import io
import math
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from uavpipe.errors import PhotoError
from uavpipe.flight import jpeg
from uavpipe.flight.picture import Picture, open_picture, reporting_damage, tiff_dataset

Pixels = NDArray[np.uint8]

JPEG_REDUCTIONS = (8, 4, 2, 1)  # libjpeg-turbo has other eighths, but no SIMD code for them
# By EXIF orientation: whether to transpose, then OpenCV's flip code.
UPRIGHTING = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


def read_rgb(path: Path, scale: float = 1.0) -> Pixels:
    """The upright picture, H by W by 3, each side `max(1, round(side * scale))`; for scales from 1/32 to 2.

    Raises PhotoError for a file that is unreadable, cut off or damaged.
    """
    return decode_rgb(open_picture(path), scale)


def decode_rgb(picture: Picture, scale: float) -> Pixels:
    size = scaled_size(picture.width, picture.height, scale)
    with reporting_damage():
        if picture.format == "JPEG" and picture.bands != 4:
            image_rgb = _decode_jpeg(picture, size)
        elif picture.format == "TIFF":
            image_rgb = _decode_tiff(picture)
        else:
            image_rgb = _decode_with_pillow(picture)
    return _upright(resize_to(image_rgb, size), picture.orientation)


def resize_rgb(image_rgb: Pixels, scale: float) -> Pixels:
    """Antialiased resize to the size that `read_rgb` gives. If that is the present size, nothing is copied."""
    return resize_to(image_rgb, scaled_size(image_rgb.shape[1], image_rgb.shape[0], scale))


def scaled_size(width: int, height: int, scale: float) -> tuple[int, int]:
    if not 0 < scale < math.inf:
        raise ValueError(f"scale must be positive, not {scale}")
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize_to(image_rgb: Pixels, size: tuple[int, int]) -> Pixels:
    height, width = image_rgb.shape[:2]
    if size == (width, height):
        return np.ascontiguousarray(image_rgb)
    if (width, height) == (4 * size[0], 4 * size[1]):  # OpenCV has fast code only for halving
        image_rgb = resize_to(image_rgb, (2 * size[0], 2 * size[1]))
    shrinks = size[0] <= width and size[1] <= height
    return np.asarray(cv2.resize(image_rgb, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR))


def _upright(image_rgb: Pixels, orientation: int) -> Pixels:
    transpose, flip = UPRIGHTING.get(orientation, (False, None))
    turned = cv2.transpose(image_rgb) if transpose else image_rgb
    return np.asarray(turned if flip is None else cv2.flip(turned, flip))


def _decode_jpeg(picture: Picture, size: tuple[int, int]) -> Pixels:
    """At the coarsest reduction that is no smaller than `size`."""
    for reduction in JPEG_REDUCTIONS:
        width, height = math.ceil(picture.width / reduction), math.ceil(picture.height / reduction)
        if width >= size[0] and height >= size[1]:
            break
    image_rgb = jpeg.decode_rgb(picture.data, width, height)
    if scaled_size(picture.width, picture.height, 1 / reduction) == size:
        return image_rgb[: size[1], : size[0]]  # libjpeg rounds up; dropping a part pixel is sharper than resizing
    return image_rgb


def _decode_tiff(picture: Picture) -> Pixels:
    with tiff_dataset(picture.data) as dataset:
        if dataset.dtypes[0] not in ("uint8", "uint16"):
            raise PhotoError(f"its pixels are {dataset.dtypes[0]}, not colours; save it as 8- or 16-bit RGB")
        if dataset.colorinterp[0].name == "palette":
            palette = np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3]
            return np.asarray(palette[dataset.read(1)])
        if dataset.profile.get("compress") == "jpeg" and dataset.count <= 3:
            for block, _ in dataset.block_windows(1):
                check_jpeg_block(dataset, io.BytesIO(picture.data), block)
        image = np.empty((dataset.height, dataset.width, 3), dataset.dtypes[0])
        dataset.read([1, 2, 3] if picture.bands == 3 else [1, 1, 1], out=image.transpose(2, 0, 1))
        bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 * image.itemsize))
    if bits > 8:
        image >>= bits - 8
    return image.astype(np.uint8, copy=False)


def check_jpeg_block(dataset: Any, tiff: BinaryIO, block: tuple[int, int]) -> None:
    """GDAL fills a damaged block with grey and only logs it, so the one at that row and column is decoded strictly."""
    tables = bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", 1) or "").removesuffix(jpeg.END) or jpeg.START
    for band in dataset.indexes if dataset.interleaving.name == "band" else [1]:
        at, size = (
            dataset.get_tag_item(f"BLOCK_{of}_{block[1]}_{block[0]}", "TIFF", band) for of in ("OFFSET", "SIZE")
        )
        if at and size:  # a sparse file leaves its empty blocks out
            tiff.seek(int(at))
            jpeg.decode_rgb(tables + tiff.read(int(size))[len(jpeg.START) :], 1, 1)


def _decode_with_pillow(picture: Picture) -> Pixels:
    """PNG, and JPEG in printers' colours."""
    image = (PngImageFile if picture.format == "PNG" else JpegImageFile)(io.BytesIO(picture.data))
    if image.mode == "I;16":  # Pillow's own conversion clips instead of scaling
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    image.info.pop("transparency", None)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))

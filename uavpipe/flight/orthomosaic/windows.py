"""An orthomosaic's pixels, a window at a time. A pixel's value never depends on the window that it is read in.

Overviews are not used: each program resamples them in its own way, and they may be older than the picture.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uavpipe.errors import PhotoError
from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.flight.orthomosaic.image import Block, Corners, Orthomosaic
from uavpipe.flight.picture import reporting_damage
from uavpipe.flight.pixels import Pixels, check_jpeg_block, resize_to

# Decoded while the file is open. Closing it frees GDAL's block cache, which would grow to 5% of the machine's memory.
BAND_PIXELS = 12_000_000


def read_rgba(mosaic: Orthomosaic, corners: Corners, step: int = 1, *, checking: bool = False) -> Pixels:
    """The means of squares of `step` pixels. Alpha is the share that has a picture, which no `damaged` block has.

    Raises PhotoError for other damage. Only `checking` notices it in JPEG blocks, which GDAL fills with grey.
    """
    x1, y1, x2, y2 = corners
    image_rgba = np.empty((-((y1 - y2) // step), -((x1 - x2) // step), 4), np.uint8)
    rows = max(BAND_PIXELS // (x2 - x1 + mosaic.block_px[0]) // step, 1) * step
    for top in range(y1, y2, rows):
        band = x1, top, x2, min(top + rows, y2)
        part_rgba = image_rgba[(top - y1) // step : (top - y1 + rows) // step]
        with reporting_damage(), open_geotiff(mosaic.path) as dataset:
            band_rgba = _read_sound(dataset, mosaic, band, checking)
        part_rgba[:] = _reduced(band_rgba, step)
    return image_rgba


def find_damage(mosaic: Orthomosaic, corners: Corners) -> list[Block]:
    """The blocks of a window that cannot be decoded."""
    damaged, blocks = [], mosaic.blocks_in(corners)
    at_once = max(BAND_PIXELS // (mosaic.block_px[0] * mosaic.block_px[1]), 1)
    for start in range(0, len(blocks), at_once):
        with reporting_damage(), open_geotiff(mosaic.path) as dataset:
            for block in blocks[start : start + at_once]:
                try:
                    with reporting_damage():
                        _read_sound(dataset, mosaic, mosaic.corners_of(block), checking=True)
                except PhotoError:
                    damaged.append(block)
    return damaged


def squared_rgb(mosaic: Orthomosaic, image_rgba: Pixels, scale: float = 1.0) -> Pixels:
    """Some of the mosaic's pixels, resized and made square on the ground."""
    (height, width), (x, y) = image_rgba.shape[:2], mosaic.squaring
    size = max(round(width * x * scale), 1), max(round(height * y * scale), 1)
    return resize_to(np.asarray(cv2.cvtColor(image_rgba, cv2.COLOR_RGBA2RGB)), size)


def read_values(dataset: Any, mosaic: Orthomosaic, corners: Corners) -> tuple[NDArray[Any], Pixels]:
    """H by W by 3 as stored, and H by W: 255 where there is a picture, else 0."""
    x1, y1, x2, y2 = corners
    window, bands = ((y1, y2), (x1, x2)), [*mosaic.bands, *filter(None, [mosaic.alpha])]
    values = np.empty((y2 - y1, x2 - x1, len(bands)), dataset.dtypes[0])
    dataset.read(bands, window=window, out=values.transpose(2, 0, 1))
    if mosaic.alpha or mosaic.has_mask:
        opacity = values[..., 3] if mosaic.alpha else dataset.read_masks(bands[0], window=window)
        shown = (opacity > 0).view(np.uint8) * np.uint8(255)
        colours = cv2.cvtColor(values, cv2.COLOR_RGBA2RGB) if mosaic.alpha else values
        # What the file hides is neither searched nor shown in the report.
        return colours if shown.all() else cv2.bitwise_and(colours, colours, mask=shown), shown
    if mosaic.nodata is not None and 0 <= mosaic.nodata < 2**16:
        # In all three colours, since one alone is at its end in any deep shade or glint.
        return values, ~np.asarray(cv2.inRange(values, (mosaic.nodata,) * 3, (mosaic.nodata,) * 3), np.uint8)
    return values, np.full(values.shape[:2], 255, np.uint8)


def _read_sound(dataset: Any, mosaic: Orthomosaic, corners: Corners, checking: bool) -> Pixels:
    """At full size, round the blocks that are known to be damaged."""
    x1, y1, x2, y2 = corners
    blocks = mosaic.blocks_in(corners)
    if not mosaic.damaged.isdisjoint(blocks):
        image_rgba = np.zeros((y2 - y1, x2 - x1, 4), np.uint8)
        for block in (block for block in blocks if block not in mosaic.damaged):
            left, top, right, bottom = np.clip(mosaic.corners_of(block), (x1, y1) * 2, (x2, y2) * 2).tolist()
            part_rgba = _read_sound(dataset, mosaic, (left, top, right, bottom), checking)
            image_rgba[top - y1 : bottom - y1, left - x1 : right - x1] = part_rgba
        return image_rgba
    if checking and dataset.compression and dataset.compression.name == "jpeg" and dataset.count == 3:
        with mosaic.path.open("rb") as file:
            for block in blocks:
                check_jpeg_block(dataset, file, block)
    values, shown = read_values(dataset, mosaic, corners)
    if values.dtype != np.uint8:
        values = np.minimum(values >> (mosaic.bits - 8), 255).astype(np.uint8)
    image_rgba = np.asarray(cv2.cvtColor(values, cv2.COLOR_RGB2RGBA))
    cv2.insertChannel(shown, image_rgba, 3)
    return image_rgba


def _reduced(image_rgba: Pixels, step: int) -> Pixels:
    if step == 1:
        return image_rgba
    extra_y, extra_x = (-side % step for side in image_rgba.shape[:2])
    whole = cv2.copyMakeBorder(image_rgba, 0, extra_y, 0, extra_x, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(whole, (whole.shape[1] // step, whole.shape[0] // step), interpolation=cv2.INTER_AREA))

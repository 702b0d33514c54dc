"""Small orthomosaics, in any CRS and layout."""

import cv2
import numpy as np
import rasterio
from rasterio import Affine
from rasterio.enums import ColorInterp

from uavpipe.flight.orthomosaic.header import read_orthomosaic

UTM, WEST, NORTH = "EPSG:32649", 707_000.0, 3_036_000.0
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}
SOIL, LEAF = (170, 130, 100), (70, 120, 50)


def grid(pixel_m):
    return Affine(pixel_m, 0, WEST, 0, -pixel_m, NORTH)


def write_tiff(path, image, pixel_m=0.02, *, colours=None, mask=None, **profile):
    bands = np.atleast_3d(image).transpose(2, 0, 1)
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    profile = {"driver": "GTiff", "crs": UTM, "transform": grid(pixel_m), "dtype": image.dtype} | size | profile
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "w", **profile) as tiff:
        if colours:
            tiff.colorinterp = [ColorInterp[name] for name in colours.split()]
        tiff.write(bands)
        if mask is not None:
            tiff.write_mask(mask)
    return path


def mosaic_of(path, image, pixel_m=0.02, **profile):
    return read_orthomosaic(write_tiff(path, image, pixel_m, **profile), path.name)


def paint_trees(size_m, trees_m, pixel_m=0.02):
    """Mottled green discs on smooth soil. `trees_m` has x and y from the top left, and the radius."""
    width, height = (round(side_m / pixel_m) for side_m in size_m)
    light = np.random.default_rng(0).uniform(0.3, 1.7, (round(size_m[1] / 0.06), round(size_m[0] / 0.06), 1))
    leaves_rgb = cv2.resize((light * LEAF).astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    crowns = np.zeros((height, width), np.uint8)
    for x, y, radius in (np.array(trees_m) / pixel_m).round().astype(int).tolist():
        cv2.circle(crowns, (x, y), radius, 1, -1)
    return np.where(crowns[..., None], leaves_rgb, np.array(SOIL, np.uint8))


def spoil_block(path, row, column):
    with rasterio.open(path) as tiff:
        at, size = (int(tiff.get_tag_item(f"BLOCK_{of}_{column}_{row}", "TIFF", 1)) for of in ("OFFSET", "SIZE"))
    with path.open("r+b") as file:
        file.seek(at + size // 3)
        file.write(b"\xff\xd9" * (size // 4))

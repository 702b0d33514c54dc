"""One mosaic from those of several results."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.warp
import shapely
from pyproj import CRS
from rasterio import Affine
from rasterio.errors import CRSError, RasterioError

from uavpipe.flight.camera import Floats
from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.flight.pixels import Pixels
from uavpipe.publish.mosaic import Mosaic
from uavpipe.publish.stitching import COARSEST_M, MAX_SHOWN_PX, within_limits

_UNREADABLE = (RasterioError, CRSError)


def join_mosaics(shifts_m: Mapping[Path, Floats], crs: CRS) -> Mosaic | None:
    """Each file moved east and north by its shift, the earlier on top. Missing and damaged ones are passed over."""
    found, target = {}, rasterio.CRS.from_user_input(crs)
    with rasterio.Env():  # which keeps GDAL's complaints off the terminal
        for path in filter(Path.is_file, shifts_m):
            with suppress(*_UNREADABLE), open_geotiff(path) as tiff:
                bounds = rasterio.warp.transform_bounds(tiff.crs, target, *tiff.bounds)
                found[path] = [*np.add(bounds, np.tile(shifts_m[path], 2)), tiff.res[0]]
        if not found:
            return None
        paths, (bounds, cells_m) = list(found), np.hsplit(np.array(list(found.values())), [4])
        boxes = shapely.box(*bounds.T)
        usual_m = float(np.average(cells_m[:, 0], weights=shapely.area(boxes)))
        cell_m = max(usual_m, math.sqrt(shapely.union_all(boxes).area / MAX_SHOWN_PX))
        kept, least_m = within_limits(bounds, max(cell_m, COARSEST_M))
        cell_m = float(f"{max(cell_m, least_m):.2g}")
        west, south, east, north = bounds[kept].T / cell_m
        ends = np.column_stack([np.floor(-north), np.floor(west), np.ceil(-south), np.ceil(east)]).astype(int)
        corner = ends[:, :2].min(axis=0)
        image_rgba = np.zeros((*(ends[:, 2:].max(axis=0) - corner), 4), np.uint8)
        for row, (top, left, bottom, right) in zip(kept, ends.tolist(), strict=True):
            part = image_rgba[top - corner[0] : bottom - corner[0], left - corner[1] : right - corner[1]]
            if not part[..., 3].all():
                east_m, north_m = shifts_m[paths[row]]
                with suppress(*_UNREADABLE):
                    _fill(
                        part,
                        paths[row],
                        target,
                        Affine(cell_m, 0, left * cell_m - east_m, 0, -cell_m, -top * cell_m - north_m),
                    )
    return Mosaic(image_rgba, Affine(cell_m, 0, corner[1] * cell_m, 0, -cell_m, -corner[0] * cell_m), crs)


def _fill(part_rgba: Pixels, path: Path, crs: rasterio.CRS, transform: Affine) -> None:
    """The cells that are still empty. Over one mosaic, one map projection is linear in another."""
    with open_geotiff(path) as tiff:
        # A power of two is read straight from an overview, and GDAL's resampling is many times as slow as OpenCV's.
        reduction = 2 ** max(round(math.log2(transform.a / tiff.res[0])), 0)
        height, width = (max(side // reduction, 1) for side in tiff.shape)
        bands = [*tiff.read((1, 2, 3), out_shape=(3, height, width)), tiff.read_masks(1, out_shape=(height, width))]
        east, north = rasterio.warp.transform(
            tiff.crs, crs, *tiff.xy([0, 0, tiff.height], [0, tiff.width, 0], offset="ul")
        )
    corners = np.column_stack(
        [(np.array(east) - transform.c) / transform.a, (np.array(north) - transform.f) / transform.e]
    )
    # To OpenCV a pixel's middle is at whole numbers.
    matrix = cv2.getAffineTransform(
        *(np.array(each, np.float32) - 0.5 for each in ([(0, 0), (width, 0), (0, height)], corners))
    )
    laid_rgba = cv2.warpAffine(cv2.merge(bands), matrix, part_rgba.shape[1::-1], flags=cv2.INTER_NEAREST)
    np.copyto(part_rgba.view(np.uint32), laid_rgba.view(np.uint32), where=part_rgba[..., 3:] == 0)

"""A GeoTIFF of heights that the user supplies: a surface model, or heights above the ground."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio.enums import ColorInterp, Resampling
from rasterio.env import set_gdal_config
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from scipy import ndimage

from uavpipe.errors import InputError
from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.flight.orthomosaic.header import to_lon_lat
from uavpipe.survey.canopy.grid import BLOCK_CELLS, Cells, Plane
from uavpipe.survey.frame import WGS84, Frame

REMEDY = "give a one-band GeoTIFF of surface or canopy heights"
FOOT_M = 0.3048
UNITS_M = {"cm": 0.01, "mm": 0.001, "ft": FOOT_M, "foot": FOOT_M, "feet": FOOT_M, "us survey foot": 1200 / 3937}
EARTHLY_M = (-500.0, 9000.0)  # other values mark gaps, whether or not the file says so
COARSEST_PIXEL_M = 1.05  # a crown must be a few pixels wide
# The file's kind is told from a few squares of it, each wide enough to hold some ground.
SAMPLES_ACROSS, SAMPLE_M, SAMPLE_PX = 8, 20.0, 96
GROUND_NOISE_M = 0.5  # how far from zero the ground lies in heights above it
TALLEST_TREE_M = 60.0
CACHE_BYTES = 128 << 20  # of decoded blocks. GDAL would keep 5% of the machine's memory, in each process
HIGHEST_RIM_M = 3.0  # where crowns begin, in a file that leaves the ground out


@dataclass(frozen=True)
class Heights:
    """A checked file. No pixels are held."""

    path: Path
    outline_lon_lat: shapely.Polygon
    pixel_m: float
    scale_m: float  # for each unit of a pixel's value
    offset_m: float
    nodata: float | None
    above_ground: bool = False  # canopy heights, and not a surface model
    gaps_are_ground: bool = False

    def outline(self, frame: Frame) -> shapely.Geometry:
        """The file's rectangle in a frame."""
        to_frame = Transformer.from_crs(4326, frame.crs, always_xy=True)
        return shapely.make_valid(shapely.transform(self.outline_lon_lat, to_frame.transform, interleaved=False))

    def block_m(self, frame: Frame, block_ij: Cells, cell_m: float) -> Plane:
        """The heights of one block of the frame's cells; rows run northwards."""
        set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)  # for good: a worker's other threads share it
        west, north = (block_ij + np.array([0, BLOCK_CELLS])) * cell_m
        with (
            _opened(self.path) as dataset,
            WarpedVRT(
                dataset,
                crs=frame.crs.to_wkt(),
                transform=rasterio.Affine(cell_m, 0, west, 0, -cell_m, north),
                width=BLOCK_CELLS,
                height=BLOCK_CELLS,
                resampling=Resampling.bilinear,
                src_nodata=self.nodata,
                nodata=np.nan,
                dtype="float64",
            ) as warped,
        ):
            heights_m = self.in_metres(warped.read(1)[::-1])
        if self.gaps_are_ground:
            y, x = (np.indices(heights_m.shape) + block_ij[::-1, None, None] + 0.5) * cell_m
            heights_m[np.isnan(heights_m) & shapely.contains_xy(self.outline(frame), x, y)] = 0
        return heights_m

    def in_metres(self, values: Any) -> Plane:
        """Pixel values, which may be masked, as heights; NaN in gaps."""
        values = np.ma.filled(values.astype(np.float64), np.nan)
        heights_m = values * self.scale_m + self.offset_m
        known = (heights_m > EARTHLY_M[0]) & (heights_m < EARTHLY_M[1]) & (values != self.nodata)
        return np.where(known, heights_m, np.nan).astype(np.float32)


def read_heights(path: Path) -> Heights:
    """Check a file and tell its kind from a sample of its values. Raises InputError."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file; {REMEDY}")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), _opened(path.absolute()) as dataset:
        heights = _described(path, dataset)
        samples = list(_samples(dataset, heights.pixel_m))
    heights = replace(heights, nodata=_nodata(heights, np.concatenate([sample.compressed() for sample in samples])))
    samples_m = [sample for sample in map(heights.in_metres, samples) if np.isfinite(sample).any()]
    if not samples_m:
        raise InputError(f"{path}: it holds no heights, only gaps; export it again")
    return _with_kind(heights, samples_m)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with open_geotiff(path, overviews=False) as dataset:
            yield dataset
    except RasterioError as error:
        raise InputError(f"{path}: it is not a GeoTIFF, or it is damaged; {REMEDY}") from error


def _described(path: Path, dataset: Any) -> Heights:
    bands = [kind for kind in dataset.colorinterp if kind != ColorInterp.alpha]
    if len(bands) != 1 or bands[0] == ColorInterp.palette or (dataset.dtypes[0] == "uint8" and dataset.scales[0] == 1):
        raise InputError(f"{path}: it is a picture, such as an orthomosaic or a hillshade, and not heights; {REMEDY}")
    rim = shapely.segmentize(shapely.box(0, 0, dataset.width, dataset.height), max(dataset.shape) / 8)
    crs, lon_lat = to_lon_lat(path, dataset, shapely.get_coordinates(rim))
    pixel_m = WGS84.line_length(*lon_lat.T) / rim.length
    if pixel_m > COARSEST_PIXEL_M:
        raise InputError(f"{path}: its pixels of {pixel_m:.1f} m are too coarse to show crowns; give 1 m or finer")
    # Heights are in the band's unit, else in that of the vertical axis, else in that of the map.
    unit_m = crs.axis_info[-1].unit_conversion_factor if crs.is_projected or len(crs.axis_info) > 2 else 1.0
    unit_m = UNITS_M.get(dataset.units[0].lower(), 1.0) if dataset.units[0] else unit_m
    outline = shapely.Polygon(lon_lat)
    scale_m, offset_m = dataset.scales[0] * unit_m, dataset.offsets[0] * unit_m
    return Heights(path.absolute(), outline, pixel_m, scale_m, offset_m, dataset.nodata)


def _samples(dataset: Any, pixel_m: float) -> Iterator[Any]:
    rows, columns = (min(side, round(SAMPLE_M / pixel_m)) for side in dataset.shape)
    for row in np.linspace(0, dataset.height - rows, min(SAMPLES_ACROSS, -(-dataset.height // rows)), dtype=int):
        for column in np.linspace(
            0, dataset.width - columns, min(SAMPLES_ACROSS, -(-dataset.width // columns)), dtype=int
        ):
            shape = (min(rows, SAMPLE_PX), min(columns, SAMPLE_PX))
            yield dataset.read(1, window=Window(column, row, columns, rows), out_shape=shape, masked=True)


def _nodata(heights: Heights, values: Any) -> float | None:
    """The value that marks gaps, which many files do not declare. It must be known before pixels are blended."""
    if heights.nodata is not None:
        return heights.nodata
    heights_m = heights.in_metres(values)
    if np.isnan(heights_m).any():
        return float(values[np.isnan(heights_m)][0])
    zero = values == 0
    return 0.0 if zero.any() and not zero.all() and heights_m[~zero].min() > HIGHEST_RIM_M else None


def _with_kind(heights: Heights, samples_m: list[Plane]) -> Heights:
    """Heights above the ground come down to zero around every tree, or else stand as islands among gaps."""
    lows_m, highs_m = np.array([np.nanpercentile(sample, [3, 99.5]) for sample in samples_m]).T
    if highs_m.max() > TALLEST_TREE_M:
        return heights
    wooded = highs_m >= min(highs_m.max(), 2 * GROUND_NOISE_M)
    low_m = np.median(np.abs(lows_m[wooded]))
    islands = np.median([ndimage.label(np.isfinite(sample))[1] for sample in samples_m])
    masked = bool(low_m < HIGHEST_RIM_M and (heights.nodata == 0 or (islands > 1 and low_m >= GROUND_NOISE_M)))
    return replace(heights, above_ground=masked or bool(low_m < GROUND_NOISE_M), gaps_are_ground=masked)

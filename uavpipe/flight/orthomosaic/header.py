"""Checking an orthomosaic's file: where it lies, which bands are its colours, and how bright its values run."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.transform
import xxhash
from numpy.typing import NDArray
from pyproj import CRS, Geod, Transformer
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.flight.orthomosaic.image import Orthomosaic
from uavpipe.flight.orthomosaic.windows import read_values

COLOURS = ("red", "green", "blue")
MAX_PIXELS = 10**11  # a day's work for a large machine
MAX_BLOCK_MB = 256  # GDAL decodes a block whole, in each thread that needs a pixel of it
PIXELS_M = (1e-5, 2.0)  # beyond these the CRS is wrong, or no crown could show
SAMPLES_ACROSS, SAMPLE_PX = 16, 48
WHITE_PERCENTILE = 99.9  # a few glints, or stray values, must not darken all the rest


def read_orthomosaic(path: Path, name: str) -> Orthomosaic:
    """Check a file, and hash its bytes. Raises InputError."""
    try:
        with open_geotiff(path) as dataset:
            mosaic = _described(path, name, dataset)
        if mosaic.bits > 8:
            mosaic = replace(mosaic, bits=_used_bits(mosaic))
        with path.open("rb") as file:
            return replace(mosaic, digest=hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    except (OSError, RasterioError) as error:
        raise InputError(f"{path}: it cannot be read to its end; check the disk, or copy it again") from error


def to_lon_lat(path: Path, dataset: Any, pixels_xy: Floats) -> tuple[CRS, Floats]:
    """A raster's CRS, and N by 2 of its pixels in WGS 84. Raises InputError if it has no place on the Earth."""
    crs = CRS(dataset.crs.to_wkt()) if dataset.crs else None
    if crs is None or dataset.transform.is_identity or not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{path}: it has no CRS that places it on the Earth; export it with one, inside the file")
    places = rasterio.transform.xy(dataset.transform, pixels_xy[:, 1], pixels_xy[:, 0], offset="ul")
    lon, lat = Transformer.from_crs(crs.to_2d(), 4326, always_xy=True).transform(*places)
    if not (np.abs(lat) <= 90).all():
        raise InputError(f"{path}: its coordinates do not fit its CRS, {crs.name}; export it with the right one")
    return crs, np.column_stack([lon, lat])


def _described(path: Path, name: str, dataset: Any) -> Orthomosaic:
    _check_size(path, dataset)
    size = np.array([dataset.width, dataset.height])
    crs, places = to_lon_lat(path, dataset, np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1), (0.5, 0.5)]) * size)
    across_m, down_m = (Geod(ellps="WGS84").inv(*places[:2].T, *places[2:4].T)[2] / size).tolist()
    if not PIXELS_M[0] <= min(across_m, down_m) <= max(across_m, down_m) <= PIXELS_M[1]:
        raise InputError(
            f"{path}: by its CRS, {crs.name}, its pixels are {across_m:.2g} by {down_m:.2g} m; "
            f"check the CRS, or export it with pixels of {PIXELS_M[1]:g} m or finer"
        )
    kinds = [kind.name for kind in dataset.colorinterp]
    bands, alpha = _colour_bands(path, dataset, kinds), kinds.index("alpha") + 1 if "alpha" in kinds else None
    has_mask = dataset.mask_flag_enums[bands[0] - 1] == [MaskFlags.per_dataset]
    return Orthomosaic(
        name,
        path.absolute(),
        "",
        dataset.width,
        dataset.height,
        lon_lat=((float(places[4, 0]) + 180) % 360 - 180, float(places[4, 1])),
        crs_wkt=crs.to_2d().to_wkt(),
        transform=tuple(dataset.transform)[:6],
        sides_m=(across_m, down_m),
        bands=bands,
        bits=8 * np.dtype(dataset.dtypes[0]).itemsize,
        block_px=dataset.block_shapes[0][::-1],
        alpha=None if has_mask else alpha,
        has_mask=has_mask,
        nodata=None if has_mask or alpha else dataset.nodata,
    )


def _check_size(path: Path, dataset: Any) -> None:
    if dataset.dtypes[0] not in ("uint8", "uint16"):
        raise InputError(f"{path}: its pixels are {dataset.dtypes[0]}, not colours; export it as 8- or 16-bit RGB")
    if dataset.width * dataset.height > MAX_PIXELS:
        raise InputError(
            f"{path}: {dataset.width} x {dataset.height} pixels is over the limit of {MAX_PIXELS // 10**9} gigapixels; "
            "cut it into parts, and join their results with `uavpipe merge`"
        )
    rows, columns = dataset.block_shapes[0]
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_MB << 20:
        raise InputError(f"{path}: it is stored in blocks of over {MAX_BLOCK_MB} MB; export it tiled, or as a COG")


def _colour_bands(path: Path, dataset: Any, kinds: list[str]) -> tuple[int, int, int]:
    """By their colour interpretation, else by their descriptions, else the first three of three or four."""
    for names in (kinds, [(text or "").strip().lower() for text in dataset.descriptions]):
        if set(COLOURS) <= set(names):
            red, green, blue = (names.index(colour) + 1 for colour in COLOURS)
            return red, green, blue
    if dataset.count > 4 or not set(kinds[:3]) <= {"gray", "undefined"}:
        raise InputError(f"{path}: its bands are not marked as red, green and blue; export it as RGB")
    return 1, 2, 3


def _used_bits(mosaic: Orthomosaic) -> int:
    """Many cameras fill 10, 12 or 14 of the 16. Whole bits, so that the sample's luck seldom changes the stretch."""
    values = np.concatenate([np.empty(0, np.uint16), *_samples(mosaic)])
    values = values[(values > 0) & (values < 2**16 - 1)]  # the ends may be gaps that the file does not declare
    return max(int(np.percentile(values, WHITE_PERCENTILE)).bit_length(), 8) if len(values) else 16


def _samples(mosaic: Orthomosaic) -> Iterator[NDArray[np.uint16]]:
    """The brightest colour of some pixels that have a picture."""
    xs, ys = (
        np.linspace(0, max(side - SAMPLE_PX, 0), min(SAMPLES_ACROSS, -(-side // SAMPLE_PX)), dtype=int).tolist()
        for side in (mosaic.width, mosaic.height)
    )
    for y in ys:
        with open_geotiff(mosaic.path) as dataset:  # anew for each row, which frees the blocks that GDAL has kept
            for x in xs:
                with suppress(RasterioError):
                    corners = x, y, min(x + SAMPLE_PX, mosaic.width), min(y + SAMPLE_PX, mosaic.height)
                    values, shown = read_values(dataset, mosaic, corners)
                    yield values.max(axis=2)[shown > 0]

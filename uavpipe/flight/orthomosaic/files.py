"""Telling maps from photos. A map's TIFF has a grid on the Earth, where a photo's has at most one GPS position."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uavpipe.errors import InputError
from uavpipe.flight.files import Listing
from uavpipe.flight.picture import without_warnings
from uavpipe.wording import listed

TIFF_SUFFIXES = {".tif", ".tiff"}
WORLD_SUFFIXES = (".tfw", ".TFW", ".tifw")
# Only its name tells a surface model from a terrain model or a vegetation index.
SURFACE_NAME = re.compile(r"(?<![a-z])(n?dsm|chm|dem)(?![a-z])|surface|height|elevation", re.IGNORECASE)
# GDAL would follow a mask or an overview that lies beside the file, in any format, and some formats name web addresses.
NO_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}


@dataclass(frozen=True)
class MosaicFiles:
    """Paths are absolute."""

    path: Path
    name: str
    surface: Path | None  # the folder's one surface model
    others: list[str]  # the names of its other rasters of one band


@contextmanager
def open_geotiff(path: Path, *, overviews: bool = True) -> Iterator[Any]:
    """A rasterio dataset of that one file, and only as a TIFF. Nothing is written beside it."""
    import rasterio  # here, since a flight of JPEGs does without

    with rasterio.Env(**NO_SIDECARS):
        with without_warnings():
            dataset = rasterio.open(path.absolute(), driver="GTiff")
            if not overviews or dataset.tags(ns="OVERVIEWS"):  # that tag names a file, or an address, that holds them
                dataset.close()
                dataset = rasterio.open(path.absolute(), driver="GTiff", OVERVIEW_LEVEL="NONE")
        with dataset:
            yield dataset


def mosaic_in(listing: Listing) -> MosaicFiles | None:
    """None if there is a photo or a video. Raises InputError unless the maps then hold just one picture."""
    bands = {}
    for path in listing.photos:
        if not (count := _map_bands(path)):
            return None
        bands[path] = count
    if listing.videos or not bands:
        return None
    pictures, planes = ([path for path in bands if (bands[path] >= 3) == colour] for colour in (True, False))
    if not pictures:
        raise InputError(
            f"{planes[0]}: a map of one band, and no picture; give the RGB orthomosaic, and heights with --heights"
        )
    if len(pictures) > 1:
        raise InputError(
            f"{listing.root}: holds {len(pictures)} orthomosaics ({listed(map(listing.name, pictures))}); "
            "run each by itself, and join the results with `uavpipe merge`"
        )
    surfaces = [path for path in planes if SURFACE_NAME.search(path.stem)]
    surface = surfaces[0] if len(surfaces) == 1 else None
    others = [listing.name(path) for path in planes if path != surface]
    return MosaicFiles(pictures[0], listing.name(pictures[0]), surface, others)


def without_maps(listing: Listing) -> tuple[Listing, list[str]]:
    """The listing less its orthomosaics and height rasters, and their names. Raises InputError if they are all."""
    maps = {path for path in listing.photos if _map_bands(path)}
    photos = [path for path in listing.photos if path not in maps]
    if maps and not photos and not listing.videos:
        raise InputError(
            f"{min(maps)}: an orthomosaic or another map, and this command takes photos; `uavpipe run` counts an "
            "orthomosaic, says whether it is fine enough, and lists its boxes in the detections layer"
        )
    return replace(listing, photos=photos), sorted(map(listing.name, maps))


def _map_bands(path: Path) -> int:
    """0 for a photo, and for a file that cannot be opened: reading it as a photo will say why."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(OSError, UnicodeError):  # rasterio's failures to open are OSErrors
            if path.is_file():
                with open_geotiff(path) as dataset:
                    has_world_file = any(path.with_suffix(suffix).exists() for suffix in WORLD_SUFFIXES)
                    return int(dataset.count) if has_world_file or not dataset.transform.is_identity else 0
    return 0

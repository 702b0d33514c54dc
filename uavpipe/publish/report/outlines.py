"""The map's shapes and backdrop, in centimetres east and south of the orchard's middle, whatever the result's CRS."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from pyproj import CRS, Transformer
from rasterio.enums import Resampling

from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.survey.shapes import has_place, local_crs

UNITS_A_METRE = 100
# An outline may move by this share of its area over its perimeter: a twentieth of a round crown's radius.
CROWN_SLACK = 0.1
BLOCK_SLACK = 0.005  # a block's edge must stay on the right side of its trees
BACKDROP_PIXELS, BACKDROP_SIDE_PX = 4_000_000, 8192  # what a phone draws smoothly, and its largest texture
BACKDROP_QUALITY = 60


def map_frame(crowns: gpd.GeoSeries) -> CRS | None:
    """Metres, with true north up. None if no tree has a place."""
    placed = crowns[has_place(crowns.to_numpy())]
    return local_crs(placed) if len(placed) else None


def outlines(shapes: gpd.GeoSeries, frame: CRS, slack: float) -> list[list[list[int]]]:
    """Each shape's rings, simplified. A ring is x, y of its first corner, then the steps to the others."""
    if shapes.empty:
        return []
    exact = shapes.to_numpy()
    tolerance = np.nan_to_num(slack * shapely.area(exact) / np.maximum(shapely.length(exact), 1e-12))
    simple = shapely.simplify(exact, tolerance, preserve_topology=False)
    parts, shape_of_part = shapely.get_parts(np.where(shapely.is_empty(simple), exact, simple), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    corners, ring_of_corner = shapely.get_coordinates(rings, return_index=True)
    places = _on_map(corners, shapes.crs, frame)
    starts = np.searchsorted(ring_of_corner, np.arange(len(rings) + 1))
    steps = np.diff(places, axis=0, prepend=0)
    steps[starts[:-1]] = places[starts[:-1]]
    flat = steps.ravel().tolist()
    found: list[list[list[int]]] = [[] for _ in exact]
    for shape, start, end in zip(shape_of_part[part_of_ring], starts[:-1], starts[1:], strict=True):
        found[shape].append(flat[2 * start : 2 * (end - 1)])  # the last corner repeats the first
    return found


def middles(shapes: gpd.GeoSeries, frame: CRS) -> list[list[int] | None]:
    """A point inside each shape, for its name: the middle of a slanting block's bounds may be in its neighbour."""
    points = shapely.point_on_surface(shapes.to_numpy())
    corners, rows = shapely.get_coordinates(points, return_index=True)
    places = dict(zip(rows.tolist(), _on_map(corners, shapes.crs, frame).tolist(), strict=True)) if len(rows) else {}
    return [places.get(row) for row in range(len(points))]


def backdrop_image(path: Path, frame: CRS) -> dict[str, Any]:
    """The mosaic, reduced, and the places of its top left, top right and bottom left corners."""
    with open_geotiff(path) as mosaic:
        width, height = mosaic.width, mosaic.height
        scale = min(1, (BACKDROP_PIXELS / (width * height)) ** 0.5, BACKDROP_SIDE_PX / max(width, height))
        shape = (max(1, int(height * scale)), max(1, int(width * scale)))
        rgb = mosaic.read((1, 2, 3), out_shape=(3, *shape), resampling=Resampling.average)
        mask = mosaic.read_masks(1, out_shape=shape)
        corners = np.column_stack(mosaic.xy([0, 0, height], [0, width, 0], offset="ul"))
        places = _on_map(corners, CRS(mosaic.crs), frame)
    webp = io.BytesIO()
    Image.fromarray(np.dstack([*rgb, mask])).save(webp, "WEBP", quality=BACKDROP_QUALITY, method=1)
    return {"webp": b64encode(webp.getvalue()).decode(), "corners": places.tolist()}


def _on_map(xy: NDArray[np.float64], crs: CRS, frame: CRS) -> NDArray[np.int64]:
    east_m, north_m = Transformer.from_crs(crs, frame, always_xy=True).transform(*xy.T)
    return np.asarray(np.rint(np.column_stack([east_m, -north_m]) * UNITS_A_METRE), np.int64)

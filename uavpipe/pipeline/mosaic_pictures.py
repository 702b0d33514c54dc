"""The pictures of an orthomosaic's result: the backdrop, and each tree's portrait."""

from collections.abc import Sequence

import numpy as np
import rasterio.warp
import shapely
from pyproj import Transformer
from rasterio import Affine

from uavpipe.pipeline.mosaic_mapping import MappedMosaic
from uavpipe.pipeline.pictures import take_portraits
from uavpipe.pipeline.publishing import Pictures
from uavpipe.publish.framing import Sitting, sitting_of
from uavpipe.publish.mosaic import Mosaic
from uavpipe.survey.work import Work


def picture_mosaic(mapped: MappedMosaic, work: Work) -> Pictures:
    return Pictures(_backdrop(mapped), take_portraits(_sittings(mapped), work))


def _backdrop(mapped: MappedMosaic) -> Mosaic:
    """The overview, north up, and moved as the mosaic was."""
    overview, ground, crs = mapped.overview, mapped.ground, mapped.ground.frame.utm
    to_map = Transformer.from_crs(ground.frame.crs, crs, always_xy=True).transform
    cell_m = overview.step * overview.mosaic.pixel_m
    west, south, east, north = shapely.transform(ground.outline, to_map, interleaved=False).bounds
    bands = np.zeros((4, max(round((north - south) / cell_m), 1), max(round((east - west) / cell_m), 1)), np.uint8)
    source = np.ascontiguousarray(overview.image_rgba.transpose(2, 0, 1))
    source[3] = overview.shown
    rasterio.warp.reproject(
        source,
        bands,
        src_transform=Affine(*(ground.matrix * (overview.step, overview.step, 1)).ravel()),
        src_crs=overview.mosaic.crs_wkt,
        dst_transform=Affine(cell_m, 0, west, 0, -cell_m, north),
        dst_crs=crs.to_wkt(),
    )
    east_m, north_m = np.subtract(to_map(*mapped.fit.offset_m), to_map(0.0, 0.0))
    return Mosaic(bands.transpose(1, 2, 0), Affine(cell_m, 0, west + east_m, 0, -cell_m, north + north_m), crs)


def _sittings(mapped: MappedMosaic) -> dict[str, Sequence[Sitting]]:
    """Of each tree in view: its crown, and any of its fruit that hangs beyond that."""
    layers, ground, mosaic = mapped.layers, mapped.ground, mapped.overview.mosaic
    trees = layers.trees[layers.trees.photos > 0].set_index("tree_id")
    crowns_m = trees.geometry.to_crs(ground.frame.crs).to_numpy()
    bounds = shapely.bounds(shapely.transform(crowns_m, lambda xy: ground.to_pixels(xy - mapped.fit.shift_m(xy))))
    boxes = layers.detections.merge(layers.fruit[["fruit_id", "tree_id"]], on="fruit_id")
    ends = {"x1": "min", "y1": "min", "x2": "max", "y2": "max", "size_px": "median"}
    fruit = boxes.assign(size_px=boxes.x2 - boxes.x1).groupby("tree_id").agg(ends).reindex(trees.index).to_numpy(float)
    both = np.hstack([np.fmin(bounds, fruit[:, :4])[:, :2], np.fmax(bounds, fruit[:, :4])[:, 2:]])
    windows = both.clip(0, (mosaic.width, mosaic.height) * 2).tolist()
    return {
        tree_id: [sitting_of(mosaic, window, fruit_px)]
        for tree_id, window, fruit_px in zip(trees.index, windows, fruit[:, 4], strict=True)
    }

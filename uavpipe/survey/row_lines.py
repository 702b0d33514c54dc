"""Hedgerows and tea beds: lines on the tree map, cut into lengths that are counted like trees."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.survey.crowns import Geometries
from uavpipe.survey.frame import Frame

LENGTH_M = 5.0  # long against the error of plain GPS along a row, which nothing but the row's ends corrects
WIDTH_SHARE = 0.85  # of the distance between rows: tea beds all but touch
MAX_WIDTH_M, LONE_WIDTH_M = 3.0, 2.0  # no hedge is wider, whatever the alley; that of a row with no neighbour
BESIDE_M = 30.0  # how far to either side the next row is looked for
MAX_LENGTHS = 300_000
SEAM_M = 0.001  # pared from each, so that reprojecting leaves no overlap and no spike
JOIN_M = 0.01  # each length reaches this far into the next before they are trimmed, so that a bend leaves no wedge


def cut_rows(trees: gpd.GeoDataFrame, source: str, length_m: float | None, width_m: float | None) -> gpd.GeoDataFrame:
    """A map in degrees, with each line replaced by polygons that do not overlap, such as `R3-007` for the row `R3`.

    Lengths are numbered from the start of the line, and name their row in `hedge`.
    """
    is_line = shapely.get_dimensions(trees.geometry.to_numpy()) == 1
    if not is_line.any():
        return trees
    metres = Frame.around(shapely.get_coordinates(trees.geometry[is_line])).crs
    lines, length_m = trees.geometry[is_line].to_crs(metres), length_m or LENGTH_M
    if lines.length.sum() > MAX_LENGTHS * length_m:
        raise InputError(
            f"{source}: its {lines.length.sum() / 1000:,.0f} km of rows make over {MAX_LENGTHS:,} lengths of "
            f"{length_m:g} m; keep only this farm's rows, or raise --row-length-m"
        )
    cut = [_lengths(line, length_m) for line in lines]
    lengths = trees.loc[lines.index.repeat([len(each) for each in cut])]
    axes = np.array([axis for each in cut for axis in each], object)
    spacings_m = lengths.assign(m=_spacings_m(axes)).groupby(level=0).m.transform("median").to_numpy()
    if width_m is None:
        widths_m = np.where(np.isnan(spacings_m), LONE_WIDTH_M, np.minimum(WIDTH_SHARE * spacings_m, MAX_WIDTH_M))
    else:
        widths_m = np.fmin(width_m, spacings_m)
    strips = _apart(shapely.buffer(axes, widths_m / 2, quad_segs=4, cap_style="flat"))
    numbers = lengths.groupby(level=0).cumcount() + 1
    lengths = lengths.assign(
        hedge=lengths.tree_id,
        tree_id=lengths.tree_id + "-" + numbers.astype("string").str.zfill(3),
        geometry=gpd.GeoSeries(strips, crs=metres).to_crs(trees.crs).make_valid(method="structure").array,
    )
    for hedge in lengths.hedge[shapely.area(strips) < 1e-4]:
        raise InputError(f"{source}: the row {hedge!r} lies on another row, or on itself; delete or redraw one")
    whole = pd.concat([trees[~is_line], lengths]).sort_index(kind="stable").reset_index(drop=True)
    for tree_id in whole.tree_id[whole.tree_id.duplicated()]:
        raise InputError(f"{source}: {tree_id!r} is the id of a tree and of a length of a row; rename one")
    return whole


def _lengths(line: shapely.Geometry, length_m: float) -> list[shapely.LineString]:
    """What is left over at the end of each part joins the last length, unless it is over half a length itself."""
    lengths = []
    for part in shapely.get_parts(line):
        starts_m = length_m * np.arange(max(round(part.length / length_m - 1e-3), 1))
        ends_m = np.append(starts_m[1:] + JOIN_M, part.length)
        corners_m = shapely.get_coordinates(part)
        along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
        for start_m, end_m in zip(starts_m, ends_m, strict=True):
            at_m = [start_m, *along_m[(along_m > start_m + 1e-3) & (along_m < end_m - 1e-3)], end_m]
            lengths.append(shapely.linestrings(*(np.interp(at_m, along_m, axis) for axis in corners_m.T)))
    return lengths


def _spacings_m(axes: Geometries) -> Floats:
    """From the middle of each length, square to it, to the nearest other; NaN if there is none."""
    before_m, after_m = (
        shapely.get_coordinates(shapely.line_interpolate_point(axes, share, normalized=True)) for share in (0.49, 0.51)
    )
    middles_m, steps_m = (before_m + after_m) / 2, after_m - before_m
    aside_m = BESIDE_M * steps_m[:, ::-1] * (1, -1) / np.linalg.norm(steps_m, axis=1, keepdims=True).clip(1e-12)
    squares = shapely.linestrings(np.stack([middles_m - aside_m, middles_m + aside_m], axis=1))
    own, other = shapely.STRtree(axes).query(squares, "intersects")
    own, other = own[own != other], other[own != other]
    spacings_m = np.full(len(axes), np.nan)
    np.fmin.at(spacings_m, own, shapely.distance(shapely.points(middles_m)[own], axes[other]))
    return spacings_m


def _apart(strips: Geometries) -> Geometries:
    """Shared ground goes to the earlier strip."""
    later, earlier = shapely.STRtree(strips).query(strips, "intersects")
    later, earlier, rests = later[earlier < later], earlier[earlier < later], strips.copy()
    while len(later):
        rows, first = np.unique(later, return_index=True)
        rests[rows] = shapely.difference(rests[rows], strips[earlier[first]])
        later, earlier = np.delete(later, first), np.delete(earlier, first)
    return np.asarray(shapely.buffer(rests, -SEAM_M, join_style="mitre"))

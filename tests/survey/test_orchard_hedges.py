from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely

from tests.survey.plantings import group_of
from uavpipe.errors import InputError
from uavpipe.survey.frame import Frame
from uavpipe.survey.inventory import read_trees
from uavpipe.survey.orchard import settle_orchard

METRES = Frame(115.8, 28.7).crs
ALONG, ACROSS = TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])


def straight(rows, length_m, gap_m=3.5):
    return [shapely.LineString(np.array([(0, gap_m * row), (length_m, gap_m * row)]) @ TURN) for row in range(rows)]


def arcs(rows):
    angles = np.linspace(0, 1.6, 15)
    return [
        shapely.linestrings(radius_m * np.cos(angles), radius_m * np.sin(angles))
        for radius_m in 15 + 3 * np.arange(rows)
    ]


def read(folder, lines, name="rows.gpkg", **options):
    rows = gpd.GeoDataFrame({"row": [f"R{n + 1}" for n in range(len(lines))]}, geometry=lines, crs=METRES)
    rows.to_crs(4326).to_file(folder / name)
    return read_trees(folder / name, **options).to_crs(METRES)


def flown(lines, seen, off_m, *, wide_m=1.4, **more):
    """Foliage of uneven width, in pieces that know nothing of the map's lengths."""
    rng = np.random.default_rng(0)
    plants = np.concatenate([shapely.line_interpolate_point(line, np.arange(0.3, line.length, 0.5)) for line in lines])
    foliage = shapely.union_all(shapely.buffer(plants, wide_m / 2 * rng.uniform(0.8, 1.1, len(plants)), quad_segs=3))
    seeds = shapely.multipoints(shapely.get_coordinates(rng.choice(plants, len(plants) // 7, replace=False)))
    crowns = shapely.get_parts(shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), foliage & seen))
    shapes = shapely.transform([seen, *crowns[shapely.area(crowns) > 0.3]], lambda at_m: at_m + off_m)
    return group_of(shapes[1:], shapes[0], heights_m=np.full(len(shapes) - 1, 1.8), **more)


def window(along_m, across_m):
    return shapely.transform(shapely.box(along_m[0], across_m[0], along_m[1], across_m[1]), lambda at_m: at_m @ TURN)


def overlap_m2(lengths):
    return lengths.area.sum() - lengths.union_all().area


@pytest.mark.parametrize("name", ["rows.gpkg", "rows.shp", "rows.geojson"])
def test_lines_are_cut_from_their_start(tmp_path, name):
    lengths = read(tmp_path, straight(3, 17), name)
    assert lengths.tree_id.tolist() == [f"R{row}-00{n}" for row in (1, 2, 3) for n in (1, 2, 3)]
    assert lengths.hedge.tolist() == ["R1"] * 3 + ["R2"] * 3 + ["R3"] * 3
    assert lengths.area.to_numpy() == pytest.approx(np.tile([5, 5, 7], 3) * 0.85 * 3.5, rel=0.01)
    assert lengths.attrs["source"] == name


def test_lengths_of_bent_rows_leave_no_wedge_and_share_no_ground(tmp_path):
    lengths = read(tmp_path, arcs(4), row_length_m=2, row_width_m=9)
    assert overlap_m2(lengths) == pytest.approx(0, abs=1e-4)
    assert lengths.is_valid.all()
    assert lengths.area.sum() == pytest.approx(3 * shapely.length(arcs(4)).sum(), rel=0.01)


def test_a_row_in_parts_is_numbered_on_across_its_gap(tmp_path):
    lengths = read(tmp_path, [shapely.MultiLineString([[(0, 0), (10, 0)], [(20, 0), (21, 0)]])])
    assert lengths.tree_id.tolist() == ["R1-001", "R1-002", "R1-003"]
    assert lengths.centroid.x.tolist() == pytest.approx([2.5, 7.5, 20.5], abs=0.02)


def test_rows_that_cannot_be_cut(tmp_path):
    with pytest.raises(InputError, match="lies on another row"):
        read(tmp_path, straight(1, 20) * 2)
    with pytest.raises(InputError, match="--row-length-m"):
        read(tmp_path, straight(4, 50_000), row_length_m=0.5)


@pytest.mark.parametrize(("gap_m", "wide_m"), [(3.5, 1.4), (1.5, 1.2)])
@pytest.mark.parametrize("off_m", [(2.5, -1.5), (-0.4, 2.9)])
def test_a_whole_plot_is_fitted_across_and_by_its_ends(tmp_path, off_m, gap_m, wide_m):
    lines = straight(4, 25, gap_m)
    group = flown(lines, window((-3, 28), (-2, 3 * gap_m + 2)), off_m, wide_m=wide_m)
    orchard = settle_orchard([group], read(tmp_path, lines))
    assert not orchard.fits[0].ambiguous
    assert orchard.fits[0].offset_m == pytest.approx(-np.array(off_m), abs=0.3)
    assert orchard.trees.height_m.tolist() == [1.8] * 20
    assert not len(orchard.others)


def test_with_no_end_in_sight_the_shift_is_across_the_rows_only(tmp_path):
    lines = straight(3, 80)
    group = flown(lines, window((30, 50), (-2, 9)), 2 * ALONG + 2.4 * ACROSS)
    (fit,) = settle_orchard([group], read(tmp_path, lines)).fits
    assert not fit.ambiguous
    assert fit.offset_m == pytest.approx(-2.4 * ACROSS, abs=0.2)


def test_a_bend_fixes_the_shift_along_the_rows(tmp_path):
    group = flown(arcs(3), shapely.box(4, 4, 30, 30), (1.5, -1.5))
    (fit,) = settle_orchard([group], read(tmp_path, arcs(3))).fits
    assert not fit.ambiguous
    assert fit.offset_m == pytest.approx([-1.5, 1.5], abs=0.4)


def test_amid_many_rows_it_takes_rtk_or_a_named_length(tmp_path):
    lines, seen = straight(14, 60), window((20, 40), (16, 30))
    lengths, group = read(tmp_path, lines), flown(lines, seen, 3 * ACROSS)
    assert settle_orchard([group], lengths).fits[0].ambiguous
    named = replace(group, pointed={"R7-007": 32 * ALONG + (21 + 3) * ACROSS})
    for sure, off_m in [(named, 3 * ACROSS), (flown(lines, seen, 0.1 * ACROSS, rtk=True), 0.1 * ACROSS)]:
        (fit,) = settle_orchard([sure], lengths).fits
        assert not fit.ambiguous
        assert fit.offset_m == pytest.approx(-off_m, abs=0.2)

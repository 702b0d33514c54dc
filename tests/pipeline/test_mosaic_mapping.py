"""Crowns and counts in painted orthomosaics, with boxes that are given."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio.warp
import shapely
from pyproj import Transformer
from rasterio import Affine

from tests.flight.mosaics import (
    LEAF,
    NORTH,
    SOIL,
    TILED,
    UTM,
    WEST,
    grid,
    mosaic_of,
    paint_trees,
    spoil_block,
    write_tiff,
)
from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.pipeline.known import Known
from uavpipe.pipeline.mosaic_mapping import map_mosaic
from uavpipe.pipeline.mosaic_pictures import picture_mosaic
from uavpipe.settings import RunSettings
from uavpipe.survey.canopy.heights import read_heights
from uavpipe.survey.inventory import read_trees
from uavpipe.survey.orthomosaic import crowns
from uavpipe.survey.orthomosaic.overview import look_over
from uavpipe.survey.work import InProcess

SIZE_M = 12, 8
TREES_M = np.array([(2, 2, 1.0), (6.2, 2.3, 1.3), (10, 1.8, 0.8), (2.3, 6, 1.2), (5.8, 5.7, 0.9), (9.8, 6.1, 1.1)])
PLACES = np.column_stack([WEST + TREES_M[:, 0], NORTH - TREES_M[:, 1]])
COUNTS = [0, 1, 2, 3, 4, 5]
# The last lies on open ground.
FRUIT = np.vstack([np.repeat(PLACES, COUNTS, axis=0) + np.linspace(-0.4, 0.4, 15)[:, None], [WEST + 4, NORTH - 4]])
IMAGE = paint_trees(SIZE_M, TREES_M)


def mapped(mosaic, *, coarse=False, window_px=4096, unsearched=None, **known):
    x, y = Transformer.from_crs(UTM, mosaic.crs_wkt, always_xy=True).transform(*FRUIT.T)
    centres, half = np.column_stack(~Affine(*mosaic.transform) @ (x, y)), 0.02 / np.array(mosaic.sides_m)
    boxes = {} if coarse else {mosaic.name: Boxes.of(np.hstack([centres - half, centres + half]))}
    overview, options = look_over(mosaic, window_px, InProcess()), {"settings": RunSettings(), "work": InProcess()}
    return map_mosaic(overview, boxes, unsearched or {}, classes=["fruit"], known=Known(**known), **options)


def in_order(result):
    """The tree nearest to each true one."""
    trees = result.layers.trees
    return trees.iloc[shapely.STRtree(trees.centroid).nearest(shapely.points(PLACES))]


def tree_map(path, shift_m=(0, 0), places=PLACES):
    ids = [f"{number:03}" for number in range(len(places))]
    gpd.GeoDataFrame({"tree_id": ids}, geometry=shapely.points(places + shift_m), crs=UTM).to_file(path)
    return read_trees(path)


def surface(path, width_m=12, tall=1.0):
    y, x = (np.indices((80, width_m * 10)) + 0.5) / 10
    domes = [2.5 * np.sqrt((1 - ((x - a) ** 2 + (y - b) ** 2) / r**2).clip(0)) for a, b, r in TREES_M]
    return read_heights(write_tiff(path, (100 + tall * np.max(domes, axis=0)).astype(np.float32), 0.1))


@pytest.mark.parametrize(
    ("crs", "pixel"),
    [
        (UTM, Affine.scale(0.02, -0.02)),
        (UTM, Affine.scale(0.02, 0.02)),
        (UTM, Affine.rotation(33) @ Affine.scale(0.02, -0.02)),
        ("EPSG:4326", Affine.scale(1.2e-7, -2.4e-7)),
        ("EPSG:3857", Affine.scale(0.025, -0.025)),
        ("+proj=tmerc +lon_0=113 +datum=WGS84 +units=us-ft", Affine.scale(0.07, -0.07)),
    ],
)
def test_any_grid_gives_the_same_trees_in_the_same_places(tmp_path, crs, pixel):
    middle = Transformer.from_crs(UTM, crs, always_xy=True).transform(WEST + 6, NORTH - 4)
    transform, bands = Affine.translation(*middle) @ pixel @ Affine.translation(-520, -340), np.zeros((3, 680, 1040))
    places = {"src_crs": UTM, "src_transform": grid(0.02), "dst_crs": crs, "dst_transform": transform}
    bands = rasterio.warp.reproject(IMAGE.transpose(2, 0, 1), bands.astype(np.uint8), **places)[0]
    result = mapped(mosaic_of(tmp_path / "a.tif", bands.transpose(1, 2, 0), crs=crs, transform=transform, nodata=0))
    layers, trees = result.layers, in_order(result)
    assert (len(layers.trees), layers.trees.crs) == (6, UTM)
    assert trees.fruit_count.tolist() == COUNTS
    assert shapely.get_coordinates(trees.centroid) == pytest.approx(PLACES, abs=0.1)
    assert trees.crown_area_m2.to_numpy() == pytest.approx(np.pi * TREES_M[:, 2] ** 2, rel=0.25)
    assert set(zip(trees.method, trees.coverage, trees.photos, strict=True)) == {("orthomosaic", 1, 1)}
    assert layers.fruit.diameter_mm.tolist() == pytest.approx([40] * 15, abs=0.2)
    assert layers.fruit.distance(shapely.multipoints(FRUIT)).max() < 0.002
    assert layers.detections.verdict.tolist() == ["counted"] * 15 + ["on no tree"]
    assert layers.footprints.area.tolist() == pytest.approx([96], rel=0.02)
    pictures = picture_mosaic(result, InProcess())
    columns, rows = np.array(~pictures.mosaic.transform @ tuple(PLACES.T), int)
    assert (np.argmax(pictures.mosaic.image_rgba[rows, columns], axis=1) == 1).all()
    assert set(pictures.portraits) == set(trees.tree_id)


def test_crowns_on_the_borders_of_blocks_are_found_once_whatever_the_window(tmp_path, monkeypatch):
    monkeypatch.setattr(crowns, "BLOCK_PX", 240)
    monkeypatch.setattr(crowns, "MARGIN_M", 2.0)
    mosaic = mosaic_of(tmp_path / "a.tif", IMAGE, **TILED)
    first, second = (mapped(mosaic, window_px=window_px).layers.trees for window_px in (150, 4096))
    assert sorted(first.fruit_count) == COUNTS
    assert first.equals(second)


def test_a_tree_in_a_gap_has_no_count_and_one_at_the_edge_has_its_coverage(tmp_path):
    mask = np.full(IMAGE.shape[:2], 255, np.uint8)
    mask[:200, :200] = mask[:, 512:] = 0
    mosaic = mosaic_of(tmp_path / "a.tif", IMAGE, mask=mask)
    for known in ({"inventory": tree_map(tmp_path / "a.gpkg")}, {"heights": surface(tmp_path / "dsm.tif")}):
        trees = in_order(result := mapped(mosaic, **known))
        assert trees.fruit_count.fillna(-1).tolist() == [-1, *COUNTS[1:]]
        assert trees.photos.tolist() == [0, 1, 1, 1, 1, 1]
        assert trees.coverage.tolist() == pytest.approx([0, 1, 0.69, 1, 1, 0.75], abs=0.13)
        assert any("No count for 1 tree" in note for note in result.notes)
    assert sorted(mapped(mosaic).layers.trees.coverage) == pytest.approx([0.69, 0.75, 1, 1, 1], abs=0.13)


def test_crowns_come_from_heights_as_far_as_those_reach(tmp_path):
    mosaic = mosaic_of(tmp_path / "a.tif", IMAGE)
    trees = in_order(result := mapped(mosaic, heights=surface(tmp_path / "dsm.tif", width_m=8)))
    assert (len(result.layers.trees), trees.fruit_count.tolist()) == (6, COUNTS)
    assert trees.height_m.tolist() == pytest.approx([2.5, 2.5, np.nan] * 2, abs=0.2, nan_ok=True)
    assert result.layers.fruit.geometry.z.max() == pytest.approx(102.5, abs=0.2)
    bare = mapped(mosaic, heights=surface(tmp_path / "dtm.tif", tall=0))
    assert in_order(bare).fruit_count.tolist() == COUNTS
    assert "dtm.tif was not used" in bare.notes[0]


def test_the_mosaic_is_moved_onto_the_tree_map(tmp_path):
    result = mapped(mosaic_of(tmp_path / "a.tif", IMAGE), inventory=tree_map(tmp_path / "a.gpkg", (1.5, -1)))
    assert result.layers.trees.set_index("tree_id").fruit_count.to_dict() == {f"00{n}": n for n in COUNTS}
    assert result.layers.fruit.distance(shapely.multipoints(np.add(FRUIT, (1.5, -1)))).max() < 0.1
    assert any("moved 1.8 m" in note for note in result.notes)


def test_an_id_is_not_guessed_in_the_middle_of_a_regular_planting(tmp_path):
    trees_m = [(x, y, 1) for x in (2, 6, 10) for y in (2, 6)]
    mosaic = mosaic_of(tmp_path / "a.tif", paint_trees(SIZE_M, trees_m))
    places = np.array([(WEST + x, NORTH - y) for x in range(-10, 23, 4) for y in range(-10, 19, 4)])
    in_place = mapped(mosaic, inventory=tree_map(tmp_path / "a.gpkg", places=places))
    assert in_place.layers.trees.fruit_count.count() == 6
    assert any("left where it lies" in note for note in in_place.notes)
    inventory = tree_map(tmp_path / "b.gpkg", (2, 0), places)
    unsure = mapped(mosaic, inventory=inventory)
    assert unsure.layers.trees.fruit_count[: len(places)].isna().all()
    spot = next(note for note in unsure.notes if "ambiguous" in note).split('"')[1].removesuffix("=TREE_ID")
    row = np.linalg.norm(places - np.array(spot.split(","), float), axis=1).argmin()
    named = mapped(mosaic, inventory=inventory, anchors={spot: f"{row:03}"})
    assert named.fit.offset_m == pytest.approx([2, 0], abs=0.15)
    with pytest.raises(InputError, match=r"not a place in a\.tif"):
        mapped(mosaic, inventory=inventory, anchors={"DJI_0001.JPG": "001"})


def test_crowns_that_are_mostly_cut_off_keep_their_fruit(tmp_path):
    trees = mapped(mosaic_of(tmp_path / "a.tif", IMAGE[:290, :490])).layers.trees
    assert trees.fruit_count.notna().all()
    assert trees.coverage.min() < 0.4


@pytest.mark.parametrize(("size_m", "radius_m"), [((12, 8), 1.5), ((8, 4), 0)])
def test_closed_canopy_is_counted_on_the_tree_map_as_it_lies(tmp_path, size_m, radius_m):
    mosaic = mosaic_of(tmp_path / "a.tif", paint_trees(size_m, [(0, 0, 20)]))
    inventory = tree_map(tmp_path / "a.gpkg").to_crs(UTM)
    result = mapped(mosaic, inventory=inventory.set_geometry(inventory.buffer(radius_m)) if radius_m else inventory)
    shown = 6 if size_m == (12, 8) else 2
    assert result.layers.trees.tree_id.tolist() == inventory.tree_id.tolist()
    assert result.layers.trees.fruit_count.tolist()[1:shown] == COUNTS[1:shown]
    assert result.fit.offset_m.tolist() == [0, 0]


def test_a_dense_planting_is_still_moved_onto_its_map(tmp_path):
    trees_m = np.array([(x, y, 1.2) for x in (1.3, 3.9, 6.5) for y in (1.3, 3.9)])
    mosaic = mosaic_of(tmp_path / "a.tif", paint_trees((7.8, 5.2), trees_m))
    inventory = tree_map(tmp_path / "a.gpkg", (1, 0), (WEST, NORTH) + trees_m[:, :2] * (1, -1))
    assert mapped(mosaic, inventory=inventory).fit.offset_m == pytest.approx([1, 0], abs=0.1)


def test_a_coarse_mosaic_gives_trees_and_no_counts(tmp_path):
    result = mapped(mosaic_of(tmp_path / "a.tif", paint_trees(SIZE_M, TREES_M, 0.08), 0.08), coarse=True)
    assert result.layers.trees.fruit_count.isna().tolist() == [True] * 6
    assert [(flaw.kind, flaw.fatal) for flaw in result.flaws] == [("mosaic_coarse", True)]
    assert any("too coarse" in note for note in result.notes)


def test_smooth_crowns_are_found_by_colour_and_a_lawn_is_not(tmp_path):
    smooth = np.where((IMAGE == SOIL).all(axis=2, keepdims=True), IMAGE, np.array(LEAF, np.uint8))
    assert in_order(mapped(mosaic_of(tmp_path / "a.tif", smooth))).fruit_count.tolist() == COUNTS
    smooth[:] = LEAF
    assert mapped(mosaic_of(tmp_path / "b.tif", smooth), coarse=True).layers.trees.empty


def test_bare_soil_gives_empty_layers(tmp_path):
    result = mapped(mosaic_of(tmp_path / "a.tif", IMAGE[:40, :40]))
    assert result.layers.trees.empty
    assert picture_mosaic(result, InProcess()).portraits == {}
    assert result.flaws[0].kind == "mosaic_no_trees"


def test_what_is_damaged_or_was_not_searched_is_reported_and_not_counted(tmp_path):
    write_tiff(tmp_path / "a.tif", IMAGE, compress="deflate", **TILED)
    spoil_block(tmp_path / "a.tif", 4, 1)
    mosaic, inventory = read_orthomosaic(tmp_path / "a.tif", "a.tif"), tree_map(tmp_path / "a.gpkg")
    result = mapped(mosaic, unsearched={(400, 0, 600, 200): "its worker stopped"}, inventory=inventory)
    trees, (lost,) = result.layers.trees, result.skipped
    assert trees.fruit_count.isna().tolist() == [False, False, True, False, False, False]
    assert 0.5 < trees.coverage[3] < 0.8
    assert "damaged in 1 block" in lost.reason
    assert "not searched in 1 window" in lost.reason
    assert result.layers.photos.reason.tolist() == [lost.reason]

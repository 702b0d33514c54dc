import geopandas as gpd
import pandas as pd
import pytest
import shapely

from tests.survey.plantings import inventory_of
from uavpipe.errors import InputError
from uavpipe.survey.inventory import read_trees
from uavpipe.survey.orchard import settle_orchard

UTM = "EPSG:32650"


def crown(east_m, width_m=2.0):
    return shapely.box(400_000 + east_m, 3_170_000, 400_000 + east_m + width_m, 3_170_002)


def result(folder, crowns, **columns):
    """The trees layer of a result, from pairs of id and outline."""
    ids, outlines = zip(*crowns, strict=True)
    columns = {"tree_id": ids, "fruit_count": 5, "crown_area_m2": 4.0} | columns
    gpd.GeoDataFrame(columns, geometry=list(outlines), crs=UTM).to_file(folder / "yield.gpkg", layer="trees")
    return folder / "yield.gpkg"


def table(folder, cells):
    rows = "".join(f"{number};113.123456;28.5;{cell}\n" for number, cell in enumerate(cells))
    (folder / "map.csv").write_text(f"tree_id;lon;lat;Exclude\n{rows}", "utf-8")
    return folder / "map.csv"


def test_exclude_as_people_write_it(tmp_path):
    yes, no = ["1", "1,0", "TRUE", "Yes", "x", "X", "是", "１"], ["", "0", "0.0", "false", "No", "否", "NULL", "-"]
    assert read_trees(table(tmp_path, yes + no)).exclude.tolist() == [True] * len(yes) + [False] * len(no)


@pytest.mark.parametrize("cell", ["dead", "2", "10"])
def test_exclude_is_not_guessed(tmp_path, cell):
    with pytest.raises(InputError, match=f"row 3: 'exclude' is '{cell}'"):
        read_trees(table(tmp_path, ["", cell]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("kind", ["boolean", "Int64"])
@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".kml"])
def test_exclude_as_a_gis_stores_it(tmp_path, suffix, kind):
    columns = {"tree_id": ["a", "b", "c"], "exclude": pd.array([True, False, None], "boolean").astype(kind)}
    trees = gpd.GeoDataFrame(columns, geometry=[crown(0), crown(3), crown(6)], crs=UTM)
    trees.to_crs(4326).to_file(tmp_path / f"map{suffix}", driver="KML" if suffix == ".kml" else None)
    assert read_trees(tmp_path / f"map{suffix}").exclude.tolist() == [True, False, False]


def test_split_and_added_crowns_get_ids(tmp_path):
    crowns = [("T1", crown(0, 0.5)), ("T1", crown(0.5, 1.5)), ("T1-2", crown(3)), (None, crown(6))]
    trees = read_trees(result(tmp_path, [*crowns, ("added-001", crown(9)), ("", crown(12))]))
    assert trees.tree_id.tolist() == ["T1-3", "T1", "T1-2", "added-002", "added-001", "added-003"]


def test_a_crown_pasted_onto_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="feature 2: the id 'T1' is also that of feature 1"):
        read_trees(result(tmp_path, [("T1", crown(0)), ("T1", crown(0.2))]))


def test_the_crowns_of_an_ambiguous_run_give_way_to_the_mapped_ones(tmp_path):
    crowns = [("auto-001", crown(0)), ("T2", crown(3)), ("unsure-001", crown(1.4)), ("unsure-002", crown(20))]
    assert read_trees(result(tmp_path, crowns)).tree_id.tolist() == ["auto-001", "T2", "unsure-002"]


def test_lengths_of_hedge_stay_hedges(tmp_path):
    path = result(tmp_path, [("R1-001", crown(0)), ("T1", crown(3))], hedge=["R1", None])
    assert read_trees(path).hedge.fillna("none").tolist() == ["R1", "none"]


def test_a_point_that_no_photo_showed_comes_back_as_a_point(tmp_path):
    point = shapely.Point(400_000, 3_170_000)
    (circle,) = settle_orchard([], inventory_of([point])).trees.geometry
    redrawn = shapely.affinity.scale(circle, 1.1, 1)
    shapes = read_trees(result(tmp_path, [("a", circle), ("b", redrawn), ("c", point.buffer(1))])).to_crs(UTM).geometry
    assert shapes.geom_type.tolist() == ["Point", "Polygon", "Polygon"]
    assert shapes[0].distance(point) < 0.001

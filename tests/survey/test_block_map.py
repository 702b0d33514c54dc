import geopandas as gpd
import pytest
import shapely

from tests.count.layouts import CORNER_M, UTM, outlines
from uavpipe.errors import InputError
from uavpipe.survey.block_map import read_blocks

BLOCKS = outlines(**{"007": (0, 0, 30, 20), "东坡": (29, 0, 60, 20)})


def saved(folder, blocks, name="blocks.geojson"):
    blocks.to_file(folder / name, driver="KML" if name.endswith(".kml") else None)
    return folder / name


def assert_same(blocks, names=("007", "东坡")):
    assert blocks.block.tolist() == list(names)
    assert blocks.crs == "EPSG:4326"
    assert (blocks.to_crs(UTM).hausdorff_distance(BLOCKS.to_crs(UTM)) < 0.01).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".kml"])
def test_formats(tmp_path, suffix):
    blocks = BLOCKS.rename(columns={"block": "Name"}).to_crs("EPSG:4326" if suffix == ".kml" else "EPSG:4546")
    assert_same(read_blocks(saved(tmp_path, blocks, f"map{suffix}")))


def test_a_table_of_wkt_from_chinese_windows(tmp_path):
    rows = [f"{name};{shape.wkt}" for name, shape in BLOCKS.to_crs(UTM).to_numpy()]
    (tmp_path / "map.csv").write_text("\n".join(["林场", "地块;WKT", *rows]), "gbk")
    assert_same(read_blocks(tmp_path / "map.csv", crs=UTM, encoding="gbk"))


def test_an_earlier_result_gives_its_blocks(tmp_path):
    BLOCKS[:1].to_file(tmp_path / "yield.gpkg", layer="trees")
    blocks = outlines(**{"007": (0, 0, 30, 20), "东坡": (29, 0, 60, 20), "(no block)": (0, 0, 9, 9)})
    blocks.to_file(tmp_path / "yield.gpkg", layer="blocks")
    assert_same(read_blocks(tmp_path / "yield.gpkg"))


def test_closed_lines_are_outlines_and_the_nameless_are_numbered(tmp_path):
    assert_same(read_blocks(saved(tmp_path, gpd.GeoDataFrame(geometry=BLOCKS.boundary), "a.gpkg")), ["1", "2"])
    assert_same(read_blocks(saved(tmp_path, BLOCKS.assign(block=[None, "1"]))), ["2", "1"])


def test_rows_of_one_name_are_one_block(tmp_path):
    blocks = outlines(a=(0, 0, 10, 10), b=(5, 0, 15, 10), c=(50, 0, 60, 10)).assign(block="A", id=[1, 2, 3])
    assert read_blocks(saved(tmp_path, blocks)).to_crs(UTM).area.tolist() == [pytest.approx(250, rel=1e-3)]


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (BLOCKS.set_geometry(BLOCKS.representative_point()), "feature 1: a block is an outline, not a point"),
        (gpd.GeoDataFrame(geometry=[shapely.LineString([CORNER_M, CORNER_M + 9])], crs=UTM), "does not end where"),
        (outlines(a=(0, 0, 50, 50), b=(45, 0, 90, 50)), "'a' and 'b' share 250 m²"),
        (outlines(a=(0, 0, 50, 2), b=(0, 0, 50, 2)), "'a' and 'b' share"),
        (BLOCKS[:0], "holds no blocks"),
    ],
)
def test_refusals(tmp_path, blocks, message):
    with pytest.raises(InputError, match=message):
        read_blocks(saved(tmp_path, blocks))


def test_a_missing_crs_names_the_option(tmp_path):
    path = saved(tmp_path, BLOCKS.to_crs(UTM), "map.shp")
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match="name it with --blocks-crs"):
        read_blocks(path)
    assert_same(read_blocks(path, crs=UTM))


def test_blocks_whose_names_excel_has_lost_are_not_joined(tmp_path):
    rows = [f"{name};{shape.wkt}" for name, shape in zip(("东坡", "西坡"), BLOCKS.geometry, strict=True)]
    (tmp_path / "map.csv").write_bytes("\n".join(["block;WKT", *rows]).encode("cp1252", "replace"))
    with pytest.raises(InputError, match=r"row 2: '\?\?' has lost letters"):
        read_blocks(tmp_path / "map.csv")

import json
import sqlite3
import threading
import zipfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from uavpipe.errors import InputError
from uavpipe.publish.tables import write_csv
from uavpipe.survey.inventory import read_trees
from uavpipe.survey.table import read_table

LONLAT = [[113.1234, 28.5], [113.1235, 28.5001]]
POINT = {"type": "Point", "coordinates": LONLAT[0]}


def orchard(crs="EPSG:4326"):
    columns = {"tree_id": ["007", "油茶2"], "block": ["东坡", None], "height_m": [2.125, np.nan]}
    return gpd.GeoDataFrame(columns, geometry=shapely.points(LONLAT), crs="EPSG:4326").to_crs(crs)


def assert_is_orchard(trees):
    assert list(trees) == ["tree_id", "block", "height_m", "exclude", "hedge", "geometry"]
    assert trees.crs.to_epsg() == 4326
    assert trees.tree_id.tolist() == ["007", "油茶2"]
    assert trees.block.fillna("none").tolist() == ["东坡", "none"]
    np.testing.assert_equal(trees.height_m.to_numpy(), [2.125, np.nan])
    np.testing.assert_allclose(trees.get_coordinates(), LONLAT, rtol=0, atol=1e-7)


def saved(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def geojson(*features, **members):
    features = [{"type": "Feature", "properties": properties, "geometry": shape} for properties, shape in features]
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read_trees(path, **options)
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4490", "EPSG:4547", "EPSG:4526", "EPSG:32649"])
@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
def test_formats_and_crss(tmp_path, suffix, crs):
    orchard(crs).to_file(tmp_path / f"map{suffix}")
    folder = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name} 果园!"))
    trees = read_trees(folder / f"map{suffix}")
    assert_is_orchard(trees)
    assert trees.attrs["source"] == f"map{suffix}"


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".csv"])
def test_outlines_in_cgcs2000(tmp_path, suffix):
    crowns, path = orchard("EPSG:4547"), tmp_path / f"map{suffix}"
    crowns = crowns.set_geometry(crowns.buffer(1.2))
    crowns.to_file(path, **{"GEOMETRY": "AS_WKT"} if suffix == ".csv" else {})
    trees = read_trees(path, crs="EPSG:4547" if suffix == ".csv" else None)
    assert trees.tree_id.tolist() == ["007", "油茶2"]
    assert trees.to_crs(crowns.crs).hausdorff_distance(crowns).max() < 0.001


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized")
def test_a_shapefile_cuts_long_names(tmp_path):
    trees = orchard().rename(columns={"tree_id": "tree_number", "height_m": "tree_height"})
    trees.assign(id=[1, 2]).to_file(tmp_path / "map.shp")
    assert_is_orchard(read_trees(tmp_path / "map.shp").drop(columns="id"))


def test_what_only_looks_spoiled_is_kept(tmp_path):
    ids = ["Mar-01", "3-1", "1.2.3", "2E10", "12-ABC", "T7?"]
    text = "tree_id,x,y,lon,lat\n" + "".join(f"{name},{n},1,113.123456,28.5\n" for n, name in enumerate(ids))
    assert read_trees(saved(tmp_path, "map.csv", text)).tree_id.tolist() == ids


def test_notepad_adds_txt(tmp_path):
    assert_is_orchard(read_trees(saved(tmp_path, "map.csv.txt", CSV)))
    assert "there is map.csv.txt" in refusal(tmp_path / "map.csv")


def test_zipped_shapefile_from_a_mac(tmp_path):
    orchard("EPSG:4547").to_file(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "map.ZIP", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, f"farm/{part.name.upper()}")
        archive.writestr("__MACOSX/farm/._A.SHP", "resource fork")
    assert_is_orchard(read_trees(tmp_path / "map.ZIP"))


def test_shapefile_without_its_side_files(tmp_path):
    path = tmp_path / "map.shp"
    orchard("EPSG:4547").to_file(path, encoding="gbk")
    assert_is_orchard(read_trees(path))
    path.with_suffix(".cpg").write_text("System")
    assert "--encoding" in refusal(path)
    path.with_suffix(".cpg").unlink()
    assert "--encoding" in refusal(path)
    path.with_suffix(".prj").unlink()
    assert "--trees-crs" in refusal(path, encoding="gbk")
    assert_is_orchard(read_trees(path, encoding="gbk", crs="EPSG:4547"))
    path.with_suffix(".dbf").unlink()
    assert ".dbf file is missing" in refusal(path)


def test_utf8_shapefile_without_cpg(tmp_path):
    orchard().assign(block=["你", "张"]).to_file(tmp_path / "map.shp")  # Both end in a byte that Latin-1 calls a space.
    (tmp_path / "map.cpg").unlink()
    assert read_trees(tmp_path / "map.shp").block.tolist() == ["你", "张"]


def test_geopackage_layers_keys_and_open_edits(tmp_path):
    path = tmp_path / "farm.gpkg"
    orchard().assign(tree_id=[7, 9]).to_file(path, layer="a", FID="tree_id", SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        editor.execute("UPDATE a SET tree_id = 8 WHERE tree_id = 9")
        assert read_trees(path).tree_id.tolist() == ["7", "8"]
    orchard().to_file(path, layer="b")
    assert "'a', 'b'" in refusal(path)
    orchard().to_file(path, layer="Trees")
    assert_is_orchard(read_trees(path))


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_geopackage_without_crs(tmp_path):
    orchard().set_crs(None, allow_override=True).to_file(tmp_path / "map.gpkg")
    assert "--trees-crs" in refusal(tmp_path / "map.gpkg")


KML = """<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document>
<Folder><name>East</name><Placemark><name>007</name><ExtendedData><Data name="block"><value>东坡</value></Data>
<SchemaData><SimpleData name="height_m">2.125</SimpleData></SchemaData></ExtendedData>
<Point><coordinates>113.1234,28.5,80</coordinates></Point></Placemark></Folder>
<Folder><Folder><Placemark><name>油茶2</name><Point><coordinates>
113.1235, 28.5001 </coordinates></Point></Placemark></Folder></Folder></Document></kml>"""


def test_kml_and_kmz_with_folders(tmp_path):
    assert_is_orchard(read_trees(saved(tmp_path, "map.kml", KML)))
    with zipfile.ZipFile(tmp_path / "map.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    assert_is_orchard(read_trees(tmp_path / "map.kmz"))


def test_kml_outlines_as_gdal_writes_them(tmp_path):
    ring = shapely.box(113, 28, 113.3, 28.3) - shapely.box(113.1, 28.1, 113.2, 28.2)
    crowns = [ring, shapely.MultiPolygon([shapely.box(114, 28, 114.1, 28.1), shapely.box(115, 28, 115.1, 28.1)])]
    orchard().set_geometry(crowns, crs="EPSG:4326").to_file(tmp_path / "map.kml", driver="KML")
    trees = read_trees(tmp_path / "map.kml")
    assert trees.tree_id.tolist() == ["007", "油茶2"]
    assert shapely.equals(trees.geometry.to_numpy(), crowns).all()


def test_geojson_ids_and_shapes_are_tidied(tmp_path):
    bow_tie = {"type": "Polygon", "coordinates": [[[1, 1, 5], [2, 2, 5], [2, 1, 5], [1, 2, 5], [1, 1, 5]]]}
    text = geojson(
        ({"tree_id": 7.0}, {"type": "MultiPoint", "coordinates": [[1, 2, 3]]}),
        ({"tree_id": "2024-01-02"}, bow_tie),
        ({"tree_id": 2**60 + 1}, {"type": "Polygon", "coordinates": [[[1, 1], [2, 2], [2, 1]]]}),
    )
    trees = read_trees(saved(tmp_path, "map.geojson", text, "utf-8-sig"))
    assert trees.tree_id.tolist() == ["7", "2024-01-02", str(2**60 + 1)]
    assert trees.geom_type.tolist() == ["Point", "MultiPolygon", "Polygon"]
    assert trees.is_valid.all()
    assert not trees.has_z.any()


CSV = "tree_id,block,height_m,lon,lat\n007,东坡,2.125,113.1234,28.5\n油茶2,,,113.1235,28.5001\n"
SAVED_AS = {
    "plain": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "decimal commas": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "title and blank rows": 'Tree,\n"Farm 3, spring\n\n' + CSV.replace("\n", "\n,,,,\n\n"),
    "other names": CSV.replace("tree_id", "Tree ID").replace("lon,lat", "LONGITUDE,Latitude (°)"),
    "padded": CSV.replace(",", " , ").replace("007", '"007"'),
    "units in cells": CSV.replace("2.125,113.1234", "2.125 m,113.1234°"),
    "units and total rows": CSV.replace("lat\n", "lat\n,,(m),deg,deg\n") + "Total,,2.125,226.2469,57.0001\n",
    "excel text": CSV.replace("007", '="007"').replace(",,,", ",,N/A,"),
    "wkt": 'WKT,tree_id,block,height_m\nPOINT Z (113.1234 28.5 9),007,东坡,2.125\n"POINT (113.1235 28.5001)",油茶2',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_as_people_save_it(tmp_path, form):
    assert_is_orchard(read_trees(saved(tmp_path, "map.csv", SAVED_AS[form])))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(tmp_path, encoding):
    path = saved(tmp_path, "map.csv", CSV, encoding)
    assert "--encoding" in refusal(path)
    assert "--encoding" in refusal(path, encoding="klingon")
    assert_is_orchard(read_trees(path, encoding=encoding))


def test_x_and_y_need_their_crs(tmp_path):
    trees, path = orchard("EPSG:4547"), tmp_path / "map.csv"
    table = pd.DataFrame(trees.drop(columns="geometry"))
    table.assign(X=trees.geometry.x, Y=trees.geometry.y).to_csv(path)
    assert "--trees-crs" in refusal(path)
    assert "not known" in refusal(path, crs="EPSG:45470")
    assert "no place" in refusal(path, crs="EPSG:4326")
    assert_is_orchard(read_trees(path, crs="EPSG:4547"))
    table.assign(Y=trees.geometry.x, X=trees.geometry.y).to_csv(path)
    assert "swapped" in refusal(path, crs="EPSG:4547")
    assert "degrees" in refusal(saved(tmp_path, "map.csv", CSV), crs="EPSG:4547")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("tree_id,lon,lat\n", "no trees"),
        ("lon,lat\n1,2", "no tree ids"),
        ("id,name,lon,lat\n1,a,1,2", "'id' and 'name'"),
        ("tree_id,place\na,b", "no coordinates"),
        ("title\n\ntree_id,lon,lat\na,1,2\n\n,1,2", "row 6: 'tree_id' is empty"),
        ("tree_id,lon,lat\na,1,2\na ,1,3", "row 3: the id 'a' is also that of row 2"),
        ("tree_id,lon,lat\na,28.5,113.1", "row 2: 28.5, 113.1 look swapped"),
        ("tree_id,lon,lat\na,500000,3100000", "row 2: 500000, 3100000 is no place"),
        ("tree_id,lon,lat\na,0,0", "row 2: the position is 0, 0"),
        ("tree_id,lon,lat\na,,2", "row 2: the position is missing"),
        ("tree_id,lon,lat\na,1,north", "row 2: 'lat' is 'north'"),
        ("tree_id,lon,lat\na,113,1,28,5", "row 2: 5 cells"),
        ('tree_id,lon,lat,note\na,1,2,"big\nb,1,3,', "row 2: a quote"),
        ("tree_id,lon,lat,height_m\na,1,2,250", "row 2: no tree is 250 m"),
        ('tree_id,wkt\na,"LINESTRING (1 1, 1 1)"', "row 2: the line has no length"),
        ('tree_id,wkt\na,"MULTIPOINT (1 1, 2 2)"', "several points"),
        ('tree_id,wkt\na,"POLYGON ((1 1, 2 2, 3 3, 1 1))"', "no area"),
        ('tree_id,wkt\na,"CURVEPOLYGON (CIRCULARSTRING (1 1, 3 1, 1 1))"', "circles or arcs"),
        ("tree_id,lon,lat\n13-14,1,2\n01-Mar,1,3", "row 3: '01-Mar' is a date"),
        ("tree_id,lon,lat\n3月1日,1,2", "is a date"),
        ("tree_id;lon;lat\n01. Mrz;1;2", "is a date"),
        ("tree_id,lon,lat\n4.30121E+11,1,2\n4.30121E+11,1,3", "row 2: '4.30121E+11' is a rounded number"),
        ("tree_id,block,lon,lat\na,??,1,2", "CSV UTF-8"),
        ("tree_id,lon,lat\na,113.1234,28.50\nb,113.1234,28.50", "row 3: the tree lies on another"),
        ("X,Y,tree_id,lon,lat\n113.1,28.5,a,113.1,28.5\n113.20003,28.5,b,113.2,28.5", "row 3: X and Y are not where"),
        ("tree_id,wkt\na,POINT EMPTY", "row 2: the position is missing"),
    ],
)
def test_bad_tables(tmp_path, text, cause):
    assert cause in refusal(saved(tmp_path, "map.csv", text))


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".zip", ".geojson", ".kml", ".kmz", ".dwg"])
@pytest.mark.parametrize("text", ["", "[1]", '{"type": "FeatureCollection", "features": [1]}'])
def test_damaged_files(tmp_path, suffix, text):
    assert ";" in refusal(saved(tmp_path, f"map{suffix}", text))


def test_a_feature_without_a_shape(tmp_path):
    text = geojson(({"tree_id": "a"}, POINT), ({"tree_id": "b"}, None))
    assert "feature 2: the position is missing" in refusal(saved(tmp_path, "map.geojson", text))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234,5", "1 234,5", "−1e2"], [1234.5, 1234.5, -100]),
        (["1.234", "7"], [1.234, 7]),
        (["1,234", "7"], None),
    ],
)
def test_decimal_marks(tmp_path, cells, values):
    path = saved(tmp_path, "a.tsv", "id\tkg\n" + "".join(f"a\t{cell}\n" for cell in cells))
    table = read_table(path, header_keys={"id", "kg"})
    if values:
        assert table.numbers(1).tolist() == values
    else:
        with pytest.raises(InputError, match=r"row 2: .*decimals or thousands"):
            table.numbers(1)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text("=+-@'\",;#0a树 \n", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True))
def test_any_id_survives_our_own_csv(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("csv") / "trees.csv"
    write_csv(path, pd.DataFrame({"tree_id": ids, "lon": -120.512345, "lat": 40.25}))
    assert read_trees(path).tree_id.tolist() == ids


def test_links_are_never_followed(tmp_path):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/map.geojson"
        orchard().to_file(tmp_path / "other.shp")
        layer = "<OGRVRTLayer name='other'><SrcDataSource>{}</SrcDataSource></OGRVRTLayer>"
        vrt = f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"
        files = [
            (f"other{suffix}", vrt.format(source))
            for source in (url, saved(tmp_path, "other.csv", CSV))
            for suffix in (".vrt", ".gpkg", ".shp", ".geojson", ".kml")
        ]
        files += [
            ("a.geojson", geojson(({"id": 1}, POINT), crs={"type": "link", "properties": {"href": url}})),
            ("a.geojson", geojson(({"id": 1}, POINT), crs={"type": "name", "properties": {"name": url}})),
            (
                "a.kml",
                KML.replace("<Document>", f"<Document><NetworkLink><Link><href>{url}</href></Link></NetworkLink>"),
            ),
        ]
        try:
            for name, text in files:
                refusal(saved(tmp_path, name, text))
            assert "no such file" in refusal(type(tmp_path)(f"/vsicurl/{url}"))
        finally:
            server.shutdown()
    assert requests == []

"""Files that name other files or addresses, hold entities or hold pickles."""

import io
import json
import os
import pickle
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, suppress

import geopandas as gpd
import numpy as np
import onnx
import openpyxl
import pytest
import rasterio
import shapely
from pyproj import CRS

from tests.flight.mosaics import UTM, write_tiff
from uavpipe.detect.yolo.metadata import read_metadata
from uavpipe.errors import InputError
from uavpipe.flight.orthomosaic.files import open_geotiff
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.flight.pixels import read_rgb
from uavpipe.flight.video.reading import open_video
from uavpipe.pipeline.cache import Cache
from uavpipe.publish.mosaics import join_mosaics
from uavpipe.publish.report.outlines import backdrop_image
from uavpipe.storage import write_checked
from uavpipe.survey.canopy.heights import read_heights
from uavpipe.survey.imported.sources import read_blocks
from uavpipe.survey.inventory import read_trees
from uavpipe.train.formats.reading import read_sheets
from uavpipe.weights import find_model

VRT = """<VRTDataset rasterXSize="64" rasterYSize="64"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>
<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename>/vsicurl/URL/a.tif</SourceFilename></SimpleSource>
</VRTRasterBand></VRTDataset>"""
OGR_VRT = """<OGRVRTDataSource><OGRVRTLayer name="trees"><SrcDataSource>/vsicurl/URL/a.geojson</SrcDataSource>
</OGRVRTLayer></OGRVRTDataSource>"""
LINKED_CRS = {"type": "FeatureCollection", "features": [], "crs": {"type": "link", "properties": {"href": "URL/crs"}}}
PLACEMARK = "<kml><Placemark><name>&a;</name><Point><coordinates>113.1,27.4</coordinates></Point></Placemark></kml>"
DATUM_SHIFT = """
import sys, pyproj
if sys.argv[1] == "ours":
    import uavpipe.pipeline
    import rasterio.warp
    rasterio.warp.transform("EPSG:4267", "EPSG:4326", [-120], [40])
pyproj.Transformer.from_crs(4267, 4326).transform(40, -120)
"""


def test_proj_fetches_no_grid_though_the_user_lets_it(server, tmp_path):
    environment = {"PROJ_NETWORK": "ON", "PROJ_NETWORK_ENDPOINT": server.url, "HOME": tmp_path}
    for whose, calls in (("ours", False), ("plain", True)):
        subprocess.run([sys.executable, "-c", DATUM_SHIFT, whose], env=environment, check=True)
        assert bool(server.callers) == calls


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.tif", VRT, read_rgb),
        ("a.tif", VRT, read_heights),
        ("a.tif", VRT, lambda path: read_orthomosaic(path, "a.tif")),
        *((f"a.{suffix}", OGR_VRT, read_trees) for suffix in ("shp", "gpkg", "geojson", "kml", "csv")),
        ("a.kml", "<kml><NetworkLink><Link><href>URL/a.kml</href></Link></NetworkLink></kml>", read_trees),
        ("a.geojson", json.dumps(LINKED_CRS), read_trees),
        ("a.mp4", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nURL/a.ts\n#EXT-X-ENDLIST\n", open_video),
    ],
)
def test_a_file_that_only_points_elsewhere_is_refused(server, tmp_path, name, text, read):
    for each in (name, "a.shx", "a.dbf"):
        (tmp_path / each).write_text(text.replace("URL", server.url))
    with pytest.raises(InputError):
        read(tmp_path / name)
    assert not server.callers


@pytest.mark.parametrize("link", [".msk", ".ovr", "tag"])
def test_a_geotiff_is_read_without_the_mask_and_overviews_that_lie_elsewhere(server, tmp_path, link):
    picture = write_tiff(tmp_path / "a.tif", np.full((64, 64, 4), 255, np.uint8))
    heights = write_tiff(tmp_path / "b.tif", np.ones((64, 64), np.float32))
    for path in (picture, heights):
        if link == "tag":
            with rasterio.open(path, "r+") as tiff:
                tiff.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{server.url}/{path.name}")
        else:
            path.with_name(path.name + link).write_text(VRT.replace("URL", server.url))
    with open_geotiff(picture) as tiff:
        assert (tiff.read(out_shape=(4, 8, 8)) == 255).all()
    assert read_heights(heights).pixel_m == pytest.approx(0.02, rel=0.01)
    assert join_mosaics({picture: np.zeros(2)}, CRS(UTM))
    assert backdrop_image(picture, CRS(UTM))["webp"]
    assert not server.callers


def test_a_geopackage_runs_no_view(tmp_path):
    path = tmp_path / "trees.gpkg"
    gpd.GeoDataFrame({"tree_id": ["a"]}, geometry=[shapely.Point(113.1, 27.4)], crs=4326).to_file(path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "ALTER TABLE gpkg_geometry_columns RENAME TO other;CREATE VIEW gpkg_geometry_columns AS SELECT * FROM other"
        )
    with pytest.raises(InputError, match="is a view"):
        read_trees(path)


@pytest.mark.parametrize(("name", "cause"), [("a.onnx", "in another file"), ("a.xml", "not for OpenVINO")])
def test_a_model_takes_no_weights_from_another_file(tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.bin").touch()
    (tmp_path / "private").write_bytes(bytes(4))
    (tmp_path / "metadata.yaml").write_text("names: [a]")
    tensor = onnx.numpy_helper.from_array(np.zeros(1, np.float32))
    onnx.external_data_helper.set_external_data(tensor, "private")
    tensor.ClearField("raw_data")
    nodes = [onnx.helper.make_node("Constant", [], ["c"], value=tensor), onnx.helper.make_node("Add", "xc", "y")]
    x, y = ([onnx.helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, [1, 3, 64, 64])] for end in "xy")
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "a", x, y))
    onnx.helper.set_model_props(model, {"names": "['a']"})
    (tmp_path / name).write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=cause):
        read_metadata(tmp_path / name)


def sheets(path):
    return read_sheets(path, ())


@pytest.mark.parametrize("declared", ['<!ENTITY a "b">', '<!ENTITY a SYSTEM "URL/a">', '<!ATTLIST a b CDATA "c">'])
@pytest.mark.parametrize(
    ("name", "encoding", "text", "read"),
    [
        ("a.xml", "utf-8", "<annotation><filename>&a;</filename></annotation>", sheets),
        ("a.xml", "utf-16", '<annotations><image name="&a;"/></annotations>', sheets),
        ("a.xml", "utf-16", "<chunk>&a;</chunk>", lambda path: read_blocks(path, [path])),
        ("a.xml", "utf-8", '<net name="&a;" version="11"/>', read_metadata),
        ("a.kml", "utf-8", PLACEMARK, read_trees),
    ],
)
def test_xml_with_declarations_is_refused(server, tmp_path, declared, name, encoding, text, read):
    for beside in ("a.bin", "metadata.yaml"):
        (tmp_path / beside).touch()
    (tmp_path / name).write_text(f"<!DOCTYPE a [{declared.replace('URL', server.url)}]>{text}", encoding)
    with pytest.raises(InputError, match="DOCTYPE has declarations"):
        read(tmp_path / name)
    assert not server.callers


def test_a_doctype_without_declarations_is_passed_over(server, tmp_path):
    (path := tmp_path / "a.kml").write_text(
        f'<!DOCTYPE kml SYSTEM "{server.url}/a">' + PLACEMARK.replace("&a;", "&lt;")
    )
    assert read_trees(path).tree_id.tolist() == ["<"]
    assert not server.callers


def test_a_workbook_expands_no_entity(tmp_path):
    book = openpyxl.Workbook()
    for row in (["tree_id", "lon", "lat"], ["a", 113.123456, 27.123456]):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path := tmp_path / "trees.xlsx", "w") as changed:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("sheet1.xml"):
                data = b'<!DOCTYPE a [<!ENTITY a "113.123456">]>' + data.replace(b"113.123456", b"&a;")
            changed.writestr(name, data)
    with pytest.raises(InputError, match="EntitiesForbidden"):
        read_trees(path)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_pickle_runs_from_a_model_or_the_cache(tmp_path):
    """tests/detect/yolo/test_checkpoints.py has those within a real .pt file."""
    marker = Marker(tmp_path / "sprung")
    for name, read in (("a.pt", read_metadata), ("a.safetensors", lambda path: find_model(str(path)))):
        (tmp_path / name).write_bytes(pickle.dumps(marker))
        with pytest.raises(InputError):
            read(tmp_path / name)
    cache = Cache(tmp_path)
    np.savez(packed := io.BytesIO(), boxes=np.array([marker]))
    path, stamp = cache._entry("boxes", ["key"])
    write_checked(path, packed.getvalue(), stamp)
    with suppress(ValueError):
        assert cache.get("boxes", ["key"]) is None
    assert not marker.path.exists()
    np.load(io.BytesIO(packed.getvalue()), allow_pickle=True)["boxes"]
    assert marker.path.exists()

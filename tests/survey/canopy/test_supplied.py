from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer

from tests.survey.canopy.scenes import FRAME, Scene, camera, measured, photograph, trees_on
from uavpipe.errors import InputError
from uavpipe.survey.canopy.heights import read_heights
from uavpipe.survey.canopy.supplied import trees_in
from uavpipe.survey.frame import Frame
from uavpipe.survey.work import InProcess

SCENE = Scene([(0, 0, 1.0, 2.3), (2.8, 0.2, 0.7, 1.7), (5.4, -0.2, 1.1, 2.6)], lambda x, y: 0.15 * x)
AREA = shapely.box(-5, -5, 10, 5)
TUNIU = Path(__file__).parents[4] / "shared/data/flights/tuniu/dsm.tif"


def canopy_m(x, y):
    return SCENE.top_m(x, y) - SCENE.ground_m(x, y)


def cut(value):
    return lambda x, y: np.where(x + y < -9, value, SCENE.top_m(x, y))


def write(path, values, crs="EPSG:32649", pixel=0.08, unit=None, scale=1.0, **profile):
    """A function of the frame's x and y, sampled around its origin."""
    to_crs = Transformer.from_crs(FRAME.crs, crs or "EPSG:32649", always_xy=True)
    east, north = to_crs.transform(0, 0)
    transform = rasterio.Affine(pixel, 0, east - 150 * pixel, 0, -pixel, north + 150 * pixel)
    row, column = np.indices((300, 300)) + 0.5 - 150
    band = values(*to_crs.transform(east + column * pixel, north - row * pixel, direction="INVERSE"))
    profile = {"driver": "GTiff", "count": 1, "dtype": "float32"} | profile
    with rasterio.open(path, "w", width=300, height=300, crs=crs, transform=transform, **profile) as dataset:
        dataset.units, dataset.scales = [unit] * dataset.count, [scale] * dataset.count
        dataset.write(np.stack([band] * dataset.count).astype(profile["dtype"]))
    return path


FILES = {
    "surface": (False, {"values": SCENE.top_m}),
    "degrees": (False, {"values": SCENE.top_m, "crs": "EPSG:4326", "pixel": 8e-7}),
    "web mercator": (False, {"values": SCENE.top_m, "crs": "EPSG:3857"}),
    "by the sea": (False, {"values": lambda x, y: SCENE.top_m(x, y) - 1200}),
    "nodata": (False, {"values": cut(-9999), "nodata": -9999}),
    "undeclared nodata": (False, {"values": cut(-32767)}),
    "undeclared zeros": (False, {"values": cut(0)}),
    "feet": (False, {"values": lambda x, y: SCENE.top_m(x, y) / 0.3048, "unit": "ft"}),
    "canopy": (True, {"values": canopy_m}),
    "canopy in integers": (True, {"values": lambda x, y: canopy_m(x, y) * 100, "dtype": "int16", "scale": 0.01}),
    "canopy with zero as nodata": (True, {"values": canopy_m, "nodata": 0}),
    "canopy without ground": (True, {"values": lambda x, y: np.where(canopy_m(x, y) > 0, canopy_m(x, y), np.nan)}),
}


@pytest.mark.parametrize("kind", FILES)
def test_files_as_people_save_them_give_the_same_trees(kind, tmp_path):
    above_ground, options = FILES[kind]
    heights = read_heights(write(tmp_path / "高度 1.tif", **options))
    assert heights.above_ground == above_ground
    SCENE.assert_found(trees_in(heights, FRAME, AREA, InProcess()))


def test_only_the_trees_of_the_area_are_returned(tmp_path):
    heights = read_heights(write(tmp_path / "dsm.tif", SCENE.top_m))
    assert len(trees_in(heights, FRAME, shapely.box(-1, -1, 0, 0), InProcess())) == 1
    assert trees_in(heights, FRAME, shapely.box(500, 500, 510, 510), InProcess()).empty


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 3, "dtype": "uint8"}, "orthomosaic"),
        ({"dtype": "uint8"}, "hillshade"),
        ({"crs": None}, "no CRS"),
        ({"pixel": 30}, "too coarse"),
        ({"values": lambda x, y: x * np.nan}, "only gaps"),
        ({"driver": "HFA"}, "not a GeoTIFF"),
    ],
)
def test_other_rasters_are_refused(options, cause, tmp_path):
    with pytest.raises(InputError, match=f"dsm.tif: .*{cause}"):
        read_heights(write(tmp_path / "dsm.tif", **{"values": canopy_m} | options))


def test_missing_and_cut_off_files_are_refused(tmp_path):
    path = tmp_path / "dsm.tif"
    with pytest.raises(InputError, match="no such file"):
        read_heights(path)
    path.write_bytes(write(path, canopy_m).read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"damaged|no CRS"):
        read_heights(path)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """It shows only a part of the last tree."""
    return photograph(SCENE, [camera(x, 0, 6) for x in range(-2, 5)], tmp_path_factory.mktemp("photos"))


@pytest.mark.parametrize("values", [lambda x, y: SCENE.top_m(x, y) - 37, canopy_m], ids=["surface", "canopy"])
def test_a_raster_is_fitted_to_the_photos(values, bundle, tmp_path):
    path = write(tmp_path / "dsm.tif", lambda x, y: values(x - 2.4 + 0.03 * y, y + 1.3 - 0.03 * x))
    surface = measured(bundle, read_heights(path), FRAME)
    assert surface.supplied
    SCENE.assert_found(trees_on(surface))
    stems_xy = np.array(SCENE.trees)[:, :2]
    assert surface.ground_m(stems_xy) == pytest.approx(SCENE.ground_m(*stems_xy.T), abs=0.15)


def test_a_raster_of_somewhere_else_is_not_used(bundle, tmp_path):
    heights = read_heights(write(tmp_path / "dsm.tif", SCENE.ground_m))
    surface = measured(bundle, heights, FRAME)
    assert not surface.supplied
    assert len(trees_on(surface)) == 3


@pytest.mark.skipif(not TUNIU.exists(), reason="needs the shared data")
def test_a_real_surface_model():
    heights = read_heights(TUNIU)
    frame = Frame(*heights.outline_lon_lat.centroid.coords[0])
    trees = trees_in(heights, frame, shapely.box(40, -40, 140, 10), InProcess())
    assert not heights.above_ground
    assert len(trees) > 5
    assert trees.is_valid.all()
    assert trees.height_m.between(0.5, 25).all()

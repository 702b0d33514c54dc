import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from uavpipe.count.layers import Layers

UTM = "EPSG:32649"
EAST, NORTH = 700_000.0, 3_100_000.0


def crown(east_m):
    return shapely.box(EAST + east_m - 1, NORTH - 1, EAST + east_m + 1, NORTH + 1)


@pytest.fixture
def layers():
    """Three trees with awkward ids, the last one not counted; one photo on the map and one skipped."""
    trees = {
        "tree_id": ["007", "=1+1", "油茶-3"],
        "block": ["东坡", None, "B"],
        "fruit_count": [2, 0, np.nan],
        "height_m": [2.5, np.nan, 3.0],
        "count_果": [1, 0, np.nan],
        "count_Ripe": [1, 0, pd.NA],
        "count_ripe": [0, 0, None],
    }
    crowns = [crown(0), shapely.MultiPolygon([crown(4), crown(7)]), crown(12)]
    fruit = {"fruit_id": [1, 2], "tree_id": "007", "class": ["果", "Ripe"], "score": [0.9, 0.5], "views": 1}
    photos = {"photo": ["一/a.JPG", "b.JPG"], "status": ["ok", "skipped"], "detections": [3, None]}
    boxes = {"photo": "一/a.JPG", "x1": 1.0, "y1": 2.0, "x2": 30.5, "y2": 40.0, "fruit_id": [1, 2, None]}
    return Layers(
        trees=gpd.GeoDataFrame(trees, geometry=crowns, crs=UTM).set_axis([5, 3, 9]),
        fruit=gpd.GeoDataFrame(fruit, geometry=shapely.points([[EAST, NORTH, 2], [EAST + 0.5, NORTH, 1]]), crs=UTM),
        photos=gpd.GeoDataFrame(photos, geometry=[shapely.Point(EAST, NORTH, 8), None], crs=UTM),
        footprints=gpd.GeoDataFrame({"photo": ["一/a.JPG"]}, geometry=[crown(0)], crs=UTM),
        detections=pd.DataFrame(boxes),
    )


@pytest.fixture
def no_layers():
    nothing = gpd.GeoDataFrame(geometry=[], crs="EPSG:4326")
    return Layers(nothing, nothing, nothing, nothing, pd.DataFrame())

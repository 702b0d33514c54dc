"""Whole commands use no network, and leave their inputs as they were."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from PIL import Image

import uavpipe
from tests.flight.mosaics import write_tiff
from tests.train.painting import paint
from uavpipe.boxes import Boxes
from uavpipe.labels import write_labels
from uavpipe.weights import shipped_models

SAMPLE = Path(__file__).parents[2] / "sample_flights/orchard"


def state(folder):
    """A folder's own time changes when a file is made in it, even for a moment."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in [folder, *folder.rglob("*")]
    }


@pytest.fixture
def inputs(tmp_path, server):
    """Each in the form that libraries are most apt to rewrite. They stay writable, so that a write would succeed."""
    folder = tmp_path / "inputs"
    for name in ("flight", "data/images"):
        (folder / name).mkdir(parents=True)
    for photo in sorted(SAMPLE.glob("photos/*/*.JPG"))[:2]:
        (folder / "flight" / photo.name).write_bytes(photo.read_bytes())
    trees = gpd.read_file(SAMPLE / "trees.geojson")
    trees.to_file(folder / "trees.gpkg")
    with closing(sqlite3.connect(folder / "trees.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")  # as QGIS leaves it; even reading then makes files beside it
    crowns = trees.to_crs(trees.estimate_utm_crs())
    west, _, _, north = crowns.total_bounds
    grid = rasterio.Affine(0.1, 0, west - 5, 0, -0.1, north + 5)
    east_m, north_m = np.meshgrid(grid.c + np.arange(250) / 10, grid.f - np.arange(250) / 10)
    apart_m = np.min([np.hypot(east_m - spot.x, north_m - spot.y) for spot in crowns.centroid], axis=0)
    write_tiff(folder / "heights.tif", (3 - 2 * apart_m**2).clip(0).astype(np.float32), crs=crowns.crs, transform=grid)
    (folder / "harvest.csv").write_bytes((SAMPLE / "harvest.csv").read_bytes())
    (folder / "model.safetensors").write_bytes(shipped_models()["fast"].read_bytes())
    (folder / "boxes.txt").write_text("".join(f"{frame},-1,{10 + frame},10,20,20,0.9\n" for frame in range(1, 9)))
    for number in range(3):
        labels = Boxes.of([[x, 20 + 30 * number, x + 16, 36 + 30 * number] for x in (20, 70)])
        Image.fromarray(paint(128, 128, labels)).save(path := folder / f"data/images/{number}.jpg")
        path.write_bytes(path.read_bytes() + b"\0")  # ultralytics would save such a file again
        write_labels(folder / f"data/labels/{number}.txt", labels, 128, 128, scores=False)
    (folder / "data/data.yaml").write_text(f"train: images\nnames: [apple]\ndownload: {server.url}/more.zip")
    before = state(folder)
    yield folder
    assert state(folder) == before
    assert not server.callers


def test_run_and_the_commands_that_follow_it(trapped, inputs, tmp_path):
    maps = "--trees inputs/trees.gpkg --heights inputs/heights.tif"
    trapped.python(*f"-m uavpipe run inputs/flight {maps} --model fast --scale 0.25 --workers 1 --out a".split())
    assert trapped.caught() == []
    assert len(trapped.log()) > 1  # its children were trapped too
    assert list(tmp_path.glob("home/.cache/uavpipe/*.compiled"))
    assert len(gpd.read_file(tmp_path / "a/yield.gpkg", layer="fruit")) > 50

    result, before = tmp_path / "a", state(tmp_path / "a")
    uavpipe.merge([result], out=tmp_path / "farm")
    uavpipe.compare(result, tmp_path / "farm", out=tmp_path / "change")
    assert state(result) == before
    with pytest.raises(uavpipe.InputError, match="harvest"):  # once it is read: two photos count too few trees
        uavpipe.calibrate(result, inputs / "harvest.csv")
    uavpipe.plan(trees=inputs / "trees.gpkg", out=tmp_path / "plan")
    uavpipe.track(detections=inputs / "boxes.txt", out=tmp_path / "tracks")
    uavpipe.make_dataset(inputs / "data/data.yaml", out=tmp_path / "copies", split_by="photo")


def test_train(trapped, inputs, tmp_path):
    options = "--model inputs/model.safetensors --epochs 1 --tile-px 96 --batch 2"
    summary = trapped.python(*f"-m uavpipe train inputs/data/data.yaml {options} --out trained".split())
    assert trapped.caught() == []
    assert (tmp_path / "trained/model.safetensors").is_file()
    assert "in int8:" in summary or "since int8 gives" in summary  # so NNCF, which has analytics too, was at work


def test_export(trapped, inputs, tmp_path):
    """To OpenVINO, whose converter is what would send events."""
    trapped.python("-m", "uavpipe", "export", "inputs/model.safetensors", "--format", "openvino", "--out", "exported")
    assert trapped.caught() == []
    assert (tmp_path / "exported/model_openvino_model/model.xml").is_file()

"""`uavpipe run` on orthomosaics. The runs share one cluster."""

import zipfile

import pandas as pd
import pytest

import uavpipe
from tests.flight.mosaics import NORTH, TILED, WEST, spoil_block, write_tiff
from tests.pipeline.test_mosaic_mapping import COUNTS, FRUIT, IMAGE, surface
from uavpipe.boxes import Boxes
from uavpipe.count.columns import CORNERS
from uavpipe.detect import mosaics
from uavpipe.flight.pixels import read_rgb
from uavpipe.labels import write_labels
from uavpipe.pipeline.census import count_flight
from uavpipe.pipeline.cluster import Cluster
from uavpipe.settings import RunSettings


@pytest.fixture(scope="module")
def run():
    with Cluster(RunSettings(workers=1), geometry=True) as cluster:
        yield lambda flight, **options: count_flight(flight, RunSettings(model="fast", workers=1, **options), cluster)


def test_a_picture_gives_the_same_boxes_as_a_photo_and_as_a_geotiff(run, rendered, tmp_path):
    photo = min((rendered / "photos").rglob("*.JPG"))
    path = write_tiff(tmp_path / "flight/ortho.tif", read_rgb(photo), 0.004, **TILED)
    as_photo, result = run(photo, out=tmp_path / "photo"), run(path, out=tmp_path / "out", fruit_mm=70)
    boxes = [each.layers.detections[[*CORNERS, "score"]] for each in (as_photo, result)]
    assert len(boxes[0]) > 10
    assert boxes[0].equals(boxes[1])
    assert result.layers.trees.fruit_count.sum() == len(result.layers.fruit) > 10
    assert "from the orthomosaic" in result.headline
    assert list(path.parent.iterdir()) == [path]


def test_no_layer_depends_on_the_window(run, rendered, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaics, "PHOTO_PX", 512)
    path = write_tiff(
        tmp_path / "flight/ortho.tif", read_rgb(min((rendered / "photos").rglob("*.JPG"))), 0.004, **TILED
    )
    first, second = (run(path, out=tmp_path / str(side), window_px=side, scale=1).layers for side in (256, 4096))
    assert [len(list((tmp_path / side / "cache/detect_window").iterdir())) for side in ("256", "4096")] == [6, 1]
    assert len(first.fruit) > 10
    assert all(getattr(first, name).equals(getattr(second, name)) for name in ("trees", "fruit", "detections"))


def test_a_folder_with_heights_and_boxes_goes_through_every_command(run, tmp_path):
    write_tiff(tmp_path / "flight/ortho.tif", IMAGE, compress="deflate", **TILED)
    spoil_block(tmp_path / "flight/ortho.tif", 6, 9)
    surface(tmp_path / "flight/dsm.tif")
    centres = (FRUIT - (WEST, NORTH)) / (0.02, -0.02)
    write_labels(tmp_path / "boxes/ortho.txt", Boxes.of([[x - 1, y - 1, x + 1, y + 1] for x, y in centres]), 600, 400)
    first = run(tmp_path / "flight", out=tmp_path / "first", detections=tmp_path / "boxes")
    trees = first.layers.trees.sort_values("fruit_count")
    assert trees.fruit_count.tolist() == COUNTS
    assert trees.height_m.notna().all()
    assert [each.name for each in first.skipped] == ["ortho.tif"]
    assert "Skipped a part of the orthomosaic:\n  ortho.tif: it is cut off or damaged in 1 block" in first.summary
    assert len(zipfile.ZipFile(first.out / "tree_photos.zip").namelist()) == 1 + 6
    assert (first.out / "mosaic.tif").is_file()

    options = {"earlier": first.out, "anchor": f"{WEST + 2},{NORTH - 2}={trees.tree_id.iloc[0]}"}
    second = run(tmp_path / "flight/ortho.tif", out=tmp_path / "second", detections=tmp_path / "boxes", **options)
    assert second.layers.trees.sort_values("fruit_count").tree_id.tolist() == trees.tree_id.tolist()
    assert len(uavpipe.compare(first.out, second.out, out=tmp_path / "change").trees) == 6
    farm = uavpipe.merge([first.out, second.out], out=tmp_path / "farm")
    assert sorted(farm.layers.trees.fruit_count) == COUNTS
    pd.DataFrame({"tree_id": trees.tree_id, "fruit": 2 * trees.fruit_count}).to_csv(tmp_path / "h.csv", index=False)
    assert uavpipe.calibrate(first.out, tmp_path / "h.csv").totals.fruit_total.value == pytest.approx(30, abs=2)


def test_a_coarse_mosaic_is_an_inventory(run, tmp_path):
    result = run(write_tiff(tmp_path / "flight/ortho.tif", IMAGE), out=tmp_path / "out")
    assert result.headline.startswith("An inventory of 6 trees")
    assert result.layers.trees.fruit_count.isna().all()
    page = (result.out / "report.html").read_text("utf-8")
    assert "too coarse to show fruit" in page and "<b>ortho.tif</b>" in page
    assert "an inventory of crowns" in page and "Trees counted" not in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": ""}, "never written to"),
        ({"poses": "p"}, "is about photos"),
        ({"heights": "far.tif"}, "covers no part"),
    ],
)
def test_options_that_do_not_suit_a_mosaic_are_refused(run, tmp_path, options, cause):
    path = write_tiff(tmp_path / "ortho.tif", IMAGE)
    write_tiff(tmp_path / "far.tif", IMAGE[..., 0].astype("float32"), crs="EPSG:32650")
    with pytest.raises(uavpipe.InputError, match=cause):
        run(path, **{name: tmp_path / value for name, value in ({"out": "out"} | options).items()})

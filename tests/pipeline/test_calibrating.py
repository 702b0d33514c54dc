import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from click.testing import CliRunner

import uavpipe
from uavpipe.cli import main
from uavpipe.errors import InputError
from uavpipe.publish.reading import read_layers

FORMAT_1 = Path(__file__).parents[1] / "publish/format-1"


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    """Twelve trees of two cultivars, counted from their true boxes into `out`."""
    folder = tmp_path_factory.mktemp("orchard") / "flight"
    uavpipe.simulate_flight(folder, rows=2, trees_per_row=6, width_px=400, fruit_mm=70, fruit_load=80, seed=8)
    trees = gpd.read_file(folder / "trees.geojson")
    trees.assign(Cultivar=["华硕", "=1+1"] * 6).to_file(folder / "trees.geojson")
    pd.read_csv(folder / "harvest.csv")[:6].to_csv(folder / "six.csv", index=False)
    run(folder, folder / "out")
    return folder


@pytest.fixture
def result(orchard, tmp_path):
    return shutil.copytree(orchard / "out", tmp_path / "out")


def run(orchard, out, **options):
    options = {"trees": orchard / "trees.geojson", "detections": orchard / "truth/labels", "workers": 1} | options
    return uavpipe.run(orchard / "photos", out=out, **options)


def files(out):
    return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}


def raster_sum(out):
    with rasterio.open(out / "yield.tif") as raster:
        return raster.read(1, masked=True).astype(float).sum() * raster.res[0] * raster.res[1]


def test_a_count_is_no_yield_and_says_which_trees_to_harvest(result):
    layers = read_layers(result / "yield.gpkg")
    assert layers.trees[["fruit_total", "yield_kg"]].isna().all(axis=None)
    assert layers.blocks.yield_t_per_ha.isna().all()
    assert raster_sum(result) == pytest.approx(layers.trees.fruit_count.sum(), rel=1e-5)
    wanted = pd.read_csv(result / "to_harvest.csv")
    assert wanted.tree_id.tolist() == layers.trees.sort_values("harvest_rank").tree_id[: len(wanted)].tolist()
    assert len(wanted) >= 8 and wanted[["fruit", "kg"]].isna().all(axis=None)


def test_calibrate_gives_totals_that_agree_in_every_file(orchard, result):
    before = files(result)
    done = CliRunner().invoke(main, ["calibrate", str(result / "yield.gpkg"), str(orchard / "six.csv")])
    assert done.exit_code == 0, done.output
    layers, truth = read_layers(result / "yield.gpkg"), pd.read_csv(orchard / "harvest.csv")
    total = json.loads((result / "run.json").read_bytes())["calibration"]["yield_kg"]
    assert total["low"] < truth.kg.sum() < total["high"]
    sums = [layers.trees.yield_kg.sum(), layers.blocks.yield_kg.sum(), raster_sum(result) / 1e4]
    sums += [pd.read_csv(result / name).yield_kg.sum() for name in ("trees.csv", "blocks.csv")]
    assert sums == pytest.approx([total["value"]] * 5, rel=1e-4)
    assert f"{total['value']:.1f} kg" in done.output
    assert layers.trees.fruit_count.sum() == len(layers.fruit)
    assert all(files(result)[name] == before[name] for name in ("mosaic.tif", "tree_photos.zip"))
    assert not list(result.glob("*kept*"))


def test_run_with_a_harvest_equals_calibrating_later_and_lasts_while_the_counts_do(orchard, result):
    later = uavpipe.calibrate(result, orchard / "six.csv", formats="KML")
    table = (result / "trees.csv").read_bytes()
    uavpipe.calibrate(result, orchard / "six.csv")
    assert (result / "trees.kml").exists()
    for options in ({"harvest": orchard / "six.csv"}, {}):
        assert run(orchard, result, **options).totals.yield_kg == later.totals.yield_kg
        assert (result / "trees.csv").read_bytes() == table
    assert not (result / "trees.kml").exists()
    fewer = shutil.copytree(orchard / "truth/labels", result.parent / "labels")
    next(fewer.rglob("*3.txt")).write_text("")
    changed = run(orchard, result, detections=fewer)
    assert changed.totals is None and "calibration.json was not used" in changed.summary
    assert (result / "calibration.json").exists()


def test_the_filled_in_list_stays_where_it_is(orchard, result):
    wanted = pd.read_csv(result / "to_harvest.csv").drop(columns=["fruit", "kg"])
    wanted[:7].merge(pd.read_csv(orchard / "harvest.csv")).to_csv(result / "to_harvest.csv", index=False)
    filled = (result / "to_harvest.csv").read_bytes()
    assert (uavpipe.calibrate(result, result / "to_harvest.csv").layers.trees.estimate == "harvested").sum() == 7
    run(orchard, result)
    assert (result / "to_harvest.csv").read_bytes() == filled


def test_by_a_column_of_the_tree_map(orchard, result):
    fits = uavpipe.calibrate(result, orchard / "harvest.csv", by="cultivar").totals.fits
    assert {fit.group for fit in fits} == {"华硕", "=1+1"}
    for column in ("age", "zone"):
        with pytest.raises(InputError, match=rf"--by {column}: .* Cultivar"):
            uavpipe.calibrate(result, orchard / "harvest.csv", by=column)


def test_blocks_can_be_given_later_and_then_stay(orchard, result, tmp_path):
    trees = read_layers(result / "yield.gpkg").trees
    rows = trees.dissolve(trees.tree_id.str[:3].rename("name"))
    rows.set_geometry(shapely.convex_hull(rows.geometry))[["geometry"]].to_file(tmp_path / "blocks.gpkg")
    for options in ({"blocks": tmp_path / "blocks.gpkg"}, {}):
        blocks = uavpipe.calibrate(result, orchard / "six.csv", **options).layers.blocks
        assert blocks[["block", "trees"]].to_numpy().tolist() == [["R01", 6], ["R02", 6]]
        assert np.allclose(blocks.yield_kg_per_mu, blocks.yield_t_per_ha * 1000 / 15, rtol=0.01)


def test_a_saved_calibration_is_refused_for_unlike_counts_unless_forced(orchard, result, tmp_path):
    uavpipe.calibrate(result, orchard / "six.csv")
    saved = json.loads((result / "calibration.json").read_bytes()) | {"counts_sha256": "of another season"}
    (tmp_path / "like.json").write_text(json.dumps(saved))
    assert "harvested" not in set(uavpipe.calibrate(result, tmp_path / "like.json").layers.trees.estimate)
    saved["conditions"] |= {"model": "other", "model_sha256": "f" * 64}
    (tmp_path / "unlike.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"the model other .* --force-reuse"):
        uavpipe.calibrate(result, tmp_path / "unlike.json")
    assert "forced" in uavpipe.calibrate(result, tmp_path / "unlike.json", force_reuse=True).summary


def test_a_refused_harvest_changes_nothing(orchard, result, tmp_path):
    before = files(result)
    (tmp_path / "few.csv").write_text("tree_id,kg\nR01-T01,2\nR01-T02,3\n")
    for attempt in (uavpipe.calibrate, lambda out, harvest: run(orchard, out, harvest=harvest)):
        with pytest.raises(InputError, match="too few trees"):
            attempt(result, tmp_path / "few.csv")
    (tmp_path / "other.csv").write_text("tree_id,kg\n" + "".join(f"north-{n},2\n" for n in range(6)))
    with pytest.raises(InputError, match=r"none of its trees \(north-0, .*but R01-T01, .* --trees"):
        uavpipe.calibrate(result, tmp_path / "other.csv")
    with pytest.raises(InputError, match="not a result folder"):
        uavpipe.calibrate(tmp_path, orchard / "six.csv")
    assert files(result) == before


def test_edits_are_used_and_the_edited_file_is_kept(orchard, result):
    trees = gpd.read_file(result / "yield.gpkg", layer="trees")
    pyogrio.write_dataframe(trees.assign(soil=["clay"] * 6 + ["sand"] * 6), result / "yield.gpkg", layer="trees")
    edited = (result / "yield.gpkg").read_bytes()
    assert {fit.group for fit in uavpipe.calibrate(result, orchard / "harvest.csv", by="soil").totals.fits} == {
        "clay",
        "sand",
    }
    assert (result / "yield.kept-1.gpkg").read_bytes() == edited


def test_edited_names_make_blocks_and_a_run_without_an_added_column_goes_on(orchard, result):
    trees = gpd.read_file(result / "yield.gpkg", layer="trees")
    trees = trees.assign(block=trees.tree_id.str[:3], soil="clay")
    pyogrio.write_dataframe(trees, result / "yield.gpkg", layer="trees")
    assert uavpipe.calibrate(result, orchard / "harvest.csv", by="soil").layers.blocks.block.tolist() == ["R01", "R02"]
    assert "calibration.json was not used" in run(orchard, result).summary
    assert run(orchard, result, by="cultivar").totals.by == "Cultivar"


@pytest.mark.parametrize(("columns", "cause"), [("tree_id,kg,_", "grams"), ("tree_id,_,fruit", "swapped")])
def test_a_column_in_the_wrong_place_is_refused(orchard, result, tmp_path, columns, cause):
    harvest = pd.read_csv(orchard / "six.csv").assign(fruit=1500, kg=2)
    harvest.set_axis(columns.split(","), axis=1).to_csv(tmp_path / "wrong.csv", index=False)
    with pytest.raises(InputError, match=cause):
        uavpipe.calibrate(result, tmp_path / "wrong.csv")


def test_a_result_of_the_first_release_is_read_whole_and_one_of_a_later_release_is_refused(tmp_path):
    layers = read_layers(FORMAT_1 / "yield.gpkg")
    assert layers.trees.tree_id.tolist() == ["007", "=1+1", "油茶-3"]
    assert (len(layers.fruit), len(layers.detections), len(layers.zones)) == (2, 3, 0)
    later = shutil.copy(FORMAT_1 / "yield.gpkg", tmp_path)
    with closing(sqlite3.connect(later)) as database, database:
        database.execute("UPDATE gpkg_metadata SET metadata = replace(metadata, 'VERSION\">1<', 'VERSION\">2<')")
    with pytest.raises(InputError, match="upgrade uavpipe"):
        read_layers(Path(later))

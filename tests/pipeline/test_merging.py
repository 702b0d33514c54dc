import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from click.testing import CliRunner

import uavpipe
from tests.pipeline.orchards import layers_of, orchard, result
from uavpipe.cli import main
from uavpipe.count.farm.flights import Flight, in_season
from uavpipe.count.farm.joining import join_results
from uavpipe.count.farm.stacking import Result
from uavpipe.pipeline.merge_notes import flaws_of, on_farm
from uavpipe.publish import schema
from uavpipe.publish.ledger_file import issued_ids
from uavpipe.publish.portraits import read_portraits
from uavpipe.survey.flaws import Flaw, Words
from uavpipe.survey.ledger import Ledger, entered
from uavpipe.survey.pairing import Flown

TREES = orchard()
WEST, EAST = TREES[TREES.column < 5], TREES[TREES.column >= 3]
TAGS = [f"T{number:02d}" for number in TREES.index]


def flight(name, layers, day="2026-10-01", has_map=False):
    """As the pipeline reads one, without the files."""
    tables = {table: getattr(layers, table) for table in ("trees", "fruit", "photos", "footprints", "detections")}
    typed = {table: schema.attributes(table, frame) for table, frame in tables.items()}
    typed |= {table: typed[table].set_geometry(tables[table].geometry.array) for table in list(tables)[:-1]}
    role = "counts" if len(layers.fruit) else "crowns"
    own = Flight(name=name, role=role, taken=(f"{day}T09:00", f"{day}T10:00"))
    return Result(name, replace(layers, **typed), [own], has_map=has_map)


def joined(*results, ledger=None):
    farm = join_results(results, ledger or Ledger())
    trees, fruit, boxes = farm.layers.trees, farm.layers.fruit, farm.layers.detections
    assert trees.tree_id.is_unique and fruit.fruit_id.is_unique
    assert (trees.tree_id.map(fruit.tree_id.value_counts()).fillna(0) == trees.fruit_count.fillna(0)).all()
    assert set(boxes.fruit_id.dropna()) == set(fruit.fruit_id)
    assert (boxes.fruit_id.notna() == (boxes.verdict == "counted")).all()
    return farm


@pytest.mark.parametrize("trees", [TREES, orchard(even=True)], ids=["by crowns", "by fruit"])
def test_halves_with_a_gps_error_give_the_whole(trees):
    east = layers_of(trees[trees.column >= 3], offset_m=(2.4, -1.5))
    east = replace(
        east, **{name: getattr(east, name).to_crs(4326) for name in ("trees", "fruit", "photos", "footprints")}
    )
    farm = joined(flight("west", layers_of(trees[trees.column < 5])), flight("east", east))
    layers = farm.layers
    assert len(layers.trees) == len(trees) and layers.trees.fruit_count.sum() == trees.fruit.sum()
    assert layers.fruit.within(layers.trees.set_index("tree_id").geometry[layers.fruit.tree_id], align=False).all()
    assert layers.photos.distance(layers.trees.centroid.union_all()).max() < 0.05
    assert set(layers.detections.verdict) == {"counted", "counted from another flight"}
    assert layers.trees.tree_id.str.startswith("east-auto-").sum() == 18


def test_pieces_at_the_edge_are_no_trees_and_lose_to_the_whole_crown():
    edge = WEST[WEST.column == 4]
    pieces = [edge.assign(x=edge.x - 0.2, y=edge.y + side * edge.radius / 2, radius=0.3, fruit=3) for side in (-1, 1)]
    west = pd.concat([WEST[WEST.column < 4], *pieces])
    west = flight("west", layers_of(west, coverage=np.where(west.radius == 0.3, 0.5, 1)))
    east = TREES[TREES.column >= 2]
    for kept in (east, east[east.column < 6]):  # laid second, and first
        trees, whole = (
            joined(west, flight("east", layers_of(kept))).layers.trees,
            TREES[TREES.column <= kept.column.max()],
        )
        assert sorted(trees.fruit_count) == sorted(whole.fruit) and trees.crown_area_m2.min() > 1


def test_a_crown_that_holds_two_trees_is_shared_between_them():
    layers = layers_of(TREES)
    trees = layers.trees.drop(index=20)
    trees.loc[19, ["geometry", "fruit_count"]] = layers.trees[19:21].union_all().convex_hull, TREES.fruit[19:21].sum()
    fused = replace(layers, trees=trees, fruit=layers.fruit.replace({"tree_id": {"auto-021": "auto-020"}}))
    farm = joined(flight("high", layers_of(TREES, counted=False)), flight("low", fused))
    assert farm.layers.trees.fruit_count.tolist() == TREES.fruit.tolist()


def test_a_close_up_that_could_be_any_tree_is_left_out():
    even = orchard(even=True)
    farm = joined(
        flight("high", layers_of(even, counted=False)), flight("near", layers_of(even[19:20], offset_m=(1.5, 0)))
    )
    assert len(farm.layers.trees) == len(even) and set(farm.layers.trees.method) == {"estimated"}
    assert set(farm.layers.detections.verdict) == {"on a tree in doubt"}
    assert "Cannot tell which tree is which in near" in on_farm(farm)[0]


@pytest.mark.parametrize("placed", [False, True])
def test_folders_join_the_inventory_by_name(placed):
    near = layers_of(
        TREES.iloc[[7, 20, 9]], ids=["auto-008", "AUTO-21", "slip"], placed=placed, folders=True, offset_m=(3, 0)
    )
    farm = joined(flight("high", layers_of(TREES, counted=False, cultivar="x")), flight("near", near))
    counted = farm.layers.trees.dropna(subset="fruit_count").set_index("tree_id")
    assert counted.fruit_count.to_dict() == dict(
        zip(["auto-008", "auto-021", "slip"], TREES.fruit[[7, 20, 9]], strict=True)
    )
    assert (
        counted.centroid.x[:2].tolist() == pytest.approx(TREES.x[[7, 20]].tolist()) and counted.geometry["slip"] is None
    )
    assert counted.cultivar[:2].tolist() == ["x", "x"] and farm.names.strays == ["slip"]


def test_a_folder_that_two_inventories_name_is_refused():
    highs = [flight(name, layers_of(TREES, counted=False, offset_m=(x, 0))) for name, x in (("a", 0), ("b", 500))]
    with pytest.raises(uavpipe.InputError, match="could be of a tree of a or of b"):
        joined(*highs, flight("near", layers_of(TREES[:1], placed=False, folders=True)))


def test_one_map_joins_by_id_and_two_maps_with_like_ids_stay_apart():
    poor = layers_of(TREES.assign(fruit=TREES.fruit + 5), ids=TAGS, method="best_view")
    maps = [poor, layers_of(TREES, ids=TAGS), layers_of(TREES, ids=TAGS, offset_m=(300, 0))]
    trees = joined(*(flight(name, each, has_map=True) for name, each in zip("abc", maps, strict=True))).layers.trees
    assert trees.tree_id.tolist() == TAGS + [f"c-{tag}" for tag in TAGS]
    assert trees.flight.tolist() == ["b"] * 48 + ["c"] * 48


def test_a_second_merge_changes_no_id():
    first = joined(flight("east", layers_of(EAST, offset_m=(1, 1)))).layers.trees
    again = joined(
        flight("west", layers_of(WEST)),
        flight("east", layers_of(EAST, offset_m=(1, 1))),
        ledger=entered(Ledger(), first, Flown()),
    )
    trees = again.layers.trees.set_index("tree_id")
    assert len(trees) == 48 and trees.centroid.x[first.tree_id].tolist() == pytest.approx(EAST.x.tolist(), abs=0.05)


def test_counts_from_after_picking_replace_none():
    before = flight("before", layers_of(WEST, coverage=0.85))
    some = TREES.assign(fruit=TREES.fruit.mask(TREES.column == 0, 2))
    trees = joined(before, flight("after", layers_of(some), "2026-10-09")).layers.trees
    assert trees.fruit_count.sum() == TREES.fruit.sum() and (trees.flight == "before").sum() == 6
    bare = joined(before, flight("after", layers_of(TREES.assign(fruit=2)), "2026-10-09"))
    assert bare.layers.trees.fruit_count.sum() == WEST.fruit.sum() and bare.flights[1].role == "picked"
    assert (bare.layers.trees.method == "estimated").sum() == 18 and "after picking" in set(
        bare.layers.detections.verdict
    )


@pytest.mark.parametrize(("fruit", "doubted"), [(1, True), (TREES.fruit.median(), False)])
def test_bare_trees_that_only_a_later_flight_counts_are_doubted(fruit, doubted):
    rest = layers_of(TREES[TREES.column >= 6].assign(fruit=int(fruit)))
    notes = on_farm(joined(flight("before", layers_of(WEST)), flight("after", rest, "2026-10-09")))
    assert any("--picked 2026-10-08" in note for note in notes) == doubted


def test_seasons_are_not_mixed():
    flights = [Flight(name=day, role="counts", taken=(day, day)) for day in ("2025-10-01", "2026-10-01", "2026-10-20")]
    with pytest.raises(uavpipe.InputError, match="--since 2026-10-01"):
        in_season(flights, None, None, 120)
    assert [each.role for each in in_season(flights, flights[1].day, flights[1].day, 120)] == [
        "earlier",
        "counts",
        "picked",
    ]


def test_an_inventory_is_not_too_high():
    flaw = Flaw(kind="too_high", fatal=True, what=Words(en="High.", zh="高"), remedy=Words(en="", zh=""))
    high = Flight(name="high", role="crowns", flaws=[flaw])
    assert flaws_of([high])[0].fatal and not flaws_of([high, Flight(name="near", role="counts")])


def test_a_farm_is_an_ordinary_result(tmp_path):
    west = result(tmp_path / "west", layers_of(WEST), colour=(200, 0, 0))
    east = result(tmp_path / "<east>", layers_of(EAST, offset_m=(1, 1)), day="2026-10-02", colour=(0, 0, 200))
    rows = layers_of(EAST).trees[["tree_id"]].assign(kg=0.03 * EAST.fruit.to_numpy())
    rows[:8].to_csv(tmp_path / "harvest.csv", index=False)
    uavpipe.calibrate(east, tmp_path / "harvest.csv")
    before = {path: path.read_bytes() for folder in (west, east) for path in folder.iterdir()}
    done = CliRunner().invoke(main, ["merge", str(east), str(west), str(west), "--out", str(out := tmp_path / "farm")])
    assert done.exit_code == 0 and "48 trees from 2 flights" in done.output and "given already: west" in done.output
    assert before == {path: path.read_bytes() for path in before}
    record = json.loads((out / "run.json").read_text(encoding="utf-8"))
    assert record["calibration"]["yield_kg"]["value"] == pytest.approx(0.03 * TREES.fruit.sum(), rel=0.01)
    assert [Path(each["path"]).name for each in record["inputs"]] == ["west", "<east>"]
    assert len(read_portraits(out / "tree_photos.zip")) == 48
    assert "<th>&lt;east&gt;</th><td>2026-10-02" in (out / "report.html").read_text(encoding="utf-8")
    with rasterio.open(out / "mosaic.tif") as mosaic:
        assert [colour.argmax() for colour in mosaic.sample(TREES[["x", "y"]].to_numpy()[[8, 15]])] == [0, 2]
        assert mosaic.bounds.right == pytest.approx((EAST.x + EAST.radius).max(), abs=0.25)

    more = uavpipe.merge([east, out, Path(__file__).parents[1] / "publish/format-1"], out=tmp_path / "more")
    ids = pd.read_csv(out / "trees.csv").tree_id
    assert len(more.flights) == 3 and len(more.layers.photos) == 62 and more.totals
    assert set(ids) <= set(more.layers.trees.tree_id) and shapely.is_valid(more.layers.trees.geometry).all()
    for refused in (west, out):
        with pytest.raises(uavpipe.InputError, match="--out"):
            uavpipe.merge([east, out], out=refused)


def test_unlike_counts_share_no_calibration(tmp_path):
    models = [{"source": name, "sha256": name * 64} for name in "ab"]
    first = result(tmp_path / "a", layers_of(TREES[:24], ids=TAGS[:24]), has_map=True, model=models[0])
    second = result(tmp_path / "b", layers_of(TREES[24:], ids=TAGS[24:]), has_map=True, model=models[1])
    harvest = pd.DataFrame({"tree_id": TAGS, "fruit": TREES.fruit * np.repeat([2, 3], 24)})
    harvest[::4].to_csv(path := tmp_path / "harvest.csv", index=False)
    farm = uavpipe.merge([first, second], out=tmp_path / "farm", harvest=path)
    assert farm.totals.by == "setup"
    assert farm.layers.trees.fruit_total.tolist() == pytest.approx(harvest.fruit.tolist(), rel=0.02)
    with pytest.raises(uavpipe.InputError, match="not all made alike"):
        uavpipe.calibrate(farm.out, path, by="block")


def close_ups(out, trees, ids, day="2026-10-01"):
    return result(out, layers_of(trees, ids=ids, placed=False, folders=True, method="close_up"), day=day)


def test_a_farm_keeps_its_own_exclusions_and_leaves_those_of_results_to_them(tmp_path):
    west = result(tmp_path / "west", layers_of(TREES, exclude=(TREES.index == 1).astype(int)))
    farm = uavpipe.merge([west], out=tmp_path / "farm")
    trees = farm.layers.trees
    trees.assign(exclude=(trees.index < 2).astype(int)).to_file(farm.geopackage, layer="trees")
    result(west, layers_of(TREES))
    for _ in range(2):
        again = uavpipe.merge([west], out=farm.out).layers
        assert again.trees.tree_id[again.trees.exclude == 1].tolist() == ["auto-001"]
        assert len(again.fruit) == TREES.fruit[1:].sum()


def test_a_later_season_drops_felled_trees_and_keeps_their_ids_taken(tmp_path):
    old = result(tmp_path / "old", layers_of(TREES, counted=False))
    new = result(tmp_path / "new", layers_of(WEST.drop(10), counted=False, offset_m=(1, 1)), day="2027-10-01")
    footprints = layers_of(WEST, offset_m=(1, 1)).footprints
    footprints.to_file(new / "yield.gpkg", layer="footprints")
    farm = uavpipe.merge([old, new], out=tmp_path / "farm")
    assert len(farm.layers.trees) == len(TREES) - 1 and "no crown there: auto-011." in " ".join(farm.notes)
    assert "ambiguous" not in " ".join(farm.notes)
    assert "auto-011" in issued_ids(uavpipe.merge([farm.out], out=tmp_path / "next").out)


def test_folders_that_may_be_named_by_the_farm_or_by_a_new_inventory_are_refused(tmp_path):
    farm = uavpipe.merge([result(tmp_path / "old", layers_of(TREES, counted=False))], out=tmp_path / "farm")
    new = result(tmp_path / "new", layers_of(TREES[3:], counted=False), day="2027-10-01")
    near = close_ups(tmp_path / "near", TREES[10:11], ["auto-011"], day="2027-10-02")
    with pytest.raises(uavpipe.InputError, match="farm's tree with that id, or of another in new"):
        uavpipe.merge([new, near], out=farm.out)
    uavpipe.merge([new], out=farm.out)
    trees = uavpipe.merge([new, near], out=farm.out).layers.trees.dropna(subset="fruit_count")
    assert trees.centroid.x.tolist() == pytest.approx([TREES.x[10]], abs=0.1)


def test_a_sampled_farm_points_to_the_plan_and_pales_its_estimates_in_kml(tmp_path):
    high = result(tmp_path / "high", layers_of(TREES, ids=TAGS, counted=False), has_map=True)
    farm = uavpipe.merge(
        [high, close_ups(tmp_path / "near", TREES[::4], TAGS[::4])], out=tmp_path / "f", formats=["kml"]
    )
    assert "marked in the plan's sample.csv" in " ".join(farm.notes)
    root = ElementTree.parse(farm.out / "trees.kml")
    fills = {f"#{style.get('id')}": style.findtext("{*}PolyStyle/{*}color") for style in root.iterfind(".//{*}Style")}
    solid = [fills[link.text].startswith("ff") for link in root.iterfind(".//{*}styleUrl")]
    assert solid == farm.layers.trees.fruit_count.notna().tolist()


def test_a_harvest_that_a_table_replaces_is_not_said_to_be_used(tmp_path):
    east = result(tmp_path / "east", layers_of(EAST))
    rows = layers_of(EAST).trees[["tree_id"]].assign(kg=0.03 * EAST.fruit.to_numpy())
    rows[:8].to_csv(path := tmp_path / "harvest.csv", index=False)
    uavpipe.calibrate(east, path)
    rows[2:9].to_csv(path, index=False)
    assert "own harvests of 2 trees" in uavpipe.merge([east], out=tmp_path / "farm", harvest=path).summary


def test_a_harvest_that_is_refused_says_which_trees_the_farm_has_renamed(tmp_path):
    uavpipe.merge([result(tmp_path / "old", layers_of(EAST, offset_m=(500, 0)))], out=tmp_path / "farm")
    layers_of(EAST).trees[["tree_id"]].assign(kg=2).to_csv(path := tmp_path / "harvest.csv", index=False)
    with pytest.raises(uavpipe.InputError, match=r"none of its trees .* Different trees had one id, .*east-"):
        uavpipe.merge([result(tmp_path / "east", layers_of(EAST), has_map=True)], out=tmp_path / "farm", harvest=path)

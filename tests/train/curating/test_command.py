import json
import zipfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import uavpipe
from tests.detect.yolo.models import dots_onnx
from tests.flight import tagged
from tests.train.curating.tools import NAMES, coco, photo, put, voc
from tests.train.test_places import example
from uavpipe.boxes import Boxes
from uavpipe.cli import main
from uavpipe.errors import InputError
from uavpipe.flight.folder import find_photos
from uavpipe.pipeline.detection import Detections, DetectionStage
from uavpipe.train.curating.picking import Crop, Reason, pick
from uavpipe.train.datasets import SPLITS, read_dataset
from uavpipe.train.formats import matching
from uavpipe.train.formats.sheets import Sheet
from uavpipe.train.places import Places

LARGE = [("ripe", 20, 10, 116, 106), ("green", 800, 400, 896, 496)]


def labelled(folder, names, **options):
    for seed, name in enumerate(names):
        put(photo(folder / f"{name}.jpg", seed, **options).with_suffix(".xml"), voc())
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_becomes_a_data_set_and_tiles(tmp_path):
    source, out = tmp_path / "油茶", tmp_path / "油茶/set"
    for seed in range(8):
        path = photo(source / f"day{seed}/=tree.jpg", seed, (1600, 800))
        path.write_bytes(path.read_bytes() + b"\0")
        put(path.with_suffix(".xml"), voc(boxes=LARGE, size=(1600, 800)))
    put(source / "broken.jpg", ""), put(source / "broken.xml", voc())
    before = contents(source)
    result = CliRunner().invoke(main, ["dataset", str(source), "--out", str(out), "--slice"])
    assert result.exit_code == 3 and "broken.jpg: the file is empty" in result.output
    assert "16 labels (Pascal VOC) in 8 photos" in result.output and "16 of 64-128 px" in result.output
    assert "resize the photos by 0.25, which makes the median fruit 24 px" in result.output
    assert before.items() <= contents(source).items() and len(find_photos(source)) == 9

    whole, tiles = read_dataset(out / "data.yaml"), read_dataset(out / "tiles/data.yaml")
    assert list(whole.classes) == list(tiles.classes) == NAMES
    assert [len(whole.paths(split)) for split in SPLITS] == [6, 1, 1]
    for split in SPLITS:
        photos, pieces = whole.read(split).examples, tiles.read(split).examples
        assert all(one.photo.path.read_bytes() in before.values() for one in photos)
        assert all(np.allclose(one.labels.xyxy, [box[1:] for box in LARGE], atol=0.01) for one in photos)
        assert len(pieces) == 2 * len(photos) == 2 * len(set(Places([one.photo for one in pieces]).photo))
        assert Boxes.join(one.labels for one in pieces).size_px.max() == pytest.approx(24, abs=0.01)
    with pytest.raises(InputError, match="not empty"):
        uavpipe.make_dataset(source, out=out)


def test_a_data_set_that_a_kill_left_half_moved_in_is_completed(tmp_path, monkeypatch):
    def killed(moves, _out):
        moves[0][0].replace(moves[0][1])
        raise SystemExit

    source, out = labelled(tmp_path / "in", "abcdef"), tmp_path / "set"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("uavpipe.storage.swap.rename_all", killed)
        uavpipe.make_dataset(source, out=out)
    assert not (out / "data.yaml").exists()
    with pytest.raises(InputError, match="now in place"):
        uavpipe.make_dataset(source, out=out)
    assert sum(len(read_dataset(out / "data.yaml").read(split).examples) for split in SPLITS) == 6


def test_a_resaved_and_flipped_copy_stays_with_its_photo(tmp_path):
    source = labelled(tmp_path / "in", "abcdef")
    for name, twin in zip("abcdef", "uvwxyz", strict=True):
        Image.open(source / f"{name}.jpg").transpose(Image.Transpose.ROTATE_90).resize((75, 150)).save(
            source / f"{twin}.jpg"
        )
        put(source / f"{twin}.txt", "")
    uavpipe.make_dataset(source, out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/photos.csv")
    assert table.place.tolist() == 2 * list(range(6)) and table.split[:6].tolist() == table.split[6:].tolist()


def test_a_given_split_is_kept_unless_it_leaks(tmp_path):
    source = labelled(tmp_path, ["train/P100_1", "train/P200_1", "train/P300_1", "valid/P400_1", "valid/P500_1"])
    assert uavpipe.make_dataset(source).contents.photos == {"train": 3, "val": 2}
    put(photo(source / "valid/P100_2.jpg", 9).with_suffix(".xml"), voc())
    result = uavpipe.make_dataset(source)
    assert "given split was replaced" in result.summary and result.contents.photos == {"train": 4, "val": 1, "test": 1}
    assert uavpipe.make_dataset(source, split_by="given").contents.photos == {"train": 2, "val": 3}


def test_cocos_folders_are_a_split_and_one_that_is_replaced_is_named(tmp_path):
    source = labelled(tmp_path, ["train2017/a", "train2017/b", "val2017/c", "val2017/d"])
    assert uavpipe.make_dataset(source).contents.photos == {"train": 2, "val": 2}
    put(photo(source / "e.jpg", 9).with_suffix(".xml"), voc())
    assert "none of its parts, such as e.jpg" in uavpipe.make_dataset(source).summary


def test_a_data_yaml_makes_negatives_only_of_its_own_photos(tmp_path):
    for seed, name in enumerate("abcd"):
        photo(tmp_path / f"set/images/{name}.jpg", seed), photo(tmp_path / f"flight/{name}.jpg", seed)
    for name in "abc":
        put(tmp_path / f"set/labels/{name}.txt", "0 0.5 0.5 0.1 0.2")
    put(tmp_path / "set/data.yaml", "train: images\nnames: [fruit]"), put(tmp_path / "set/log.yaml", "- filenames")
    photo(tmp_path / "set/runs/train/train_batch0.jpg", 9)
    assert sum(uavpipe.make_dataset(tmp_path / "set").contents.photos.values()) == 4
    assert sum(uavpipe.make_dataset(tmp_path / "set", photos=tmp_path / "flight").contents.photos.values()) == 3


def test_one_split_may_join_a_yolo_set_and_a_coco_set(tmp_path):
    photo(tmp_path / "old/images/a.jpg"), put(tmp_path / "old/labels/a.txt", "0 0.5 0.5 0.1 0.2")
    photo(tmp_path / "new/b.jpg", 1), put(tmp_path / "new/_annotations.coco.json", coco("b.jpg"))
    data = put(tmp_path / "data.yaml", f"train: [old/images, new]\nnames: {NAMES}")
    assert [len(one.labels) for one in read_dataset(data).read("train").examples] == [1, 2]


def test_labels_are_not_weighed_against_every_photo_of_their_name(tmp_path, monkeypatch):
    photos = [tmp_path / f"{tree}/images/train/0.jpg" for tree in range(30)]
    sheets = [Sheet(put(tmp_path / f"{tree}/labels/train/0.txt", ""), "yolo", "", None, True) for tree in range(30)]
    monkeypatch.setattr(matching, "_fit", fit := Mock(wraps=matching._fit))
    assert matching.match_sheets(sheets, photos).sheets == dict(zip(photos, sheets, strict=True))
    assert fit.call_count == len(sheets)


def test_no_scale_is_reported_from_a_guess_at_the_models_size(tmp_path):
    source, model = labelled(tmp_path / "in", "abc"), dots_onnx(tmp_path / "m.onnx")
    with pytest.raises(InputError, match="--model-fruit-px"):
        uavpipe.make_dataset(source, model=model)
    assert uavpipe.make_dataset(source, model=model, model_fruit_px=12).contents.model_fruit_px == 12


def test_photos_of_one_tree_are_not_split_unasked(tmp_path):
    for name in "abc":
        put(
            tagged.write(tmp_path / f"in/{name}.jpg", size=(200, 100), **tagged.gps(112, 28)).with_suffix(".xml"), voc()
        )
    assert "cannot be split yet" in uavpipe.make_dataset(tmp_path / "in").summary
    with pytest.raises(InputError, match="--split-by photo"):
        uavpipe.make_dataset(tmp_path / "in", out=tmp_path / "out")
    summary = uavpipe.make_dataset(tmp_path / "in", out=tmp_path / "out", split_by="photo").summary
    assert "flatter" in summary and summary.endswith("data.yaml --few-shot --out DIR")


def crop(photo, doubt=1.0, alarm=0.0, look=(1, 0), window=(0, 0, 160, 160)):
    worth = {Reason.UNCERTAIN: doubt, Reason.FALSE_ALARM: alarm, Reason.UNLIKE: 0.1}
    return Crop(photo, np.array(window), Boxes.of(), worth, np.array(look, np.float32))


def test_picks_are_doubtful_varied_and_never_one_tree_twice():
    def at(name, east_m, **options):
        return crop(example(name, at=(east_m, 0)).photo, **options)

    offered = [at("best", 0, doubt=3), at("again", 1, doubt=2.9, look=(0, 1)), at("alike", 20, doubt=2)]
    offered += [at("other", 40, look=(0, 1)), at("stone", 60, doubt=0, alarm=0.5)]
    picked, repeats = pick(offered, 9)
    assert [one.photo.name for one in picked] == ["best", "stone", "other", "alike"] and not repeats
    assert [one.reason for one in picked[:2]] == [Reason.UNCERTAIN, Reason.FALSE_ALARM]


def test_without_gps_the_next_shots_come_last():
    offered = [crop(example(f"DJI_{number:04}").photo, doubt) for number, doubt in ((1, 3), (2, 2), (9, 1))]
    picked, repeats = pick(offered, 3)
    assert [one.photo.name for one in picked] == ["DJI_0001", "DJI_0009", "DJI_0002"] and repeats == 1


def test_crops_come_back_from_either_tool_with_their_places(tmp_path, monkeypatch):
    def detect(stage, photos):
        found = Detections(("fruit",), 0.4, {one.name: Boxes.of(corners, [0.45, 0.5, 0.02]) for one in photos})
        found.scales[1.0] = len(photos)
        return found

    corners = [[30, 40, 54, 64], [700, 100, 724, 124], [300, 100, 324, 124]]
    monkeypatch.setattr(DetectionStage, "run", detect)
    for number in range(8):  # in pairs, 1 m apart
        place = tagged.gps(112, 28 + (number // 2 * 50 + number % 2) * 9e-6)
        tagged.write(tmp_path / f"flight/{number}/DJI_0001.JPG", size=(1216, 320), **place)
    out = tmp_path / "crops"
    picked = uavpipe.make_dataset(tmp_path / "flight", out=out, crops=16)
    assert len(picked.crops) == 16 and "16 model-labelled boxes" in picked.summary
    first = pd.read_csv(out / "crops.csv").iloc[0]
    original = np.array(Image.open(tmp_path / "flight" / first.photo))[first.y1 : first.y2, first.x1 : first.x2]
    assert np.abs(original.astype(int) - np.array(Image.open(picked.crops[0]))).mean() < 2
    with pytest.raises(InputError, match="only model-labelled"):
        uavpipe.make_dataset(out, out=tmp_path / "early")

    tasks = json.loads((out / "label-studio.json").read_text())
    assert tasks[0]["predictions"][0]["model_version"].startswith("model-labelled")
    submitted = put(tmp_path / "export.json", [task | {"annotations": task["predictions"]} for task in tasks])
    assert "annotations/instances_default.json" in zipfile.ZipFile(out / "cvat.zip").namelist()
    for export, options in ((out / "cvat.zip", {}), (submitted, {"photos": out / "images"})):
        result = uavpipe.make_dataset(export, out=tmp_path / export.stem, **options)
        assert "in 16 photos, from 8 whole photos of 4 places" in result.summary
        assert ("16 labels still model-labelled" in result.summary) == (not options)
        table = pd.read_csv(result.data.with_name("photos.csv"))
        assert table.photo[0].startswith(str(options.get("photos", export)))
        table["pair"] = table.photo.map(lambda name: Path(name).name).map(
            {row.crop: int(row.photo[0]) // 2 for row in pd.read_csv(out / "crops.csv").itertuples()}
        )
        assert table.groupby("pair").split.nunique().tolist() == [1] * 4 and set(table.split) == set(SPLITS)
        boxes = Boxes.join(one.labels for one in read_dataset(result.data).read("val").examples)
        assert set(map(tuple, boxes.xyxy.round().tolist())) == {(30, 40, 54, 64), (92, 100, 116, 124)}

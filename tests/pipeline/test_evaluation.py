import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file

import uavpipe
from tests.detect.yolo.models import dots_onnx, dotted
from tests.pipeline.squares import squares, write_set
from uavpipe.boxes import Boxes
from uavpipe.labels import write_labels
from uavpipe.pipeline.trust import describe_model
from uavpipe.train.datasets import read_dataset
from uavpipe.weights import find_model, write_model

KEYS_OF_0_3_0 = "data split model sha256 threshold iou photos labels found precision recall f1 map50 map50_95"
QUICK = {"model": "fast", "scale": 1}


@pytest.fixture
def searched(monkeypatch, tmp_path):
    """Stands in for the workers, and lists the photos that they get. They miss the first fruit of those in `test`."""
    photos = []

    def dispatch(cluster, function, items, detecting):
        for index, photo in enumerate(items):
            photos.append(photo.path)
            boxes = squares(int(photo.path.stem))[int(photo.path.parent.name == "test") :]
            detecting.work_s += 0.25
            yield index, vars(Boxes.of(boxes.xyxy, 0.8)) | {"scale": np.array(1.0)}

    monkeypatch.setattr("uavpipe.pipeline.work.dispatch", dispatch)
    monkeypatch.setattr("uavpipe.pipeline.trust.user_data_path", lambda _: tmp_path / "user")
    return photos


def read_report(out):
    return json.loads((out / "evaluation.json").read_bytes(), parse_constant=pytest.fail)


def test_figures_files_and_a_gap_from_a_sample(tmp_path, searched):
    data, out = write_set(tmp_path, "['=$^$']", train=range(20), test=range(21, 24)), tmp_path / "out"
    result = uavpipe.evaluate_model(data, out=out, **QUICK)
    assert (result.scores.labels, result.scores.found, len(searched)) == (6, 3, 6)
    assert (result.gap.train.photos, result.gap.drawn_from, result.gap.f1) == (3, 20, pytest.approx(1 / 3))
    assert "3 drawn at random from 20 photos" in result.summary
    assert (result.timing.photos, result.timing.photo_s) == (3, 0.25)
    report = read_report(out)
    assert list(report)[:16] == [*KEYS_OF_0_3_0.split(), "count_error", "count_bias"]
    assert (report["count_r2"], report["by_size"]["16-32 px"]["recall"]) == (pytest.approx(-0.5), 0.5)
    assert report["by_coco_size"]["large"]["map50"] is None
    table = pd.read_csv(out / "photos.csv")[["labelled", "counted", "missed"]]
    assert table.to_numpy().tolist() == [[1, 0, 1], [2, 1, 1], [3, 2, 1]]
    assert pd.read_csv(out / "mistakes.csv").cause.tolist() == ["no box"] * 3
    assert (np.asarray(Image.open(out / "mistakes.png"))[..., :3] == (255, 0, 0)).all(axis=2).sum() > 3 * 50**2

    again = uavpipe.evaluate_model(data, out=out, **QUICK)
    assert (again.scores, again.timing, len(searched)) == (result.scores, None, 6)
    assert "Not timed" in again.summary
    assert read_report(out / "results.earlier-1") == report


def test_only_photos_that_were_searched_are_timed(tmp_path, searched, monkeypatch):
    monkeypatch.setattr("uavpipe.pipeline.evaluation_files.write_files", lambda *_: [])
    uavpipe.evaluate_model(write_set(tmp_path / "a", val=range(3)), out=tmp_path, **QUICK)
    more = uavpipe.evaluate_model(write_set(tmp_path / "b", val=range(4)), out=tmp_path, **QUICK)
    assert (more.timing.photos, more.timing.photo_s) == (1, 0.25)
    assert "the 1 photo searched this time" in more.summary


def test_a_photo_that_is_in_train_too_is_named_and_the_scores_are_not_quoted_later(tmp_path, searched):
    data = write_set(tmp_path, train=range(3), val=range(5, 8))
    shutil.copy(tmp_path / "images/val/6.png", tmp_path / "images/train/renamed.png")
    result = uavpipe.evaluate_model(data, **QUICK)
    assert "`train` holds 1 of these 3 photos too" in result.summary and "6.png" in result.summary
    assert result.gap.drawn_from == 3
    assert "not been evaluated" in describe_model(find_model("fast"))


def test_a_fault_in_train_does_not_withhold_the_scores(tmp_path, searched):
    data = write_set(tmp_path, train=[0], val=[1])
    (tmp_path / "labels/train/0.txt").write_text("0 50 50 20 20")
    result = uavpipe.evaluate_model(data, **QUICK)
    assert (result.scores.f1, result.gap) == (1, None) and "0.txt, line 1" in result.summary
    assert "0.txt" not in uavpipe.evaluate_model(data, gap_photos=0, **QUICK).summary


def test_a_set_without_fruit_gives_false_fruit_a_photo(tmp_path, searched):
    data = write_set(tmp_path, val=range(3))
    shutil.rmtree(tmp_path / "labels")
    with pytest.raises(uavpipe.InputError, match="no photo of `val` has a label file"):
        uavpipe.evaluate_model(data, **QUICK)
    (tmp_path / "images/val/0.txt").touch()
    result = uavpipe.evaluate_model(data, out=tmp_path / "out", **QUICK)
    assert "2.00 false fruit a photo" in result.summary and " nan" not in result.summary
    report = read_report(tmp_path / "out")
    assert (report["false_per_photo"], report["f1"], report["count_bias"]) == (2, None, None)
    assert "not been evaluated" in describe_model(find_model("fast"))


def test_labels_of_a_class_that_is_not_counted_are_not_missed(tmp_path, searched):
    data, model = write_set(tmp_path, "[Red, Green]", val=[0]), dots_onnx(tmp_path / "m.onnx")
    with (tmp_path / "labels/val/0.txt").open("a") as labels:
        labels.write("1 0.8 0.8 0.1 0.1\n")
    assert uavpipe.evaluate_model(data, model=model, scale=1).scores.recall == 0.5
    result = uavpipe.evaluate_model(data, model=model, scale=1, only_classes="red")
    assert result.scores.recall == 1 and "were not scored: Green" in result.summary


@pytest.fixture
def trainings(monkeypatch):
    """Stands in for training. Lists the photos and settings of each; the second's threshold is too high."""
    done, fast = SimpleNamespace(photos=[], settings=[], stop_at=None), find_model("fast")

    def train(data, settings, cores):
        if len(done.photos) == done.stop_at:
            raise KeyboardInterrupt
        dataset = read_dataset(data)
        done.photos.append({str(path) for split in dataset.sources for path in dataset.paths(split)})
        done.settings.append(settings)
        card = fast.card.model_copy(update={"score": 0.9 if settings.out.name == "fold-2" else 0.5})
        write_model(settings.out / "model.safetensors", load_file(fast.path), card)
        return SimpleNamespace(model=find_model(str(settings.out / "model.safetensors")))

    monkeypatch.setattr("uavpipe.train.fitting.train", train)
    return done


def test_folds_hold_each_photo_once_and_resume(tmp_path, searched, trainings):
    data, out = write_set(tmp_path, train=range(7), val=range(6, 9), test=[20]), tmp_path / "out"
    (tmp_path / "recipe.yaml").write_text("model: yolov5n\nminutes: 5\nmixup: 0.3\n")
    options = {"folds": 3, "out": out, "train_config": tmp_path / "recipe.yaml", "epochs": 2, "scale": 1}
    trainings.stop_at = 2
    with pytest.raises(KeyboardInterrupt):
        uavpipe.evaluate_model(data, **options)
    trainings.stop_at = None
    result = uavpipe.evaluate_model(data, **options)

    table = pd.read_csv(out / "photos.csv")
    assert len(trainings.photos) == 3 and len(set(table.photo)) == len(table) == 9
    for fold, seen in enumerate(trainings.photos, 1):
        assert seen == set(table.photo[table.fold != fold])
    assert {(s.model, s.epochs, s.minutes, s.mixup) for s in trainings.settings} == {("yolov5n", 2, None, 0.3)}
    assert [fold.scores.f1 for fold in result.folds.each] == [1, 0, 1]
    assert (result.folds.mean["f1"], result.folds.sd["f1"]) == pytest.approx((2 / 3, 3**-0.5))
    assert result.scores.found == table.labelled[table.fold != 2].sum()
    assert read_report(out)["folds"]["mean"] == result.folds.mean


def test_tiles_of_one_photo_stay_in_one_fold_and_new_labels_train_anew(tmp_path, searched, trainings, monkeypatch):
    monkeypatch.setattr("uavpipe.pipeline.scoring.Scorer.__call__", Mock(side_effect=EOFError))  # training is enough
    data = write_set(tmp_path, train=range(6))
    for path in list(tmp_path.glob("*/train/*")):
        path.rename(path.with_stem(f"{'abc'[int(path.stem) // 2]}_x{path.stem}_y0"))
    for trained in (3, 5):
        with pytest.raises(EOFError):
            uavpipe.evaluate_model(data, folds=3, out=tmp_path / "out")
        assert len(trainings.photos) == trained
        (tmp_path / "labels/train/a_x0_y0.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert all(len({name.split("_x")[-2] for name in seen}) == 2 for seen in trainings.photos)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"folds": 3}, "--out"), ({"epochs": 3}, "--folds"), ({"folds": 5, "out": "out"}, "too few distinct photos")],
)
def test_folds_that_cannot_be_had_are_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(uavpipe.InputError, match=cause):
        uavpipe.evaluate_model(write_set(tmp_path, train=range(4)), **options)


def test_an_item_is_searched_in_its_own_colours_and_upright(tmp_path):
    image_rgb, rows = dotted(300, 200, 31)
    exif, table = Image.Exif(), np.array(rows)
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image_rgb)).save(tmp_path / "a.png", exif=exif)
    write_labels(tmp_path / "a.txt", Boxes.of(table[:, :4], 1, table[:, 4]), 300, 200, scores=False)
    (tmp_path / "data.yaml").write_text("test: .\nnames: [red, green]")
    options = {"model": dots_onnx(tmp_path / "m.onnx"), "scale": 1, "skip_bare": False, "workers": 1}
    scores = uavpipe.evaluate_model(tmp_path / "data.yaml", out=tmp_path / "out", **options).scores
    assert (scores.labels, scores.f1, scores.map50_95) == (len(rows), 1, 1)

import itertools
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import uavpipe
from uavpipe.storage import LOCK
from uavpipe.weights import find_model


def labels(out):
    return {path.relative_to(out).as_posix(): path.read_text() for path in sorted(out.glob("labels*/**/*.txt"))}


def test_twins_get_their_own_labels_and_pictures_and_run_reads_them_back(first_run, photos, out):
    (photos / "101MEDIA").mkdir()
    (photos / "100MEDIA/DJI_0003.JPG").rename(photos / "101MEDIA/DJI_0001.JPG")
    found = uavpipe.detect_photos(photos, out=out, pictures=True)
    assert found.counts["count"].tolist() == first_run.layers.photos.detections.tolist()
    for name, count in zip(found.counts.photo, found.counts["count"], strict=True):
        assert len(labels(out)[f"labels/{name[:-4]}.txt"].splitlines()) == count
        with Image.open(out / f"pictures/{name[:-4]}.jpg") as picture:
            assert picture.size == (1000, 750)

    census = uavpipe.run(photos, out=out, detections=out)
    assert census.layers.trees.fruit_count.tolist() == first_run.layers.trees.fruit_count.tolist()
    assert "edited" not in uavpipe.detect_photos(photos, out=out).summary
    assert not (out / "pictures").exists()


def test_a_users_own_labels_are_refused_and_left_alone(photos, out):
    (out / "labels").mkdir()
    (out / "labels/mine.txt").write_text("mine")
    with pytest.raises(uavpipe.InputError, match="did not write it"):
        uavpipe.detect_photos(photos, out=out)
    assert labels(out) == {"labels/mine.txt": "mine"}


def test_corrected_labels_are_kept(photos, out):
    uavpipe.detect_photos(photos, out=out)
    (out / "labels/100MEDIA/DJI_0001.txt").write_text("mine")
    assert "kept as labels.earlier-1" in uavpipe.detect_photos(photos, out=out).summary
    assert labels(out)["labels.earlier-1/100MEDIA/DJI_0001.txt"] == "mine"


@pytest.mark.parametrize("earlier", [False, True])
def test_detect_can_run_again_after_an_interruption_at_any_move(photos, out, tmp_path, monkeypatch, earlier):
    if earlier:
        uavpipe.detect_photos(photos, out=out, score=0.8)
    clean = shutil.copytree(out, tmp_path / "clean")
    uavpipe.detect_photos(photos, out=clean)

    def failing(move, moves, last):
        def moved(*paths):
            if next(moves) == last:
                raise KeyboardInterrupt
            return move(*paths)

        return moved

    for last in itertools.count():
        folder, moves = shutil.copytree(out, tmp_path / str(last)), itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", failing(Path.rename, moves, last))
            patch.setattr(Path, "replace", failing(Path.replace, moves, last))
            try:
                uavpipe.detect_photos(photos, out=folder)
                break
            except KeyboardInterrupt:
                pass
        uavpipe.detect_photos(photos, out=folder)
        assert labels(folder) == labels(clean)
        assert {path.name for path in folder.iterdir()} - {LOCK} == {"cache", "counts.csv", "labels", "run.json"}
    assert last > 5


def test_the_summary_says_what_the_model_was_trained_on_and_then_how_it_scored(
    rendered, photos, out, tmp_path, monkeypatch
):
    monkeypatch.setattr("uavpipe.pipeline.trust.user_data_path", lambda _: tmp_path / "user")
    before = uavpipe.detect_photos(photos, out=out).summary
    assert find_model("yolov5s-spd-ca-nwd").card.trained_on.rstrip(".") in before
    assert "not been evaluated" in before

    shutil.copytree(photos, tmp_path / "data/images")
    shutil.copytree(rendered / "truth/labels", tmp_path / "data/labels")
    (tmp_path / "data/data.yaml").write_text("val: images\nnames: [fruit]\n")
    scores = uavpipe.evaluate_model(tmp_path / "data/data.yaml", out=out).scores
    assert scores.photos == 3 and scores.f1 > 0.7
    assert json.loads((out / "evaluation.json").read_bytes())["f1"] == scores.f1

    after = uavpipe.detect_photos(photos, out=out).summary
    assert f"F1 {scores.f1:.2f}" in after and "not been evaluated" not in after

    monkeypatch.setattr("uavpipe.pipeline.trust.user_data_path", lambda _: tmp_path / "data/data.yaml")
    (tmp_path / "data/data.yaml").write_text("val: images\nnames: [fruit, bud]\n")
    homeless = uavpipe.evaluate_model(tmp_path / "data/data.yaml", out=out)
    assert homeless.scores == scores
    assert "cannot be written" in homeless.summary and "scored as that: fruit, bud" in homeless.summary

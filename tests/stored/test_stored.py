"""Files as earlier releases wrote them. Users keep such files, so these are never edited; a new format adds its own.

The networks' kernels repeat a short pattern, so that they pack small. Their answers are those of their own release.
"""

import lzma
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import torch

import uavpipe
from uavpipe.count.calibration.stored import read_calibration
from uavpipe.networks.zoo import load_network
from uavpipe.publish.ledger_file import issued_ids
from uavpipe.publish.portraits import read_portraits
from uavpipe.publish.reading import read_layers
from uavpipe.settings import RunSettings, settle
from uavpipe.weights import find_model

STORED = Path(__file__).parent
COUNTS = {"R01-T01": 223, "R01-T02": 121, "R01-T03": 156, "R02-T01": 202, "R02-T02": 129, "R02-T03": 160}


@pytest.fixture
def result(tmp_path):
    with tarfile.open(STORED / "0.4.0/result.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "result"


def counts_of(layers):
    return dict(zip(layers.trees.tree_id, layers.trees.fruit_count, strict=True))


@pytest.mark.parametrize(
    ("name", "version"), [("0.3.0/spd-ca", 1), ("0.4.0/tea", 2), ("0.4.0/cof", 2), ("0.4.0/yolox", 2)]
)
def test_a_model_gives_the_answers_that_it_gave(tmp_path, name, version):
    path = tmp_path / "model.safetensors"
    path.write_bytes(lzma.decompress((STORED / f"{name}.safetensors.xz").read_bytes()))
    model = find_model(str(path))
    card = model.card
    assert (card.format_version, card.classes, card.fruit_px, card.score) == (version, ("fruit", "油茶"), 24, 0.35)
    with torch.no_grad():
        anchors = load_network(model)(torch.linspace(0, 400, 3 * 64 * 64).sin().reshape(1, 3, 64, 64) / 2 + 0.5)[0][0].T
    answers, stored = anchors[:: len(anchors) // 12].numpy(), np.loadtxt(STORED / f"{name}.answers.txt")
    np.testing.assert_allclose(answers[:, :4], stored[:, :4], atol=2e-3)
    np.testing.assert_allclose(answers[:, 4:], stored[:, 4:], rtol=1e-2)


def test_a_config_without_a_version():
    settings = settle(RunSettings, STORED / "0.4.0/north.yaml", {})
    assert (settings.fruit_mm, settings.workers, settings.language) == (36, 1, "zh")
    assert settings.trees == STORED / "0.4.0/north/trees.geojson"


def test_every_value_of_a_geopackage_is_read(result):
    layers = read_layers(result / "yield.gpkg")
    assert counts_of(layers) == COUNTS
    for name, _ in pyogrio.list_layers(result / "yield.gpkg"):
        if name != "layer_styles":
            stored = pyogrio.read_dataframe(result / "yield.gpkg", layer=name)
            read = getattr(layers, name)
            for column in stored:
                assert stored[column].dropna().tolist() == read[column].dropna().tolist(), (name, column)


def test_the_files_beside_it_are_read(result):
    assert issued_ids(result) == set(read_portraits(result / "tree_photos.zip")) == set(COUNTS)
    assert read_calibration(result / "calibration.json").format_version == 1


def test_a_result_is_calibrated_to_the_same_totals_with_nothing_taken_for_an_edit(result):
    before = pd.read_csv(result / "trees.csv")
    again = uavpipe.calibrate(result, STORED / "0.4.0/harvest.csv")
    assert again.totals.fruit_total.value == 1963
    pd.testing.assert_frame_equal(pd.read_csv(result / "trees.csv")[before.columns], before)
    assert not list(result.glob("*.e*-1.*"))


def test_a_result_is_merged_with_its_saved_calibration_and_compared(result, tmp_path):
    saved = shutil.copy(result / "calibration.json", tmp_path)
    farm = uavpipe.merge([result], out=tmp_path / "farm", harvest=saved)
    assert counts_of(farm.layers) == COUNTS
    assert farm.totals.yield_kg.value == pytest.approx(43.1, rel=0.05)
    assert len(uavpipe.compare(result, farm.out, out=tmp_path / "change").trees) == len(COUNTS)

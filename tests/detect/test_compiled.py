"""Which graph a CPU runs, and the cache of compiled ones."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import uavpipe
from uavpipe.detect import compiled
from uavpipe.detect.int8 import SEAL, STRUCTURE, VALUES, read_int8
from uavpipe.detect.openvino_runtime import OpenVinoRuntime
from uavpipe.errors import InputError
from uavpipe.flight.pixels import read_rgb
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.weights import find_model, shipped_models, write_model

PHOTO = Path(__file__).parents[2] / "sample_flights/orchard/photos/100MEDIA/DJI_0005.JPG"
x86_only = pytest.mark.skipif(not compiled.runs_int8(), reason="int8 is for x86")


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    made, graph = [], compiled._graph
    monkeypatch.setattr(compiled, "_graph", lambda model: made.append(model) or graph(model))
    monkeypatch.setattr("uavpipe.storage.folders.user_cache_path", lambda _: tmp_path / "cache")
    return made


def search(model, threads=1):
    runtime = OpenVinoRuntime(compiled.compile_model(model, threads), model.card.design)
    return runtime, runtime([read_rgb(PHOTO, 0.5)[600:900, 800:1200]])[0].above(0.3)


@x86_only
def test_a_model_is_compiled_once_and_again_if_the_copy_is_damaged(compilations, tmp_path):
    model = find_model(DEFAULT_MODEL)
    (_, first), (runtime, second) = search(model), search(model, threads=2)
    assert len(compilations) == 1 and len(first) > 5
    assert (runtime.name, runtime.requests.qsize()) == ("CPU (OpenVINO, int8)", min(2, len(os.sched_getaffinity(0))))
    (stored,) = (tmp_path / "cache").glob("*.compiled")
    data = stored.read_bytes()
    stored.write_bytes(data[:1_000_000] + bytes(1000) + data[1_001_000:])
    _, third = search(model)
    assert len(compilations) == 2
    assert first.xyxy.tolist() == second.xyxy.tolist() == third.xyxy.tolist()


def test_a_cache_that_cannot_be_written_names_the_remedy(compilations, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        search(find_model(DEFAULT_MODEL))


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_models_hold_an_int8_graph(name):
    assert read_int8(find_model(name)) is not None


@pytest.mark.parametrize("changed", ["model.0.conv.conv.weight", STRUCTURE, VALUES])
def test_an_int8_graph_is_not_used_once_it_or_its_weights_have_changed(tmp_path, changed):
    model = find_model(DEFAULT_MODEL)
    tensors = load_file(model.path)
    tensors[changed].flat[0] += 1
    write_model(tmp_path / "m.safetensors", tensors, model.card)
    assert read_int8(find_model(str(tmp_path / "m.safetensors"))) is None


def test_a_model_of_release_0_2_runs_in_floats_with_all_its_levels(tmp_path):
    shipped = find_model(DEFAULT_MODEL)
    tensors = {name: value for name, value in load_file(shipped.path).items() if name not in (STRUCTURE, VALUES, SEAL)}
    write_model(
        tmp_path / "m.safetensors", tensors, shipped.card.model_validate(shipped.card.model_dump(exclude={"levels"}))
    )
    old = find_model(str(tmp_path / "m.safetensors"))
    (runtime, found), (_, expected) = search(old), search(shipped)
    assert (runtime.name, old.card.levels) == ("CPU (OpenVINO, floats)", 3)
    _, _, iou = found.above(0.5).overlaps(expected)
    assert (iou > 0.8).sum() == len(found.above(0.5)) > 5
    notes = uavpipe.detect_photos(PHOTO, out=tmp_path / "out", model=old.path, scale=0.25, device="cpu").notes
    assert any("--epochs 0" in note for note in notes) == compiled.runs_int8()


SEARCH = """
import sys, numpy
from tests.detect.test_compiled import find_model, search
runtime, boxes = search(find_model(sys.argv[1]))
print(runtime.name)
numpy.save(sys.argv[2], boxes.xyxy)
"""


@x86_only
@pytest.mark.parametrize("name", shipped_models())
def test_int8_gives_the_same_boxes_without_vnni(tmp_path, name):
    done = subprocess.run(
        [sys.executable, "-c", SEARCH, name, tmp_path / "boxes.npy"],
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=True,
    )
    assert b"int8" in done.stdout
    _, here = search(find_model(name))
    assert len(here) > 5
    np.testing.assert_allclose(np.load(tmp_path / "boxes.npy"), here.xyxy, atol=0.1)

"""Users' .pt files: the same answers as in ultralytics, and nothing in them runs."""

import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.nn import tasks

from tests.detect.yolo.models import (
    as_input,
    detector_of,
    opened,
    rows_of,
    save_checkpoint,
    specks,
    stock_network,
    whole,
)
from uavpipe.detect.yolo.cuda import CudaRuntime
from uavpipe.detect.yolo.layers import load_checkpoint_network
from uavpipe.errors import InputError


class Trap:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.fixture
def network():
    return stock_network("yolov5n.yaml")


@pytest.mark.parametrize(
    ("name", "kind", "fused"),
    [
        ("yolov5n.yaml", tasks.DetectionModel, False),
        ("yolov8n-p2.yaml", tasks.DetectionModel, True),
        ("yolo11n-seg.yaml", tasks.SegmentationModel, False),
        ("yolov8n-pose.yaml", tasks.PoseModel, False),
        ("yolo26n.yaml", tasks.DetectionModel, False),
    ],
)
def test_a_checkpoint_answers_as_in_ultralytics(tmp_path, name, kind, fused):
    network, images = stock_network(name, kind), as_input(specks(192, 128))
    network.end2end = False
    path = save_checkpoint(tmp_path / "best.pt", network.fuse(verbose=False) if fused else network)
    network.model[-1].export = True
    expected = network(images)
    expected = (expected[0] if isinstance(expected, tuple) else expected)[:, :6]
    assert expected[:, 4:].std() > 0.005
    found = load_checkpoint_network(path)(images)
    # Fusing changes the order of sums, and a box's edge is that rounding times a stride of up to 32 px.
    torch.testing.assert_close(found[:, :4], expected[:, :4], atol=0.05, rtol=1e-4)
    torch.testing.assert_close(found[:, 4:], expected[:, 4:], atol=0.002, rtol=0.001)
    assert (opened(path).card.classes, opened(path).layout.window) == (("pear", "bud"), (320, 320))


def test_a_fused_end_to_end_head_gives_all_its_boxes(tmp_path):
    network, images = stock_network("yolo26n.yaml"), as_input(specks(192, 128))
    network.end2end = True
    path = save_checkpoint(tmp_path / "best.pt", network.fuse(verbose=False))
    best, found = network(images)[0][0], load_checkpoint_network(path)(images)[0]
    assert len(best) == 300 < found.shape[1]
    torch.testing.assert_close(found[4:].flatten().topk(300).values, best[:, 4], atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_ultralytics_own_end_to_end_export_is_read(tmp_path):
    network = stock_network("yolo26n.yaml")
    head = network.model[-1]
    for level, (sides, scores) in enumerate(zip(head.one2one_cv2, head.one2one_cv3, strict=True)):
        for last, bias in ((sides[-1], [0.25] * 4), (scores[-1], [-9, 2 if level == 2 else -9])):
            last.weight.data.zero_()
            last.bias.data = torch.tensor(bias, dtype=torch.float32)
    yolo = YOLO(save_checkpoint(tmp_path / "best.pt", network))
    detector = detector_of(yolo.export(format="onnx", imgsz=128, nms=False, simplify=False))
    cells = [[x + 8, y + 8, x + 24, y + 24, 1] for x in range(0, 128, 32) for y in range(0, 128, 32)]
    assert detector.runtime.model.layout.suppressed and rows_of(whole(detector, specks(128, 128))) == cells


SEARCH = """
import sys, numpy
from uavpipe.detect.models import open_model, DetectorSettings
from uavpipe.pipeline import tasks, worker
detector = worker.load_detector(open_model(DetectorSettings(model=sys.argv[1])), "cpu", 1)
detector(numpy.zeros((9, 9, 3), "uint8"))
print({"torch", "ultralytics"} & set(sys.modules))
"""


def test_a_cpu_needs_no_torch_and_answers_as_the_path_for_cards_does(tmp_path):
    path = save_checkpoint(tmp_path / "best.pt", stock_network("yolo11n.yaml"))
    done = subprocess.run([sys.executable, "-c", SEARCH, path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
    windows = [specks(210, 90, seed) for seed in range(2)]
    runtimes = detector_of(path).runtime, CudaRuntime(opened(path), "cpu")
    first, second = (np.stack(list(runtime.outputs(windows, (224, 96)))) for runtime in runtimes)
    np.testing.assert_allclose(first, second, atol=0.005, rtol=0.001)
    assert len(runtimes[1]([specks(500, 90)])[0]) > 0


@pytest.mark.parametrize("trap", ["mkdir", "exec", "touch", "save"])
def test_a_trap_does_not_run(tmp_path, network, trap):
    marker = tmp_path / "sprung"
    network.model[0].spare = {
        "mkdir": Trap(os.mkdir, str(marker)),
        "exec": Trap(exec, f"open({str(marker)!r}, 'w').close()"),
        "touch": Trap(Path.touch, marker),
        "save": Trap(torch.save, 1, str(marker)),
    }[trap]
    path = tmp_path / "best.pt"
    torch.save({"model": network}, path)
    with pytest.raises(InputError, match=r"no part of ultralytics|not one of ultralytics' own layers"):
        load_checkpoint_network(opened(path).path)
    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


def test_neither_the_yaml_nor_a_hook_is_run(tmp_path, network):
    marker = tmp_path / "sprung"
    network.yaml["activation"] = f"open({str(marker)!r}, 'w').close() or torch.nn.SiLU()"
    network.model[0]._forward_hooks[0] = tasks.DetectionModel
    network.model[0].spare = Trap(tasks.DetectionModel, network.yaml)
    with pytest.raises(InputError, match="DetectionModel"):
        load_checkpoint_network(save_checkpoint(tmp_path / "best.pt", network))
    del network.model[0].spare
    loaded = load_checkpoint_network(save_checkpoint(tmp_path / "best.pt", network))
    assert not loaded.model[0]._forward_hooks and not marker.exists()


def test_other_kinds_of_checkpoint_are_refused_by_name(tmp_path, monkeypatch, network):
    original = types.ModuleType("models.yolo")
    original.Model = type("Model", (), {"__module__": "models.yolo"})
    monkeypatch.setitem(sys.modules, "models", original)
    monkeypatch.setitem(sys.modules, "models.yolo", original)
    for content, cause in [
        ({"model": tasks.ClassificationModel("yolov8n-cls.yaml", verbose=False)}, "a classifier"),
        ({"model": tasks.OBBModel("yolov8n-obb.yaml", verbose=False)}, "rotated boxes"),
        ({"model": original.Model()}, "original yolov5"),
        (network.state_dict(), "weights but no network"),
    ]:
        torch.save(content, tmp_path / "m.pt")
        with pytest.raises(InputError, match=cause):
            opened(tmp_path / "m.pt")
    (tmp_path / "m.pt").write_bytes((tmp_path / "m.pt").read_bytes()[:-1000])
    with pytest.raises(InputError, match="damaged"):
        opened(tmp_path / "m.pt")

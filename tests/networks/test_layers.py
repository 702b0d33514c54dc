import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import Conv, Focus

from uavpipe.errors import InputError
from uavpipe.networks.attention import CoordinateAttention
from uavpipe.networks.nwd import NwdBoxLoss, nwd
from uavpipe.networks.spd import fold_spd, spd_conv
from uavpipe.networks.zoo import ARCHITECTURES, Network


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_spd_replaces_every_strided_convolution(architecture):
    network = Network(architecture, 2)
    modules = list(network.modules())
    assert {module.stride for module in modules if isinstance(module, nn.Conv2d)} == {(1, 1)}
    assert sum(isinstance(module, Focus) for module in modules) == 7  # five in the backbone, two in the neck
    reaches = [module.reach for module in modules if isinstance(module, CoordinateAttention)]
    assert reaches == ([40, 20, 10] if "-ca-" in architecture else [])
    assert network.eval()(torch.zeros(1, 3, 64, 96))[0].shape == (1, 4 + 2, 8 * 12 + 4 * 6 + 2 * 3)


def test_an_unknown_architecture_is_refused():
    with pytest.raises(InputError, match="no such architecture"):
        Network("yolov9", 1)


@pytest.mark.parametrize("kernel", [1, 3])
def test_the_fold_is_exact(kernel):
    block = spd_conv(Conv(3, 5, 3, 2), kernel)
    block.conv.conv = nn.Conv2d(12, 5, kernel, padding=kernel // 2)
    block.conv.bn = nn.Identity()  # as after fusing
    x = torch.randn(2, 3, 10, 14, dtype=torch.float64)
    expected = block.double().eval()(x)
    torch.testing.assert_close(fold_spd(block)(x), expected, atol=1e-12, rtol=0)
    torch.testing.assert_close(block.train()(x), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("side", [10, 40])
def test_attention_is_the_published_form_on_a_training_map(side):
    attention = CoordinateAttention(16, side).eval()
    attention.bn.running_mean.normal_(std=0.1)
    x = torch.randn(2, 16, side, side) + 3 * torch.randn(2, 16, side, 1) + 3 * torch.randn(2, 16, 1, side)
    means = torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], dim=2)
    rows, columns = functional.hardswish(attention.bn(attention.reduce(means))).split(side, dim=2)
    published = x * attention.row_gate(rows).sigmoid() * attention.column_gate(columns.transpose(2, 3)).sigmoid()
    torch.testing.assert_close(attention(x), published)


def test_attention_ignores_what_is_out_of_reach():
    attention, x = CoordinateAttention(16, 4).eval(), torch.randn(1, 16, 30, 30)
    torch.testing.assert_close(attention(x)[..., :10, :10], attention(x[..., :14, :14])[..., :10, :10])


def test_nwd_by_hand():
    first = torch.tensor([[0.0, 0, 10, 10]] * 3)
    second = torch.tensor([[3.0, 4, 13, 14], [-6, -8, 16, 18], [0, 0, 10, 10]])  # moved by 5; grown by 10; the same
    assert nwd(first, second).tolist() == pytest.approx([math.exp(-5 / 12), math.exp(-10 / 12), 1], abs=1e-4)


@pytest.mark.parametrize("stride", [4, 8, 16])
def test_a_2_px_error_costs_the_same_at_every_stride(stride):
    target = torch.tensor([[[20.0, 20, 44, 44]]])
    loss, _ = NwdBoxLoss(16)(
        pred_dist=torch.zeros(1, 1, 64),
        pred_bboxes=(target + torch.tensor([2, 0, 2, 0])) / stride,
        anchor_points=torch.tensor([[32.0, 32]]) / stride,
        target_bboxes=target / stride,
        target_scores=torch.ones(1, 1, 1),
        target_scores_sum=torch.tensor(1.0),
        fg_mask=torch.tensor([[True]]),
        imgsz=torch.tensor([64, 64]),
        stride=torch.tensor([[float(stride)]]),
    )
    assert loss.item() == pytest.approx(1 - math.exp(-2 / 12), abs=1e-5)


def test_identical_boxes_have_finite_gradients():
    box = torch.tensor([[5.0, 5, 20, 20]], requires_grad=True)
    nwd(box, box.detach()).sum().backward()
    assert box.grad.tolist() == [[0, 0, 0, 0]]


def test_the_network_trains_with_nwd():
    network = Network("yolov5n-spd-ca-nwd", 1)
    network.args = get_cfg()
    labels = {"batch_idx": torch.zeros(1), "cls": torch.zeros(1, 1), "bboxes": torch.tensor([[0.5, 0.5, 0.4, 0.4]])}
    network(labels | {"img": torch.rand(2, 3, 64, 64)})[0].sum().backward()
    assert isinstance(network.criterion.bbox_loss, NwdBoxLoss)
    assert all(tensor.grad.isfinite().all() for tensor in network.parameters() if tensor.requires_grad)

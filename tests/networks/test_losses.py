import math

import pytest
import torch

from uavpipe.networks.losses import BoxLoss, mpdiou
from uavpipe.networks.nwd import nwd
from uavpipe.networks.simota import SimOta
from uavpipe.settings.design import Design, DesignSettings

# Of a 24 px box and one 2 px to its right, in a tile of 48 by 64.
IOU = 22 / 26
CIOU, MPDIOU, NWD = IOU - 4 / (26**2 + 24**2), IOU - (4 + 4) / 80**2, math.exp(-2 / 12)


def test_nwd_by_hand():
    first = torch.tensor([[0.0, 0, 10, 10]] * 3)
    second = torch.tensor([[3.0, 4, 13, 14], [-6, -8, 16, 18], [0, 0, 10, 10]])  # moved by 5; grown by 10; the same
    assert nwd(first, second).tolist() == pytest.approx([math.exp(-5 / 12), math.exp(-10 / 12), 1], abs=1e-4)


def test_mpdiou_by_hand():
    first, second = torch.tensor([[0.0, 0, 10, 10]] * 2), torch.tensor([[3.0, 4, 10, 9], [20, 0, 30, 10]])
    expected = [0.35 - (25 + 1) / 2500, 0 - 800 / 2500]
    assert mpdiou(first, second, torch.tensor([30, 40])).tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("stride", [4, 8, 16])
@pytest.mark.parametrize(
    ("switches", "similarity"),
    [
        ({}, NWD),
        ({"box_loss": "ciou"}, CIOU),
        ({"box_loss": "mpdiou"}, MPDIOU),
        ({"nwd_share": 0.25}, NWD / 4 + CIOU * 3 / 4),
        ({"box_loss": "nwd", "nwd_share": 0.5}, (NWD + CIOU) / 2),
        ({"box_loss": "mpdiou", "nwd_share": 0.5}, (NWD + MPDIOU) / 2),
    ],
)
def test_a_2_px_error_costs_the_same_at_every_stride(stride, switches, similarity):
    target = torch.tensor([[[20.0, 20, 44, 44]]])
    loss, _ = BoxLoss(16, DesignSettings(**switches).applied_to(Design(nwd_share=1)))(
        pred_dist=torch.zeros(1, 1, 64),
        pred_bboxes=(target + torch.tensor([2, 0, 2, 0])) / stride,
        anchor_points=torch.tensor([[32.0, 32]]) / stride,
        target_bboxes=target / stride,
        target_scores=torch.ones(1, 1, 1),
        target_scores_sum=torch.tensor(1.0),
        fg_mask=torch.tensor([[True]]),
        imgsz=torch.tensor([48, 64]),
        stride=torch.tensor([[float(stride)]]),
    )
    assert loss.item() == pytest.approx(1 - similarity, abs=1e-5)


def test_identical_boxes_have_finite_gradients():
    box = torch.tensor([[5.0, 5, 20, 20]], requires_grad=True)
    nwd(box, box.detach()).sum().backward()
    assert box.grad.tolist() == [[0, 0, 0, 0]]


def assigned(anchors_x, spans, scores, labelled_spans):
    """Each anchor's label, or None, and its target score. All boxes are 16 px high, and of the second class."""

    def boxes(spans):
        return torch.tensor([[[left, 0.0, right, 16] for left, right in spans]])

    labels = boxes([*labelled_spans, (0, 0)])  # the last is padding
    real = (labels[..., 2:3] > 0).float()
    *_, targets, matched, owner = SimOta(10, 2)(
        torch.tensor([[[0.0, score] for score in scores]]),
        boxes(spans),
        torch.tensor([[x, 4.0] for x in anchors_x]),
        real,
        labels,
        real,
    )
    assert not targets[..., 0].any()
    return [label if has else None for label, has in zip(*owner.tolist(), *matched, strict=True)], targets[0, :, 1]


def test_simota_takes_as_many_of_the_cheapest_as_the_overlaps_add_up_to():
    # IoUs of 0.9, 0.8, 0.6 and 0.5 add up to 2. The costs, -ln(score) - 3 ln(IoU), are 3.3, 1.4, 1.6 and 2.2.
    # The last anchor is perfect, but outside.
    spans = [(0, 36), (0, 32), (0, 24), (0, 20), (0, 40)]
    owners, targets = assigned([4, 12, 20, 28, 44], spans, [0.05, 0.5, 0.9, 0.9, 0.9], [(0, 40)])
    assert owners == [None, 0, 0, None, None]
    assert targets.tolist() == pytest.approx([0, 0.8, 0.6, 0, 0])


def test_simota_gives_a_poorly_found_label_one_anchor_near_its_centre():
    # The first is better, but 36 px from the centre, which is 4.5 strides.
    assert assigned([4, 36], [(0, 40), (0, 8)], [0.9, 0.1], [(0, 80)])[0] == [None, 0]


def test_simota_gives_a_contested_anchor_to_the_cheaper_label():
    owners, targets = assigned([20], [(8, 32)], [0.5], [(0, 24), (8, 40)])  # IoUs of 0.5 and 0.75
    assert (owners, targets.tolist()) == ([1], pytest.approx([0.75]))

"""The normalised Wasserstein distance (Wang et al. 2021) as the box loss."""

from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.utils.loss import BboxLoss, v8DetectionLoss
from ultralytics.utils.tal import bbox2dist

NWD_SCALE_PX = 12.0  # the paper's C
EPSILON_PX2 = 1e-7  # the square root has no gradient at zero


def nwd(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """The similarity, from 0 to 1, of N pairs of boxes in pixels."""
    top_left, bottom_right = (first_xyxy - second_xyxy).chunk(2, dim=-1)
    centre, half_size = (top_left + bottom_right) / 2, (bottom_right - top_left) / 2
    distance = ((centre.square() + half_size.square()).sum(-1) + EPSILON_PX2).sqrt()
    return torch.exp(-distance / NWD_SCALE_PX)


class NwdBoxLoss(BboxLoss):
    """1 - NWD in place of 1 - CIoU, beside the head's distribution loss."""

    def forward(
        self,
        pred_dist: Tensor,
        pred_bboxes: Tensor,
        anchor_points: Tensor,
        target_bboxes: Tensor,
        target_scores: Tensor,
        target_scores_sum: Tensor,
        fg_mask: Tensor,
        imgsz: Tensor,
        stride: Tensor,
    ) -> tuple[Tensor, Tensor]:
        assert self.dfl_loss is not None
        matched = fg_mask.nonzero(as_tuple=True)
        anchors = matched[1]
        weight = target_scores[matched].sum(-1) / target_scores_sum
        # Ultralytics hands over boxes in units of each anchor's stride.
        similarity = nwd(pred_bboxes[matched] * stride[anchors], target_bboxes[matched] * stride[anchors])
        sides = bbox2dist(anchor_points[anchors], target_bboxes[matched], self.dfl_loss.reg_max - 1)
        spread = self.dfl_loss(pred_dist[matched].view(-1, self.dfl_loss.reg_max), sides).squeeze(-1)
        return ((1 - similarity) * weight).sum(), (spread * weight).sum()


class NwdDetectionLoss(v8DetectionLoss):
    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        self.bbox_loss = NwdBoxLoss(self.reg_max)

    def loss(self, preds: dict[str, Any], batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        # In 16 bits a corner far from the origin is rounded by pixels, as much as the errors being measured.
        exact = {name: preds[name].float() for name in ("boxes", "scores")}
        feats: Any = [level[:, :1].float() for level in preds["feats"]]  # only their size and type are read
        with torch.autocast(self.device.type, enabled=False):
            return super().loss(exact | {"feats": feats}, batch)

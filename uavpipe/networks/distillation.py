"""Learning from a larger model's answers as well as from the labels (Hinton et al. 2015; Zheng et al. 2022)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uavpipe.networks.nwd import NwdDetectionLoss

# Twice the gains of the labels' own two losses: a teacher also says how doubtful a fruit is, which labels cannot.
SCORE_GAIN, SIDE_GAIN = 1.0, 3.0


def disagreement(student: dict[str, Tensor], teacher: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """How far two heads' raw outputs differ in scores, and in box sides where the teacher sees fruit. 0 if equal."""
    logits = teacher["scores"].float()
    scores = logits.sigmoid()
    weight = scores.amax(1)
    total = weight.sum().clamp(min=1)
    crossed, least = (
        functional.binary_cross_entropy_with_logits(own.float(), scores, reduction="sum")
        for own in (student["scores"], logits)
    )
    sides, taught = (head["boxes"].float().unflatten(1, (4, -1)).log_softmax(2) for head in (student, teacher))
    apart = functional.kl_div(sides, taught, reduction="none", log_target=True).sum(2).mean(1)
    return (crossed - least) / total, (apart * weight).sum() / total


class TaughtLoss(NwdDetectionLoss):
    """The teacher sees the same pictures, and must have the same classes and strides."""

    def __init__(self, model: nn.Module, teacher: nn.Module) -> None:
        super().__init__(model)
        self.teacher = teacher.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss(self, preds: dict[str, Any], batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            _, answers = self.teacher(batch["img"])
        in_scores, in_sides = disagreement(preds, answers)
        losses, shown = super().loss(preds, batch)
        return losses.sum() + (SCORE_GAIN * in_scores + SIDE_GAIN * in_sides) * len(batch["img"]), shown

"""Coordinate attention (Hou et al. 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

REDUCTION, MIN_HIDDEN = 32, 8  # as published


class CoordinateAttention(nn.Module):
    """Gates each place by the mean of its row and the mean of its column.

    The means reach `reach` cells to each side. On a map no wider than that, as in training, they are the published
    whole rows and columns. On a larger tile they slide, so that a fruit's score does not depend on the tile's size.
    """

    def __init__(self, channels: int, reach: int) -> None:
        super().__init__()
        hidden = max(MIN_HIDDEN, channels // REDUCTION)
        self.reach = reach
        self.reduce = nn.Conv2d(channels, hidden, 1, bias=False)
        self.bn = nn.BatchNorm2d(hidden, eps=1e-3, momentum=0.03)
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        thin = self.reduce(x)  # linear, so it can come before the means and spare them most of the channels
        span = 2 * self.reach + 1
        rows = functional.avg_pool2d(thin, (1, span), 1, (0, self.reach), count_include_pad=False)
        columns = functional.avg_pool2d(thin, (span, 1), 1, (self.reach, 0), count_include_pad=False)
        rows, columns = functional.hardswish(self.bn(torch.cat([rows, columns]))).chunk(2)
        return x * torch.sigmoid(self.row_gate(rows)) * torch.sigmoid(self.column_gate(columns))

"""SPD-Conv (Sunkara and Luo 2022): space to depth by 2, then a convolution of stride 1."""

from torch import nn
from ultralytics.nn.modules import Conv, Focus


def spd_conv(strided: Conv, kernel: int) -> nn.Module:
    """An SPD-Conv with the channels of the strided convolution that it replaces. Ultralytics calls it Focus."""
    return Focus(strided.conv.in_channels, strided.conv.out_channels, kernel)


def fold_spd(block: Focus) -> nn.Module:
    """The one convolution, twice as wide and of stride 2, that gives the same output without moving any pixels.

    The block's batch normalisation must already be fused.
    """
    inner = block.conv.conv
    outputs, stacked, kernel, _ = inner.weight.shape
    folded = nn.Conv2d(stacked // 4, outputs, 2 * kernel, stride=2, padding=2 * (kernel // 2))
    # Focus stacks its four phases with the row offset varying fastest.
    phases = inner.weight.data.reshape(outputs, 2, 2, stacked // 4, kernel, kernel)  # out, dx, dy, in, y, x
    folded.weight.data = phases.permute(0, 3, 4, 2, 5, 1).reshape(folded.weight.shape)
    folded.bias = inner.bias
    return nn.Sequential(folded, block.conv.act)

"""Training pictures as windows on one large mosaic of tiles, each zoomed, turned, mirrored and stretched."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from uavpipe.detect.tiles import PADDING_GREY

ZOOM = (0.4, 1.7)  # teaches fruit from a third to over twice the model's size
USUAL_ZOOM = (0.7, 1.25)  # half of the windows keep to the sizes that detection scales photos to
# Most labelled fruit is round, and a model that sees nothing else takes an oval one for a leaf.
STRETCH_SHARE, MAX_STRETCH = 0.4, 1.9
MIN_SHARE_IN_WINDOW, MIN_SIDE_PX = 0.15, 3  # for a box to stay a label


def cut_windows(tiles_rgb: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` by 3 by S by S RGB from 0 to 1, from a square number of tiles of S by S by 3 bytes.

    Labels, in and out, are rows of picture, class, x, y, width and height, the last four as shares of a side.
    """
    across, side_px = math.isqrt(len(tiles_rgb)), tiles_rgb.shape[1]
    mosaic = tiles_rgb.unflatten(0, (across, across)).permute(4, 0, 2, 1, 3).reshape(1, 3, across * side_px, -1)
    # Positions run from -1 to 1 over a window, and from -across to across over the mosaic.
    to_window = _random_warps(count)
    middles = (2 * torch.rand(count, 2) - 1) * (across - 1)
    to_mosaic = torch.cat([to_window.inverse(), middles[..., None]], dim=2).to(labels) / across
    grid = functional.affine_grid(to_mosaic, [count, 3, side_px, side_px], align_corners=False)
    grey = PADDING_GREY[0]
    strip = functional.grid_sample(mosaic.float() - grey, grid.reshape(1, -1, side_px, 2), align_corners=False)
    windows_rgb = ((strip + grey) / 255).clamp(0, 1).view(3, count, side_px, side_px).transpose(0, 1).contiguous()

    cells = torch.stack([labels[:, 0] % across, labels[:, 0] // across], dim=1)
    centres = 2 * (cells + labels[:, 2:4]) - across
    to_window = to_window.to(labels)
    centres = (centres - middles.to(labels)[:, None]) @ to_window.mT
    # A box is taken to hold an ellipse. Turning its corners instead would make it up to 41% too wide.
    halves = (labels[:, 4:].square() @ to_window.square().mT).sqrt()
    low, high = (centres - halves).clamp(-1, 1), (centres + halves).clamp(-1, 1)
    sizes = (high - low) / 2
    kept = (sizes.prod(2) >= MIN_SHARE_IN_WINDOW * halves.prod(2)) & (sizes.amin(2) >= MIN_SIDE_PX / side_px)
    window, box = kept.nonzero(as_tuple=True)
    return windows_rgb, torch.column_stack(
        [window, labels[box, 1], (low + high + 2)[window, box] / 4, sizes[window, box]]
    )


def mix_up(images_rgb: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first `count` pictures, with the rest blended into the first few. Labels stay in the order of pictures."""
    kept, extra = images_rgb[:count], images_rgb[count:]
    kept[: len(extra)].lerp_(extra, 0.5)
    labels[:, 0] %= count
    return kept, labels[labels[:, 0].argsort(stable=True)]


def _random_warps(count: int) -> Tensor:
    ranges = torch.tensor([ZOOM, USUAL_ZOOM]).log()[torch.randint(2, (count,))]
    zoom = torch.lerp(ranges[:, 0], ranges[:, 1], torch.rand(count)).exp()
    stretch = (1 + torch.rand(count) * (MAX_STRETCH - 1) * (torch.rand(count) < STRETCH_SHARE)).sqrt()
    mirror = 2 * torch.randint(2, (count,)) - 1
    axes = torch.stack([zoom * stretch * mirror, zoom / stretch], dim=1)
    exact = torch.rand(count) < 0.5
    return _random_turns(exact) @ torch.diag_embed(axes) @ _random_turns(exact)


def _random_turns(exact: Tensor) -> Tensor:
    """Where `exact`, a quarter turn, which keeps a box tight on fruit of any shape."""
    quarters = 4 * torch.rand(len(exact))
    angle = torch.where(exact, quarters.floor(), quarters) * math.pi / 2
    return torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)

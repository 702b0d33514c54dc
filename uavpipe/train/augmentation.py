"""The light, colours and cameras that drone photos and other crops show.

Each change takes N by 3 by H by W RGB from 0 to 1, on any device, and draws its own strength for each picture.
"""

import math
import random

import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2.functional import gaussian_blur  # type: ignore[import-untyped]

# Shares of the pictures.
REPAINT, RECOLOUR, SHADE, EXPOSE = 0.35, 0.2, 0.35, 0.5
SOFTEN, BLUR, SHAKE, GRAIN, COMPRESS = 0.2, 0.1, 0.08, 0.15, 0.15
HUE_JITTER_RAD = 0.2  # too little to turn ripe into unripe
DEEPEST_SHADE = 0.2  # of the sunlit value, as inside a crown at noon
RGB_TO_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
BLOCK_DCT = torch.from_numpy(dct(torch.eye(8).numpy(), axis=0, norm="ortho"))
BLOCK_STEPS = (16 + 8 * (torch.arange(8) + torch.arange(8)[:, None])) / 255  # close to JPEG's tables at quality 50


def vary(images_rgb: Tensor, *, colours: bool) -> Tensor:
    """Works in place. `colours` must be off where colour may tell the classes apart, as ripeness does."""
    paints = [(REPAINT, _repaint), (RECOLOUR, _recolour)] if colours else []
    light = [(1, _jitter), (SHADE, _shade), (EXPOSE, _expose)]
    camera = [(SOFTEN, _soften), (BLUR, _blur), (SHAKE, _shake), (GRAIN, _grain), (COMPRESS, _compress)]
    for share, change in paints + light + camera:
        # Counted on the host, so that nothing waits for the card.
        if count := sum(random.random() < share for _ in range(len(images_rgb))):
            chosen = torch.randperm(len(images_rgb), device=images_rgb.device)[:count]
            images_rgb[chosen] = change(images_rgb[chosen]).clamp(0, 1)
    return images_rgb


def _draw(images: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return images.new_empty(len(images), channels, 1, 1).uniform_(low, high)


def _repaint(images_rgb: Tensor) -> Tensor:
    """Whatever is redder than a leaf takes any other colour, pale or deep. The leaves and the shading stay."""
    red, green, _ = images_rgb.split(1, dim=1)
    redness = ((red - green) * 10).clamp(0, 1)
    tint = _draw(images_rgb, 0.01, 1, 3)
    tint = 1 - _draw(images_rgb, 0, 1) * (1 - tint / tint.amax(1, keepdim=True))
    return images_rgb.lerp(red ** _draw(images_rgb, 0.4, 1.3) * tint, redness)


def _recolour(images_rgb: Tensor, reach_rad: float = math.pi, saturation: Tensor | float = 1) -> Tensor:
    """Turns each colour about the axis of greys."""
    angle = _draw(images_rgb, -reach_rad, reach_rad)
    grey = images_rgb.mean(1, keepdim=True)
    across = images_rgb.roll(1, 1) - images_rgb.roll(-1, 1)
    return grey + (images_rgb - grey) * (angle.cos() * saturation) + across * (angle.sin() * saturation / 3**0.5)


def _jitter(images_rgb: Tensor) -> Tensor:
    return _recolour(images_rgb, HUE_JITTER_RAD, _draw(images_rgb, 0.3, 1.7)) * _draw(images_rgb, 0.6, 1.3)


def _shade(images_rgb: Tensor) -> Tensor:
    """Shadows from the size of a leaf to that of a branch, sharp or soft."""
    count, _, height, width = images_rgb.shape
    coarse, fine = (
        functional.interpolate(images_rgb.new_empty(count, 1, cells, cells).normal_(), (height, width), mode="bicubic")
        for cells in (5, 24)
    )
    field = coarse + fine * _draw(images_rgb, 0, 1) + _draw(images_rgb, -0.5, 1)
    shadow = torch.sigmoid(field * _draw(images_rgb, 1, 12))
    return images_rgb * (1 - shadow * (1 - _draw(images_rgb, DEEPEST_SHADE, 0.7) * _draw(images_rgb, 0.9, 1.1, 3)))


def _expose(images_rgb: Tensor) -> Tensor:
    """Dusk or haze, and another white balance."""
    gamma = images_rgb.new_empty(len(images_rgb), 1, 1, 1).log_normal_(0, 0.3)
    return images_rgb**gamma * _draw(images_rgb, 0.88, 1.12, 3)


def _soften(images_rgb: Tensor) -> Tensor:
    """A photo from further off, enlarged. Labellers skip far fruit, which teaches that soft fruit does not count."""
    small_rgb = functional.interpolate(images_rgb, scale_factor=random.uniform(0.3, 0.7), mode="area")
    enlarged: Tensor = functional.interpolate(small_rgb, images_rgb.shape[2:], mode="bilinear")
    return enlarged


def _blur(images_rgb: Tensor) -> Tensor:
    blurred: Tensor = gaussian_blur(images_rgb, [7, 7], [random.uniform(0.5, 1.3)])
    return blurred


def _shake(images_rgb: Tensor) -> Tensor:
    height, width = random.choice(((1, 3), (1, 5), (3, 1), (5, 1)))
    return functional.avg_pool2d(images_rgb, (height, width), 1, (height // 2, width // 2), count_include_pad=False)


def _grain(images_rgb: Tensor) -> Tensor:
    return images_rgb + torch.randn_like(images_rgb) * _draw(images_rgb, 0, 0.03)


def _compress(images_rgb: Tensor) -> Tensor:
    """What a hard-pressed JPEG loses: it has blocks of false colour, just the size of a fruit. Sides divide by 16."""
    there, back = RGB_TO_YCBCR.to(images_rgb), RGB_TO_YCBCR.inverse().to(images_rgb)
    luma, chroma = torch.einsum("oc,nchw->nohw", there, images_rgb).split([1, 2], dim=1)
    coarseness = 50 / _draw(images_rgb, 10, 60)
    chroma = functional.interpolate(_quantise(functional.avg_pool2d(chroma, 2), coarseness), scale_factor=2)
    return torch.einsum("oc,nchw->nohw", back, torch.cat([_quantise(luma, coarseness), chroma], dim=1))


def _quantise(planes: Tensor, coarseness: Tensor) -> Tensor:
    basis = BLOCK_DCT.to(planes)
    steps = BLOCK_STEPS.to(planes)[:, None] * coarseness[..., None, None]
    waves = torch.einsum("uy,ncrykx,vx->ncrukv", basis, planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)), basis)
    return torch.einsum("uy,ncrukv,vx->ncrykx", basis, (waves / steps).round() * steps, basis).reshape(planes.shape)

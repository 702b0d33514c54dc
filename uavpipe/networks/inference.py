"""A trained network in the form that runs fastest."""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Focus

from uavpipe.networks.spd import fold_spd
from uavpipe.networks.zoo import load_network
from uavpipe.weights import Model


class InferenceNetwork(nn.Module):
    """N by H by W by 3 RGB bytes to N by anchors by (4 + classes): left, top, right, bottom, then class logits.

    The four are distances from the anchor in strides, which stay exact in 16 bits where pixel positions would not.
    Anchors run row by row through strides 8, 16 and 32.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = load_network(model).fuse(verbose=False)
        for index, layer in enumerate(self.network.model):
            if isinstance(layer, Focus):
                self.network.swap(index, fold_spd(layer))
        self.network.model[0][0].weight.data /= 255
        self.head = self.network.model[-1]
        self.network.swap(len(self.network.model) - 1, nn.Identity())
        self.eval().requires_grad_(False)

    def forward(self, tiles_rgb: Tensor) -> Tensor:
        raw = self.heads(tiles_rgb)
        return torch.cat([self.head.dfl(raw["boxes"]), raw["scores"]], dim=1).transpose(1, 2)

    def heads(self, tiles_rgb: Tensor) -> dict[str, Tensor]:
        """The head's outputs as they are in training."""
        levels = self.network(tiles_rgb.permute(0, 3, 1, 2).to(next(self.parameters()).dtype))
        raw: dict[str, Tensor] = self.head.forward_head(levels, self.head.cv2, self.head.cv3)
        return raw

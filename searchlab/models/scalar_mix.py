"""A learned mix of an encoder's layers (Peters et al., 2018). It belongs to the task."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Low enough to leave a layer out, and finite, as gradients need.
_LEAST_SHARE = 1e-30


class ScalarMix(nn.Module):
    """gamma times the sum of the layers, each weighted by the softmax of its score."""

    def __init__(self, shares: Sequence[float]) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.tensor(shares).float().clamp(min=_LEAST_SHARE).log())
        self.gamma = nn.Parameter(torch.ones(()))

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        shares = self.gamma * self.scores.softmax(0)
        mixed = shares[0] * layers[0].float()
        for place, layer in enumerate(layers[1:], 1):
            mixed = mixed + shares[place] * layer.float()
        return mixed

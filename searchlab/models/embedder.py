"""One unit vector for a text: a contextual encoder, pooled (Reimers and Gurevych, 2019)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def _weighted_sum(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1)


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return _weighted_sum(states, weights) / weights.sum(1)


def _places(counted: Tensor) -> Tensor:
    return torch.arange(1, counted.shape[1] + 1, device=counted.device)[:, None] * counted


# States are (batch, length, width). `counted` is (batch, length, 1): 1 on the tokens to pool.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": _weighted_mean,
    "cls": lambda states, counted: _weighted_sum(states, counted * (counted.cumsum(1) == 1)),
    "max": lambda states, counted: states.masked_fill(counted == 0, -torch.inf).amax(1),
    "mean_sqrt_len_tokens": lambda states, counted: (
        _weighted_sum(states, counted) / counted.sum(1).sqrt()
    ),
    "weightedmean": lambda states, counted: _weighted_mean(states, _places(counted)),
    "lasttoken": lambda states, counted: _weighted_sum(
        states, counted * (counted.cumsum(1) == counted.sum(1, keepdim=True))
    ),
}


class UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=-1)


class Embedder(nn.Module):
    def __init__(
        self,
        encoder: nn.Module,
        poolings: Sequence[str] = ("mean",),
        head: Sequence[nn.Module] = (),
        unpooled: int = 0,
    ) -> None:
        """Several poolings are concatenated. The first `unpooled` tokens are context only."""
        super().__init__()
        self.encoder = encoder
        self.poolings = poolings
        self.head = nn.Sequential(*head, UnitLength())
        self.unpooled = unpooled

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        states = self.encoder(tokens, mask).float()  # Sums over many tokens need fp32.
        counted = torch.arange(tokens.shape[1], device=tokens.device) >= self.unpooled
        counted = counted.expand_as(tokens) if mask is None else counted & mask
        pooled = [POOLINGS[name](states, counted[..., None].float()) for name in self.poolings]
        vectors: Tensor = self.head(torch.cat(pooled, dim=-1))  # (batch, dimensions)
        return vectors

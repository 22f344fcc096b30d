"""GPT-2 (Radford et al., 2019): a Transformer in which no token sees those after it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.transformer import Block, Cache, causal_mask


@dataclass(frozen=True)
class GptSettings:
    vocabulary: int
    width: int
    layers: int
    heads: int
    hidden: int
    positions: int
    end: int  # the token that comes between texts
    activation: str = "gelu"
    epsilon: float = 1e-5
    dropout: float = 0.1


class Gpt(nn.Module):
    def __init__(self, settings: GptSettings) -> None:
        super().__init__()
        self.settings = settings
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)
        self.positions = nn.Embedding(settings.positions, settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        shape = settings.width, settings.heads, settings.hidden, settings.activation
        self.blocks = nn.ModuleList(
            Block(*shape, settings.epsilon, settings.dropout, norm_first=True)
            for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(settings.width, settings.epsilon)
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                # What is added to the residual stream is scaled, so that depth does not grow it.
                adds = name.endswith(("output.weight", "contract.weight"))
                nn.init.normal_(parameter, std=0.02 / (2 * settings.layers) ** (adds / 2))
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """`tokens` follow those that the cache has seen. Padding on the right needs no mask."""
        first = self.blocks[0]
        assert isinstance(first, Block)
        past, length = first.past(cache), tokens.shape[1]
        places = torch.arange(past, past + length, device=tokens.device)
        states = self.dropout(self.tokens(tokens) + self.positions(places))
        visible = causal_mask(length, past, tokens.device)
        for block in self.blocks:
            states = block(states, visible, cache=cache)
        normal: Tensor = self.norm(states)  # (batch, length, width)
        return normal

    def logits(self, states: Tensor) -> Tensor:
        """The output matrix is the input table."""
        return functional.linear(states, self.tokens.weight)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        return self.logits(self(tokens, cache)[:, -1])

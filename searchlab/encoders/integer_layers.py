"""Swap a network's layers for ones that multiply in integers. For inference on the CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from searchlab.arrays import Floats
from searchlab.encoders.integer_kernels.activations import Norm, normalize
from searchlab.encoders.integer_kernels.attention import Attending, attend, rotate_heads
from searchlab.encoders.integer_kernels.linear import PackedLinear
from searchlab.encoders.integer_kernels.tiles import BAND, empty
from searchlab.models.embedder import Embedder
from searchlab.models.transformer import Block, rotate

_RUN = 6 * BAND  # rows that go through all the feed-forward layers together, and stay in the cache


def embed_in_integers(embedder: Embedder, bits: int) -> None:
    """If it pools only [CLS], the last block no longer gives the other tokens' states."""
    use_integer_products(embedder.encoder, bits)
    blocks = getattr(embedder.encoder, "blocks", [None])
    is_plain = not embedder.unpooled and embedder.mix is None and embedder.log_weights is None
    if is_plain and set(embedder.poolings) == {"cls"} and isinstance(blocks[-1], IntegerBlock):
        blocks[-1].first_only = True


def use_integer_products(network: nn.Module, bits: int) -> None:
    """In a block that does not suit the kernels, only the linear layers change."""
    for name, layer in list(network.named_children()):
        if isinstance(layer, Block) and _suits_kernels(layer):
            setattr(network, name, IntegerBlock(layer, bits))
        elif isinstance(layer, nn.Linear):
            setattr(network, name, IntegerLinear(layer, bits))
        else:
            use_integer_products(layer, bits)


class IntegerLinear(nn.Module):
    def __init__(self, layer: nn.Linear, bits: int) -> None:
        super().__init__()
        [self.layer] = _packed(layer, bits)

    def forward(self, states: Tensor) -> Tensor:
        return torch.from_numpy(self.layer(_rows(states))).view(*states.shape[:-1], -1)


class IntegerBlock(nn.Module):
    """Its mask may only hide padding on the right."""

    def __init__(self, block: Block, bits: int) -> None:
        super().__init__()
        attention = block.attention
        self.heads, self.theta, self.window = attention.heads, attention.theta, attention.window
        self.first_only = False  # whether to give only the first position's state
        [self.query_key_value] = _packed(attention.query_key_value, bits)
        [self.output] = _packed(attention.output, bits)
        self.expand, *self.gates = _packed(block.expand, bits, parts=2 if block.gated else 1)
        [self.contract] = _packed(block.contract, bits)
        self.input_norm = block.attention_norm if block.norm_first else None
        self.norm = _norm(block.output_norm if block.norm_first else block.attention_norm)
        self.last_norm = None if block.norm_first else _norm(block.output_norm)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        queries = 1 if self.first_only else states.shape[1]
        inputs = self.input_norm(states) if self.input_norm else states
        rows = self.output(self._attend(inputs, visible, queries))
        rows += _rows(states[:, :queries])
        for first in range(0, len(rows), _RUN):
            self._feed_forward(rows[first : first + _RUN])
        return torch.from_numpy(rows).view(len(states), queries, -1)

    def _attend(self, states: Tensor, visible: Tensor | None, queries: int) -> Floats:
        texts, tokens, width = states.shape
        lengths = torch.full((texts,), tokens) if visible is None else visible.flatten(1).sum(1)
        reach = tokens if self.window is None else self.window
        shape = Attending(self.heads, width // self.heads, tokens, reach, queries)
        projections = self.query_key_value(_rows(states))
        if self.theta is not None:  # The point (1, 0) turns to (cosine, sine).
            points = torch.tensor([1.0, 0.0]).repeat_interleave(shape.width // 2)
            rotate_heads(projections, shape, rotate(points.expand(tokens, -1), self.theta).numpy())
        return attend(projections, lengths.numpy(), shape)

    def _feed_forward(self, rows: Floats) -> None:
        """In place. If the block normalises first, `norm` leaves the residual stream alone."""
        inputs = rows if self.last_norm else empty(rows.shape)
        normalize(rows, self.norm, inputs)
        hidden = self.expand(inputs, with_gelu=True)
        for gate in self.gates:
            hidden *= gate(inputs)
        rows += self.contract(hidden)
        if self.last_norm:
            normalize(rows, self.last_norm, rows)


def _suits_kernels(block: Block) -> bool:
    """They are BERT's block and ModernBERT's. Others that normalise first may be decoders'."""
    if (block.norm_first and block.attention.theta is None) or hasattr(block, "source_attention"):
        return False
    head_width = block.contract.out_features // block.attention.heads
    is_gelu = isinstance(block.activation, nn.GELU) and block.activation.approximate == "none"
    return is_gelu and head_width % 32 == 0


def _rows(states: Tensor) -> Floats:
    return states.flatten(0, -2).contiguous().numpy()


def _packed(layer: nn.Linear, bits: int, parts: int = 1) -> list[PackedLinear]:
    """Its outputs, cut into equal parts."""
    weights, biases = (np.split(array, parts) for array in _parameters(layer))
    return [PackedLinear(weight, bias, bits) for weight, bias in zip(weights, biases, strict=True)]


def _norm(layer: nn.LayerNorm) -> Norm:
    return Norm(*_parameters(layer), np.float32(layer.eps))


def _parameters(layer: nn.Linear | nn.LayerNorm) -> tuple[Floats, Floats]:
    bias = torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias
    return layer.weight.detach().numpy(), bias.detach().numpy()

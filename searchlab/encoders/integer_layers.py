"""Swap a network's layers for ones that multiply in integers. For inference on the CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from searchlab.arrays import Floats, Longs
from searchlab.encoders.integer_kernels.activations import Norm
from searchlab.encoders.integer_kernels.attention import Attending, attend, head_by_head
from searchlab.encoders.integer_kernels.bert import suits_shape
from searchlab.encoders.integer_kernels.feed_forward import FeedForward, finish_block
from searchlab.encoders.integer_kernels.linear import apply, pack
from searchlab.models.embedder import Embedder
from searchlab.models.transformer import Block, rotate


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
        self.layer, self.bits, self.outputs = (
            pack(*_parameters(layer), bits),
            bits,
            layer.out_features,
        )

    def forward(self, states: Tensor) -> Tensor:
        rows = apply(_rows(states.numpy()), self.layer, self.bits)[:, : self.outputs]
        return torch.from_numpy(rows).view(*states.shape[:-1], -1)


class IntegerBlock(nn.Module):
    """Its mask may only hide padding on the right."""

    def __init__(self, block: Block, bits: int) -> None:
        super().__init__()
        attention = block.attention
        self.bits, self.theta, self.window = bits, attention.theta, attention.window
        self.head_width = block.contract.out_features // attention.heads
        self.first_only = False  # whether to give only the first position's state
        self.input_norm = block.attention_norm if block.norm_first else None
        weights, bias = _parameters(attention.query_key_value)
        by_head = head_by_head(len(bias), attention.heads)
        self.query_key_value = pack(weights[by_head], bias[by_head], bits)
        halves = (np.split(array, 1 + block.gated) for array in _parameters(block.expand))
        expand = [pack(weights, bias, bits) for weights, bias in zip(*halves, strict=True)]
        self.feed_forward = FeedForward(
            bits=bits,
            output=pack(*_parameters(attention.output), bits),
            norm=_norm(block.output_norm if block.norm_first else block.attention_norm),
            expand=expand[0],
            is_gated=block.gated,
            gate=expand[-1],
            contract=pack(*_parameters(block.contract), bits),
            norm_first=block.norm_first,
            last_norm=_norm(block.output_norm),
        )

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        residuals = states.numpy()  # NumPy's small operations are quicker than torch's.
        texts, tokens, _ = residuals.shape
        queries = 1 if self.first_only else tokens
        lengths = np.full(texts, tokens) if visible is None else _lengths(visible)
        reach = tokens if self.window is None else self.window
        shape = self.head_width, tokens, reach, queries
        attending = Attending(self.query_key_value, self.bits, *shape, self._turns(tokens))
        inputs = self.input_norm(states).numpy() if self.input_norm else residuals
        rows = attend(_rows(inputs), lengths, attending)
        finish_block(rows, _rows(residuals[:, :queries]), self.feed_forward)
        return torch.from_numpy(rows.reshape(texts, queries, -1))

    def _turns(self, tokens: int) -> Floats:
        """The point (1, 0) turns to (cosine, sine)."""
        if self.theta is None:
            return np.zeros((0, self.head_width), np.float32)
        points = torch.tensor([1.0, 0.0]).repeat_interleave(self.head_width // 2)
        return rotate(points.expand(tokens, -1), self.theta).numpy()


def _suits_kernels(block: Block) -> bool:
    """They are BERT's block and ModernBERT's. Others that normalise first may be decoders'."""
    if (block.norm_first and block.attention.theta is None) or hasattr(block, "source_attention"):
        return False
    is_gelu = isinstance(block.activation, nn.GELU) and block.activation.approximate == "none"
    width, hidden = block.contract.weight.shape
    return is_gelu and suits_shape(width, hidden, block.attention.heads)


def _lengths(visible: Tensor) -> Longs:
    lengths: Longs = visible.numpy().reshape(len(visible), -1).sum(1)
    return lengths


def _rows(states: Floats) -> Floats:
    return np.ascontiguousarray(states).reshape(-1, states.shape[-1])


def _norm(layer: nn.LayerNorm) -> Norm:
    return Norm(*_parameters(layer), np.float32(layer.eps))


def _parameters(layer: nn.Linear | nn.LayerNorm) -> tuple[Floats, Floats]:
    bias = torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias
    return layer.weight.detach().numpy(), bias.detach().numpy()

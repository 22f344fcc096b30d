"""Swap a network's layers for ones that multiply in integers. For inference on the CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from searchlab.encoders.integer_kernels import Linear, Norm, attend, finish_block, linear, pack
from searchlab.models.transformer import Block


def use_integer_products(network: nn.Module, bits: int) -> None:
    """A layer whose shape does not suit the kernels stays as it is."""
    for name, layer in list(network.named_children()):
        if isinstance(layer, Block) and _suits_kernels(layer):
            setattr(network, name, IntegerBlock(layer, bits))
        elif isinstance(layer, nn.Linear) and layer.in_features * bits % 32 == 0:
            setattr(network, name, IntegerLinear(layer, bits))
        else:
            use_integer_products(layer, bits)


class IntegerLinear(nn.Module):
    def __init__(self, layer: nn.Linear, bits: int) -> None:
        super().__init__()
        self.width = layer.out_features
        self.layer = _packed(layer, bits)

    def forward(self, states: Tensor) -> Tensor:
        outputs = linear(states.flatten(0, -2).contiguous().numpy(), self.layer)[:, : self.width]
        return torch.from_numpy(outputs).view(*states.shape[:-1], -1)


class IntegerBlock(nn.Module):
    """Its mask may only hide padding on the right."""

    def __init__(self, block: Block, bits: int) -> None:
        super().__init__()
        self.heads = block.attention.heads
        self.query_key_value = _packed(block.attention.query_key_value, bits)
        self.layers = (
            _packed(block.attention.output, bits),
            _packed(block.expand, bits),
            _packed(block.contract, bits),
        )
        self.norms = _norm(block.attention_norm), _norm(block.output_norm)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        texts, tokens, width = states.shape
        lengths = torch.full((texts,), tokens) if visible is None else visible.flatten(1).sum(1)
        rows = states.flatten(0, 1).contiguous().numpy()
        projections = linear(rows, self.query_key_value).reshape(texts, tokens, -1)
        mixed = attend(projections, lengths.numpy(), self.heads, width // self.heads)
        finished = finish_block(rows, mixed.reshape(rows.shape), self.layers, self.norms)
        return torch.from_numpy(finished).view(states.shape)


def _suits_kernels(block: Block) -> bool:
    """They are BERT's block: they normalise after each sum, and attend to no source."""
    if block.norm_first or hasattr(block, "source_attention"):
        return False
    hidden, width = block.expand.weight.shape
    is_gelu = isinstance(block.activation, nn.GELU) and block.activation.approximate == "none"
    return is_gelu and hidden % 32 == width % 4 == width // block.attention.heads % 2 == 0


def _packed(layer: nn.Linear, bits: int) -> Linear:
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    return pack(layer.weight.detach().numpy(), bias.detach().numpy(), bits)


def _norm(layer: nn.LayerNorm) -> Norm:
    return Norm(layer.weight.detach().numpy(), layer.bias.detach().numpy(), np.float32(layer.eps))

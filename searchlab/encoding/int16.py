"""Swap a network's layers for ones that multiply in 16-bit integers. For inference on the CPU."""

import torch
from torch import Tensor, nn

from searchlab.encoding.int16_kernels import attend, linear, pack
from searchlab.models.transformer import Attention


def use_int16_products(network: nn.Module) -> None:
    """The kernels multiply in pairs, so a layer of odd width stays as it is."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear) and layer.in_features % 2 == 0:
            network.set_submodule(name, Int16Linear(layer))
        elif isinstance(layer, Attention) and layer.output.in_features // layer.heads % 2 == 0:
            network.set_submodule(name, Int16Attention(layer))


class Int16Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.width = layer.out_features
        self.panels, self.scales = pack(layer.weight.detach().numpy())
        self.bias = nn.functional.pad(
            layer.bias.detach(), (0, len(self.scales) - self.width)
        ).numpy()

    def forward(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, -2).contiguous().numpy()
        outputs = linear(rows, self.panels, self.scales, self.bias)[:, : self.width]
        return torch.from_numpy(outputs).view(*states.shape[:-1], -1)


class Int16Attention(nn.Module):
    """Its mask may only hide padding on the right."""

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.heads = attention.heads
        self.query_key_value = attention.query_key_value
        self.output = attention.output

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        texts, tokens, _ = states.shape
        lengths = torch.full((texts,), tokens) if visible is None else visible.flatten(1).sum(1)
        projections = (
            self.query_key_value(states).contiguous().view(texts, tokens, 3, self.heads, -1)
        )
        mixed = torch.from_numpy(attend(projections.numpy(), lengths.numpy()))
        attended: Tensor = self.output(mixed.flatten(2))
        return attended

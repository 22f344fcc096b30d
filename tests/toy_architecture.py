"""A whole family in one file, as a new architecture would be written."""

from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from searchlab.models.network import Network, NetworkSettings


@dataclass(frozen=True)
class ToySettings(NetworkSettings):
    layers: int
    positions: int
    scale: float = 1.0

    model_type = "toy"
    config_keys: ClassVar = {
        "vocabulary": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "positions": "max_position_embeddings",
    }

    def build(self):
        return Toy(self)


class Toy(Network):
    def __init__(self, settings):
        super().__init__(settings)
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)
        self.blocks = nn.ModuleList(
            nn.Linear(settings.width, settings.width) for _ in range(settings.layers)
        )

    def layers(self, tokens, mask=None):
        states = [self.tokens(tokens)]
        for block in self.blocks:
            states.append(states[-1] + self.settings.scale * block(states[-1]).tanh())
        return states

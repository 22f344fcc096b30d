"""What every translator is: an encoder, a decoder, and a bridge between them."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.architectures import Config
from searchlab.models.network import Settings
from searchlab.models.transformer import Cache
from searchlab.models.weights import load_module, read_tensors


@dataclass(frozen=True)
class TranslatorSettings(Settings):
    vocabulary: int
    width: int  # of the word vectors
    _: KW_ONLY
    dropout: float = 0.1
    max_tokens: int = 256

    @abstractmethod
    def build(self) -> "EncoderDecoder": ...

    def load(self, weights: Path) -> "EncoderDecoder":
        return load_module(self.build, read_tensors(weights), {}, weights)


class EncoderDecoder(nn.Module, ABC):
    """Both languages share one table of tokens, which is also the output matrix."""

    encoder: nn.Module
    bridge: nn.Module
    decoder: nn.Module
    encoded_width: int

    def __init__(self, settings: TranslatorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)
        nn.init.normal_(self.tokens.weight, std=settings.width**-0.5)
        self.dropout = nn.Dropout(settings.dropout)

    @abstractmethod
    def encode(self, source: Tensor, mask: Tensor) -> Tensor:
        """A state for each token: (batch, length, encoded_width)."""

    @abstractmethod
    def start(self, encoded: Tensor, mask: Tensor) -> Cache:
        """What the decoder knows before its first token."""

    @abstractmethod
    def decode(self, target: Tensor, cache: Cache) -> Tensor:
        """Read more tokens. Each one's state predicts the next: (batch, length, width)."""

    @abstractmethod
    def alignment(self, target: Tensor, cache: Cache) -> Tensor | None:
        """Where each target token looks as it predicts the next: (batch, target, source)."""

    def forward(self, source: Tensor, mask: Tensor, target: Tensor, forcing: float = 1) -> Tensor:
        """Teacher forcing: it reads the true token with the chance `forcing`, or else its guess."""
        cache = self.start(self.encode(source, mask), mask)
        if forcing >= 1:
            return self.decode(target, cache)
        states = [self.decode(target[:, :1], cache)]
        for true in target.T[1:, :, None]:
            guess = self.logits(states[-1].detach()).argmax(-1)
            is_forced = torch.rand(true.shape, device=true.device) < forcing
            states.append(self.decode(torch.where(is_forced, true, guess), cache))
        return torch.cat(states, 1)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens) * self.settings.width**0.5

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.tokens.weight)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        return self.logits(self.decode(tokens, cache)[:, -1])


def load_translator(config: Config, weights: Path) -> EncoderDecoder:
    return TranslatorSettings.of_family(config, str(weights.parent)).load(weights)

"""What every translator is: an encoder, a decoder, and a bridge between them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.transformer import Cache

ATTENTIONS = ("general", "dot", "concat", "bahdanau", "none")


@dataclass(frozen=True)
class TransformerSettings:
    vocabulary: int
    width: int
    layers: int  # of the encoder, and as many of the decoder
    heads: int
    hidden: int
    dropout: float = 0.1
    max_tokens: int = 256


@dataclass(frozen=True)
class RecurrentSettings:
    vocabulary: int
    width: int  # of the word vectors
    hidden: int  # of the states
    layers: int = 2
    convolutions: int = 0  # the layers of a convolutional encoder; 0 makes it recurrent
    cell: str = field(default="lstm", metadata={"among": ("lstm", "gru")})
    attention: str = field(default=ATTENTIONS[0], metadata={"among": ATTENTIONS})
    bidirectional: bool = True
    dropout: float = 0.2
    max_tokens: int = 256


TranslatorSettings = TransformerSettings | RecurrentSettings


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
        return self.follow(target, self.start(self.encode(source, mask), mask), forcing)

    def follow(self, target: Tensor, cache: Cache, forcing: float) -> Tensor:
        """Teacher forcing: it reads the true token with this chance, or else its own guess."""
        if forcing >= 1:
            return self.decode(target, cache)
        states = [self.decode(target[:, :1], cache)]
        for true in target.T[1:, :, None]:
            guess = self.logits(states[-1].detach()).argmax(-1)
            is_forced = torch.rand(true.shape, device=true.device) < forcing
            states.append(self.decode(torch.where(is_forced, true, guess), cache))
        return torch.cat(states, 1)

    def embed(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = self.tokens(tokens) * self.settings.width**0.5
        return vectors

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.tokens.weight)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        return self.logits(self.decode(tokens, cache)[:, -1])

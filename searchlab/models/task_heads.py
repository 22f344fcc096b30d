"""What a task puts on top of an encoder. Each head reads the encoder's layers, and gives logits."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from searchlab.models.bert import Bert
from searchlab.models.convolutions import PhraseFilters
from searchlab.models.networks import Network
from searchlab.models.recurrent import RNNS, Recurrent, last_of, max_of, mean_of
from searchlab.models.scalar_mix import ScalarMix
from searchlab.models.settings import count_layers


@dataclass(frozen=True)
class HeadSettings:
    arch: str  # bert, rnn, lstm, gru, cnn or concat
    outputs: int
    for_each_token: bool
    hidden: int = 0
    layers: int = 0
    bidirectional: bool = False
    dropout: float = 0.1
    word_dropout: float = 0.0
    activation: str = "tanh"


class FirstToken(nn.Module):
    """BERT's head for a text or a pair: [CLS] has attended to all of it."""

    def __init__(self, width: int, settings: HeadSettings) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.activation = nn.Tanh() if settings.activation == "tanh" else nn.ReLU()
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(self.activation(self.hidden(layers[-1][:, 0]))))
        return logits  # (batch, outputs)


class EachToken(nn.Module):
    """BERT's head for tags; and with two outputs, for the start and the end of an answer."""

    def __init__(self, width: int, settings: HeadSettings) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(layers[-1]))
        return logits  # (batch, length, outputs)


class Reader(nn.Module):
    """An RNN or Kim's filters, over word vectors or a learned mix of an encoder's layers."""

    def __init__(self, width: int, layers: int, settings: HeadSettings) -> None:
        super().__init__()
        self.mix = ScalarMix([1] * layers)
        self.dropout = nn.Dropout(settings.dropout)
        self.word_dropout = nn.Dropout1d(settings.word_dropout)
        self.pools = settings.arch in RNNS and not settings.for_each_token
        self.reader: nn.Module
        if settings.arch in RNNS:
            features = settings.hidden * (1 + settings.bidirectional)
            shape = settings.layers, settings.bidirectional, settings.dropout
            self.reader = Recurrent(settings.arch, width, features, *shape)
        else:
            self.reader = filters = PhraseFilters(width, settings.hidden)
            features = filters.width
        self.output = nn.Linear(features, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        features = self.reader(self.dropout(self.word_dropout(self.mix(layers))), mask)
        logits: Tensor = self.output(
            self.dropout(max_of(features, mask) if self.pools else features)
        )
        return logits


class ConcatPooling(nn.Module):
    """ULMFiT's head: the last state may have forgotten what the maximum and the mean keep."""

    def __init__(self, width: int, settings: HeadSettings) -> None:
        super().__init__()
        # Not the paper's batch norm: a batch has texts of one length, which skews its statistics.
        self.norm = nn.LayerNorm(3 * width)
        self.dropout = nn.Dropout(settings.dropout)
        self.hidden = nn.Linear(3 * width, settings.hidden)
        self.output = nn.Linear(settings.hidden, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        pooled = torch.cat(
            [pool(layers[-1].float(), mask) for pool in (last_of, max_of, mean_of)], -1
        )
        logits: Tensor = self.output(self.hidden(self.dropout(self.norm(pooled))).relu())
        return logits


def build_head(encoder: Network, settings: HeadSettings) -> nn.Module:
    if settings.arch == "bert":
        return (EachToken if settings.for_each_token else FirstToken)(encoder.width, settings)
    if settings.arch == "concat":
        return ConcatPooling(encoder.width, settings)
    return Reader(encoder.width, count_layers(encoder.settings), settings)


class Headed(nn.Module):
    """An encoder and a head: every classifier, tagger and answerer."""

    def __init__(self, encoder: Network, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        """`segments` is 1 on the second text of a pair, which only BERT itself is told."""
        encoder = self.encoder
        if isinstance(encoder, Bert) and encoder.settings.segments > 1:
            layers = encoder.layers(tokens, mask, segments)
        else:
            layers = encoder.layers(tokens, mask)
        logits: Tensor = self.head(layers, mask)
        return logits.float()

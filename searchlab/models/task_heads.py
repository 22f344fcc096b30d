"""What a task puts on top of an encoder. Each head reads the encoder's layers, and gives logits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.errors import SearchlabError
from searchlab.models.bert import read_published
from searchlab.models.embedder import POOLINGS, ScalarMix
from searchlab.models.network import HEAD_PREFIX, HeadLayout, Network, NetworkSettings
from searchlab.models.recurrent import RNNS, Recurrent, last_of, max_of, mean_of
from searchlab.models.weight_files import Sources, refuse_unused
from searchlab.models.weights import load_module, stored_tensors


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
        pooled = self.activation(self.hidden(layers[-1][:, 0]))
        return self.output(self.dropout(pooled))  # (batch, outputs)


class EachToken(nn.Module):
    """BERT's head for tags; and with two outputs, for the start and the end of an answer."""

    def __init__(self, width: int, settings: HeadSettings) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        return self.output(self.dropout(layers[-1]))  # (batch, length, outputs)


class TransformedStates(nn.Module):
    """ModernBERT's head for every task: hidden layers on the pooled states, or on each token's."""

    def __init__(self, width: int, settings: HeadSettings, hidden: nn.Module, pooling: str) -> None:
        super().__init__()
        self.pool = None if settings.for_each_token else POOLINGS[pooling]
        self.hidden = hidden
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, settings.outputs)

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        states = self.pool(layers[-1].float(), mask[..., None]) if self.pool else layers[-1]
        return self.output(self.dropout(self.hidden(states)))


class PhraseFilters(nn.Module):
    """Kim, 2014: filters of three, four and five words, and each one's best match in the text."""

    SIZES = 3, 4, 5

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.width = filters * len(self.SIZES)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, filters, size, padding=size - 1) for size in self.SIZES
        )

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        # Zeroed padding looks like the end of the text.
        words = (words * mask[..., None]).mT  # (batch, inputs, length)
        best = []
        for size, convolve in zip(self.SIZES, self.convolutions, strict=True):
            has_a_word = functional.pad(mask, (size - 1, 0), value=True)
            best.append(max_of(convolve(words).mT, has_a_word))
        return torch.cat(best, -1).relu()  # (batch, width)


class SequenceHead(nn.Module):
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
        return self.output(self.dropout(max_of(features, mask) if self.pools else features))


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
        return self.output(self.hidden(self.dropout(self.norm(pooled))).relu())


def build_head(encoder: Network, settings: HeadSettings) -> nn.Module:
    if settings.arch == "bert":
        layout = _layout(encoder.settings)
        if layout.build_hidden:
            return TransformedStates(encoder.width, settings, layout.build_hidden(), layout.pooling)
        return (EachToken if settings.for_each_token else FirstToken)(encoder.width, settings)
    if settings.arch == "concat":
        return ConcatPooling(encoder.width, settings)
    return SequenceHead(encoder.width, encoder.settings.state_layers, settings)


class EncoderWithHead(nn.Module):
    """Every classifier, tagger, answerer and cross-encoder is one of these."""

    def __init__(self, encoder: Network, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        return self.head(self.encoder.pair_layers(tokens, mask, segments), mask).float()


# What a published file may hold beside its head: the network, and the heads of its pretraining.
_NOT_OF_THE_HEAD = (
    *("embeddings.", "encoder.", "transformer.", "pooler.", "layers.", "final_norm."),
    *("cls.", "lm_head.", "vocab_", "decoder."),
)


def bert_head(settings: NetworkSettings, kind: str, outputs: int) -> HeadSettings:
    """`kind` is classifier, tagger or qa."""
    activation = _layout(settings).activation
    return HeadSettings("bert", outputs, kind != "classifier", activation=activation)


def load_headed(
    encoder: Network, kind: str, settings: HeadSettings, weights: Path
) -> EncoderWithHead:
    stored = read_published(weights)
    sources = _sources(encoder, kind, settings)
    if not sources:
        prefixed = (name for name in stored if name.startswith(HEAD_PREFIX))
        stored = {name.removeprefix(HEAD_PREFIX): stored[name] for name in prefixed}
    head = load_module(lambda: build_head(encoder, settings), stored, sources, weights)
    if sources:
        rest = (name for name in stored if not name.startswith(_NOT_OF_THE_HEAD))
        refuse_unused(rest, stored_tensors(head, sources), weights)
    return EncoderWithHead(encoder, head).eval()


def load_pair_scorer(settings: NetworkSettings, weights: Path, name: str) -> EncoderWithHead:
    """A cross-encoder: BERT reads two texts as one, and one logit says how well they match."""
    if (layout := settings.head_layout) is None:
        raise SearchlabError(f"The model {name} is no cross-encoder.")
    output = read_published(weights).get(f"{layout.output}.weight")
    if output is None or output.shape != (1, settings.width):
        raise SearchlabError(
            f"The model {name} is no cross-encoder: no head of it gives one score."
        )
    head = bert_head(settings, "classifier", 1)
    return load_headed(settings.load(weights), "classifier", head, weights)


def stored_head(model: EncoderWithHead, kind: str, settings: HeadSettings) -> Mapping[str, Tensor]:
    """Views of the head's tensors. BERT's have their published names, which transformers reads."""
    head = model.head
    sources = _sources(model.encoder, kind, settings)
    return stored_tensors(head, sources) if sources else head.state_dict(prefix=HEAD_PREFIX)


def _sources(encoder: Network, kind: str, settings: HeadSettings) -> Sources:
    if settings.arch != "bert":
        return {}
    layout = _layout(encoder.settings)
    if layout.build_hidden:
        hidden = {f"hidden.{part}": [f"{layout.hidden}.{part}"] for part in ("dense", "norm")}
        return hidden | {"output": [layout.output]}
    if kind != "classifier":
        return {"output": ["qa_outputs" if kind == "qa" else "classifier"]}
    return {"hidden": [layout.hidden], "output": [layout.output]}


def _layout(settings: NetworkSettings) -> HeadLayout:
    if settings.head_layout is None:
        raise SearchlabError(
            f"BERT's head needs a BERT, and this model is a {settings.model_type}."
        )
    return settings.head_layout

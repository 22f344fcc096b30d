"""BERT (Devlin et al., 2019). DistilBERT and RoBERTa are the same network, set differently."""

from collections import deque
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.architectures import Config, as_bert_config
from searchlab.models.bert_names import bert_sources, plain_name
from searchlab.models.network import HeadLayout, Network, NetworkSettings
from searchlab.models.transformer import ACTIVATIONS, Block, output_weights, visible_keys
from searchlab.models.weight_files import Sources
from searchlab.models.weights import load_module, read_tensors, stored_tensors

# What config.json calls the sizes, in BERT and its descendants.
SIZE_KEYS = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "positions": "max_position_embeddings",
}


@dataclass(frozen=True)
class BertSettings(NetworkSettings):
    layers: int
    heads: int
    hidden: int
    positions: int = 512
    segments: int = 2  # DistilBERT has none.
    first_position: int = 0  # RoBERTa reserves the rows before it.
    activation: str = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1

    model_type = "bert"
    config_keys: ClassVar[dict[str, str]] = SIZE_KEYS | {
        "segments": "type_vocab_size",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
    }

    @classmethod
    def from_config(cls, config: Config, model: str) -> Self:
        return super().from_config(as_bert_config(config, model), model)

    def to_config(self) -> dict[str, Any]:
        config = super().to_config() | {"attention_probs_dropout_prob": self.dropout}
        del config["first_position"]
        return config

    @property
    def head_layout(self) -> HeadLayout:
        if self.first_position:
            return _ROBERTA_HEAD
        return _BERT_HEAD if self.segments else _DISTILBERT_HEAD

    def widened(self, width: int, fixed: Container[str]) -> Self:
        divisor = max(heads for heads in range(1, self.heads + 1) if width % heads == 0)
        return replace(self, width=width, heads=self.heads if "heads" in fixed else divisor)

    def build(self) -> "Bert":
        return Bert(self).apply(initialize)

    def load(self, weights: Path) -> "Bert":
        return load_module(lambda: Bert(self), read_published(weights), _sources(self), weights)


class Bert(Network):
    settings: BertSettings
    tokens: nn.Embedding

    def __init__(self, settings: BertSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.tokens = nn.Embedding(settings.vocabulary, width)
        self.positions = nn.Embedding(settings.positions, width)
        self.segments = nn.Embedding(settings.segments, width) if settings.segments else None
        self.embedding_norm = nn.LayerNorm(width, settings.epsilon)
        self.dropout = nn.Dropout(settings.dropout)
        shape = width, settings.heads, settings.hidden, settings.activation, settings.epsilon
        self.blocks = nn.ModuleList(Block(*shape, settings.dropout) for _ in range(settings.layers))

    def forward(
        self, tokens: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        """A `mask` of (batch, query, key) says what each position may attend to."""
        return deque(self._states(tokens, mask, segments), maxlen=1).pop()

    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        return list(self._states(tokens, mask, None))

    def pair_layers(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> list[Tensor]:
        return list(self._states(tokens, mask, segments if self.settings.segments > 1 else None))

    def context_weights(self) -> list[Tensor]:
        tables = filter(None, (self.positions, self.segments))
        return [*(table.weight for table in tables), *output_weights(self.blocks)]

    def stored_weights(self) -> dict[str, Tensor]:
        return stored_tensors(self, _sources(self.settings))

    def pretraining(self) -> "BertPretraining":
        return BertPretraining(self)

    def _states(
        self, tokens: Tensor, mask: Tensor | None, segments: Tensor | None
    ) -> Iterator[Tensor]:
        places = torch.arange(tokens.shape[1], device=tokens.device) + self.settings.first_position
        states = self.tokens(tokens) + self.positions(places)  # (batch, length, width)
        if self.segments is not None:
            first_segment = self.segments.weight[0]
            states = states + (first_segment if segments is None else self.segments(segments))
        states = self.dropout(self.embedding_norm(states))
        yield states
        visible = visible_keys(mask)
        for block in self.blocks:
            states = block(states, visible)
            yield states


def initialize(module: nn.Module) -> None:
    """As in the paper."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)


class MaskedLanguageModel(nn.Module):
    """The loss of predicting hidden tokens. Each family gives and names its head's layers."""

    def __init__(
        self,
        bert: Network,
        transform: nn.Module,
        activation: nn.Module,
        norm: nn.LayerNorm,
        published_names: Mapping[str, str],
    ) -> None:
        super().__init__()
        self.published_names = published_names
        self.bert, self.transform, self.activation, self.norm = bert, transform, activation, norm
        self.token_bias = nn.Parameter(torch.zeros(bert.settings.vocabulary))

    def forward(self, tokens: Tensor, mask: Tensor, places: Tensor, answers: Tensor) -> Tensor:
        return self.token_loss(self.bert(tokens, mask), places, answers)

    def token_loss(self, states: Tensor, places: Tensor, answers: Tensor) -> Tensor:
        """`places` index the hidden tokens in the flattened batch. Only they get a softmax."""
        return functional.cross_entropy(self.token_logits(states.flatten(0, 1)[places]), answers)

    def token_logits(self, states: Tensor) -> Tensor:
        """The output matrix is the input table."""
        states = self.norm(self.activation(self.transform(states)))
        return functional.linear(states, self.bert.get_parameter("tokens.weight"), self.token_bias)

    def stored_head(self) -> dict[str, Tensor]:
        """Views of the head's tensors, by their published names."""
        stored = {}
        for name, tensor in self.state_dict().items():
            module, dot, kind = name.partition(".")
            if module != "bert":
                stored[self.published_names[module] + dot + kind] = tensor
        return stored


class BertPretraining(MaskedLanguageModel):
    """It also predicts whether the second segment follows the first."""

    def __init__(self, bert: Bert) -> None:
        settings, width = bert.settings, bert.settings.width
        activation, norm = ACTIVATIONS[settings.activation](), nn.LayerNorm(width, settings.epsilon)
        super().__init__(bert, nn.Linear(width, width), activation, norm, _PRETRAINING_HEAD)
        self.pooler = nn.Linear(width, width)
        self.next_sentence = nn.Linear(width, 2)

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        places: Tensor,
        answers: Tensor,
        segments: Tensor | None = None,
        is_random: Tensor | None = None,
    ) -> Tensor:
        states = self.bert(tokens, mask, segments)
        loss = self.token_loss(states, places, answers)
        if is_random is None:
            return loss
        verdicts = self.next_sentence(self.pooler(states[:, 0]).tanh())
        return loss + functional.cross_entropy(verdicts, is_random)


def offset_mask(mask: Tensor) -> Tensor:
    """Position i may not attend to i + 1, which it is to predict: (batch, query, key).

    This hides the token in the first layer only: other positions see it, and pass it on.
    """
    places = torch.arange(mask.shape[1], device=mask.device)
    return mask[:, None, :] & (places[:, None] + 1 != places)


_PRETRAINING_HEAD = {
    "transform": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "token_bias": "cls.predictions.bias",
    "pooler": "pooler.dense",
    "next_sentence": "cls.seq_relationship",
}
_BERT_HEAD = HeadLayout("pooler.dense", "tanh", "classifier")
_DISTILBERT_HEAD = HeadLayout("pre_classifier", "relu", "classifier")
_ROBERTA_HEAD = HeadLayout("classifier.dense", "tanh", "classifier.out_proj")


def read_published(weights: Path) -> dict[str, Tensor]:
    return {plain_name(name): tensor for name, tensor in read_tensors(weights).items()}


def _sources(settings: BertSettings) -> Sources:
    return bert_sources(settings.layers, settings.segments)

"""ModernBERT (Warner et al., 2024).

Unlike BERT, it normalises before each layer, gates its feed-forward layers, and has rotary
positions. Only every third layer attends to the whole text; the others see a window.
"""

from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from searchlab.models.architectures import Config, as_modernbert_config
from searchlab.models.bert import SIZE_KEYS, MaskedLanguageModel, initialize, read_published
from searchlab.models.bert_names import modernbert_sources
from searchlab.models.network import HeadLayout, Network, NetworkSettings
from searchlab.models.transformer import ACTIVATIONS, Biases, Block, output_weights, visible_keys
from searchlab.models.weights import load_module, stored_tensors


@dataclass(frozen=True)
class ModernBertSettings(NetworkSettings):
    layers: int
    heads: int
    hidden: int
    positions: int = 8192
    global_every: int = 3  # starting with the first layer
    local_span: int = 128  # A local layer sees half as many tokens on each side.
    global_theta: float = 160_000.0
    local_theta: float = 10_000.0
    attention_bias: bool = False
    mlp_bias: bool = False
    norm_bias: bool = False
    activation: str = "gelu"
    epsilon: float = 1e-5
    dropout: float = 0.0
    classifier_activation: str = "gelu"
    classifier_bias: bool = False
    classifier_pooling: str = "cls"

    model_type = "modernbert"
    config_keys: ClassVar[dict[str, str]] = SIZE_KEYS | {
        "global_every": "global_attn_every_n_layers",
        "local_span": "local_attention",
        "global_theta": "global_rope_theta",
        "local_theta": "local_rope_theta",
        "activation": "hidden_activation",
        "epsilon": "norm_eps",
        "dropout": "mlp_dropout",
    }

    @classmethod
    def from_config(cls, config: Config, model: str) -> Self:
        return super().from_config(as_modernbert_config(config, model), model)

    def to_config(self) -> dict[str, Any]:
        """transformers would assume the special tokens of the published vocabulary."""
        unused = {f"{role}_token_id": None for role in ("bos", "eos", "cls", "sep")}
        return super().to_config() | unused | {"pad_token_id": 0}

    @property
    def head_layout(self) -> HeadLayout:
        hidden, pooling = partial(PredictionHead, self), self.classifier_pooling
        return HeadLayout("head", self.classifier_activation, "classifier", hidden, pooling)

    def widened(self, width: int, fixed: Container[str]) -> Self:
        """Rotary positions turn pairs of coordinates, so a head's width must be even."""
        fitting = (heads for heads in range(1, self.heads + 1) if width % (2 * heads) == 0)
        heads = self.heads if "heads" in fixed else max(fitting, default=1)
        return replace(self, width=width, heads=heads)

    def build(self) -> "ModernBert":
        return ModernBert(self).apply(initialize)

    def load(self, weights: Path) -> "ModernBert":
        sources = modernbert_sources(self.layers)
        return load_module(lambda: ModernBert(self), read_published(weights), sources, weights)


class ModernBert(Network):
    settings: ModernBertSettings
    tokens: nn.Embedding

    def __init__(self, settings: ModernBertSettings) -> None:
        super().__init__(settings)
        width, epsilon = settings.width, settings.epsilon
        self.tokens = nn.Embedding(settings.vocabulary, width)
        self.embedding_norm = nn.LayerNorm(width, epsilon, bias=settings.norm_bias)
        self.dropout = nn.Dropout(settings.dropout)
        self.blocks = nn.ModuleList(_block(settings, layer) for layer in range(settings.layers))
        self.final_norm = nn.LayerNorm(width, epsilon, bias=settings.norm_bias)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """A `mask` of (batch, query, key) says what each position may attend to."""
        return deque(self._states(tokens, mask), maxlen=1).pop()

    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        return list(self._states(tokens, mask))

    def context_weights(self) -> list[Tensor]:
        return output_weights(self.blocks)

    def stored_weights(self) -> dict[str, Tensor]:
        return stored_tensors(self, modernbert_sources(self.settings.layers))

    def pretraining(self) -> MaskedLanguageModel:
        head = PredictionHead(self.settings)
        names = {"transform": "head.dense", "norm": "head.norm", "token_bias": "decoder.bias"}
        return MaskedLanguageModel(self, head.dense, head.activation, head.norm, names)

    def _states(self, tokens: Tensor, mask: Tensor | None) -> Iterator[Tensor]:
        states = self.dropout(self.embedding_norm(self.tokens(tokens)))  # (batch, length, width)
        visible = visible_keys(mask)
        for block in self.blocks:
            yield states
            states = block(states, visible)
        yield self.final_norm(states)


def _block(settings: ModernBertSettings, layer: int) -> Block:
    is_local = layer % settings.global_every > 0
    block = Block(
        *(settings.width, settings.heads, settings.hidden),
        *(settings.activation, settings.epsilon, settings.dropout),
        norm_first=True,
        gated=True,
        biases=Biases(settings.attention_bias, settings.mlp_bias, settings.norm_bias),
        theta=settings.local_theta if is_local else settings.global_theta,
        window=settings.local_span // 2 if is_local else None,
    )
    if layer == 0:  # The word vectors have just been normalised.
        block.add_module("attention_norm", nn.Identity())
    return block


class PredictionHead(nn.Module):
    """The start of every head, whether it predicts tokens, labels or answers."""

    def __init__(self, settings: ModernBertSettings) -> None:
        super().__init__()
        self.dense = nn.Linear(settings.width, settings.width, settings.classifier_bias)
        self.activation = ACTIVATIONS[settings.classifier_activation]()
        self.norm = nn.LayerNorm(settings.width, settings.epsilon, bias=settings.norm_bias)

    def forward(self, states: Tensor) -> Tensor:
        return self.norm(self.activation(self.dense(states)))

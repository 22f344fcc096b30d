"""GPT-2 (Radford et al., 2019): a Transformer in which no token sees those after it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.architectures import Config, check_heads
from searchlab.models.network import Settings
from searchlab.models.transformer import ACTIVATIONS, Block, Cache, cached_length, causal_mask
from searchlab.models.weight_files import Sources, block_sources
from searchlab.models.weights import (
    load_module,
    read_tensors,
    stored_tensors,
)

# Later variants change these, and would load without complaint and compute something else.
_FIXED = {
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
    "is_causal": True,
}
# transformers takes these names too, and they win.
_ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}


@dataclass(frozen=True)
class GptSettings(Settings):
    vocabulary: int
    width: int
    layers: int
    heads: int
    hidden: int
    positions: int
    end: int  # the token that comes between texts
    activation: str = "gelu"
    epsilon: float = 1e-5
    dropout: float = 0.1

    model_type = "gpt2"
    config_keys: ClassVar = {
        "vocabulary": "vocab_size",
        "width": "n_embd",
        "layers": "n_layer",
        "heads": "n_head",
        "hidden": "n_inner",
        "positions": "n_positions",
        "end": "eos_token_id",
        "activation": "activation_function",
        "epsilon": "layer_norm_epsilon",
        "dropout": "resid_pdrop",
    }

    @classmethod
    def from_config(cls, config: Config, model: str) -> Self:
        config = {"activation_function": "gelu_new", **config}
        config |= {key: config[alias] for alias, key in _ALIASES.items() if alias in config}
        check_heads(config, "n_embd", "n_head", model)
        config["n_inner"] = config.get("n_inner") or 4 * config["n_embd"]
        unlike = [key for key, value in _FIXED.items() if config.get(key, value) != value]
        if unlike or config["activation_function"] not in ACTIVATIONS:
            key = unlike[0] if unlike else "activation_function"
            raise UnsupportedModelError(f"The model {model} sets {key}, unlike searchlab's GPT.")
        return super().from_config(config, model)

    def to_config(self) -> dict[str, Any]:
        rest = {"bos_token_id": self.end, "embd_pdrop": self.dropout, "attn_pdrop": 0.0}
        return super().to_config() | {"architectures": ["GPT2LMHeadModel"]} | rest

    def build(self) -> "Gpt":
        return Gpt(self)

    def load(self, weights: Path) -> "Gpt":
        stored = _transposed(read_tensors(weights))
        stored = {name.removeprefix("transformer."): tensor for name, tensor in stored.items()}
        output = stored.get("lm_head.weight")
        if output is not None and not output.equal(stored.setdefault("wte.weight", output)):
            raise SearchlabError(
                f"{weights} has an output matrix of its own, unlike searchlab's GPT."
            )
        return load_module(self.build, stored, _sources(self), weights)


class Gpt(nn.Module):
    def __init__(self, settings: GptSettings) -> None:
        super().__init__()
        self.settings = settings
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)
        self.positions = nn.Embedding(settings.positions, settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        shape = settings.width, settings.heads, settings.hidden, settings.activation
        self.blocks = nn.ModuleList(
            Block(*shape, settings.epsilon, settings.dropout, norm_first=True)
            for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(settings.width, settings.epsilon)
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                # What is added to the residual stream is scaled, so that depth does not grow it.
                adds = name.endswith(("output.weight", "contract.weight"))
                nn.init.normal_(parameter, std=0.02 / (2 * settings.layers) ** (adds / 2))
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """`tokens` follow those that the cache has seen. Padding on the right needs no mask."""
        past, length = cached_length(self.blocks[0], cache), tokens.shape[1]
        places = torch.arange(past, past + length, device=tokens.device)
        states = self.dropout(self.tokens(tokens) + self.positions(places))
        visible = causal_mask(length, past, tokens.device)
        for block in self.blocks:
            states = block(states, visible, cache=cache)
        return self.norm(states)  # (batch, length, width)

    def logits(self, states: Tensor) -> Tensor:
        """The output matrix is the input table."""
        return functional.linear(states, self.tokens.weight)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        return self.logits(self(tokens, cache)[:, -1])

    def stored_weights(self) -> dict[str, Tensor]:
        """In GPT-2's published layout."""
        tensors = _transposed(stored_tensors(self, _sources(self.settings)))
        return {f"transformer.{name}": tensor for name, tensor in tensors.items()}


# From our names to the published ones.
_LAYERS = {"tokens": ["wte"], "positions": ["wpe"], "norm": ["ln_f"]}
_BLOCK = {
    "attention_norm": ["ln_1"],
    "attention.query_key_value": ["attn.c_attn"],
    "attention.output": ["attn.c_proj"],
    "output_norm": ["ln_2"],
    "expand": ["mlp.c_fc"],
    "contract": ["mlp.c_proj"],
}
_TRANSPOSED = re.compile(r"\.c_\w+\.weight$")


def _transposed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """GPT-2 keeps its matrices as (inputs, outputs)."""
    return {
        name: tensor.T.contiguous() if _TRANSPOSED.search(name) else tensor
        for name, tensor in tensors.items()
    }


def _sources(settings: GptSettings) -> Sources:
    return _LAYERS | block_sources("h", _BLOCK, settings.layers)

"""Load and save a GPT in GPT-2's published layout."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.gpt import Gpt, GptSettings
from searchlab.models.transformer import ACTIVATIONS
from searchlab.models.weights import load_module, read_tensors, stored_tensors

_KEYS = {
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
_BLOCK = {
    "attention_norm": "ln_1",
    "attention.query_key_value": "attn.c_attn",
    "attention.output": "attn.c_proj",
    "output_norm": "ln_2",
    "expand": "mlp.c_fc",
    "contract": "mlp.c_proj",
}
_TRANSPOSED = re.compile(r"\.c_\w+\.weight$")


def read_gpt_settings(config: Mapping[str, Any], model: str) -> GptSettings:
    config = {"activation_function": "gelu_new", **config}
    config |= {key: config[alias] for alias, key in _ALIASES.items() if alias in config}
    config["n_inner"] = config.get("n_inner") or 4 * config["n_embd"]
    settings = GptSettings(**{ours: config[key] for ours, key in _KEYS.items() if key in config})
    unlike = [key for key, value in _FIXED.items() if config.get(key, value) != value]
    if unlike or settings.activation not in ACTIVATIONS:
        key = unlike[0] if unlike else "activation_function"
        raise UnsupportedModelError(f"The model {model} sets {key}, unlike searchlab's GPT.")
    if settings.heads < 1 or settings.width % settings.heads:
        raise SearchlabError(f"In the config.json of {model}, the heads do not divide the width.")
    return settings


def gpt_config(settings: GptSettings) -> dict[str, Any]:
    config = {key: getattr(settings, ours) for ours, key in _KEYS.items()}
    rest = {"bos_token_id": settings.end, "embd_pdrop": settings.dropout, "attn_pdrop": 0.0}
    return {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]} | config | rest


def load_gpt(settings: GptSettings, weights: Path) -> Gpt:
    stored = {name.removeprefix("transformer."): own for name, own in read_tensors(weights).items()}
    if "lm_head.weight" in stored and not stored["lm_head.weight"].equal(
        stored.setdefault("wte.weight", stored["lm_head.weight"])
    ):
        raise SearchlabError(f"{weights} has an output matrix of its own, unlike searchlab's GPT.")
    return load_module(lambda: Gpt(settings), _transposed(stored), _sources(settings), weights)


def published_gpt(gpt: Gpt) -> dict[str, Tensor]:
    tensors = _transposed(stored_tensors(gpt, _sources(gpt.settings)))
    return {f"transformer.{name}": tensor for name, tensor in tensors.items()}


def _transposed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """GPT-2 keeps its matrices as (inputs, outputs)."""
    return {
        name: own.T.contiguous() if _TRANSPOSED.search(name) else own
        for name, own in tensors.items()
    }


def _sources(settings: GptSettings) -> dict[str, list[str]]:
    return {"tokens": ["wte"], "positions": ["wpe"], "norm": ["ln_f"]} | {
        f"blocks.{layer}.{ours}": [f"h.{layer}.{theirs}"]
        for layer in range(settings.layers)
        for ours, theirs in _BLOCK.items()
    }

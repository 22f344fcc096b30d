"""The table of architectures: which file builds each one, and what it can do.

This file imports no torch. A search that embeds its query by ONNX never builds a network, so it
learns all that it needs from a row and from an `Outline` of config.json.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from searchlab.errors import SearchlabError, UnsupportedModelError

Config = Mapping[str, Any]  # the contents of a model's config.json

MODEL_FORMAT = 1
FORMAT_KEY = "searchlab_format"
TASK_KEY = "searchlab_task"  # what a model predicts, if it does more than embed
ACTIVATION_NAMES = "gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"


@dataclass(frozen=True)
class Outline:
    """What is known of a text encoder before it is built."""

    vocabulary: int
    width: int  # of a token's state
    state_layers: int  # how many states `Network.layers` returns, the word vectors included
    max_tokens: int
    # The settings that change its vectors. Stored fingerprints depend on them and on their order.
    fingerprint_values: tuple[object, ...]
    segments: int = 0
    characters: int = 0  # that spell a token; 0 if the network reads only the token's number


def transformer_outline(config: Config, model: str) -> Outline:
    """For any config with transformers' usual keys. All of it counts in the fingerprint."""
    vocabulary, width, layers, positions = (
        _size(config, key, model)
        for key in ("vocab_size", "hidden_size", "num_hidden_layers", "max_position_embeddings")
    )
    whole = json.dumps(config, sort_keys=True)
    return Outline(vocabulary, width, layers + 1, positions, (whole,))


def _bert_outline(config: Config, model: str) -> Outline:
    config = as_bert_config(config, model)
    outline = transformer_outline(config, model)
    keys = "num_hidden_layers", "num_attention_heads", "hidden_act", "layer_norm_eps"
    return replace(
        outline,
        max_tokens=outline.max_tokens - config["first_position"],
        fingerprint_values=(*(config[key] for key in keys), config["first_position"]),
        segments=config["type_vocab_size"],
    )


def _modernbert_outline(config: Config, model: str) -> Outline:
    return transformer_outline(as_modernbert_config(config, model), model)


def _plain_outline(config: Config, model: str) -> Outline:
    """For a config that `Settings.to_config` wrote, under the names of its fields."""
    vocabulary, width, max_tokens = (
        _size(config, key, model) for key in ("vocabulary", "width", "max_tokens")
    )
    layers = config["layers"]
    return Outline(vocabulary, width, layers + 1, max_tokens, (layers,))


def _awd_lstm_outline(config: Config, model: str) -> Outline:
    return replace(_plain_outline(config, model), state_layers=2)


def _elmo_outline(config: Config, model: str) -> Outline:
    keys = "layers", "skip", "cell_clip", "projection_clip", "characters", "activation"
    return replace(
        _plain_outline(config, model),
        width=2 * config["width"],  # It joins its two directions.
        fingerprint_values=tuple(config[key] for key in keys),
        characters=config["characters"],
    )


@dataclass(frozen=True)
class Architecture:
    settings: str  # the family's `Settings` class, which is imported when a network is built
    outline: Callable[[Config, str], Outline] | None = transformer_outline  # None: it cannot embed
    exports: bool = True  # to ONNX, so that a query needs no torch
    # It keeps its accuracy in half precision and in integers, and transformers can load it.
    is_transformer: bool = True
    quantizes_in_onnx: bool = True  # whose int8 has one scale for all of a text's activations
    is_contextual: bool = True
    has_bert_heads: bool = False  # those of published classifiers, taggers and cross-encoders
    pretraining: str | None = None  # the kind of `train` that pretrains it
    passage_tokens: int | None = None  # the most in a passage, if that is not all that it reads
    # Indexes hold vectors that sentence-transformers made with it, under a hash of all its files.
    was_foreign: bool = False


_BERT = Architecture(
    "searchlab.models.bert.BertSettings", _bert_outline, has_bert_heads=True, pretraining="bert"
)
# By the `model_type` in config.json.
ARCHITECTURES = {
    "bert": _BERT,
    "distilbert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "modernbert": Architecture(
        "searchlab.models.modernbert.ModernBertSettings",
        _modernbert_outline,
        quantizes_in_onnx=False,  # A few of its activations are far larger than the rest.
        has_bert_heads=True,
        pretraining="bert",
        passage_tokens=512,  # A search would take minutes to embed candidates of 8,192.
        was_foreign=True,
    ),
    "elmo": Architecture(
        "searchlab.models.elmo.ElmoSettings",
        _elmo_outline,
        exports=False,  # torch cannot export an LSTM with projections.
        is_transformer=False,
        pretraining="elmo",
    ),
    "awd-lstm": Architecture(
        "searchlab.models.awd_lstm.AwdLstmSettings",
        _awd_lstm_outline,
        exports=False,  # An exported LSTM takes texts of only one length.
        is_transformer=False,
        pretraining="ulmfit",
    ),
    "word-table": Architecture(
        "searchlab.models.word2vec.TableSettings",
        _plain_outline,
        is_transformer=False,
        is_contextual=False,
        pretraining="word2vec",
    ),
    # These write text or label images. The capabilities above describe only text encoders.
    "gpt2": Architecture("searchlab.models.gpt.GptSettings", outline=None),
    "vit": Architecture("searchlab.models.vit.VitSettings", outline=None),
    "transformer-translator": Architecture(
        "searchlab.models.transformer_translator.TransformerSettings", outline=None
    ),
    "recurrent-translator": Architecture(
        "searchlab.models.recurrent_translator.RecurrentSettings", outline=None
    ),
}


def read_outline(config: Config, model: str) -> Outline:
    """Refuse a config that is no text encoder of the table. `model` names it in errors."""
    check_format(config, model)
    outlines = {name: row.outline for name, row in ARCHITECTURES.items() if row.outline}
    if (model_type := config.get("model_type")) not in outlines:
        raise UnsupportedModelError(
            f"The model {model} has the architecture '{model_type}', "
            f"and searchlab loads only {', '.join(outlines)}."
        )
    return outlines[model_type](config, model)


def check_format(config: Config, model: str) -> None:
    if config.get(FORMAT_KEY, 0) > MODEL_FORMAT:
        raise SearchlabError(
            f"The model {model} has format {config[FORMAT_KEY]}, and this searchlab reads up to "
            f"format {MODEL_FORMAT}; upgrade searchlab."
        )


_BERT_DEFAULTS = {
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
}
_DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "vocab_size": "vocab_size",
    "max_position_embeddings": "max_position_embeddings",
}


def as_bert_config(config: Config, model: str) -> dict[str, Any]:
    """A variant's config under BERT's keys. Refuse one that our BERT would compute wrongly."""
    # A model that we trained is an encoder, whatever its parent's config said.
    is_causal = config.get("is_causal") and FORMAT_KEY not in config
    is_absolute = config.get("position_embedding_type", "absolute") == "absolute"
    if not is_absolute or config.get("is_decoder") or is_causal:
        raise UnsupportedModelError(
            f"The model {model} is a decoder or has relative positions, "
            "and searchlab's BERT is an encoder with absolute ones."
        )
    # RoBERTa reserves the position rows up to the padding token's id.
    first = config.get("pad_token_id", 1) + 1 if config["model_type"].endswith("roberta") else 0
    if config["model_type"] == "distilbert":
        config = _from_distilbert(config, model)
    config = {**_BERT_DEFAULTS, **config, "first_position": first}
    _check_activation(config["hidden_act"], model)
    _size(config, "intermediate_size", model)
    check_heads(config, "hidden_size", "num_attention_heads", model)
    return config


def _from_distilbert(config: Config, model: str) -> Config:
    for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"):
        # transformers takes BERT's names for these too, and prefers them.
        if key in config and config[key] != config.get(_DISTILBERT_KEYS[key]):
            raise UnsupportedModelError(f"The config.json of {model} gives its {key} twice.")
    for key in ("dim", "n_layers", "n_heads", "hidden_dim"):
        _size(config, key, model)
    renamed = {bert: config[key] for bert, key in _DISTILBERT_KEYS.items() if key in config}
    return renamed | {"type_vocab_size": 0}


_MODERNBERT_DEFAULTS = {
    "max_position_embeddings": 8192,
    "hidden_activation": "gelu",
    "classifier_activation": "gelu",
    "classifier_pooling": "cls",
    "norm_eps": 1e-5,
    "local_attention": 128,
    "global_attn_every_n_layers": 3,
    "global_rope_theta": 160_000.0,
    "local_rope_theta": 10_000.0,
    **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), False),
}
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_THETA_KEYS = {_GLOBAL: "global_rope_theta", _LOCAL: "local_rope_theta"}


def as_modernbert_config(config: Config, model: str) -> dict[str, Any]:
    """In the keys of transformers 4, which 5 reads too. Refuse one that we would miscompute."""
    config = {**_MODERNBERT_DEFAULTS, **config}
    check_heads(config, "hidden_size", "num_attention_heads", model)
    for key in ("intermediate_size", "local_attention", "global_attn_every_n_layers"):
        _size(config, key, model)
    for key in ("hidden_activation", "classifier_activation"):
        _check_activation(config[key], model)
    if config["classifier_pooling"] not in ("cls", "mean"):
        raise _unlike_modernbert("classifier_pooling", model)
    head = config["hidden_size"] // config["num_attention_heads"]
    usual = {
        **dict.fromkeys(("is_causal", "is_decoder", "rope_scaling"), False),
        "partial_rotary_factor": 1,
        "head_dim": head,
        "sliding_window": config["local_attention"] // 2,
    }
    for key, value in usual.items():
        if (config.get(key) or value) != value:
            raise _unlike_modernbert(key, model)
    if head % 2:
        raise SearchlabError(f"The heads of {model} have the odd width {head}; it must be even.")
    period = _global_period(config, model)
    return config | _thetas(config, model) | {"global_attn_every_n_layers": period}


def _global_period(config: Config, model: str) -> int:
    """transformers 5 lists each layer's kind, and prefers that list."""
    if (kinds := config.get("layer_types")) is None:
        return _size(config, "global_attn_every_n_layers", model)
    layers = _size(config, "num_hidden_layers", model)
    for period in range(1, len(kinds) + 1):
        if kinds == [_LOCAL if layer % period else _GLOBAL for layer in range(layers)]:
            return period
    raise _unlike_modernbert("layer_types", model)


def _thetas(config: Config, model: str) -> dict[str, float]:
    """transformers 5 keeps them in `rope_parameters`, which it prefers."""
    parameters, thetas = config.get("rope_parameters") or {}, {}
    for kind, key in _THETA_KEYS.items():
        rope = {"rope_type": "default", "rope_theta": config[key], **(parameters.get(kind) or {})}
        theta = rope.pop("rope_theta")
        if rope != {"rope_type": "default"} or not set(parameters) <= set(_THETA_KEYS):
            raise _unlike_modernbert("rope_parameters", model)
        if type(theta) not in (int, float) or not theta > 0:
            raise _unlike_modernbert(key, model)
        thetas[key] = float(theta)
    return thetas


def _unlike_modernbert(key: str, model: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"The model {model} sets '{key}', unlike searchlab's ModernBERT.")


def _check_activation(name: str, model: str) -> None:
    if name not in ACTIVATION_NAMES:
        raise UnsupportedModelError(
            f"The model {model} uses the activation '{name}', "
            f"and searchlab has only {', '.join(ACTIVATION_NAMES)}."
        )


def check_heads(config: Config, width_key: str, heads_key: str, model: str) -> None:
    if _size(config, width_key, model) % _size(config, heads_key, model):
        raise SearchlabError(f"In the config.json of {model}, the heads do not divide the width.")


def _size(config: Config, key: str, model: str) -> int:
    if key not in config:
        raise SearchlabError(f"The config.json of {model} lacks '{key}'.")
    if type(size := config[key]) is not int or size < 1:
        raise SearchlabError(f"In the config.json of {model}, '{key}' is no size.")
    return size

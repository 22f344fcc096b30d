"""The shape of a BERT, and how each family spells it in `config.json`. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from searchlab.errors import SearchlabError, UnsupportedModelError

ACTIVATION_NAMES = "gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"


@dataclass(frozen=True)
class BertSettings:
    vocabulary: int
    width: int
    layers: int
    heads: int
    hidden: int
    positions: int = 512
    segments: int = 2
    first_position: int = 0
    activation: str = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1

    @property
    def max_tokens(self) -> int:
        return self.positions - self.first_position


_BERT_KEYS = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "activation": "hidden_act",
    "epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
}
_DISTILBERT_KEYS = {
    "vocabulary": "vocab_size",
    "width": "dim",
    "layers": "n_layers",
    "heads": "n_heads",
    "hidden": "hidden_dim",
    "positions": "max_position_embeddings",
    "activation": "activation",
    "dropout": "dropout",
}
_KEYS = {
    "bert": _BERT_KEYS,
    "distilbert": _DISTILBERT_KEYS,
    "roberta": _BERT_KEYS,
    "xlm-roberta": _BERT_KEYS,
}


def bert_config(settings: BertSettings) -> dict[str, Any]:
    config = {theirs: getattr(settings, ours) for ours, theirs in _BERT_KEYS.items()}
    return {"model_type": "bert", "attention_probs_dropout_prob": settings.dropout} | config


def read_bert_settings(config: Mapping[str, Any], model: str) -> BertSettings:
    """Translate a Hugging Face configuration; `model` names it in errors."""
    family = config.get("model_type")
    if family not in _KEYS:
        raise UnsupportedModelError(
            f"The model {model} has the architecture '{family}', and searchlab loads only "
            "BERT, DistilBERT, RoBERTa, XLM-R and its own."
        )
    # Our modules trained a model of ours as an encoder, whatever its parent's config says.
    is_causal = config.get("is_causal") and "searchlab_format" not in config
    is_absolute = config.get("position_embedding_type", "absolute") == "absolute"
    if not is_absolute or config.get("is_decoder") or is_causal:
        raise UnsupportedModelError(
            f"The model {model} is a decoder or has relative positions, "
            "and searchlab's BERT is an encoder with absolute ones."
        )
    values = {ours: config[theirs] for ours, theirs in _KEYS[family].items() if theirs in config}
    if values.get("activation", "gelu") not in ACTIVATION_NAMES:
        raise UnsupportedModelError(
            f"The model {model} uses the activation '{values['activation']}', "
            f"and searchlab has only {', '.join(ACTIVATION_NAMES)}."
        )
    if family == "distilbert":
        for size in ("width", "layers", "heads"):  # transformers takes BERT's names too.
            if config.get(_BERT_KEYS[size], values.get(size)) != values.get(size):
                raise UnsupportedModelError(f"The config.json of {model} gives its {size} twice.")
        values["segments"] = 0
    if family.endswith("roberta"):
        # RoBERTa reserves the position rows up to the padding token's id.
        values["first_position"] = config.get("pad_token_id", 1) + 1
    for required in ("vocabulary", "width", "layers", "heads", "hidden"):
        if required not in values:
            raise SearchlabError(f"The config.json of {model} lacks '{_KEYS[family][required]}'.")
        if type(values[required]) is not int or values[required] < 1:
            raise SearchlabError(
                f"In the config.json of {model}, '{_KEYS[family][required]}' is no size."
            )
    if values["width"] % values["heads"]:
        raise SearchlabError(f"In the config.json of {model}, the heads do not divide the width.")
    return BertSettings(**values)

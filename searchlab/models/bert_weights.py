"""Load and save BERT-family weights: a table from our names to the published ones."""

import re
from pathlib import Path

from torch import Tensor

from searchlab.models.bert import Bert
from searchlab.models.bert_settings import BertSettings
from searchlab.models.weights import load_module, read_tensors, stored_tensors

# Several names on the right are stacked into our one matrix.
_EMBEDDINGS = {
    "tokens": ["embeddings.word_embeddings"],
    "positions": ["embeddings.position_embeddings"],
    "segments": ["embeddings.token_type_embeddings"],
    "embedding_norm": ["embeddings.LayerNorm"],
}
_BERT_BLOCK = {
    "attention.query_key_value": [f"attention.self.{part}" for part in ("query", "key", "value")],
    "attention.output": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
_DISTILBERT_BLOCK = {
    "attention.query_key_value": [f"attention.{part}_lin" for part in "qkv"],
    "attention.output": ["attention.out_lin"],
    "attention_norm": ["sa_layer_norm"],
    "expand": ["ffn.lin1"],
    "contract": ["ffn.lin2"],
    "output_norm": ["output_layer_norm"],
}
_PRETRAINING_HEAD = {
    "transform": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "token_bias": "cls.predictions.bias",
    "pooler": "pooler.dense",
    "next_sentence": "cls.seq_relationship",
}


def load_bert(settings: BertSettings, weights: Path) -> Bert:
    return load_module(lambda: Bert(settings), read_published(weights), _sources(settings), weights)


def read_published(weights: Path) -> dict[str, Tensor]:
    return {_plain_name(name): tensor for name, tensor in read_tensors(weights).items()}


def published_weights(bert: Bert) -> dict[str, Tensor]:
    return stored_tensors(bert, _sources(bert.settings))


def published_head_name(name: str) -> str:
    """Of a parameter of `BertPretraining`."""
    module, dot, kind = name.partition(".")
    return _PRETRAINING_HEAD[module] + dot + kind


def _plain_name(name: str) -> str:
    """Drop the prefix of a checkpoint with a task head, and TensorFlow's names for a norm."""
    name = re.sub(r"^(bert|distilbert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _sources(settings: BertSettings) -> dict[str, list[str]]:
    distilled = not settings.segments
    stack, block = ("transformer", _DISTILBERT_BLOCK) if distilled else ("encoder", _BERT_BLOCK)
    return _EMBEDDINGS | {
        f"blocks.{layer}.{ours}": [f"{stack}.layer.{layer}.{name}" for name in theirs]
        for layer in range(settings.layers)
        for ours, theirs in block.items()
    }

"""Load and save BERT-family weights: a table from our names to the published ones."""

import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from searchlab.errors import SearchlabError
from searchlab.models.bert import Bert
from searchlab.models.bert_settings import BertSettings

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


class _Uninitialized(TorchFunctionMode):
    """Skip the random weights that loading overwrites: even meta ones cost a second of imports."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def load_bert(settings: BertSettings, weights: Path) -> Bert:
    """Build the network in fp32, checking every name and shape. Spare tensors are ignored."""
    published = read_published(weights)
    with torch.device("meta"), _Uninitialized():
        bert = Bert(settings)
    sources = _sources(settings)
    state: dict[str, Tensor] = {}
    for name, expected in bert.state_dict().items():
        module, kind = name.rsplit(".", 1)
        names = [f"{source}.{kind}" for source in sources[module]]
        shape = (expected.shape[0] // len(names), *expected.shape[1:])
        for source in names:
            if source not in published or published[source].shape != shape:
                raise SearchlabError(
                    f"{weights} has no tensor '{source}' of shape {shape}, "
                    "which its config.json calls for."
                )
        state[name] = torch.cat([published[source] for source in names]).float()
    bert.load_state_dict(state, assign=True)
    return bert.eval()


def read_published(weights: Path) -> dict[str, Tensor]:
    try:
        return {_plain_name(name): tensor for name, tensor in load_file(weights).items()}
    except SafetensorError as error:
        raise SearchlabError(f"{weights} is not a whole safetensors file ({error}).") from None


def published_weights(bert: Bert) -> dict[str, Tensor]:
    sources, published = _sources(bert.settings), {}
    for name, tensor in bert.state_dict().items():
        module, kind = name.rsplit(".", 1)
        for source, part in zip(sources[module], tensor.chunk(len(sources[module])), strict=True):
            published[f"{source}.{kind}"] = part
    return published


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

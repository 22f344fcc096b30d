"""The names under which the BERT family's tensors are published. Needs no torch."""

import re

from searchlab.models.weight_files import Sources, block_sources

# From our names to the published ones. Several on the right are stacked into our one matrix.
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
_MODERNBERT_ENDS = {"tokens": ["embeddings.tok_embeddings"], "embedding_norm": ["embeddings.norm"]}
_MODERNBERT_BLOCK = {
    "attention.query_key_value": ["attn.Wqkv"],
    "attention.output": ["attn.Wo"],
    "attention_norm": ["attn_norm"],
    "expand": ["mlp.Wi"],
    "contract": ["mlp.Wo"],
    "output_norm": ["mlp_norm"],
}


def plain_name(name: str) -> str:
    """Drop the prefix of a checkpoint with a task head, and TensorFlow's names for a norm."""
    name = re.sub(r"^(bert|distilbert|roberta|model)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def bert_sources(layers: int, segments: int) -> Sources:
    if segments:
        return _EMBEDDINGS | block_sources("encoder.layer", _BERT_BLOCK, layers)
    return _EMBEDDINGS | block_sources("transformer.layer", _DISTILBERT_BLOCK, layers)


def modernbert_sources(layers: int) -> Sources:
    blocks = block_sources("layers", _MODERNBERT_BLOCK, layers)
    return _MODERNBERT_ENDS | blocks | {"final_norm": ["final_norm"]}

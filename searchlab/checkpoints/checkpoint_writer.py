"""Write a model's folder in the layout that transformers and sentence-transformers read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save
from tokenizers import Tokenizer
from torch import Tensor

from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.sentence_modules import MODEL_SETTINGS, POOLING_FLAGS
from searchlab.models.architectures import (
    ARCHITECTURES,
    FORMAT_KEY,
    MODEL_FORMAT,
    TASK_KEY,
    read_outline,
)
from searchlab.models.embedder import Embedder, Projection, Truncation
from searchlab.models.weight_files import WEIGHTS

_STOCK = "sentence_transformers.models."
# These keys describe the parent's file and head, and are not true of the new model.
_STALE = (
    *("torch_dtype", "dtype", "_name_or_path", "architectures", TASK_KEY),
    *("id2label", "label2id", "num_labels", "_num_labels", "problem_type"),
    *("decoder_bias", "tie_word_embeddings"),  # Our head for tokens has both, as is the default.
)
_TRAINED_TOKENIZER = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "split_special_tokens": True,
    **{f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")},
}


def save_embedder(
    folder: Path,
    embedder: Embedder,
    tokenizer: Tokenizer,
    parent: Checkpoint | None = None,
    head: Mapping[str, Tensor] | None = None,
    task: Mapping[str, Any] | None = None,
) -> None:
    """The `parent` that it was trained from gives its family, prompts and length limit.

    `head` is what training put on top, by its stored names, and `task` describes it in the config.
    """
    network = embedder.encoder
    config, tokenizer_config = network.settings.to_config(), _TRAINED_TOKENIZER
    if parent and not parent.is_bilm:
        config = dict(parent.config)
        tokenizer_config = read_json(parent.network_folder / "tokenizer_config.json", {})
    config = {key: value for key, value in config.items() if key not in _STALE}
    config |= {FORMAT_KEY: MODEL_FORMAT, **(task or {})}
    # sentence-transformers mixes layers only if the network is asked to return them.
    write_json(folder / "config.json", config | {"output_hidden_states": embedder.mix is not None})
    write_json(folder / "tokenizer_config.json", tokenizer_config)
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    limit = parent.max_tokens if parent else read_outline(config, str(folder)).max_tokens
    lowercases = bool(parent and parent.lowercases)
    write_json(
        folder / "sentence_bert_config.json", {"max_seq_length": limit, "do_lower_case": lowercases}
    )
    settings: dict[str, Any] = {}
    for layer in embedder.head:
        if isinstance(layer, Truncation):
            settings["truncate_dim"] = layer.dimensions
    if parent and (parent.query_prompt or parent.document_prompt):
        settings["prompts"] = {"query": parent.query_prompt, "document": parent.document_prompt}
    if settings:
        write_json(folder / MODEL_SETTINGS, settings)
    _save_modules(folder, embedder, tokenizer, parent.pools_prompt if parent else True)
    write_tensors(folder / WEIGHTS, {**network.stored_weights(), **(head or {})})


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write through Python, so that a full disk is an OSError."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    path.write_bytes(save(copies, {"format": "pt"}))


def _save_modules(
    folder: Path, embedder: Embedder, tokenizer: Tokenizer, pools_prompt: bool
) -> None:
    network = embedder.encoder
    is_stock = ARCHITECTURES[network.settings.model_type].is_transformer
    first = _STOCK + "Transformer" if is_stock else "searchlab.Network"
    modules = [{"idx": 0, "name": "0", "path": "", "type": first}]

    def add(kind: str, config: dict[str, Any], tensors: Mapping[str, Tensor] | None = None) -> None:
        number, path = len(modules), f"{len(modules)}_{kind}"
        modules.append({"idx": number, "name": str(number), "path": path, "type": _STOCK + kind})
        write_json(folder / path / "config.json", config)
        if tensors:
            write_tensors(folder / path / WEIGHTS, tensors)

    width = {"word_embedding_dimension": network.width}
    if embedder.mix is not None:
        layers = {"layer_start": 0, "num_hidden_layers": network.settings.layers}
        shares = embedder.mix.scores.softmax(0)
        add("WeightedLayerPooling", width | layers, {"layer_weights": shares})
    if embedder.log_weights is not None:
        words = word_tokenizers.vocabulary(tokenizer)
        weights = dict(zip(words, embedder.log_weights.exp().tolist(), strict=False))
        add("WordWeights", {"vocab": words, "word_weights": weights, "unknown_word_weight": 1})
    flags = {flag: mode in embedder.poolings for flag, mode in POOLING_FLAGS.items()}
    poolings = list(embedder.poolings)
    flag_order = [mode for mode in POOLING_FLAGS.values() if mode in poolings]
    modes = flags if poolings == flag_order else {"pooling_mode": poolings}
    add("Pooling", {**width, **modes, "include_prompt": pools_prompt})
    head = [layer for layer in embedder.head if not isinstance(layer, Truncation)]
    for layer, following in zip(head, [*head[1:], None], strict=True):
        if isinstance(layer, Projection):
            linear, activation = layer.linear, layer.activation
            name = f"{type(activation).__module__}.{type(activation).__name__}"
            sizes = {"in_features": linear.in_features, "out_features": linear.out_features}
            config = {**sizes, "bias": linear.bias is not None, "activation_function": name}
            if layer.residual is not None:
                config["use_residual"] = True
            add("Dense", config, layer.state_dict())
        elif type(following) is not type(layer):
            add("Normalize", {})
    if words_module := embedder.corpus_words:
        add("CorpusWords", {"share": words_module.share}, words_module.state_dict())
        modules[-1]["type"] = "searchlab.CorpusWords"
    write_json(folder / "modules.json", modules)

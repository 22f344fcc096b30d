"""Build the torch module that a checkpoint describes."""

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.sentence_modules import DenseLayer
from searchlab.errors import SearchlabError
from searchlab.models.embedder import (
    CorpusWords,
    Embedder,
    Projection,
    ScalarMix,
    Truncation,
    UnitLength,
)
from searchlab.models.weight_files import WEIGHTS
from searchlab.models.weights import fitting_weights


def load_embedder(checkpoint: Checkpoint, prompt: str) -> Embedder:
    """For texts that begin with `prompt`, which some models do not pool."""
    network = checkpoint.load_network()
    pooling = checkpoint.pooling
    head = [_load_dense(layer) if layer else UnitLength() for layer in pooling.head]
    if pooling.truncated_to:
        head.append(Truncation(pooling.truncated_to))
    unpooled = checkpoint.unpooled(prompt)
    try:
        mix, weights = _load_mix(checkpoint), _load_word_weights(checkpoint)
        corpus_words = None
        if folder := pooling.corpus_words:
            share = read_json(folder / "config.json")["share"]
            corpus_words = CorpusWords(**load_file(folder / WEIGHTS), share=share)
    except (KeyError, OSError, SafetensorError, TypeError, ValueError) as error:
        raise SearchlabError(
            f"The pooling of {checkpoint.name} is malformed ({error!r})."
        ) from None
    embedder = Embedder(network, pooling.modes, head, unpooled, mix, weights)
    embedder.corpus_words = corpus_words
    return embedder.eval()


def load_for_embedding(checkpoint: Checkpoint, prompt: str) -> Embedder:
    """It gives the same unit vectors, without running layers that training found no use for."""
    embedder = load_embedder(checkpoint, prompt)
    if embedder.mix is not None and embedder.encoder.is_muted:
        embedder.encoder.drop_layers()
        embedder.mix = ScalarMix([1])  # The stored mix may give the word vectors no share.
    return embedder


def _load_mix(checkpoint: Checkpoint) -> ScalarMix | None:
    count = checkpoint.outline.state_layers
    if checkpoint.pooling.layer_mix is None:
        return ScalarMix([1] * count) if checkpoint.is_bilm else None
    shares = load_file(checkpoint.pooling.layer_mix / WEIGHTS)["layer_weights"].tolist()
    if len(shares) > count or min(shares) < 0:
        raise ValueError("its weights do not fit its layers")
    return ScalarMix([0] * (count - len(shares)) + shares)


def _load_word_weights(checkpoint: Checkpoint) -> Tensor | None:
    if checkpoint.pooling.word_weights is None:
        return None
    settings = read_json(checkpoint.pooling.word_weights / "config.json")
    known, default = settings["word_weights"], settings["unknown_word_weight"]
    weights = [known.get(word, known.get(word.lower(), default)) for word in settings["vocab"]]
    weights += [default] * (checkpoint.outline.vocabulary - len(weights))
    return torch.tensor(weights).float()


def _load_dense(layer: DenseLayer) -> nn.Module:
    activation = getattr(nn, layer.activation)()
    dense = Projection(layer.inputs, layer.outputs, layer.bias, activation, layer.residual)
    with fitting_weights(weights := layer.folder / WEIGHTS):
        dense.load_state_dict(load_file(weights))
    return dense

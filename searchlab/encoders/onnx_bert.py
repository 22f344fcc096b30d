"""Write a BERT-family model's ONNX graph straight from its files.

A first search then waits about a second, where torch and its exporter take over ten. The
graph computes what `models/bert.py` and `models/embedder.py` do, and tests compare them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from searchlab.arrays import Floats
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.sentence_modules import DenseLayer
from searchlab.encoders.onnx_builder import GraphBuilder, Value
from searchlab.models.architectures import ARCHITECTURES, as_bert_config
from searchlab.models.bert_names import bert_sources, plain_name
from searchlab.models.weight_files import WEIGHTS, refuse_unused_in_parts, tensor_files

_FLOATS = ("F64", "F32", "F16", "BF16")  # Importing onnx gives NumPy the last.
_POOLINGS = {"mean": "ReduceMean", "max": "ReduceMax", "cls": "ReduceMean"}  # cls: of one token
# By their names in config.json, and then by those of a dense layer.
_ACTIVATIONS: dict[str, Callable[[GraphBuilder, Value], Value]] = {
    "gelu": lambda graph, x: graph.node("Gelu", x),
    "gelu_new": lambda graph, x: graph.node("Gelu", x, approximate="tanh"),
    "gelu_pytorch_tanh": lambda graph, x: graph.node("Gelu", x, approximate="tanh"),
    "relu": lambda graph, x: graph.node("Relu", x),
    "silu": lambda graph, x: graph.node("Mul", x, graph.node("Sigmoid", x)),
    "GELU": lambda graph, x: graph.node("Gelu", x),
    "ReLU": lambda graph, x: graph.node("Relu", x),
    "Tanh": lambda graph, x: graph.node("Tanh", x),
    "Identity": lambda _, x: x,
}


class _UnusualError(Exception):
    """The files are not as expected. torch's loader either copes, or says what is wrong."""


def write_bert_graph(checkpoint: Checkpoint, prompt: str, path: Path) -> bool:
    """For texts that begin with `prompt`. False if the model needs torch's exporter."""
    if not _is_plain_bert(checkpoint):
        return False
    data = path.with_name(f"{path.name}.data")
    try:
        with data.open("wb") as file:
            graph = GraphBuilder(file)
            states = _Bert(graph, checkpoint).states()
            graph.save(path, *_pooled(graph, checkpoint, states, checkpoint.unpooled(prompt)))
    except (_UnusualError, SafetensorError, FileNotFoundError):
        data.unlink()
        return False
    return True


def _is_plain_bert(checkpoint: Checkpoint) -> bool:
    pooling = checkpoint.pooling
    return (
        checkpoint.architecture is ARCHITECTURES["bert"]
        and set(pooling.modes) <= set(_POOLINGS)
        and not (pooling.layer_mix or pooling.word_weights or pooling.corpus_words)
        and not any(layer and layer.residual for layer in pooling.head)
    )


class _StoredTensors:
    """It reads one tensor at a time, so that a large model is never in memory whole."""

    def __init__(self, weights: Path) -> None:
        files: list[Any] = [safe_open(file, "numpy") for file in tensor_files(weights)]
        self.places = {plain_name(key): (file, key) for file in files for key in file.offset_keys()}
        self.used: set[str] = set()

    def read(self, name: str, *shape: int) -> Floats:
        if name not in self.places:
            raise _UnusualError
        file, key = self.places[name]
        stored = file.get_slice(key)
        if tuple(stored.get_shape()) != shape or stored.get_dtype() not in _FLOATS:
            raise _UnusualError
        self.used.add(name)
        return np.asarray(file.get_tensor(key), np.float32)


class _Bert:
    def __init__(self, graph: GraphBuilder, checkpoint: Checkpoint) -> None:
        self._graph, self._file, self._outline = graph, checkpoint.weights, checkpoint.outline
        self._config = as_bert_config(checkpoint.config, checkpoint.name)
        self._sources = bert_sources(self._config["num_hidden_layers"], self._outline.segments)
        self._tensors, self._width = _StoredTensors(checkpoint.weights), self._outline.width
        if not isinstance(self._config["layer_norm_eps"], float):
            raise _UnusualError

    def states(self) -> Value:
        """The last layer's: (1, length, width)."""
        states = self._embeddings()
        for layer in range(self._config["num_hidden_layers"]):
            states = self._block(states, f"blocks.{layer}")
        refuse_unused_in_parts(self._tensors.places, self._tensors.used, self._file)
        return states

    def _embeddings(self) -> Value:
        graph, config, width = self._graph, self._config, self._width
        words = self._read("tokens", "weight", self._outline.vocabulary, width)
        positions = self._read("positions", "weight", config["max_position_embeddings"], width)
        positions = positions[config["first_position"] :]
        if segments := self._outline.segments:  # A text by itself is all in the first segment.
            positions = positions + self._read("segments", "weight", segments, width)[0]
        length = graph.node("Shape", graph.tokens, start=1)
        places = graph.node("Slice", graph.weights(positions), graph.integers(0), length)
        tokens = graph.node("Gather", graph.weights(words), graph.tokens)
        return self._normed_sum(tokens, places, "embedding_norm")

    def _block(self, states: Value, block: str) -> Value:
        graph, width, hidden = self._graph, self._width, self._config["intermediate_size"]
        heads = self._config["num_attention_heads"]
        joined = self._linear(states, f"{block}.attention.query_key_value", width, width)
        parts = graph.node_with_outputs(3, "Split", joined, axis=2, num_outputs=3)
        mixed = graph.node("Attention", *parts, q_num_heads=heads, kv_num_heads=heads)
        update = self._linear(mixed, f"{block}.attention.output", width, width)
        states = self._normed_sum(states, update, f"{block}.attention_norm")
        expanded = self._linear(states, f"{block}.expand", width, hidden)
        activated = _ACTIVATIONS[self._config["hidden_act"]](graph, expanded)
        update = self._linear(activated, f"{block}.contract", hidden, width)
        return self._normed_sum(states, update, f"{block}.output_norm")

    def _linear(self, states: Value, layer: str, inputs: int, outputs: int) -> Value:
        weight = self._read(layer, "weight", outputs, inputs)
        return _affine(self._graph, states, weight, self._read(layer, "bias", outputs))

    def _normed_sum(self, one: Value, other: Value, norm: str) -> Value:
        graph, epsilon = self._graph, self._config["layer_norm_eps"]
        scale, bias = (
            graph.weights(self._read(norm, kind, self._width)) for kind in ("weight", "bias")
        )
        total = graph.node("Add", one, other)
        return graph.node("LayerNormalization", total, scale, bias, epsilon=epsilon)

    def _read(self, layer: str, kind: str, *shape: int) -> Floats:
        """`shape` is that of each stored tensor, where the layer stacks several."""
        parts = [self._tensors.read(f"{name}.{kind}", *shape) for name in self._sources[layer]]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _pooled(
    graph: GraphBuilder, checkpoint: Checkpoint, states: Value, unpooled: int
) -> tuple[Value, int]:
    """The unit vector, and its dimensions."""
    pooling, along_text = checkpoint.pooling, graph.integers(1)
    parts = []
    for mode in pooling.modes:
        end = unpooled + 1 if mode == "cls" else checkpoint.outline.max_tokens
        counted = _slice(graph, states, unpooled, end)
        parts.append(graph.node(_POOLINGS[mode], counted, along_text, keepdims=0))
    vector, dimensions = graph.node("Concat", *parts, axis=1), len(parts) * checkpoint.outline.width
    for layer in pooling.head:
        if layer:
            vector, dimensions = _dense(graph, vector, layer), layer.outputs
        else:
            vector = graph.node("LpNormalization", vector)
    dimensions = pooling.truncated_to or dimensions
    return graph.node("LpNormalization", _slice(graph, vector, 0, dimensions)), dimensions


def _dense(graph: GraphBuilder, vector: Value, layer: DenseLayer) -> Value:
    tensors = _StoredTensors(layer.folder / WEIGHTS)
    weight = tensors.read("linear.weight", layer.outputs, layer.inputs)
    bias = np.zeros(layer.outputs, np.float32)
    if layer.bias:
        bias = tensors.read("linear.bias", layer.outputs)
    if tensors.used != set(tensors.places):
        raise _UnusualError
    return _ACTIVATIONS[layer.activation](graph, _affine(graph, vector, weight, bias))


def _affine(graph: GraphBuilder, rows: Value, weight: Floats, bias: Floats) -> Value:
    product = graph.node("MatMul", rows, graph.weights(weight.T))
    return graph.node("Add", product, graph.weights(bias))


def _slice(graph: GraphBuilder, value: Value, start: int, end: int) -> Value:
    """As `value[:, start:end]`."""
    return graph.node("Slice", value, graph.integers(start), graph.integers(end), graph.integers(1))

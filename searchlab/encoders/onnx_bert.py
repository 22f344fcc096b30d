"""Write a BERT's or a ModernBERT's ONNX graph straight from its files.

A first search then waits about a second, where torch and its exporter take over ten. The
graph computes what the network's module and `models/embedder.py` do, and tests compare them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.sentence_modules import DenseLayer
from searchlab.encoders.onnx_builder import GraphBuilder, Value
from searchlab.encoders.stored_tensors import StoredTensors, UnusualError
from searchlab.models.architectures import (
    ARCHITECTURES,
    Architecture,
    as_bert_config,
    as_modernbert_config,
)
from searchlab.models.bert_names import bert_sources, modernbert_sources
from searchlab.models.weight_files import WEIGHTS, Sources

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


def write_bert_graph(checkpoint: Checkpoint, prompt: str, path: Path) -> bool:
    """For texts that begin with `prompt`. False if the model needs torch's exporter."""
    if not _is_plain_bert(checkpoint):
        return False
    data = path.with_name(f"{path.name}.data")
    try:
        with data.open("wb") as file:
            graph = GraphBuilder(file)
            states = _NETWORKS[checkpoint.architecture](graph, checkpoint).states()
            graph.save(path, *_pooled(graph, checkpoint, states, checkpoint.unpooled(prompt)))
    except UnusualError:
        data.unlink()
        return False
    return True


def _is_plain_bert(checkpoint: Checkpoint) -> bool:
    pooling = checkpoint.pooling
    return (
        checkpoint.architecture in _NETWORKS
        and set(pooling.modes) <= set(_POOLINGS)
        and not (pooling.layer_mix or pooling.word_weights or pooling.corpus_words)
        and not any(layer and layer.residual for layer in pooling.head)
    )


class _Transformer(ABC):
    """Layers by our modules' names for them. All states are (1, length, width)."""

    def __init__(
        self, graph: GraphBuilder, checkpoint: Checkpoint, sources: Sources, epsilon: object
    ) -> None:
        if not isinstance(epsilon, float):
            raise UnusualError
        self._graph, self._outline, self._epsilon = graph, checkpoint.outline, epsilon
        self._tensors, self._width = StoredTensors(checkpoint.weights, sources), self._outline.width
        self._length = graph.node("Shape", graph.tokens, start=1)

    def states(self) -> Value:
        """The last layer's."""
        states = self._layers()
        self._tensors.refuse_unused()
        return states

    @abstractmethod
    def _layers(self) -> Value: ...

    def _word_vectors(self) -> Value:
        words = self._tensors.read("tokens", "weight", self._outline.vocabulary, self._width)
        return self._graph.node("Gather", self._graph.weights(words), self._graph.tokens)

    def _by_position(self, table: Floats) -> Value:
        """Its row for each token."""
        return _slice(self._graph, self._graph.weights(table[None]), 0, self._length)

    def _split(self, states: Value, parts: int) -> list[Value]:
        return self._graph.node_with_outputs(parts, "Split", states, axis=2, num_outputs=parts)

    def _linear(
        self, states: Value, layer: str, inputs: int, outputs: int, has_bias: bool = True
    ) -> Value:
        weight = self._tensors.read(layer, "weight", outputs, inputs)
        bias = self._tensors.read(layer, "bias", outputs) if has_bias else None
        return _affine(self._graph, states, weight, bias)

    def _norm(self, states: Value, layer: str, has_bias: bool = True) -> Value:
        kinds = ("weight", "bias") if has_bias else ("weight",)
        tensors = [
            self._graph.weights(self._tensors.read(layer, kind, self._width)) for kind in kinds
        ]
        return self._graph.node("LayerNormalization", states, *tensors, epsilon=self._epsilon)


class _Bert(_Transformer):
    def __init__(self, graph: GraphBuilder, checkpoint: Checkpoint) -> None:
        self._config = config = as_bert_config(checkpoint.config, checkpoint.name)
        sources = bert_sources(config["num_hidden_layers"], checkpoint.outline.segments)
        super().__init__(graph, checkpoint, sources, config["layer_norm_eps"])

    def _layers(self) -> Value:
        positions = self._by_position(self._tensors.bert_positions(self._config, self._outline))
        states = self._normed_sum(self._word_vectors(), positions, "embedding_norm")
        for layer in range(self._config["num_hidden_layers"]):
            states = self._block(states, f"blocks.{layer}")
        return states

    def _block(self, states: Value, block: str) -> Value:
        graph, width, hidden = self._graph, self._width, self._config["intermediate_size"]
        heads = self._config["num_attention_heads"]
        joined = self._linear(states, f"{block}.attention.query_key_value", width, width)
        parts = self._split(joined, 3)
        mixed = graph.node("Attention", *parts, q_num_heads=heads, kv_num_heads=heads)
        update = self._linear(mixed, f"{block}.attention.output", width, width)
        states = self._normed_sum(states, update, f"{block}.attention_norm")
        expanded = self._linear(states, f"{block}.expand", width, hidden)
        activated = _ACTIVATIONS[self._config["hidden_act"]](graph, expanded)
        update = self._linear(activated, f"{block}.contract", hidden, width)
        return self._normed_sum(states, update, f"{block}.output_norm")

    def _normed_sum(self, one: Value, other: Value, norm: str) -> Value:
        return self._norm(self._graph.node("Add", one, other), norm)


class _ModernBert(_Transformer):
    def __init__(self, graph: GraphBuilder, checkpoint: Checkpoint) -> None:
        self._config = config = as_modernbert_config(checkpoint.config, checkpoint.name)
        sources = modernbert_sources(config["num_hidden_layers"])
        super().__init__(graph, checkpoint, sources, config["norm_eps"])
        self._heads = config["num_attention_heads"]

    def _layers(self) -> Value:
        graph, config = self._graph, self._config
        norm = partial(self._norm, has_bias=config["norm_bias"])
        whole, local = (
            self._rotation(config[f"{kind}_rope_theta"]) for kind in ("global", "local")
        )
        window = self._window_mask()
        states = norm(self._word_vectors(), "embedding_norm")
        for layer in range(config["num_hidden_layers"]):
            block = f"blocks.{layer}"
            is_local = layer % config["global_attn_every_n_layers"] > 0
            rotation, masks = (local, [window]) if is_local else (whole, [])
            normed = norm(states, f"{block}.attention_norm") if layer else states
            states = graph.node("Add", states, self._attention(normed, block, rotation, masks))
            normed = norm(states, f"{block}.output_norm")
            states = graph.node("Add", states, self._feed_forward(normed, block))
        return norm(states, "final_norm")

    def _rotation(self, theta: float) -> list[Value]:
        """The cosines and sines of each token's angles, which are rounded to fp32 as in torch."""
        head = self._width // self._heads
        speeds = 1 / np.float32(theta) ** (np.arange(0, head, 2, dtype=np.float32) / head)
        angles = np.arange(self._outline.max_tokens, dtype=np.float32)[:, None] * speeds
        return [self._by_position(wave(angles)) for wave in (np.cos, np.sin)]

    def _window_mask(self) -> Value:
        """(query, key). A graph's inputs are short enough for a whole square."""
        graph = self._graph
        length = graph.node("Squeeze", self._length)
        places = graph.node("Range", graph.integer(0), length, graph.integer(1))
        offsets = graph.node("Sub", graph.node("Unsqueeze", places, graph.integers(1)), places)
        window = graph.integer(self._config["local_attention"] // 2)
        return graph.node("LessOrEqual", graph.node("Abs", offsets), window)

    def _attention(
        self, states: Value, block: str, rotation: list[Value], masks: list[Value]
    ) -> Value:
        graph, width, heads = self._graph, self._width, self._heads
        linear = partial(self._linear, has_bias=self._config["attention_bias"])
        joined = linear(states, f"{block}.attention.query_key_value", width, 3 * width)
        *turning, value = self._split(joined, 3)
        query, key = (
            graph.node("RotaryEmbedding", part, *rotation, num_heads=heads) for part in turning
        )
        mixed = graph.node(
            "Attention", query, key, value, *masks, q_num_heads=heads, kv_num_heads=heads
        )
        return linear(mixed, f"{block}.attention.output", width, width)

    def _feed_forward(self, states: Value, block: str) -> Value:
        graph, width, hidden = self._graph, self._width, self._config["intermediate_size"]
        linear = partial(self._linear, has_bias=self._config["mlp_bias"])
        inputs, gates = self._split(linear(states, f"{block}.expand", width, 2 * hidden), 2)
        activated = _ACTIVATIONS[self._config["hidden_activation"]](graph, inputs)
        return linear(graph.node("Mul", activated, gates), f"{block}.contract", hidden, width)


_NETWORKS: dict[Architecture, Callable[[GraphBuilder, Checkpoint], _Transformer]] = {
    ARCHITECTURES["bert"]: _Bert,
    ARCHITECTURES["modernbert"]: _ModernBert,
}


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
    tensors = StoredTensors(layer.folder / WEIGHTS, {"linear": ["linear"]})
    weight = tensors.read("linear", "weight", layer.outputs, layer.inputs)
    bias = tensors.read("linear", "bias", layer.outputs) if layer.bias else None
    if tensors.used != set(tensors.places):
        raise UnusualError
    return _ACTIVATIONS[layer.activation](graph, _affine(graph, vector, weight, bias))


def _affine(graph: GraphBuilder, rows: Value, weight: Floats, bias: Floats | None) -> Value:
    product = graph.node("MatMul", rows, graph.weights(weight.T))
    return product if bias is None else graph.node("Add", product, graph.weights(bias))


def _slice(graph: GraphBuilder, value: Value, start: int, end: int | Value) -> Value:
    """As `value[:, start:end]`."""
    ends = graph.integers(end) if isinstance(end, int) else end
    return graph.node("Slice", value, graph.integers(start), ends, graph.integers(1))

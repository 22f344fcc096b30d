"""A BERT's weights as our int16 kernel reads them: one file in the cache, which is mapped."""

import mmap
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

import numpy as np

from searchlab.arrays import Array, Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.integer_kernels import int16
from searchlab.encoders.integer_kernels.activations import Norm
from searchlab.encoders.integer_kernels.attention import head_by_head
from searchlab.encoders.integer_kernels.bert import Block, Layers, last_states
from searchlab.encoders.integer_kernels.linear import pack
from searchlab.encoders.integer_kernels.tiles import COLUMNS, Linear
from searchlab.encoders.stored_tensors import StoredTensors
from searchlab.errors import SearchlabError
from searchlab.files import cached_folder
from searchlab.models.architectures import Config, as_bert_config
from searchlab.models.bert_names import bert_sources

_FILE = "weights.bin"
_QUERY_KEY_VALUE = "attention.query_key_value"


def cached_weights(checkpoint: Checkpoint, fingerprint: str) -> Path:
    def write(folder: Path) -> None:
        with (folder / _FILE).open("wb") as file:
            file.writelines(tensor.data for tensor in _tensors_in_order(checkpoint))

    return cached_folder(f"{int16.LAYOUT}-{fingerprint}", write, [_FILE]) / _FILE


def _tensors_in_order(checkpoint: Checkpoint) -> Iterator[Array]:
    """It is the order of use. All have 32-bit words."""
    config, outline = as_bert_config(checkpoint.config, checkpoint.name), checkpoint.outline
    sources = bert_sources(config["num_hidden_layers"], outline.segments)
    tensors = StoredTensors(checkpoint.weights, sources)
    yield tensors.read("tokens", "weight", outline.vocabulary, outline.width)
    yield tensors.bert_positions(config, outline)
    yield from (tensors.read("embedding_norm", kind, outline.width) for kind in ("weight", "bias"))
    for block in range(config["num_hidden_layers"]):
        for name, (outputs, *inputs) in _block_shapes(config, outline.width).items():
            layer = f"blocks.{block}.{name}"
            each = outputs // len(sources[layer])
            weights = tensors.read(layer, "weight", each, *inputs)
            bias = tensors.read(layer, "bias", each)
            if name == _QUERY_KEY_VALUE:
                order = head_by_head(outputs, config["num_attention_heads"])
                weights, bias = weights[order], bias[order]
            yield from pack(weights, bias, 16) if inputs else (weights, bias)
    tensors.refuse_unused()


def _block_shapes(config: Config, width: int) -> dict[str, tuple[int, ...]]:
    """Those of its layers' weights, in the order of `Block`. A norm has no inputs."""
    hidden = config["intermediate_size"]
    return {
        _QUERY_KEY_VALUE: (3 * width, width),
        "attention.output": (width, width),
        "attention_norm": (width,),
        "expand": (hidden, width),
        "contract": (width, hidden),
        "output_norm": (width,),
    }


class PackedBert:
    def __init__(self, checkpoint: Checkpoint, weights: Path) -> None:
        config, outline = as_bert_config(checkpoint.config, checkpoint.name), checkpoint.outline
        self._epsilon = np.float32(config["layer_norm_eps"])
        positions = config["max_position_embeddings"] - config["first_position"]
        try:
            with weights.open("rb") as file:
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._unread = np.frombuffer(memory, np.float32)
            self._words = self._take(outline.vocabulary, outline.width)
            self._positions = self._take(positions, outline.width)
            norm, shapes = self._norm(outline.width), _block_shapes(config, outline.width).values()
            blocks = tuple(self._block(*shapes) for _ in range(config["num_hidden_layers"]))
        except ValueError:  # The file is too short.
            raise SearchlabError(
                f"Cannot load {weights}; delete its folder to have it made again."
            ) from None
        self._layers = Layers(norm, blocks, config["num_attention_heads"])

    def states(self, texts: Sequence[Ints]) -> list[Floats]:
        """The last layer's, for each text."""
        embedded = [self._words[tokens] + self._positions[: len(tokens)] for tokens in texts]
        return last_states(embedded, self._layers)

    def _block(self, *shapes: tuple[int, ...]) -> Block:
        return Block._make(self._linear(*one) if one[1:] else self._norm(*one) for one in shapes)

    def _linear(self, outputs: int, inputs: int) -> Linear:
        panels = self._take(outputs // COLUMNS, inputs // 2 * COLUMNS).view(np.int32)
        scales, offsets, bias = self._take(3, outputs)
        return Linear(panels, scales, offsets.view(np.int32), bias)

    def _norm(self, width: int) -> Norm:
        return Norm(self._take(width), self._take(width), self._epsilon)

    def _take(self, *shape: int) -> Floats:
        taken, self._unread = self._unread[: prod(shape)], self._unread[prod(shape) :]
        return taken.reshape(shape)

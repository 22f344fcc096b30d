"""Read a checkpoint's tensors with NumPy alone, by our modules' names for its layers."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from searchlab.arrays import Floats
from searchlab.models.architectures import Config, Outline
from searchlab.models.bert_names import plain_name
from searchlab.models.weight_files import Sources, refuse_unused_in_parts, tensor_files

_FLOATS = ("F64", "F32", "F16", "BF16")


class UnusualError(Exception):
    """The files are not as expected. torch's loader either copes, or says what is wrong."""


class StoredTensors:
    """It reads one tensor at a time, so that a large model is never in memory whole."""

    def __init__(self, weights: Path, sources: Sources) -> None:
        import onnx  # noqa: F401  It gives NumPy bfloat16.

        try:
            files: list[Any] = [safe_open(file, "numpy") for file in tensor_files(weights)]
        except (SafetensorError, FileNotFoundError):
            raise UnusualError from None
        self._weights, self._sources = weights, sources
        self.places = {plain_name(key): (file, key) for file in files for key in file.offset_keys()}
        self.used: set[str] = set()

    def read(self, layer: str, kind: str, *shape: int) -> Floats:
        """`shape` is that of each stored tensor, where the layer stacks several."""
        parts = [self._read(f"{name}.{kind}", shape) for name in self._sources[layer]]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def bert_positions(self, config: Config, outline: Outline) -> Floats:
        """What is added to each word's vector. A text by itself is all in the first segment."""
        width, segments = outline.width, outline.segments
        positions = self.read("positions", "weight", config["max_position_embeddings"], width)
        positions = positions[config["first_position"] :]
        if segments:
            positions = positions + self.read("segments", "weight", segments, width)[0]
        return positions

    def refuse_unused(self) -> None:
        refuse_unused_in_parts(self.places, self.used, self._weights)

    def _read(self, name: str, shape: tuple[int, ...]) -> Floats:
        if name not in self.places:
            raise UnusualError
        file, key = self.places[name]
        stored = file.get_slice(key)
        if tuple(stored.get_shape()) != shape or stored.get_dtype() not in _FLOATS:
            raise UnusualError
        self.used.add(name)
        return np.asarray(file.get_tensor(key), np.float32)

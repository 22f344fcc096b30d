"""Embed one text at a time with ONNX Runtime, which starts far sooner than torch does."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.encoders.encoder import Batches, Encoder
from searchlab.errors import SearchlabError

# The longest input for a graph. Unlike torch, it holds all of attention's weights at once, which
# for 8,192 tokens are gigabytes.
GRAPH_TOKENS = 1024
_SLOWER_FUSED = ["SkipLayerNormFusion"]  # A sum and a norm are faster apart.


def import_runtime(module: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
    return import_module(module)


class OnnxGraph:
    def __init__(self, path: Path, model: str) -> None:
        self._model = model
        onnxruntime = import_runtime("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Callers spread queries over threads.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                path, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSED
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise SearchlabError(
                f"Cannot load {path}; delete its folder to have it made again."
            ) from error
        self.dimensions: int = self._session.get_outputs()[0].shape[1]

    def run(self, tokens: Ints) -> Floats:
        vector: Floats = self._session.run(None, {"tokens": tokens[None].astype(np.int64)})[0][0]
        if not np.isfinite(vector).all():
            raise SearchlabError(f"The model {self._model} gives NaN.")
        return vector


class OnnxEncoder(Encoder[Ints]):
    """It makes no batches: int8 scales activations by their batch, which would change a vector."""

    def __init__(
        self,
        graph: OnnxGraph,
        precision: str,
        threads: int | None,
        load_fallback: Callable[[], Encoder[Ints]],
    ) -> None:
        """The fallback is loaded for the first input that is too long for a graph."""
        self._graph, self._threads, self._fallback = graph, threads, cache(load_fallback)
        self.dimensions, self.precision = self._graph.dimensions, precision

    def encode_alone(self, item: Ints) -> Floats:
        if len(item) > GRAPH_TOKENS:
            return self._fallback().encode_alone(item)
        return self._graph.run(item)

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        is_long = np.array([len(tokens) > GRAPH_TOKENS for tokens in inputs], bool)
        short, long = np.flatnonzero(~is_long).tolist(), np.flatnonzero(is_long)
        pool = ThreadPoolExecutor(self._threads)
        try:
            vectors = pool.map(self._graph.run, [inputs[place] for place in short])
            for place, vector in zip(short, vectors, strict=True):
                yield np.array([place]), vector[None]
        finally:
            pool.shutdown(cancel_futures=True)
        if long_inputs := [inputs[place] for place in long.tolist()]:
            with closing(self._fallback().batches(long_inputs)) as batches:
                yield from ((long[places], rows) for places, rows in batches)

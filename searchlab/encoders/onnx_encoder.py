"""Embed one text at a time with ONNX Runtime, which starts far sooner than torch does."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.errors import SearchlabError

# The longest input for a graph. Unlike torch, it holds all of attention's weights at once, which
# for 8,192 tokens are gigabytes.
GRAPH_TOKENS = 1024
_SLOWER_FUSED = ["SkipLayerNormFusion"]  # A sum and a norm are faster apart.


def import_runtime(module: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
    return import_module(module)


class OnnxEncoder:
    def __init__(self, path: Path) -> None:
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

    def encode_alone(self, tokens: Ints) -> Floats:
        vector: Floats = self._session.run(None, {"tokens": tokens[None].astype(np.int64)})[0][0]
        return vector

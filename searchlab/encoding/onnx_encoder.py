"""Embed queries with ONNX Runtime, which starts in a fraction of the time that torch takes."""

import os
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.errors import SearchlabError


class OnnxEncoder:
    def __init__(self, path: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Callers spread queries over threads.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise SearchlabError(
                f"Cannot load {path}; delete its folder to have it made again."
            ) from error
        self.dimensions: int = self._session.get_outputs()[0].shape[1]

    def encode_alone(self, tokens: Ints) -> Floats:
        vector: Floats = self._session.run(None, {"tokens": tokens[None].astype(np.int64)})[0][0]
        return vector

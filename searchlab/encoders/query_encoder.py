"""Queries to vectors, by the very model that embedded the documents."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.backends import AnyModel, encoder_for, splitter_for
from searchlab.encoders.onnx_encoder import GRAPH_TOKENS, OnnxEncoder
from searchlab.files import cached_folder
from searchlab.models.settings import AwdLstmSettings, ElmoSettings
from searchlab.turns import TURNS

if TYPE_CHECKING:
    from searchlab.encoders.foreign_encoder import ForeignEncoder
    from searchlab.encoders.torch_encoder import TorchEncoder

log = logging.getLogger(__name__)

_GRAPH = "query.onnx"
# torch cannot export an LSTM with projections, and fixes the length of one without.
_UNEXPORTED = ElmoSettings, AwdLstmSettings


class QueryEncoder:
    def __init__(self, model: AnyModel, fingerprint: str) -> None:
        self._model, self._max_tokens = model, model.max_tokens
        self._splitter = splitter_for(model)
        self._encoder = _load(model, fingerprint)
        self._warned = False

    def encode(self, queries: Sequence[str]) -> Floats:
        """A query that is blank, or that the model cannot read, gets a row of zeros."""
        inputs = [self._splitter.query(query) for query in queries]
        if not self._warned and any(was_cut for _, was_cut in inputs):
            self._warned = True
            log.warning("The model reads only the first %d tokens of a query.", self._max_tokens)
        vectors = np.zeros((len(queries), self._encoder.dimensions), np.float32)
        for row, (tokens, _) in enumerate(inputs):
            if tokens is not None:  # Alone, so that not even its rounding depends on its batch.
                with TURNS.lent():
                    encoder = self._encoder if len(tokens) <= GRAPH_TOKENS else self._long_encoder
                    vectors[row] = encoder.encode_alone(tokens)
        return vectors

    @cached_property
    def _long_encoder(self) -> "TorchEncoder | ForeignEncoder":
        if isinstance(self._encoder, OnnxEncoder):
            return encoder_for(self._model, "cpu", "fp32", for_queries=True)
        return self._encoder


def _load(model: AnyModel, fingerprint: str) -> "OnnxEncoder | TorchEncoder | ForeignEncoder":
    with suppress(OSError):  # On a full disk the graph cannot be cached, and torch must do.
        if graph := ensure_exported(model, fingerprint):
            return OnnxEncoder(graph)
    return encoder_for(model, "cpu", "fp32", for_queries=True)


def ensure_exported(checkpoint: AnyModel, fingerprint: str) -> Path | None:
    """The model's ONNX graph in the cache. Only making it needs torch."""
    if not isinstance(checkpoint, Checkpoint) or isinstance(checkpoint.network, _UNEXPORTED):
        return None

    def make(folder: Path) -> None:
        log.info("Preparing %s for fast queries, which happens once.", checkpoint.name)
        from searchlab.encoders.onnx_export import export_encoder

        export_encoder(checkpoint, checkpoint.query_prompt, folder / _GRAPH)

    return cached_folder(f"onnx-{fingerprint}", make, [_GRAPH, f"{_GRAPH}.data"]) / _GRAPH

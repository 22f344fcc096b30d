"""Queries to vectors, by the very model that embedded the documents."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoding.checkpoint import Checkpoint
from searchlab.encoding.onnx_encoder import OnnxEncoder
from searchlab.encoding.passages import Splitter
from searchlab.files import cache_folder, sync

log = logging.getLogger(__name__)

_GRAPH = "query.onnx"


class QueryEncoder:
    def __init__(self, checkpoint: Checkpoint, fingerprint: str) -> None:
        self._max_tokens = checkpoint.max_tokens
        self._splitter = Splitter(checkpoint)
        self._encoder = OnnxEncoder(ensure_exported(checkpoint, fingerprint))
        self._warned = False

    def encode(self, queries: Sequence[str]) -> Floats:
        """A query that is blank, or that the model cannot read, gets a row of zeros."""
        inputs = [self._splitter.query(query) for query in queries]
        if not self._warned and any(was_cut for _, was_cut in inputs):
            self._warned = True
            log.warning("The model reads only the first %d tokens of a query.", self._max_tokens)
        readable = {row: tokens for row, (tokens, _) in enumerate(inputs) if tokens is not None}
        vectors = np.zeros((len(queries), self._encoder.dimensions), np.float32)
        vectors[list(readable)] = self._encoder.encode(list(readable.values()))
        return vectors


def ensure_exported(checkpoint: Checkpoint, fingerprint: str) -> Path:
    """The model's ONNX graph in the cache. Only making it needs torch."""
    folder = cache_folder() / f"onnx-{fingerprint}"
    if not all((folder / file).exists() for file in (_GRAPH, f"{_GRAPH}.data")):
        shutil.rmtree(folder, ignore_errors=True)  # Cache cleaners remove single files.
        log.info("Preparing %s for fast queries, which happens once.", checkpoint.name)
        from searchlab.encoding.onnx_export import export_query_encoder

        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary) / "export"
            draft.mkdir()
            export_query_encoder(checkpoint, draft / _GRAPH)
            for file in draft.iterdir():
                sync(file)
            with suppress(OSError):  # Another process got there first.
                draft.rename(folder)
    return folder / _GRAPH

"""Queries to vectors, by the very model that embedded the documents."""

import logging

import numpy as np

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.encoders.encoder import EmbeddingModel

log = logging.getLogger(__name__)


class QueryEncoder:
    def __init__(self, model: EmbeddingModel, fingerprint: str) -> None:
        self._max_tokens = model.max_tokens
        self._splitter = model.splitter()
        self._encoder = model.query_encoder(fingerprint)
        self.dimensions = self._encoder.dimensions
        self._warned = False

    def encode(self, query: str) -> Floats:
        """A query that is blank, or that the model cannot read, gets zeros."""
        stop_if_cancelled()
        item, was_cut = self._splitter.query(query)
        if was_cut and not self._warned:
            self._warned = True
            log.warning("The model reads only the first %d tokens of a query.", self._max_tokens)
        if item is None:
            return np.zeros(self.dimensions, np.float32)
        return self._encoder.encode_alone(item)

"""A vector for each token, which is what late interaction compares."""

from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Array, Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.passages import TokenSplitter
from searchlab.encoders.torch_encoder import TorchEncoder

# Stored for a whole index these would be some hundred times its vectors, so they are made on
# demand, and the latest are kept.
_KEPT_BYTES = 1 << 29


class QueryTokens(NamedTuple):
    states: Floats  # (tokens, width)
    spans: Ints  # (tokens, 2): their characters in the query


class TokenEncoder:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._splitter = TokenSplitter(checkpoint)
        self._encoder = TorchEncoder(checkpoint, device, "fp32")
        self._cache: OrderedDict[bytes, Array] = OrderedDict()
        self._cached_bytes = 0
        self._lock = Lock()

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()
            self._cached_bytes = 0

    def query(self, text: str) -> QueryTokens | None:
        """The text has no space at either end. None if the model cannot read it."""
        tokens, _ = self._splitter.query(text)
        if tokens is None:
            return None
        [states] = self._encoder.encode_tokens([tokens], 1)
        places, spans = self._splitter.query_spans(text)
        return QueryTokens(states[places], spans)

    def passages(self, texts: Sequence[tuple[str, str]], threads: int | None) -> list[Array]:
        """The states of each title's and text's tokens, as float16."""
        inputs = [cuts[0].input if cuts else None for cuts in self._splitter.documents(texts)]
        wanted = {tokens.tobytes(): tokens for tokens in inputs if tokens is not None}
        with self._lock:
            new = {key: tokens for key, tokens in wanted.items() if key not in self._cache}
            made = self._encoder.encode_tokens(list(new.values()), threads)
            for key, states in zip(new, made, strict=True):
                self._cache[key] = self._splitter.unframed(states).astype(np.float16)
                self._cached_bytes += self._cache[key].nbytes
            found = [
                np.empty(0) if tokens is None else self._cache[tokens.tobytes()]
                for tokens in inputs
            ]
            for key in wanted:
                self._cache.move_to_end(key)
            while self._cached_bytes > _KEPT_BYTES:
                self._cached_bytes -= self._cache.popitem(last=False)[1].nbytes
        return found

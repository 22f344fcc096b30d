"""Queries on one commit. Each is analysed once and embedded once, whichever stages ask."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Tokens
from searchlab.arrays import Bools, Floats
from searchlab.store.snapshot import Snapshot

if TYPE_CHECKING:
    from searchlab.store.embedded import Embedded


class Passages(NamedTuple):
    spans: list[tuple[int, int]]  # characters of the document's text
    cosines: Floats


class Batch:
    def __init__(
        self,
        snapshot: Snapshot,
        texts: Sequence[str],
        allowed: Bools | None = None,
        words: Sequence[str] | None = None,
        like: int | None = None,
    ) -> None:
        """Every stage recalls `allowed` ordinals only.

        Models read the `texts`, and lexical rankers the `words` if those differ. If the one query
        is the document `like`, it has that document's vector.
        """
        self.snapshot = snapshot
        self.texts = texts
        self.allowed = allowed
        self.vectors: dict[Embedded, Floats] = {}
        # What each stage, by its `id`, saw as it ran. Explanations are read from this.
        self.workings: dict[int, Any] = {}
        self._words = words or texts
        self._like = like

    @cached_property
    def tokens(self) -> Tokens:
        return self.snapshot.analyzer.analyze(self._words)

    def embed(self, embedded: "Embedded") -> Floats:
        if embedded not in self.vectors:
            own = None if self._like is None else embedded.collection.centre(self._like)
            vectors = embedded.encoder.encode(self.texts) if own is None else own[np.newaxis]
            self.vectors[embedded] = vectors
        return self.vectors[embedded]

    def passages(self, ordinal: int, embedded: "Embedded | None" = None) -> Passages | None:
        """How a model sees a document for the first query. By default, any model that has run."""
        for own in [embedded] if embedded else self.vectors:
            query = self.embed(own)[0]
            if query.any() and (found := own.collection.passages(query, ordinal)):
                shard, rows, cosines = found
                spans = self.snapshot.passage_spans(own.shards[shard].number, rows)
                return Passages(spans, cosines)
        return None

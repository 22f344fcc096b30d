"""Queries on one commit. Each is analysed once and embedded once, whichever stages ask."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Tokens
from searchlab.analysis.snippets import Focus
from searchlab.arrays import Bools, Floats
from searchlab.lexical.bags import Bags
from searchlab.store.snapshot import Snapshot

if TYPE_CHECKING:
    from PIL.Image import Image

    from searchlab.store.stored_vectors import Embedded

has_letter_or_digit = re.compile(r"[^\W_]").search


class Passages(NamedTuple):
    spans: list[tuple[int, int]]  # characters of the document's text
    cosines: Floats

    @property
    def best(self) -> tuple[int, int]:
        return self.spans[self.cosines.argmax()]


class Batch:
    def __init__(
        self,
        snapshot: Snapshot,
        texts: Sequence[str],
        allowed: Bools | None = None,
        words: Sequence[str] | None = None,
        like: int | None = None,
        threads: int | None = None,
        picture: "Image | None" = None,
    ) -> None:
        """Every stage recalls `allowed` ordinals only.

        Models read the `texts`, and lexical rankers the `words` if those differ. If the one query
        is the document `like` or a `picture`, it has the vector of that. A model that reads the
        candidates may use so many `threads`.
        """
        self.snapshot = snapshot
        self.texts = _without_wordless(texts)
        self.allowed = allowed
        self.threads = threads
        self.vectors: dict[Embedded, Floats] = {}
        # What each stage, by its `id`, saw as it ran. Explanations are read from this.
        self.workings: dict[int, Any] = {}
        # What a stage that reads candidates made of each query and document. Copies share it.
        self.readings: dict[tuple[object, int], dict[int, Any]] = {}
        self._words = _without_wordless(words) if words else self.texts
        self._like = like
        self._picture = picture

    @cached_property
    def tokens(self) -> Tokens:
        return self.snapshot.analyzer.analyze(self._words)

    @cached_property
    def bags(self) -> Bags:
        return Bags.of(self.tokens)

    def focus(self, row: int) -> Focus:
        is_alone = len(self._words) == 1
        terms = (
            self.tokens if is_alone else self.snapshot.analyzer.analyze([self._words[row]])
        ).dictionary
        return Focus(terms, self.snapshot.searcher.idf(terms.strings), [])

    def typed(self, row: int) -> dict[str, str]:
        """The query's word for each of its terms."""
        return self.snapshot.analyzer.as_written(self._words[row])

    def afresh(self) -> "Batch":
        """The same queries, for another ranker."""
        fresh = copy(self)
        fresh.workings = {}
        return fresh

    def moved(self, bags: Bags, vectors: Mapping["Embedded", Floats]) -> "Batch":
        """The queries as feedback has left them. `tokens` stay as they were typed."""
        moved = self.afresh()
        moved.bags, moved.vectors = bags, {**self.vectors, **vectors}
        return moved

    def embed(self, embedded: "Embedded") -> Floats:
        from searchlab.ranking.vector_models import model_of  # Lexical search is spared it.

        if embedded not in self.vectors:
            own = None if self._like is None else embedded.collection.centre(self._like)
            if self._picture is not None:
                own = model_of(embedded).picture_encoder.encode_alone(self._picture)
            vectors = (
                model_of(embedded).encoder.encode(self.texts) if own is None else own[np.newaxis]
            )
            self.vectors[embedded] = vectors
        return self.vectors[embedded]

    def passages(
        self, ordinal: int, embedded: "Embedded | None" = None, row: int = 0
    ) -> Passages | None:
        """How a model sees a document for one query. By default, any model that has run."""
        for own in [embedded] if embedded else self.vectors:
            query = self.embed(own)[row]
            if query.any() and (found := own.collection.passages(query, ordinal)):
                shard, rows, cosines = found
                spans = self.snapshot.passage_spans(own.shards[shard].number, rows)
                return Passages(spans, cosines)
        return None


def _without_wordless(texts: Sequence[str]) -> list[str]:
    """A model gives even `???` a vector, and some document is always the nearest to it."""
    return [text if has_letter_or_digit(text) else "" for text in texts]

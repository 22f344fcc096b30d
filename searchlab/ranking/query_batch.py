"""Queries on one commit. Each is analysed once and embedded once, whichever stages ask."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from searchlab.analysis.marks import Focus
from searchlab.arrays import Bools, Floats, Ints
from searchlab.lexical.bags import Bags
from searchlab.lexical.term_weights import TfIdf, Weighting
from searchlab.lexical.word_searcher import Selection
from searchlab.lexical.wording import Wording, wordings_of
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

if TYPE_CHECKING:
    from searchlab.ingest.parts import ImagePart
    from searchlab.ranking.vector_source import VectorSource

Result = TypeVar("Result")

has_letter_or_digit = re.compile(r"[^\W_]").search


class PassageCosines(NamedTuple):
    """How close each passage of a document is to a query. Only some may have been embedded."""

    spans: list[tuple[int, int]]  # characters of the document's text
    cosines: Floats

    @property
    def best(self) -> tuple[int, int]:
        return self.spans[self.cosines.argmax()]


class FrameCosines(NamedTuple):
    """How close each indexed frame of a video is to a query."""

    seconds: list[float]
    cosines: Floats
    best_passage: float  # the cosine of the nearest of its subtitles, or -inf

    @property
    def are_nearest(self) -> bool:
        return bool(self.cosines.max() > self.best_passage)


class Reading(NamedTuple):
    """What a reranker made of one query and one document."""

    score: float
    span: tuple[int, int] | None = None  # the characters of the text that it read, if not all
    words: Sequence[tuple[str, float]] = ()  # each query word's share, if the score has such


Readings = dict[int, Reading | None]  # by ordinal; None if the reranker cannot judge it


class QueryBatch:
    """A stage never changes the batch that it is given, but may pass on a changed copy."""

    def __init__(
        self,
        snapshot: Snapshot,
        texts: Sequence[str],
        allowed: Selection | None = None,
        words: Sequence[str] | None = None,
        like: int | None = None,
        threads: int | None = None,
        part: "ImagePart | None" = None,
        ids: Sequence[str] = (),
    ) -> None:
        """Every stage recalls `allowed` documents only.

        Models read the `texts`, and lexical rankers the `words` if those differ. A lone query can
        instead be the document `like`, or a `part` such as an image, and then has its vector.
        A reranker's model may use so many `threads`. A run finds its hits by the queries' `ids`.
        """
        self.snapshot = snapshot
        self.queries, self.ids = texts, ids  # as the caller gave them
        self.texts = _without_wordless(texts)
        self.allowed = allowed
        self.threads = threads
        self._words = _without_wordless(words) if words else self.texts
        self.terms = snapshot.analyzer.terms(self._words)  # each query's, in order
        wordings: Sequence[Wording] = ()
        if snapshot.searcher.has_sections:
            wordings = wordings_of(snapshot.analyzer, self._words, is_ordered=like is None)
        self.bags = Bags.of(self.terms, wordings, self._words)
        self._like = like
        self.part = part
        self._guides: tuple[VectorSource, ...] = ()
        self._scored_by: tuple[Weighting, Bags] | None = None
        # Caches, which copies share so that no model does the same work twice.
        self._sources: dict[str, VectorSource] = {}
        self._vectors: dict[VectorSource, Floats] = {}
        self._readings: dict[tuple[Hashable, int], Readings] = {}
        self._results: dict[Hashable, Any] = {}

    def section_scores(self, row: int, ordinals: Ints) -> list[Floats]:
        """How each section of each document matches the words, as the last lexical stage saw it."""
        weighting, bags = self._scored_by or (TfIdf(), self.bags)
        return self.snapshot.searcher.section_scores(weighting, bags, row, ordinals)

    def scored_by(self, weighting: Weighting, bags: Bags) -> "QueryBatch":
        """A copy in which this weighting leads later stages, and snippets, to the best section."""
        scored = self._copy()
        scored._scored_by = weighting, bags
        return scored

    def focus(self, row: int, phrases: Sequence[str] = ()) -> Focus:
        terms = list(dict.fromkeys(self.terms[row]))
        return Focus(terms, self.snapshot.searcher.idf(terms), phrases)

    def typed(self, row: int) -> dict[str, str]:
        """The query's word for each of its terms."""
        names = self.bags.wordings[row].identifiers if self.bags.wordings else {}
        return {name: name for name in names} | self.snapshot.analyzer.as_written(self._words[row])

    def vectors(self, model: str | None) -> "VectorSource":
        """A model's vectors of the documents, whether or not `embed` has made them."""
        from searchlab.ranking.vector_source import VectorSource  # A lexical search needs no model.

        if (name := self.snapshot.model_name(model)) not in self._sources:
            self._sources[name] = VectorSource(self.snapshot, name)
        return self._sources[name]

    def embed(self, source: "VectorSource") -> Floats:
        """The queries' vectors, by the source's model."""
        if source not in self._vectors:
            self._vectors[source] = self._encode(source)
        return self._vectors[source]

    def readings(self, reranker: Hashable, row: int) -> Readings:
        """The cache of one reranker's scores for one query."""
        return self._readings.setdefault((reranker, row), {})

    def once(self, key: Hashable, call: Callable[[], Result]) -> Result:
        """The cache of what a caller's function returned."""
        if key not in self._results:
            self._results[key] = call()
        result: Result = self._results[key]
        return result

    def passages(
        self, ordinal: int, source: "VectorSource | None" = None, row: int = 0
    ) -> PassageCosines | None:
        """A document's passages for one query. By default, as the first guide that has them.

        It embeds nothing, so of a document that `embed` has not seen it needs a stage's scoring.
        """
        for guide in [source] if source else self._guides:
            query = self.embed(guide)[row]
            if query.any() and (found := guide.passages(row, query, [ordinal])):
                return found[ordinal]
        return None

    def frames(self, ordinal: int, source: "VectorSource | None" = None) -> FrameCosines | None:
        """A video's frames for the first query. By default, as the first guide that has them."""
        for guide in [source] if source else self._guides:
            query = self.embed(guide)[0]
            if query.any() and (found := guide.frames(query, ordinal)):
                return found
        return None

    def excerpts(
        self, document: StoredDocument, spans: list[tuple[int, int]]
    ) -> PassageCosines | None:
        """Any spans of a text for the first query, which the first guide embeds on demand."""
        for guide in self._guides:
            if (query := self.embed(guide)[0]).any():
                return guide.excerpts(query, document, spans, self.threads)
        return None

    def found_by_image(self, row: int, ordinals: Ints) -> Bools:
        """Which have no text, or have an image that a guide puts nearer the query than the text."""
        with_images, textless = self.snapshot.with_images, self.snapshot.textless
        found: Bools = np.zeros(len(ordinals), bool) if textless is None else textless[ordinals]
        if with_images is not None and (both := with_images[ordinals] & ~found).any():
            for guide in self._guides:
                found[both] |= guide.is_frame_nearest(self.embed(guide)[row], ordinals[both])
        return found

    def guided_by(self, source: "VectorSource") -> "QueryBatch":
        """A copy in which these vectors lead later stages, and snippets, to the best passage."""
        guided = self._copy()
        guided._guides = tuple(dict.fromkeys([*self._guides, source]))
        return guided

    def with_feedback(self, bags: Bags, source: "VectorSource", vectors: Floats) -> "QueryBatch":
        """A copy with other bags and vectors. Its `terms` stay as they were typed."""
        moved = self._copy()
        moved.bags, moved._vectors = bags, {**self._vectors, source: vectors}
        return moved

    def _copy(self) -> "QueryBatch":
        """Every search makes one, and `copy.copy` takes five times as long."""
        copied = object.__new__(QueryBatch)
        copied.__dict__ = self.__dict__.copy()
        return copied

    def _encode(self, source: "VectorSource") -> Floats:
        if (
            self._like is not None
            and (centre := source.centre(self._like, self.threads)) is not None
        ):
            return centre[np.newaxis]
        if self.part is not None:
            return source.model.embed_image(self.part)[np.newaxis]
        return source.model.embed(self.texts)


def _without_wordless(texts: Sequence[str]) -> list[str]:
    """Blank a query such as `???`, which a model would embed, and so match to some document."""
    return [text if has_letter_or_digit(text) else "" for text in texts]

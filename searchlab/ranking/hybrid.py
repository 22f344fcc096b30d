"""`hybrid`: fuse words and vectors, move both queries toward the best hits, and fuse again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Array, Doubles, Ints
from searchlab.lexical.term_weights import Bm25, TfIdf
from searchlab.ranking.contract import Explanation, Ranked, Ranker, Scored, Trace
from searchlab.ranking.dense import Dense
from searchlab.ranking.excerpts import term_counts
from searchlab.ranking.feedback import MIX, TERMS, FeedbackHits, Mix, Terms, expanded, pulled
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Bm25Ranker, Proximity
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Range, Weight

_POOL = 30  # So many of the best hits are smoothed.
_NEIGHBOURS = 5
_DENSE = 0.8  # of the weight that the model has earned, since these words are better than TF-IDF's


@dataclass(frozen=True)
class Hybrid(Ranker):
    k1: float = Bm25.k1
    b: float = Bm25.b
    title: float = Bm25.title
    proximity: Proximity = 0.15
    dense: Weight = None
    feedback: FeedbackHits = 5
    terms: Terms = TERMS
    mix: Mix = MIX
    smoothing: Annotated[float, Range(0, 1)] = 0.8
    model: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Bm25(self.k1, self.b, self.title)  # It checks these three.

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return Bm25Ranker(Bm25(self.k1, self.b, self.title), self.proximity), Dense(self.model)

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        Dense(self.model).searched_vectors(batch)  # It may refuse before any model loads.
        fusion = self._fusion(batch)
        moved = self._moved(batch, lambda first: fusion.recall(first, self.feedback))
        return Ranked.sort(*self._smoothed(batch, fusion.recall(moved, max(k, _POOL)))).top(k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        fusion = self._fusion(batch)
        moved = self._moved(batch, lambda first: fusion.score(first, documents).ranked())
        return self._smoothed(batch, fusion.score(moved, documents))

    def _fusion(self, batch: QueryBatch) -> Fusion:
        weight = self.dense or round(_DENSE * batch.vectors(self.model).weight, 3)
        return Fusion(self.inner, (1, weight))

    def _moved(self, batch: QueryBatch, rank: Callable[[QueryBatch], Ranked]) -> QueryBatch:
        """The queries after feedback from the best hits of a first round, which `rank` runs."""
        source, bags = batch.vectors(self.model), batch.bags.damped()
        first = batch.guided_by(source).with_feedback(bags, source, batch.embed(source))
        if not self.feedback:
            return first
        best = rank(first).documents[:, : self.feedback]
        bags = expanded(first, best, self.terms, self.mix)
        return first.with_feedback(bags, source, pulled(batch, source, best, self.mix))

    def _smoothed(self, batch: QueryBatch, fused: Scored | Ranked) -> Scored:
        """Documents that are alike tend to be relevant together, so each borrows from its like.

        The result is a weighted mean of the best scores, so none of those falls behind the rest.
        No weight exceeds 1, so near-copies do not overtake the one document that lifts them.
        """
        documents, scores, fusion = fused
        batch = batch.guided_by(batch.vectors(self.model))
        kept, borrowed = scores.astype(float), np.zeros(scores.shape)
        for row, order in enumerate(self.best_first(batch, documents, scores)):
            pool = order[documents[row, order] != ABSENT][:_POOL]
            if self.smoothing and len(pool) > 1:
                likeness = self._likeness(batch, row, documents[row, pool])
                np.fill_diagonal(likeness, 0)
                neighbours = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS]
                weights = self.smoothing * np.take_along_axis(likeness, neighbours, 1) ** 2
                total = 1 + weights.sum(axis=1)
                borrowed[row, pool] = (weights * kept[row, pool[neighbours]]).sum(axis=1) / total
                kept[row, pool] /= total
        trace = HybridTrace(self, batch, fusion, documents, kept, borrowed)
        return Scored(documents, (kept + borrowed).astype(np.float32), trace)

    def _likeness(self, batch: QueryBatch, row: int, ordinals: Ints) -> Array:
        """From 0 to 1: two parts by words, and one by vectors where both documents have them."""
        terms, counts = term_counts(batch, row, ordinals)
        idf, source = batch.snapshot.searcher.idf(terms.decode()), batch.vectors(self.model)
        by_words = _cosines(TfIdf().frequency(counts.astype(float)) * idf)
        by_vectors = by_words.copy()
        query, covered = batch.embed(source)[row], source.covers(row, ordinals)
        if query.any() and covered.any():
            vectors = source.best_vectors(row, query, ordinals[covered])
            by_vectors[np.ix_(covered, covered)] = _cosines(vectors - source.mean(row))
        likeness: Array = np.clip((2 * by_words + by_vectors) / 3, 0, 1)
        return likeness


@dataclass(frozen=True)
class HybridTrace(Trace):
    fusion: Trace  # of the round after feedback
    documents: Ints
    kept: Doubles  # what each document kept of its fused score
    borrowed: Doubles  # and what it got from its neighbours

    @property
    def candidates(self) -> Ints | None:
        return self.fusion.candidates

    def explain(self, ordinal: int) -> Explanation | None:
        fused, column = self.fusion.explain(ordinal), self.documents[0] == ordinal
        if fused is None or not column.any():
            return None
        kept, borrowed = self.kept[0, column].item(), self.borrowed[0, column].item()
        parts = [replace(fused, share=kept)]
        if borrowed:
            note = "from the hits most like it"
            parts.append(Explanation("neighbours", borrowed, borrowed, note))
        score = np.float32(kept + borrowed).item()
        return Explanation(str(self.ranker), score, score, parts=parts)


def _cosines(rows: Array) -> Array:
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    cosines: Array = units @ units.T
    return cosines

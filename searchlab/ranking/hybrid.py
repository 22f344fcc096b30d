"""`hybrid`: fuse words and vectors, move both queries toward the best hits, and fuse again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from searchlab.arrays import Doubles, Ints
from searchlab.lexical.term_weights import Bm25
from searchlab.ranking.contract import Ranked, Ranker, Scored, Trace
from searchlab.ranking.dense import Dense
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.feedback import MIX, TERMS, FeedbackHits, Mix, Terms, expanded, pulled
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Bm25Ranker, Proximity
from searchlab.ranking.neighbours import POOL, smooth
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Range, Weight


@dataclass(frozen=True)
class Hybrid(Ranker):
    k1: float = Bm25.k1
    b: float = Bm25.b
    title: float = Bm25.title
    proximity: Proximity = 0.15
    dense: Weight = 0.8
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
        return (self._fusion,)

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        moved = self._moved(batch, lambda first: self._fusion.recall(first, self.feedback))
        return Ranked.sort(*self._smoothed(batch, self._fusion.recall(moved, max(k, POOL)))).top(k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        moved = self._moved(batch, lambda first: self._fusion.score(first, documents).ranked())
        return self._smoothed(batch, self._fusion.score(moved, documents))

    @cached_property
    def _fusion(self) -> Fusion:
        words = Bm25Ranker(Bm25(self.k1, self.b, self.title), self.proximity)
        return Fusion((words, Dense(self.model)), (1, self.dense))

    def _moved(self, batch: QueryBatch, rank: Callable[[QueryBatch], Ranked]) -> QueryBatch:
        """The queries after feedback from the best hits of a first round, which `rank` runs."""
        stored, bags = batch.snapshot.vectors(self.model), batch.bags.damped()
        first = batch.guided_by(stored).with_feedback(bags, stored, batch.embed(stored))
        if not self.feedback:
            return first
        best = rank(first).documents[:, : self.feedback]
        bags = expanded(first, best, self.terms, self.mix)
        return first.with_feedback(bags, stored, pulled(batch, stored, best, self.mix))

    def _smoothed(self, batch: QueryBatch, fused: Scored | Ranked) -> Scored:
        stored = batch.snapshot.vectors(self.model)
        batch = batch.guided_by(stored)
        kept, borrowed = smooth(batch, stored, fused.documents, fused.scores, self.smoothing)
        trace = HybridTrace(self, batch, fused.trace, fused.documents, kept, borrowed)
        return Scored(fused.documents, (kept + borrowed).astype(np.float32), trace)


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
            parts.append(
                Explanation("neighbours", borrowed, borrowed, "from the hits most like it")
            )
        score = np.float32(kept + borrowed).item()
        return Explanation(str(self.ranker), score, score, parts=parts)

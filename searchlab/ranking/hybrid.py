"""`hybrid`: fuse words and vectors, move both queries toward the best hits, and fuse again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.lexical.term_weights import Bm25
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Handover, Ranked, Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.feedback import MIX, TERMS, expanded, pulled
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.limits import check_options
from searchlab.ranking.neighbours import POOL, smooth
from searchlab.ranking.spec_text import spell


@dataclass(frozen=True)
class Hybrid(Ranker):
    k1: float = Bm25.k1
    b: float = Bm25.b
    title: float = Bm25.title
    proximity: float = 0.15
    dense: float = 0.8
    feedback: int = 5
    terms: int = TERMS
    mix: float = MIX
    smoothing: float = 0.8
    model: str | None = None

    def __post_init__(self) -> None:
        check_options("hybrid", self)
        Bm25(self.k1, self.b, self.title)

    @property
    def inner(self) -> tuple[Ranker, ...]:
        return (self._fusion,)

    def recall(self, batch: Batch, k: int) -> Ranked:
        moved = self._moved(batch, lambda asked: self._fusion.recall(asked, int(self.feedback)))
        documents, scores = self._fusion.recall(moved, max(k, POOL))
        return Ranked.sort(documents, self._smoothed(batch, moved, documents, scores)).top(k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        moved = self._moved(batch, lambda asked: self._fusion.reorder(asked, documents))
        return self._smoothed(batch, moved, documents, self._fusion.score(moved, documents))

    def handover(self, batch: Batch) -> Handover:
        return self._fusion.handover(batch.workings[id(self)][0])

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        moved, documents, kept, borrowed = batch.workings[id(self)]
        fused, is_own = self._fusion.explain(moved, ordinal), documents[0] == ordinal
        if fused is None or not is_own.any():
            return None
        own, lent = kept[0, is_own].item(), borrowed[0, is_own].item()
        parts = [replace(fused, share=own)]
        if lent:
            parts.append(Explanation("neighbours", lent, lent, "from the hits most like it"))
        score = np.float32(own + lent).item()
        return Explanation(str(self), score, score, parts=parts)

    @cached_property
    def _fusion(self) -> Fusion:
        words = Lexical(Bm25(self.k1, self.b, self.title), self.proximity)
        return Fusion((words, Dense(self.model)), (1, self.dense))

    def _moved(self, batch: Batch, rank: Callable[[Batch], Ranked]) -> Batch:
        embedded = batch.snapshot.vectors(self.model)
        asked = batch.moved(batch.bags.damped(), {embedded: batch.embed(embedded)})
        if not self.feedback:
            return asked
        best = rank(asked).documents[:, : int(self.feedback)]
        bags = expanded(asked, best, int(self.terms), self.mix)
        return batch.moved(bags, {embedded: pulled(batch, embedded, best, self.mix)})

    def _smoothed(self, batch: Batch, moved: Batch, documents: Ints, scores: Floats) -> Floats:
        embedded = batch.snapshot.vectors(self.model)
        kept, borrowed = smooth(batch, embedded, documents, scores, self.smoothing)
        batch.workings[id(self)] = moved, documents, kept, borrowed
        return (kept + borrowed).astype(np.float32)

    def __str__(self) -> str:
        return spell("hybrid", self)

"""`tfidf` and `bm25`."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from searchlab.arrays import Bools, Floats, Ints
from searchlab.lexical.bags import Bags
from searchlab.lexical.section_searcher import IN_ORDER
from searchlab.lexical.term_weights import Bm25, TfIdf, Weighting
from searchlab.lexical.word_searcher import WordSearcher
from searchlab.ranking.contract import DEPTH, Explanation, Ranked, Ranker, Scored, Trace
from searchlab.ranking.feedback import MIX, TERMS, FeedbackHits, Mix, Terms, expanded
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Range
from searchlab.store.snapshot import Snapshot

Proximity = Annotated[float, Range(0, 10)]


@dataclass(frozen=True)
class Lexical(Ranker):
    weighting: Weighting
    proximity: Proximity = 0
    feedback: FeedbackHits = 0
    terms: Terms = TERMS
    mix: Mix = MIX

    may_filter: ClassVar[bool] = False  # If so, no other way of recall may add to its hits.

    def searcher(self, snapshot: Snapshot) -> WordSearcher:
        return snapshot.searcher_for(self)

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        searcher, trace = self.searcher(batch.snapshot), self._trace(batch)
        if not self.proximity:
            return Ranked(*searcher.search(self.weighting, trace.bags, k, batch.allowed), trace)
        recalled, _ = searcher.search(self.weighting, trace.bags, max(k, DEPTH), batch.allowed)
        return trace.score(batch, recalled[:, :DEPTH]).ranked().continued(recalled, k)

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        return self._trace(batch).score(batch, documents)

    def _trace(self, batch: QueryBatch) -> "LexicalTrace":
        bags = batch.bags
        if self.feedback:
            best = replace(self, feedback=0).recall(batch, self.feedback).documents
            bags = expanded(batch, best, self.terms, self.mix)
        return LexicalTrace(self, batch.scored_by(self.weighting, bags), bags)


@dataclass(frozen=True)
class TfIdfRanker(Lexical):
    weighting: TfIdf = field(default=TfIdf())
    proximity: float = field(default=0, init=False)  # It is on BM25's scale, so no option here.

    name: ClassVar[str] = TfIdf.name


@dataclass(frozen=True)
class Bm25Ranker(Lexical):
    weighting: Bm25 = field(default=Bm25())

    name: ClassVar[str] = Bm25.name


TFIDF = TfIdfRanker()


@dataclass(frozen=True)
class LexicalTrace(Trace):
    ranker: Lexical
    bags: Bags  # the queries' terms, with any that feedback added

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        searcher = self.ranker.searcher(batch.snapshot)
        scores = searcher.score(self.ranker.weighting, self.bags, documents)
        if self.ranker.proximity:
            scores = scores + self._closeness(documents)
        scored = batch.scored_by(self.ranker.weighting, self.bags)
        return Scored(documents, scores, LexicalTrace(self.ranker, scored, self.bags))

    def are_hits(self, documents: Ints, scores: Floats) -> Bools:
        return scores > 0  # 0 means that no word matched.

    def explain(self, ordinal: int) -> Explanation:
        snapshot, document = self.batch.snapshot, np.array([[ordinal]], np.int32)
        shares = self.ranker.searcher(snapshot).shares(self.ranker.weighting, self.bags, ordinal)
        in_order = shares.pop(IN_ORDER, 0)
        words = typed = self.batch.typed(0)
        if shares.keys() - typed.keys():
            [stored] = snapshot.documents_at([ordinal])
            words = snapshot.analyzer.as_written(f"{stored.title} {stored.text}") | typed
        notes = dict.fromkeys(self.bags.tallies[0].keys() - typed.keys(), "added by feedback")
        parts = [
            Explanation(words.get(term, term), share, share, notes.get(term, ""))
            for term, share in shares.items()
        ]
        if in_order:
            note = "the words stand in the query's order"
            parts.append(Explanation("order", in_order, in_order, note))
        if self.ranker.proximity and (share := self._closeness(document).item()):
            parts.append(Explanation("proximity", share, share, "the words stand close together"))
        parts.sort(key=lambda part: -part.share)
        score = self.score(self.batch, document).scores.item()
        return Explanation(str(self.ranker), score, score, parts=parts)

    def _closeness(self, documents: Ints) -> Floats:
        searcher, typed = self.batch.snapshot.searcher, self.batch.terms
        closeness = searcher.closeness(self.ranker.weighting, typed, documents)
        return np.float32(self.ranker.proximity) * closeness


def explain_hit(trace: Trace, ordinal: int, score: float, by_words: Lexical) -> Explanation:
    """The trace's explanation of a hit or, if its score only marks a place, its matching words."""
    explanation = trace.explain(ordinal)
    if explanation and math.isclose(explanation.score, score, rel_tol=1e-4, abs_tol=1e-4):
        return explanation
    note = "placed by an earlier stage or by its words: it is below the depth, or has no vector"
    words = LexicalTrace(by_words, trace.batch, trace.batch.bags).explain(ordinal)
    parts = [Explanation("place", score, score), replace(words, share=0)]
    return Explanation(str(trace.ranker), score, score, note, parts)

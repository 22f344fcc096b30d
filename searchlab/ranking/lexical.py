"""`tfidf` and `bm25`."""

from dataclasses import dataclass, replace

import numpy as np

from searchlab.arrays import Bools, Floats, Ints
from searchlab.lexical.bags import Bags
from searchlab.lexical.term_weights import Weighting
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import DEPTH, Ranked, Ranker
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.feedback import MIX, TERMS, expanded
from searchlab.ranking.limits import check_options
from searchlab.ranking.spec_text import spell


@dataclass(frozen=True)
class Lexical(Ranker):
    weighting: Weighting
    proximity: float = 0
    feedback: int = 0
    terms: int = TERMS
    mix: float = MIX

    def __post_init__(self) -> None:
        check_options(self.weighting.name, self)

    def recall(self, batch: Batch, k: int) -> Ranked:
        searcher, bags = batch.snapshot.searcher, self._bags(batch)
        if not self.proximity:
            return Ranked(*searcher.search(self.weighting, bags, k, batch.allowed))
        recalled, _ = searcher.search(self.weighting, bags, max(k, DEPTH), batch.allowed)
        return self.reorder(batch, recalled[:, :DEPTH]).continued(recalled, k)

    def score(self, batch: Batch, documents: Ints) -> Floats:
        scores = batch.snapshot.searcher.score(self.weighting, self._bags(batch), documents)
        return scores + self._closeness(batch, documents) if self.proximity else scores

    def finds(self, scores: Floats) -> Bools:
        return scores > 0

    def explain(self, batch: Batch, ordinal: int) -> Explanation:
        document = np.array([[ordinal]], np.int32)
        shares = batch.snapshot.searcher.shares(self.weighting, self._bags(batch), ordinal)
        words = typed = batch.typed(0)
        if shares.keys() - typed.keys():
            [stored] = batch.snapshot.documents_at([ordinal])
            words = batch.snapshot.analyzer.as_written(f"{stored.title} {stored.text}") | typed
        parts = [
            Explanation(words[term], share, share, "" if term in typed else "added by feedback")
            for term, share in shares.items()
        ]
        if self.proximity and (share := self._closeness(batch, document).item()):
            parts.append(Explanation("proximity", share, share, "the words stand close together"))
        score = self.score(batch, document).item()
        return Explanation(str(self), score, score, parts=sorted(parts, key=lambda t: -t.share))

    def _bags(self, batch: Batch) -> Bags:
        if not self.feedback:
            return batch.bags
        if id(self) not in batch.workings:
            best = replace(self, feedback=0).recall(batch, int(self.feedback)).documents
            batch.workings[id(self)] = expanded(batch, best, int(self.terms), self.mix)
        bags: Bags = batch.workings[id(self)]
        return bags

    def _closeness(self, batch: Batch, documents: Ints) -> Floats:
        raw = batch.snapshot.searcher.closeness(self.weighting, Bags.of(batch.tokens), documents)
        return np.float32(self.proximity) * raw

    def __str__(self) -> str:
        return spell(self.weighting.name, self.weighting, self)

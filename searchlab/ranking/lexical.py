"""`tfidf` and `bm25`."""

from dataclasses import dataclass, fields

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.lexical.weighting import Weighting
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Ranked, Ranker
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.spelling import spell


@dataclass(frozen=True)
class Lexical(Ranker):
    weighting: Weighting

    def recall(self, batch: Batch, k: int) -> Ranked:
        searcher = batch.snapshot.searcher
        return Ranked(*searcher.search(self.weighting, batch.tokens, k, batch.allowed))

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return batch.snapshot.searcher.score(self.weighting, batch.tokens, documents)

    def explain(self, batch: Batch, ordinal: int) -> Explanation:
        score = self.score(batch, np.array([[ordinal]], np.int32)).item()
        shares = batch.snapshot.searcher.shares(self.weighting, batch.tokens, ordinal)
        terms = [Explanation(term, share, share) for term, share in shares.items()]
        return Explanation(str(self), score, score, parts=sorted(terms, key=lambda t: -t.share))

    def __str__(self) -> str:
        options = {
            field.name: value
            for field in fields(self.weighting)
            if (value := getattr(self.weighting, field.name)) != field.default
        }
        return spell(self.weighting.name, options)

"""`tfidf` and `bm25`."""

from dataclasses import dataclass, fields

from searchlab.arrays import Floats, Ints
from searchlab.lexical.weighting import Weighting
from searchlab.ranking.contract import Batch, Ranked, Ranker
from searchlab.ranking.spelling import spell


@dataclass(frozen=True)
class Lexical(Ranker):
    weighting: Weighting

    def recall(self, batch: Batch, k: int) -> Ranked:
        return Ranked(*batch.snapshot.searcher.search(self.weighting, batch.tokens, k))

    def score(self, batch: Batch, documents: Ints) -> Floats:
        return batch.snapshot.searcher.score(self.weighting, batch.tokens, documents)

    def __str__(self) -> str:
        options = {
            field.name: value
            for field in fields(self.weighting)
            if (value := getattr(self.weighting, field.name)) != field.default
        }
        return spell(self.weighting.name, options)

"""`dense`: the cosine between the query and a document's best passage."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Ints
from searchlab.ranking.contract import Explanation, Ranked, Ranker, Scored, Trace
from searchlab.ranking.lexical import TFIDF
from searchlab.ranking.query_batch import PassageCosines, QueryBatch
from searchlab.ranking.ranker_options import Range


@dataclass(frozen=True)
class Dense(Ranker):
    model: str | None = None
    exact: Annotated[int, Range(0, 1)] = 0

    @property
    def finds_textless(self) -> bool:
        return True

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        nearest = self.nearest(batch, k, np.ones(len(batch.texts), bool))
        stored = batch.snapshot.vectors(self.model)
        has_vector = batch.embed(stored).any(axis=1, keepdims=True)
        if stored.collection.is_complete and has_vector.all():
            return nearest
        # Where the query or a document has no vector, the document keeps its rank by words.
        by_words = TFIDF.recall(batch, k).documents
        unjudged = ~(has_vector & stored.collection.covers(by_words))
        return nearest.with_places_kept(np.where(unjudged, by_words, ABSENT))

    def nearest(self, batch: QueryBatch, k: int, wanted: Bools) -> Ranked:
        """The best k by vectors alone, for the wanted queries."""
        stored = batch.snapshot.vectors(self.model)
        vectors, trace = batch.embed(stored), DenseTrace(self, batch.guided_by(stored))
        rows = np.flatnonzero(wanted & vectors.any(axis=1))
        shape = (len(vectors), k)
        ranked = Ranked(np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32), trace)
        if not len(rows):
            return ranked
        found = stored.collection.search(vectors[rows], k, batch.allowed, bool(self.exact))
        for row, (documents, scores) in zip(rows, found, strict=True):
            best = Ranked.sort(documents[None], scores[None], trace).top(k)
            ranked.documents[row], ranked.scores[row] = best.documents, best.scores
        return ranked

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        stored = batch.snapshot.vectors(self.model)
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, vector in enumerate(batch.embed(stored)):
            if vector.any():
                scores[row] = stored.collection.score(vector, documents[row])
        return Scored(documents, scores, DenseTrace(self, batch.guided_by(stored)))


@dataclass(frozen=True)
class DenseTrace(Trace):
    ranker: Dense

    def passages(self, ordinal: int) -> PassageCosines | None:
        """Those of a document that it scored for the first query."""
        return self.batch.passages(ordinal, self.batch.snapshot.vectors(self.ranker.model))

    def explain(self, ordinal: int) -> Explanation | None:
        passages = self.passages(ordinal)
        if passages is None or (explanation := super().explain(ordinal)) is None:
            return None
        note = f"cosine of passage {passages.cosines.argmax() + 1} of {len(passages.spans)}"
        return replace(explanation, note=note)

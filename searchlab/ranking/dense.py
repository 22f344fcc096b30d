"""`dense`: the cosine between the query and a document's best passage."""

from dataclasses import dataclass

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints
from searchlab.lexical.term_weights import TfIdf
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Ranked, Ranker
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.limits import check_options
from searchlab.ranking.spec_text import spell
from searchlab.turns import TURNS


@dataclass(frozen=True)
class Dense(Ranker):
    model: str | None = None
    exact: int = 0

    def __post_init__(self) -> None:
        check_options("dense", self)

    @property
    def sees_pictures(self) -> bool:
        return True

    def recall(self, batch: Batch, k: int) -> Ranked:
        nearest = self.nearest(batch, k, np.ones(len(batch.texts), bool))
        embedded = batch.snapshot.vectors(self.model)
        readable = batch.embed(embedded).any(axis=1, keepdims=True)
        if embedded.collection.is_complete and readable.all():
            return nearest
        # A document that vectors cannot judge takes the place that its words earn it.
        by_words = Lexical(TfIdf()).recall(batch, k)
        waiting = ~(readable & embedded.collection.covers(by_words.documents))
        return nearest.with_places_kept(np.where(waiting, by_words.documents, ABSENT))

    def nearest(self, batch: Batch, k: int, wanted: Bools) -> Ranked:
        """The best k by vectors alone, for the wanted queries."""
        embedded = batch.snapshot.vectors(self.model)
        vectors = batch.embed(embedded)
        rows = np.flatnonzero(wanted & vectors.any(axis=1))
        shape = (len(vectors), k)
        ranked = Ranked(np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32))
        if not len(rows):
            return ranked
        with TURNS.lent():
            found = embedded.collection.search(vectors[rows], k, batch.allowed, bool(self.exact))
        for row, (documents, scores) in zip(rows, found, strict=True):
            best = Ranked.sort(documents[None], scores[None]).top(k)
            ranked.documents[row], ranked.scores[row] = best
        return ranked

    def score(self, batch: Batch, documents: Ints) -> Floats:
        embedded = batch.snapshot.vectors(self.model)
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, vector in enumerate(batch.embed(embedded)):
            if vector.any():
                scores[row] = embedded.collection.score(vector, documents[row])
        return scores

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        score = self.score(batch, np.array([[ordinal]], np.int32)).item()
        passages = batch.passages(ordinal, batch.snapshot.vectors(self.model))
        if passages is None:
            return None
        note = f"cosine of passage {passages.cosines.argmax() + 1} of {len(passages.spans)}"
        return Explanation(str(self), score, score, note)

    def __str__(self) -> str:
        return spell("dense", self)

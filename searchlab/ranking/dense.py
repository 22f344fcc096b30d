"""`dense`: the cosine between the query and a document's best passage."""

import logging
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Ints
from searchlab.checkpoints.names import is_trained
from searchlab.messages import clock_time
from searchlab.ranking.contract import (
    DEPTH,
    Explanation,
    Ranked,
    Ranker,
    Scored,
    Trace,
    first_occurrences,
)
from searchlab.ranking.lexical import TFIDF
from searchlab.ranking.query_batch import PassageCosines, QueryBatch
from searchlab.ranking.ranker_options import Range
from searchlab.store.location import embed_command

if TYPE_CHECKING:
    from searchlab.store.stored_vectors import StoredVectors

log = logging.getLogger(__name__)

_FEW = 2 * DEPTH


@dataclass(frozen=True)
class Dense(Ranker):
    """It can score any documents. To search the whole index, it needs `embed` to have run."""

    model: str | None = None
    exact: Annotated[int, Range(0, 1)] = 0

    @property
    def finds_textless(self) -> bool:
        return True

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        stored = self.searched_vectors(batch)
        nearest = self.nearest(batch, k, np.ones(len(batch.texts), bool))
        source = batch.vectors(self.model)
        has_vector = batch.embed(source).any(axis=1, keepdims=True)
        if stored.is_complete and has_vector.all():
            return nearest
        pending = stored.count_pending()
        if pending > _FEW or pending > stored.count_pending_texts():
            snapshot, model = batch.snapshot, stored.vector_set.model
            command = embed_command(snapshot.folder, model)
            _warn_of_pending(snapshot.commit_name, pending, snapshot.size, command)
        # Where the query or a document has no vector, the document keeps its rank by words.
        by_words = TFIDF.recall(batch, k).documents
        source.lacks(by_words)  # A cluster is asked once, for all the queries.
        covered = np.array([source.covers(row, found) for row, found in enumerate(by_words)])
        return nearest.with_places_kept(np.where(has_vector & covered, ABSENT, by_words))

    def searched_vectors(self, batch: QueryBatch) -> "StoredVectors":
        rerank = f"rerank:{self.model}" if self.model else "rerank"
        other_cure = f", or use the ranker {rerank}, which needs none"
        stored = batch.snapshot.vectors(self.model, other_cure * (not is_trained(self.model or "")))
        if refusal := stored.search_refusal():
            raise refusal
        return stored

    def nearest(self, batch: QueryBatch, k: int, wanted: Bools, few: int = _FEW) -> Ranked:
        """The best k by vectors alone, for the wanted queries.

        Of the texts that `embed` has not seen it takes all if they are `few`, and else those that
        words recall.
        """
        source = batch.vectors(self.model)
        vectors, trace = batch.embed(source), DenseTrace(self, batch.guided_by(source))
        rows = np.flatnonzero(wanted & vectors.any(axis=1))
        shape = (len(vectors), k)
        ranked = Ranked(np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32), trace)
        if not len(rows):
            return ranked
        found = [(np.empty(0, np.int32), np.empty(0, np.float32))] * len(rows)
        if stored := source.stored:
            found = stored.search(vectors[rows], k, batch.allowed, bool(self.exact))
        newer = self._newer(batch, wanted, few)
        for row, (documents, scores) in zip(rows, found, strict=True):
            if newer:
                judged = ~np.isnan(newer.scores[row])
                documents = np.concatenate([documents, newer.documents[row, judged]])
                scores = np.concatenate([scores, newer.scores[row, judged]])
            best = Ranked.sort(documents[None], scores[None], trace).top(k)
            ranked.documents[row], ranked.scores[row] = best.documents, best.scores
        return ranked

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        source = batch.vectors(self.model)
        source.fill(batch, documents)
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, vector in enumerate(batch.embed(source)):
            if vector.any():
                scores[row] = source.score(row, vector, documents[row])
        return Scored(documents, scores, DenseTrace(self, batch.guided_by(source)))

    def _newer(self, batch: QueryBatch, wanted: Bools, few: int) -> Scored | None:
        source = batch.vectors(self.model)
        if not len(lacking := source.lacking(batch.allowed, few + 1)):
            return None
        candidates = TFIDF.recall(batch, min(few, DEPTH)).documents
        if len(lacking) <= few:
            everyone = np.tile(lacking, (len(candidates), 1))
            candidates = first_occurrences(np.hstack([candidates, everyone]))
        is_new = wanted[:, None] & source.lacks(candidates)
        return self.score(batch, np.where(is_new, candidates, ABSENT))


@dataclass(frozen=True)
class DenseTrace(Trace):
    ranker: Dense

    def passages(self, ordinals: list[int]) -> dict[int, PassageCosines]:
        """Of those of the documents that it scored for the first query."""
        source = self.batch.vectors(self.ranker.model)
        query = self.batch.embed(source)[0]
        return source.passages(0, query, ordinals) if query.any() else {}

    def explain(self, ordinal: int) -> Explanation | None:
        source = self.batch.vectors(self.ranker.model)
        if (frames := self.batch.frames(ordinal, source)) and frames.are_nearest:
            note = f"cosine of the frame at {clock_time(frames.seconds[frames.cosines.argmax()])}"
        elif passages := self.passages([ordinal]).get(ordinal):
            note = f"cosine of passage {passages.cosines.argmax() + 1} of {len(passages.spans)}"
        else:
            return None
        if (explanation := super().explain(ordinal)) is None:
            return None
        is_new = source.lacks(np.array([ordinal], np.int32)).item()
        return replace(explanation, note=note + " embedded on demand" * is_new)


@lru_cache(maxsize=1)
def _warn_of_pending(_commit: str, pending: int, documents: int, command: str) -> None:
    """The cache keeps the warning from repeating until the index changes."""
    log.warning(
        "%d of %d documents have no vectors yet, so only their words can find them; run `%s`.",
        *(pending, documents, command),
    )

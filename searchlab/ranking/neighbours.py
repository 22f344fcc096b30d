"""Documents that are alike tend to be relevant together, so each borrows from its neighbours."""

from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Array, Doubles, Floats, Ints
from searchlab.lexical.term_weights import TfIdf
from searchlab.ranking.excerpts import term_counts
from searchlab.ranking.query_batch import QueryBatch

if TYPE_CHECKING:
    from searchlab.store.stored_vectors import StoredVectors

POOL = 30
_NEIGHBOURS = 5


def smooth(
    batch: QueryBatch, stored: "StoredVectors", documents: Ints, scores: Floats, strength: float
) -> tuple[Doubles, Doubles]:
    """What each document keeps of its score, and what it borrows. Only the best take part.

    The sum is a weighted mean of their scores, so none of them falls behind the rest. No weight
    exceeds 1, so near-copies do not overtake the one document that lifts them.
    """
    kept, borrowed = scores.astype(float), np.zeros(scores.shape)
    for row, ordinals in enumerate(documents):
        order = np.lexsort((-ordinals, -scores[row]))
        pool = order[ordinals[order] != ABSENT][:POOL]
        if strength and len(pool) > 1:
            likeness = _likeness(batch, stored, row, ordinals[pool])
            np.fill_diagonal(likeness, 0)
            neighbours = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS]
            weights = strength * np.take_along_axis(likeness, neighbours, 1) ** 2
            total = 1 + weights.sum(axis=1)
            borrowed[row, pool] = (weights * kept[row, pool[neighbours]]).sum(axis=1) / total
            kept[row, pool] /= total
    return kept, borrowed


def _likeness(batch: QueryBatch, stored: "StoredVectors", row: int, ordinals: Ints) -> Doubles:
    """From 0 to 1: two parts by words, and one by vectors where both documents have them."""
    terms, counts = term_counts(batch, row, ordinals)
    by_words = _cosines(
        TfIdf().frequency(counts.astype(float)) * batch.snapshot.searcher.idf(terms)
    )
    by_vectors, collection = by_words.copy(), stored.collection
    query, covered = batch.embed(stored)[row], collection.covers(ordinals)
    if query.any() and covered.any():
        vectors = collection.best_vectors(query, ordinals[covered])
        by_vectors[np.ix_(covered, covered)] = _cosines(vectors - collection.mean)
    likeness: Doubles = np.clip((2 * by_words + by_vectors) / 3, 0, 1)
    return likeness


def _cosines(rows: Array) -> Array:
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    cosines: Array = units @ units.T
    return cosines

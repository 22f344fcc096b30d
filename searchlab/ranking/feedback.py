"""Feedback: take the best hits to be relevant, and move the query toward them."""

from itertools import compress
from typing import TYPE_CHECKING, Annotated

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Doubles, Floats, Ints
from searchlab.lexical.bags import Bags
from searchlab.ranking.excerpts import term_counts
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Range

if TYPE_CHECKING:
    from searchlab.ranking.vector_source import VectorSource

FeedbackHits = Annotated[int, Range(0, 100)]
Terms = Annotated[int, Range(1, 1000)]
Mix = Annotated[float, Range(0, 0.99)]

TERMS = 20
MIX = 0.3
_PULL = 2.5  # how far the query's vector moves, for each unit of `mix`


def expanded(batch: QueryBatch, best: Ints, terms: int, mix: float) -> Bags:
    """Add the hits' weightiest terms, as RM3 does, until they are `mix` of the whole query."""
    typed = batch.bags
    known = set(compress(typed.terms, batch.snapshot.searcher.holders(typed.terms)))
    bags = []
    for row, hits in enumerate(best):
        bag = {term: count for term, count in typed.tallies[row].items() if term in known}
        room = max(sum(bag.values()), 1) * mix / (1 - mix)
        for term, share in _feedback_terms(batch, row, hits[hits != ABSENT], terms * (mix > 0)):
            bag[term] = bag.get(term, 0) + room * share
        bags.append(bag)
    return Bags(bags, typed.wordings)


def pulled(batch: QueryBatch, source: "VectorSource", best: Ints, mix: float) -> Floats:
    """Rocchio's rule: add what sets the hits' best passages apart from the average document."""
    vectors = batch.embed(source).copy()
    for row, (vector, hits) in enumerate(zip(vectors, best, strict=True)):
        hits = hits[source.covers(row, hits)]
        if vector.any() and len(hits):
            target = _rank_weights(len(hits)) @ source.best_vectors(row, vector, hits)
            vector += _PULL * mix * (target - source.mean(row))
            vector /= np.linalg.norm(vector)
    return vectors


def _feedback_terms(batch: QueryBatch, row: int, hits: Ints, most: int) -> list[tuple[str, float]]:
    if not len(hits):
        return []
    searcher = batch.snapshot.searcher
    terms, counts = term_counts(batch, row, hits)
    frequencies = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    spelt = terms.decode()
    is_shared = searcher.holders(spelt) > 1  # A term that no other document has finds nothing new.
    weights = _rank_weights(len(hits)) @ frequencies * searcher.idf(spelt) * is_shared
    chosen = np.argsort(-weights, kind="stable")[:most].astype(np.int32)
    chosen = chosen[weights[chosen] > 0]
    return list(zip(terms.take(chosen), weights[chosen] / weights[chosen].sum(), strict=True))


def _rank_weights(hits: int) -> Doubles:
    """Each hit counts 1 / rank, so that a query with one answer is not drawn to the others."""
    weights = 1 / np.arange(1, hits + 1)
    shares: Doubles = weights / weights.sum()
    return shares

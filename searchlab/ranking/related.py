"""More candidates for a query whose words recall too few, found without the index's vectors."""

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.lexical.term_weights import Bm25
from searchlab.ranking.feedback import expanded
from searchlab.ranking.query_batch import QueryBatch

_HITS, _TERMS, _MIX = 10, 40, 0.5


def related(batch: QueryBatch, hits: Ints) -> Ints:
    """For each row that ends in ABSENT, documents with the weightiest terms of its hits."""
    is_short = hits[:, -1:] == ABSENT
    if not is_short.any():
        return hits
    bags = expanded(batch, np.where(is_short, hits[:, :_HITS], ABSENT), _TERMS, _MIX)
    return batch.snapshot.searcher.search(Bm25(), bags, hits.shape[1], batch.allowed)[0]

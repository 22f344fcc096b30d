"""More candidates for a query whose words recall too few, found without the index's vectors."""

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.lexical.term_weights import Bm25
from searchlab.ranking.contract import first_occurrences
from searchlab.ranking.feedback import TERMS, expanded
from searchlab.ranking.query_batch import QueryBatch

_HITS, _MIX = 10, 0.5
_RESPELT = 4  # words of one query, each of which takes a pass over the vocabulary
_LETTERS = range(4, 40)


def related(batch: QueryBatch, hits: Ints) -> Ints:
    """For each row that ends in ABSENT: by near spellings, and by feedback from its hits."""
    is_short, depth = hits[:, -1] == ABSENT, hits.shape[1]
    if not is_short.any():
        return hits
    snapshot, hits = batch.snapshot, np.where(is_short[:, None], hits, ABSENT)
    texts = [_near_words(batch, row) if short else "" for row, short in enumerate(is_short)]
    respelt, _ = snapshot.searcher.search(
        Bm25(), QueryBatch(snapshot, texts).bags, _HITS, batch.allowed
    )
    best = first_occurrences(np.hstack([hits, respelt]))[:, :_HITS]
    by_feedback, _ = snapshot.searcher.search(
        Bm25(), expanded(batch, best, TERMS, _MIX), depth, batch.allowed
    )
    return first_occurrences(np.hstack([respelt, by_feedback]))


def _near_words(batch: QueryBatch, row: int) -> str:
    """The index's words that are spelt most like those of the query that it lacks."""
    snapshot = batch.snapshot
    tokens = snapshot.analyzer.analyze([batch.texts[row]])
    holders = snapshot.searcher.holders(tokens.dictionary.strings.decode())
    unknown = dict.fromkeys(
        tokens.spellings[word]
        for word, term in zip(tokens.words, tokens.terms, strict=True)
        if term != STOPPED and not holders[term]
    )
    words = [word for word in unknown if word.isalpha() and len(word) in _LETTERS][:_RESPELT]
    near = (snapshot.nearest_word(word, 1 if len(word) < 6 else 2) for word in words)
    return " ".join(filter(None, near))

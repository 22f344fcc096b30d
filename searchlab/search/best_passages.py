"""The best passages of the best documents."""

from collections.abc import Sequence
from typing import NamedTuple

from searchlab.analysis.snippets import Focus
from searchlab.arrays import Ints
from searchlab.ranking.excerpts import passage_matches
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.snapshot import StoredDocument


class ScoredPassage(NamedTuple):
    score: float
    document: StoredDocument
    start: int
    end: int


def best_passages(
    batch: QueryBatch, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[ScoredPassage]:
    """A document's best passage gets the document's score, and its other passages get less.

    A passage that matches 10% worse than its document's best loses 10% of the top hit's score.
    """
    found = []
    documents = batch.snapshot.documents_at(ordinals)
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        spans, matches = passage_matches(batch, 0, focus, ordinal, document.text)
        for place, (span, match) in enumerate(zip(spans, matches.tolist(), strict=True)):
            if match > 0 or (place == 0 and not matches.any()):
                loss = (1 - (match or 1)) * abs(scores[0])
                found.append(ScoredPassage(score - loss, document, *span))
    return sorted(found, key=lambda passage: -passage.score)[:count]

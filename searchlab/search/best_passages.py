"""The best passages of the best documents."""

from collections.abc import Sequence
from typing import NamedTuple

from searchlab.analysis.snippets import Focus
from searchlab.arrays import Ints
from searchlab.ranking.batch import Batch
from searchlab.ranking.excerpts import passage_matches
from searchlab.store.snapshot import StoredDocument


class Passage(NamedTuple):
    score: float
    document: StoredDocument
    start: int
    end: int


def best_passages(
    batch: Batch, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[Passage]:
    """A document's best passage has its score.

    Another, that matches a tenth less, loses a tenth of the top score.
    """
    found = []
    documents = batch.snapshot.documents_at(ordinals)
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        spans, matches = passage_matches(batch, 0, focus, ordinal, document.text)
        for place, (span, match) in enumerate(zip(spans, matches.tolist(), strict=True)):
            if match > 0 or (place == 0 and not matches.any()):
                loss = (1 - (match or 1)) * abs(scores[0])
                found.append(Passage(score - loss, document, *span))
    return sorted(found, key=lambda passage: -passage.score)[:count]

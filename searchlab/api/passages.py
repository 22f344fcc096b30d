"""The best passages of the best documents."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus, Marked
from searchlab.arrays import Array, Ints
from searchlab.ranking.batch import Batch
from searchlab.store.snapshot import StoredDocument

_CHARACTERS = 1200
# A passage ends at the last of these that its second half has: a paragraph, sentence, line or word.
_ENDINGS = [
    re.compile(rf"(?s:.*)(?:{end})") for end in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
]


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
    snapshot = batch.snapshot
    found = []
    documents = snapshot.documents(snapshot.summary.numbers[ordinals])
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        seen = batch.passages(ordinal)
        if seen and document.text[seen.spans[-1][1] :].strip():
            seen = None  # The model read only its start.
        spans = seen.spans if seen else list(_cut(document.text))
        texts = (document.text[start:end] for start, end in spans)
        matches = _of_best([Marked(snapshot.analyzer, focus, text).relevance() for text in texts])
        if seen:
            matches = _of_best(matches + _of_best(seen.cosines))
        for place, (span, match) in enumerate(zip(spans, matches.tolist(), strict=True)):
            if match > 0 or (place == 0 and not matches.any()):
                loss = (1 - (match or 1)) * abs(scores[0])
                found.append(Passage(score - loss, document, *span))
    return sorted(found, key=lambda passage: -passage.score)[:count]


def _of_best(values: Sequence[float] | Array) -> Array:
    positive = np.maximum(values, 0)
    shares: Array = positive / (positive.max() or 1)
    return shares


def _cut(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while len(text) - start > _CHARACTERS:
        limits = start + _CHARACTERS // 2, start + _CHARACTERS
        ends = (match.end() for ending in _ENDINGS if (match := ending.match(text, *limits)))
        end = next(ends, limits[1])
        yield start, end
        start = end
    yield start, len(text)

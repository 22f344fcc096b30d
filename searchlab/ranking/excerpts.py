"""Which part of a long document a stage reads, and the terms of that part."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.snippets import Focus, mark, snippet
from searchlab.analysis.strings import Strings
from searchlab.arrays import Array, Ints, Longs
from searchlab.ranking.query_batch import QueryBatch

_PASSAGE_CHARACTERS = 1200
_EXCERPT_CHARACTERS = 4000
# A passage ends at the last of these that its second half has: a paragraph, sentence, line or word.
_ENDINGS = [
    re.compile(rf"(?s:.*)(?:{end})") for end in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
]


def term_counts(batch: QueryBatch, row: int, ordinals: Ints) -> tuple[Strings, Longs]:
    """The documents' terms, and their counts as (documents, terms).

    A long document is about many things, so only the part near its match is counted.
    """
    snapshot, texts = batch.snapshot, []
    for ordinal, document in zip(ordinals.tolist(), snapshot.documents_at(ordinals), strict=True):
        text, start = document.text, 0
        if (spare := len(text) - _EXCERPT_CHARACTERS) > 0:
            if seen := batch.passages(ordinal, row=row):
                place = seen.best[0]
            else:
                place = snippet(snapshot.analyzer, batch.focus(row), text, 0).place
            start = min(max(place - _EXCERPT_CHARACTERS // 4, 0), spare)
        # With no text, the title is only a file's name, such as IMG_0042.jpg.
        title = "" if snapshot.is_textless(ordinal) else document.title[:_EXCERPT_CHARACTERS]
        texts.append(f"{title} {text[start : start + _EXCERPT_CHARACTERS]}")
    tokens = snapshot.analyzer.analyze(texts)
    terms, kept = tokens.dictionary.strings, tokens.terms != STOPPED
    cells = np.repeat(np.arange(len(texts)), np.diff(tokens.offsets)) * terms.size + tokens.terms
    counts = np.bincount(cells[kept], minlength=len(texts) * terms.size)
    return terms, counts.reshape(len(texts), terms.size)


def passage_matches(
    batch: QueryBatch, row: int, focus: Focus, ordinal: int, text: str
) -> tuple[list[tuple[int, int]], Array]:
    """A text's passages, and how each matches by words and by the batch's guide, up to 1."""
    seen = batch.passages(ordinal, row=row)
    if seen and text[seen.spans[-1][1] :].strip():
        seen = None  # The model read only its start.
    spans = seen.spans if seen else list(_cut(text))
    analyzer = batch.snapshot.analyzer
    marked = mark(analyzer, focus, [text[start:end] for start, end in spans])
    matches = _scaled_to_best([passage.relevance() for passage in marked])
    return spans, _scaled_to_best(matches + _scaled_to_best(seen.cosines)) if seen else matches


def best_place(batch: QueryBatch, row: int, ordinal: int, text: str) -> int:
    """The character at which a text's best passage matches best."""
    focus = batch.focus(row)
    spans, matches = passage_matches(batch, row, focus, ordinal, text)
    start, end = spans[matches.argmax()]
    return start + snippet(batch.snapshot.analyzer, focus, text[start:end], 0).place


def _scaled_to_best(values: Sequence[float] | Array) -> Array:
    positive = np.maximum(values, 0)
    shares: Array = positive / (positive.max() or 1)
    return shares


def _cut(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while len(text) - start > _PASSAGE_CHARACTERS:
        limits = start + _PASSAGE_CHARACTERS // 2, start + _PASSAGE_CHARACTERS
        ends = (match.end() for ending in _ENDINGS if (match := ending.match(text, *limits)))
        end = next(ends, limits[1])
        yield start, end
        start = end
    yield start, len(text)

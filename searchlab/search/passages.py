"""The best passages of the best documents, for `--passages` and `ask`."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus, Span, mark
from searchlab.arrays import Ints
from searchlab.ingest.sections import Section
from searchlab.ranking.contract import Trace
from searchlab.ranking.excerpts import best_within, file_focus, file_passages, record_passages
from searchlab.search.hits import Hit, make_hit
from searchlab.search.winning_passages import Winners
from searchlab.store.stored_documents import StoredDocument


class ScoredPassage(NamedTuple):
    score: float
    document: StoredDocument
    start: int
    end: int
    section: Section


def best_passages(
    trace: Trace, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[ScoredPassage]:
    """A document's best passage gets the document's score, and its other passages get less.

    A passage that matches 10% worse than its document's best loses 10% of the top hit's score.
    """
    found, winners = [], Winners(trace, ordinals)
    documents = trace.batch.snapshot.documents_at(ordinals)
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        passages = _matched_passages(trace, winners, focus, ordinal, document, count)
        for span, section, match in passages:
            loss = (1 - match) * abs(scores[0])
            found.append(ScoredPassage(score - loss, document, *span, section))
    return sorted(found, key=lambda passage: -passage.score)[:count]


def _matched_passages(
    trace: Trace, winners: Winners, focus: Focus, ordinal: int, stored: StoredDocument, count: int
) -> Iterator[tuple[Span, Section, float]]:
    """Those that match at all, or else the first. In a file, the one that won matches best."""
    batch, text, sections = trace.batch, stored.text, stored.sections()
    if stored.outline and text:
        focus = file_focus(batch, 0, focus)
        spans, matches = file_passages(batch, focus, ordinal, text, sections, count)
        place, won = winners.passage(ordinal, text, sections, focus)
        is_winner = best_within(spans, [won], np.ones(1, np.float32), 0) > 0
        if not is_winner.any():
            spans, matches, is_winner = (
                [*spans, won],
                np.append(matches, 0),
                np.append(is_winner, True),
            )
        winner = int(np.where(is_winner, matches, -1).argmax())
        yield spans.pop(winner), sections[place], 1
        matches = np.delete(matches, winner)
    else:
        spans, matches = record_passages(batch, 0, focus, ordinal, text)
        if not matches.any():
            yield spans[0], sections[0], 1
    for span, match in zip(spans, matches.tolist(), strict=True):
        if match > 0:
            place = bisect_right(sections, span[0], key=lambda section: section.start) - 1
            yield span, sections[place], match


def passage_hits(
    trace: Trace, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[Hit]:
    snapshot, in_files = trace.batch.snapshot, file_focus(trace.batch, 0, focus)
    hits: list[Hit] = []
    for score, stored, start, end, section in best_passages(trace, focus, ordinals, scores, count):
        text = stored.text[start:end] or stored.title
        start += len(text) - len(text.lstrip())
        [marked] = mark(snapshot.analyzer, in_files if stored.outline else focus, [text.strip()])
        shown = marked.whole()._replace(place=start, span=(start, start + len(text.strip())))
        hits.append(make_hit(snapshot, len(hits) + 1, stored, score, shown, section))
    return hits

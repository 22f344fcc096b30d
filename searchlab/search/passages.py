"""The best passages of the best documents, for `--passages` and `ask`."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import compose
from searchlab.analysis.marks import Span, highlights
from searchlab.analysis.snippets import Snippet, snippet
from searchlab.ingest.sections import Section
from searchlab.ranking.excerpts import best_within, file_focus, file_passages, record_passages
from searchlab.search.hits import Hit, make_hit
from searchlab.search.matches import Match, Retrieved
from searchlab.store.stored_documents import StoredDocument


class ScoredPassage(NamedTuple):
    score: float
    document: StoredDocument
    start: int
    end: int
    section: Section
    frame: float | None = None  # its second, if a video's frame stands in for a passage


def best_passages(
    found: Retrieved,
    matches: Sequence[Match],
    scores: Sequence[float],
    count: int,
    with_frames: bool = False,
) -> list[ScoredPassage]:
    """A document's best passage gets the document's score, and its other passages get less.

    A passage that matches 10% worse than its document's best loses 10% of the top hit's score.
    """
    passages = []
    for match, score in zip(matches, scores, strict=True):
        document, unit = match.document, abs(scores[0])
        if with_frames and match.frames:
            passages += [
                ScoredPassage(score - (1 - share) * unit, document, 0, 0, match.section, seconds)
                for seconds, share in match.frames[:count]
            ]
        else:
            passages += [
                ScoredPassage(score - (1 - share) * unit, document, *span, section)
                for span, section, share in _matched_passages(found, match, count)
            ]
    return sorted(passages, key=lambda passage: -passage.score)[:count]


def _matched_passages(
    found: Retrieved, read: Match, count: int
) -> Iterator[tuple[Span, Section, float]]:
    """Those that match at all, or else the first. In a file, the one that won matches best."""
    batch, focus, ordinal = found.trace.batch, found.focus, read.ordinal
    text, sections, won = read.document.text, read.sections, read.passage
    if read.document.outline and text:
        focus = file_focus(batch, 0, focus)
        spans, matches = file_passages(batch, focus, ordinal, text, sections, count)
        is_winner = best_within(spans, [won], np.ones(1, np.float32), 0) > 0
        if not is_winner.any():
            spans, matches, is_winner = (
                [*spans, won],
                np.append(matches, 0),
                np.append(is_winner, True),
            )
        winner = int(np.where(is_winner, matches, -1).argmax())
        yield spans.pop(winner), read.section, 1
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
    found: Retrieved, matches: Sequence[Match], scores: Sequence[float], count: int
) -> list[Hit]:
    snapshot, in_files = found.trace.batch.snapshot, file_focus(found.trace.batch, 0, found.focus)
    hits: list[Hit] = []
    passages = best_passages(found, matches, scores, count, with_frames=True)
    cues = {match.document.number: match.cue[0] for match in matches if match.cue}
    for score, stored, start, end, section, frame in passages:
        text = stored.text[start:end] or stored.title
        start += len(text) - len(text.lstrip())
        composed, focus = compose(text.strip()), in_files if stored.outline else found.focus
        span = start, start + len(text.strip())
        if span[0] <= cues.get(stored.number, -1) < span[1]:
            start = cues[stored.number]
        elif (layout := snapshot.file(stored.file)[1].layout) and layout.seconds:
            start += snippet(snapshot.analyzer, focus, text.strip()).place  # It plays from there.
        shown = Snippet(composed, highlights(snapshot.analyzer, focus, composed), start, span)
        hits.append(make_hit(snapshot, len(hits) + 1, stored, score, shown, section, frame))
    return hits

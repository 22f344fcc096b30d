"""A document as it is opened from a hit: the passage of its snippet, and every match."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from searchlab.analysis.marks import Focus, Highlights, Span, highlights
from searchlab.errors import UsageError
from searchlab.ranking.excerpts import file_focus
from searchlab.search.hits import DESCRIBED_FIELDS, Document, whole_document
from searchlab.search.matches import Retrieved
from searchlab.search.retrieval import prepare
from searchlab.search.search_request import SearchRequest, interpret
from searchlab.search.section_snippets import winning_snippets
from searchlab.search.winning_passages import Winners
from searchlab.store.snapshot import Snapshot

_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|(?=\n)|\Z")
_TO_SENTENCE_END = 120  # characters, so that a passage still fits a phone's screen
_LONGEST_WORD = 100


@dataclass(frozen=True)
class MarkedPassage:
    start: int  # in the document's whole text
    end: int
    text: str
    highlights: Highlights
    section: list[str] = field(default_factory=list)  # its headings, from the outermost
    section_start: int = 0


@dataclass(frozen=True, kw_only=True)
class DocumentView(Document):
    start: int
    """Where `text` starts in the whole text."""
    length: int
    """The whole text's length."""
    highlights: Highlights
    """The ranges of `text` that match the query."""
    title_highlights: Highlights
    passage: MarkedPassage | None

    __pydantic_config__: ClassVar = DESCRIBED_FIELDS

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"passage": self.passage and asdict(self.passage)}


def view(
    snapshot: Snapshot,
    key: str,
    request: SearchRequest,
    spec: str | None,
    span: Span | None,
    start: int | None,
    size: int | None,
) -> DocumentView:
    if min(start or 0, size or 0, *(span or ())) < 0:
        raise UsageError("A document's span, start and size cannot be negative.")
    document = whole_document(snapshot, key)
    text, title = document.text, document.title
    batch, phrases = interpret(snapshot, request)
    focus = batch.focus(0, phrases)
    ordinals = np.array([snapshot.ordinal_of(document.id)], np.int32)
    [stored] = snapshot.documents_at(ordinals)
    if span is None and text and (request.query.strip() or request.like is not None):
        ranker, _ = prepare(snapshot, spec, 1)
        # Scoring lets the ranker's models point to the best passage.
        _, scores, trace = ranker.score(batch, ordinals[np.newaxis])
        found = Retrieved(trace, focus, ordinals, scores[0].tolist())
        [match] = Winners(found).read([0])
        [shown] = winning_snippets(found, [match])
        has_place = shown.highlights or match.section.start or trace.batch.passages(match.ordinal)
        if has_place and not match.frames:
            span = shown.span
    if stored.outline:
        focus = file_focus(batch, 0, focus)
    passage = None
    if span and span[0] < min(span[1], len(text)):
        section = next(part for part in stored.sections() if span[0] < part.end)
        low, high = section[:2]
        first, last = _whole_sentences(text, *span)
        first, last = max(first, low), min(last, max(high, span[1]))
        passage = replace(
            _marked(snapshot, focus, text, first, last), section=section.names, section_start=low
        )
    size = len(text) if size is None else size
    if start is None:
        centred = (passage.start + passage.end - size) // 2 if passage else 0
        start = max(min(centred, len(text) - size), 0)
    part = _marked(snapshot, focus, text, start, start + size)
    return DocumentView(
        **vars(replace(document, text=part.text)),
        start=start,
        length=len(text),
        highlights=part.highlights,
        title_highlights=_marked(snapshot, focus, title, 0, len(title)).highlights,
        passage=passage,
    )


def _marked(snapshot: Snapshot, focus: Focus, text: str, start: int, end: int) -> MarkedPassage:
    """`text[start:end]` with its matches. A word that an edge cuts is matched as a whole."""
    first = max(start - _LONGEST_WORD, 0)
    marked = highlights(snapshot.analyzer, focus, text[first : end + _LONGEST_WORD])
    ranges = (
        (max(first + begin, start) - start, min(first + stop, end) - start)
        for begin, stop in marked
    )
    inside = tuple((begin, stop) for begin, stop in ranges if begin < stop)
    return MarkedPassage(start, end, text[start:end], inside)


def _whole_sentences(text: str, start: int, end: int) -> Span:
    end = min(end, len(text))
    earliest, latest = max(start - _TO_SENTENCE_END, 0), end + _TO_SENTENCE_END
    near = _SENTENCE_END.finditer(text, earliest, latest + 1)
    bounds = [0, *(found.end() for found in near)]
    start = max((bound for bound in bounds if earliest <= bound <= start), default=start)
    end = min((bound for bound in bounds if end <= bound <= latest), default=end)
    return end - len(text[start:end].lstrip()), end

"""A document as it is opened from a hit: the passage of its snippet, and every match."""

import re
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus, Highlights, Span, mark
from searchlab.search.hits import snippets_of
from searchlab.search.retrieval import prepare
from searchlab.search.search_request import Request, interpret
from searchlab.store.snapshot import Snapshot

_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|(?=\n)|\Z")
_TO_SENTENCE_END = 120  # characters, so that a passage still fits a phone's screen
_LONGEST_WORD = 100


class View(NamedTuple):
    passage: Span | None
    focus: Focus


def view(
    snapshot: Snapshot, key: str, text: str, request: Request, spec: str | None, span: Span | None
) -> View:
    """The passage is around `span`, or else around the snippet that the ranker would show."""
    batch, focus = interpret(snapshot, request)
    if span is None and text and (request.query.strip() or request.like is not None):
        ordinals = np.array([snapshot.ordinal_of(key)], np.int32)
        ranker, _ = prepare(snapshot, spec, 1)
        ranker.score(batch, ordinals[np.newaxis])  # So that its models have their say.
        [shown] = snippets_of(batch, focus, ordinals, [text])
        if shown.highlights or batch.passages(ordinals.item()):
            span = shown.span
    is_inside = span is not None and span[0] < min(span[1], len(text))
    return View(_whole_sentences(text, *span) if span and is_inside else None, focus)


def matches(snapshot: Snapshot, focus: Focus, text: str, start: int, end: int) -> Highlights:
    """The ranges of `text[start:end]` that match. A word that an edge cuts is read whole."""
    first = max(start - _LONGEST_WORD, 0)
    [marked] = mark(snapshot.analyzer, focus, [text[first : end + _LONGEST_WORD]])
    ranges = (
        (max(first + begin, start) - start, min(first + stop, end) - start)
        for begin, stop in marked.written_highlights()
    )
    return tuple((begin, stop) for begin, stop in ranges if begin < stop)


def _whole_sentences(text: str, start: int, end: int) -> Span:
    end = min(end, len(text))
    earliest, latest = max(start - _TO_SENTENCE_END, 0), end + _TO_SENTENCE_END
    near = _SENTENCE_END.finditer(text, earliest, latest + 1)
    bounds = [0, *(found.end() for found in near)]
    start = max((bound for bound in bounds if earliest <= bound <= start), default=start)
    end = min((bound for bound in bounds if end <= bound <= latest), default=end)
    return end - len(text[start:end].lstrip()), end

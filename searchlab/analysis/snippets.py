"""Choose the part of a text that best shows why it matched, and mark the query's words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints, Longs

_WORDS = 32
_LEAD_IN = 5
_MAX_CHARACTERS = 400


class Snippet(NamedTuple):
    text: str
    highlights: tuple[tuple[int, int], ...]  # character ranges of `text`


def snippets(
    analyzer: Analyzer, query: str, texts: Sequence[str], hints: Sequence[int]
) -> list[Snippet]:
    """From each text, the window that holds the most distinct query terms.

    Among equally good windows, it is the first from the text's hinted character on.
    """
    wanted = analyzer.analyze([query]).dictionary
    hinted_bytes = [
        len(_tidy(text[:hint]).encode()) for text, hint in zip(texts, hints, strict=True)
    ]
    texts = [_tidy(text) for text in texts]
    tokens = analyzer.analyze(texts)
    # STOPPED is -1, so a stop word picks the appended entry.
    matches = np.append(wanted.find(tokens.dictionary.strings), ABSENT)[tokens.terms]
    found, base = [], 0
    for number, text in enumerate(texts):
        words = slice(*tokens.offsets[number : number + 2])
        encoded = text.encode()
        starts, ends = tokens.starts[words] - base, tokens.ends[words] - base
        first = _best_window(matches[words], int(np.searchsorted(starts, hinted_bytes[number])))
        found.append(_cut(encoded, starts, ends, matches[words], first))
        base += len(encoded) + 1
    return found


def _tidy(text: str) -> str:
    """One line, composed as the analyzer composes it, so that its offsets apply."""
    return compose(" ".join(text.split()))


def _cut(text: bytes, starts: Longs, ends: Longs, matches: Ints, first: int) -> Snippet:
    last = first + _WORDS
    begin = int(starts[first]) if first else 0
    end = int(ends[last - 1]) if last < len(ends) else len(text)
    matched = first + np.flatnonzero(matches[first:last] != ABSENT)
    if len(matched) and starts[matched[0]] - begin > _MAX_CHARACTERS * 3 // 4:
        begin = int(starts[matched[0]])  # What comes before it would crowd the match out.
    opening = "…" if begin else ""
    shown = opening + text[begin:end].decode()
    highlights: list[tuple[int, int]] = []
    for word in matched:
        start, stop = (len(opening + text[begin : at[word]].decode()) for at in (starts, ends))
        if highlights and start <= highlights[-1][1]:  # Neighbouring grams read as one word.
            start = highlights.pop()[0]
        if start < _MAX_CHARACTERS:
            highlights.append((start, min(stop, _MAX_CHARACTERS)))
    closing = "…" if end < len(text) or len(shown) > _MAX_CHARACTERS else ""
    return Snippet(shown[:_MAX_CHARACTERS] + closing, tuple(highlights))


def _best_window(matches: Ints, hint: int) -> int:
    """The word at which the window starts."""
    places = np.flatnonzero(matches != ABSENT)
    starts = np.roll(places, -np.searchsorted(places, hint)) - _LEAD_IN
    windows = np.clip(np.append(starts, hint), 0, max(len(matches) - _WORDS, 0))
    distinct_terms = np.zeros(len(windows), np.int64)
    for term in np.unique(matches[places]):
        own = places[matches[places] == term]
        distinct_terms += np.searchsorted(own, windows + _WORDS) > np.searchsorted(own, windows)
    return int(windows[distinct_terms.argmax()])

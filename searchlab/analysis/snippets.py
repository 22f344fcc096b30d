"""Choose the part of a text that best shows why it matched, and mark the query's words."""

from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.strings import ABSENT, Dictionary
from searchlab.arrays import Doubles, Ints, Longs

_WORDS = 32
_LEAD_IN = 5
_NEAR = 6  # Terms within so many words of each other count a little more.
_MAX_CHARACTERS = 400

Highlights = tuple[tuple[int, int], ...]


class Focus(NamedTuple):
    """What a reader is looking for."""

    terms: Dictionary
    weights: Doubles
    phrases: list[str]


class Snippet(NamedTuple):
    text: str
    highlights: Highlights  # character ranges of `text`
    place: int  # in the whole text, a character on the line that matches best


class Marked:
    """A text's words, and which term of the query each is."""

    def __init__(self, analyzer: Analyzer, focus: Focus, text: str) -> None:
        self.text = compose(text)  # As the analyzer composes it, so that its offsets apply.
        self._weights = focus.weights
        self._bytes = self.text.encode()
        tokens = analyzer.analyze([self.text])
        self._starts, self._ends = tokens.starts, tokens.ends
        self.matches = _matches(focus, tokens.dictionary, tokens.terms)
        phrases = (analyzer.analyze([phrase]) for phrase in focus.phrases)
        self._phrases = [_matches(focus, phrase.dictionary, phrase.terms) for phrase in phrases]

    def relevance(self) -> float:
        """Each term's weight, which saturates with repeats; and all weights again for a phrase."""
        counts = np.bincount(self.matches[self.matches != ABSENT], minlength=len(self._weights))
        has_phrase = len(self._phrase_starts()) > 0
        return float(self._weights @ (counts / (counts + 0.5) + has_phrase))

    def whole(self) -> Snippet:
        highlights = self._highlights(np.flatnonzero(self.matches != ABSENT), 0)
        return Snippet(self.text, tuple(highlights), 0)

    def window(self, hint: int) -> Snippet:
        """The one with the most weight of distinct terms; of equals, the first from `hint` on."""
        hinted_word = int(np.searchsorted(self._starts, len(self.text[:hint].encode())))
        anchor, first = self._best_window(hinted_word)
        last = first + _WORDS
        begin = int(self._starts[first]) if first else 0
        end = int(self._ends[last - 1]) if last < len(self._ends) else len(self._bytes)
        matched = first + np.flatnonzero(self.matches[first:last] != ABSENT)
        if len(matched) and self._length(begin, matched[0]) > _MAX_CHARACTERS * 3 // 4:
            begin = int(self._starts[matched[0]])  # What comes before would crowd the match out.
        opening = "…" if self._bytes[:begin].strip() else ""
        shown = opening + " ".join(self._bytes[begin:end].decode().split())
        highlights = [
            (len(opening) + start, min(len(opening) + stop, _MAX_CHARACTERS))
            for start, stop in self._highlights(matched, begin, on_one_line=True)
            if len(opening) + start < _MAX_CHARACTERS
        ]
        closing = "…" if end < len(self._bytes) or len(shown) > _MAX_CHARACTERS else ""
        if len(matched) and not len(self._phrase_starts()):
            anchor = self._on_best_line(matched)
        place = len(self._bytes[: self._starts[anchor]].decode()) if len(self._starts) else 0
        return Snippet(shown[:_MAX_CHARACTERS] + closing, tuple(highlights), place)

    def _best_window(self, hint: int) -> tuple[int, int]:
        """The word that it is built around, and the word at which it starts."""
        places = np.flatnonzero(self.matches != ABSENT)
        anchors = starts if len(starts := self._phrase_starts()) else places
        anchors = np.roll(anchors, -np.searchsorted(anchors, hint))
        if not len(anchors):
            hint = min(hint, len(self.matches) - 1)
            return hint, max(min(hint, len(self.matches) - _WORDS), 0)
        windows = np.clip(anchors - _LEAD_IN, 0, max(len(self.matches) - _WORDS, 0))
        weights = np.zeros(len(windows))
        for term in np.unique(self.matches[places]):
            own = places[self.matches[places] == term]
            is_inside = np.searchsorted(own, windows + _WORDS) > np.searchsorted(own, windows)
            is_near = np.searchsorted(own, anchors + _NEAR) > np.searchsorted(own, anchors)
            weights += self._weights[term] * (is_inside + is_near / 10)
        best = weights.argmax()
        return int(anchors[best]), int(windows[best])

    def _phrase_starts(self) -> Longs:
        found = [np.empty(0, np.int64)]
        for phrase in self._phrases:
            if len(steps := np.flatnonzero(phrase != ABSENT)) > 1:
                starts = np.arange(len(self.matches) - (steps[-1] - steps[0]))
                for step in steps:
                    starts = starts[self.matches[starts + step - steps[0]] == phrase[step]]
                found.append(starts)
        return np.unique(np.concatenate(found))

    def _on_best_line(self, matched: Longs) -> int:
        lines: dict[int, dict[int, int]] = {}
        for word in matched.tolist():
            line = self._bytes.count(b"\n", self._starts[matched[0]], self._starts[word])
            lines.setdefault(line, {}).setdefault(int(self.matches[word]), word)
        return min(max(lines.values(), key=lambda own: self._weights[list(own)].sum()).values())

    def _length(self, begin: int, word: int) -> int:
        """Of what comes before a word once it is on one line, with the space that ends it."""
        return len(" ".join((self._bytes[begin : self._starts[word]].decode() + ".").split())) - 1

    def _highlights(
        self, words: Longs, begin: int, on_one_line: bool = False
    ) -> list[tuple[int, int]]:
        highlights: list[tuple[int, int]] = []
        for word in words:
            start = (
                self._length(begin, word)
                if on_one_line
                else len(self._bytes[begin : self._starts[word]].decode())
            )
            stop = start + len(self._bytes[self._starts[word] : self._ends[word]].decode())
            if highlights and start <= highlights[-1][1]:  # Neighbouring grams read as one word.
                start = highlights.pop()[0]
            highlights.append((start, stop))
        return highlights


def snippet(analyzer: Analyzer, focus: Focus, text: str, hint: int) -> Snippet:
    marked = Marked(analyzer, focus, text)
    found = marked.window(hint)
    if len(marked.text) == len(text):
        return found
    # Composing has moved the characters, but no space or line end.
    chunks = len((marked.text[: found.place] + ".").split())
    return found._replace(place=len(text) - len(text.split(None, chunks - 1)[-1]))


def _matches(focus: Focus, dictionary: Dictionary, terms: Ints) -> Ints:
    # STOPPED is -1, so a stop word picks the appended entry.
    found: Ints = np.append(focus.terms.find(dictionary.strings), ABSENT)[terms]
    return found

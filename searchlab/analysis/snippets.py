"""Choose the part of a text that best shows why it matched, and mark the query's words."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise, repeat
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer, compose, find_words
from searchlab.analysis.identifier_matches import identifier_matches
from searchlab.analysis.places import written_places
from searchlab.analysis.strings import ABSENT, Dictionary
from searchlab.arrays import Doubles, Ints, Longs
from searchlab.cancellation import stop_if_cancelled
from searchlab.jit import kernel

_WORDS = 32
_LEAD_IN = 5
_NEAR = 6  # Terms within so many words of each other count a little more.
_MAX_CHARACTERS = 400
_TOGETHER = 50_000  # characters that are split in one call, and one text more
_REMEMBERED, _LONGEST_REMEMBERED = 1 << 15, 30
_ROUNDING = 1e-9

Span = tuple[int, int]
Highlights = tuple[Span, ...]


class Focus(NamedTuple):
    """What a reader is looking for."""

    terms: Dictionary
    weights: Doubles
    phrases: list[str]
    identifiers: Mapping[str, float] | None = None  # with weights; None in a record, which has none

    def numbered(self) -> dict[str, int]:
        """Each term's place among the weights. Those of the identifiers come last."""
        terms = [*self.terms.strings.decode(), *(self.identifiers or ())]
        return {term: number for number, term in enumerate(terms)}


class Snippet(NamedTuple):
    text: str
    highlights: Highlights  # character ranges of `text`
    place: int  # in the whole text, a character on the line that matches best
    span: Span | None = None  # the characters of the whole text that it shows


class _Words(NamedTuple):
    starts: Longs  # in bytes
    ends: Longs
    matches: Ints  # the query's term, or ABSENT


class _Identifier(NamedTuple):
    start: int  # in bytes
    end: int
    term: int  # its place among the weights


class Marked:
    """A text's words, and which term of the query each is."""

    def __init__(
        self,
        written: str,
        text: str,
        words: _Words,
        weights: Doubles,
        phrases: list[Ints],
        identifiers: list[_Identifier],
    ) -> None:
        """`text` is the `written` one, composed."""
        self.text = text
        self._written = written
        self._bytes = text.encode()
        self._starts, self._ends, self.matches = words
        self._weights = weights
        self._phrase_starts = _phrase_starts(self.matches, phrases)
        self._identifiers = identifiers
        self._word_matches = self.matches
        if identifiers and len(self.matches):
            self._count_identifiers()

    def _count_identifiers(self) -> None:
        """An identifier's weight joins that of its first word, so that windows are drawn to it."""
        terms: dict[int, set[int]] = {}
        for start, _, term in self._identifiers:
            word = min(int(self._ends.searchsorted(start, "right")), len(self._ends) - 1)
            terms.setdefault(word, {self.matches.item(word)} - {ABSENT}).add(term)
        self.matches = self.matches.copy()
        joined: dict[frozenset[int], int] = {}
        for word, held in terms.items():
            self.matches[word] = len(self._weights) + joined.setdefault(
                frozenset(held), len(joined)
            )
        sums = [self._weights[list(held)].sum() for held in joined]
        self._weights = np.append(self._weights, sums)

    @property
    def has_phrase(self) -> bool:
        return len(self._phrase_starts) > 0

    def relevance(self) -> float:
        """Each term's weight, which saturates with repeats; and all weights again for a phrase."""
        counts = np.bincount(self.matches[self.matches != ABSENT], minlength=len(self._weights))
        return float(self._weights @ (counts / (counts + 0.5) + self.has_phrase))

    def whole(self) -> Snippet:
        return Snippet(self.text, tuple(self._highlights(0, len(self._bytes))), 0)

    def written_highlights(self) -> Highlights:
        """Every match, in the text as it was written."""
        places = self._as_written(list(chain(*self._highlights(0, len(self._bytes)))))
        return tuple(zip(places[::2], places[1::2], strict=True))

    def window(
        self, hint: int, is_cut: tuple[bool, bool] = (False, False), heading: "Marked | None" = None
    ) -> Snippet:
        """The one with the most weight of distinct terms; of equals, the first from `hint` on.

        `is_cut` says whether the text goes on before its start, and after its end. Under a
        `heading` that matches all that the text does, the opening says most, if it matches at all.
        """
        hinted_word = int(np.searchsorted(self._starts, len(self.text[:hint].encode())))
        anchor, first = self._best_window(hinted_word)
        is_explained = heading and self._terms() <= heading._terms() and not self.has_phrase
        if is_explained and (self.matches[:_WORDS] != ABSENT).any():
            first = 0
        last = first + _WORDS
        begin = int(self._starts[first]) if first else 0
        end = int(self._ends[last - 1]) if last < len(self._ends) else len(self._bytes)
        matched = first + np.flatnonzero(self.matches[first:last] != ABSENT)
        if (
            len(matched)
            and self._length(begin, self._starts[matched[0]]) > _MAX_CHARACTERS * 3 // 4
        ):
            begin = int(self._starts[matched[0]])  # What comes before would crowd the match out.
        for name in self._identifiers:  # `__init__` starts before its word, and ends after it.
            if name.start < end and begin < name.end:
                begin, end = min(begin, name.start), max(end, name.end)
        opening = "…" if is_cut[0] or self._bytes[:begin].strip() else ""
        shown = opening + " ".join(self._bytes[begin:end].decode().split())
        highlights = [
            (len(opening) + start, min(len(opening) + stop, _MAX_CHARACTERS))
            for start, stop in self._highlights(begin, end, on_one_line=True)
            if len(opening) + start < _MAX_CHARACTERS
        ]
        closing = "…" if is_cut[1] or end < len(self._bytes) or len(shown) > _MAX_CHARACTERS else ""
        if len(matched) and not len(self._phrase_starts):
            anchor = self._on_best_line(matched)
        place = len(self._bytes[: self._starts[anchor]].decode()) if len(self._starts) else 0
        shown = shown[:_MAX_CHARACTERS]
        start, stop = self._as_written(self._span(begin, end, shown[len(opening) :]))
        [place] = self._as_written([place])
        return Snippet(shown + closing, tuple(highlights), place, (start, stop))

    def _terms(self) -> set[int]:
        return {*self._word_matches.tolist(), *(name.term for name in self._identifiers)} - {ABSENT}

    def _span(self, begin: int, end: int, shown: str) -> list[int]:
        """The characters that are `shown` of these bytes, which may have been cut short."""
        window, chunks = self._bytes[begin:end].decode(), shown.split() or [""]
        window_end = len(self._bytes[:begin].decode()) + len(window)
        from_last_chunk = (window.split(None, len(chunks) - 1) or [""])[-1]
        stop = window_end - len(from_last_chunk) + len(chunks[-1])
        return [window_end - len(window.lstrip()), stop]

    def _as_written(self, places: list[int]) -> list[int]:
        return places if self.text == self._written else list(written_places(self._written, places))

    def _best_window(self, hint: int) -> tuple[int, int]:
        """The word that it is built around, and the word at which it starts."""
        latest, anchors = max(len(self.matches) - _WORDS, 0), self._phrase_starts
        if not len(anchors) and not len(anchors := np.flatnonzero(self.matches != ABSENT)):
            hint = min(hint, len(self.matches) - 1)
            return hint, max(min(hint, latest), 0)
        return _heaviest_window(self.matches, self._weights, anchors, hint, latest)

    def _on_best_line(self, matched: Longs) -> int:
        if b"\n" not in self._bytes[self._starts[matched[0]] : self._starts[matched[-1]]]:
            return int(matched[0])
        lines: dict[int, dict[int, int]] = {}
        for word in matched.tolist():
            line = self._bytes.count(b"\n", self._starts[matched[0]], self._starts[word])
            lines.setdefault(line, {}).setdefault(int(self.matches[word]), word)
        return min(max(lines.values(), key=lambda terms: self._weights[list(terms)].sum()).values())

    def _length(self, begin: int, start: int) -> int:
        """Of what comes before a word once it is on one line, with the space that ends it."""
        return len(" ".join((self._bytes[begin:start].decode() + ".").split())) - 1

    def _highlights(self, begin: int, end: int, on_one_line: bool = False) -> list[Span]:
        """The matches within these bytes, as characters from `begin`."""
        words = (self._word_matches != ABSENT) & (begin <= self._starts) & (self._ends <= end)
        ranges = list(zip(self._starts[words].tolist(), self._ends[words].tolist(), strict=True))
        ranges += [name[:2] for name in self._identifiers if begin <= name.start < name.end <= end]
        highlights: list[Span] = []
        counted, characters = begin, 0
        for first, last in sorted(ranges):
            counted, characters = first, characters + len(self._bytes[counted:first].decode())
            start = self._length(begin, first) if on_one_line else characters
            match = self._bytes[first:last].decode()
            stop = start + len(" ".join(match.split()) if on_one_line else match)
            if highlights and start <= highlights[-1][1]:  # Neighbouring grams read as one word.
                start, earlier_stop = highlights.pop()
                stop = max(stop, earlier_stop)
            highlights.append((start, stop))
        return highlights


def mark(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> Iterator[Marked]:
    phrases = [words.matches for words in _words_of(analyzer, focus, focus.phrases)]
    weights = np.append(focus.weights, list((focus.identifiers or {}).values()))
    ends = accumulate(map(len, texts))
    for _, group in groupby(texts, lambda _: next(ends) // _TOGETHER):
        stop_if_cancelled()
        written = list(group)
        composed = list(map(compose, written))  # As the analyzer does, so that its offsets apply.
        for parts in zip(written, composed, _words_of(analyzer, focus, composed), strict=True):
            yield Marked(*parts, weights, phrases, _identifiers_in(analyzer, focus, parts[1]))


def snippet(analyzer: Analyzer, focus: Focus, text: str, hint: int) -> Snippet:
    return next(mark(analyzer, focus, [text])).window(hint)


def _identifiers_in(analyzer: Analyzer, focus: Focus, text: str) -> list[_Identifier]:
    if focus.identifiers is None:
        return []
    wanted = focus.numbered()
    found, counted, offset = [], 0, 0
    for start, end, term in sorted(identifier_matches(text, wanted, _Terms(analyzer).__getitem__)):
        counted, offset = start, offset + len(text[counted:start].encode())
        found.append(_Identifier(offset, offset + len(text[start:end].encode()), wanted[term]))
    return found


def _words_of(analyzer: Analyzer, focus: Focus, texts: Sequence[str]) -> Iterator[_Words]:
    if not texts:
        return
    offsets, starts, ends, words, spellings = find_words(texts, analyzer.version)
    wanted: dict[str | None, int] = dict(focus.numbered().items())
    numbers = map(wanted.get, map(_Terms(analyzer).__getitem__, spellings), repeat(ABSENT))
    matches, begin = np.fromiter(numbers, np.int32, len(spellings))[words], 0
    for text, (first, end) in zip(texts, pairwise(offsets.tolist()), strict=True):
        yield _Words(starts[first:end] - begin, ends[first:end] - begin, matches[first:end])
        begin += len(text.encode()) + 1


@lru_cache(maxsize=4)
class _Terms(dict[str, str | None]):
    """Each word's term. Every search would otherwise stem the same common words of its hits."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer

    def __missing__(self, word: str) -> str | None:
        term = self._analyzer.term(word)
        if len(self) >= _REMEMBERED:
            self.clear()
        if len(word) <= _LONGEST_REMEMBERED:
            self[word] = term
        return term


def _phrase_starts(matches: Ints, phrases: list[Ints]) -> Longs:
    found = np.empty(0, np.int64)
    for phrase in phrases:
        if len(steps := np.flatnonzero(phrase != ABSENT)) > 1:
            starts = np.arange(len(matches) - (steps[-1] - steps[0]))
            for step in steps:
                starts = starts[matches[starts + step - steps[0]] == phrase[step]]
            found = np.union1d(found, starts)
    return found


@kernel
def _heaviest_window(
    matches: Ints, weights: Doubles, anchors: Longs, hint: int, latest: int
) -> tuple[int, int]:
    best, best_first, most = 0, 0, -1.0
    counted_for = np.full(len(weights), -1)
    for anchor in anchors:
        first, weight = min(max(anchor - _LEAD_IN, 0), latest), 0.0
        size = min(_WORDS, len(matches) - first)
        for step in range(size):  # From the anchor round, so that a term is first met near it.
            place = first + (anchor - first + step) % size
            term = matches[place]
            if term != ABSENT and counted_for[term] != anchor:
                counted_for[term] = anchor
                weight += weights[term] * (1.1 if anchor <= place < anchor + _NEAR else 1.0)
        # The same terms in another order can round differently.
        if weight > most + _ROUNDING or (weight > most - _ROUNDING and best < hint <= anchor):
            best, best_first, most = anchor, first, weight
    return best, best_first

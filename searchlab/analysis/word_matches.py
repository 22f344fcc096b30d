"""Which words of some texts are a query's terms. Only those that could be one are stemmed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.stemmers import shared_opening
from searchlab.analysis.strings import ABSENT
from searchlab.analysis.word_splitter import locate_words
from searchlab.arrays import Bytes, Ints, Longs, Out
from searchlab.kernels import kernel

_REMEMBERED, _LONGEST_REMEMBERED = 1 << 15, 30
_ASCII = 0x80


class WordMatches(NamedTuple):
    text: bytes  # the texts, composed, and each followed by NUL
    text_offsets: Longs
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    starts: Longs  # each word's bytes
    ends: Longs
    terms: Ints  # each word's number among the wanted terms, or ABSENT


def word_matches(
    analyzer: Analyzer, wanted: Mapping[Any, int], texts: Sequence[str]
) -> WordMatches:
    text, starts, ends, offsets, shown, whole, edges = locate_words(texts, analyzer.version)
    # A byte lies in three grams at most.
    terms, spellings = np.empty(len(starts), np.int32), np.empty(4 * len(text), np.uint8)
    size = _choose_words(text, starts, ends, _openings(analyzer.stemmer, wanted), terms, spellings)
    stems = map(KnownTerms(analyzer).__getitem__, str(spellings.data[:size], "utf-8").split("\0"))
    # The empty word after the last NUL comes last, where ABSENT finds it.
    terms = np.array([wanted.get(stem, ABSENT) for stem in stems], np.int32).take(terms)
    if shown:
        starts = shown.starts_in_whole(starts)
        ends = np.maximum(shown.ends_in_whole(ends), starts)
    return WordMatches(whole, edges, offsets, starts, ends, terms)


@lru_cache(maxsize=4)
class KnownTerms(dict[str, str | None]):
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


def _openings(stemmer: str, terms: Iterable[str]) -> bytes:
    """The first two bytes of the words that may be each term, with NUL for any byte."""
    return b"".join({(shared_opening(term, stemmer).encode() + b"\0\0")[:2] for term in terms})


@kernel
def _choose_words(
    text: Bytes,
    starts: Longs,
    ends: Longs,
    openings: bytes,
    numbers: Out[Ints],
    spellings: Out[Bytes],
) -> int:
    """Number the words that have one of the openings, or a letter there that folding may change.

    Any other is ABSENT. Returns the size of their spellings, each of which ends in NUL.
    """
    count = size = 0
    for word, start in enumerate(starts):
        first, second = text[start], text[start + 1]
        is_chosen = (first | second) >= _ASCII
        for place in range(0, len(openings), 2):
            one, other = openings[place], openings[place + 1]
            is_chosen |= ((one == first) | (one == 0)) & ((other == second) | (other == 0))
        numbers[word] = count if is_chosen else ABSENT
        if is_chosen:
            for byte in text[start : ends[word]]:
                spellings[size], size = byte, size + 1
            spellings[size] = 0
            count, size = count + 1, size + 1
    return size

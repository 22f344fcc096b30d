"""Which words of some texts are a query's terms. Only those that could be one are stemmed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.stemmers import shared_opening
from searchlab.analysis.strings import ABSENT
from searchlab.analysis.word_splitter import locate_words
from searchlab.arrays import Bytes, Ints, Longs, Out
from searchlab.kernels import kernel

_REMEMBERED, _LONGEST_REMEMBERED = 1 << 15, 30
_ASCII, _ANY_BYTE = 0x80, -1


class WordMatches(NamedTuple):
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    starts: Longs  # each word's bytes, in the composed texts joined by one byte
    ends: Longs
    terms: Ints  # each word's number among the wanted terms, or ABSENT


def word_matches(
    analyzer: Analyzer, wanted: Mapping[Any, int], texts: Sequence[str]
) -> WordMatches:
    text, starts, ends, offsets, shown = locate_words(texts, analyzer.version)
    # A byte lies in three grams at most.
    chosen, spellings = np.empty(len(starts), np.int64), np.empty(4 * len(text), np.uint8)
    count, size = _choose_words(text, starts, ends, _openings(analyzer, wanted), chosen, spellings)
    words = str(spellings[:size].data, "utf-8").split("\0")
    numbers = map(wanted.get, map(KnownTerms(analyzer).__getitem__, words), repeat(ABSENT))
    terms = np.full(len(starts), ABSENT, np.int32)
    terms[chosen[:count]] = np.fromiter(numbers, np.int32, count)
    if shown:
        starts = shown.starts_in_whole(starts)
        ends = np.maximum(shown.ends_in_whole(ends), starts)
    return WordMatches(offsets, starts, ends, terms)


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


def _openings(analyzer: Analyzer, terms: Iterable[str]) -> Longs:
    """For each first byte of a word, a bit for each second one with which it may be a term."""
    seconds = np.zeros(256, np.int64)
    for term in terms:
        opening = shared_opening(term, analyzer.stemmer).encode()
        if not opening:
            return np.full(256, _ANY_BYTE)
        seconds[opening[0]] |= 1 << opening[1] % 32 if len(opening) > 1 else _ANY_BYTE
    return seconds


@kernel
def _choose_words(
    text: Bytes,
    starts: Longs,
    ends: Longs,
    openings: Longs,
    chosen: Out[Longs],
    spellings: Out[Bytes],
) -> tuple[int, int]:
    """Those with one of the openings, or with a letter there that folding may change.

    Returns how many they are, and the size of their spellings, each of which ends in NUL.
    """
    count = size = 0
    for word, start in enumerate(starts):
        first, second = text[start], text[start + 1]
        if (first | second) >= _ASCII or openings[first] >> second % 32 & 1:
            for byte in text[start : ends[word]]:
                spellings[size], size = byte, size + 1
            chosen[count], spellings[size] = word, 0
            count, size = count + 1, size + 1
    return count, size

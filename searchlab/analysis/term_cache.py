"""Reduce a segment's words to terms, sparing those that the segment before it had.

Folding and stemming hold the GIL. The words that recur are the common ones, so remembering more
than one segment would cost much memory and spare little more.
"""

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Analyzer
from searchlab.analysis.strings import ABSENT, Dictionary, Interner, Strings, terminated
from searchlab.arrays import Ints

_CHUNK = 1 << 13  # words that are Python objects at one time


class TermCache:
    """For one thread at a time."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self._words = Dictionary.of(Strings.of([]))
        self._folded = self._stems = Strings.of([])  # for each word
        dropped = [word for word in analyzer.dropped if "\0" not in word]  # No word holds NUL.
        self._dropped = Dictionary.of(Strings.of(dropped))

    def reduce(self, words: Dictionary, terms: Interner) -> tuple[Strings, Ints]:
        """Each word folded, and the number that `terms` gives its term, or STOPPED."""
        self._replace_words(words)
        kept = np.flatnonzero(self._dropped.find(self._folded) == ABSENT)
        numbers = np.full(words.strings.size, STOPPED, np.int32)
        numbers[kept] = terms.add_all(self._stems.select(kept))
        return self._folded, numbers

    def _replace_words(self, words: Dictionary) -> None:
        places = self._words.find(words.strings)
        new = np.flatnonzero(places == ABSENT)
        places[new] = self._folded.size + np.arange(len(new))
        folded, stems = bytearray(self._folded.text), bytearray(self._stems.text)
        for first in range(0, len(new), _CHUNK):
            spellings = words.strings.take(new[first : first + _CHUNK])
            forms, stemmed = self.analyzer.fold_and_stem(spellings)
            folded += terminated(forms)
            stems += terminated(stemmed)
        self._words = words
        self._folded = Strings.from_bytes(folded).select(places)
        self._stems = Strings.from_bytes(stems).select(places)

"""Stem a word once for all the segments of a build, since stemming is slow and holds the GIL."""

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Analyzer, number_terms
from searchlab.analysis.strings import Interner, Strings
from searchlab.arrays import Ints

# Past either limit it starts again, and soon has the common words back.
_MOST_WORDS = 480_000
_MOST_BYTES = 8_000_000
_CHUNK = 1 << 14  # words that are Python objects at one time


class TermCache:
    """For one thread at a time."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self._clear()

    def _clear(self) -> None:
        self._words, self._forms = Interner(), Interner()
        # For each word, the numbers of two forms.
        self._folded: Ints = np.empty(0, np.int32)
        self._stems: Ints = np.empty(0, np.int32)

    def reduce(self, words: Strings, terms: Interner) -> tuple[Strings, Ints]:
        """Each word folded, and the number that `terms` gives its term, or STOPPED."""
        folded, numbers = bytearray(), np.full(words.size, STOPPED, np.int32)
        for first in range(0, words.size, _CHUNK):
            known = self._look_up(Strings(words.text, words.offsets[first : first + _CHUNK + 1]))
            forms, stems = self._forms.strings, self._stems[known]
            folded += forms.select(self._folded[known]).text.data
            kept = np.flatnonzero(stems != STOPPED)
            numbers[first + kept] = terms.add_all(forms.select(stems[kept]))
        return Strings.from_bytes(folded), numbers

    def _look_up(self, words: Strings) -> Ints:
        if self._words.size > _MOST_WORDS or len(self._words.strings.text) > _MOST_BYTES:
            self._clear()
        numbers = self._words.add_all(words)
        if new := self._words.strings.take(np.arange(len(self._stems), self._words.size)):
            folded, stems = self.analyzer.reduce(new)
            self._folded = np.append(self._folded, self._forms.add_all(Strings.of(folded)))
            self._stems = np.append(self._stems, number_terms(stems, self._forms))
        return numbers

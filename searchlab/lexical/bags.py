"""Queries as bags of terms, which is all that scoring needs of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Tokens
from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import Doubles, Ints, Longs, offsets_of


class Bags(NamedTuple):
    strings: Strings
    terms: Ints  # numbers in `strings`, or STOPPED
    offsets: Longs  # query i has the terms offsets[i]:offsets[i + 1]
    counts: Doubles | None = None  # what each counts for, if not 1

    @classmethod
    def of(cls, tokens: Tokens) -> "Bags":
        return cls(tokens.dictionary.strings, tokens.terms, tokens.offsets)

    @classmethod
    def counted(cls, bags: Sequence[Mapping[str, float]]) -> "Bags":
        spelt = Strings.of([term for bag in bags for term in bag])
        terms, dictionary = intern(spelt.text, *spelt.spans())
        counts = np.array([count for bag in bags for count in bag.values()], float)
        return cls(dictionary.strings, terms, offsets_of(np.array(list(map(len, bags)))), counts)

    def sequence(self, query: int) -> Ints:
        """In their order, without stop words."""
        own = self.terms[self.offsets[query] : self.offsets[query + 1]]
        kept: Ints = own[own != STOPPED]
        return kept

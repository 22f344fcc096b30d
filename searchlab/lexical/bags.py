"""Queries as bags of terms, which is all that scoring needs of them."""

import math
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

    def tally(self, query: int) -> dict[str, float]:
        places = np.arange(self.offsets[query], self.offsets[query + 1])
        places = places[self.terms[places] != STOPPED]
        counts = [1.0] * len(places) if self.counts is None else self.counts[places].tolist()
        tally: dict[str, float] = {}
        for term, count in zip(self.strings.take(self.terms[places]), counts, strict=True):
            tally[term] = tally.get(term, 0) + count
        return tally

    def damped(self) -> "Bags":
        """A word that a long query repeats n times counts 1 + log n."""
        tallies = map(self.tally, range(len(self.offsets) - 1))
        return Bags.counted(
            [{term: 1 + math.log(n) for term, n in tally.items()} for tally in tallies]
        )

    def sequence(self, query: int) -> Ints:
        """In their order, without stop words."""
        terms = self.terms[self.offsets[query] : self.offsets[query + 1]]
        kept: Ints = terms[terms != STOPPED]
        return kept

"""Queries as bags of terms, which is all that scoring needs of them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Tokens
from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import Doubles, Ints, Longs, offsets_of
from searchlab.lexical.wording import Wording


class Bags(NamedTuple):
    strings: Strings
    terms: Ints  # numbers in `strings`, or STOPPED
    offsets: Longs  # query i has the terms offsets[i]:offsets[i + 1]
    counts: Doubles | None = None  # what each counts for, if not 1
    wordings: Sequence[Wording] = ()  # for each query, if the index has sections

    @classmethod
    def of(cls, tokens: Tokens) -> "Bags":
        return cls(tokens.dictionary.strings, tokens.terms, tokens.offsets)

    @classmethod
    def counted(
        cls, bags: Sequence[Mapping[str, float]], wordings: Sequence[Wording] = ()
    ) -> "Bags":
        spelt = Strings.of([term for bag in bags for term in bag])
        terms, dictionary = intern(spelt.text, *spelt.spans())
        counts = np.array([count for bag in bags for count in bag.values()], float)
        offsets = offsets_of(np.array(list(map(len, bags))))
        return cls(dictionary.strings, terms, offsets, counts, wordings)

    def tally(self, query: int) -> dict[str, float]:
        places = np.arange(self.offsets[query], self.offsets[query + 1])
        places = places[self.terms[places] != STOPPED]
        counts = [1.0] * len(places) if self.counts is None else self.counts[places].tolist()
        tally: dict[str, float] = {}
        for term, count in zip(self.strings.take(self.terms[places]), counts, strict=True):
            tally[term] = tally.get(term, 0) + count
        return tally

    def only(self, query: int) -> "Bags":
        return Bags.counted([self.tally(query)], self.wordings[query : query + 1])

    def damped(self) -> "Bags":
        """A word that a long query repeats n times counts 1 + log n."""
        tallies = map(self.tally, range(len(self.offsets) - 1))
        return Bags.counted(
            [{term: 1 + math.log(n) for term, n in tally.items()} for tally in tallies],
            self.wordings,
        )

    def for_sections(self) -> "Bags":
        weighted = [wording.weighted(self.tally(i)) for i, wording in enumerate(self.wordings)]
        return Bags.counted(weighted, self.wordings)

    def sequence(self, query: int) -> Ints:
        """In their order, without stop words."""
        terms = self.terms[self.offsets[query] : self.offsets[query + 1]]
        kept: Ints = terms[terms != STOPPED]
        return kept

"""Queries as bags of terms, which is all that scoring needs of them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED, Analyzer, Tokens
from searchlab.analysis.identifiers import camel_parts, identifiers
from searchlab.analysis.strings import Strings, intern
from searchlab.arrays import Doubles, Ints, Longs, offsets_of
from searchlab.lexical.knobs import K


class Wording(NamedTuple):
    """What sections are scored by, besides a query's words."""

    identifiers: list[str]  # whole ones, and the terms of their camelCase parts
    pairs: list[tuple[str, str, int]]  # neighbouring terms, and how many words apart they are

    @classmethod
    def of(cls, analyzer: Analyzer, texts: Sequence[str]) -> list["Wording"]:
        tokens = analyzer.analyze([*texts, *map(camel_parts, texts)])
        spelt = tokens.dictionary.strings.decode()
        placed = [
            [(spelt[term], place) for place, term in enumerate(terms.tolist()) if term != STOPPED]
            for terms in np.split(tokens.terms, tokens.offsets[1:-1])
        ]
        return [
            cls(
                [*identifiers(text, any_case=bool(K("anycase", 1))), *(term for term, _ in parts)],
                list(
                    dict.fromkeys((a, b, end - start) for (a, start), (b, end) in pairwise(words))
                ),
            )
            for text, words, parts in zip(texts, placed, placed[len(texts) :], strict=False)
        ]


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

    def with_identifiers(self) -> "Bags":
        tallies = list(map(self.tally, range(len(self.offsets) - 1)))
        for tally, wording in zip(tallies, self.wordings, strict=False):
            for term in wording.identifiers:
                tally.setdefault(
                    term,
                    K("kw", 1)
                    if " " in term
                    else K("part", 0.5)
                    if term.isalnum() and term.islower()
                    else K("ident", 1),
                )
        return Bags.counted(tallies, self.wordings)

    def sequence(self, query: int) -> Ints:
        """In their order, without stop words."""
        terms = self.terms[self.offsets[query] : self.offsets[query + 1]]
        kept: Ints = terms[terms != STOPPED]
        return kept

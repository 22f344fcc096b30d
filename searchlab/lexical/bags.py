"""Queries as bags of terms, which is all that scoring needs of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from searchlab.lexical.wording import Wording


class Bags(NamedTuple):
    tallies: Sequence[Mapping[str, float]]  # for each query, what each of its terms counts for
    wordings: Sequence[Wording] = ()  # for each query, if the index has sections
    texts: Sequence[str] = ()  # as typed, for an index that analyses them; none once they change

    @classmethod
    def of(
        cls,
        queries: Iterable[Sequence[str]],
        wordings: Sequence[Wording] = (),
        texts: Sequence[str] = (),
    ) -> "Bags":
        return cls(list(map(_tally, queries)), wordings, texts)

    @property
    def terms(self) -> list[str]:
        """Those of all the queries, end to end."""
        return [term for tally in self.tallies for term in tally]

    def only(self, query: int) -> "Bags":
        one = slice(query, query + 1)
        return Bags([self.tallies[query]], self.wordings[one], self.texts[one])

    def damped(self) -> "Bags":
        """A word that a long query repeats n times counts 1 + log n."""
        damped = [{term: 1 + math.log(n) for term, n in tally.items()} for tally in self.tallies]
        return Bags(damped, self.wordings)

    def for_sections(self) -> "Bags":
        return Bags(list(map(Wording.weighted, self.wordings, self.tallies)), self.wordings)


def _tally(terms: Sequence[str]) -> dict[str, float]:
    """In the order of their first appearance. For a few terms, `Counter` takes thrice as long."""
    tally: dict[str, float] = {}
    for term in terms:
        tally[term] = tally.get(term, 0.0) + 1
    return tally

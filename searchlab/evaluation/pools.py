"""The pooled top hits of a query: which of them can decide between rankers, and in what order."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import NamedTuple

from searchlab.evaluation.runs import TOP
from searchlab.ingest.qrels import Judgments

METRIC = f"nDCG@{TOP}"
_OPEN_SHARE = 0.25
_DISCOUNTS = [1 / math.log2(1 + rank) for rank in range(1, TOP + 1)]


class Pool(NamedTuple):
    query: str
    tops: Sequence[Sequence[str]]  # each ranker's
    disputed: list[str]
    agreed: list[str]  # at one rank in every list, so that each ranker gains the same by them

    @classmethod
    def of(cls, query: str, tops: Sequence[Sequence[str]]) -> "Pool":
        agreed = {rank[0] for rank in zip(*tops, strict=False) if len(set(rank)) == 1}
        pooled = sorted(set(chain(*tops)), key=lambda key: _shuffle_key(query, key))
        disputed = [key for key in pooled if key not in agreed]
        return cls(query, tops, disputed, [key for key in pooled if key in agreed])

    def is_settled(self, judgments: Judgments) -> bool:
        """No further grade in the pool can change which ranker does better on this query."""
        grades = judgments.get(self.query, {})
        return all(key in grades for key in self.disputed)

    def is_open(self, judgments: Judgments) -> bool:
        """Partly graded, as when the grades were for other rankers or an earlier commit."""
        grades = judgments.get(self.query, {})
        graded = sum(key in grades for key in self.disputed)
        return len(self.disputed) > graded >= _OPEN_SHARE * len(self.disputed)

    def scores(self, grades: Mapping[str, float]) -> list[float]:
        """Each ranker's nDCG. ir_measures gives the same, but is slow for every key press."""
        ideal = _gain(sorted(grades.values(), reverse=True)) or 1
        return [_gain(grades.get(key, 0) for key in top) / ideal for top in self.tops]

    def estimated_scores(self, grades: Mapping[str, int]) -> list[float]:
        """Every disputed document without a grade gets the same guess, whoever found it.

        They are graded in a shuffled order, so the mean so far is a fair guess. It starts from one
        "partly", or else the first grade would leave all rankers level.
        """
        given = [grades[key] for key in self.disputed if key in grades]
        guess = (sum(given) + 1) / (len(given) + 1)
        return self.scores({**dict.fromkeys(self.disputed, guess), **grades})


def shuffled(queries: Iterable[str]) -> list[str]:
    """The order depends on no grade and no ranking, so the first so many are a fair sample."""
    return sorted(queries, key=_shuffle_key)


def ungraded(pools: Sequence[Pool], judgments: Judgments) -> Iterator[tuple[str, str, bool]]:
    """Each query and document, and whether it is disputed. Those are first, a query at a time."""
    for is_disputed in (True, False):
        for pool in pools:
            grades = judgments.get(pool.query, {})
            for key in pool.disputed if is_disputed else pool.agreed:
                if key not in grades:
                    yield pool.query, key, is_disputed


def changed(pools: Sequence[Pool], pairs: Set[tuple[str, str]]) -> Iterator[tuple[str, str, bool]]:
    """Like `ungraded`, for those pairs of a query and a document that changed since their grade."""
    for pool in pools if pairs else ():
        for key in pool.disputed + pool.agreed:
            if (pool.query, key) in pairs:
                yield pool.query, key, key in pool.disputed


def can_decide(pools: Sequence[Pool], judgments: Judgments) -> bool:
    """Whether the settled queries are a fair sample of those that were graded.

    A ranker that was not pooled is settled just where it found nothing new, which is unfair to it.
    One open query is always allowed, since grading can stop in the middle of one.
    """
    settled = sum(pool.is_settled(judgments) for pool in pools)
    still_open = sum(pool.is_open(judgments) for pool in pools)
    return settled > 0 and still_open <= max(1, _OPEN_SHARE * settled)


def _gain(grades: Iterable[float]) -> float:
    return sum(grade * discount for grade, discount in zip(grades, _DISCOUNTS, strict=False))


def _shuffle_key(*ids: str) -> bytes:
    return hashlib.sha256("\0".join(ids).encode()).digest()

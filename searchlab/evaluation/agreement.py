"""How far rankers agree, which needs no judgments and says nothing of which is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from searchlab.evaluation.runs import TOP
from searchlab.evaluation.trials import Trial
from searchlab.evaluation.verdict import count_queries

_PERSISTENCE = 0.9


@dataclass(frozen=True)
class Agreement:
    """Of two rankers' top 10. Each is a mean over the queries, from 0 to 1."""

    rankers: tuple[str, str]
    overlap: float
    rank_biased_overlap: float
    same_first_hit: float


@dataclass(frozen=True)
class Dispute:
    query: str
    text: str
    rank_biased_overlap: float  # the mean over the pairs of rankers


def agreements(
    trials: Sequence[Trial], queries: Mapping[str, str]
) -> tuple[list[Agreement], list[Dispute]]:
    """The agreement of each pair of rankers, and the queries from most to least disputed."""
    pairs = list(combinations(trials, 2))
    if not pairs:
        return [], []
    found = np.array(  # (pairs, queries, 3)
        [[_agree(a.top(query), b.top(query)) for query in queries] for a, b in pairs]
    )
    by_pair = [
        Agreement((a.name, b.name), *means)
        for (a, b), means in zip(pairs, found.mean(axis=1).tolist(), strict=True)
    ]
    by_query = map(Dispute, queries, queries.values(), found[..., 1].mean(axis=0).tolist())
    return by_pair, sorted(by_query, key=lambda dispute: dispute.rank_biased_overlap)


def describe_agreement(pairs: Sequence[Agreement], queries: int) -> str:
    if not pairs:
        return "One ranker and no judgments leave nothing to compare."
    who = " and ".join(pairs[0].rankers) if len(pairs) == 1 else "Two of these rankers"
    share = fmean(pair.overlap for pair in pairs)
    return (
        f"{who} share {share:.0%} of their top {TOP}, on average over {count_queries(queries)}; "
        "without judgments, none can be called better."
    )


def _agree(one: Sequence[str], other: Sequence[str]) -> tuple[float, float, float]:
    """Rank-biased overlap (Webber et al., 2010) is cut at the longer list, and scaled up to 1."""
    depths = range(1, max(len(one), len(other)) + 1)
    if not depths:
        return 1, 1, 1
    shared = [len({*one[:depth]} & {*other[:depth]}) / depth for depth in depths]
    return shared[-1], fmean(shared, [_PERSISTENCE**depth for depth in depths]), shared[0]

"""Ranking metrics, by trec_eval's definitions."""

from collections.abc import Mapping

import ir_measures

from searchlab.evaluation.runs import Ranking
from searchlab.ingest.judgments import Judgments

DEFAULT_METRICS = ("nDCG@10", "AP", "RR@10", "R@100")


def measure(run: Mapping[str, Ranking], judgments: Judgments) -> dict[str, dict[str, float]]:
    """Each metric's value for each query of the run. A query with no hits scores 0."""
    names = {ir_measures.parse_measure(name): name for name in DEFAULT_METRICS}
    # The metrics break ties in different ways, so they are given none.
    by_rank = {
        query: {key: -float(rank) for rank, key in enumerate(ranking.ids)}
        for query, ranking in run.items()
        if ranking.ids
    }
    values = {name: dict.fromkeys(run, 0.0) for name in DEFAULT_METRICS}
    if by_rank:
        relevant = {query: judgments[query] for query in by_rank}
        for result in ir_measures.iter_calc(list(names), relevant, by_rank):
            values[names[result.measure]][result.query_id] = float(result.value)
    return values

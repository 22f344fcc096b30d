"""Each query's lists, as the data that the page's script shows on demand."""

from collections import defaultdict
from typing import Any

from searchlab.evaluation.result_tables import shortened
from searchlab.evaluation.results import Comparison, Evidence

_CHARACTERS = 200


def query_data(comparison: Comparison, evidence: Evidence) -> dict[str, Any]:
    """A document is spelt out once, and is its place in `documents` everywhere else."""
    places: dict[str, int] = {}

    def number(key: str) -> int:
        return places.setdefault(key, len(places))

    losses = defaultdict(list)
    for column, result in enumerate(comparison.rankers):
        for own in result.losses:
            losses[own.query, column].append(own)
    agreement = {own.query: own.rank_biased_overlap for own in comparison.disputed}
    queries = []
    for query, text in evidence.queries.items():
        grades = evidence.judgments.get(query, {})
        ranks = {key: rank for rank, key in enumerate(evidence.trials[0].run[query].ids, 1)}
        lists = [
            {
                "score": result.per_query[comparison.metric][query] if comparison.metric else None,
                "hits": [
                    [number(key), grades.get(key), ranks.get(key)] for key in trial.top(query)
                ],
                "lost": [
                    [number(own.document), grades[own.document], own.rank, own.reason]
                    for own in sorted(losses[query, column], key=lambda own: own.rank or 1e9)
                ],
            }
            for column, (trial, result) in enumerate(
                zip(evidence.trials, comparison.rankers, strict=True)
            )
        ]
        queries.append(
            {"id": query, "text": text, "agreement": agreement.get(query), "lists": lists}
        )
    documents = [
        [key, *(shortened(own, _CHARACTERS) for own in evidence.openings.get(key, ("", "")))]
        for key in places
    ]
    names = [own.ranker for own in comparison.rankers]
    return {
        "metric": comparison.metric,
        "rankers": names,
        "queries": queries,
        "documents": documents,
    }

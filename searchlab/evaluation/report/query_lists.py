"""Each query's lists, as the data that the page's script shows on demand."""

from collections import defaultdict
from typing import Any

from searchlab.evaluation.comparison_data import ComparisonData
from searchlab.messages import shortened

_CHARACTERS = 200


def query_data(comparison: ComparisonData) -> dict[str, Any]:
    """Each document is listed once, and hits refer to it by its place in `documents`."""
    evidence = comparison.evidence
    places: dict[str, int] = {}

    def number(key: str) -> int:
        return places.setdefault(key, len(places))

    losses = defaultdict(list)
    for column, result in enumerate(comparison.rankers):
        for loss in result.losses:
            losses[loss.query, column].append(loss)
    agreement = {dispute.query: dispute.rank_biased_overlap for dispute in comparison.disputed}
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
                    [number(loss.document), grades[loss.document], loss.rank, loss.reason]
                    for loss in sorted(losses[query, column], key=lambda loss: loss.rank or 1e9)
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
        [key, *(shortened(part, _CHARACTERS) for part in evidence.openings.get(key, ("", "")))]
        for key in places
    ]
    names = [result.ranker for result in comparison.rankers]
    return {
        "metric": comparison.metric,
        "rankers": names,
        "queries": queries,
        "documents": documents,
    }

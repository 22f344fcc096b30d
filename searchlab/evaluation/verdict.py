"""A comparison in one plain sentence, which claims no more than the tests allow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Doubles
from searchlab.evaluation.significance import Difference, differences
from searchlab.ingest.pool_marks import MODEL_LABELLED
from searchlab.messages import plural


class Verdict(NamedTuple):
    sentence: str
    winner: str | None  # the highest scorer, if the sentence says that it beats another


def judge(
    names: Sequence[str],
    scores: Sequence[Doubles],
    metric: str,
    sequential: bool = False,
    margin: float = 0,
) -> Verdict:
    """The first ranker is the baseline. `scores` are each ranker's, for each query.

    There is a `margin`, which a lead must clearly exceed, if the grades are a model's.
    """
    queries = count_queries(len(scores[0]))
    means = np.array([values.mean() for values in scores])
    if len(names) == 1:
        whose = f", by {MODEL_LABELLED} grades" if margin else ""
        return Verdict(f"{names[0]} scores {means[0]:.3f} {metric} on {queries}{whose}.", None)
    evidence = "the grades so far" if sequential else queries
    if margin:
        evidence = f"{MODEL_LABELLED} grades of {queries}"
    gains = dict(enumerate(differences(scores[0], scores[1:], sequential, margin), 1))
    clear = sorted((row for row in gains if gains[row].is_significant), key=lambda row: -means[row])
    if not clear:
        # Two rankers on either side of the first may differ, but that was not tested.
        these = "these apart" if len(names) == 2 else f"any of these from {names[0]}"
        return Verdict(f"{evidence.capitalize()} cannot tell {these}.", None)
    nearest = gains[clear[0]]
    if nearest.mean > 0:
        winner, loser = clear[0], 0
        others = [row for row in range(len(names)) if row != winner]
        tests = differences(scores[winner], [scores[row] for row in others], sequential, margin)
        gains = dict(zip(others, tests, strict=True))
    else:
        winner, loser = 0, clear[0]
    lead = _tally(nearest, metric) if sequential else f"by {_margin(nearest, metric)}"
    if margin:  # People's grades would give another size.
        lead, evidence = f"in {metric}, by {evidence}", "those"
    sentence = f"{names[winner]} beats {names[loser]} {lead}"
    if close := [names[row] for row in gains if row != loser and not gains[row].is_significant]:
        sentence += f", but {evidence} cannot tell it from {' or '.join(close)}"
    return Verdict(f"{sentence}.", names[winner] if means[winner] == means.max() else None)


def count_queries(count: int) -> str:
    return plural(count, "query", "queries")


def _tally(difference: Difference, metric: str) -> str:
    """Counts, not a margin: grading may stop when the margin looks large, which inflates it."""
    better, worse = (difference.won, difference.lost)[:: 1 if difference.mean > 0 else -1]
    return f"in {metric} (better on {count_queries(better)}, worse on {worse:,})"


def _margin(difference: Difference, metric: str) -> str:
    size = f"{abs(difference.mean):.3f} {metric}"
    if difference.low is None or difference.high is None:
        return f"{size} on every query"
    least, most = sorted(map(abs, (difference.low, difference.high)))
    return f"{size} ({least:.3f} to {most:.3f})"

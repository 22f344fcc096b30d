"""Where the grading stands: the scores so far, how sure the lead is, and what is left to do."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Doubles
from searchlab.evaluation.forecast import fewest_queries, queries_to_verdict
from searchlab.evaluation.pools import METRIC, Pool, can_decide, changed, ungraded
from searchlab.evaluation.significance import LEVEL, differences
from searchlab.evaluation.verdict import Verdict, count_queries, judge
from searchlab.ingest.pool_marks import MODEL_LABELLED
from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural
from searchlab.store.grades import GradedQueries

_TIE = 1e-9
_LONGEST_ODDS = 1000


@dataclass(frozen=True)
class Activity:
    name: str
    done: float
    total: int | None


@dataclass(frozen=True)
class ModelStanding:
    """It holds no grade of any one document, which could sway whoever has yet to grade it."""

    model: str
    labels: str = MODEL_LABELLED
    activity: Activity | None = None  # until there is a verdict or an error
    error: str | None = None
    verdict: str = ""
    winner: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    # Of the pairs of a query's hits that people grade differently, the share that it orders alike.
    concordance: float | None = None
    concordance_pairs: int = 0
    concordance_grades: int = 0  # people's, in those pairs
    agreement: str = ""  # those three in words


@dataclass(frozen=True)
class Standing:
    rankers: list[str]
    graded: int  # all the stored grades, in this pool or not
    disputed_left: int
    pool_left: int  # all that `next` has yet to give, the disputed included
    queries_settled: int  # with no disputed document left
    queries: int
    verdict: str  # it holds whenever the grading stops
    winner: str | None
    advice: str  # whether to stop, grade on, or add queries
    queries_unpooled: int  # not searched yet, so in no count above but `queries`
    scores: dict[str, float]  # each ranker's nDCG@10 so far; empty before the first grade
    leader: str | None
    p: float  # of the leader's lead, by the verdict's test. It is under 0.05 once there is a winner
    lead: str  # who leads and how sure that is, in words
    grades_needed: int | None  # roughly, until there is a winner. None if none is in sight
    queries_needed: int | None  # how many must be added to give so many grades
    outlook: str  # those two in words
    judge: ModelStanding | None = None  # No other field rests on a model's grades.


class _Lead(NamedTuple):
    leader: str | None
    p: float
    sentence: str


class _Outlook(NamedTuple):
    grades: int | None
    queries: int | None
    sentence: str


def standing(rankers: list[str], pools: Sequence[Pool], graded: GradedQueries) -> Standing:
    """The pools are in the order of grading. Some of the queries may have none yet."""
    known, unpooled = graded.grades, len(graded.queries) - len(pools)
    left = [is_disputed for _, _, is_disputed in ungraded(pools, known)]
    settled = sum(pool.is_settled(known) for pool in pools)
    counted = _counted_scores(pools, known)
    by_query = np.array([*counted.values()] or [[0.0] * len(rankers)]).T
    verdict = _verdict(rankers, by_query)
    means = by_query.mean(axis=1).tolist() if counted else _estimated_scores(pools, known)
    lead = _lead(rankers, means, by_query, verdict.winner)
    shortage = too_few_queries(len(rankers), len(graded.queries), pools)
    if verdict.winner:
        outlook = _Outlook(0, 0, "")
    elif shortage or len(rankers) == 1:
        outlook = _Outlook(None, None, "")
    else:
        outlook = _outlook(len(rankers), pools, unpooled, known, counted)
    return Standing(
        rankers=rankers,
        graded=graded.total,
        disputed_left=sum(left),
        pool_left=len(left) + sum(1 for _ in changed(pools, graded.changed)),
        queries_settled=settled,
        queries=len(graded.queries),
        verdict=verdict.sentence,
        winner=verdict.winner,
        advice=shortage or _advice(verdict, len(rankers), settled == len(graded.queries)),
        queries_unpooled=unpooled,
        scores=dict(zip(rankers, means, strict=False)),
        leader=lead.leader,
        p=lead.p,
        lead=lead.sentence,
        grades_needed=outlook.grades,
        queries_needed=outlook.queries,
        outlook=outlook.sentence,
    )


def too_few_queries(rankers: int, queries: int, pools: Iterable[Pool]) -> str | None:
    """Advice, if no grades could give a verdict. A query with no pool is taken to be disputed."""
    agreed = sum(not pool.disputed for pool in pools)
    if rankers == 1 or queries - agreed >= (fewest := fewest_queries(rankers)):
        return None
    need = f"{rankers} rankers need at least {fewest} on which they differ, and usually many more"
    if not queries:
        return f"Add queries: {need}."
    stored = count_queries(queries) + (f", {agreed:,} of them ranked alike," if agreed else "")
    return f"Add more queries. No grades of {stored} can give a verdict: {need}."


def _counted_scores(pools: Sequence[Pool], judgments: Judgments) -> dict[str, list[float]]:
    """Of the settled queries alone, as a document without a grade would count against a ranker."""
    pools = [pool for pool in pools if any(judgments.get(pool.query, {}).values())]
    if not can_decide(pools, judgments):
        return {}
    settled = (pool for pool in pools if pool.is_settled(judgments))
    return {pool.query: pool.scores(judgments[pool.query]) for pool in settled}


def _estimated_scores(pools: Sequence[Pool], judgments: Judgments) -> list[float]:
    """For as long as the verdict has no query to count."""
    begun = (pool for pool in pools if pool.query in judgments)
    scores = [pool.estimated_scores(judgments[pool.query]) for pool in begun]
    return list(map(fmean, zip(*scores, strict=True)))


def _verdict(rankers: Sequence[str], by_query: Doubles) -> Verdict:
    if len(rankers) == 1:
        return Verdict("One ranker leaves nothing to compare.", None)
    return judge(rankers, [*by_query], METRIC, sequential=True)


def _lead(rankers: list[str], means: list[float], by_query: Doubles, winner: str | None) -> _Lead:
    """By the one comparison with the baseline that would make the leader the winner."""
    if len(means) < 2:
        return _Lead(None, 1.0, "")
    ahead = [name for name, mean in zip(rankers, means, strict=True) if mean > max(means) - _TIE]
    if len(ahead) > 1 and not winner:
        return _Lead(None, 1.0, "No one ranker leads.")
    leader = winner or ahead[0]
    tests = differences(by_query[0], [*by_query[1:]], sequential=True)
    p_values = {name: test.p_holm for name, test in zip(rankers[1:], tests, strict=True)}
    if leader == rankers[0]:
        p, other = min((p, name) for name, p in p_values.items())
    else:
        p, other = p_values[leader], rankers[0]
    odds = math.floor(1 / max(p, 1 / _LONGEST_ODDS))
    if odds < 2:
        return _Lead(leader, p, f"{leader} leads, but that may well be chance.")
    chance = f"Chance would put it so far ahead of {other} at most 1 time in {odds:,}"
    goal = "" if winner else f"; a verdict needs 1 in {1 / LEVEL:.0f}"
    return _Lead(leader, p, f"{leader} leads. {chance}{goal}.")


def _outlook(
    rankers: int,
    pools: Sequence[Pool],
    unpooled: int,
    judgments: Judgments,
    counted: dict[str, list[float]],
) -> _Outlook:
    disputed = [pool for pool in pools if pool.disputed]
    past, costs = [], []
    for pool in disputed:
        grades = judgments.get(pool.query, {})
        cost = sum(key not in grades for key in pool.disputed)
        if pool.query in counted or not (cost or any(grades.values())):
            past.append(counted.get(pool.query, [0.0] * rankers))
        else:
            costs.append(cost)
    scores = np.reshape(past, (-1, rankers)).T
    if (wanted := queries_to_verdict(scores[1:] - scores[0])) is None:
        return _Outlook(None, None, "The rankers look too close for any queries to give a verdict.")
    usual_cost = fmean(len(pool.disputed) for pool in disputed)
    grades_needed = round(sum(costs[:wanted]) + usual_cost * max(wanted - len(costs), 0))
    effort = f"roughly {plural(_rounded(grades_needed), 'more grade')}"
    if (lacking := wanted - len(costs) - unpooled) <= 0:
        return _Outlook(grades_needed, 0, f"A verdict may take {effort}.")
    more = plural(_rounded(lacking), "more query", "more queries")
    sentence = f"These queries will probably give no verdict. It may take {effort}, with {more}."
    return _Outlook(grades_needed, lacking, sentence)


def _advice(verdict: Verdict, rankers: int, are_all_settled: bool) -> str:
    if rankers == 1:
        return "Choose a second ranker."
    if verdict.winner:
        return f"You can stop: {verdict.winner} leads by more than chance."
    if are_all_settled:
        return (
            "You have graded every hit that the rankers dispute. Add more queries, or stop and "
            "take the rankers as too close to call."
        )
    return "Keep grading. You can stop as soon as this names a winner."


def _rounded(count: int) -> int:
    """To two figures."""
    return round(count, 2 - len(str(count)))

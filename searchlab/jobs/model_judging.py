"""What `--judge` adds to `compare`: a model grades the rows' top hits, where people have not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.comparison_data import JudgeSummary
from searchlab.evaluation.judges.contract import Judge
from searchlab.evaluation.judges.model_grades import MARGIN
from searchlab.evaluation.judges.people import People
from searchlab.evaluation.judges.pool_scores import grade_pools
from searchlab.evaluation.judges.refusals import uses_model
from searchlab.evaluation.losses import find_losses
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.trials import Row, Testbed, Trial
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.pool_marks import MODEL_LABELLED
from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.tree import custom_stages
from searchlab.store.snapshot import Snapshot

_MOST_UNGRADED = 0.1  # of a ranker's top hits
_CAUSES = "a picture, a text that it cannot read, or a reply that is no grade"


def fair_rows(
    snapshot: Snapshot, judge: Judge, rows: Sequence[Row], are_named: bool
) -> tuple[list[Row], list[str]]:
    """Without any default row that uses the judge's model, and notes. A named one is refused."""
    own = [row.name for row in rows if uses_model(snapshot, row.ranker, judge)]
    if own and are_named:
        raise UsageError(
            f"The ranker {own[0]} uses the judge's own model, {judge.name}, which would agree with "
            "its every error; leave it out, or name another judge."
        )
    kept = [row for row in rows if row.name not in own]
    if len(kept) < 2 and not judge.gives_grades:
        raise UsageError(
            f"The judge {judge.name} only orders the hits of rankers, so it needs at least two "
            "that do not use its model."
        )
    notes = [f"Left out, for using the judge's own model: {row}." for row in own]
    if unknown := [row.name for row in kept if custom_stages(row.ranker)]:
        notes.append(
            f"Not checked for the judge's own model, which it would favour: {', '.join(unknown)}."
        )
    return kept, notes


class Judged(NamedTuple):
    testbed: Testbed  # with the judgments
    trials: list[Trial]  # on the queries that count, with their losses
    summary: JudgeSummary
    notes: list[str]


def judge_trials(
    testbed: Testbed, trials: list[Trial], judge: Judge, people: People, progress: Progress
) -> Judged:
    pools = {
        query: list(dict.fromkeys(key for trial in trials for key in trial.top(query)))
        for query in testbed.queries
    }
    model = grade_pools(testbed.snapshot, judge, testbed.queries, pools, progress)
    implied = people.implied(pools)
    judgments = model.judgments(people.grades, implied)
    counted, notes = _counted(judge, pools, judgments)
    trials = [trial.only(counted) for trial in trials]
    unevenness, ungraded = _check_coverage(judge, trials, judgments)
    by_model = {
        query: [key for key in judgments[query] if key not in people.grades.get(query, {})]
        for query in counted
    }
    concordance = model.concordance(implied)
    summary = JudgeSummary(
        model=judge.name,
        fingerprint=judge.fingerprint,
        labels=MODEL_LABELLED,
        model_grades=sum(map(len, by_model.values())),
        people_grades=sum(len(people.grades.get(query, ())) for query in counted),
        ungraded=ungraded,
        concordance=concordance.share if concordance else None,
        concordance_pairs=concordance.pairs if concordance else 0,
        margin=MARGIN + unevenness,
        note="",
    )
    note = " ".join(filter(None, [_whose(summary), str(concordance or ""), judge.limits]))
    if ungraded:
        notes.append(
            f"Ungraded, for being {_CAUSES}, and so not relevant: {plural(ungraded, 'hit')}."
        )
    if stale := sum(query in counted for query, _ in people.changed):
        notes.append(f"Given before the document last changed: {plural(stale, 'grade')}.")
    testbed = testbed._replace(judgments=judgments, by_model=by_model, model_grades=model)
    trials = [_with_losses(testbed, trial) for trial in trials]
    return Judged(testbed, trials, replace(summary, note=note), notes)


def _counted(
    judge: Judge, pools: Mapping[str, Sequence[str]], judgments: Judgments
) -> tuple[dict[str, None], list[str]]:
    """The queries that have a relevant document, and a note on each kind of the others."""
    unread = {q for q, pool in pools.items() if pool and _is_mostly_ungraded(pool, judgments[q])}
    if 2 * len(unread) > sum(map(bool, pools.values())):
        raise SearchlabError(
            f"The judge {judge.name} could not grade most hits of {count_queries(len(unread))} of "
            f"{len(pools):,}, for {_CAUSES}; name another judge, or grade them on the page of "
            "`searchlab serve`."
        )
    counted = dict.fromkeys(q for q in pools if q not in unread and any(judgments[q].values()))
    if not counted:
        raise SearchlabError(
            f"The judge {judge.name} found no relevant hit for these queries; check that they are "
            "for this index."
        )
    left_out = {
        f"a judge that could not grade most of their hits ({_CAUSES})": len(unread),
        "no relevant hit": len(pools) - len(unread) - len(counted),
    }
    notes = [f"Left out, for {why}: {count_queries(n)}." for why, n in left_out.items() if n]
    return counted, notes


def _is_mostly_ungraded(pool: Sequence[str], grades: Mapping[str, int]) -> bool:
    return 2 * sum(key in grades for key in pool) <= len(pool)


def _check_coverage(judge: Judge, trials: list[Trial], judgments: Judgments) -> tuple[float, int]:
    """An ungraded hit counts against its ranker. Returns how unevenly, and the count of them."""
    holes = [
        {(q, key) for q in trial.run for key in trial.top(q) if key not in judgments[q]}
        for trial in trials
    ]
    shares = [len(hits) / (TOP * len(trials[0].run)) for hits in holes]
    if max(shares) > _MOST_UNGRADED:
        raise SearchlabError(
            f"The judge {judge.name} could not grade {max(shares):.0%} of the top hits of "
            f"{trials[shares.index(max(shares))].name}, for {_CAUSES}, so a verdict would be "
            "unfair to it; grade those on the page of `searchlab serve`, or leave that ranker out."
        )
    return max(shares) - min(shares), len(set().union(*holes))


def _whose(summary: JudgeSummary) -> str:
    model = f"{plural(summary.model_grades, 'grade')}, {MODEL_LABELLED} by {summary.model}"
    people = f", and {summary.people_grades:,} by people" if summary.people_grades else ""
    return f"The figures rest on {model}{people}."


def _with_losses(testbed: Testbed, trial: Trial) -> Trial:
    losses = []
    for query, ranking in trial.run.items():
        trace = trial.traces.get(query)
        batch = trace.batch if trace else QueryBatch(testbed.snapshot, [testbed.queries[query]])
        losses += find_losses(query, ranking.ids, testbed.relevant(query), batch, trace)
    return replace(trial, losses=losses, traces={})

"""What `compare` returns, and how it is worked out from the trials."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.errors import SearchlabError
from searchlab.evaluation.agreement import agreements, describe_agreement
from searchlab.evaluation.comparison_data import (
    ComparisonData,
    EmbedEstimate,
    Evidence,
    JudgeSummary,
    Promotion,
    RankerResult,
)
from searchlab.evaluation.frames import comparison_frame
from searchlab.evaluation.losses import HEADINGS, UNMATCHED
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.report.page import write_report
from searchlab.evaluation.result_tables import ResultTable, tables
from searchlab.evaluation.runs import TOP, refuse_spaces, trec_text
from searchlab.evaluation.significance import differences
from searchlab.evaluation.text_formats import as_text
from searchlab.evaluation.trials import Testbed, Trial
from searchlab.evaluation.verdict import judge
from searchlab.files import expand_home, write_whole
from searchlab.ingest.qrels import Judgments
from searchlab.store.location import cluster_address

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

_SAVED_FILE = re.compile(r"[0-9]+-.*\.(run|json)|compared\.qrels")
_RECALL_DEPTHS = 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000
_OPENING_CHARACTERS = 201


class Comparison(ComparisonData):
    """A comparison's figures, with the ways to show and keep them."""

    def as_json(self) -> dict[str, Any]:
        whole = asdict(replace(self, evidence=None))  # type: ignore[arg-type]
        return {key: value for key, value in whole.items() if key != "evidence"}

    def tables(self, *, losses: bool = False) -> list[ResultTable]:
        """Each table's title, header and rows, with no markup."""
        return tables(self, losses)

    @staticmethod
    def saves_as(name: str) -> bool:
        """Whether `save_runs` may write a file of this name."""
        return bool(_SAVED_FILE.fullmatch(name))

    def as_text(
        self, format: str = "markdown", *, losses: bool = False, timings: bool = False
    ) -> str:
        """The tables and the verdict as `markdown`, or one table as `csv` or `latex`.

        The LaTeX has times only with `timings`; the others always do.
        """
        return as_text(self, format, losses, timings)

    def to_frame(self, table: str = "scores", *, names: str = "pyterrier") -> "DataFrame":
        """`scores`, `per_query`, `runs` or `judgments`, as a pandas data frame."""
        return comparison_frame(self, table, names)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML page that needs no network."""
        write_report(expand_home(path), self)

    def save_runs(self, folder: str | os.PathLike[str]) -> list[Path]:
        """A TREC run for each ranker, beside its settings and the judgments that were used."""
        folder, evidence = expand_home(folder), self.evidence
        judged = {query: [*evidence.judgments[query]] for query in evidence.queries if self.metric}
        for ids in (judged, *(trial.ids() for trial in evidence.trials)):
            refuse_spaces(ids, "the report and `format='json'` can")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SearchlabError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        paths = []
        for place, (trial, result) in enumerate(zip(evidence.trials, self.rankers, strict=True), 1):
            stem = f"{place}-{re.sub(r'[^A-Za-z0-9.=]+', '-', trial.name).strip('-.')[:80]}"
            paths.append(folder / f"{stem}.run")
            write_whole(paths[-1], trec_text(trial.run, trial.name))
            record = {"ranker": trial.name, "metrics": result.metrics} | trial.settings
            record |= {"judge": asdict(self.judge)} if self.judge else {}
            write_whole(folder / f"{stem}.json", [json.dumps(record, indent=2), "\n"])
        if judged:
            lines = ("{} {} {} {}\n".format(*row) for row in evidence.qrels())
            write_whole(folder / "compared.qrels", lines)
        if stale := {path for path in folder.glob("*.run") if self.saves_as(path.name)} - {*paths}:
            log.warning("%s is from an earlier comparison, and was left as it is.", min(stale))
        return paths


def summarise(
    testbed: Testbed,
    trials: list[Trial],
    notes: Sequence[str],
    promotion: Promotion | None,
    full_embed: EmbedEstimate | None,
    summary: JudgeSummary | None = None,
) -> Comparison:
    """`notes` are the caveats that concern every row."""
    evidence, metrics = _evidence(testbed, trials), testbed.metrics
    count, sequential = len(evidence.queries), testbed.pool_depth is not None
    agreement, disputed = agreements(trials, evidence.queries)
    given = {loss.reason for trial in trials for loss in trial.losses}
    reasons = [reason for reason in HEADINGS if reason != UNMATCHED or reason in given]
    results = [_result(trial, metrics, evidence.judgments, reasons) for trial in trials]
    verdict, metric, winner, best = describe_agreement(agreement, count), None, None, None
    if metrics:
        metric, margin = metrics.names[0], summary.margin if summary else 0
        scores = [np.array(list(result.per_query[metric].values())) for result in results]
        tested = differences(scores[0], scores[1:], sequential, margin)
        for place, difference in enumerate(tested, 1):
            results[place] = replace(results[place], difference=difference)
        names = [trial.name for trial in trials]
        verdict, winner = judge(names, scores, metric, sequential, margin)
        ours = [place for place, trial in enumerate(trials) if trial.spec]
        best = trials[max(ours, key=lambda place: scores[place].mean())].spec if ours else None
    caveats = [f"{trial.name} {caveat}." for trial in trials for caveat in trial.caveats] + [*notes]
    caveats += [summary.note] if summary else []
    return Comparison(
        count,
        results,
        *testbed.absent,
        metric,
        sequential,
        verdict,
        caveats,
        winner,
        best,
        agreement,
        disputed,
        promotion,
        full_embed,
        summary,
        evidence,
    )


def _evidence(testbed: Testbed, trials: list[Trial]) -> Evidence:
    snapshot = testbed.snapshot
    name = cluster_address(snapshot.folder) or snapshot.folder.resolve().name
    queries = {query: testbed.queries[query] for query in trials[0].run}
    shown = {key for trial in trials for query in queries for key in trial.top(query)}
    openings = snapshot.openings(shown.union(*map(testbed.relevant, queries)), _OPENING_CHARACTERS)
    is_pooled = testbed.pool_depth == TOP
    judgments, by_model = testbed.judgments, testbed.by_model or {}
    return Evidence(
        name,
        snapshot.size,
        queries,
        judgments,
        trials,
        openings,
        is_pooled,
        by_model,
        testbed.model_grades,
    )


def _result(
    trial: Trial, metrics: Metrics | None, judgments: Judgments, reasons: list[str]
) -> RankerResult:
    mean = median = slow = None
    if times := trial.milliseconds:
        mean, (median, slow) = fmean(times), np.percentile(times, [50, 95]).tolist()
    result = RankerResult(trial.name, {}, mean, median, slow, trial.settings)
    if not metrics:
        return result
    run = trial.ids()
    values, lost = metrics.measure(run, judgments), Counter(loss.reason for loss in trial.losses)
    others = Metrics([f"Judged@{TOP}", *(f"R@{depth}" for depth in _RECALL_DEPTHS)])
    judged, *recalls = others.overall(others.measure(run, judgments)).values()
    ideal = {
        query: _perfect(candidates, run[query], judgments[query])
        for query, candidates in trial.candidates.items()
    }
    return replace(
        result,
        metrics=metrics.overall(values),
        judged=judged,
        ceiling=metrics.overall(metrics.measure(ideal, judgments)) if ideal else None,
        recall=dict(zip(_RECALL_DEPTHS, recalls, strict=True)),
        lost={reason: lost[reason] for reason in reasons},
        losses=trial.losses,
        per_query=values,
    )


def _perfect(candidates: list[str], hits: list[str], grades: dict[str, int]) -> list[str]:
    ordered = sorted(candidates, key=lambda key: -max(grades.get(key, 0), 0))
    return list(dict.fromkeys(ordered + hits))[: len(hits)]

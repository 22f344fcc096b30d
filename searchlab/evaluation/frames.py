"""Runs and comparisons as pandas data frames."""

from collections.abc import Mapping
from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.arrays import strictly_decreasing
from searchlab.errors import SearchlabError, UsageError, install_hint

if TYPE_CHECKING:
    from pandas import DataFrame

    from searchlab.evaluation.comparison_data import ComparisonData, RankerResult
    from searchlab.evaluation.runs import Ranking

# What each library calls the columns that PyTerrier calls qid, docno and label.
_NAMES = {
    "pyterrier": {},
    "ir_measures": {"qid": "query_id", "docno": "doc_id", "label": "relevance"},
}


def run_frame(
    run: Mapping[str, "Ranking"], texts: Mapping[str, str], names: str = "pyterrier"
) -> "DataFrame":
    """A row for each hit. Tied scores are lowered by a hair, so that any tool keeps their order."""
    counts = [len(ranking.ids) for ranking in run.values()]
    scores = [strictly_decreasing(ranking.scores) for ranking in run.values()]
    columns = {
        "qid": _strings(list(run)).repeat(counts),
        "query": _strings([texts.get(query) for query in run]).repeat(counts),
        "docno": _strings([key for ranking in run.values() for key in ranking.ids]),
        "score": np.concatenate([np.zeros(0), *scores]),
        "rank": np.concatenate([np.arange(count) for count in (0, *counts)]),
    }
    return _renamed(_pandas().DataFrame(columns), names)


def comparison_frame(comparison: "ComparisonData", table: str, names: str) -> "DataFrame":
    if table not in _TABLES:
        raise UsageError(f"The table must be one of {', '.join(_TABLES)}, not {table!r:.40}.")
    if comparison.metric is None and table in ("per_query", "judgments"):
        raise UsageError(f"This comparison had no judgments, so it has no table {table!r}.")
    frame = _TABLES[table](comparison)
    if comparison.judge and table in ("scores", "per_query"):
        frame = frame.assign(labels=comparison.judge.labels, judge=comparison.judge.model)
    return _renamed(frame, names)


def _scores(comparison: "ComparisonData") -> "DataFrame":
    frame = _pandas().DataFrame(map(_figures, comparison.rankers))
    times = ["median_ms", "p95_ms"]
    return frame[[*frame.columns.drop(times), *times]].astype(dict.fromkeys(times, float))


def _figures(result: "RankerResult") -> dict[str, Any]:
    row: dict[str, Any] = {"ranker": result.ranker, **result.metrics}
    if result.judged is not None:
        row["judged"] = result.judged
    if result.difference:
        tested = asdict(result.difference)
        row |= {"difference": tested.pop("mean"), **tested}
    return row | {"median_ms": result.median_ms, "p95_ms": result.p95_ms}


def _per_query(comparison: "ComparisonData") -> "DataFrame":
    return _pandas().DataFrame(
        {"ranker": result.ranker, "qid": query, "query": text}
        | {metric: values[query] for metric, values in result.per_query.items()}
        for result in comparison.rankers
        for query, text in comparison.evidence.queries.items()
    )


def _runs(comparison: "ComparisonData") -> "DataFrame":
    evidence = comparison.evidence
    runs = [
        run_frame(trial.run, evidence.queries).assign(ranker=trial.name)
        for trial in evidence.trials
    ]
    frame = _pandas().concat(runs, ignore_index=True)
    return frame[["ranker", *frame.columns.drop("ranker")]]


def _judgments(comparison: "ComparisonData") -> "DataFrame":
    columns = ["qid", "iteration", "docno", "label"]
    return _pandas().DataFrame(comparison.evidence.qrels(), columns=columns)


_TABLES = {"scores": _scores, "per_query": _per_query, "runs": _runs, "judgments": _judgments}


def _renamed(frame: "DataFrame", names: str) -> "DataFrame":
    if names not in _NAMES:
        raise UsageError(f"`names` takes {' or '.join(_NAMES)}, not {names!r:.40}.")
    return frame.rename(columns=_NAMES[names])


def _strings(values: list[Any]) -> Any:
    """Of pandas' usual type for text, even if there are none."""
    return _pandas().Series(values, dtype=str).array


def _pandas() -> Any:
    try:
        return import_module("pandas")
    except ModuleNotFoundError:
        raise SearchlabError(f"A data frame needs {install_hint('pandas')}.") from None

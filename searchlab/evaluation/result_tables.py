"""A comparison's tables, before any markup. The terminal, the files and the report share them."""

from typing import NamedTuple

from searchlab.evaluation.comparison_data import ComparisonData
from searchlab.evaluation.losses import HEADINGS
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.significance import Difference
from searchlab.evaluation.verdict import count_queries
from searchlab.messages import shortened

_DISPUTES = 10
_QUERY_CHARACTERS = 120


class Figure(NamedTuple):
    text: str
    is_strong: bool = False


Cell = str | Figure  # A string is users' text.
_NONE = Figure("-")


class ResultTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]

    def is_numeric(self, column: int) -> bool:
        return isinstance(self.rows[0][column], Figure)


def tables(comparison: ComparisonData, with_losses: bool = False) -> list[ResultTable]:
    if comparison.metric is None:
        found = [scores(comparison), agreement(comparison), disputes(comparison)]
    else:
        found = [scores(comparison), reasons(comparison), differences(comparison)]
        found[2:2] = [each_loss(comparison)] if with_losses else []
    return [table for table in found if table.rows]


def scores(comparison: ComparisonData) -> ResultTable:
    results = comparison.rankers
    best = {name: max(result.metrics[name] for result in results) for name in results[0].metrics}
    rows: list[list[Cell]] = []
    for result in results:
        row = [Figure(f"{mean:.4f}", mean == best[name]) for name, mean in result.metrics.items()]
        if result.judged is not None:
            row.append(Figure(f"{result.judged:.0%}"))
        for ms in result.median_ms, result.p95_ms:
            row.append(_NONE if ms is None else Figure(f"{ms:,.1f}"))
        rows.append([result.ranker, *row])
    header = ["ranker", *best, *[f"judged@{TOP}"] * bool(best), "median ms", "p95 ms"]
    what = "Scores" if best else "Times"
    title = f"{what} over {count_queries(comparison.queries)}"
    return ResultTable(comparison.labelled(title), header, rows)


def differences(comparison: ComparisonData) -> ResultTable:
    test = ", by the sequential test" * comparison.sequential
    test += f", tested for more than {comparison.margin:.2f}" * bool(comparison.margin)
    title = f"Difference from {comparison.rankers[0].ranker} in {comparison.metric}{test}"
    return ResultTable(
        comparison.labelled(title),
        ["ranker", "difference", "95% interval", "p (Holm)", "won", "tied", "lost"],
        [[row.ranker, *_tested(row.difference)] for row in comparison.rankers if row.difference],
    )


def reasons(comparison: ComparisonData) -> ResultTable:
    metric = str(comparison.metric)
    rows: list[list[Cell]] = []
    for result in comparison.rankers:
        counts = (Figure(f"{count:,}") for count in result.lost.values())
        ceiling = Figure(f"{result.ceiling[metric]:.4f}") if result.ceiling else _NONE
        rows.append([result.ranker, *counts, ceiling])
    title = f"Relevant documents outside the top {TOP}"
    title += f", and the most {metric} that reordering could give"
    headings = [HEADINGS[reason] for reason in comparison.rankers[0].lost]
    return ResultTable(comparison.labelled(title), ["ranker", *headings, "ceiling"], rows)


def each_loss(comparison: ComparisonData) -> ResultTable:
    rows: list[list[Cell]] = []
    for result in comparison.rankers:
        for loss in result.losses:
            rank, stage = Figure(str(loss.rank or "-")), loss.stage or ""
            rows.append([result.ranker, loss.query, loss.document, rank, loss.reason, stage])
    header = ["ranker", "query", "document", "rank", "reason", "stage"]
    return ResultTable(comparison.labelled("Each loss"), header, rows)


def agreement(comparison: ComparisonData) -> ResultTable:
    rows: list[list[Cell]] = []
    for pair in comparison.agreement:
        shares = pair.overlap, pair.rank_biased_overlap, pair.same_first_hit
        rows.append([*pair.rankers, *(Figure(f"{share:.0%}") for share in shares)])
    header = ["ranker", "and", "overlap", "rank-biased overlap", "same first hit"]
    return ResultTable(f"Agreement on the top {TOP}", header, rows)


def disputes(comparison: ComparisonData) -> ResultTable:
    rows: list[list[Cell]] = []
    for dispute in comparison.disputed[:_DISPUTES]:
        if (overlap := dispute.rank_biased_overlap) < 1:
            text = shortened(dispute.text, _QUERY_CHARACTERS)
            rows.append([dispute.query, text, Figure(f"{overlap:.0%}")])
    header = ["query", "text", "rank-biased overlap"]
    return ResultTable("The queries that they disagree on most", header, rows)


def _tested(gain: Difference) -> list[Figure]:
    return [
        Figure(f"{gain.mean:+.4f}", gain.is_significant),
        _NONE if gain.low is None else Figure(f"{gain.low:+.3f} to {gain.high:+.3f}"),
        Figure("<0.001" if gain.p_holm < 0.001 else f"{gain.p_holm:.3f}", gain.is_significant),
        *(Figure(f"{count:,}") for count in (gain.won, gain.tied, gain.lost)),
    ]

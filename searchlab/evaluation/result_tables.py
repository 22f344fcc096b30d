"""A comparison's tables, before any markup. The terminal, the files and the report share them."""

from typing import NamedTuple

from searchlab.evaluation import losses
from searchlab.evaluation.results import Comparison, RankerResult
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.significance import Difference
from searchlab.evaluation.verdict import count_queries

_DISPUTES = 10
_QUERY_CHARACTERS = 120
HEADINGS = {
    losses.NOT_INDEXED: "not indexed",
    losses.NO_SHARED_WORD: "no shared word",
    losses.BELOW_DEPTH: "below depth",
    losses.TRUNCATED: "truncated",
    losses.DEMOTED: "demoted",
    losses.OUTRANKED: "outranked",
}


class Figure(NamedTuple):
    text: str
    is_strong: bool = False


Cell = str | Figure  # A string is users' text.
_NONE = Figure("-")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]

    def is_numeric(self, column: int) -> bool:
        return isinstance(self.rows[0][column], Figure)


def tables(comparison: Comparison, with_losses: bool = False) -> list[Table]:
    if comparison.metric is None:
        found = [scores(comparison), agreement(comparison), disputes(comparison)]
    else:
        found = [scores(comparison), reasons(comparison), differences(comparison)]
        found[2:2] = [each_loss(comparison)] if with_losses else []
    return [table for table in found if table.rows]


def scores(comparison: Comparison) -> Table:
    results = comparison.rankers
    best = {name: max(own.metrics[name] for own in results) for name in results[0].metrics}
    rows: list[list[Cell]] = [
        [
            own.ranker,
            *(Figure(f"{value:.4f}", value == best[name]) for name, value in own.metrics.items()),
            *([] if own.judged is None else [Figure(f"{own.judged:.0%}")]),
            *(_NONE if ms is None else Figure(f"{ms:,.1f}") for ms in (own.median_ms, own.p95_ms)),
        ]
        for own in results
    ]
    header = ["ranker", *best, *[f"judged@{TOP}"] * bool(best), "median ms", "p95 ms"]
    what = "Scores" if best else "Times"
    return Table(f"{what} over {count_queries(comparison.queries)}", header, rows)


def differences(comparison: Comparison) -> Table:
    test = ", by the sequential test" * comparison.sequential
    return Table(
        f"Difference from {comparison.rankers[0].ranker} in {comparison.metric}{test}",
        ["ranker", "difference", "95% interval", "p (Holm)", "won", "tied", "lost"],
        [[own.ranker, *_tested(own.difference)] for own in comparison.rankers if own.difference],
    )


def reasons(comparison: Comparison) -> Table:
    def ceiling(result: RankerResult) -> Figure:
        return Figure(f"{result.ceiling[str(comparison.metric)]:.4f}") if result.ceiling else _NONE

    return Table(
        f"Relevant documents outside the top {TOP}, and the most {comparison.metric} that "
        "reordering could give",
        ["ranker", *HEADINGS.values(), "ceiling"],
        [
            [own.ranker, *(Figure(f"{own.lost[reason]:,}") for reason in HEADINGS), ceiling(own)]
            for own in comparison.rankers
        ],
    )


def each_loss(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            result.ranker,
            own.query,
            own.document,
            Figure(str(own.rank or "-")),
            own.reason,
            own.stage or "",
        ]
        for result in comparison.rankers
        for own in result.losses
    ]
    return Table("Each loss", ["ranker", "query", "document", "rank", "reason", "stage"], rows)


def agreement(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for own in comparison.agreement:
        shares = own.overlap, own.rank_biased_overlap, own.same_first_hit
        rows.append([*own.rankers, *(Figure(f"{share:.0%}") for share in shares)])
    header = ["ranker", "and", "overlap", "rank-biased overlap", "same first hit"]
    return Table(f"Agreement on the top {TOP}", header, rows)


def disputes(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            own.query,
            shortened(own.text, _QUERY_CHARACTERS),
            Figure(f"{own.rank_biased_overlap:.0%}"),
        ]
        for own in comparison.disputed[:_DISPUTES]
        if own.rank_biased_overlap < 1
    ]
    return Table(
        "The queries that they disagree on most", ["query", "text", "rank-biased overlap"], rows
    )


def shortened(text: str, size: int) -> str:
    return " ".join(text[:size].split()) + "…" * (len(text) > size)


def _tested(own: Difference) -> list[Figure]:
    return [
        Figure(f"{own.mean:+.4f}", own.is_significant),
        _NONE if own.low is None else Figure(f"{own.low:+.3f} to {own.high:+.3f}"),
        Figure("<0.001" if own.p_holm < 0.001 else f"{own.p_holm:.3f}", own.is_significant),
        *(Figure(f"{count:,}") for count in (own.won, own.tied, own.lost)),
    ]

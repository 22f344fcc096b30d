"""A comparison as Markdown, LaTeX or CSV. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, fields
from typing import Any

from searchlab.errors import UsageError
from searchlab.evaluation.comparison_data import ComparisonData, RankerResult
from searchlab.evaluation.latex_table import latex_table
from searchlab.evaluation.losses import Loss
from searchlab.evaluation.result_tables import Cell, ResultTable, tables
from searchlab.evaluation.significance import Difference
from searchlab.messages import printable


def as_text(comparison: ComparisonData, style: str, with_losses: bool, with_timings: bool) -> str:
    if style == "latex":
        return latex_table(comparison, with_losses, with_timings)
    if style == "csv":
        header, *rows = _records(comparison, with_losses)
        if judge := comparison.judge:  # On every row, since rows get copied.
            header = [*header, "labels", "judge"]
            rows = [[*row, judge.labels, judge.model] for row in rows]
        return _csv([header, *rows])
    if style != "markdown":
        raise UsageError(f"The format must be csv, latex or markdown, not {style!r}.")
    estimate = [comparison.full_embed.note] if comparison.full_embed else []
    notes = map(_markdown_text, [*comparison.caveats, *estimate, comparison.verdict])
    parts = [*map(_markdown, tables(comparison, with_losses)), *notes]
    return "\n\n".join(parts) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]|^[#+-]", r"\\\g<0>", printable(text))


def _markdown(table: ResultTable) -> str:
    def show(cell: Cell) -> str:
        if isinstance(cell, str):
            return _markdown_text(cell)
        return f"**{cell.text}**" if cell.is_strong else cell.text

    rule = ["--:" if table.is_numeric(column) else "---" for column in range(len(table.header))]
    rows = [map(show, table.header), rule, *(map(show, row) for row in table.rows)]
    return "\n".join([show(table.title), "", *(f"| {' | '.join(row)} |" for row in rows)])


def _records(comparison: ComparisonData, with_losses: bool) -> Iterator[Sequence[Any]]:
    """The header, then a row for each ranker, each loss, or without judgments each query."""
    if comparison.metric is None:
        yield ["query", "text", "rank_biased_overlap"]
        yield from map(astuple, comparison.disputed)
    elif with_losses:
        yield ["ranker", *(field.name for field in fields(Loss))]
        for result in comparison.rankers:
            yield from ([result.ranker, *astuple(loss)] for loss in result.losses)
    else:
        rows = [_flat(result, comparison.metric) for result in comparison.rankers]
        yield [name for name, _ in rows[0]]
        yield from ([value for _, value in row] for row in rows)


def _flat(result: RankerResult, metric: str) -> list[tuple[str, Any]]:
    gain, names = result.difference, [field.name for field in fields(Difference)]
    return [
        ("ranker", result.ranker),
        *result.metrics.items(),
        *((name.replace("mean", "difference"), getattr(gain, name, None)) for name in names),
        *((name, getattr(result, name)) for name in ("judged", "median_ms", "p95_ms")),
        ("ceiling", result.ceiling and result.ceiling[metric]),
        *result.lost.items(),
    ]


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    def safe(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        # A spreadsheet runs what starts like a formula, also after what it takes for a separator.
        return re.sub(r"(^|;)(?=[\s\"]*[-+=@])", r"\1'", printable(cell))

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(safe, row) for row in rows])
    return text.getvalue()

"""A comparison as one table for a paper. It needs only the package booktabs."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.evaluation import result_tables
from searchlab.evaluation.comparison_data import ComparisonData
from searchlab.evaluation.cross_validation import FOLDS
from searchlab.evaluation.latex_text import (
    breakable_text,
    latex_text,
    missing_characters,
    text_width,
)
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.result_tables import Figure, ResultTable
from searchlab.evaluation.significance import LEVEL, Difference, differences
from searchlab.evaluation.verdict import count_queries
from searchlab.messages import plural, shortened

log = logging.getLogger(__name__)

_HIGHER, _LOWER = r"$^{\uparrow}$", r"$^{\downarrow}$"
# The page of the class article, in ems and lines of \small.
_PAGE_WIDTH, _PAGE_LINES = 36.3, 46
_GAP = 1.3  # between columns
_BOLD = 1.15  # how much wider that is
_LEAST_NAME, _MOST_HEADING = 10, 7  # Text that is wider than this may be wrapped.
# LaTeX first sets a caption on one line, and fails if that is over 1,600 ems long.
_MOST_CAVEATS = 900


class _Column(NamedTuple):
    heading: str
    cells: list[str]  # in LaTeX
    width: float


class _Content(NamedTuple):
    kind: str  # which begins the caption and the label
    names: list[str]
    columns: list[_Column]
    legend: list[str]  # sentences, in LaTeX


def latex_table(comparison: ComparisonData, with_losses: bool, with_timings: bool) -> str:
    """The scores, or the counts of the losses, or without judgments how far the rankers agree."""
    if comparison.metric is None and comparison.agreement:
        content = _counted("Agreement", result_tables.agreement(comparison))
    elif comparison.metric and with_losses:
        content = _counted("Losses", result_tables.reasons(comparison))
    else:
        content = _scores(comparison, with_timings or comparison.metric is None)
    kind, names, columns, _ = content
    name_width = max(map(text_width, [*names, "Ranker"]))
    panels = _panels(columns, _PAGE_WIDTH - min(name_width, _LEAST_NAME))
    room = _PAGE_WIDTH - _width(panels)
    caption = " ".join(_caption(comparison, content))
    name_lines = sum(math.ceil(text_width(name) / room) for name in names)
    _warn_of_limits(comparison, len(panels) * (name_lines + 2) + len(caption) / 70)

    if name_width <= room:
        first, cells = "l", list(map(latex_text, names))
    else:
        first = rf"p{{\dimexpr\linewidth-{_width(panels) + 1:.1f}em\relax}}"
        cells = [rf"\raggedright\hangindent=1em {breakable_text(name)}" for name in names]
    rows = [line for panel in panels for line in (r"\midrule", *_rows(cells, panel))]
    collection = _collection(comparison)
    title = comparison.labelled(f"{kind} on {collection}")
    label = "-".join([kind.lower(), *re.findall("[A-Za-z0-9]+", collection)])
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption[{{{breakable_text(title)}}}]{{{caption}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip\small",
        rf"\begin{{tabular}}{{@{{}}{first}{'r' * len(panels[0])}}}",
        r"\toprule",
        *rows[1:],
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _scores(comparison: ComparisonData, with_timings: bool) -> _Content:
    names = [result.ranker for result in comparison.rankers]
    columns, legend = list(_metric_columns(comparison) if comparison.metric else ()), []
    if len(names) > 1:
        test = "sequential test, valid at any stop" if comparison.sequential else "$t$-test"
        by = f", by more than {comparison.margin:.2f}" * bool(comparison.margin)
        legend = [
            "The best of each column is in bold.",
            f"{_HIGHER} and {_LOWER} mark a score significantly higher or lower than the first "
            f"row's{by} (two-sided paired {test}, Holm-corrected within each metric, "
            f"$p < {LEVEL}$).",
        ]
    if with_timings:
        columns += _time_columns(comparison)
        legend.append("Times are for one query at a time.")
    return _Content("Rankers", names, columns, legend)


def _counted(kind: str, table: ResultTable) -> _Content:
    """One of the terminal's tables, in which nothing is best and nothing is tested."""
    names = [" and ".join(cell for cell in row if isinstance(cell, str)) for row in table.rows]
    figures = ([cell.text for cell in row if isinstance(cell, Figure)] for row in table.rows)
    headings = [heading for place, heading in enumerate(table.header) if table.is_numeric(place)]
    columns = [
        _Column(heading, list(map(latex_text, shown)), _column_width(heading, shown))
        for heading, *shown in zip(headings, *figures, strict=True)
    ]
    return _Content(kind, names, columns, [breakable_text(f"{table.title}.")])


def _metric_columns(comparison: ComparisonData) -> Iterator[_Column]:
    results = comparison.rankers
    metrics = Metrics(results[0].metrics)
    for name in metrics.names:
        baseline, *others = (np.array([*result.per_query[name].values()]) for result in results)
        gains = differences(baseline, others, comparison.sequential, comparison.margin)
        marks = ["", *map(_mark, gains)]
        digits = 0 if metrics.is_count(name) else 4
        values = [result.metrics[name] for result in results]
        yield _column(name, values, digits, max if metrics.is_quality(name) else None, marks)


def _time_columns(comparison: ComparisonData) -> Iterator[_Column]:
    results = comparison.rankers
    no_marks = [""] * len(results)
    yield _column("Median ms", [result.median_ms for result in results], 2, min, no_marks)
    yield _column("p95 ms", [result.p95_ms for result in results], 2, min, no_marks)


def _mark(gain: Difference) -> str:
    """It takes no room, so that the digits stay in line."""
    return rf"\rlap{{{_HIGHER if gain.mean > 0 else _LOWER}}}" if gain.is_significant else ""


def _column(
    heading: str,
    values: Sequence[float | None],
    digits: int,
    best_of: Callable[[list[float]], float] | None,
    marks: list[str],
) -> _Column:
    shown = ["--" if value is None else f"{value:,.{digits}f}" for value in values]
    known = [value for value in values if value is not None]
    best = f"{best_of(known):,.{digits}f}" if best_of and len(known) > 1 else None
    cells = [
        (rf"\textbf{{{text}}}" if text == best else text) + mark
        for text, mark in zip(shown, marks, strict=True)
    ]
    return _Column(heading, cells, _column_width(heading, shown))


def _column_width(heading: str, shown: list[str]) -> float:
    return max(min(text_width(heading), _MOST_HEADING), _BOLD * max(map(text_width, shown)))


def _panels(columns: list[_Column], room: float) -> list[list[_Column]]:
    """Columns that do not fit side by side go on in another panel below, as few as can be."""
    for count in range(1, len(columns) + 1):
        size = math.ceil(len(columns) / count)
        panels = [columns[start : start + size] for start in range(0, len(columns), size)]
        if _width(panels) <= room:
            break
    return panels


def _width(panels: list[list[_Column]]) -> float:
    return sum(
        _GAP + max(panel[place].width for panel in panels if place < len(panel))
        for place in range(len(panels[0]))
    )


def _rows(names: list[str], panel: list[_Column]) -> Iterator[str]:
    yield " & ".join(["Ranker", *(_heading(column.heading) for column in panel)]) + r" \\"
    yield r"\midrule"
    for cells in zip(names, *(column.cells for column in panel), strict=True):
        # Without a group, booktabs would read a name's opening "(" as an option of the rule.
        yield "{}" * cells[0].startswith("(") + " & ".join(cells) + r" \\"


def _heading(text: str) -> str:
    if text_width(text) <= _MOST_HEADING:
        return latex_text(text)
    return rf"\parbox[b]{{{_MOST_HEADING}em}}{{\raggedleft {breakable_text(text)}}}"


def _collection(comparison: ComparisonData) -> str:
    """A cluster's hosts do not belong in a paper."""
    return comparison.evidence.index_name.rpartition("/")[2]


def _caption(comparison: ComparisonData, content: _Content) -> Iterator[str]:
    documents = plural(comparison.evidence.documents, "document")
    yield (
        f"{content.kind} on {breakable_text(_collection(comparison))} "
        f"({documents}), over {count_queries(comparison.queries)}."
    )
    yield from content.legend
    caveats, width = list(_caveats(comparison)), 0.0
    for place, caveat in enumerate(caveats):
        if (width := width + text_width(caveat)) > _MOST_CAVEATS:
            omitted = plural(len(caveats) - place, "more caveat")
            log.warning("The caption has no room for %s; markdown has them all.", omitted)
            yield f"Omitted for room: {omitted}."
            break
        yield breakable_text(caveat)


def _caveats(comparison: ComparisonData) -> Iterator[str]:
    judges = [comparison.judge.note] if comparison.judge else []
    yield from judges  # It is first, so there is always room for it.
    if any("tuning" in result.settings for result in comparison.rankers):
        yield f"Tuned rows are scored by {FOLDS}-fold cross-validation."
    if absent := comparison.absent_queries:
        yield f"Left out, for being judged but not among the queries: {count_queries(absent)}."
    if absent := comparison.absent_documents:
        yield f"Judged but not in the index, and so missed: {plural(absent, 'document')}."
    yield from (caveat for caveat in comparison.caveats if caveat not in judges)


def _warn_of_limits(comparison: ComparisonData, lines: float) -> None:
    if lines > _PAGE_LINES:
        log.warning("This table may be taller than a page; use fewer rankers or metrics.")
    names = [_collection(comparison), *(result.ranker for result in comparison.rankers)]
    if missing := missing_characters(" ".join([*names, *comparison.caveats])):
        log.warning(
            "pdflatex has no %s, so the table shows each such character by its number.",
            shortened(" ".join(dict.fromkeys(missing)), 20),
        )

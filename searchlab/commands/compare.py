"""`searchlab compare`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from searchlab.commands import options
from searchlab.commands.terminal import console, plural, print_json, printable, show_progress

if TYPE_CHECKING:
    from searchlab.evaluation.comparison import Comparison


@click.command()
@options.index_argument
@click.argument("queries")
@click.argument("qrels")
@options.ranker_option("Repeat it for each row. Default: each that this index can run.")
@options.rerank_option
@options.query_field_option
@options.encoding_option
@options.format_option("text")
@options.quiet_option
def compare(
    name: str,
    queries: str,
    qrels: str,
    rankers: tuple[str, ...],
    rerank: str | None,
    query_fields: tuple[str, ...],
    encoding: str | None,
    style: str,
) -> None:
    """Measure rankers against relevance judgments.

    QUERIES is read as by `run`, and QRELS has judgments in BEIR's, TREC's or SMART's form.

    \b
    Example:
      searchlab compare sample corpora/sample/queries.jsonl corpora/sample/qrels/test.tsv
    """
    specs = options.specs_of(rankers, rerank)
    index = options.open_index(name)
    with show_progress() as progress:
        comparison = index.compare(
            queries, qrels, specs, query_fields=query_fields, encoding=encoding, progress=progress
        )
    if style == "json":
        print_json(asdict(comparison))
    else:
        _show(comparison)


def _show(comparison: Comparison) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    results = comparison.rankers
    best = {name: max(result.metrics[name] for result in results) for name in results[0].metrics}
    numbers = (Column(name, justify="right", no_wrap=True) for name in [*best, "ms/query"])
    table = Table(Column("ranker", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False)
    for result in results:
        cells = (
            Text(f"{value:.4f}", "bold" if value == best[name] else "")
            for name, value in result.metrics.items()
        )
        table.add_row(printable(result.ranker), *cells, f"{result.ms_per_query:.1f}")
    console().print(table)
    click.echo(f"\nMeans over {plural(comparison.queries, 'judged query', 'judged queries')}.")

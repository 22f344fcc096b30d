"""`searchlab compare`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.terminal import console, new_table, print_json, show_progress
from searchlab.files import expand_home
from searchlab.messages import printable

log = logging.getLogger(__name__)

_ORDER = "searchlab.order"


class _InOrder(click.Command):
    """The first row is the baseline, so it matters how --ranker and --run were interleaved."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        ctx.meta[_ORDER] = [option.name for option in given if option.name in ("rankers", "runs")]
        return super().parse_args(ctx, args)


@click.command(cls=_InOrder)
@options.index_argument
@click.argument("queries", required=False)
@click.argument("qrels", required=False)
@options.ranker_option("Repeat it for each row; the first is the baseline.")
@options.rerank_option
@click.option(
    "--run", "runs", metavar="FILE", multiple=True, help="A row from another tool's TREC run."
)
@click.option(
    "--metric", "metrics", metavar="NAME", multiple=True, help="Repeat it; the first is tested."
)
@click.option(
    "--judge",
    metavar="M",
    help="Have a model grade the top 10: `cross`, a cross-encoder, or an endpoint's chat model.",
)
@click.option("--tune", is_flag=True, help="Add rows with k1, b and weights cross-validated.")
@click.option(
    "--use-best",
    is_flag=True,
    help="Make a ranker the default if it clearly beats the present one; "
    "`default-ranker --clear` undoes it.",
)
@click.option("--losses", is_flag=True, help="List each relevant document outside the top 10.")
@click.option("--timings", is_flag=True, help="Add the times to a LaTeX table.")
@click.option(
    "--report", type=click.Path(dir_okay=False), metavar="FILE.html", help="Write a page."
)
@click.option(
    "--save-runs", type=click.Path(file_okay=False), metavar="DIR", help="Write the runs."
)
@options.query_field_option
@options.encoding_option
@options.foreign_options
@options.search_device_option
@options.output_options("text", "csv", "markdown", "latex")
def compare(
    name: str,
    queries: str | None,
    qrels: str | None,
    rankers: tuple[str, ...],
    rerank: str | None,
    runs: tuple[str, ...],
    use_best: bool,
    losses: bool,
    timings: bool,
    report: str | None,
    save_runs: str | None,
    device: str,
    style: str,
    **arguments: Any,
) -> None:
    """Say which ranker wins, by how much, and why the others lose.

    QUERIES is read as by `run`, and QRELS has judgments in BEIR's, TREC's or SMART's form. Without
    QRELS, it shows how far the rankers agree. With neither, it uses the queries and grades that the
    index keeps. A folder in BEIR's layout gives both.

    \b
    Examples:
      searchlab compare sample corpora/sample
      searchlab compare papers queries.jsonl qrels.tsv --run theirs.run --ranker hybrid
      searchlab compare papers queries.txt --judge cross
      searchlab compare papers
    """
    index = options.open_index(name, device)
    specs, files = options.specs_of(rankers, rerank, index, with_runs=True), list(map(Path, runs))
    inputs = [queries, qrels, *runs, *options.run_files(specs)]
    if queries is not None and (folder := expand_home(queries)).is_dir():
        inputs += map(
            str, [*folder.glob("*.jsonl*"), *folder.glob("*.parquet"), *folder.glob("qrels/*")]
        )
    elif queries is not None and qrels is arguments["judge"] is None and (use_best or losses):
        raise UsageError("--use-best and --losses need judgments.")
    if use_best and (files or specs) and all(map(searchlab.run_files, specs)):
        raise UsageError(
            "A run file cannot be the default; give --use-best a --ranker that has none."
        )
    order = click.get_current_context().meta[_ORDER]
    entrants = [(files if kind == "runs" else specs).pop(0) for kind in order] + specs
    if report:
        options.check_output(report, "the report", index, inputs)
    if save_runs:
        _check_folder(expand_home(save_runs).resolve(), index, inputs)
    arguments["against_default"] = use_best
    with show_progress() as progress:
        comparison = index.compare(queries, qrels, entrants, progress=progress, **arguments)
    for result in comparison.rankers:
        if tuning := result.settings.get("tuning"):
            log.info("Fitted on all the queries, %s is %s.", result.ranker, tuning["fitted_on_all"])
    try:
        _keep(index, comparison, report, save_runs)
    finally:  # The figures took long, so they are printed even if a file cannot be written.
        _print(comparison, style, losses, timings)


def _check_folder(folder: Path, index: searchlab.Index, inputs: list[str | None]) -> None:
    if folder == index.path.resolve():
        raise UsageError("The runs need a folder other than the index.")
    for path in (expand_home(given).resolve() for given in inputs if given):
        if path.parent == folder and searchlab.Comparison.saves_as(path.name):
            raise UsageError(f"Saving the runs there would destroy {path}; choose another folder.")


def _keep(
    index: searchlab.Index, comparison: searchlab.Comparison, report: str | None, runs: str | None
) -> None:
    if report:
        comparison.write_report(report)
        log.info("Wrote %s.", report)
    if runs:
        comparison.save_runs(runs)
        log.info("Wrote the runs and their settings to %s.", runs)
    if (promotion := comparison.promotion) and promotion.promoted:
        index.set_default_ranker(promotion.promoted)
        log.info("The default ranker is now %s, since %s.", promotion.promoted, promotion.reason)
    elif promotion:
        log.warning("The default ranker stays %s, since %s.", promotion.default, promotion.reason)


def _print(comparison: searchlab.Comparison, style: str, losses: bool, timings: bool) -> None:
    if style == "json":
        print_json(comparison.as_json())
    elif style == "text":
        _print_tables(comparison, losses)
    else:
        click.echo(comparison.as_text(style, losses=losses, timings=timings), nl=False)
        if style in ("csv", "latex"):
            if comparison.full_embed:
                log.info("%s", comparison.full_embed.note)
            if comparison.judge:
                log.info("%s", comparison.judge.note)
            log.info("%s", comparison.verdict)


def _print_tables(comparison: searchlab.Comparison, losses: bool) -> None:
    from rich.text import Text

    def styled(cell: Any) -> str | Text:
        if isinstance(cell, str):
            return printable(cell)
        return Text(cell.text, "bold" * cell.is_strong)

    for figures in comparison.tables(losses=losses):
        table = new_table()
        for column, heading in enumerate(figures.header):
            if figures.is_numeric(column):  # Names are wrapped, so that no figure is cut.
                parts = [*heading.split(), *(row[column][0] for row in figures.rows)]
                table.add_column(heading, justify="right", width=max(map(len, parts)))
            else:
                table.add_column(heading, overflow="fold")
        for row in figures.rows:
            table.add_row(*map(styled, row))
        click.secho(printable(figures.title), bold=True)
        console().print(table)
        click.echo()
    if comparison.full_embed:
        click.echo(printable(comparison.full_embed.note) + "\n")
    if comparison.judge:
        click.echo(printable(comparison.judge.note) + "\n")
    click.echo(printable(comparison.verdict))

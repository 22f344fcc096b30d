"""`searchlab run`."""

import sys
from pathlib import Path

import click

from searchlab.commands import options
from searchlab.errors import UsageError


@click.command()
@options.index_argument
@click.argument("queries")
@options.k_option(1000)
@options.ranker_option("Default: the one that `info` names.")
@options.rerank_option
@options.where_option
@options.query_field_option
@options.threads_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Write here, whole or not at all. Default: stdout.",
)
@options.encoding_option
@options.format_option("trec")
@options.quiet_option
def run(
    name: str,
    queries: str,
    k: int,
    rankers: tuple[str, ...],
    rerank: str | None,
    where: str | None,
    query_fields: tuple[str, ...],
    threads: int | None,
    output: str,
    encoding: str | None,
    style: str,
) -> None:
    """Search for every query in a file, and write a TREC run.

    QUERIES has records with an id and a text, TREC topics, or one query on each line.

    \b
    Example:
      searchlab run sample corpora/sample/queries.jsonl --ranker bm25 -o bm25.run
    """
    from searchlab.evaluation.runs import json_text, trec_text
    from searchlab.files import write_whole

    specs = options.specs_of(rankers, rerank)
    if len(specs) > 1:
        raise UsageError("A run has one ranker; `searchlab compare` takes several.")
    index = options.open_index(name)
    if output != "-":
        options.check_output(output, "the run", index, [queries])
    spec = specs[0] if specs else index.info().default_ranker
    rankings = index.run(
        queries, k, spec, threads, where=where, query_fields=query_fields, encoding=encoding
    )
    lines = json_text(rankings) if style == "json" else trec_text(rankings, spec)
    if output == "-":
        sys.stdout.writelines(lines)
    else:
        write_whole(Path(output), lines)

"""`searchlab run`."""

import sys
from typing import Any

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options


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
@options.output_options("trec")
def run(
    name: str,
    queries: str,
    rankers: tuple[str, ...],
    rerank: str | None,
    output: str,
    style: str,
    **arguments: Any,
) -> None:
    """Search for every query in a file, and write a TREC run.

    QUERIES has records with an id and a text, TREC topics, or one query on each line.

    \b
    Example:
      searchlab run sample corpora/sample/queries.jsonl --ranker bm25 -o bm25.run
    """
    specs = options.specs_of(rankers, rerank)
    if len(specs) > 1:
        raise UsageError("A run has one ranker; `searchlab compare` takes several.")
    index = searchlab.Index.open(name)
    if output != "-":
        options.check_output(output, "the run", index, [queries])
    spec = specs[0] if specs else index.default_ranker()
    rankings = index.run(queries, ranker=spec, **arguments)
    searchlab.write_run(
        rankings, sys.stdout if output == "-" else output, ranker=spec, format=style
    )

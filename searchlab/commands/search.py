"""`searchlab search`, `ask` and `run`."""

import logging
import sys
from typing import Any

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.hit_formats import print_hits, print_side_by_side
from searchlab.commands.terminal import print_json
from searchlab.messages import printable

log = logging.getLogger(__name__)

_NO_ANSWER = dict.fromkeys(("answer", "score", "start", "end", "source"))


# So that the query can be a flag, such as --dry-run.
@click.command(context_settings={"ignore_unknown_options": True})
@options.index_argument
@click.argument("words", metavar="[QUERY]", nargs=-1)
@options.k_option(10)
@options.ranker_option("Repeat it for lists side by side. Default: the one that `info` names.")
@options.rerank_option
@options.where_option
@click.option(
    "--sort", metavar="FIELD[:desc]", help="Order all documents that have a query word by a field."
)
@click.option("--fold/--no-fold", default=True, help="Make one hit of near-copies. Default: fold.")
@click.option("--syntax", is_flag=True, help="Read AND, OR, NOT, brackets, title: and prefix*.")
@click.option("--like", metavar="ID", help="Find documents like this one, in place of a query.")
@click.option("--image", metavar="FILE", help="Find pictures like this one, in place of a query.")
@click.option("--explain", is_flag=True, help="Show each stage's and each term's share.")
@click.option(
    "--passages", type=click.IntRange(min=1), metavar="N", help="Give the N best passages, whole."
)
@options.foreign_options
@options.search_device_option
@options.output_options("text", "grep", "ids", "jsonl")
def search(
    name: str,
    words: tuple[str, ...],
    rankers: tuple[str, ...],
    rerank: str | None,
    passages: int | None,
    device: str,
    style: str,
    **arguments: Any,
) -> None:
    """Show the documents that best answer a query. "Quoted words" are a phrase.

    \b
    Examples:
      searchlab search sample "I left my computer on the train"
      searchlab search sample "parental leave" --ranker tfidf --ranker rerank
      searchlab search sample --syntax '"sick leave" OR (title:holiday NOT public)'
    """
    is_by_example = arguments["like"] is not None or arguments["image"] is not None
    if not words and not is_by_example:
        raise UsageError("Give a query, or --like ID, or --image FILE.")
    if len(words) > 1 and (flags := [word for word in words if word.startswith("-")]):
        raise UsageError(
            f"There is no option {flags[0]}; if it is part of the query, quote the whole."
        )
    query = " ".join(words)
    index = options.open_index(name, device)
    specs = options.specs_of(rankers, rerank, index)
    if arguments["image"] == "-":
        arguments["image"] = sys.stdin.buffer
    arguments |= {"k": passages or arguments["k"], "passages": bool(passages)}
    if len(specs) > 1:
        lists = index.side_by_side(query, rankers=specs, **arguments)
        has_hits = any(found.hits for found in lists)
    else:
        hits = index.search(query, ranker=next(iter(specs), None), **arguments)
        has_hits = bool(hits)
    notice = None if is_by_example else index.notice(query, syntax=arguments["syntax"])
    if notice and has_hits:  # They look like any others, so --quiet must not hide this.
        log.warning("%s These hits are only the nearest by meaning.", notice.message)
    elif notice:
        log.info("%s", notice.message)
    if len(specs) > 1:
        print_side_by_side(lists, style, bool(passages) or arguments["explain"])
    else:
        print_hits(hits, style)
    if not has_hits:
        log.info("No document matches.")
    if corrected := index.suggest(query):
        log.info("Did you mean: %s", corrected)
    if not (specs or is_by_example or index.models() or index.saved_ranker()):
        log.info("To rank by meaning too, add `--ranker rerank`. Its first use downloads a model.")


@click.command()
@options.index_argument
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@click.option("--model", metavar="M", help="A qa model. Default: DistilBERT, tuned on SQuAD.")
@click.option("-k", type=int, default=5, show_default=True, help="How many passages to read.")
@options.ranker_option("It finds the passages. Default: the one that `info` names.")
@options.rerank_option
@options.where_option
@click.option("--min-score", type=float, metavar="X", help="Give no answer that scores lower.")
@options.foreign_options
@options.search_device_option
@options.output_options("text")
def ask(
    name: str,
    words: tuple[str, ...],
    rankers: tuple[str, ...],
    rerank: str | None,
    device: str,
    style: str,
    **arguments: Any,
) -> None:
    """Find the words in the documents that answer a question, or say that none do.

    \b
    Example:
      searchlab ask sample "Where is lost property kept?"
    """
    index = options.open_index(name, device)
    specs = options.specs_of(rankers, rerank, index)
    if len(specs) > 1:
        raise UsageError("ask takes one --ranker.")
    answer = index.ask(" ".join(words), ranker=next(iter(specs), None), **arguments)
    if style == "json":
        print_json(answer.as_json() if answer else _NO_ANSWER)
    elif answer:
        click.echo(click.style(printable(answer.text), bold=True) + "\n")
        print_hits([answer.source], style)
    else:
        click.echo("No answer was found.")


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
@options.foreign_options
@options.search_device_option
@options.output_options("trec")
def run(
    name: str,
    queries: str,
    rankers: tuple[str, ...],
    rerank: str | None,
    output: str,
    device: str,
    style: str,
    **arguments: Any,
) -> None:
    """Search for every query in a file, and write a TREC run.

    QUERIES has records with an id and a text, TREC topics, or one query on each line.

    \b
    Example:
      searchlab run sample corpora/sample/queries.jsonl --ranker bm25 -o bm25.run
    """
    index = options.open_index(name, device)
    specs = options.specs_of(rankers, rerank, index, with_runs=True)
    if len(specs) > 1:
        raise UsageError("A run has one ranker; `searchlab compare` takes several.")
    if output != "-":
        options.check_output(output, "the run", index, [queries, *options.run_files(specs)])
    [spec] = specs or options.specs_of((index.default_ranker(),))  # An index names no run file.
    rankings = index.run(queries, ranker=spec, **arguments)
    file = sys.stdout if output == "-" else output
    searchlab.write_run(rankings, file, ranker=spec, format=style)

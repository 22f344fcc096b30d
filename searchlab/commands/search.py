"""`searchlab search`."""

import logging
import sys
from typing import Any

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.hit_formats import FORMATS, print_side_by_side

log = logging.getLogger(__name__)


# So that the query can be a flag, such as --dry-run.
@click.command(context_settings={"ignore_unknown_options": True})
@options.index_argument
@click.argument("words", metavar="[QUERY]", nargs=-1)
@options.k_option(10)
@options.ranker_option("Repeat it for lists side by side. Default: the one that `info` names.")
@options.rerank_option
@options.where_option
@click.option("--syntax", is_flag=True, help="Read AND, OR, NOT, brackets, title: and prefix*.")
@click.option("--like", metavar="ID", help="Find documents like this one, in place of a query.")
@click.option("--image", metavar="FILE", help="Find pictures like this one, in place of a query.")
@click.option("--explain", is_flag=True, help="Show each stage's and each term's share.")
@click.option(
    "--passages", type=click.IntRange(min=1), metavar="N", help="Give the N best passages, whole."
)
@options.output_options("text", "grep", "ids", "jsonl")
def search(
    name: str,
    words: tuple[str, ...],
    rankers: tuple[str, ...],
    rerank: str | None,
    passages: int | None,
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
    specs = options.specs_of(rankers, rerank)
    index = searchlab.Index.open(name)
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
        FORMATS[style](hits)
    if not has_hits:
        log.info("No document matches.")
    if corrected := index.suggest(query):
        log.info("Did you mean: %s", corrected)

"""`searchlab search`."""

import logging
import sys
from functools import partial
from typing import Any

import click

from searchlab.commands import options
from searchlab.commands.hit_formats import FORMATS, print_side_by_side
from searchlab.errors import UsageError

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
@options.format_option("text", "grep", "ids", "jsonl")
@options.quiet_option
def search(
    name: str,
    words: tuple[str, ...],
    k: int,
    rankers: tuple[str, ...],
    rerank: str | None,
    passages: int | None,
    style: str,
    **asked: Any,
) -> None:
    """Show the documents that best answer a query. "Quoted words" are a phrase.

    \b
    Examples:
      searchlab search sample "I left my computer on the train"
      searchlab search sample "parental leave" --ranker tfidf --ranker rerank
      searchlab search sample --syntax '"sick leave" OR (title:holiday NOT public)'
    """
    if not words and asked["like"] is None and asked["image"] is None:
        raise UsageError("Give a query, or --like ID, or --image FILE.")
    if len(words) > 1 and (flags := [word for word in words if word.startswith("-")]):
        raise UsageError(
            f"There is no option {flags[0]}; if it is part of the query, quote the whole."
        )
    query = " ".join(words)
    specs = options.specs_of(rankers, rerank)
    index = options.open_index(name)
    if asked["image"] == "-":
        from searchlab.ingest.pictures import MAX_BYTES

        asked["image"] = sys.stdin.buffer.read(MAX_BYTES + 1)
    from searchlab.search import retrieval, search_request
    from searchlab.search.side_by_side import side_by_side
    from searchlab.store.snapshot import Reader

    explain = asked.pop("explain")
    request, reader = search_request.Request(query, **asked), Reader(index.path)
    count, as_passages = passages or k, bool(passages)
    if len(specs) > 1:
        columns = reader.read(
            lambda snapshot: side_by_side(snapshot, request, specs, count, as_passages, explain)
        )
        hits = [hit for column in columns for hit in column.hits]
        show = partial(print_side_by_side, columns, style, as_passages or explain)
    else:
        spec = next(iter(specs), None)
        hits = reader.read(
            lambda snapshot: retrieval.search(snapshot, request, count, spec, as_passages, explain)
        )
        show = partial(FORMATS[style], hits)
    unmatched = reader.read(lambda snapshot: search_request.unmatched(snapshot, request))
    if unmatched and hits:  # They look like any others, so --quiet must not hide this.
        log.warning("%s These hits are only the nearest by meaning.", unmatched.message)
    elif unmatched:
        log.info("%s", unmatched.message)
    show()
    if not hits:
        log.info("No document matches.")
    if corrected := reader.read(lambda snapshot: search_request.suggest(snapshot, query)):
        log.info("Did you mean: %s", corrected)

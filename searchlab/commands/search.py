"""`searchlab search`."""

from __future__ import annotations

import logging
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import click

from searchlab.commands import options
from searchlab.commands.terminal import console, print_json, printable
from searchlab.errors import UsageError

if TYPE_CHECKING:
    from searchlab.api.searching import Hit

log = logging.getLogger(__name__)

_JSON_FIELDS = ("rank", "id", "score", "title", "snippet", "metadata")
_TITLE_CHARACTERS = 200


# So that the query can be a flag, such as --dry-run.
@click.command(context_settings={"ignore_unknown_options": True})
@options.index_argument
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@options.k_option(10)
@options.ranker_option(
    "Repeat it for lists side by side. Default: rerank, or without vectors tfidf."
)
@options.rerank_option
@options.format_option("text")
@options.quiet_option
def search(
    name: str,
    words: tuple[str, ...],
    k: int,
    rankers: tuple[str, ...],
    rerank: str | None,
    style: str,
) -> None:
    """Show the documents that best answer a query.

    \b
    Examples:
      searchlab search sample "I left my computer on the train"
      searchlab search sample "parental leave" --ranker tfidf --ranker rerank
    """
    if len(words) > 1 and (flags := [word for word in words if word.startswith("-")]):
        raise UsageError(
            f"There is no option {flags[0]}; if it is part of the query, quote the whole."
        )
    query = " ".join(words)
    specs = options.specs_of(rankers, rerank)
    index = options.open_index(name)
    if len(specs) > 1:
        _show_side_by_side([(spec, index.search(query, k, spec)) for spec in specs], style)
    else:
        _show(index.search(query, k, specs[0] if specs else None), style)


def _show(hits: list[Hit], style: str) -> None:
    if style == "json":
        print_json(_as_json(hits))
        return
    if not hits:
        log.info("No document matches.")
    for hit in hits:
        title = click.style(_title(hit), bold=True)
        details = click.style(f"{printable(hit.id)}, score {hit.score:.3f}", dim=True)
        click.echo(f"{hit.rank:>2}. {title}\n    {details}\n    {_highlighted(hit)}\n")


def _show_side_by_side(lists: list[tuple[str, list[Hit]]], style: str) -> None:
    if style == "json":
        print_json([{"ranker": spec, "hits": _as_json(hits)} for spec, hits in lists])
        return
    from rich import box
    from rich.table import Column, Table

    columns = (Column(printable(spec), overflow="fold") for spec, _ in lists)
    table = Table(Column("#", justify="right"), *columns, box=box.SIMPLE_HEAD, show_edge=False)
    for rank, row in enumerate(zip_longest(*(hits for _, hits in lists)), 1):
        table.add_row(str(rank), *(_title(hit) if hit else "" for hit in row))
    console().print(table)


def _as_json(hits: list[Hit]) -> list[dict[str, Any]]:
    return [{field: getattr(hit, field) for field in _JSON_FIELDS} for hit in hits]


def _title(hit: Hit) -> str:
    title = printable(hit.title).strip() or printable(hit.id)
    return title if len(title) <= _TITLE_CHARACTERS else title[:_TITLE_CHARACTERS] + "…"


def _highlighted(hit: Hit) -> str:
    """click drops the colours when the output is not a terminal."""
    text = printable(hit.snippet)
    for start, end in reversed(hit.highlights):
        text = text[:start] + click.style(text[start:end], fg="yellow", bold=True) + text[end:]
    return text

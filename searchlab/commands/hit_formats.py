"""Print hits for people, editors and scripts."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from searchlab.analysis.terminal_codes import strip_terminal_codes, without_terminal_codes
from searchlab.commands.terminal import console, print_json
from searchlab.errors import UsageError
from searchlab.messages import printable, printable_lines

if TYPE_CHECKING:
    from rich.text import Text

    from searchlab.ranking.explanation import Explanation
    from searchlab.search.hits import Hit
    from searchlab.search.side_by_side import Column

log = logging.getLogger(__name__)

_TITLE_CHARACTERS = 200
_CHANGED = "has changed since it was indexed"


def _print_text(hits: list[Hit]) -> None:
    for hit in hits:
        where = hit.id
        if hit.path:
            place = f":{hit.line}" if hit.line else f", page {hit.page}" if hit.page else ""
            where = _near(hit.path) + place
        details = click.style(f"{printable(where)}, score {hit.score:.3f}", dim=True)
        if hit.changed:
            details += click.style(f" (the file {_CHANGED})", fg="red")
        lines = [details, _highlighted(hit), *(_tree(hit.explanation) if hit.explanation else ())]
        click.echo(f"{hit.rank:>2}. {click.style(_title(hit), bold=True)}")
        click.echo(indent("\n".join(lines), "    ") + "\n")


def _print_grep(hits: list[Hit]) -> None:
    for hit in hits:
        where = _near(hit.path) if hit.path else hit.id
        text = " ".join(strip_terminal_codes(hit.snippet).split())
        click.echo(printable(f"{where}:{hit.line or hit.page or 1}:{text}"))
        if hit.changed:
            log.warning("%s %s.", where, _CHANGED)


def _print_ids(hits: list[Hit]) -> None:
    for hit in hits:
        click.echo(printable(hit.id))


def _print_jsonl(hits: list[Hit]) -> None:
    for hit in hits:
        click.echo(json.dumps(hit.as_json()))


FORMATS: dict[str, Callable[[list[Hit]], None]] = {
    "text": _print_text,
    "grep": _print_grep,
    "ids": _print_ids,
    "jsonl": _print_jsonl,
    "json": lambda hits: print_json([hit.as_json() for hit in hits]),
}


def print_side_by_side(columns: list[Column], style: str, detailed: bool) -> None:
    """Details fit no table, so then the lists take turns."""
    if style == "json":
        print_json([column.as_json() for column in columns])
    elif style != "text":
        raise UsageError(f"--format {style} takes one ranker; --format json takes several.")
    elif detailed:
        for spec, hits, _ in columns:
            click.secho(f"{printable(spec)}\n", underline=True)
            _print_text(hits)
    else:
        from rich import box
        from rich.table import Table

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        table.add_column("#", justify="right")
        for place, (spec, _, _) in enumerate(columns):
            if place:
                table.add_column(justify="right", no_wrap=True)
            table.add_column(printable(spec), overflow="fold")
        cells = (zip(map(_arrow, own.moved), map(_title, own.hits), strict=True) for own in columns)
        for rank, row in enumerate(zip_longest(*cells), 1):
            shown: list[Text | str] = [own for pair in row for own in pair or ("", "")]
            table.add_row(str(rank), *shown[1:])
        console().print(table)


def _arrow(places: int | None) -> Text:
    from rich.text import Text

    if places is None:
        return Text("new", "cyan")
    if not places:
        return Text("=", "dim")
    return Text(f"↑{places}", "green") if places > 0 else Text(f"↓{-places}", "red")


def _near(path: str) -> str:
    own = Path(path)
    return str(own.relative_to(Path.cwd())) if own.is_relative_to(Path.cwd()) else path


def _title(hit: Hit) -> str:
    title = printable(strip_terminal_codes(hit.title)).strip() or printable(hit.id)
    return title if len(title) <= _TITLE_CHARACTERS else title[:_TITLE_CHARACTERS] + "…"


def _highlighted(hit: Hit) -> str:
    """click drops the colours when the output is not a terminal."""
    text, highlights = without_terminal_codes(hit.snippet, hit.highlights)
    text = printable_lines(text)
    for start, end in reversed(highlights):
        text = text[:start] + click.style(text[start:end], fg="yellow", bold=True) + text[end:]
    return text


def _tree(part: Explanation, depth: int = 0) -> Iterator[str]:
    notes = [f"own score {part.score:.4f}"] * (part.score != part.share) + [part.note]
    note = "; ".join(filter(None, notes))
    yield printable(f"{'  ' * depth}{part.share:7.4f}  {part.name}" + f" ({note})" * bool(note))
    for inner in part.parts:
        yield from _tree(inner, depth + 1)

"""Print hits for people, editors and scripts."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING
from urllib.parse import unquote

import click

from searchlab import UsageError
from searchlab.commands.terminal import console, hyperlink, new_table, print_json, shows_links
from searchlab.messages import clock_time, printable

if TYPE_CHECKING:
    from rich.text import Text

    from searchlab import Explanation, Hit, HitList

log = logging.getLogger(__name__)

_TITLE_CHARACTERS = 200
_COPIES = 5
_CHANGED = "has changed since it was indexed"
_WEB_PAGE = re.compile(r"(?i)\.x?html?(\.\w+)?\Z")


def print_hits(hits: Sequence[Hit], style: str) -> None:
    if style == "json":
        print_json([hit.as_json() for hit in hits])
        return
    for hit in hits:
        if style == "text":
            _print_text(hit)
        elif style == "grep":
            _print_grep(hit)
        else:
            click.echo(printable(hit.id) if style == "ids" else json.dumps(hit.as_json()))


def _print_text(hit: Hit) -> None:
    details = click.style(f"{hyperlink(_place(hit), hit.url)}, score {hit.score:.3f}", dim=True)
    if hit.changed:
        details += click.style(f" (the file {_CHANGED})", fg="red")
    # click drops the colours when the output is not a terminal.
    snippet = hit.highlighted(lambda match: click.style(match, fg="yellow", bold=True))
    lines = [details, snippet, *(_tree(hit.explanation) if hit.explanation else ())]
    if hit.copies:
        lines.insert(2, click.style(f"Also in {_copies(hit)}", dim=True))
    if section := hit.plain_section:
        lines.insert(0, click.style(section, fg="cyan"))
    click.echo(f"{hit.rank:>2}. {click.style(_title(hit), bold=True)}")
    click.echo(indent("\n".join(lines), "    ") + "\n")


def _place(hit: Hit) -> str:
    """A web page is read in a browser, where its lines mean nothing."""
    if hit.path is None:
        return hit.url or hit.id
    if hit.seconds is not None:
        return f"{_near(hit.path)}, at {clock_time(hit.seconds)}"
    if _WEB_PAGE.search(hit.path):
        _, sign, anchor = (hit.url or "").partition("#")
        return _near(hit.path) + sign + unquote(anchor)
    place = f":{hit.line}" if hit.line else f", page {hit.page}" if hit.page else ""
    return _near(hit.path) + place


def _copies(hit: Hit) -> str:
    shown = hit.copies[:_COPIES]
    links = (hyperlink(_near(copy.path) if copy.path else copy.id, copy.url) for copy in shown)
    rest = len(hit.copies) - len(shown)
    return ", ".join(links) + f" and {rest:,} more" * bool(rest)


def _print_grep(hit: Hit) -> None:
    where = _near(hit.path) if hit.path else hit.id
    time = "" if hit.seconds is None else f"[{clock_time(hit.seconds)}] "
    click.echo(printable(f"{where}:{hit.line or hit.page or 1}:{time}{hit.plain_snippet}"))
    if hit.changed:
        log.warning("%s %s.", where, _CHANGED)


def print_side_by_side(columns: list[HitList], style: str, detailed: bool) -> None:
    """Passages and explanations do not fit in a table, so those lists are printed in sequence."""
    if style == "json":
        print_json([column.as_json() for column in columns])
    elif style != "text":
        raise UsageError(f"--format {style} takes one ranker; --format json takes several.")
    elif detailed:
        for column in columns:
            click.secho(f"{printable(column.ranker)}\n", underline=True)
            print_hits(column.hits, style)
    else:
        table = new_table()
        table.add_column("#", justify="right")
        for place, column in enumerate(columns):
            if place:
                table.add_column(justify="right", no_wrap=True)
            table.add_column(printable(column.ranker), overflow="fold")
        cells = ([(_arrow(hit.moved), _cell(hit)) for hit in column.hits] for column in columns)
        for rank, row in enumerate(zip_longest(*cells), 1):
            shown: list[Text | str] = [cell for pair in row for cell in pair or ("", "")]
            table.add_row(str(rank), *shown[1:])
        console().print(table)


def _cell(hit: Hit) -> Text:
    from rich.style import Style
    from rich.text import Text

    link = Style(link=hit.url if shows_links() else None)
    section = hit.plain_section if hit.seconds is None else clock_time(hit.seconds)
    return Text.assemble((_title(hit), link), (section and f" › {section}", "cyan"))


def _arrow(places: int | None) -> Text:
    from rich.text import Text

    if places is None:
        return Text("new", "cyan")
    if not places:
        return Text("=", "dim")
    return Text(f"↑{places}", "green") if places > 0 else Text(f"↓{-places}", "red")


def _near(path: str) -> str:
    file = Path(path)
    return str(file.relative_to(Path.cwd())) if file.is_relative_to(Path.cwd()) else path


def _title(hit: Hit) -> str:
    title = hit.plain_title
    return title if len(title) <= _TITLE_CHARACTERS else title[:_TITLE_CHARACTERS] + "…"


def _tree(part: Explanation, depth: int = 0) -> Iterator[str]:
    notes = [f"own score {part.score:.4f}"] * (part.score != part.share) + [part.note]
    note = "; ".join(filter(None, notes))
    yield printable(f"{'  ' * depth}{part.share:7.4f}  {part.name}" + f" ({note})" * bool(note))
    for inner in part.parts:
        yield from _tree(inner, depth + 1)

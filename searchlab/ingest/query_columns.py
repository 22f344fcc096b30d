"""Find the queries in a table whose header has none of the usual names, or that has no header."""

import logging
import re
from collections.abc import Iterable

from searchlab.ingest.fields import plain_name
from searchlab.ingest.records.headers import (
    Cells,
    Header,
    are_headings,
    figure_columns,
    first_full_row,
    read_head,
    trimmed,
)
from searchlab.ingest.records.tables import CellTable

log = logging.getLogger(__name__)

# As Google Analytics, Search Console, Ads, Matomo, Algolia and shops head their reports.
HEADINGS = (
    *("search_term", "search_terms", "searchterm", "search_query", "search_queries"),
    *("searchquery", "search_keyword", "search_phrase", "search_text", "search_string"),
    *("query_text", "query_string", "top_queries", "queries", "questions", "keyword", "keywords"),
)
_QUERY_WORD = re.compile(
    r"(?:^|_)(?:search(?:es|ed)?|quer(?:y|ies)|questions?|keywords?|terms?|phrases?|q)(?:$|_)"
)
_NOT_THE_QUERY = re.compile(r"(?:^|_)(?:id|no|type|category|count|date|time|page|url|volume)$")


def likely_heading(names: Iterable[str]) -> str | None:
    """The only name with a word like "search" in it."""
    found = [
        name
        for name in names
        if _QUERY_WORD.search(plain := plain_name(name)) and not _NOT_THE_QUERY.search(plain)
    ]
    return found[0] if len(found) == 1 else None


def guess_header(table: CellTable, id_names: Iterable[str]) -> tuple[Header, str | None]:
    """The header, and the name in it of the queries' column, if that can be told."""
    head, gaps = read_head(table.rows())
    rows = [trimmed(cells) for cells in head]
    if not any(rows):
        return table.header, None
    start = table.header.rows - 1 if table.header.recognised else first_full_row(rows)
    if max(map(len, rows)) == 1 and gaps.count(True) == 1 and gaps.index(True) < len(rows) - 2:
        # In one column, only a blank row tells a title from what follows it.
        start = gaps.index(True) if _is_header(rows[gaps.index(True) :]) else 0
    first, below = rows[start], rows[start + 1 :]
    if table.header.recognised or _is_header(rows[start:]):
        figures = figure_columns(below)
        names = [name for place, name in enumerate(first) if name and place not in figures]
        names = [name for name in names if plain_name(name) not in id_names]
        names = [name for name in names if not _NOT_THE_QUERY.search(plain_name(name))]
        name = names[0] if len(names) == 1 else likely_heading(names)
        if name and len(first) == 1 and not likely_heading(first):
            doubt = "if it is a query, put the heading 'query' above it"
            log.warning("%s: %.60r is taken for a heading; %s.", table.file, name, doubt)
        elif name:
            log.info("%s: the queries are in the column %r.", table.file, name)
        return Header(1, start + 1, head[start]), name
    cells = _unheaded_columns(rows, len(head[start]))
    if "text" not in cells:
        return table.header, None
    if are_headings(rows[0]) and not any(map(str.isdigit, rows[0][0])):
        query = (rows[0] + cells)[cells.index("text")]
        log.warning("%s has no header that is known, so %.60r is a query.", table.file, query)
    return Header(0, 0, cells), "text"


def _is_header(rows: list[Cells]) -> bool:
    first, *below = rows
    if not below or first[0][:1].isdigit():
        return False
    figures = [place for place in figure_columns(below) if place < len(first)]
    if figures:
        return not set(figures) & set(figure_columns([first])) and any(first[n] for n in figures)
    if not are_headings(first) or any(re.search(r"[0-9?]", cell) for cell in first):
        return False
    is_styled = all(cell[:1].isupper() or "_" in cell for cell in first if cell)
    if likely_heading(first) and (is_styled or len(first[-1].split()) == 1 < len(first)):
        return True
    if len(first) > 1 and all(re.search("[0-9]", cells[0]) for cells in below if cells):
        return True  # The ids have digits, and what is above them has none.
    is_plain_below = not any(cells[-1][:1].isupper() for cells in below if cells)
    return is_styled and is_plain_below


def _unheaded_columns(rows: list[Cells], width: int) -> Cells:
    """An id and a query, or a query and its counts."""
    names = [""] * width
    firsts = [cells[0] for cells in rows if cells]
    figures = figure_columns(rows)
    words = [place for place in range(1, max(map(len, rows))) if place not in figures]
    are_codes = all(re.search("[0-9]", cell) and len(cell.split()) < 3 for cell in firsts)
    is_wide = width > 1 and max(map(len, rows)) > 1
    if is_wide and (are_codes or (words and not any(" " in cell for cell in firsts))):
        names[0] = "id"
        names[min(words[0] if words else 1, width - 1)] = "text"
    elif not words or not is_wide:
        names[0] = "text"
    elif width == 2 and all(len(cells[0]) < len(cells[1]) for cells in rows if len(cells) == 2):
        names = ["id", "text"]
    return names

"""Tell a table's header from the title above it and from the records below it."""

import re
from collections.abc import Iterable, Sequence
from statistics import multimode
from typing import NamedTuple

from searchlab.errors import Place
from searchlab.ingest.fields import BadRecordError, Wanted, find_field

Cells = list[str]  # stripped; a blank row has none
Row = tuple[Place, Cells | BadRecordError]

HEADER_WITHIN = 30
_MAX_HEADING_WORDS = 4
_MAX_WIDE_TITLE_ROWS = 2
# MS MARCO's passages and queries, and its documents.
_HEADERLESS = {2: ["id", "text"], 4: ["id", "url", "title", "text"]}
_GENERIC_NAME = re.compile(r"(col|column|field|v|x|unnamed:)[_ ]?[0-9]+", re.IGNORECASE)
_FIGURE = re.compile(r"[-+−(<>$€£ ]*[0-9][-+0-9.,:/'’\sTZ%$€£)]*")


class Header(NamedTuple):
    recognised: int  # how many of the wanted fields it names
    rows: int  # that come before the records, the blank ones apart
    cells: Cells


class _EarlyRow(NamedTuple):
    cells: Cells  # up to the last one that is filled
    score: int  # how many of the wanted fields it names
    names_text: bool
    follows_gap: bool


def find_header(rows: Iterable[Row], wanted: Wanted) -> Header:
    """The early row that names the most wanted fields, if what is above it can be a title."""
    head, gaps = read_head(rows)
    width = max(map(len, head), default=0)
    named = [names[0] for names in wanted if len(names) == 1]
    numbers = [name for names in wanted for name in names if _is_column_number(name, width)]
    if is_numbered := bool(numbers) and set(named) <= set(numbers):
        # A column's number that is only one of several names gives way to a header.
        wanted = [] if named else [[n for n in names if n not in numbers] for names in wanted]
    early = [_early_row(cells, gap, wanted) for cells, gap in zip(head, gaps, strict=True)]
    candidates = [place for place, row in enumerate(early) if row.score]
    for place in sorted(candidates, key=lambda n: (-early[n].score, -len(early[n].cells))):
        row, below = early[place], early[place + 1 :]
        is_record = not find_field(row.cells, named) and _is_like_records(row, below, wanted)
        if not is_record and _can_be_title(early[:place], row, below):
            return Header(row.score, place + 1, head[place])
    table = [row.cells for row in early]
    columns = _usual_columns(table)
    # Where no id is wanted, a first column of prose is a source text, a question, or unknown.
    is_prose = any(" " in cells[0] or not cells[0].isascii() for cells in table if cells)
    numbered = Header(0, 0, [str(number) for number in range(1, width + 1)])
    if is_numbered or (columns and is_prose and not any("id" in names for names in wanted)):
        return numbered
    if columns and not _is_text_then_label(table):
        return Header(0, 0, columns + [""] * (usual_width(head) - len(columns)))
    place = first_full_row(table)
    # A row that was refused for a header must not become one by default.
    return numbered if place in candidates else Header(0, place + 1, head[place] if head else [])


def read_head(rows: Iterable[Row]) -> tuple[list[Cells], list[bool]]:
    """The first rows that are not blank, a bad one as empty; and whether a blank precedes each."""
    head: list[Cells] = []
    gaps, gap = [], False
    for _, cells in rows:
        if cells != []:
            head.append(cells if isinstance(cells, list) else [])
            gaps.append(gap)
        gap = cells == []
        if len(head) == HEADER_WITHIN:
            break
    return head, gaps


def trimmed(cells: Cells) -> Cells:
    return cells[: max((place for place, cell in enumerate(cells, 1) if cell), default=0)]


def usual_width(table: Sequence[Cells]) -> int:
    """The commonest width of the later rows, since a title may be longer than a short table."""
    return max(multimode(len(cells) for cells in table[len(table) // 2 :] if cells), default=0)


def first_full_row(table: Sequence[Cells]) -> int:
    width = usual_width(table)
    for place, cells in enumerate(table):
        if len(cells) >= width and sum(map(bool, cells)) >= min(2, width):
            return place
    return 0


def is_figure(cell: str) -> bool:
    """A number, an amount, a date or a time."""
    return _FIGURE.fullmatch(cell) is not None


def figure_columns(table: Sequence[Cells]) -> list[int]:
    """The places of the columns that hold figures alone."""
    verdicts: dict[int, bool] = {}
    for cells in table:
        for place, cell in enumerate(cells):
            if cell:
                verdicts[place] = verdicts.get(place, True) and is_figure(cell)
    return [place for place, verdict in verdicts.items() if verdict]


def are_headings(cells: Cells) -> bool:
    """Short names, each different. pandas and R leave the first one out."""
    names = cells[1:] if cells[:1] == [""] else cells
    return len(set(names)) == len(names) and all(
        0 < len(name.split()) <= _MAX_HEADING_WORDS and not is_figure(name) for name in names
    )


def _is_column_number(name: str, width: int) -> bool:
    """A larger number, such as a year, is a heading."""
    return name.isdecimal() and len(name) < 6 and int(name) <= max(width, 99)


def _early_row(cells: Cells, follows_gap: bool, wanted: Wanted) -> _EarlyRow:
    found = [find_field(cells, names) is not None for names in wanted]
    return _EarlyRow(trimmed(cells), sum(found), found[-1:] == [True], follows_gap)


def _is_like_records(row: _EarlyRow, below: list[_EarlyRow], wanted: Wanted) -> bool:
    """Whether a cell such as "review" is only a value, in a table with no header."""
    others = [other.cells for other in below if other.cells and other.cells != row.cells]
    if not others or find_field(row.cells, wanted[0]):
        return False
    for place, cell in enumerate(row.cells):
        column = [cells[place] for cells in others if place < len(cells)]
        # A later heading may be a year or a count, but hardly a fraction or a date above others.
        is_value = re.search("[0-9]" if place == 0 else "[0-9][-.,:/][0-9]", cell)
        if is_value and column and all(_shape(other) == _shape(cell) for other in column):
            return True
        is_repeated = column.count(cell) >= max(2, len(others) / 3)
        if row.score == 1 and is_repeated and any(find_field([cell], names) for names in wanted):
            return True
    return False


def _shape(cell: str) -> str:
    return re.sub("[0-9]+", "0", cell)


def _can_be_title(above: list[_EarlyRow], header: _EarlyRow, below: list[_EarlyRow]) -> bool:
    """A title is narrower than the table. A row as wide gives way only to clear evidence."""
    records = [row.cells for row in below if row.cells != header.cells]
    width = usual_width(records)
    rivals = [row for row in above if _is_rival(row, header, width)]
    if not rivals:
        return True
    if not are_headings(header.cells) or header.score <= max(row.score for row in rivals):
        return False
    is_set_off = header.follows_gap and not (below and below[0].follows_gap)
    is_all_known = header.score == len(header.cells) > 1
    headings = [
        row
        for row in rivals
        if are_headings(row.cells) and not any(map(_GENERIC_NAME.fullmatch, row.cells))
    ]
    if any(row.names_text for row in headings):
        return is_set_off and is_all_known
    if headings and any(row.score for row in below if row.cells != header.cells):
        return False  # The names of fields are this table's values.
    is_short = len(rivals) <= _MAX_WIDE_TITLE_ROWS
    if figures := figure_columns(records):
        # Rows with figures in the same columns are records, unless they are 0, 1, 2 from pandas.
        fitting = [row for row in rivals if set(figures) <= set(figure_columns([row.cells]))]
        is_apart = is_set_off or all(row.cells[:2] == ["0", "1"] for row in fitting)
        return is_apart and (is_short or is_all_known or is_set_off)
    if is_set_off:
        return is_short or is_all_known
    return is_short and header.score > 1 and (is_all_known or not headings)


def _is_rival(row: _EarlyRow, header: _EarlyRow, width: int) -> bool:
    if sum(map(bool, row.cells)) < min(2, len(header.cells)):
        return row.names_text and len(row.cells) == width
    if row.names_text and are_headings(row.cells) and len(row.cells) >= width:
        return True
    return row.score > 1 or len(row.cells) >= len(header.cells)


def _usual_columns(table: list[Cells]) -> Cells:
    """The columns' names, if the first row is a record of a known layout with no header."""
    width = usual_width(table)
    if width not in _HEADERLESS or not table[0]:
        return []
    first = next(cells for cells in table if len(cells) >= width)
    if width == 4:
        return _HEADERLESS[4] if table[0][1:2] and table[0][1].startswith("http") else []
    if all(map(_GENERIC_NAME.fullmatch, first)):
        return []
    seconds = [cells[1] for cells in table[1:] if len(cells) > 1]
    is_id = any(map(str.isdigit, first[0]))
    is_text = len(first[1].split()) > 3 and not (seconds and all(map(is_figure, seconds)))
    return _HEADERLESS[2] if is_id or is_text else []


def _is_text_then_label(table: list[Cells]) -> bool:
    """Read as an id and a text, such a table would have only its labels searched."""
    pairs = [cells for cells in table if len(cells) == 2]
    first, second = (sum(len(cells[place].split()) for cells in pairs) for place in (0, 1))
    return first > 2 * second

"""What CSV files and spreadsheets share: find the header, and make records of the rows below."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from searchlab.errors import Place, UnreadableError
from searchlab.ingest.fields import BadRecordError, Record, TypedRecord, Wanted, find_field
from searchlab.ingest.options import ReaderOptions
from searchlab.ingest.records.cells import Column

log = logging.getLogger(__name__)

Cells = list[Any]  # stripped, with "" for an empty one
Row = tuple[Place, Cells | BadRecordError]  # never blank

HEADER_WITHIN = 30
# MS MARCO's passages and queries, and its documents.
_HEADERLESS = {2: ["id", "text"], 4: ["id", "url", "title", "text"]}
_GENERIC_NAME = re.compile(r"(col|column|field|v|x)[_ ]?[0-9]+", re.IGNORECASE)


class Header(NamedTuple):
    recognised: int  # how many of the wanted fields it names
    rows: int  # that come before the records
    cells: list[str]


def find_header(rows: Iterator[Row], wanted: Wanted) -> Header:
    """The early row that names the most wanted fields. What is above it is a title."""
    head = [cells if isinstance(cells, list) else [] for _, cells in islice(rows, HEADER_WITHIN)]
    texts = [[str(cell) for cell in cells] for cells in head] or [[]]
    named = [names[0] for names in wanted if len(names) == 1]
    has_numbers = any(name.isdigit() for names in wanted for name in names)
    if is_numbered := has_numbers and all(map(str.isdigit, named)):
        # A column's number that is only one of several names gives way to a header.
        wanted = [] if named else [[own for own in names if not own.isdigit()] for names in wanted]
    scores = [sum(find_field(cells, names) is not None for names in wanted) for cells in texts]
    widths = [sum(map(bool, cells)) for cells in texts]
    best = max(range(len(texts)), key=lambda row: (scores[row], widths[row]))
    first = texts[0][: max(map(_filled_width, texts))]
    # A lone match below a row that is as wide is a record whose text happens to be "title".
    if scores[best] > 1 or (scores[best] and max(widths[:best], default=0) < widths[best]):
        return Header(scores[best], best + 1, texts[best])
    is_record = _is_headerless_record(first)
    # Where no id is wanted, a first column of prose is a source text, a question, or unknown.
    is_prose = any(" " in cells[0] or not cells[0].isascii() for cells in texts if cells)
    if is_numbered or (is_record and is_prose and not any("id" in names for names in wanted)):
        return Header(0, 0, [str(number) for number in range(1, max(map(len, texts)) + 1)])
    if is_record:
        return Header(0, 0, _HEADERLESS[len(first)] + [""] * (len(texts[0]) - len(first)))
    best = widths.index(max(widths))
    return Header(0, best + 1, texts[best])


def _is_headerless_record(cells: list[str]) -> bool:
    if len(cells) == 4:
        return cells[1].startswith("http")
    if len(cells) != 2 or all(_GENERIC_NAME.fullmatch(cell) for cell in cells):
        return False
    return any(map(str.isdigit, cells[0])) or len(cells[1].split()) > 3


def _filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def choose_table(file: str, columns: dict[str, list[str]], wanted: Wanted, chosen: str) -> str:
    """The table or sheet that was asked for, or else the only one, or the only one with text."""
    if chosen and (name := find_field(columns, [chosen])):
        return name
    likely = [name for name, own in columns.items() if find_field(own, wanted[-1])] or [*columns]
    if len(likely) == 1 and not chosen:
        return likely[0]
    names = ", ".join(map(repr, columns))
    raise UnreadableError(file, f"choose among {names} with --table" if names else "it is empty")


def to_records(
    file: str,
    read_rows: Callable[[], Iterator[Row]],
    header: Header,
    wanted: Wanted,
    options: ReaderOptions,
    likely_decimal: str = "point",
) -> Iterator[Record]:
    """The rows are read twice: first for the types of the columns that are not wanted as text."""
    names = _column_names(header.cells)
    roles = {names.index(name) for usual in wanted if (name := find_field(names, usual))}
    columns = {
        place: Column(options.dates, options.decimal)
        for place in range(len(names))
        if place not in roles
    }

    def body() -> Iterator[Row]:
        for place, cells in islice(read_rows(), header.rows, None):
            if isinstance(cells, BadRecordError):
                yield place, cells
            elif cells != header.cells:  # Files joined by `cat` repeat it.
                yield place, _fit(cells, len(names), max(roles, default=0) + 1)

    _survey(body(), columns)
    for place, column in columns.items():
        if doubt := column.settle(likely_decimal):
            log.warning("%s: the column %r is kept as text, since %s.", file, names[place], doubt)
    unnamed = [place for place in columns if not header.cells[place]]
    for row, cells in body():
        if isinstance(cells, BadRecordError):
            yield row, cells
            continue
        record = TypedRecord(zip(names, cells, strict=True))
        record.written = dict(record)
        for place, column in columns.items():
            if isinstance(cells[place], str):
                record[names[place]] = column.read(cells[place])
        for place in unnamed:  # Padding, or the row numbers that pandas and R write first.
            if cells[place] == "" or (place == 0 and str(cells[0]).isdecimal()):
                del record[names[place]], record.written[names[place]]
        yield row, record


def _column_names(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or "column"
        while name in names or (name == "column" and not cell):
            name = f"{name}_{number}"
        names[name] = None
    return list(names)


def _fit(cells: Cells, width: int, least: int) -> Cells | BadRecordError:
    if len(cells) == width:
        return cells
    if len(cells) < least or any(cell != "" for cell in cells[width:]):
        cure = "; quote a cell that holds the separator" * (len(cells) > width)
        return BadRecordError(f"the table has {width} columns, and this row {len(cells)}{cure}")
    return (cells + [""] * width)[:width]


def _survey(rows: Iterator[Row], columns: dict[int, Column]) -> None:
    for _, cells in rows:
        columns = {place: column for place, column in columns.items() if column.readings}
        if not columns:
            return
        for place, column in columns.items():
            if isinstance(cells, list) and isinstance(cells[place], str):
                column.see(cells[place])

"""What CSV files and spreadsheets share: the rows below the header become records."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.fields import BadRecordError, Record, TypedRecord, Wanted, find_field
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.cells import ColumnReader, SheetCell
from searchlab.ingest.records.headers import Cells, Header, Row
from searchlab.messages import plural

log = logging.getLogger(__name__)


class CellTable(NamedTuple):
    file: str
    rows: Callable[[], Iterator[Row]]  # all of them, from the start each time
    header: Header
    likely_decimal: str = "point"


def choose_table(file: str, columns: dict[str, list[str]], wanted: Wanted, chosen: str) -> str:
    """The table or sheet that was asked for, or else the only one, or the only one with text."""
    if chosen and (name := find_field(columns, [chosen])):
        return name
    likely = [name for name, cells in columns.items() if find_field(cells, wanted[-1])]
    if len(likely or columns) == 1 and not chosen:
        return next(iter(likely or columns))
    if not columns:
        raise UnreadableError(file, "it is empty")
    names = ", ".join(map(repr, columns if chosen else likely or columns))
    cause = f"it has no {chosen!r}, only {names}" if chosen else f"it has several tables: {names}"
    hint = "Choose one with `table=...`, or save it on its own."
    raise UnreadableError(file, cause).with_hint(hint)


def text_records(table: CellTable, wanted: Wanted) -> Iterator[Record]:
    """Records in which every cell is the text that is shown."""
    names = _column_names(table.header.cells)
    unnamed = [place for place, heading in enumerate(table.header.cells) if not heading]
    for row, cells in _body(table, _roles(names, wanted), announces=True):
        if isinstance(cells, BadRecordError):
            yield row, cells
            continue
        record = TypedRecord(zip(names, map(str, cells), strict=True))
        for place in unnamed:
            if not cells[place] or (place == 0 and cells[0].isdecimal()):
                del record[names[place]]
        yield row, record


def typed_records(table: CellTable, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    """The rows are read twice: first for the types of the columns that are not wanted as text."""
    names = _column_names(table.header.cells)
    roles = _roles(names, wanted)
    columns = {
        place: ColumnReader(table.likely_decimal, options)
        for place in range(len(names))
        if place not in roles
    }
    _survey(_body(table, roles), columns)
    for place, column in columns.items():
        if doubt := column.settle():
            name = names[place]
            log.warning("%s: the column %r is kept as text, since %s.", table.file, name, doubt)
    unnamed = [place for place in columns if not table.header.cells[place]]
    has_row_numbers = 0 in unnamed and _counts_rows(_body(table, roles))
    for row, cells in _body(table, roles, announces=True):
        if isinstance(cells, BadRecordError):
            yield row, cells
            continue
        record = TypedRecord(zip(names, cells, strict=True))
        record.written = dict(record)
        for place, column in columns.items():
            record[names[place]] = column.read(cell := cells[place])
            if isinstance(cell, SheetCell):
                record.written[names[place]] = cell.stored
        for place in roles:
            record[names[place]] = str(cells[place])
        for place in unnamed:
            name = names[place]
            if not cells[place] or (place == 0 and has_row_numbers):
                del record[name], record.written[name]
            elif place == 0 and str(record.written[name]).isdecimal():
                del record.written[name]  # It may be a row's number, which is no part of an id.
        yield row, record


def _column_names(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = str(cell) or "column"
        while name in names or (name == "column" and not cell):
            name = f"{name}_{number}"
        names[name] = None
    return list(names)


def _roles(names: list[str], wanted: Wanted) -> set[int]:
    return {names.index(name) for usual in wanted if (name := find_field(names, usual))}


def _body(table: CellTable, roles: set[int], announces: bool = False) -> Iterator[Row]:
    header, least, repeats = table.header, max(roles, default=0) + 1, 0
    rows = (row for row in table.rows() if row[1] != [])
    title = list(islice(rows, header.rows))[:-1]
    if announces and title:
        _announce_title(table.file, title)
    for place, cells in rows:
        if isinstance(cells, BadRecordError):
            yield place, cells
        elif header.rows and cells == header.cells:  # Files joined by `cat` repeat it.
            repeats += 1
        else:
            yield place, _fit(cells, len(header.cells), least)
    if announces and repeats:
        log.info("%s: passed over %s of the header.", table.file, plural(repeats, "repeat"))


def _announce_title(file: str, title: list[Row]) -> None:
    rows = [[*filter(None, cells)] if isinstance(cells, list) else ["?"] for _, cells in title]
    widest = max(rows, key=len)
    # A row of several cells is less surely a title.
    level = logging.WARNING if len(widest) > 1 else logging.INFO
    count, example = plural(len(rows), "row"), ", ".join(widest)
    log.log(level, "%s: passed over %s above the header, as a title: %.60r.", file, count, example)


def _fit(cells: Cells, width: int, least: int) -> Cells | BadRecordError:
    if len(cells) == width:
        return cells
    if len(cells) < least or any(cells[width:]):
        cure = "; quote a cell that holds the separator, or give the last column a heading"
        cause = f"the table has {width} columns, and this row {len(cells)}"
        return BadRecordError(cause + cure * (len(cells) > width))
    return (cells + [""] * width)[:width]


def _survey(rows: Iterator[Row], columns: dict[int, ColumnReader]) -> None:
    for _, cells in rows:
        columns = {place: column for place, column in columns.items() if column.is_open}
        if not columns:
            return
        if isinstance(cells, list):
            for place, column in columns.items():
                column.see(cells[place])


def _counts_rows(rows: Iterator[Row]) -> bool:
    """Whether the first column has the row numbers that pandas and R write, in any order."""
    count = largest = 0
    for _, cells in rows:
        count += 1
        if isinstance(cells, list):
            if not cells[0].isdecimal() or len(cells[0]) > 12 or cells[0] != str(int(cells[0])):
                return False
            largest = max(largest, int(cells[0]))
    return largest <= count

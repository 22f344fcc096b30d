"""CSV and TSV, with any usual separator."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.options import ReaderOptions
from searchlab.ingest.records.tables import HEADER_WITHIN, Header, Row, find_header, to_records

Line = tuple[int, str]


def read_delimited(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS))
    separator, header = find_layout(file, wanted)
    return to_records(
        file.name,
        lambda: _rows(file, file.lines(), separator),
        header,
        wanted,
        options,
        # Semicolons are what a spreadsheet writes where the comma may be the decimal mark.
        "" if separator == ";" else "point",
    )


def find_layout(file: InputFile, wanted: Wanted) -> tuple[str, Header]:
    """The separator that cuts most rows alike; of several, the one that reveals a header."""
    head = list(enumerate(file.head.split("\n"), 1))
    layouts = {}
    for separator in ",\t;|" if file.suffix == ".csv" else "\t,;|":
        lines = ((number, line + "\n") for number, line in head)
        rows = list(islice(_rows(file, lines, separator), HEADER_WITHIN))
        header = find_header(iter(rows), wanted)
        widths = Counter(len(cells) for _, cells in rows if isinstance(cells, list))
        alike = widths[len(header.cells)] * (len(header.cells) > 1)
        # Prose has commas, and even words like "title" between them, but no tab on every line.
        is_tabbed = separator == "\t" and alike == len(rows) > 0
        layouts[separator, is_tabbed, header.recognised, alike] = header
    best = max(layouts, key=lambda layout: layout[1:])
    return best[0], layouts[best]


def _rows(file: InputFile, lines: Iterable[Line], separator: str) -> Iterator[Row]:
    unread, width = _Lines(iter(lines)), 0
    for number, line in unread:
        cells: list[str] | BadRecordError
        if '"' in line:
            cells, line = _quoted_row(line, unread, separator)
        else:
            cells = line.split(separator)
        if fault := (cells if isinstance(cells, BadRecordError) else file.check(line)):
            yield number, fault
        elif isinstance(cells, list) and any(cells := [cell.strip() for cell in cells]):
            if len(cells) < width and not line.endswith("\n"):
                yield number, BadRecordError("the last row is short, as if half written")
            else:
                yield number, cells
            width = len(cells)


def _quoted_row(
    line: str, unread: "_Lines", separator: str
) -> tuple[list[str] | BadRecordError, str]:
    """The row's cells and its text. Many TSV files quote nothing, so there a quote may be text."""
    further: list[Line] = []

    def feed() -> Iterator[str]:
        yield line
        for next_line in unread:
            further.append(next_line)
            yield next_line[1]

    try:
        cells = next(csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True))
        tabs = {text.count("\t") for _, text in further if text.strip()}
        is_whole_alone = separator == "\t" and max(len(cells) - 1, 1) <= line.count("\t")
        swallowed_rows = is_whole_alone and tabs == {line.count("\t")}
        if not swallowed_rows:
            return cells, line + "".join(text for _, text in further)
    except csv.Error:
        if separator != "\t":
            unread.put_back(further)
            return BadRecordError("a quote is not closed, or text follows the closing one"), line
    unread.put_back(further)
    return line.split(separator), line


class _Lines(Iterator[Line]):
    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._returned: deque[Line] = deque()

    def __next__(self) -> Line:
        return self._returned.popleft() if self._returned else next(self._lines)

    def put_back(self, lines: list[Line]) -> None:
        self._returned.extendleft(reversed(lines))

"""CSV and TSV, with any usual separator."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.headers import Header, Row, find_header, read_head
from searchlab.ingest.records.tables import CellTable

Line = tuple[int, str]

_HEAD_CHARACTERS = 1 << 19


@contextmanager
def open_delimited(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[CellTable]:
    separator, header = find_layout(file, wanted)
    # Semicolons are what a spreadsheet writes where the comma may be the decimal mark.
    decimal = "" if separator == ";" else "point"
    yield CellTable(file.name, lambda: _rows(file, file.lines(), separator), header, decimal)


def find_layout(file: InputFile, wanted: Wanted) -> tuple[str, Header]:
    """The separator that cuts most rows alike; of several, the one that reveals a header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS))
    lines = _first_lines(file)
    layouts = {}
    for separator in ",\t;|" if file.suffix == ".csv" else "\t,;|":
        header = find_header(_rows(file, lines, separator), wanted)
        head, _ = read_head(_rows(file, lines, separator))
        alike = Counter(map(len, head))[len(header.cells)] * (len(header.cells) > 1)
        # Prose has commas, and even words like "title" between them, but no tab on every line.
        is_tabbed = separator == "\t" and alike == len(head) > 0
        layouts[separator, is_tabbed, header.recognised, alike] = header
    best = max(layouts, key=lambda layout: layout[1:])
    return best[0], layouts[best]


def _first_lines(file: InputFile) -> list[Line]:
    """Unlike the file's head, they keep the tab that follows an empty first cell."""
    lines: list[Line] = []
    size = 0
    for number, line in file.lines():
        if lines or line.strip():
            lines.append((number, line[:_HEAD_CHARACTERS].removesuffix("\n") + "\n"))
            if (size := size + len(line)) > _HEAD_CHARACTERS:
                break
    return lines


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
        else:
            yield number, []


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

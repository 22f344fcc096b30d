"""One sheet of an Excel workbook, as it is shown."""

import io
import logging
import re
import warnings
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from itertools import islice
from typing import Any, BinaryIO, NamedTuple
from xml.parsers import expat

import openpyxl  # type: ignore[import-untyped]
from openpyxl.cell.read_only import ReadOnlyCell  # type: ignore[import-untyped]
from openpyxl.utils import coordinate_to_tuple, range_boundaries  # type: ignore[import-untyped]
from openpyxl.worksheet._reader import WorkSheetParser  # type: ignore[import-untyped]

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.package import XML_ERRORS, Package, open_package
from searchlab.ingest.fields import Wanted, iso_text
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.cells import SheetCell
from searchlab.ingest.records.headers import HEADER_WITHIN, Cells, Header, Row, find_header, trimmed
from searchlab.ingest.records.number_formats import shown_number, shown_time
from searchlab.ingest.records.tables import CellTable, choose_table
from searchlab.messages import plural

log = logging.getLogger(__name__)

_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")  # how Excel spells a control character
_MAX_COLUMNS = 16_384
_STRICT = b"http://purl.oclc.org/ooxml/"  # how the namespaces of Strict Open XML begin
_STRICT_NAME = re.compile(re.escape(_STRICT) + rb"(\w+)/")
_TRANSITIONAL_NAME = rb"http://schemas.openxmlformats.org/\1/2006/"


class _Merge(NamedTuple):
    """Rows count from 1, as they are shown, and columns from 0. Both ends are inside."""

    top: int
    left: int
    bottom: int
    right: int


class _SheetStructure:
    """What openpyxl does not tell of a sheet that it streams: merges, formulas and hidden rows."""

    def __init__(self, xml: BinaryIO) -> None:
        self.columns: set[int] = set()  # that have a value
        self.merges: list[_Merge] = []
        self.hidden_rows = self.formulas = 0
        self.hidden_columns: list[range] = []
        self.unsaved: list[str] = []  # the formulas with no value
        self.zeros: list[str] = []  # the formulas whose value is 0
        self._row, self._column = 0, -1
        self._cell: dict[str, str] = {}
        self._has_formula = self._is_in_value = False
        self._value: str | None = None
        parser = expat.ParserCreate()  # It reads a sheet about a quarter faster than iterparse.
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.ParseFile(xml)
        self.merges.sort()
        self.width = max(self.columns, default=-1) + 1

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        is_hidden = attributes.get("hidden") in ("1", "true")
        if tag == "c":
            reference = attributes.get("r")
            self._column = coordinate_to_tuple(reference)[1] - 1 if reference else self._column + 1
            self._cell, self._has_formula, self._value = attributes, False, None
        elif tag in ("v", "t"):
            self._is_in_value, self._value = True, self._value or ""
        elif tag == "f":
            self._has_formula = True
        elif tag == "row":
            self._row, self._column = int(float(attributes.get("r", self._row + 1))), -1
            self.hidden_rows += is_hidden
        elif tag == "col" and is_hidden:
            columns = range(int(attributes["min"]) - 1, min(int(attributes["max"]), _MAX_COLUMNS))
            self.hidden_columns.append(columns)
        elif tag == "mergeCell":
            left, top, right, bottom = range_boundaries(attributes["ref"])
            self.merges.append(_Merge(top, left - 1, bottom, right - 1))

    def _text(self, text: str) -> None:
        if self._is_in_value:
            self._value = self._value or text

    def _end(self, tag: str) -> None:
        self._is_in_value = False
        if tag.rpartition(":")[2] != "c":
            return
        if self._value:
            self.columns.add(self._column)
        if self._has_formula:
            self.formulas += 1
            name = self._cell.get("r", f"row {self._row}")
            is_empty_text = self._value == "" and self._cell.get("t") in ("str", "inlineStr")
            if not self._value and not is_empty_text:
                self.unsaved.append(name)
            elif self._value == "0":
                self.zeros.append(name)


@contextmanager
def open_sheet(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[CellTable]:
    with open_workbook(file) as (_, workbook):
        sheet = _choose_sheet(file.name, workbook, wanted, options.table)
        structure = _read_structure(file.name, workbook, sheet)
        _report_hidden(file.name, structure)
        header, joined = _find_header(sheet, structure, wanted)
        yield CellTable(file.name, lambda: _placed(_rows(sheet, structure, joined)), header)


@contextmanager
def open_workbook(file: InputFile) -> Iterator[tuple[Package, Any]]:
    """Its parts, and openpyxl's view of them."""
    with open_package(file) as package:
        package.check_xml()
        data = _transitional(package)
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
                workbook = openpyxl.load_workbook(data, read_only=True, data_only=True)
            with closing(workbook):
                yield package, workbook
        except (*XML_ERRORS, OSError, SyntaxError, TypeError) as error:
            raise UnreadableError(file.name, f"it is not a sound workbook ({error})") from None


def shown_rows(file: str, workbook: Any, sheet: Any) -> Iterator[list[str]]:
    """Only the cells that are stored. `iter_rows` would pad them, up to billions of empty ones."""
    _read_structure(f"{file}, {sheet.title}", workbook, sheet)
    with sheet._get_source() as xml, warnings.catch_warnings(action="ignore"):
        formats = workbook._date_formats, workbook._timedelta_formats
        parser = WorkSheetParser(xml, sheet._shared_strings, True, workbook.epoch, *formats)
        for _, cells in parser.parse():
            yield [_shown(ReadOnlyCell(sheet, **cell)) for cell in cells]


def _transitional(package: Package) -> BinaryIO:
    """The file in the namespaces that openpyxl knows."""
    if _STRICT not in package.read("_rels/.rels"):
        return package.file.raw
    with zipfile.ZipFile(converted := io.BytesIO(), "w") as archive:
        for part, member in package.members.items():
            data = _STRICT_NAME.sub(_TRANSITIONAL_NAME, package.read(part))
            archive.writestr(member.filename, data)
    return converted


def _read_structure(shown_name: str, workbook: Any, sheet: Any) -> _SheetStructure:
    with sheet._get_source() as xml:
        structure = _SheetStructure(xml)
    _report_formulas(shown_name, structure, workbook)
    return structure


def _choose_sheet(file: str, workbook: Any, wanted: Wanted, chosen: str) -> Any:
    """A hidden sheet is read only by its name."""
    columns = {}
    for sheet in workbook.worksheets:
        if chosen or sheet.sheet_state == "visible":
            columns[sheet.title] = find_header(_placed(_unmerged_rows(sheet)), wanted).cells
    columns = {name: cells for name, cells in columns.items() if cells}
    hidden = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state != "visible"]
    if hidden and not chosen:
        log.info("%s: hidden sheets are not read: %s.", file, ", ".join(map(repr, hidden)))
    return workbook[choose_table(file, columns, wanted, chosen)]


def _report_formulas(file: str, structure: _SheetStructure, workbook: Any) -> None:
    cure = "open the workbook in a spreadsheet program, recalculate it and save it"
    if cells := structure.unsaved:
        count = plural(len(cells), "formula has", "formulas have")
        log.warning("%s: %s no saved value (%s); %s.", file, count, _listed(cells), cure)
    # Libraries that calculate nothing save a 0, and ask for a calculation when the file is opened.
    is_uncalculated = workbook.calculation and workbook.calculation.fullCalcOnLoad
    if is_uncalculated and len(cells := structure.zeros) == structure.formulas > 0:
        doubt = "every formula's saved value is 0, as if it was never calculated"
        log.warning("%s: %s (%s); %s.", file, doubt, _listed(cells), cure)


def _report_hidden(file: str, structure: _SheetStructure) -> None:
    """A filter or a folded group only hides them for a while, and a saved CSV has them too."""
    columns = sum(len(structure.columns.intersection(span)) for span in structure.hidden_columns)
    counts = {"hidden row": structure.hidden_rows, "hidden column": columns}
    if hidden := " and ".join(plural(count, noun) for noun, count in counts.items() if count):
        log.warning("%s: the sheet is read with its %s.", file, hidden)


def _listed(cells: list[str]) -> str:
    return ", ".join(cells[:5]) + ", ..." * (len(cells) > 5)


def _find_header(sheet: Any, structure: _SheetStructure, wanted: Wanted) -> tuple[Header, set[int]]:
    """The header, and the columns that have a heading, which share a merged cell's value."""
    header = find_header(_placed(_rows(sheet, structure, set())), wanted)
    padding = [""] * (structure.width - len(header.cells))
    if not header.rows:
        return header._replace(cells=header.cells + padding), set()
    rows = (row for row in _rows(sheet, structure, set()) if row[1])
    head = dict(islice(rows, 2 * HEADER_WITHIN))
    top = list(head)[header.rows - 1]
    # Headings that are merged downwards make a header of several rows.
    crossing = [merge for merge in structure.merges if merge.top <= top <= merge.bottom]
    bottom = max([top, *(merge.bottom for merge in crossing)])
    numbers = [number for number in head if number <= bottom]
    last = head[numbers[-1]]
    lowest = [cell or above for cell, above in zip(last, head[top], strict=True)]
    groups = {
        column: head[merge.top][merge.left]
        for merge in structure.merges
        if merge.top in numbers and merge.bottom >= top - 1 and merge.left < merge.right
        if merge.right - merge.left + 1 < structure.width or merge.bottom >= top  # not a title
        for column in structure.columns.intersection(range(merge.left, merge.right + 1))
    }
    cells = [cell or groups.get(column, "") for column, cell in enumerate(lowest)]
    for column, group in groups.items():
        if lowest[column] not in ("", group) and lowest.count(lowest[column]) > 1:
            cells[column] = f"{group} {lowest[column]}"
    headed = {column for column, cell in enumerate(lowest) if cell}
    return Header(header.recognised, len(numbers), cells), headed


def _placed(rows: Iterator[tuple[int, Cells]]) -> Iterator[Row]:
    return ((f"row {number}", cells) for number, cells in rows)


def _rows(sheet: Any, structure: _SheetStructure, headed: set[int]) -> Iterator[tuple[int, Cells]]:
    """A merged cell's value is in each of its rows, and in each of its `headed` columns."""
    width = structure.width
    coming = deque(merge for merge in structure.merges if merge.left < width)
    current: list[tuple[_Merge, str]] = []
    for number, cells in _unmerged_rows(sheet):
        is_blank = not cells
        cells += [""] * (width - len(cells))
        while coming and coming[0].top <= number:
            merge = coming.popleft()
            current.append((merge, cells[merge.left]))
        current = [(merge, value) for merge, value in current if merge.bottom >= number]
        for merge, value in current:
            is_banner = merge.left == 0 and merge.right + 1 >= width > 2
            for column in range(merge.left, min(merge.right + 1, width)):
                is_shared = column == merge.left or (column in headed and not is_banner)
                cells[column] = value if is_shared else ""
        yield number, [] if is_blank else cells


def _unmerged_rows(sheet: Any) -> Iterator[tuple[int, Cells]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the sheet short.
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, trimmed([_shown(cell) for cell in row])


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)).strip("\r"), value).strip()
    if isinstance(value, bool):
        return SheetCell.of(str(value).upper(), value, value)
    if isinstance(value, date):
        return SheetCell.of(iso_text(value), value, iso_text(value))
    if isinstance(value, time | timedelta):
        shown = shown_time(value, cell.number_format)
        return SheetCell.of(shown, value, shown)
    return SheetCell.of(shown_number(value, cell.number_format), value)

"""One sheet of an Excel workbook."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.compression import open_zip
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.options import ReaderOptions
from searchlab.ingest.records.tables import Row, choose_table, find_header, to_records


def read_xlsx(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    with open_zip(file.name, file.raw), _workbook(file) as workbook:
        headers = {sheet.title: find_header(_rows(sheet), wanted) for sheet in workbook.worksheets}
        columns = {name: header.cells for name, header in headers.items() if header.cells}
        name = choose_table(file.name, columns, wanted, options.table)
        rows = partial(_rows, workbook[name], len(headers[name].cells))
        yield from to_records(file.name, rows, headers[name], wanted, options)


@contextmanager
def _workbook(file: InputFile) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "files", file.name)
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            workbook = openpyxl.load_workbook(file.raw, read_only=True, data_only=True)
        with closing(workbook):
            yield workbook
    except (KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise UnreadableError(file.name, f"it is not a sound workbook ({error})") from None


def _rows(sheet: Any, width: int = 0) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the sheet short.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_cell(value) for value in values]
        if any(cell != "" for cell in cells):
            yield f"row {number}", cells + [""] * (width - len(cells))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("_x000D_", "").strip()  # Excel's escape for a carriage return.
    return "" if value is None else value

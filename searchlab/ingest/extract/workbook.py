"""An Excel workbook as one document: its sheets' rows as they are shown, then notes and shapes."""

from collections.abc import Iterator
from typing import Any

from searchlab.ingest.extract.drawings import drawing_text
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.package import Package, part_name
from searchlab.ingest.extract.pieces import Sheet, join_sheets, table_row
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.records.xlsx import open_workbook, shown_rows


def read_workbook(file: InputFile) -> Extracted:
    with open_workbook(file) as (package, workbook):
        sheets = (
            Sheet(sheet.title, _lines(package, workbook, sheet), sheet.sheet_state != "visible")
            for sheet in workbook.worksheets
        )
        return join_sheets(file, package.office_title(), sheets)


def _lines(package: Package, workbook: Any, sheet: Any) -> Iterator[str]:
    yield from map(table_row, shown_rows(package.file.name, workbook, sheet))
    part = part_name(sheet._worksheet_path)
    yield from _comments(package, part)
    for drawing in package.all_linked(part, "drawing"):
        for each in (drawing, *package.all_linked(drawing, "chart")):
            yield drawing_text(package.parse(each))


def _comments(package: Package, part: str) -> Iterator[str]:
    threaded = set()
    for thread in map(package.parse, package.all_linked(part, "threadedComment")):
        for comment in thread:
            threaded.add(comment.get("ref"))
            yield comment.findtext("text", "")
    for notes in map(package.parse, package.all_linked(part, "comments")):
        for note in notes.iter("comment"):
            if note.get("ref") not in threaded:  # Each thread has a copy for older programs.
                yield "".join(run.text or "" for run in note.iter("t"))

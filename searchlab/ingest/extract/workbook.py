"""An Excel workbook as one document: its sheets' rows as they are shown, then notes and shapes."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from searchlab.ingest.extract.drawings import drawing_text
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.package import Package
from searchlab.ingest.extract.pieces import Sheet, join_sheets, table_row
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.records.xlsx import open_workbook, shown_rows


def read_workbook(file: InputFile) -> Extracted:
    with open_workbook(file) as (package, workbook):
        return join_sheets(file, package.office_title(), _sheets(package, workbook))


def _sheets(package: Package, workbook: Any) -> Iterator[Sheet]:
    """One for each tab. A tab may hold only a chart, which openpyxl lists apart."""
    main = package.linked("", "officeDocument", "xl/workbook.xml")
    grids = {sheet.title: sheet for sheet in workbook.worksheets}
    for tab in package.parse(main).iterfind("sheets/sheet"):
        name, link = tab.get("name", ""), package.links(main).get(tab.get("id", ""))
        rows = shown_rows(package.file.name, workbook, grids[name]) if name in grids else ()
        lines = chain(map(table_row, rows), _notes_and_shapes(package, link.part) if link else ())
        yield Sheet(name, lines, tab.get("state", "visible") != "visible")


def _notes_and_shapes(package: Package, part: str) -> Iterator[str]:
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

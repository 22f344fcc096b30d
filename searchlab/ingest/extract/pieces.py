"""Joins a file's slides, sheets, chapters or cells into one text, with a section for each."""

import logging
import re
from collections.abc import Iterable
from typing import NamedTuple

from searchlab.ingest.extract.extracted import NO_LINES, Extracted, Layout
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import Heading

log = logging.getLogger(__name__)

# What programs call a deck or a sheet that nobody has named.
_NO_TITLE = re.compile(
    r"(?i)(?:\w+(?: de| do| di| standard di)?[ -])?powerpoint(?:[ -]\w+)?"
    r"|(?:slide|folie|diapositiv[ae]|presentation) ?\d*|no slide title|untitled.*|"
)
_NO_NAME = re.compile(
    r"(?i)sheet|(?:sheet|feuil(?:le)?|tabelle|hoja|foglio|blad|planilha|лист) ?\d+"
)


class JoinedText:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._texts: list[str] = []
        self.size = 0
        self.headings: list[Heading] = []

    def add(self, text: str, headings: Iterable[Heading] = (), end: str = "\n") -> None:
        """The headings' starts count from that of `text`."""
        self.headings += (each._replace(start=self.size + each.start) for each in headings)
        if text.strip():
            self._texts += text, end
            self.size += len(text) + len(end)
            self._file.check_length(self.size)

    def extracted(self, title: str, layout: Layout = NO_LINES) -> Extracted:
        return Extracted(title, "".join(self._texts).rstrip(), layout, headings=self.headings)


class Slide(NamedTuple):
    title: str
    lines: Iterable[str]
    is_hidden: bool = False  # from the show. Its editor still has it, and it has a number.


class Sheet(NamedTuple):
    name: str
    lines: Iterable[str]
    is_hidden: bool = False


def join_slides(file: InputFile, stated_title: str, slides: Iterable[Slide]) -> Extracted:
    text, starts = JoinedText(file), []
    title = "" if _NO_TITLE.fullmatch(stated_title) else stated_title
    for number, slide in enumerate(slides, 1):
        name = " ".join(slide.title.split())
        title = title or name * (number == 1)
        starts.append(text.size)
        _add_piece(text, f"Slide {number}" + " (hidden)" * slide.is_hidden, name, slide.lines)
    return text.extracted(title, Layout("page", starts))


def join_sheets(file: InputFile, title: str, sheets: Iterable[Sheet]) -> Extracted:
    text = JoinedText(file)
    for number, sheet in enumerate(sheets, 1):
        if sheet.is_hidden:
            log.info("%s: the hidden sheet %r is not read.", file.name, sheet.name)
        elif _NO_NAME.fullmatch(sheet.name):
            _add_piece(text, sheet.name, "", sheet.lines)
        else:
            _add_piece(text, f"Sheet {number}", sheet.name, sheet.lines)
    return text.extracted(title)


def table_row(cells: Iterable[str]) -> str:
    return "\t".join(filter(None, (" ".join(cell.split()) for cell in cells)))


def _add_piece(text: JoinedText, label: str, name: str, lines: Iterable[str]) -> None:
    text.add(name, [Heading(0, 1, name, label=label)])
    for line in lines:
        text.add(line)

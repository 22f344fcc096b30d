"""OpenDocument's texts, presentations and spreadsheets, which share paragraphs, frames and tables.

A flat file (.fodt) is one XML document, which holds what a package keeps in several parts.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.package import (
    MAX_PART_BYTES,
    Package,
    naming_damage,
    open_package,
    parse_xml,
    resolve,
)
from searchlab.ingest.extract.pieces import (
    JoinedText,
    Sheet,
    Slide,
    join_sheets,
    join_slides,
    table_row,
)
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import Heading

# Equal cells and rows are stored once, with a count that may reach the edge of the sheet.
MAX_REPEATS = 32

_FLAT = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_BLANKS = re.compile(r"[ \t\r\n]+")
_SIGNS = {"s": " ", "tab": "\t", "line-break": " "}
_SPANS = ("span", "a", "meta", "meta-field", "ruby", "ruby-base", "content-control", "drop-down")
_NOT_SHOWN = {
    *("tracked-changes", "deletion", "covered-table-cell", "content-validations", "forms"),
    *("hidden-text", "script", "number", "binary-data", "page-number", "master-styles"),
}
_FROM_THE_MASTER = ("header", "footer", "date-time", "page-number")  # the classes of frames
_HIDING_FIELD = "hidden-paragraph[@is-hidden='true']"
_VALUES = ("string-value", "date-value", "boolean-value", "value")


class _Line(NamedTuple):
    text: str
    level: int = 0  # as a heading


def read_opendocument(file: InputFile) -> Extracted:
    if _FLAT.match(file.magic):
        if len(data := file.first_bytes(MAX_PART_BYTES + 1)) > MAX_PART_BYTES:
            raise UnreadableError(file.name, f"it cannot exceed {MAX_PART_BYTES:,} bytes")
        with naming_damage(file):
            root = parse_xml(data)
            return _Document(file, None, root, root).read(root)
    with open_package(file) as package:
        if b"encryption-data" in package.read("meta-inf/manifest.xml"):
            raise UnreadableError(file.name, "it is encrypted with a password")
        content, styles, facts = map(package.parse, ("content.xml", "styles.xml", "meta.xml"))
        return _Document(file, package, content, styles).read(facts)


class _Document:
    def __init__(
        self, file: InputFile, package: Package | None, content: Element, styles: Element
    ) -> None:
        self._file = file
        self._package = package
        self._content = content
        self._masters = styles.findall("master-styles/master-page")
        self._hiding = _hiding_styles(
            [*styles.iterfind("styles/style"), *content.iterfind("automatic-styles/style")]
        )
        self._followed: set[str] = set()
        self._copied = 0  # characters

    def read(self, facts: Element) -> Extracted:
        title = facts.findtext("meta/title", "").strip()
        for body in self._content.iterfind("body/*"):
            match body.tag:
                case "text":
                    return self._text_document(body).extracted(title)
                case "presentation" | "drawing":
                    return join_slides(self._file, title, map(self._slide, body.iterfind("page")))
                case "spreadsheet":
                    return join_sheets(self._file, title, map(self._sheet, body.iterfind("table")))
        cause = "it is not an OpenDocument text, presentation or spreadsheet"
        raise UnreadableError(self._file.name, cause)

    def _text_document(self, body: Element) -> JoinedText:
        text = JoinedText(self._file)
        for line, level in self._lines(body):
            text.add(line, [Heading(0, level, line)] if level and line else ())
        # Headers and footers come last, and do not lie under the last heading.
        text.add("", [Heading(0, 1)] if text.headings else ())
        margins = (part for master in self._masters for part in master)
        shown = (part for part in margins if part.get("display") != "false")
        for line in dict.fromkeys(self._texts(shown)):
            text.add(line)
        return text

    def _slide(self, page: Element) -> Slide:
        titles = page.findall("frame[@class='title']")[:1]
        lines = self._texts(shape for shape in page if shape not in titles)
        return Slide(" ".join(self._texts(titles)), lines, page.get("style-name") in self._hiding)

    def _sheet(self, table: Element) -> Sheet:
        is_hidden = table.get("style-name") in self._hiding
        return Sheet(table.get("name", "Sheet"), self._texts(table), is_hidden)

    def _texts(self, elements: Iterable[Element]) -> Iterator[str]:
        """Of a frame, a note or a cell, whose headings are not the document's."""
        return (line.text for line in self._lines(elements))

    def _lines(self, elements: Iterable[Element]) -> Iterator[_Line]:
        for element in elements:
            if self._is_hidden(element):
                continue
            match element.tag:
                case "p" | "h":
                    floating: list[str] = []  # It follows the paragraph, to split no sentence.
                    text = "".join(self._runs(element, floating)).strip()
                    level = _count(element, "outline-level", 10) if element.tag == "h" else 0
                    yield _Line(text, level)
                    yield from map(_Line, floating)
                case "table-row":
                    row = _Line(table_row(self._cells(element)))
                    yield from [row] * self._repeats(element, "number-rows-repeated", row.text)
                case "object" if element.get("href"):
                    yield from map(_Line, self._embedded(element.attrib["href"]))
                case _:
                    yield from self._lines(element)

    def _runs(self, element: Element, floating: list[str]) -> Iterator[str]:
        yield _BLANKS.sub(" ", element.text or "")
        for child in element:
            if self._is_hidden(child):
                pass
            elif child.tag in _SIGNS:
                yield _SIGNS[child.tag]
            elif child.tag == "ruby-text":
                floating.append(child.text or "")
            elif child.tag in _SPANS or not len(child):  # The latter is a field, or a mere mark.
                yield from self._runs(child, floating)
            else:  # A note, a comment, a frame or a shape.
                floating += self._texts([child])
                takes_room = child.tag == "note" or child.get("anchor-type") == "as-char"
                yield " " * (takes_room and (child.tail or "a")[0].isalnum())
            yield _BLANKS.sub(" ", child.tail or "")

    def _cells(self, row: Element) -> Iterator[str]:
        for cell in row.iterfind("table-cell"):
            comments_last = sorted(cell, key=lambda child: child.tag == "annotation")
            text = " ".join(self._texts(comments_last))
            if not len(cell):  # A library may store a value, and leave showing it to the program.
                text = next(filter(None, map(cell.get, _VALUES)), "")
            yield from [text] * self._repeats(cell, "number-columns-repeated", text)

    def _repeats(self, element: Element, attribute: str, text: str) -> int:
        """Tables within tables multiply their counts, so all copies are limited together."""
        repeats = _count(element, attribute, MAX_REPEATS)
        self._copied += (repeats - 1) * len(text)
        self._file.check_length(self._copied)
        return repeats

    def _embedded(self, address: str) -> Iterator[str]:
        """A chart or another document, which is a folder of the package."""
        part = resolve("", f"{address}/content.xml")
        if self._package and part != "content.xml" and part not in self._followed:
            self._followed.add(part)
            yield from self._texts(self._package.parse(part).iterfind("body"))

    def _is_hidden(self, element: Element) -> bool:
        return (
            element.tag in _NOT_SHOWN
            or element.tag.endswith("-source")  # the template of an index or a table of contents
            or element.get("style-name") in self._hiding
            or element.get("class") in _FROM_THE_MASTER
            or element.get("placeholder") == "true"
            or element.get("display") == "none"  # a section, a shape or a variable
            or element.get("is-hidden") == "true"  # by a condition
            or (element.tag == "p" and element.find(_HIDING_FIELD) is not None)
        )


def _hiding_styles(styles: list[Element]) -> set[str]:
    """The names of those that hide text, a sheet or a slide, themselves or by their parents."""
    hiding: list[str] = []
    heirs: dict[str | None, list[str]] = {}
    for style in styles:
        stated = {part.get("display") or part.get("visibility") for part in style} - {None}
        if stated & {"none", "false", "hidden"}:
            hiding.append(style.get("name", ""))
        elif not stated:
            heirs.setdefault(style.get("parent-style-name"), []).append(style.get("name", ""))
    for name in hiding:  # It grows as it is read.
        hiding += heirs.pop(name, [])
    return set(hiding)


def _count(element: Element, attribute: str, most: int) -> int:
    stated = element.get(attribute, "")
    return min(max(int(stated), 1), most) if stated.isdecimal() else 1
